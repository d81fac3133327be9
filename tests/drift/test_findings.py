"""Each scenario is a service of one shared store: four days of baseline, then the window's day."""

import json
import pickle
from dataclasses import replace

import pytest

from otel_toolcheck.drift import baselines, counts, engine
from otel_toolcheck.drift.plan import Compare, Plan
from otel_toolcheck.report.drift import as_json
from otel_toolcheck.store.access import in_memory
from tests.drift.traffic import BOOKING, DAY, HOUR, SKIPPED, START, mixed, run, spread, steady
from tests.traces import START_NS, Call, Trace, agent_run

PLAN = Plan(START + 5 * DAY, DAY, 4 * DAY)
BEFORE, AFTER = 160, 120


def change(service, changed, every=4, usual=BOOKING):
    return steady(0, 4, BEFORE, usual, service=service) + mixed(4, 1, AFTER, every, changed, usual, service=service)


def both(make):
    """`make(time, number, in_window)` for the baseline and the window."""
    return spread(0, 4, BEFORE, lambda at, n: make(at, n, False)) + spread(4, 1, AFTER, lambda at, n: make(at, n, True))


def nanoseconds(at):
    return START_NS + int((at - START).total_seconds()) * 10**9


def by_intent(service, labelled):
    def make(at, number, now):
        browsing = (number % 5 > 0) == now
        intent = ("browse" if browsing else "book") if labelled else None
        return run(at, ["list_rooms"] if browsing else BOOKING, service, intent=intent)

    return both(make)


def losing_long_runs(at, number, now):
    spans = run(at, BOOKING if number % 2 else ["list_rooms"], "lossy")
    return spans[1:] if now and number % 2 and number % 10 > 1 else spans


def without_agent_spans(at, number, now):
    return run(at, BOOKING, "headless")[now and number % 3 == 0 :]


def losing_tool_spans(at, number, now):
    """No model call records its input, so nothing marks the run as incomplete."""
    trace = Trace("unmarked", nanoseconds(at))
    root = trace.agent()
    for call in map(Call, BOOKING):
        trace.chat(root, [call])
        if not (now and number % 4 == 0 and call.name == "get_quote"):
            trace.tool(root, call)
    trace.chat(root)
    return trace.spans


def only_requests(at, number, now):
    trace = Trace("requests", nanoseconds(at))
    root = trace.agent()
    for tool in SKIPPED if now and number % 4 == 0 else BOOKING:
        trace.chat(root, [Call(tool)])
    trace.chat(root)
    return trace.spans


def arguments_switched_off(at, number, now):
    off = {"gen_ai.tool.call.arguments": None} if now else {}
    return run(at, [Call("get_quote", {"room": 1}, attributes=off)], "names-only")


def canary(at, number, now):
    """A third of the window has the new model, and misbehaves. The version changed for all, and the region never."""
    new = now and number % 3 == 0
    trace = Trace("canary", nanoseconds(at), {"service.version": "2" if now else "1", "region": f"r{number % 2}"})
    root = trace.agent()
    model = {"gen_ai.request.model": "new" if new else "old"}
    trace.chat(root, None, attributes=model)
    for tool in SKIPPED if new else BOOKING:
        trace.tool(root, Call(tool))
    trace.chat(root, None, attributes=model)
    return trace.spans


def rebound(at, number, now):
    function = {"code.function.name": "quotes.v2" if now else "quotes.v1"}
    return run(at, [Call("get_quote", error=now and number % 3 == 0, attributes=function)], "rebound")


def redefined(at, number, now):
    offered = [{"name": "get_quote", "description": "Optional." if now else "Always."}, "book_room"]
    path = ["book_room"] if now and number % 3 == 0 else ["get_quote", "book_room"]
    return agent_run(*path, service="redefined", start_ns=nanoseconds(at), offered=offered)


def flagged(at, number, now):
    on = now and number % 3 == 0
    return run(at, SKIPPED if on else BOOKING, "flagged", attributes={"app.flag": "on" if on else "off"})


