"""Environments and filters. Each scenario is a service, with two days of baseline and one to test."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from otel_toolcheck.drift import baselines, counts, engine
from otel_toolcheck.drift.outliers import find_outliers
from otel_toolcheck.drift.plan import Compare, Plan
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.report.drift import as_json
from otel_toolcheck.report.drift_markdown import drift_markdown
from otel_toolcheck.store.access import in_memory, land
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.selection import ENVIRONMENT, Selection, parse_where
from tests.drift.traffic import BOOKING, DAY, SKIPPED, START, in_environment, run, spread, steady
from tests.traces import Call

PLAN = Plan(START + 3 * DAY, DAY, 2 * DAY, min_runs=10)
RUNS = 12
GOOD, BAD = ["quote"], ["book"]


def days(first, length, path, environment, runs=RUNS, **options):
    return steady(first, length, round(runs * length), path, **in_environment(environment), **options)


def scenarios():
    def choices(at, number):
        """Production has two methods and changes from one to the other. Staging tries more than count as a choice."""
        methods = {"prod": "card" if at < PLAN.window_start else "cash", "staging": "x" * (1 + number % 20)}
        return [
            span
            for name, method in methods.items()
            for span in run(at, [Call("pay", {"method": method})], "choices", **in_environment(name))
        ]

    yield spread(0, 3, 3 * RUNS, choices)
    # Taken together, the two changes cancel out.
    for name, (old, new) in {"prod": (GOOD, BAD), "staging": (BAD, GOOD)}.items():
        yield days(0, 2, old, name, service="masked") + days(2, 1, new, name, service="masked")
    yield days(0, 3, GOOD, "prod", service="staged")
    yield days(0, 2, GOOD, "staging", service="staged") + days(2, 1, BAD, "staging", service="staged")
    yield days(0, 2, GOOD, None, service="starts") + days(2, 1, BAD, "prod", service="starts")
    yield days(0, 2, GOOD, "prod", service="stops") + days(2, 1, BAD, None, service="stops")
    yield days(0, 3, GOOD, None, service="joined") + days(2, 1, BAD, "staging", 2 * RUNS, service="joined")


@pytest.fixture(scope="module")
def store():
    with in_memory([span for spans in scenarios() for span in spans]) as connection:
        yield connection


@pytest.fixture(scope="module")
def report(store):
    return engine.drift(store, PLAN)


def statuses(report, service):
    return {look.environment: look.status for look in report.looks if look.service == service}


def notes(report, service):
    return " ".join(note for one in as_json(report)["agents"] if one["service"] == service for note in one["notes"])


def test_staging_neither_fires_nor_masks_production(report):
    assert statuses(report, "staged") == {"prod": "steady", "staging": "drift"}
    assert statuses(report, "masked") == {"prod": "drift", "staging": "drift"}
    assert statuses(report, "choices") == {"prod": "drift", "staging": "steady"}
    assert [one["environment"] for one in as_json(report)["findings"] if one["service"] == "staged"] == ["staging"]
    assert "`staged / desk (staging)`: drift" in drift_markdown(report)


def test_an_agent_that_starts_or_stops_naming_it_keeps_its_baseline(report):
    assert (statuses(report, "starts"), statuses(report, "stops")) == ({"prod": "drift"}, {None: "drift"})
    assert "from before the agent named its environment" in notes(report, "starts")
    assert "has its runs in prod" in notes(report, "stops")


def test_a_new_environment_beside_the_unnamed_one_takes_nothing_over(report):
    assert statuses(report, "joined") == {None: "steady", "staging": "too_few"}


def test_they_can_be_taken_together_or_compared(store):
    assert statuses(engine.drift(store, replace(PLAN, service="masked", by_environment=False)), "masked") == {
        None: "steady"
    }
    compared = replace(PLAN, service="staged", compare=Compare(ENVIRONMENT, "prod", "staging"))
    assert statuses(engine.drift(store, compared), "staged") == {None: "drift"}


def test_outliers_are_judged_within_their_environment(store):
    reviews = find_outliers(store, Selection("staged"), PLAN.window_start)
    assert [review.environment for review in reviews] == ["prod", "staging"]


@pytest.mark.parametrize(
    ("saved", "asked", "outcome"),
    [
        ({"agent": "a", "where": "t=1"}, {"intent": "i"}, "--agent a --intent i --where t=1"),
        ({}, {"agent": "a", "where": f"{ENVIRONMENT}=p"}, f"--agent a --where {ENVIRONMENT}=p"),
        ({"where": {ENVIRONMENT: ["p", "q"]}}, {"where": f"{ENVIRONMENT}=p"}, f"--where {ENVIRONMENT}=p"),
        ({"agent": "a"}, {"agent": "b"}, "holds only runs of --agent a"),
        ({"where": "t=1"}, {"where": ["t=1", "t=2"]}, "holds only runs of --where t=1"),
        ({}, {"where": "t=1"}, "does not tell which of its runs match --where t=1"),
        ({"where": ["t=1", "t=2"]}, {"where": "t=1"}, "does not tell which of its runs match --where t=1"),
        ({"stratified_by": "t"}, {"intent": "i"}, "does not tell which of its runs match --intent i"),
    ],
)
def test_a_baseline_adds_its_filter_and_refuses_one_that_it_cannot_answer(saved, asked, outcome):
    plain = baselines.Baseline("b", None, START, START, "intent", 0, START, counts.Counts())
    baseline = replace(plain, **saved | {"where": parse_where(saved.get("where"))})
    selection = Selection.parse(None, None, None, **asked)
    if outcome.startswith("--"):
        assert baselines.filter_text(baselines.with_filter_of(baseline, selection)) == outcome
    else:
        with pytest.raises(ToolcheckError, match=f"the baseline 'b' {outcome};"):
            baselines.with_filter_of(baseline, selection)


@pytest.mark.slow
def test_counts_made_elsewhere_keep_them_apart(store, report):
    elsewhere = engine.decide(counts.count(store, PLAN), PLAN)
    assert as_json(elsewhere)["findings"] == as_json(report)["findings"]


@pytest.mark.slow
def test_a_pinned_baseline_keeps_them_apart_and_follows_a_change_of_name(store):
    baselines.save(store, baselines.pin(store, "good", Plan(PLAN.window_start, 2 * DAY)))
    report = engine.drift(store, replace(PLAN, baseline="good"))
    assert statuses(report, "staged") == {"prod": "steady", "staging": "drift"}
    assert statuses(report, "masked") == {"prod": "drift", "staging": "drift"}
    assert (statuses(report, "starts"), statuses(report, "stops")) == ({"prod": "drift"}, {None: "drift"})
    assert "saved with no environment" in notes(report, "starts")
    merged = engine.drift(store, replace(PLAN, baseline="good", by_environment=False))
    assert statuses(merged, "masked") == {None: "steady"}
    baselines.save(store, baselines.pin(store, "across", Plan(PLAN.until, 3 * DAY, service="starts")))
    [look] = engine.drift(store, replace(PLAN, baseline="across", service="starts")).looks
    assert (look.environment, look.baseline_runs) == ("prod", 3 * RUNS)


@pytest.mark.slow
def test_runs_that_lost_their_first_span_count_for_the_only_environment():
    def lossy(at, number):
        return run(at, BOOKING, **in_environment("prod"))[number % 2 :]

    with in_memory(days(0, 2, BOOKING, "prod", 60) + spread(2, 1, 60, lossy)) as connection:
        [look] = engine.drift(connection, PLAN).looks
    assert (look.environment, [finding.kind for finding in look.findings]) == ("prod", ["incomplete"])


@pytest.fixture(scope="module")
def landed(tmp_path_factory):
    """Only tenant b's runs change, and only in production. Each release has a quarter of the runs."""

    def make(at, number):
        tenant, environment = "ab"[number % 2], ("prod", "staging")[number // 2 % 2]
        changed = at >= PLAN.window_start and (tenant, environment) == ("b", "prod")
        attributes = {ENVIRONMENT: environment, "tenant": tenant}
        version = "2" if at >= PLAN.window_start else "1"
        return run(at, SKIPPED if changed else BOOKING, intent=f"of {tenant}", version=version, attributes=attributes)

    path = tmp_path_factory.mktemp("tenants") / "traces.duckdb"
    Inbox(path).add(spread(0, 3, 240, make) + steady(0, 3, 60, agent="other", **in_environment("prod")))
    land(path)
    return path


@pytest.fixture
def db(tmp_path, landed):
    return Path(shutil.copy(landed, tmp_path))


def looked(cli, options):
    done = cli("drift", "--until", "2026-09-04", "--min-runs", 10, "--format", "json", *options)
    return [
        (one["agent"], one["environment"], one["status"], one["baseline"]["runs"])
        for one in json.loads(done.stdout)["agents"]
    ]


@pytest.mark.slow
@pytest.mark.parametrize("baseline", ["2d", "all"])
def test_the_command_takes_a_filter(cli, baseline):
    cli("baseline", "save", "all", "--until", "2026-09-03")
    given = ["--baseline", baseline]
    assert looked(cli, [*given, "--agent", "other"]) == [("other", "prod", "steady", 40)]
    assert looked(cli, [*given, "--where", f"{ENVIRONMENT}=staging"]) == [("desk", "staging", "steady", 80)]
    assert looked(cli, [*given, "--intent", "of b"]) == [
        ("desk", "prod", "drift", 40),
        ("desk", "staging", "steady", 40),
    ]


@pytest.mark.slow
def test_a_saved_filter_is_listed_applied_and_held_to(cli):
    cli("baseline", "save", "a", "--until", "2026-09-03", "--where", "tenant=a")
    assert cli("baseline", "list").stdout.endswith("UTC, only --where tenant=a\n")
    assert json.loads(cli("baseline", "list", "--format", "json").stdout)[0]["where"] == {"tenant": ["a"]}
    assert looked(cli, ["--baseline", "a"]) == [("desk", "prod", "steady", 40), ("desk", "staging", "steady", 40)]
    assert "only runs of --where tenant=a" in cli("drift", "--baseline", "a").stdout
    refused = cli("drift", "--baseline", "a", "--where", "tenant=b")
    assert (refused.returncode, "holds only runs of --where tenant=a" in refused.stderr) == (2, True)


@pytest.mark.slow
def test_compare_and_outliers_name_the_environment(cli):
    compared = looked(cli, ["--compare", "service.version=1,2", "--where", "tenant=b"])
    assert compared == [("desk", "prod", "drift", 40), ("desk", "staging", "steady", 40)]
    printed = cli("outliers", "--agent", "desk", "--where", f"{ENVIRONMENT}=prod").stdout
    assert [line for line in printed.splitlines() if line.startswith("shop")] == ["shop / desk (prod): not compared"]
    assert printed.count("not compared") == 1
