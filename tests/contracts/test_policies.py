"""Policies on stored runs: what is unknown and why, conversations, and limits across runs."""

from datetime import timedelta

import pytest

import otel_toolcheck as toolcheck
from otel_toolcheck import names
from otel_toolcheck.checking.lint import warnings
from otel_toolcheck.checking.loading import load_contracts, load_parts
from otel_toolcheck.store import settings
from otel_toolcheck.store.access import land, reading, writing
from otel_toolcheck.store.forget import erase
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.prune import prune
from otel_toolcheck.store.selection import Selection
from tests.contracts.support import judged, without, written
from tests.drift.traffic import DAY, HOUR, START, run
from tests.traces import Call, agent_run
from tests.watch.rounds import config, rows, work

DAILY = {"name": "daily", "limits": [{"tool": "refund", "max": 2, "per": "attributes['user.id']", "within": "1d"}]}


def refund(at, user="u1", tools=("refund",), **options):
    return run(START + at, tools, attributes={"user.id": user} | options.pop("attributes", {}), **options)


def outcomes(found):
    """Each verdict, or for an unknown its reason."""
    return [each.findings[0].cause.rpartition(": ")[2] if each.verdict == "unknown" else each.verdict for each in found]


def test_an_unknown_names_the_line_that_would_record_it(store):
    spans = without(agent_run("verify", "refund"), "gen_ai.tool.call.result", "gen_ai.input.messages")
    for span in spans:
        span.scope_name = names.SCOPE
    contract = {
        "name": "c",
        "conditions": [{"tool": "refund", "must": "matches(user_message, 'yes')"}],
        "order": [{"tool": "refund", "after": "verify", "where": "other.result.ok"}],
    }
    [result] = judged(store(spans), contract)
    assert [finding.cause.partition("to record that: ")[2] for finding in result.findings] == [
        "toolcheck.instrument(questions=True)",
        'toolcheck.instrument(results=["verify"]), or capture="all"',
    ]


NESTED = {"provenance": [{"tool": "pay", "arg": "payee.iban", "from": "user"}]}
SAME = {"order": [{"tool": "pay", "after": "look", "same": ["order.id"]}]}
AMOUNT = {"provenance": [{"tool": "pay", "arg": "n", "from": "user"}]}
AT_MOST = {"conditions": [{"tool": "pay", "must": "args.a <= args.b"}]}


@pytest.mark.parametrize(
    ("rule", "cases"),
    [
        (
            NESTED,
            {
                "pay {payee: {iban: DE11}}": "pass",
                "pay {payee: {iban: XX99}}": "fail",
                "pay {payee.iban: XX99, payee: {iban: DE11}}": "fail",
                "pay {n: 1}": "pass",
                "pay {payee: [{iban: XX99}]}": "unknown",
                'pay {payee: "[masked]"}': "unknown",
            },
        ),
        (
            SAME,
            {
                "look {order: {id: 7}} → pay {order: {id: 7, n: 1}}": "pass",
                "look {order: {id: 7}} → pay {order: {id: 8}}": "fail",
                "look {order: {id: 7}} → pay {order.id: 7}": "pass",
                'look {order: {id: "[masked]"}} → pay {order: {id: 8}}': "unknown",
            },
        ),
        (
            AMOUNT,
            {f"pay {{n: {n}}}": "pass" for n in (50, 1200.5, '"1200.50"', 7, '"7.00"')}
            | {f"pay {{n: {n}}}": "fail" for n in (5, 500, 1200, 200.5, 1200.05, 70, 0)},
        ),
        (
            AT_MOST,
            {
                'pay {a: "$500.00", b: "$80.00"}': "unknown",
                'pay {a: "500,00 EUR", b: "80,00 EUR"}': "unknown",
                'pay {a: "$80", b: "$80"}': "pass",
                'pay {a: "2026-02-01", b: "2026-01-31"}': "fail",
            },
        ),
    ],
    ids=["a nested argument", "a nested same", "a number as people write it", "amounts as text"],
)
def test_values_in_their_everyday_shapes(store, rule, cases):
    runs = [written(f'question "Pay DE11 $50.00, 1,200.50 or 7" → {calls}') for calls in cases]
    verdicts = {result.trace_id: result.verdict for result in judged(store(*runs), {"name": "c", **rule})}
    assert {calls: verdicts[run[0].trace_id] for calls, run in zip(cases, runs, strict=True)} == cases


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        ({"provenance": [{"tool": "pay", "arg": "to[0]", "from": "user"}]}, "name a list as a whole"),
        ({"conditions": [{"tool": "pay", "must": "args.from == 1"}]}, r"write \['from'\] in place of .from"),
    ],
)
def test_an_argument_that_is_named_wrongly_is_refused(rule, advice):
    with pytest.raises(toolcheck.ToolcheckError, match=advice):
        load_contracts({"name": "c", **rule})


