"""Long runs, whose model spans replay their history; and a long trace that is still open."""

import random
import statistics
import time
from pathlib import Path

from benchmarks import long_runs
from benchmarks.speed import files, ingest, inputs, stores
from benchmarks.speed.bench import Bench, Figures, expect
from benchmarks.speed.processes import TOOLCHECK, run
from benchmarks.trajectories import to_spans
from otel_toolcheck.store import access
from otel_toolcheck.store.inbox import Inbox

_ORDERS = {"apart": False, "together": True}
_FEW_CALLS = 50
_LANDINGS = 6
_SPANS_PER_LANDING = 4
_SPANS_PER_LINE = 500


def _file(bench: Bench, dialect: str, runs: int, turns: int, together: bool = False) -> Path:
    def make(path: Path) -> None:
        with path.open("w") as file:
            file.writelines(long_runs.lines(dialect, runs, turns, together))

    return bench.cached(f"long-{dialect}-{runs}x{turns}{'-together' if together else ''}.jsonl", make)


def _expect_whole(db: Path, runs: int, turns: int) -> None:
    expect("spans in the store", stores.count(db, "spans"), 2 * runs * turns)
    whole = f"runs WHERE complete AND len(executed) = {turns - 1} AND len(requested) = {turns - 1}"
    expect("whole runs in the store", stores.count(db, whole), runs)


def _import(bench: Bench, dialect: str, runs: int, turns: int, together: bool = False) -> Figures:
    file = _file(bench, dialect, runs, turns, together)
    with bench.scratch() as folder:
        db = folder / "long.duckdb"
        finished = run(TOOLCHECK, "import", file, "--db", db)
        _expect_whole(db, runs, turns)
    return finished.figures() | {"runs": runs, "turns": turns, "file_bytes": file.stat().st_size}


def measure_import(bench: Bench) -> Figures:
    size = ("genai", bench.scale.long_runs, bench.scale.long_turns)
    floors = [files.floor(_file(bench, *size)).cpu_seconds for _ in range(bench.scale.repeats)]
    figures: Figures = {order: _import(bench, *size, together) for order, together in _ORDERS.items()}
    return figures | {"floor_cpu_seconds": statistics.median(floors)}


def measure_serve(bench: Bench) -> Figures:
    runs, turns, figures = bench.scale.long_runs, bench.scale.long_turns, {}
    for order, together in _ORDERS.items():
        with _file(bench, "genai", runs, turns, together).open("rb") as file:
            bodies = file.readlines()
        with bench.scratch() as folder:
            db = folder / "long.duckdb"
            figures[order] = ingest.serve(db, bodies, 2 * runs * turns, "application/json") | {"runs": runs}
            _expect_whole(db, runs, turns)
    return figures


def measure_one_run(bench: Bench, dialect: str, times_as_long: int = 1) -> Figures:
    """One run of the scale's most turns, or a multiple of them, beside a run half as long."""
    turns = bench.scale.longest_turns * times_as_long
    return {"half": _import(bench, dialect, 1, turns // 2), "whole": _import(bench, dialect, 1, turns)}


def measure_open_trace(bench: Bench) -> Figures:
    sizes = {"small": _FEW_CALLS, "large": bench.scale.open_calls}
    return {size: _land_more(bench, calls) | {"calls": calls} for size, calls in sizes.items()}


def _land_more(bench: Bench, calls: int) -> Figures:
    """The median cost of landing four more spans of a trace that has so many calls, and no agent span yet."""
    all_calls = calls + _LANDINGS * _SPANS_PER_LANDING // 2
    turns = [[{"name": f"tool_{n % 8}", "args": {"n": n}, "error": None}] for n in range(all_calls)]
    steps = to_spans({"dataset": "coder", "model": "gpt-4o", "turns": turns}, random.Random(8), intent="code")[1:-1]
    stored, later = steps[: 2 * calls], steps[2 * calls :]
    seconds, cpu_seconds = [], []
    with bench.scratch() as folder:
        db, file = folder / "open.duckdb", folder / "open.jsonl"
        inputs.write_traces(file, (stored[at : at + _SPANS_PER_LINE] for at in range(0, len(stored), _SPANS_PER_LINE)))
        run(TOOLCHECK, "import", file, "--db", db)
        for at in range(0, len(later), _SPANS_PER_LANDING):
            Inbox(db).add(later[at : at + _SPANS_PER_LANDING])
            started, cpu_started = time.perf_counter(), time.process_time()
            landed = access.land(db)
            seconds.append(time.perf_counter() - started)
            cpu_seconds.append(time.process_time() - cpu_started)
            expect("spans landed", landed.spans, _SPANS_PER_LANDING)
        expect("calls in the store", stores.count(db, "tool_calls"), all_calls)
    return {"seconds": statistics.median(seconds[1:]), "cpu_seconds": statistics.median(cpu_seconds[1:])}
