"""From a file of traces to verdicts, in whole commands."""

import itertools
import json
import statistics
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed import inputs, peers, stores
from benchmarks.speed.bench import HERE, Bench, Figures, expect
from benchmarks.speed.processes import TOOLCHECK, Finished, median_of, run
from otel_toolcheck.rules.language import Health

JUDGED = (0, 1)  # the statuses of a check that passed and of one that failed


def measure_verdicts(bench: Bench) -> Figures:
    made = bench.cached("verdicts", lambda folder: _write_verdict_inputs(bench, folder))
    file, contracts, runs = made / "runs.jsonl", made / "contracts.yaml", bench.scale.file_runs

    def ours() -> Finished:
        with bench.scratch() as folder:
            db = folder / "verdicts.duckdb"
            imported = run(TOOLCHECK, "import", file, "--db", db)
            checked = run(TOOLCHECK, "check", contracts, "--db", db, "--format", "json", "--all", ok=JUDGED)
        return Finished(
            imported.seconds + checked.seconds,
            imported.cpu_seconds + checked.cpu_seconds,
            max(imported.peak_bytes, checked.peak_bytes),
            checked.output,
        )

    our = median_of(bench.scale.repeats, ours)
    agentevals = peers.program("agentevals-cli", "agentevals")
    options = ("--eval-set", made / "golden.json", "--output", "json")
    run(agentevals, "run", made / "one.jsonl", *options, ok=JUDGED)  # it must not be timed compiling its modules
    their = run(agentevals, "run", file, *options, ok=JUDGED)

    results = [result for result in our.json()["results"] if result["contract"] != "health"]
    our_passes = {
        result["trace_id"]: result["verdict"] == "pass" for result in results if result["verdict"] != "unknown"
    }
    scores = {trace["trace_id"]: trace["metrics"][0]["score"] for trace in their.json()["traces"]}
    their_passes = {trace_id: score == 1 for trace_id, score in scores.items() if score is not None}
    expect("runs that we judged", len(our_passes), runs)
    expect("runs that agentevals-cli judged", len(their_passes), runs)
    return {
        "runs": runs,
        "file_bytes": file.stat().st_size,
        "same_verdicts": len(our_passes.items() & their_passes.items()),
        "ours": our.figures() | {"passed": sum(our_passes.values())},
        "agentevals": their.figures() | {"passed": sum(their_passes.values())},
    }


def _write_verdict_inputs(bench: Bench, folder: Path) -> None:
    """Each task's first run is its golden one, for both sides: the same tools in order, with the same arguments."""
    chosen = list(itertools.islice(inputs.eight_span_runs(bench, seed=5), bench.scale.file_runs))
    golden: dict[str, list[dict]] = {}
    for published, spans in chosen:
        golden.setdefault(inputs.task_of(published), inputs.calls_of(published))
        spans[0].attributes["agentevals.eval.case.id"] = inputs.task_of(published)
    contracts, cases = [], []
    for task, calls in golden.items():
        steps = [{"tool": call["name"]} | ({"args": call["args"]} if call["args"] else {}) for call in calls]
        contracts.append({"name": task, "when": {"intent": task}, "sequence": steps})
        turn = {
            "invocation_id": task,
            "user_content": {"role": "user", "parts": [{"text": task}]},
            "intermediate_data": {"tool_uses": [{"name": call["name"], "args": call["args"]} for call in calls]},
        }
        cases.append({"eval_id": task, "conversation": [turn]})
    folder.mkdir()
    inputs.write_traces(folder / "runs.jsonl", (spans for _, spans in chosen))
    inputs.write_traces(folder / "one.jsonl", [chosen[0][1]])
    (folder / "contracts.yaml").write_text(json.dumps({"contracts": contracts}, ensure_ascii=False))
    (folder / "golden.json").write_text(json.dumps({"eval_set_id": "golden", "eval_cases": cases}))


def measure_import(bench: Bench) -> Figures:
    file, rules = inputs.published_file(bench), HERE / "contracts" / "three_rules.yaml"
    floors = [floor(file) for _ in range(bench.scale.repeats)]
    runs, spans = floors[0].lines, floors[0].spans
    with bench.scratch() as folder:
        db, no_health = folder / "import.duckdb", folder / "no_health.yaml"
        no_health.write_text(json.dumps({"health": dict.fromkeys(Health.model_fields, "ignore")}))
        imported = run(TOOLCHECK, "import", file, "--db", db)
        expect("spans imported", stores.count(db, "spans"), spans)
        return {
            "runs": runs,
            "file_bytes": file.stat().st_size,
            "floor_seconds": statistics.median(each.seconds for each in floors),
            "floor_cpu_seconds": statistics.median(each.cpu_seconds for each in floors),
            "import": imported.figures(),
            "check": median_of(bench.scale.repeats, lambda: check(db, runs, rules, no_health)).figures(),
            "check_with_health": median_of(bench.scale.repeats, lambda: check(db, runs, rules)).figures(),
        }


def check(db: Path, runs: int, *arguments: str | Path) -> Finished:
    """`toolcheck check` as a person runs it, which must say that it covered that many runs."""
    finished = run(TOOLCHECK, "check", *arguments, "--db", db, ok=JUDGED)
    expect(f"a report on {runs:,} runs", f"{runs:,} runs" in finished.output, True)
    return finished


class Floor(NamedTuple):
    seconds: float
    cpu_seconds: float
    lines: int
    spans: int


def floor(file: Path) -> Floor:
    """What it takes Python to parse a file of OTLP JSON lines and read every attribute."""
    started, cpu_started = time.perf_counter(), time.process_time()
    lines = spans = size = 0
    with file.open("rb") as opened:
        for line in opened:
            lines += 1
            for resource in json.loads(line)["resourceSpans"]:
                for scope in resource["scopeSpans"]:
                    spans += len(scope["spans"])
                    for span in scope["spans"]:
                        for pair in span["attributes"]:
                            size += len(pair["key"]) + len(pair["value"]["stringValue"])
    return Floor(time.perf_counter() - started, time.process_time() - cpu_started, lines, spans)