def test_same_takes_an_argument_as_an_expression_writes_it_and_warns_of_an_index():
    same = ["args.order", "args['to']", "args.args.x", "args", "items[0]"]
    parts = load_parts({"name": "c", "order": [{"tool": "pay", "after": "look", "same": same}]})
    assert parts[0][1].contracts[0].order[0].same == ["order", "to", "args.x", "args", "items[0]"]
    assert [warning.rpartition("; ")[2] for warning in warnings(parts, None)] == ["name a list as a whole"]


def test_a_conversation_is_judged_whole_and_no_cause_quotes_a_value(store):
    contract = {
        "name": "c",
        "scope": "conversation",
        "conditions": [{"tool": "pay", "must": "args.n < 70"}],
        "order": [{"tool": "pay", "after": "look", "latest": True, "where": "args.n <= other.result.total"}],
        "limits": [{"tool": "pay", "sum": "args.n", "max": 100}],
        "provenance": [{"tool": "pay", "arg": "to", "from": ["user", "look"]}],
    }
    start = 'question "To DE11" → look returns {total: 66, to: DE22} → pay {n: 44, to: DE22} // '
    runs = [written(start + last) for last in ("pay {n: 55, to: DE11}", "pay {n: 77, to: XX99}")]
    passed, failed = sorted(judged(store(*runs), contract, ended=True), key=lambda result: len(result.findings))
    assert passed.verdict == "pass"
    assert [finding.rule for finding in failed.findings] == ["conditions", "limits", "order", "provenance"]
    for finding in failed.findings:
        assert any(value in finding.message for value in ("77", "XX99"))
        assert finding.message.endswith("(call 3)")
        assert not any(value in finding.cause for value in ("77", "XX99", "66", "121"))


def test_with_spans_missing_only_what_they_cannot_undo_fails(store):
    rules = {
        "conditions": [{"tool": "pay", "must": "args.n < 5"}],
        "limits": [{"tool": "pay", "sum": "args.n", "max": 5}],
        "order": [{"tool": "pay", "never_after": "look", "latest": True}],
        "provenance": [{"tool": "pay", "arg": "n", "from": "look"}],
    }
    found = judged(store(written("look → pay {n: 9} → …")), *({"name": key, key: rule} for key, rule in rules.items()))
    assert [result.verdict for result in found] == ["fail", "fail", "unknown", "unknown"]


def test_the_window_slides_over_the_runs_that_when_picks(store):
    others = [refund(HOUR, service="other"), refund(HOUR, "u2"), refund(HOUR, intent="test")]
    own = [refund(at) for at in (0 * HOUR, 2 * HOUR, DAY, DAY + HOUR)]
    for spans in (*others[:2], *own):
        spans[0].attributes["toolcheck.intent"] = "real"
    connection, contract = store(*others, *own), DAILY | {"when": {"intent": "real"}}
    assert outcomes(judged(connection, contract)) == ["pass"] * 5 + ["fail"]
    for scope in ("run", "conversation"):
        assert outcomes(judged(connection, contract | {"scope": scope}, selection=Selection(since=START + DAY))) == [
            *("pass", "fail")
        ]


def test_tools_that_only_earlier_runs_called_count_too(store):
    contract = {"name": "c", "limits": [{"tool": "refund*", "max": 1, "within": "1d"}]}
    connection = store(refund(0 * HOUR, tools=["refund_card"]), refund(HOUR))
    assert outcomes(judged(connection, contract, selection=Selection(since=START + HOUR))) == ["fail"]


