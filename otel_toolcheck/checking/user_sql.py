"""A user's own SQL rule: one SELECT over the store's tables, which can neither write nor touch a file.

The connection that runs it may be able to do both, so every source of rows must be one that is known to be harmless.
"""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from otel_toolcheck.rules.documents import suggest
from otel_toolcheck.sql import query

if TYPE_CHECKING:
    from otel_toolcheck.checking.sql_reads import Reads

_TABLES = (
    "runs",
    "llm_calls",
    "tool_requests",
    "tool_calls",
    "user_messages",
    "tool_definitions",
    "spans",
    "log_events",
)
_SOURCES = {"BASE_TABLE", "TABLE_FUNCTION", "SUBQUERY", "JOIN", "EXPRESSION_LIST", "EMPTY", "PIVOT"}
_TABLE_FUNCTIONS = ("unnest", "range", "generate_series", "json_each", "json_tree")
_AGGREGATE_MACROS = {"geomean", "geometric_mean", "wavg", "weighted_avg", "json_group_array", "json_group_object"}
# These change state, wait, read the environment, or bind SQL of their own.
_BARRED_FUNCTIONS = {
    "nextval",
    "setval",
    "setseed",
    "write_log",
    "sleep_ms",
    "pg_sleep",
    "getenv",
    "json_serialize_plan",
}


@lru_cache(maxsize=256)
def check_sql(text: str) -> "Reads":
    """What the query reads. Raises ValueError with the reason if it is unsafe or cannot run on an empty store."""
    import duckdb

    from otel_toolcheck.checking.sql_reads import reads_of
    from otel_toolcheck.store.statements import select_nodes

    settings: dict[str, Any] = {"enable_external_access": False, "autoload_known_extensions": False, "threads": 1}
    with duckdb.connect(config=settings) as connection:
        try:
            connection.extract_statements(text)  # for the place of a syntax error
            if (nodes := select_nodes(connection, text)) is None:
                raise ValueError("it must be a single SELECT that only reads")
            _refuse_unsafe(nodes)
            connection.execute(query("store/001_tables") + query("model/tables"))
            described = connection.execute("DESCRIBE FROM query($text)", {"text": text}).fetchall()
        except duckdb.Error as error:
            raise ValueError(str(error).split("\n\nLINE 1: DESCRIBE")[0]) from None
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
    selected = {column[0].lower() for column in described}
    if "run_id" not in selected:
        raise ValueError("it must select a column named run_id, with a row for each offence")
    return reads_of(nodes, _aggregates(), has_verdict="verdict" in selected)


@cache
def _aggregates() -> frozenset[str]:
    import duckdb

    with duckdb.connect(config={"threads": 1}) as connection:
        listed = connection.execute("SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate'")
        return frozenset(name for (name,) in listed.fetchall()) | _AGGREGATE_MACROS


def _refuse_unsafe(nodes: list[dict[str, Any]]) -> None:
    # DuckDB reads a table name with a dot in it as a file, so a WITH name may not have one.
    own = {entry["key"].lower() for node in nodes for entry in node.get("cte_map", {}).get("map", ())}
    tables = {*_TABLES, *(name for name in own if re.fullmatch(r"\w+", name))}
    for node in nodes:
        kind = str(node.get("type"))
        if "sample" in node and "cte_map" not in node and kind not in _SOURCES:  # a FROM item
            raise ValueError("it may only read: every part of it must be a SELECT")
        if kind == "BASE_TABLE":
            parts = node.get("qualified_name", {}).get("path") or [
                node[key] for key in ("catalog_name", "schema_name", "table_name")
            ]
            name = ".".join(filter(None, parts))
            if name.lower() not in tables:
                raise ValueError(f"it may read only {', '.join(_TABLES)}, not {name!r}{suggest(name, _TABLES)}")
        if (
            kind == "TABLE_FUNCTION"
            and (name := node["function"].get("function_name", "").lower()) not in _TABLE_FUNCTIONS
        ):
            raise ValueError(f"of table functions it may use only {', '.join(_TABLE_FUNCTIONS)}, not {name}")
        if (name := node.get("function_name", "").lower()) in _BARRED_FUNCTIONS:
            raise ValueError(f"it may not call {name}")
