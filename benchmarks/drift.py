"""How often drift alarms falsely, and how often it finds and explains a planted change.

    python -m benchmarks.drift FOLDER [--seed 2] [--scale 1] [--only looks,histories,causes]

FOLDER holds the published AgentDojo runs (see benchmarks/trajectories.py). Each repetition is one agent, with a
baseline of 5,000 runs and a window of 1,000, judged by the product's own SQL and tests at their defaults.
"""

import argparse
import random
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from math import cos, pi
from pathlib import Path
from typing import Any

from benchmarks.drift_traffic import Pool
from otel_toolcheck.drift import counts, engine
from otel_toolcheck.drift.plan import BUDGET, BUDGET_PERIOD, DAY, HOUR, Plan
from otel_toolcheck.drift.results import Look
from otel_toolcheck.store.rows import load_rows

WINDOW_RUNS, BASELINE_DAYS = 1000, 5
ALL_RUNS = WINDOW_RUNS * (BASELINE_DAYS + 1)
UNTIL = datetime(2026, 10, 1)  # noqa: DTZ001
PLAN = Plan(UNTIL, DAY, BASELINE_DAYS * DAY)
METHODS = ("toolcheck", "PSI", "Jensen-Shannon", "chi-square")
CONDITIONS = ("model", "service.version", "system prompt", "definition", "function")
_BATCH = 40
_CHANGES = [
    ("swap", 0.05),
    ("new tool", 0.02),
    *((kind, share) for share in (0.1, 0.05) for kind in ("skip", "repeat", "injection")),
]
_HARDER = [("skip of any common tool", 0.1), ("repeat of any common tool", 0.1), ("skip", 0.02), ("injection", 0.02)]

# The model tables of many agents. Bit k of `flags` says that a run had the new value of CONDITIONS[k].
_MODEL = f"""
CREATE OR REPLACE TEMP TABLE drawn AS
SELECT *, agent || ':' || place AS run_id FROM (
    SELECT agent, tool, unnest(range({ALL_RUNS})) AS place, unnest(picks) AS pick, unnest(flags) AS flags FROM samples
);
CREATE OR REPLACE TEMP VIEW runs AS
SELECT pool.* REPLACE (
    drawn.run_id AS run_id, drawn.agent AS agent, 'm' || (flags & 1) AS model, 'v' || (flags & 2) AS service_version,
    TIMESTAMP '{PLAN.since}' + to_microseconds(place * {DAY // WINDOW_RUNS // timedelta(microseconds=1)}) AS start_time,
    TIMESTAMP '{PLAN.since}' + to_microseconds(place * {DAY // WINDOW_RUNS // timedelta(microseconds=1)}) AS end_time
) FROM drawn JOIN pool USING (pick);
CREATE OR REPLACE TEMP VIEW llm_calls AS
SELECT run_id, 1 AS turn, 'p' || (flags & 4) AS system_fingerprint, tool || (flags & 8) AS tool_set_id,
    TIMESTAMP 'infinity' AS landed_at, blank.* EXCLUDE (run_id, turn, system_fingerprint, tool_set_id, landed_at)
FROM drawn LEFT JOIN (FROM memory.main.llm_calls LIMIT 0) AS blank USING (run_id) WHERE flags IS NOT NULL;
CREATE OR REPLACE TEMP VIEW tool_definitions AS
SELECT DISTINCT tool || bit AS tool_set_id, tool AS name, 'd' || bit AS fingerprint
FROM samples, (VALUES (0), (8)) t(bit);
CREATE OR REPLACE TEMP VIEW tool_calls AS
SELECT pool_calls.* REPLACE (drawn.run_id AS run_id, CASE WHEN name = tool THEN 'f' || (flags & 16) END AS function)
FROM drawn JOIN pool_calls USING (pick);
"""

# The usual monitors, on the share of each tool name among all calls, at their customary thresholds: PSI above 0.2,
# a Jensen-Shannon distance above 0.1, and Pearson's test of homogeneity at 0.05.
_PEERS = """
WITH calls AS (
    SELECT agent, tool, sum(n0) AS c0, sum(n1) AS c1
    FROM (SELECT look, unnest(calls) AS tool, n0, n1 FROM drift_weights JOIN drift_profiles USING (profile))
    JOIN drift_comparisons USING (look) GROUP BY ALL
), shares AS (
    SELECT *, sum(c0) OVER own AS t0, sum(c1) OVER own AS t1, c0 / t0 AS p, c1 / t1 AS q, (c0 + c1) / (t0 + t1) AS r
    FROM calls WINDOW own AS (PARTITION BY agent)
)
SELECT
    agent,
    sum((q - p) * ln(greatest(q, 1e-4) / greatest(p, 1e-4))) > 0.2,
    sum(p * ln(greatest(2 * p / (p + q), 1e-99)) + q * ln(greatest(2 * q / (p + q), 1e-99))) / 2 > 0.1 ** 2,
    cbrt(sum(t0 * (p - r) ** 2 / r + t1 * (q - r) ** 2 / r) / (count(*) - 1))
        > 1 - 2 / (9 * (count(*) - 1)) + 1.645 * sqrt(2 / (9 * (count(*) - 1)))
FROM shares GROUP BY agent
"""

