"""Arguments, tokens, cost and time. Each scenario is a service: two days of baseline, then the window's day."""

import json
import zlib

import pytest

from otel_toolcheck.drift import baselines, engine
from otel_toolcheck.drift.plan import Plan
from otel_toolcheck.report.drift import as_json
from otel_toolcheck.store.access import in_memory
from tests.drift.traffic import DAY, START, spread
from tests.traces import START_NS, Call, Trace


def refund(at, service, args=None, tokens=500, model="gpt-4o-mini", seconds=1):
    trace = Trace(service, START_NS + int((at - START).total_seconds()) * 10**9)
    root = trace.agent()
    usage = {"gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 10, "gen_ai.request.model": model}
    trace.chat(root, None, attributes=usage | {"gen_ai.usage.input_tokens": tokens - 10})
    trace.tool(root, Call("refund", args or {}))
    trace.chat(root, None, attributes=usage)
    trace.spans[0].end_ns = trace.spans[0].start_ns + seconds * 10**9
    return trace.spans


CHANGES = {
    "amount": ({"args": {"amount": 50}}, {"args": {"amount": 5000}}),
    "nested": ({"args": {"to": {"sum": "900.5"}}}, {"args": {"to": {"sum": "-2"}}}),
    "choice": ({"args": {"method": "card"}}, {"args": {"method": "voucher"}}),
    "tokens": ({"model": "unpriced"}, {"model": "unpriced", "tokens": 3000}),
    "cost": ({}, {"model": "gpt-4o"}),
    "time": ({}, {"seconds": 8}),
    "saving": ({"model": "gpt-4o", "seconds": 8}, {}),
    "slightly": ({"args": {"amount": 49}, "tokens": 975}, {"args": {"amount": 51}, "tokens": 985}),
    "ids": ({"args": {"orderId": 7, "due": "2026-09-01"}}, {"args": {"orderId": 7000, "due": "2026-09-03"}}),
    "masked": ({"args": {"token": "abc"}}, {"args": {"token": "[masked]"}}),
}


@pytest.fixture(scope="module")
def store():
    spans = [
        span
        for service, sides in CHANGES.items()
        for span in spread(0, 3, 60, lambda at, n, service=service, sides=sides: refund(at, service, **sides[n >= 40]))
    ]
    with in_memory(spans) as connection:
        yield connection


@pytest.fixture(scope="module")
def report(store):
    return as_json(engine.drift(store, Plan(START + 3 * DAY, DAY, 2 * DAY, min_runs=20)))


@pytest.fixture(scope="module")
def findings(report):
    return report["findings"]


def test_being_cheaper_and_faster_is_a_note_and_no_drift(report):
    [agent] = [one for one in report["agents"] if one["service"] == "saving"]
    assert agent["status"] == "steady"
    assert any(
        note.startswith("cheaper or faster, which is no drift: 100% of runs cost under") for note in agent["notes"]
    )


@pytest.mark.slow
def test_a_few_runs_that_end_early_are_drift():
    spans = spread(0, 3, 600, lambda at, n: refund(at, "early", seconds=1 if n >= 400 and n % 8 == 0 else 8))
    with in_memory(spans) as connection:
        [finding] = engine.drift(connection, Plan(START + 3 * DAY, DAY, 2 * DAY)).findings
    assert (finding.kind, finding.share) == ("time", 0.125)


def test_what_changed_is_said_and_what_hardly_did_is_not(findings):
    given = "in 100% of the runs that give it one, up from 0%"
    assert sorted((one["service"], one["kind"], one["message"]) for one in findings) == [
        ("amount", "value", f"refund is given a high amount {given}"),
        ("choice", "value", f"refund is given one particular method {given}"),
        ("cost", "cost", "100% of runs cost at least $0.001, up from 0%"),
        ("nested", "value", f"refund is given a low to.sum {given}"),
        ("time", "time", "100% of runs take at least 7 s, up from 0%"),
        ("tokens", "tokens", "100% of runs use at least 3,000 tokens, up from 0%"),
    ]


def test_values_stand_apart_from_what_alerts_are_made_of(findings):
    values = {one["service"]: one["values"] for one in findings}
    assert values["amount"] == ["amount of refund is at least 5,000 in 100%, up from 0%"]
    assert values["nested"] == ["to.sum of refund is at most -2 in 100%, up from 0%"]
    assert 'method of refund is "voucher" in 100%, up from 0%' in values["choice"]
    rest = json.dumps([[one["message"], one["evidence"], one["causes"]] for one in findings])
    assert not any(value in rest for value in ("voucher", "card", "5,000"))


def test_a_saved_baseline_keeps_no_choice_as_text(store):
    pinned = baselines.pin(store, "good", Plan(START + 3 * DAY, 3 * DAY))
    saved = b"".join(zlib.decompress(part) for _, part in pinned.counts.parts)
    assert b"method" in saved
    assert b"voucher" not in saved