@pytest.fixture(scope="module")
def spans():
    quote = [Call("get_quote", {"room": 1, "hours": 2})]
    return [
        *change("same", BOOKING),
        *change("skip", SKIPPED),
        *change("swap", ("get_quote", "list_rooms", "book_room")),
        *change("repeat", ("list_rooms", "get_quote", "get_quote", "book_room")),
        *change("new", (*BOOKING, "send_email")),
        *change("gone", SKIPPED, every=1),
        *change("errors", [Call("get_quote", error=True)], usual=["get_quote"]),
        *change("arguments", [Call("get_quote", {"room": 1, "duration": 2})], usual=quote),
        *both(lambda at, n, now: run(at, ["read", f"tool_{n}"] if now and n % 3 == 0 else ["read", "sum"], "diffuse")),
        *both(lambda at, n, now: run(at, [["a"], ["x", "y"]][n % 2] * (1 + (now and n % 4 < 2)), "two")),
        *by_intent("mix", labelled=True),
        *by_intent("unlabelled", labelled=False),
        *change("burst", BOOKING),
        *steady(4.5, 0.01, 60, SKIPPED, service="burst", conversation="one"),
        *steady(0, 4.5, 240, service="release", version="1.4"),
        *mixed(4.5, 0.5, 90, 3, SKIPPED, service="release", version="1.5"),
        *(
            span
            for make in (losing_long_runs, losing_tool_spans, without_agent_spans, only_requests)
            for span in both(make)
        ),
        *(span for make in (arguments_switched_off, canary, rebound, redefined, flagged) for span in both(make)),
    ]


@pytest.fixture(scope="module")
def store(spans):
    with in_memory(spans) as connection:
        yield connection


@pytest.fixture(scope="module")
def report(store):
    return json.loads(json.dumps(as_json(engine.drift(store, PLAN))))


def found(report, service):
    return [finding for finding in report["findings"] if finding["service"] == service]


def look(report, service):
    return next(one for one in report["agents"] if (one["service"], one["agent"]) == (service, "desk"))


SKIP = (
    "get_quote is called in 75% of runs, down from 100%; "
    "book_room follows list_rooms directly in 25% of runs, up from 0%"
)


@pytest.mark.parametrize(
    ("service", "kind", "message"),
    [
        ("skip", "share", SKIP),
        ("requests", "share", SKIP.replace("called", "requested")),
        ("swap", "order", "get_quote comes first in 25% of runs, up from 0%"),
        ("repeat", "repeat", "get_quote is called 2 or more times in 25% of runs, up from 0%"),
        ("new", "new_tool", "send_email is new: it is called in 25% of runs, and in none of the baseline"),
        ("gone", "vanished_tool", "get_quote has vanished: it was called in 100% of runs, and is now in none"),
        ("errors", "error", "get_quote fails in 25% of the runs that call it, up from 0%"),
        (
            "arguments",
            "argument",
            "get_quote is given the argument duration in 25% of the runs that use it, up from 0%",
        ),
        ("unmarked", "unpaired", "requests and calls do not pair up in 25% of runs, up from 0%; spans are being lost"),
        ("lossy", "incomplete", "40% of runs are incomplete or have no record of their calls, up from 0%"),
        ("headless", "incomplete", "33% of runs are incomplete or have no record of their calls, up from 0%"),
    ],
)
def test_one_regression_is_one_finding(report, service, kind, message):
    [finding] = found(report, service)
    assert (finding["kind"], finding["message"][: len(message)]) == (kind, message)


@pytest.mark.parametrize("service", ["same", "mix", "burst", "names-only"])
def test_what_is_not_drift(report, service):
    assert look(report, service)["status"] == "steady"


def test_many_rare_steps_are_new_behaviour(report):
    [finding] = found(report, "diffuse")
    assert "33% of runs take a step that the baseline does not know, up from 0%" in [
        finding["message"],
        *finding["evidence"],
    ]


def test_regressions_of_different_tools_are_two_findings(report):
    assert sorted(sorted(finding["tools"]) for finding in found(report, "two")) == [["a"], ["x", "y"]]


def test_without_intents_a_shift_may_be_the_mix(report):
    [finding] = found(report, "unlabelled")
    assert "traffic mix" in finding["message"]


