"""What a user's query depends on, read from DuckDB's syntax tree. In doubt, it depends on more."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from otel_toolcheck.store.statements import nodes_in

Node = dict[str, Any]

# Values that an emitter may leave out: each one's key in dialects/remedies.py, its tables and its columns.
_OPTIONAL = (
    ("arguments", {"tool_calls", "tool_requests"}, {"args"}),
    ("results", {"tool_calls"}, {"result"}),
    ("functions", {"tool_calls"}, {"function"}),
    ("input", {"runs"}, {"input"}),
    ("output", {"runs"}, {"output"}),
    ("tokens", {"runs", "llm_calls"}, {"input_tokens", "output_tokens"}),
)
_RUN_KEYS = frozenset({"run_id", "trace_id", "span_id"})


class Reads(NamedTuple):
    calls: bool
    requests: bool
    values: list[str]  # keys of _OPTIONAL; none if it selects its own verdict
    tools: list[str] | None  # the only tools whose calls and requests it looks at; None for any
    other_runs: bool  # its rows for one run can depend on another run
    other_conversations: bool

    def unseen(self, sees: str) -> str | None:
        """Why runs that it needs may be missing where only each "run" or "conversation" is sure to be whole."""
        if sees == "run" and self.other_runs:
            return "a span processor sees one at a time; use `toolcheck check` or `toolcheck watch`"
        if sees == "conversation" and self.other_conversations:
            return "a Spark task sees only some conversations; check it on one machine"
        return None


def reads_of(nodes: list[Node], aggregates: Collection[str], *, has_verdict: bool) -> Reads:
    """`nodes` are all those of one query, and `aggregates` the names of DuckDB's aggregate functions."""
    tables = {node["table_name"].lower() for node in nodes if node.get("type") == "BASE_TABLE"}
    columns = {name.lower() for node in nodes for name in node.get("column_names", ())}
    # COLUMNS(...), or a whole row as one value, reads columns without naming them.
    rows = {_alias(node) for node in nodes if node.get("type") == "BASE_TABLE"}
    reads_all = any(node.get("columns") is True or (_column(node) in rows and not _owner(node)) for node in nodes)
    values = [key for key, homes, names in _OPTIONAL if homes & tables and (reads_all or names & columns)]
    return Reads(
        calls=not (tables | columns).isdisjoint({"tool_calls", "executed", "failed_calls"}),
        requests=not (tables | columns).isdisjoint({"tool_requests", "requested"}),
        values=[] if has_verdict else values,
        tools=_tools(nodes),
        other_runs=not _Grouping(nodes, _RUN_KEYS, aggregates).keeps_apart(),
        other_conversations=not _Grouping(nodes, _RUN_KEYS | {"conversation_id"}, aggregates).keeps_apart(),
    )


def _tools(nodes: list[Node]) -> list[str] | None:
    """The names in `name = ...` or `name IN (...)`, if every use of a table of tools has such a condition."""
    found = []
    for select in nodes:
        for source in _sources(select.get("from_table")):
            if source.get("table_name", "").lower() in ("tool_calls", "tool_requests"):
                listed = (_listed_names(each, _alias(source)) for each in _conjuncts(select.get("where_clause")))
                if not (names := next(filter(None, listed), None)):
                    return None
                found += names
    return found or None


def _listed_names(condition: Node, alias: str) -> list[str] | None:
    if condition["type"] not in ("COMPARE_EQUAL", "COMPARE_IN"):
        return None
    subject, *values = condition.get("children") or (condition["left"], condition["right"])
    if _column(subject) != "name" or _owner(subject) not in ("", alias) or None in map(_constant, values):
        return None
    return [str(_constant(value)) for value in values]


