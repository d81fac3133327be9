"""`drift --compare`. Each scenario is a service whose runs alternate between the models old and new."""

import json
import random

import pytest

from otel_toolcheck.checking.judging import judge
from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.drift import counts, engine, intervals
from otel_toolcheck.drift.intervals import Sums
from otel_toolcheck.drift.plan import Compare, Plan
from otel_toolcheck.report import upgrade
from otel_toolcheck.report.drift import as_json, print_report
from otel_toolcheck.report.drift_markdown import drift_markdown
from otel_toolcheck.store.access import in_memory
from tests.drift.traffic import DAY, START, spread
from tests.traces import START_NS, Call, Trace

PLAN = Plan(START + DAY, DAY, compare=Compare("model", "old", "new"), min_runs=20)
HOSTILE = "a|b`\x1b[2J<img>"
CONTRACTS = """contracts:
  - {name: no wipe, when: {service: [once, both, chat]}, forbidden: [wipe]}
  - {name: soft, when: {service: warned}, severity: warning, forbidden: [wipe]}
  - {name: unasked, when: {service: mix, intent: rare}, forbidden: [wipe]}
"""


def run(at, service, new, calls=("look",), tokens=500, attributes=None):
    trace = Trace(service, START_NS + int((at - START).total_seconds()) * 10**9)
    root = trace.agent(attributes=attributes or {})
    usage = {"gen_ai.usage.input_tokens": tokens // 2, "gen_ai.usage.output_tokens": 0}
    trace.loop(root, *calls, attributes=usage | {"gen_ai.request.model": "new" if new else "old"})
    return trace.spans


def mix(n):
    """Refunds are a quarter of the old side and three quarters of the new, which alone is asked the rare thing."""
    refund = (n // 2 % 4 == 0) != bool(n % 2)
    intent, tool = ("rare", "wipe") if n == 1 else ("refund", "refund") if refund else ("status", "look")
    return {"calls": [tool], "tokens": 3000 if refund else 500, "attributes": {"toolcheck.intent": intent}}


def values(n):
    args = {"amount": 5000 if n % 2 else 50, "method": HOSTILE, "password": "hunter" + "xy"[n % 2]}
    return {"calls": [Call("refund", args)], "tokens": (600 if n % 2 else 500) + n // 2 % 2 * 20}


SCENARIOS = {
    "once": lambda n: {"calls": ["wipe" if n == 7 else "look"]},
    "both": lambda n: {"calls": ["wipe" if n in (2, 7, 9) else "look"]},
    "warned": lambda n: {"calls": ["wipe" if n == 7 else "look"]},
    "chat": lambda n: {"calls": ["wipe" if n == 7 else "look"], "attributes": {"gen_ai.conversation.id": "c"}},
    "mix": mix,
    "values": values,
    "leaner": lambda n: {"tokens": 500 if n % 2 else 5000},
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    file = tmp_path_factory.mktemp("upgrade") / "contracts.yaml"
    file.write_text(CONTRACTS)
    spans = [
        span
        for name, make in SCENARIOS.items()
        for span in spread(0, 1, 80, lambda at, n, name=name, make=make: run(at, name, n % 2, **make(n)))
    ]
    with in_memory(spans) as connection:
        judge(connection, load_contracts([file]), health=False)
        yield connection


@pytest.fixture(scope="module")
def report(store):
    return engine.drift(store, PLAN, counts.CHECKED)


def rows(report, service):
    [agent] = [one for one in as_json(report)["agents"] if one["service"] == service and one["agent"]]
    return {row["label"]: row for row in agent["comparison"]}


def test_one_failure_of_a_contract_that_the_old_side_kept_is_a_finding(report):
    found = {one["service"]: one for one in as_json(report)["findings"] if one["kind"] == "contract"}
    assert set(found) == {"once", "chat"}
    assert found["once"]["message"] == (
        "the contract no wipe fails in 1 of 40 runs on the new side, and in none of 40 on the old"
    )
    assert (len(found["once"]["examples"]), len(found["once"]["baseline_examples"])) == (1, 3)
    row = rows(report, "once")["contract no wipe fails"]
    assert (row["old"]["count"], row["new"]["count"], row["finding"], row["differs"]) == (0, 1, True, False)
    assert (1 - row["could_miss"]) ** 40 == pytest.approx(0.2, abs=1e-4)


def test_another_mix_is_shown_but_is_no_change(report):
    assert not [one for one in report.findings if one.look.service == "mix"]
    own = rows(report, "mix")
    assert (own["refund is used"]["old"]["value"], own["refund is used"]["new"]["value"]) == (0.25, 0.75)
    assert [own[label]["change"]["value"] for label in ("refund is used", "tokens a run")] == [0, 0]
    assert not any(row["differs"] for row in own.values())
    unasked = own["contract unasked fails"]
    assert (unasked["old"]["value"], unasked["new"]["count"], unasked["change"]["value"]) == (None, 1, None)


def test_fewer_tokens_are_shown_but_are_no_finding(report):
    assert not [one for one in report.findings if one.look.service == "leaner"]
    tokens = rows(report, "leaner")["tokens a run"]
    assert (tokens["change"]["value"], tokens["differs"]) == (-4500, True)


def test_a_gap_that_the_mix_explains_is_marked(report):
    marks = {look.service: {row.label: row.mark for row in upgrade.rows(look)} for look in report.looks if look.agent}
    assert (marks["mix"]["refund is used"], marks["leaner"]["tokens a run"]) == ("other mix", "differs")


def test_numbers_have_their_means_and_secrets_have_no_row(report):
    own = rows(report, "values")
    amount, tokens = own["refund: mean amount"], own["tokens a run"]
    assert (amount["old"]["value"], amount["new"]["value"], amount["finding"]) == (50, 5000, True)
    assert (tokens["old"]["value"], tokens["change"]["value"], tokens["differs"]) == (510, 100, True)
    assert (tokens["change"]["low"], tokens["change"]["high"]) == pytest.approx((95.4, 104.6), abs=0.1)
    assert own["cost a run"]["old"]["value"] is None
    assert "hunter" not in json.dumps(own)


def test_the_table_is_printed_and_span_text_stays_text(report, capsys):
    print_report(report)
    printed, markdown = capsys.readouterr().out, drift_markdown(report)
    assert "| `contract no wipe fails` | 0% (0 of 40) | 2.5% (1 of 40) | +2.5 pt (-6.5 to +13) | 3.9 pt |" in markdown
    assert "not priced" in printed
    assert "+100 (+95.4 to +105)" in printed
    assert "\x1b" not in printed + markdown
    assert {line.count("|") for line in markdown.splitlines() if line.startswith("|")} == {7}


def test_counts_made_elsewhere_give_the_same_table(store, report):
    elsewhere = engine.decide(counts.count(store, PLAN, counts.CHECKED), PLAN)
    for service in ("once", "values"):
        assert rows(elsewhere, service) == rows(report, service)


def test_a_contract_that_cannot_judge_the_new_side_is_no_pass(store):
    verdicts = """(SELECT run_id, 'c' AS contract, if(model = 'old', 'pass', 'unknown') AS verdict,
        'error' AS severity FROM runs)"""
    report = engine.drift(store, Plan(**vars(PLAN) | {"service": "both"}), verdicts)
    assert (report.exit_status, report.not_judged) == (3, "every verdict on the new side is unknown for c")


def test_a_share_has_the_interval_that_newcombe_published():
    estimate, _ = intervals.change([(Sums(80, 48, 48), Sums(70, 56, 56))], of_share=True, grouped=False)
    assert estimate == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


@pytest.mark.parametrize("of_share", [True, False])
def test_a_change_of_the_missable_size_shows_about_four_times_in_five(of_share):
    rng = random.Random(1)

    def change(size):
        drawn = [[rng.random() < p if of_share else rng.gauss(p, 1) for _ in range(150)] for p in (0.2, 0.2 + size)]
        sides = tuple(Sums(len(own), sum(own), sum(x * x for x in own)) for own in drawn)
        return intervals.change([sides], of_share=of_share, grouped=False)

    unchanged = [change(0) for _ in range(300)]
    assert 0.92 < sum(one.estimate.low <= 0 <= one.estimate.high for one in unchanged) / 300 < 0.99
    size = sum(one.missable for one in unchanged) / 300
    assert 0.73 < sum(change(size).estimate.low > 0 for _ in range(300)) / 300 < 0.87
