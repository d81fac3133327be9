"""For `lint`: rules that read what the store does not hold, or a key that no recorded call has."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.dialects.remedies import remedy
from otel_toolcheck.rules.documents import Location, suggest
from otel_toolcheck.rules.entries import Order, Provenance
from otel_toolcheck.rules.expressions import Expression, Path, spelled
from otel_toolcheck.rules.language import Contract
from otel_toolcheck.rules.patterns import matches, pointer
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts

# What a name reads: its key in dialects/remedies.py, and how to speak of it.
_OF_CALLS = {
    "args": ("arguments", "its arguments"),
    "result": ("results", "its result"),
    "user_message": ("questions", "what the user said before it"),
}
_OF_RUNS = {
    "input": ("input", "input", "the user's question"),
    "output": ("output", "output", "the answer"),
    "tokens": ("input_tokens", "tokens", "its tokens"),
    "intent": ("intent", "intent", "an intent"),
}
_OF_SERVICES = "($services::VARCHAR[] IS NULL OR list_contains($services::VARCHAR[], service))"
_MOST_SUGGESTIONS = 2000


class _Read(NamedTuple):
    location: Location
    tools: Sequence[str]
    path: Path
    any_depth: bool = False  # the path's one key may be anywhere in the value
    dotted: bool = False  # the path's one key may also be several, joined by dots


class Recorded:
    """What a store holds. A contract is held against the runs of the services in its `when`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._tools = list(dicts(connection, query("check/recorded")))
        self._answers: dict[tuple[str, str], Any] = {}

    def warnings(self, contract: Contract) -> Iterator[tuple[Location, str]]:
        services = contract.when.service
        found = ((read.location, self._lack(read, services)) for read in _reads(contract))
        yield from dict.fromkeys((location, reason) for location, reason in found if reason)

    def _ask(self, sql: str, **values: Any) -> Any:
        if (key := (sql, repr(values))) not in self._answers:
            [self._answers[key]] = self._connection.execute(sql, values).fetchall()
        return self._answers[key]

    def _lack(self, read: _Read, services: list[str] | None) -> str | None:
        name = str(read.path[0])
        if name in _OF_CALLS:
            lack = self._lack_in_calls(read, services)
            if lack and read.dotted:
                return self._lack_in_calls(read._replace(path=(name, *str(read.path[1]).split("."))), services)
            return lack
        if name == "attributes":
            source = f"SELECT attributes AS value FROM runs WHERE {_OF_SERVICES}"
            return self._missing_key(read, "no run", source, services=services)
        if name in _OF_RUNS:
            column, gap, what = _OF_RUNS[name]
            sql = f"SELECT count({column}), list(DISTINCT emitters) FROM runs WHERE {_OF_SERVICES}"
            recorded, emitters = self._ask(sql, services=services)
            if emitters and not recorded:
                return f"no run in the store has {what}; to record it: {remedy(gap, [*chain(*emitters)])}"
        return None

    def _lack_in_calls(self, read: _Read, services: list[str] | None) -> str | None:
        name = str(read.path[0])
        gap, what = _OF_CALLS[name]
        rows = [
            row
            for row in self._tools
            if any(matches(tool, row["name"]) for tool in read.tools) and (not services or row["service"] in services)
        ]
        tools = sorted({row["name"] for row in rows})
        if lacking := sorted({*tools} - {row["name"] for row in rows if row[gap]}):
            emitters = [scope for row in rows if row["name"] in lacking for scope in chain(*row["emitters"])]
            setting = remedy(gap, emitters).replace('["TOOL"]', repr(lacking).replace("'", '"'))
            return f"no recorded call of {', '.join(lacking)} has {what}; to record it: {setting}"
        if name == "user_message" or not tools:
            return None
        source = f"""SELECT {name} AS value FROM tool_calls
            WHERE list_contains($tools, name) AND run_id IN (SELECT run_id FROM runs WHERE {_OF_SERVICES})"""
        whose = f"no recorded call of {', '.join(read.tools)}"
        return self._missing_key(read, whose, source, tools=tools, services=services)

    def _missing_key(self, read: _Read, whose: str, source: str, **values: Any) -> str | None:
        """The first key of the path that none of the values which `source` selects has."""
        for depth, key in enumerate(read.path[1:], 1):
            if not isinstance(key, str):
                continue
            if any(isinstance(step, int) and step < 0 for step in read.path[1:depth]):
                break  # a JSON pointer cannot count from the end
            keys = (
                "SELECT key FROM given, json_tree(given.value)"
                if read.any_depth
                else "SELECT unnest(json_keys(value, $at)) AS key FROM given"
            )
            at = {} if read.any_depth else {"at": "".join(pointer(str(step)) for step in read.path[1:depth]) or "$"}
            sql = f"""WITH given AS ({source}) SELECT EXISTS (FROM given WHERE value IS NOT NULL),
                bool_or(key = $key), min(key, {_MOST_SUGGESTIONS}) FROM (SELECT DISTINCT key FROM ({keys}))"""
            any_value, found, others = self._ask(sql, key=key, **at, **values)
            if any_value and not found:
                what = f"the key {key!r} in its result" if read.any_depth else spelled(read.path[: depth + 1])
                return f"{whose} has {what}{suggest(key, others or ())}"
        return None


def _reads(contract: Contract) -> Iterator[_Read]:
    yield from (_Read(("when", "attributes", key), (), ("attributes", key)) for key in contract.when.attributes)
    if contract.when.input:
        yield _Read(("when", "input"), (), ("input",))
    for rule, name in (("output", "output"), ("max_tokens", "tokens"), ("max_cost_usd", "tokens")):
        if getattr(contract, rule) is not None:
            yield _Read((rule,), (), (name,))
    yield from (_Read(("args", tool), [tool], ("args",)) for tool in contract.args)
    yield from (_Read(("results", tool), [tool], ("result",)) for tool in contract.results)
    for location, choice in contract.choices():
        yield from (_Read(location, [choice.tool or ""], ("args", key)) for key in choice.args)
    for rule in ("conditions", "order", "limits", "provenance"):
        for index, entry in enumerate(getattr(contract, rule)):
            yield from (read._replace(location=(rule, index, *read.location)) for read in _entry_reads(entry))


def _entry_reads(entry: Any) -> Iterator[_Read]:
    others = entry.relation[1] if isinstance(entry, Order) else []
    for field, value in entry:
        for path in value.paths if isinstance(value, Expression) else ():
            tools, own_path = (others, path[1:]) if path[0] == "other" else (entry.tool, path)
            if own_path:
                yield _Read((field.removesuffix("_"),), tools, own_path)
    if isinstance(entry, Order):
        for tools in (entry.tool, others):
            yield from (_Read(("same",), tools, ("args", key), dotted=True) for key in entry.same)
    if isinstance(entry, Provenance):
        yield _Read(("arg",), entry.tool, ("args", entry.arg), dotted=True)
        if entry.trusts_user:
            yield _Read(("from",), entry.tool, ("user_message",))
        for source in entry.tool_sources:
            yield _Read(("from",), source.tool, ("result",))
            yield from (_Read(("from",), source.tool, ("result", key), any_depth=True) for key in source.fields)