Sample = dict[str, Any]


def alarms(pool: Pool, looks: list[Look]) -> dict[str, tuple[bool, ...]]:
    """For each agent, whether each of METHODS alarms."""
    peers = {agent: tuple(own) for agent, *own in pool.connection.execute(_PEERS).fetchall()}
    assert all(look.has_enough_runs for look in looks)
    return {look.comparison.agent: (bool(look.findings), *peers[look.comparison.agent]) for look in looks}


def repeat(pool: Pool, times: int, draw: Callable[[], Sample]) -> Iterator[tuple[Sample, Look, tuple[bool, ...]]]:
    for first in range(0, times, _BATCH):
        samples = {str(number): draw() for number in range(first, min(times, first + _BATCH))}
        rows = [{"agent": agent} | sample for agent, sample in samples.items()]
        columns = {"agent": "VARCHAR", "tool": "VARCHAR", "picks": "INTEGER[]", "flags": "INTEGER[]"}
        load_rows(pool.connection, "samples", columns, rows)
        pool.connection.execute(_MODEL)
        looks = engine.drift(pool.connection, PLAN).looks
        alarmed = alarms(pool, looks)
        for look in looks:
            yield samples[look.comparison.agent], look, alarmed[look.comparison.agent]


def row(title: str, outcomes: list[tuple[bool, ...]]) -> None:
    shares = [f"{100 * sum(column) / len(column):.1f}" for column in zip(*outcomes, strict=True)]
    print(
        "|", " | ".join([title, f"{len(outcomes):,}", *shares, *[""] * (len(METHODS) - len(shares))]), "|", flush=True
    )


def single_looks(pool: Pool, rng: random.Random, scale: float) -> None:
    def drawn(*, new_mix: bool = False, kind: str = "", share: float = 0) -> Callable[[], Sample]:
        def draw() -> Sample:
            baseline, window = pool.sample(rng, ALL_RUNS - WINDOW_RUNS), pool.sample(rng, WINDOW_RUNS, new_mix=new_mix)
            if not kind:
                return {"picks": baseline + window}
            change = pool.pick_change(rng, kind, share)
            return {
                "picks": baseline + [pool.apply(rng, change, share, run) for run in window],
                "changed": change.tools,
            }

        return draw

    for title, new_mix in (("no change", False), ("another intent mix", True)):
        row(title, [alarmed for *_, alarmed in repeat(pool, round(1000 * scale), drawn(new_mix=new_mix))])
    named: dict[str, list[tuple[bool]]] = {}
    for kind, share in _CHANGES + _HARDER:
        results = list(repeat(pool, round(200 * scale), drawn(kind=kind, share=share)))
        row(f"{kind} in {share:.0%} of runs", [alarmed for *_, alarmed in results])
        if (kind, share) in _CHANGES:
            named.setdefault(kind, []).extend(
                (bool(sample["changed"] & set(look.findings[0].tools)),) for sample, look, _ in results if look.findings
            )
    for kind, outcomes in named.items():
        row(f"the first finding names a changed tool: {kind}", outcomes)


