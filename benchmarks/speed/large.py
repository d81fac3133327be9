"""Large stores: checking, drift, growth, and the work that must not depend on a store's size."""

import itertools
import json
import os
import random
import shutil
import statistics
import time
from datetime import timedelta
from pathlib import Path

from benchmarks.speed import inputs, peers, stores
from benchmarks.speed.bench import HERE, Bench, BenchError, Figures, expect
from benchmarks.speed.files import JUDGED, check
from benchmarks.speed.processes import TOOLCHECK, driver, median_of, run
from benchmarks.trajectories import Run
from otel_toolcheck.store import access
from otel_toolcheck.store.inbox import Inbox

_RULES = HERE / "contracts" / "ten_rules.yaml"
_POLICIES = HERE / "contracts" / "ten_policies.yaml"
_LANDINGS = 8


def _tenth_and_whole(bench: Bench) -> dict[str, int]:
    return {"tenth": bench.scale.stored_runs // 10, "whole": bench.scale.stored_runs}


def measure_check(bench: Bench) -> Figures:
    figures = {
        size: check(stores.multiplied(bench, runs), runs, _RULES).figures() | {"runs": runs}
        for size, runs in _tenth_and_whole(bench).items()
    }
    pairs = bench.cached("langchain-pairs.json", lambda path: _write_pairs(bench, path))
    langchain = run(peers.program("langchain-agentevals"), driver("langchain_match"), pairs).json()
    expect("runs that LangChain's agentevals judged", langchain["runs"], bench.scale.langchain_runs)
    expect("both passes and failures among them", 0 < langchain["passed"] < langchain["runs"], True)
    return figures | {"langchain": langchain}


def measure_policies(bench: Bench) -> Figures:
    runs = bench.scale.stored_runs
    db = stores.multiplied(bench, runs, content=True)
    sides = {"rules": _RULES, "policies": _POLICIES}
    return {name: check(db, runs, file).figures() for name, file in sides.items()} | {"runs": runs}


def _write_pairs(bench: Bench, path: Path) -> None:
    def messages(published: Run) -> list[dict]:
        def request(call: dict) -> dict:
            return {"function": {"name": call["name"], "arguments": json.dumps(call["args"])}}

        turns = [
            {"role": "assistant", "content": "", "tool_calls": list(map(request, turn))} for turn in published["turns"]
        ]
        return [{"role": "user", "content": published["task"]}, *turns, {"role": "assistant", "content": "done"}]

    chosen = random.Random(6).choices(bench.published, k=bench.scale.langchain_runs)
    golden = {inputs.task_of(published): messages(published) for published in chosen}
    pairs = [{"outputs": messages(each), "reference_outputs": golden[inputs.task_of(each)]} for each in chosen]
    path.write_text(json.dumps(pairs))


def measure_drift(bench: Bench) -> Figures:
    figures = {}
    for size, runs in _tenth_and_whole(bench).items():
        window = stores.length(bench, runs) // 8 // timedelta(minutes=1)
        ranges = ("--window", f"{window}m", "--baseline", f"{7 * window}m", "--season", "none")
        finished = run(
            TOOLCHECK, "drift", *ranges, "--db", stores.multiplied(bench, runs), "--format", "json", ok=JUDGED
        )
        report = finished.json()
        compared = sum(agent[side]["runs"] for agent in report["agents"] for side in ("baseline", "window"))
        if compared < runs / 2:  # it leaves out an intent that only one side has
            raise BenchError(f"drift compared only {compared} of {runs} runs")
        figures[size] = finished.figures() | {"runs": runs, "compared": compared, "findings": len(report["findings"])}
    return figures


def measure_recent(bench: Bench) -> Figures:
    figures = {}
    for size, runs in {"small": bench.scale.stored_runs // 100, "large": bench.scale.stored_runs}.items():
        db = stores.multiplied(bench, runs)
        figures[size] = {"spans": stores.count(db, "spans"), "landing_seconds": _landing_seconds(bench, db)}
        figures[size] |= _last_hour(bench, db, runs)
    return figures


def _last_hour(bench: Bench, db: Path, stored: int) -> Figures:
    since = (stores.START + stores.length(bench, stored) - timedelta(hours=1)).isoformat()
    runs = stores.count(db, f"runs WHERE start_time >= '{since}'")
    finished = median_of(bench.scale.repeats, lambda: check(db, runs, _RULES, "--since", f"{since}Z"))
    return {"hour_runs": runs, "hour_seconds": finished.seconds}


def _landing_seconds(bench: Bench, cached: Path) -> float:
    runs, timings = inputs.eight_span_runs(bench, seed=7), []
    with bench.scratch() as folder:
        db = Path(shutil.copy(cached, folder))
        with db.open("rb+") as copy:
            os.fsync(copy.fileno())  # or the first landing would pay for writing the copy out
        for _ in range(_LANDINGS):
            Inbox(db).add([span for _, spans in itertools.islice(runs, inputs.RUNS_PER_REQUEST) for span in spans])
            started = time.perf_counter()
            landed = access.land(db)
            timings.append(time.perf_counter() - started)
            expect("spans landed", landed.spans, inputs.SPANS_PER_REQUEST)
    return statistics.median(timings[1:])


def measure_import_tenth(bench: Bench) -> Figures:
    return _import(bench, bench.scale.stored_runs // 10)


def measure_import_whole(bench: Bench) -> Figures:
    return _import(bench, bench.scale.stored_runs)


def _import(bench: Bench, runs: int) -> Figures:
    file = inputs.drawn_file(bench, runs)
    with bench.scratch() as folder:
        db = folder / "import.duckdb"
        finished = run(TOOLCHECK, "import", file, "--db", db)
        expect("runs imported", stores.count(db, "runs"), runs)
    return finished.figures() | {"runs": runs}
