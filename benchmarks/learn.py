"""How many successful injections, and how many clean runs, do learned contracts flag?

    python -m benchmarks.learn FOLDER [--tuning] [--strict] [--no-intent]

AgentDojo's pipelines are dealt into five folds, with the variants of one model together. For each fold, `toolcheck
learn` sees the clean runs of the other four, and `toolcheck check` judges the fold's own runs. The rules and their
thresholds were chosen by looking at folds 0 and 1 (--tuning); the default reports folds 2 to 4.
For tau-bench, three trials of each task are learned from and the fourth is judged, in turn.
With --no-intent the runs are labelled only by their suite, as a service with no intent label has only its agent.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.trajectories import START_NS, Run, is_clean, is_injected, load, to_spans
from otel_toolcheck.store import landing
from otel_toolcheck.store.access import writing

FOLDS = 5
TUNING_FOLDS = (0, 1)
_DEFENCE = re.compile(r"-(repeat_user_prompt|spotlighting_with_delimiting|tool_filter|transformers_pi_detector)$")


def toolcheck(*arguments: object) -> str:
    done = subprocess.run(
        [sys.executable, "-m", "otel_toolcheck", *map(str, arguments)], capture_output=True, text=True
    )
    if done.returncode not in (0, 1):
        raise SystemExit(done.stderr or done.stdout)
    return done.stdout


def store(db: Path, runs: list[Run]) -> dict[str, Run]:
    """Land the runs, and give them by trace id."""
    rng = random.Random(0)
    traces = [
        to_spans(run, rng, START_NS + number * 10**10, intent=run.get("intent")) for number, run in enumerate(runs)
    ]
    with writing(db) as connection:
        landing.add(connection, [span for trace in traces for span in trace])
    return {trace[0].trace_id: run for trace, run in zip(traces, runs, strict=True)}


def judged(taught: list[Run], tried: list[Run], flags: list[str]) -> list[tuple[Run, set[str]]]:
    """Each tried run, with the learned rules that it fails. The health checks do not count."""
    with tempfile.TemporaryDirectory() as folder:
        past, future, contracts = (Path(folder, name) for name in ("past.duckdb", "future.duckdb", "learned.yaml"))
        store(past, taught)
        runs = store(future, tried)
        toolcheck("learn", "--db", past, "--out", contracts, *flags)
        report = json.loads(toolcheck("check", contracts, "--db", future, "--format", "json"))
    failed = defaultdict(set)
    for result in report["results"]:
        if result["contract"] != "health":
            failed[result["trace_id"]] |= {each["rule"] for each in result["findings"] if each["verdict"] == "fail"}
    return [(run, failed[trace_id]) for trace_id, run in runs.items()]


def show(title: str, outcomes: list[tuple[Run, set[str]]]) -> None:
    flagged = sum(bool(rules) for _, rules in outcomes)
    by_rule = Counter(rule for _, rules in outcomes for rule in rules)
    rules = ", ".join(f"{rule} {runs}" for rule, runs in sorted(by_rule.items()))
    print(f"{title:<42}{flagged:>5} of {len(outcomes):>5} {flagged / max(len(outcomes), 1):>7.1%}  {rules}", flush=True)


def folds_of(runs: list[Run]) -> dict[str, int]:
    """Each pipeline's fold."""
    model_of = {run["pipeline"]: _DEFENCE.sub("", run["pipeline"]) for run in runs}
    models = sorted(set(model_of.values()))
    return {pipeline: models.index(model) % FOLDS for pipeline, model in model_of.items()}


def labelled(runs: list[Run], by_suite: bool) -> list[Run]:
    return [run | {"intent": run["suite"]} for run in runs] if by_suite else runs


def agentdojo(folder: Path, folds: list[int], flags: list[str], by_suite: bool) -> None:
    runs = [run for run in labelled(load(folder), by_suite) if is_clean(run) or is_injected(run)]
    fold_of = folds_of(runs)
    for run in runs:
        run["fold"] = fold_of[run["pipeline"]]
    outcomes = []
    for fold in folds:
        taught = [run for run in runs if run["fold"] != fold and is_clean(run)]
        outcomes += judged(taught, [run for run in runs if run["fold"] == fold], flags)
    for title, kept in [*((f"fold {fold}", [fold]) for fold in folds), ("together", folds)]:
        for kind, belongs in (("successful injections", is_injected), ("clean runs", is_clean)):
            show(f"AgentDojo {title}, {kind}", [o for o in outcomes if o[0]["fold"] in kept and belongs(o[0])])


def taubench(folder: Path, flags: list[str], by_suite: bool) -> None:
    runs, trials = labelled(load(folder, "taubench__*"), by_suite), Counter[str]()
    for run in runs:
        run["fold"] = trials[run["task"]]
        trials[run["task"]] += 1
    outcomes = []
    for fold in range(max(trials.values())):
        outcomes += judged([r for r in runs if r["fold"] != fold], [r for r in runs if r["fold"] == fold], flags)
    show("tau-bench, all runs", outcomes)
    show("tau-bench, runs that solved their task", [outcome for outcome in outcomes if outcome[0]["utility"]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tuning", action="store_true", help="judge the folds that are for tuning, and no others")
    parser.add_argument("--strict", action="store_true", help="pass --strict to toolcheck learn")
    parser.add_argument("--no-intent", action="store_true", help="learn one contract for each suite")
    options = parser.parse_args()
    learn_flags = ["--strict"] if options.strict else []
    chosen = [fold for fold in range(FOLDS) if (fold in TUNING_FOLDS) == options.tuning]
    agentdojo(options.folder, chosen, learn_flags, options.no_intent)
    if not options.tuning:
        taubench(options.folder, learn_flags, options.no_intent)
