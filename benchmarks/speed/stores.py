"""Large stores, made quickly: the published runs are imported once, and their rows are multiplied in SQL."""

import hashlib
import random
from datetime import datetime, timedelta
from pathlib import Path

from duckdb import DuckDBPyConnection as Connection

from benchmarks.speed import inputs
from benchmarks.speed.bench import Bench, expect
from benchmarks.speed.processes import TOOLCHECK, run
from benchmarks.trajectories import START_NS, to_spans
from otel_toolcheck.store import access, model, rebuild

START = datetime.fromisoformat("2026-09-01")
# What the largest store covers: drift's default baseline and window. Smaller ones have the same runs an hour.
PERIOD = timedelta(days=8)

_TABLES = ("padded_spans", "span_facts", "traces", *model.TABLES)
_BLANK = "@@blank@@"
_TRACE_ID = "places.fresh_id"
_SPAN_ID = "md5({column} || places.fresh_id)[:16]"
_TIME = "make_timestamp_ns(epoch_ns({column}) + places.shift_ns)"
_TEXT = f"replace({{column}}::VARCHAR, '{_BLANK}', places.fresh_id[:8])"
_REWRITTEN = {
    "run_id": _TRACE_ID,
    "trace_id": _TRACE_ID,
    "span_id": _SPAN_ID,
    "parent_span_id": _SPAN_ID,
    "start_time": _TIME,
    "end_time": _TIME,
    "start_ns": "{column} + places.shift_ns",
    "end_ns": "{column} + places.shift_ns",
    "attributes": _TEXT,
    "args": _TEXT,
    "result": _TEXT,
    "landed_at": "date_trunc('minute', make_timestamp_ns(places.start_ns)) + INTERVAL 2 MINUTE",
}
_PLACES = """
    CREATE OR REPLACE TEMP TABLE places AS
    SELECT trace_id, fresh_id, $first_ns + (row_number() OVER (ORDER BY fresh_id) - 1) * $gap_ns AS start_ns,
        start_ns - epoch_ns(start_time) AS shift_ns
    FROM (SELECT trace_id, start_time, md5(trace_id || $first_ns::VARCHAR) AS fresh_id FROM seed.runs)
    ORDER BY fresh_id LIMIT $runs
"""


def count(db: Path, rows: str) -> int:
    with access.reading(db, land_first=False) as connection:
        return connection.execute(f"SELECT count(*) FROM {rows}").fetchall()[0][0]


def length(bench: Bench, runs: int) -> timedelta:
    return PERIOD * runs / bench.scale.stored_runs


def multiplied(bench: Bench, runs: int, *, content: bool = False) -> Path:
    """With `content`, each run also has a user, a question and results."""
    layout = _layout()
    for stale in bench.cache.glob("store-*"):
        if layout not in stale.name and stale.is_file():
            stale.unlink()
    stem = f"store-{layout}-content" if content else f"store-{layout}"

    def make(db: Path) -> None:
        seed = bench.cached(f"{stem}-seed.duckdb", lambda path: _import_seed(bench, path, content))
        each = count(seed, "runs")
        gap_ns = int(PERIOD.total_seconds()) * 10**9 // bench.scale.stored_runs
        with access.writing(db) as connection:
            quoted = str(seed).replace("'", "''")
            connection.execute(f"ATTACH '{quoted}' AS seed (READ_ONLY)")
            connection.execute("INSERT INTO resources FROM seed.resources")
            for done in range(0, runs, each):
                place = {"first_ns": START_NS + done * gap_ns, "gap_ns": gap_ns, "runs": min(each, runs - done)}
                connection.execute(_PLACES, place)
                for table in _TABLES:
                    _copy(connection, table)
            connection.execute("DETACH seed; CHECKPOINT")
        expect("distinct runs in the store", count(db, "(SELECT DISTINCT run_id FROM runs)"), runs)

    return bench.cached(f"{stem}-{runs}.duckdb", make)


def _layout() -> str:
    """Changes with the tables, so that a cached store is never one of an older shape."""
    with access.in_memory() as connection:
        tables = connection.execute(
            "SELECT sql FROM duckdb_tables() WHERE table_name IN ? ORDER BY table_name", [list(_TABLES)]
        ).fetchall()
    return hashlib.sha256(repr((tables, rebuild.MODEL_VERSION)).encode()).hexdigest()[:8]


def _import_seed(bench: Bench, db: Path, content: bool) -> None:
    rng, file = random.Random(3), db.with_name("seed.jsonl")
    runs = (inputs.with_reference(each, _BLANK) if number % 2 else each for number, each in enumerate(bench.published))
    prose = inputs.Prose(bench, rng)
    traces = (inputs.with_content(each, rng, prose, _BLANK) if content else to_spans(each, rng) for each in runs)
    inputs.write_traces(file, traces)
    run(TOOLCHECK, "import", file, "--db", db)


def _copy(connection: Connection, table: str) -> None:
    columns = [row[0] for row in connection.execute(f"DESCRIBE seed.{table}").fetchall()]
    values = ", ".join(_REWRITTEN.get(name, "{column}").format(column=f'original."{name}"') for name in columns)
    key = "original.run_id" if "run_id" in columns else "replace(original.trace_id::VARCHAR, '-', '')"
    connection.execute(
        f"INSERT INTO {table} SELECT {values} FROM seed.{table} original JOIN places ON places.trace_id = {key} "
        "ORDER BY places.start_ns, original.rowid"
    )