class _Grouping:
    """Whether a query combines only rows that agree on one of the columns `keys`."""

    def __init__(self, nodes: list[Node], keys: frozenset[str], aggregates: Collection[str]) -> None:
        self._nodes, self._keys, self._aggregates = nodes, keys, aggregates
        self._fixed = {"tool_definitions"}  # tables that hold nothing of any run
        for node in nodes:
            for entry in node.get("cte_map", {}).get("map", ()):
                if not self._reads_runs(entry["value"]):
                    self._fixed.add(entry["key"].lower())

    def keeps_apart(self) -> bool:
        return all(map(self._allows, self._nodes))

    def _allows(self, node: Node) -> bool:
        if node.get("class") == "SUBQUERY" and self._reads_runs(node["subquery"]):
            inner = node["subquery"]["node"]
            return self._is_correlated(inner) or (self._is_key(node.get("child")) and self._selects_key(inner))
        if "cte_map" not in node or not self._reads_runs(node) or self._is_correlated(node):
            return True
        for modifier in node.get("modifiers", ()):
            distinct_on = modifier.get("distinct_on_targets")
            if "LIMIT" in modifier["type"] or (distinct_on and not any(map(self._is_key, distinct_on))):
                return False
        if node["type"] == "SELECT_NODE":
            return self._joins_on_keys(node) and self._groups_by_key(node)
        return node.get("setop_type") not in ("EXCEPT", "INTERSECT") or self._selects_key(node)

    def _reads_runs(self, tree: Any) -> bool:
        tables = (node["table_name"].lower() for node in nodes_in(tree) if node.get("type") == "BASE_TABLE")
        return not self._fixed.issuperset(tables)

    def _is_key(self, node: Node | None) -> bool:
        return node is not None and _column(node) in self._keys

    def _selects_key(self, select: Node) -> bool:
        if "select_list" not in select:
            return self._selects_key(select.get("left") or select["children"][0])
        return any(self._is_key(item) or item["type"] == "STAR" for item in select["select_list"])

    def _links(self, condition: Node | None) -> set[frozenset[str]]:
        """The pairs of tables whose keys must be equal. An unqualified column's table is ""."""
        return {
            frozenset((_owner(each["left"]), _owner(each["right"])))
            for each in _conjuncts(condition)
            if each["type"] == "COMPARE_EQUAL" and self._is_key(each["left"]) and self._is_key(each["right"])
        }

    def _is_correlated(self, select: Node) -> bool:
        own = {"", *map(_alias, _sources(select.get("from_table")))}
        return any(link - own for link in self._links(select.get("where_clause"))) and self._joins_on_keys(select)

    def _joins_on_keys(self, select: Node) -> bool:
        links, by_name = self._links(select.get("where_clause")), 0
        for join in _joins(select["from_table"]):
            links |= self._links(join.get("condition"))
            by_name += join["ref_type"] == "NATURAL" or not self._keys.isdisjoint(map(str.lower, join["using_columns"]))
        sources = [source for source in _sources(select["from_table"]) if self._reads_runs(source)]
        lateral = sum(self._is_correlated(each["subquery"]["node"]) for each in sources if each["type"] == "SUBQUERY")
        return len(links) + by_name + lateral >= len(sources) - 1

    def _groups_by_key(self, select: Node) -> bool:
        items = select["select_list"]
        own = list(nodes_in([items, select.get("having"), select.get("qualify")], skip="subquery"))
        if any(node.get("class") == "WINDOW" and not any(map(self._is_key, node["partitions"])) for node in own):
            return False
        if select["aggregate_handling"] == "FORCE_AGGREGATES":  # GROUP BY ALL
            return any(map(self._is_key, items))
        if groups := select["group_expressions"]:
            by_position = [items[int(str(n)) - 1] for n in map(_constant, groups) if str(n).isdecimal()]
            return len(select["group_sets"]) == 1 and any(map(self._is_key, [*groups, *by_position]))
        return not any(node.get("class") == "FUNCTION" and node["function_name"] in self._aggregates for node in own)


def _joins(table: Node) -> Iterator[Node]:
    if table["type"] == "JOIN":
        yield from (table, *_joins(table["left"]), *_joins(table["right"]))


def _sources(table: Node | None) -> list[Node]:
    if table and table["type"] == "JOIN":
        return [*_sources(table["left"]), *_sources(table["right"])]
    return _sources(table["source"]) if table and table["type"] == "PIVOT" else [table] if table else []


def _conjuncts(condition: Node | None) -> list[Node]:
    if condition and condition["type"] == "CONJUNCTION_AND":
        return [part for child in condition["children"] for part in _conjuncts(child)]
    return [condition] if condition else []


def _alias(source: Node) -> str:
    return str(source.get("alias") or source.get("table_name", "")).lower()


def _column(node: Node) -> str | None:
    return str(node["column_names"][-1]).lower() if node.get("class") == "COLUMN_REF" else None


def _owner(column: Node) -> str:
    return ".".join(column["column_names"][:-1]).lower()


def _constant(node: Node) -> Any:
    """A literal's value, in either of the forms that DuckDB's versions write; None for anything else."""
    if node.get("class") != "CONSTANT":
        return None
    return node["literal"].get("text") if "literal" in node else node["value"].get("value")
