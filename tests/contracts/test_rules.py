"""What the examples in the docs and the reference leave out."""

from datetime import UTC, datetime, timedelta

import pytest
from genai_prices import Usage, calc_price

from otel_toolcheck.checking.alignment import align
from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.checking.results import summarise
from otel_toolcheck.names import MASKED
from otel_toolcheck.rules.language import Contract
from otel_toolcheck.rules.sequences import Matcher, ToolUse
from otel_toolcheck.store import landing
from otel_toolcheck.store.rows import dicts, scalar
from otel_toolcheck.store.selection import Selection
from tests.contracts.support import judged, written
from tests.traces import START_NS, Call, agent_run

START = datetime.fromtimestamp(START_NS / 10**9, UTC)


def messages(connection, **keys):
    return [finding.message for result in judged(connection, {"name": "c", **keys}) for finding in result.findings]


def test_names_and_keys_are_text_to_sql(verdicts):
    name, key = "a'b\\%_{rule}$rule", "x/y~.*'"
    runs = (
        agent_run(Call(name, {key: 1}), Call("b", {key: 1})),
        agent_run(Call(name.replace("%_", "xy"), {key: 1}), "b"),
    )
    contract = {
        "required": [name],
        "sequence": [{"tool": f"{name}*", "args": {key: 1}}, "b"],
        "order": [{"tool": "b", "after": name, "same": [key]}],
    }
    for rule, value in contract.items():
        assert verdicts({rule: value}, *runs) == ["pass", "fail"]


def test_when_compares_attributes_as_json(verdicts):
    runs = [agent_run(resource={"app.tier": value}) for value in (1, 1.0, "1", True, "zürich", 0.1)] + [agent_run()]
    for wanted, matching in [(1, [0, 1]), ("1", [2]), (True, [3]), ("zürich", [4]), (0.1, [5])]:
        found = verdicts({"when": {"attributes": {"app.tier": wanted}}}, *runs)
        assert [index for index, verdict in enumerate(found) if verdict != "unmatched"] == matching


@pytest.mark.parametrize("first", ["a", "a*"])
def test_a_finding_that_both_sides_share_is_reported_once(store, first):
    assert messages(store(written("b")), sequence=[first]) == [f"expected tool {first}, got b (step 1)"]
    assert messages(store(written("b is only asked for")), sequence=[first]) == [
        f"expected tool {first}, got b (step 1), in what the model asked for",
        f"expected tool {first}, got no call (step 1)",
    ]


def test_a_check_leaves_nothing_for_the_next(store):
    connection = store(written("a"))
    assert messages(connection, allowed=["a"]) == []
    assert messages(connection, allowed=[]) == ["a was called, and is not an allowed tool"]


def test_order_among_many_calls(verdicts):
    def run(*released):
        return agent_run(
            *([Call(name, {"n": n}) for n in given] for name, given in [("a", range(110)), ("b", released)])
        )

    contract = {"order": [{"tool": "a", "followed_by": "b", "same": ["n"]}]}
    assert verdicts(contract, run(*range(110)), run(*range(1, 111)), run(*range(1, 110), MASKED)) == [
        "pass",
        "fail",
        "unknown",
    ]


def test_like_failures_share_a_cause(store):
    connection = store(written("a {n: 2}"), written("a {n: 3} → a {n: 3}"))
    contract = {
        "name": "c",
        "sequence": [{"tool": "a", "args": {"n": 1}}],
        "args": {"a": {"properties": {"n": {"maximum": 1}}}},
        "max_tokens": 1,
        "max_tool_calls": 0,
    }
    first, second = (result.findings for result in judged(connection, contract))
    assert [finding.cause for finding in first] == [finding.cause for finding in second]
    assert len({finding.message for finding in first + second}) == 8


def test_every_kind_of_failed_call_is_no_use_to_after(verdicts):
    failed = [
        Call("a", error=True),
        Call("a", attributes={"error.type": "Timeout"}),
        Call("a", result={"isError": True, "content": []}),
    ]
    runs = [agent_run(call, "b") for call in (*failed, Call("a", traced=False))]
    assert verdicts({"order": [{"tool": "b", "after": "a"}]}, *runs) == ["fail", "fail", "fail", "pass"]


@pytest.mark.parametrize(
    ("provider", "model"), [("openai", "gpt-4o-mini"), ("anthropic", "claude-sonnet-4-5"), ("google", "gemini-2.5-pro")]
)
@pytest.mark.parametrize("tokens", [200_000, 200_001])
def test_costs_are_those_of_the_price_list(verdicts, provider, model, tokens):
    attributes = {"gen_ai.provider.name": provider, "gen_ai.request.model": model, "gen_ai.usage.input_tokens": tokens}
    run = agent_run(attributes=attributes | {"gen_ai.usage.cache_read.input_tokens": 5000})
    usage = Usage(input_tokens=tokens, cache_read_tokens=5000, output_tokens=20)
    cost = float(calc_price(usage, model, provider_id=provider, genai_request_timestamp=START).total_price)
    assert verdicts({"max_cost_usd": cost}, run) + verdicts({"max_cost_usd": cost - 1e-7}, run) == ["pass", "fail"]