def causes(pool: Pool, rng: random.Random, scale: float) -> None:
    """The change touches only runs with one condition's new value. The other four change too, in other ways."""
    start = ALL_RUNS - WINDOW_RUNS

    def rollout(first: int, share: float) -> list[bool]:
        return [place >= first and rng.random() < share for place in range(ALL_RUNS)]

    def draw() -> Sample:
        change = pool.pick_change(rng, rng.choice(["skip", "repeat"]), 0.1)
        onset, reach = start + rng.randrange(WINDOW_RUNS // 4), rng.choice([1, 0.7])
        rollouts = [
            rollout(onset, reach),
            rollout(0, 0.5),  # a standing split
            rollout(rng.randrange(WINDOW_RUNS, start - WINDOW_RUNS // 4), 1),  # an earlier release
            rollout(rng.randrange(onset + WINDOW_RUNS // 4, ALL_RUNS), 1),  # a later release
            rollout(onset, 0.3),  # a canary begun at the same moment
        ]
        bits = rng.sample(range(len(CONDITIONS)), len(CONDITIONS))
        picks = pool.sample(rng, ALL_RUNS)
        return {
            "picks": [
                pool.apply(rng, change, 0.1, run) if hit else run for run, hit in zip(picks, rollouts[0], strict=True)
            ],
            "flags": [sum(on << bit for on, bit in zip(own, bits, strict=True)) for own in zip(*rollouts, strict=True)],
            "tool": min(change.tools),
            "cause": CONDITIONS[bits[0]],
        }

    results = [
        (sample["cause"], [cause.attribute for cause in look.findings[0].causes])
        for sample, look, _ in repeat(pool, round(200 * scale), draw)
        if look.findings
    ]
    row("the true cause is named, of five", [(true in named,) for true, named in results])
    row("the true cause is named first", [(named[:1] == [true],) for true, named in results])
    row("a decoy is named too, or instead", [(bool(set(named) - {true}),) for true, named in results])


def histories(pool: Pool, rng: random.Random, times: int, window: timedelta) -> list[tuple[bool, ...]]:
    """Thirty days of looks, each against the five days before it. Hourly traffic is unlabelled and follows the clock.

    Looks share their runs, so runs are drawn once, as tally rows, and each look is given its days as an agent of its
    own. An hourly look gets only its own hour of those days, which is all that its season compares.
    """
    connection, per_day, days = pool.connection, DAY // window, BUDGET_PERIOD // DAY
    plan = Plan(UNTIL, window, PLAN.baseline, alpha=BUDGET * (window / BUDGET_PERIOD))
    connection.execute("".join(f"DROP VIEW IF EXISTS temp.{name};" for name in ("runs", "llm_calls", "tool_calls")))
    counts.tally(connection, Plan(UNTIL, 60 * DAY).variables() | {"fine": timedelta(seconds=1)})
    connection.execute("""
        CREATE OR REPLACE TEMP TABLE tallied AS SELECT pick, drift_tally.*
        FROM drift_tally JOIN pool ON example = run_id;
        DELETE FROM drift_profiles WHERE profile NOT IN (SELECT profile FROM tallied WHERE pick < $clean)""",
        {"clean": len(pool.clean)},
    )  # fmt: skip
    suites = sorted(set(pool.suites))
    by_hour = [
        [1.2 + cos(2 * pi * (hour / per_day + suites.index(suite) / len(suites))) for suite in pool.suites]
        for hour in range(per_day)
    ]
    outcomes = []
    at_once = max(1, 24 // per_day)
    for first in range(0, times, at_once):
        rows = [
            {"history": history, "hour": hour, "day": day, "picks": picks}
            for history in range(first, min(times, first + at_once))
            for hour in range(per_day)
            for day in range(days + BASELINE_DAYS)
            for picks in [rng.choices(pool.clean, by_hour[hour] if per_day > 1 else None, k=WINDOW_RUNS)]
        ]
        load_rows(connection, "windows", dict.fromkeys(("history", "hour", "day"), "INT") | {"picks": "INT[]"}, rows)
        connection.execute(
            """CREATE OR REPLACE TEMP TABLE drift_tally AS
            WITH counted AS (
                SELECT history, hour, day, service, if($labelled, intent, '') AS intent, profile, count(*) AS runs
                FROM (SELECT history, hour, day, unnest(picks) AS pick FROM windows) JOIN tallied USING (pick)
                GROUP BY ALL
            )
            SELECT service, concat_ws(' ', history, hour, day + ago) AS agent, '' AS environment,
                NULL::INTEGER AS side, intent,
                $start::TIMESTAMP - to_days(ago::INTEGER) AS slot, NULL::UBIGINT AS question, profile,
                0::UBIGINT AS setup, setup AS tool_set,
                setup AS bindings, runs, slot AS first_seen, '' AS example
            FROM counted, range($baseline + 1) AS t(ago) WHERE day + ago - $baseline BETWEEN 0 AND $days - 1""",
            {"labelled": per_day == 1, "start": plan.window_start, "baseline": BASELINE_DAYS, "days": days},
        )
        looks = engine.decide_in_place(connection, plan, None).looks
        assert all(look.window_runs == WINDOW_RUNS and bool(look.season) == (per_day > 1) for look in looks)
        alarmed: dict[str, Counter[int]] = {}
        for agent, own in alarms(pool, looks).items():
            alarmed.setdefault(agent.split()[0], Counter()).update(dict(enumerate(own)))
        outcomes += [tuple(own[method] > 0 for method in range(len(METHODS))) for own in alarmed.values()]
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=2, help="the method was tuned on seed 1")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the repetitions")
    parser.add_argument("--only", default="looks,causes,histories")
    options = parser.parse_args()
    pool, parts = Pool(options.folder), options.only.split(",")
    print(f"{len(pool.clean):,} clean runs; seed {options.seed}; percent of repetitions\n")
    print("| | repetitions |", " | ".join(METHODS), "|\n|---|" + "--:|" * (len(METHODS) + 1))
    if "looks" in parts:
        single_looks(pool, random.Random(f"{options.seed} looks"), options.scale)
    if "causes" in parts:
        causes(pool, random.Random(f"{options.seed} causes"), options.scale)
    if "histories" in parts:
        rng = random.Random(f"{options.seed} histories")
        row("any alarm in 30 daily looks", histories(pool, rng, round(200 * options.scale), DAY))
        row("any alarm in 720 hourly looks", histories(pool, rng, round(40 * options.scale), HOUR))


if __name__ == "__main__":
    main()