def test_a_conversation_counts_once_and_incomplete_runs_are_counted_apart(report):
    assert look(report, "burst")["window"]["runs"] == AFTER + 1
    assert [look(report, "lossy")["window"][key] for key in ("runs", "incomplete")] == [72, 48]


def test_findings_come_largest_first(report):
    assert report["findings"][0]["service"] == "gone"


def test_examples_show_each_side(report, store):
    [finding] = found(report, "skip")

    def paths(runs):
        rows = store.execute("SELECT executed FROM runs WHERE list_contains(?, run_id)", [runs]).fetchall()
        return [tuple(path) for (path,) in rows]

    assert (paths(finding["examples"]), paths(finding["baseline_examples"])) == ([SKIPPED] * 3, [BOOKING] * 3)


@pytest.mark.parametrize(
    ("service", "causes"),
    [
        ("release", [("service.version", None)]),
        ("canary", [("model", None)]),
        ("rebound", [("function", "get_quote")]),
        ("redefined", [("definition", "get_quote")]),
        ("skip", []),
        ("flagged", []),
    ],
)
def test_what_changed_with_it(report, service, causes):
    [finding] = found(report, service)
    assert [(cause["attribute"], cause["tool"]) for cause in finding["causes"]] == causes


def test_the_onset_is_the_release(report):
    [finding] = found(report, "release")
    assert finding["onset"].startswith("2026-09-05T12:00:00")
    assert finding["causes"][0]["message"] == "service.version went from 1.4 to 1.5 (in 78% of the window's runs)"


def test_any_attribute_can_be_a_suspect_or_a_stratum(store):
    plan = replace(PLAN, service="flagged", suspects=("app.flag",))
    [finding] = engine.drift(store, plan).findings
    assert [(cause.attribute, cause.before, cause.after) for cause in finding.causes] == [("app.flag", "off", "on")]
    [stratified] = engine.drift(store, replace(plan, by="app.flag")).looks
    assert (stratified.findings, stratified.only_in_window, stratified.window_unmatched) == ([], ["on"], 40)


def test_compare_sets_two_values_side_by_side(store):
    report = engine.drift(store, replace(PLAN, service="canary", compare=Compare("model", "old", "new")))
    [finding] = report.findings
    assert (finding.kind, finding.onset, finding.look.baseline_runs, finding.look.window_runs) == (
        "vanished_tool",
        None,
        80,
        40,
    )


def test_counts_of_separate_stores_sum_to_the_same_report(spans, report):
    services = {"release", "redefined", "canary", "arguments", "diffuse"}
    own = [span for span in spans if span.resource["service.name"] in services]
    parts = []
    for half in (0, 1):
        with in_memory([span for span in own if int(span.trace_id, 16) % 3 % 2 == half]) as connection:
            parts.append(pickle.loads(pickle.dumps(counts.count(connection, PLAN))))
    summed = json.loads(json.dumps(as_json(engine.decide(sum(parts, counts.Counts()), PLAN))))
    assert summed["findings"] == [finding for finding in report["findings"] if finding["service"] in services]


def test_no_counts_are_not_judged():
    assert engine.decide(counts.Counts(), PLAN).exit_status == 3


def test_like_hours_are_compared_once_there_is_history():
    """By night the desk is only browsed, and by day it books. No run has an intent."""
    spans = [
        span
        for day in range(3)
        for hour, path in ((3, ["list_rooms"]), (15, BOOKING))
        for span in steady(day + hour / 24, 1 / 24, 110, path)
    ]
    with in_memory(spans) as connection:

        def status(day, **options):
            [look] = engine.drift(connection, Plan(START + day * DAY + 16 * HOUR, HOUR, **options)).looks
            return look.status, look.season, look.baseline_runs

        assert status(2) == ("steady", DAY, 220)
        assert status(2, season=None) == ("steady", None, 550)  # the baseline's own hours swing as much
        assert status(0) == ("drift", None, 110)
        assert status(2, season=7 * DAY) == ("too_few", 7 * DAY, 0)

        baselines.save(connection, baselines.pin(connection, "two-days", Plan(START + 2 * DAY, 2 * DAY)))
        assert status(2, baseline="two-days") == ("steady", DAY, 220)
        assert status(2, baseline="two-days", season=None) == ("steady", None, 440)