def test_an_unknown_price_is_never_zero_and_can_be_given(store):
    connection = store(agent_run(attributes={"gen_ai.request.model": "house-7b"}), agent_run(start_ns=START_NS + 10**9))
    assert messages(connection, max_cost_usd=0.001) == ["the price of house-7b is not known; give it under prices:"]
    prices = {"prices": {"house-*": {"input": 1, "output": 1}, "gpt-4o": {"input": 10, "output": 1}}}
    assert [result.verdict for result in judged(connection, {"name": "c", "max_cost_usd": 0.001}, prices)] == [
        "pass",
        "fail",
    ]


def test_a_conversation_is_judged_whole_whatever_is_selected(store):
    runs = [
        agent_run(name, intent=name, conversation="k", start_ns=START_NS + n * 600 * 10**9)
        for n, name in enumerate("abc")
    ]
    connection = store(*runs, agent_run("x", service="other", conversation="k"))
    contract = {
        "name": "c",
        "scope": "conversation",
        "when": {"intent": "a"},
        "sequence": ["a", "b", "c"],
        "max_seconds": 1,
    }
    start = START.replace(tzinfo=None)
    found = judged(
        connection, contract, selection=Selection(None, start + timedelta(minutes=5), start + timedelta(minutes=15))
    )
    assert [(result.trace_id, result.verdict) for result in found] == [(runs[2][0].trace_id, "pass")]


def test_runs_can_be_chosen_by_id_or_by_landing_and_read_with_sql(store):
    early, late = agent_run("a"), agent_run("b", intent="book")
    connection, contract = store(early), {"name": "c", "severity": "warning", "forbidden": ["b"]}
    landing.add(connection, late, [])
    landed = scalar(connection, "SELECT max(landed_at) FROM runs")
    assert [each.verdict for each in judged(connection, contract, landed_until=landed)] == ["pass"]
    assert [each.verdict for each in judged(connection, contract, run_ids=[early[0].trace_id])] == ["pass"]
    assert judged(connection, contract, run_ids=[]) == []
    judged(connection, contract, landed_since=landed)
    [result], [finding] = (list(dicts(connection, f"FROM {view}")) for view in ("check_results", "check_findings"))
    assert (
        result.items()
        >= {"run_id": late[0].trace_id, "intent": "book", "verdict": "fail", "severity": "warning"}.items()
    )
    assert finding == result | {
        "rule": "forbidden",
        "cause": "forbidden tool b was called",
        "message": finding["cause"],
        "reason": None,
    }


def test_each_side_is_aligned_with_the_steps(store):
    run = written("a → x → c {n: 2} → d is only asked for")
    contract = Contract(name="c", sequence=["a", {"tool": "c", "args": {"n": 2}}, "d"])
    requests, calls = align(store(run), contract, run[0].trace_id)
    assert (requests.side, requests.distance, calls.distance) == ("requests", 1, 2)
    assert [(row.kind, row.expected, row.actual) for row in calls.rows] == [
        ("match", "a", "a"),
        ("extra", None, "x"),
        ("match", "c(n=2)", "c(n=2)"),
        ("missing", "d", None),
    ]


@pytest.mark.parametrize("mode", ["exact", "in_order", "any_order", "superset", "subset"])
def test_5000_calls_against_50_optional_steps(mode):
    steps = [{"tool": "a*", "optional": True, "repeat": number % 2 == 0} for number in range(50)]
    path = [ToolUse(f"a{number % 7}", number + 1) for number in range(5000)]
    assert Matcher(Contract(name="c", sequence=steps, match=mode)).judge(path, "whole") is None
    failing = Matcher(Contract(name="c", sequence=[*steps, "end"], match=mode))
    assert failing.judge([*path, ToolUse("other", 5001)], "whole").verdict == "fail"


def test_a_comparison_that_would_blow_up_is_unknown(monkeypatch):
    monkeypatch.setattr("otel_toolcheck.rules.matching._MAX_WORK", 50_000)
    contract = Contract(name="c", sequence=[{"parallel": ["a", "b"]}] * 20, match="superset")
    assert Matcher(contract).judge([ToolUse("a", turn) for turn in range(1, 100)], "whole").verdict == "unknown"


@pytest.mark.slow
def test_a_run_of_5000_calls_through_every_rule(store):
    run = agent_run([Call("ab"[number % 2], {"n": number // 2}) for number in range(5000)])
    contract = {
        "sequence": [{"tool": "*", "optional": True, "repeat": True}] * 50
        + [{"parallel": ["a", {"tool": "b", "args": {"n": 2499}}]}],
        "order": [{"tool": "a", "followed_by": "b", "same": ["n"]}],
        "args": {"*": {"properties": {"n": {"maximum": 2499}}}},
        "max_calls": {"a": 2499},
    }
    assert messages(store(run), **contract) == ["expected at most 2,499 calls of a, got 2,500"]


def test_the_aligned_side_does_not_depend_on_wording(store):
    """The requests are a, b and the calls only a. The second contract fails on both sides, each for its own cause."""
    connection = store(written("a → b is only asked for"))
    for steps, sides in ((["a"], ["requests"]), (["a", "c"], ["calls", "requests"])):
        contracts = load_contracts({"name": "c", "sequence": steps})
        judged(connection, contracts)
        connection.execute("UPDATE check_found SET cause = coalesce(side, 'calls')")
        assert [group.cause for group in summarise(connection, contracts).groups] == sides
        connection.execute("DELETE FROM check_found WHERE side IS NULL")
        assert summarise(connection, contracts).groups[0].alignment.side == "requests"