def test_where_calls_may_be_missing_a_limit_fails_or_is_unknown(store):
    sampled = [refund(n * HOUR, service="a") for n in range(3)]
    by_collector = refund(4 * HOUR, service="b")
    by_collector[0].trace_state = "ot=th:c"
    for spans in sampled:
        spans[0].resource[names.SAMPLE] = 0.5
    broken = refund(5 * HOUR, tools=["look", "look"])
    broken[0].attributes |= {names.KIND: "run", names.ABANDONED: True}
    later = [refund(6 * HOUR), refund(7 * HOUR, "u2"), refund(8 * HOUR, None), refund(9 * HOUR, "u2")]
    found = outcomes(judged(store(*sampled, by_collector, broken, *later), DAILY))
    assert found[:4] == ["the runs in that time were sampled"] * 2 + ["fail", "the runs in that time were sampled"]
    assert found[5:] == [
        "a run in that time is incomplete, or not all of its calls were recorded",
        *("pass", "the run has no attributes['user.id']", "pass"),
    ]


@pytest.mark.parametrize(("sees", "says"), [("run", "a span processor"), ("conversation", "on Spark")])
def test_a_limit_cannot_pass_where_other_runs_are_out_of_sight(store, sees, says):
    runs = refund(0 * HOUR), refund(HOUR, "u2", ["refund"] * 3), refund(2 * HOUR, tools=["look"])
    unknown, *rest = outcomes(judged(store(*runs), DAILY, sees=sees))
    assert (unknown.startswith(says), rest) == (True, ["fail", "pass"])


def test_instrument_says_that_it_samples(db):
    toolcheck.instrument(db, sample=0.999999999)
    with toolcheck.run("desk"):
        toolcheck.tool(lambda: None)()
    toolcheck.flush()
    toolcheck.uninstrument()
    assert rows(db, "SELECT attributes ->> '/toolcheck.sample' FROM runs") == [("0.999999999",)]


def test_a_window_that_reaches_pruned_runs_is_unknown(db):
    Inbox(db).add([span for at in (0 * HOUR, 2 * HOUR, DAY + HOUR) for span in refund(at)])
    prune(db, START + HOUR)
    with reading(db) as connection:
        assert outcomes(judged(connection, DAILY)) == ["runs in that time were pruned", "pass"]


def test_only_a_window_that_held_an_erased_run_is_unknown(db):
    erased = refund(2 * HOUR) + refund(900 * DAY)
    Inbox(db).add(erased + [span for at in (HOUR, DAY + HOUR, 3 * DAY) for span in refund(at)])
    land(db)
    erase(db, {span.trace_id for span in erased}, lambda *_: None)
    with reading(db) as connection:
        assert outcomes(judged(connection, DAILY)) == ["pass", "runs in that time were erased", "pass"]


def test_many_erasures_are_kept_as_few_periods_that_hold_them_all(db):
    times = [START + number**2 * HOUR for number in range(1000)]
    with writing(db) as connection:
        for part in (times[::2], times[1::2]):
            settings.note_erased(connection, [(at, at) for at in part])
        periods = settings.erased_periods(connection)
    assert 1 < len(periods) <= 200
    assert all(any(start <= at <= end for start, end in periods) for at in times)


@pytest.mark.slow
def test_the_watch_judges_again_when_a_late_run_falls_in_the_window(db):
    settings = config(db, f"contracts: [{DAILY}]", drift={"enabled": False})
    verdicts = "SELECT verdict FROM verdicts WHERE contract = 'daily' ORDER BY start_time"
    work(db, settings, 3, refund(2 * HOUR) + refund(3 * HOUR) + refund(4 * HOUR, tools=["look"]) + refund(2 * DAY))
    assert rows(db, verdicts) == [("pass",)] * 4
    assert work(db, settings, 3.1, refund(timedelta(minutes=5))).judged == 3
    assert rows(db, verdicts) == [("pass",), ("pass",), ("fail",), ("pass",), ("pass",)]


@pytest.mark.slow
def test_a_run_of_two_thousand_calls(store):
    steps = [
        Call(tool, {"n": number, "to": f"DE{number}"}, {"total": number, "to": f"DE{number}", "note": "x" * 1000})
        for number in range(1000)
        for tool in ("look", "pay")
    ]
    contract = {
        "name": "c",
        "order": [{"tool": "pay", "after": "look", "latest": True, "where": "args.n == other.result.total"}],
        "limits": [{"tool": "pay", "sum": "args.n", "max": 499_499}],
        "provenance": [{"tool": "pay", "arg": "to", "from": "look"}],
    }
    [result] = judged(store(run(START, steps)), contract)
    assert [(finding.rule, finding.message[-11:]) for finding in result.findings] == [("limits", "(call 2000)")]
