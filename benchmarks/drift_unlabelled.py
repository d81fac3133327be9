"""How often drift alarms falsely, and finds a planted change, with no intent and a mix of questions that swings.

    python -m benchmarks.drift_unlabelled FILE... [--seed 2] [--repetitions 200] [--only mild,rough,strong:skip]

Each FILE holds dialogues (see benchmarks/question_traffic.py). Each repetition is one service, whose runs are put
straight into the tables of runs and judged by the product's own SQL and tests at their defaults.
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from duckdb import DuckDBPyConnection as Connection

from benchmarks.question_traffic import WEATHERS, Pool, Run, load
from otel_toolcheck.drift import counts, engine
from otel_toolcheck.drift.plan import DAY, Plan
from otel_toolcheck.drift.results import Look
from otel_toolcheck.store import access
from otel_toolcheck.store.rows import load_rows

START = datetime(2026, 9, 1)  # noqa: DTZ001
CELLS = "mild,strong,gusty,rough,mild:skip,strong:skip,mild:amount,mild:small-skip,mild:small"
_RUNS, _SMALL_RUNS, _LEAD_IN = 300, 100, 28
_RUNS_AT_ONCE = 50_000
_REFUND = "issue_refund"

_DRAWN = {"service": "VARCHAR", "place": "INTEGER", "days": "DOUBLE", "question": "VARCHAR"} | {
    "calls": "STRUCT(name VARCHAR, args JSON)[]"
}
_FILL = f"""
CREATE OR REPLACE TEMP TABLE runs AS FROM memory.main.runs LIMIT 0;
CREATE OR REPLACE TEMP TABLE tool_calls AS FROM memory.main.tool_calls LIMIT 0;
INSERT INTO runs BY NAME
SELECT
    service || ':' || place AS run_id, service, 'assistant' AS agent, question AS input,
    TIMESTAMP '{START}' + to_seconds(days * 86400) AS start_time, start_time + to_seconds(1 + len(calls)) AS end_time,
    true AS complete, false AS paused, 'whole' AS calls_recorded, 'none' AS requests_recorded,
    [call.name FOR call IN calls] AS executed, TIMESTAMP '{START}' AS landed_at
FROM drawn;
INSERT INTO tool_calls BY NAME
SELECT service || ':' || place AS run_id, unnest(calls, recursive := true), 'whole' AS args_state, false AS inferred,
    TIMESTAMP '{START}' AS landed_at
FROM drawn;
"""

History = list[list[Run]]


def fill(connection: Connection, histories: Sequence[History]) -> None:
    rows = [
        {"service": str(number), "place": day * len(runs) + place, "days": day + (place + 0.5) / len(runs)}
        | {"question": run["question"], "calls": run["calls"]}
        for number, history in enumerate(histories)
        for day, runs in enumerate(history)
        for place, run in enumerate(runs)
    ]
    load_rows(connection, "drawn", _DRAWN, rows)
    connection.execute(_FILL)


def pool_for(file: Path, cell: str) -> Pool:
    """Arguments double the cost of a look, so the published ones are kept only in the cells that name no change."""
    runs = load(file)
    if ":" in cell:
        runs = [run | {"calls": [{"name": call["name"], "args": {}} for call in run["calls"]]} for run in runs]
    return Pool(runs)


def draw(pool: Pool, rng: random.Random, cell: str) -> History:
    name, _, change = cell.partition(":")
    if change.startswith("small"):
        history = pool.history(rng, _LEAD_IN + (30 if change == "small" else 14), _SMALL_RUNS, WEATHERS[name])
        if change == "small-skip":
            late = pool.plant(rng, [run for day in history[_LEAD_IN:] for run in day], "skip", 0.02)
            history[_LEAD_IN:] = [late[at : at + _SMALL_RUNS] for at in range(0, len(late), _SMALL_RUNS)]
        return history
    history = pool.history(rng, 8, _RUNS, WEATHERS[name])
    if change == "amount":

        def refunded(run: Run, factor: int) -> Run:
            call = {"name": _REFUND, "args": {"amount": round(50 * factor * rng.lognormvariate(0, 1), 2)}}
            return run | {"calls": [*run["calls"], call]} if rng.random() < 0.25 else run

        return [[refunded(run, 100 if day == 7 else 1) for run in runs] for day, runs in enumerate(history)]
    if change:
        history[-1] = pool.plant(rng, history[-1], change, 0.05)
    return history


def looks(connection: Connection, cell: str, days: int, plan: Plan) -> Iterator[Look]:
    """The last day's look at each service; for a small one that does not change, the watch's looks on 30 days."""
    plan = replace(plan, until=START + days * DAY, accumulate="small" in cell)
    if not cell.endswith("small"):
        yield from engine.drift(connection, plan).looks
        return
    counts.tally(connection, Plan(plan.until, DAY, days * DAY).variables() | {"questions": plan.questions})
    for day in range(_LEAD_IN + 1, days + 1):
        yield from engine.decide_in_place(connection, replace(plan, until=START + day * DAY), None).looks


def outcomes(look: Look, cell: str) -> set[str]:
    """A tool that the agent never used before is meant to raise an alert, so it is counted apart."""
    found = {"new tool" if finding.kind == "new_tool" else "alarm" for finding in look.findings}
    if cell.endswith("amount") and not any(one.kind == "value" and _REFUND in one.tools for one in look.findings):
        found.discard("alarm")
    return found | ({"new questions"} if look.new_questions else set())


def measure(pool: Pool, cell: str, seed: str, repetitions: range, plan: Plan) -> Counter[str]:
    """In how many repetitions each outcome occurred."""
    totals: Counter[str] = Counter()
    drawn = (draw(pool, random.Random(f"{seed} {cell} {number}"), cell) for number in repetitions)
    with access.in_memory() as connection:
        for first in drawn:
            more = range(_RUNS_AT_ONCE // sum(map(len, first)) - 1)
            fill(connection, [first, *(history for _, history in zip(more, drawn, strict=False))])
            seen = {
                (look.service, one)
                for look in looks(connection, cell, len(first), plan)
                for one in outcomes(look, cell)
            }
            totals.update(outcome for _, outcome in seen)
    return totals


def option_parser(description: str | None) -> argparse.ArgumentParser:
    """The options of every benchmark on files of dialogues."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=2, help="the method was tuned on seed 1")
    parser.add_argument("--repetitions", type=int, default=200)
    parser.add_argument("--embeddings", metavar="MODEL")
    return parser


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--only", default=CELLS, help="cells, each WEATHER or WEATHER:CHANGE")
    parser.add_argument("--no-questions", action="store_true", help="as if they were not recorded")
    options = parser.parse_args()
    plan = Plan(START, embeddings=options.embeddings, questions=not options.no_questions)
    columns = ("alarm", "new tool", "new questions")
    print(f"Seed {options.seed}; percent of {options.repetitions} repetitions\n")
    print("| questions | cell |", " | ".join(columns), "|\n|---|---|" + "--:|" * len(columns))
    for file in options.files:
        name = file.name.partition(".")[0]
        for cell in options.only.split(","):
            pool = pool_for(file, cell)
            totals = measure(pool, cell, f"{options.seed} {name}", range(options.repetitions), plan)
            shares = [f"{100 * totals[column] / options.repetitions:.1f}" for column in columns]
            print("|", " | ".join([name, cell, *shares]), "|", flush=True)


if __name__ == "__main__":
    main()