def test_small_windows_pool_but_a_gap_in_traffic_does_not():
    spans = [
        *steady(0, 8, 400, service="small"),
        *steady(0, 5, 250, service="lasting"),
        *mixed(5, 3, 150, 6, SKIPPED, service="lasting"),
        *steady(0, 7, 350, service="sudden"),
        *steady(7, 1, 50, SKIPPED, service="sudden"),
        *steady(0, 7, 420, service="gap"),
        *steady(7, 1, 3, service="gap"),
    ]
    with in_memory(spans) as connection:
        report = engine.drift(connection, Plan(START + 8 * DAY))
    assert {look.service: (look.status, look.window_runs) for look in report.looks} == {
        "small": ("steady", 150),
        "lasting": ("drift", 150),
        "sudden": ("drift", 50),
        "gap": ("too_few", 3),
    }


def test_a_replaced_path_is_one_finding_and_a_later_release_is_not_its_cause():
    def make(service, paths):
        def before(at, n):
            return run(at, paths[n % 2], service, intent=f"i{n % 2}", version="1")

        def after(at, n):
            changed = ["wipe"] if n % 2 or service == "all" else paths[0]
            return run(at, changed, service, intent=f"i{n % 2}", version="12"[n > 6])

        return spread(0, 4, 250, before) + spread(4, 1, 18, after)

    with in_memory(make("all", [BOOKING, ["search"]]) + make("one", [BOOKING, ["search"]])) as connection:
        findings = engine.drift(connection, PLAN).findings
    assert [(one.look.service, one.causes) for one in findings] == [("all", []), ("one", [])]
    assert all({"wipe", "search"} <= set(one.tools) and one.onset < START + 4.1 * DAY for one in findings)


def test_a_tool_that_the_baseline_never_uses_is_found_in_a_new_intent():
    def traffic(service, path, every):
        def make(at, number, now):
            new = now and number % every == 0
            return run(at, path if new else BOOKING, service, intent="other" if new else "book")

        return both(make)

    spans = traffic("unseen", ["find", "wipe"], 3) + traffic("all", ["wipe"], 1)
    with in_memory(spans + traffic("known", SKIPPED, 10) + traffic("rare", ["wipe"], 60)) as connection:
        report = as_json(engine.drift(connection, PLAN))
    assert [(one["service"], one["kind"], one["tools"], one["window_share"]) for one in report["findings"]] == [
        ("all", "new_tool", ["wipe"], 1),
        ("unseen", "new_tool", ["find", "wipe"], 0.333333),
    ]
    assert all(one["onset"].startswith("2026-09-05T00:00") and one["examples"] for one in report["findings"])
    assert [look(report, name)["window"]["unseen_tools"] for name in ("known", "rare")] == [{}, {"wipe": 2}]
    assert "those runs use tools that the baseline never does: wipe (2 runs)" in look(report, "rare")["notes"]


def test_too_few_conversations_are_told_from_too_few_runs():
    with in_memory(steady(0, 5, 150, conversation="default")) as connection:
        [one] = as_json(engine.decide(counts.count(connection, PLAN), PLAN))["agents"]
    assert (one["status"], one["window"]["runs"], one["baseline"]["runs"]) == ("too_few", 2, 3)
    assert one["notes"][1].endswith("sharing a conversation id: 58 runs of the window, 87 of the baseline")


def test_a_run_that_lost_its_agent_span_counts_once(report):
    assert [one["agent"] for one in report["agents"] if one["service"] == "headless"] == ["desk"]
    with in_memory(both(without_agent_spans) + steady(0, 5, 50, service="headless", agent="")) as connection:
        looks = engine.drift(connection, PLAN).looks
    assert {one.agent: one.window_incomplete for one in looks} == {"desk": 40, None: 0}


def test_a_suspect_that_no_run_has_is_noted(store):
    [one] = as_json(engine.drift(store, replace(PLAN, service="flagged", suspects=("app.flag", "nope"))))["agents"]
    assert one["notes"][-1] == "no run has the attribute nope, so it cannot be named as a cause"
