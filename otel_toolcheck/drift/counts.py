"""Runs as weighted counts, which can be summed across stores, pickled, and kept when the runs are gone."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift.groups import sketch_questions
from otel_toolcheck.drift.plan import Plan
from otel_toolcheck.drift.values import read_values
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import encode_lines, load_lines
from otel_toolcheck.store.selection import SELECTED

NO_VERDICTS = "(FROM (VALUES ('', '', '', '')) AS verdicts(run_id, contract, verdict, severity) WHERE false)"
# The verdicts of the last judge(). One that is no failure has its contract's severity.
CHECKED = """(SELECT run_id, results.contract, verdict, coalesce(results.severity, contracts.severity) AS severity
    FROM check_results AS results JOIN check_contracts AS contracts ON contracts.name = results.contract)"""

# A view takes no parameters, so it reads the filter from variables.
_SELECTED = re.sub(r"\$(\w+)", r"getvariable('\1')", SELECTED)

_SIDE = dict.fromkeys(("service", "agent", "environment"), "VARCHAR") | {"side": "INTEGER"}
_CELL = _SIDE | {"intent": "VARCHAR", "slot": "TIMESTAMP"}
_IDS = dict.fromkeys(("profile", "setup", "tool_set", "bindings"), "UBIGINT")
_MARKS = "STRUCT(kind VARCHAR, tool VARCHAR, detail VARCHAR, basis VARCHAR)[]"
_TABLES = {
    "drift_tally": _CELL
    | _IDS
    | {"question": "UBIGINT", "runs": "BIGINT", "first_seen": "TIMESTAMP", "example": "VARCHAR"},
    "drift_profiles": {"profile": "UBIGINT", "calls": "VARCHAR[]", "requests": "VARCHAR[]", "marks": _MARKS},
    "drift_conditions": {"id": "UBIGINT", "attribute": "VARCHAR", "tool": "VARCHAR", "value": "VARCHAR"},
    "drift_questions": {"question": "UBIGINT"} | dict.fromkeys(("text", "words", "model", "embedding"), "VARCHAR"),
    "drift_choices": {"choice": "VARCHAR", "digest": "VARCHAR"},
    "drift_folded": _SIDE | {"slot": "TIMESTAMP", "runs": "BIGINT"},
    "drift_amounts": _SIDE
    | dict.fromkeys(("intent", "kind", "tool", "key"), "VARCHAR")
    | {"question": "UBIGINT", "runs": "BIGINT", "total": "DOUBLE", "squares": "DOUBLE"},
    "drift_judged": _SIDE
    | dict.fromkeys(("contract", "verdict", "severity"), "VARCHAR")
    | {"runs": "BIGINT", "examples": "VARCHAR[]"},
}
_ROWS_AT_ONCE = 20_000
_PART_BYTES = 8 << 20


@dataclass(frozen=True)
class Counts:
    """The tables of tally.sql as compressed JSON lines, in parts that each name their table."""

    parts: tuple[tuple[str, bytes], ...] = ()

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.parts + other.parts)

    def in_environment(self, environment: str) -> "Counts":
        """The same counts, as if every run had been in that environment."""

        def moved(part: bytes) -> bytes:
            rows = msgspec.json.Decoder().decode_lines(zlib.decompress(part))
            return zlib.compress(encode_lines([row | {"environment": environment} for row in rows]), 1)

        return Counts(tuple((table, moved(part) if table == "drift_tally" else part) for table, part in self.parts))


def tally(connection: Connection, variables: Mapping[str, Any], verdicts: str = NO_VERDICTS) -> None:
    """Count the store's runs into temporary tables. `verdicts` is a relation with run_id, contract and verdict."""
    for name, value in variables.items():
        connection.execute(f'SET VARIABLE "{name}" = $value', {"value": value})
    connection.execute(f"CREATE OR REPLACE TEMP VIEW drift_selected AS FROM runs WHERE {_SELECTED}")
    connection.execute(query("drift/small"))
    connection.execute(
        f"CREATE OR REPLACE TEMP VIEW drift_verdicts AS SELECT run_id, contract, verdict FROM {verdicts}"
    )
    read_values(connection)
    connection.execute(query("drift/tally"))
    compared = verdicts if variables.get("compare") else NO_VERDICTS  # only then must they have a severity
    connection.execute(query("drift/judged").replace("{verdicts}", compared))


def count(connection: Connection, plan: Plan, verdicts: str = NO_VERDICTS) -> Counts:
    """One store's share of the counts. The store must hold each of its conversations whole.

    Questions are left out: with them the counts would have a row for each run, too many to gather in one place.
    """
    tally(connection, plan.variables() | {"questions": False}, verdicts)
    return export(connection, "drift_tally")


def export(connection: Connection, cells: str, embeddings: str | None = None) -> Counts:
    """The tally rows of the relation `cells`, with the profiles, conditions and sketches that they refer to."""
    sketch_questions(connection, cells, embeddings)
    relations = {
        "drift_questions": "drift_sketches",
        "drift_tally": cells,
        "drift_profiles": f"drift_profiles SEMI JOIN {cells} USING (profile)",
        "drift_conditions": f"""drift_conditions
            SEMI JOIN (SELECT unnest([setup, tool_set, bindings]) AS id FROM {cells}) USING (id)""",
    }
    if cells == "drift_tally":  # a kept baseline has no use for them
        relations |= {table: table for table in ("drift_folded", "drift_amounts", "drift_judged")}
        relations["drift_choices"] = "(SELECT DISTINCT choice, digest FROM drift_choices)"
    parts = []
    for table, relation in relations.items():
        result = connection.execute(f"SELECT to_json(row) FROM (FROM {relation}) AS row")
        while rows := result.fetchmany(_ROWS_AT_ONCE):
            parts.append((table, zlib.compress("".join(f"{line}\n" for (line,) in rows).encode(), 1)))
    return Counts(tuple(parts))


def add(connection: Connection, counts: Counts) -> None:
    """Add counts to those that the connection holds, if any."""
    for table, columns in _TABLES.items():
        definition = ", ".join(f"{name} {kind}" for name, kind in columns.items())
        connection.execute(f"CREATE TEMP TABLE IF NOT EXISTS {table} ({definition})")
        lines = bytearray()
        parts = [part for owner, part in counts.parts if owner == table]
        for number, part in enumerate(parts, 1):
            lines += zlib.decompress(part)
            if len(lines) >= _PART_BYTES or number == len(parts):
                load_lines(connection, "drift_incoming", columns, bytes(lines))
                connection.execute(f"INSERT INTO {table} BY NAME FROM drift_incoming")
                lines.clear()
    connection.execute(query("drift/merge"))
