"""What is missing neither passes nor fails a run."""

import time

import pytest

from otel_toolcheck.names import CUT, MASKED, PAUSED
from otel_toolcheck.rules.values import equal
from otel_toolcheck.sources.transcripts import SCOPE
from tests.contracts.support import judged, without, without_end, written
from tests.traces import START_NS, Call, Trace, agent_run, reply, user
from tests.traces import result as tool_result

MESSAGES = ("gen_ai.input.messages", "gen_ai.output.messages")


def without_args(*turns):
    return without(agent_run(*turns), *MESSAGES, "gen_ai.tool.call.arguments")


def only_requests(*names):
    trace = Trace()
    root = trace.agent()
    for name in names:
        trace.chat(root, [Call(name)])
    trace.chat(root)
    return trace.spans


def only_tool_spans(*names):
    trace = Trace()
    root = trace.agent()
    for name in names:
        trace.tool(root, Call(name))
    return trace.spans


def test_a_side_that_is_not_recorded_is_skipped_where_the_other_is_whole(verdicts):
    runs = only_requests("a"), only_requests("b"), only_tool_spans("a"), only_tool_spans("b")
    for contract in ({"sequence": ["a"]}, {"sequence": ["a*"]}, {"forbidden": ["b"]}, {"allowed": ["a"]}):
        assert verdicts(contract, *runs) == ["pass", "fail", "pass", "fail"]
    assert verdicts({"required": ["a"]}, *runs) == ["unknown", "unknown", "pass", "fail"]


def test_a_partial_side_counts_against_forbidden_but_not_against_the_sequence(verdicts):
    trace = Trace()
    root = trace.agent()
    trace.chat(root, [b := Call("b")])
    trace.chat(root, None, [reply([b])])
    trace.tool(root, Call("a"))
    trace.chat(root)
    assert verdicts({"sequence": ["a"]}, trace.spans) == ["pass"]
    assert verdicts({"forbidden": ["b"]}, trace.spans) == ["fail"]


def test_without_model_spans_turns_are_unknown_and_after_goes_by_order(verdicts):
    runs = only_tool_spans("a", "b"), only_tool_spans("b", "a"), only_tool_spans("a", "c")
    assert verdicts({"sequence": [{"parallel": ["a", "b"]}]}, *runs) == ["unknown", "unknown", "fail"]
    assert verdicts({"order": [{"tool": "b", "after": "a"}]}, *runs) == ["pass", "fail", "pass"]
    assert verdicts({"max_tokens": 5}, *runs) == verdicts({"max_cost_usd": 5}, *runs) == ["unknown"] * 3


def test_hidden_arguments_matter_only_where_a_rule_reads_them(verdicts):
    given = [
        {"n": MASKED},
        {"n": f"ab{CUT}"},
        {"n": f"x{CUT}"},
        {CUT: CUT},
        {"n": "abc", "key": MASKED},
        {"key": MASKED},
    ]
    runs = [*(agent_run(Call("a", args)) for args in given), without_args("a")]
    wanted = ["unknown", "unknown", "fail", "unknown", "pass", "fail", "unknown"]
    assert verdicts({"sequence": [{"tool": "a", "args": {"n": "abc"}}]}, *runs) == wanted
    wanted[2] = "unknown"
    assert verdicts({"args": {"a": {"required": ["n"], "properties": {"n": {"const": "abc"}}}}}, *runs) == wanted


def test_two_masked_values_do_not_agree(verdicts):
    pairs = [
        ({"n": MASKED}, {"n": MASKED}),
        ({"n": 1, "m": MASKED}, {"n": 2, "m": 1}),
        ({"n": 1, "key": MASKED}, {"n": 1}),
    ]
    runs = [*(agent_run(Call("a", first), Call("b", second)) for first, second in pairs), without_args("a", "b")]
    after, never = ({"order": [{"tool": "b", key: "a", "same": ["n", "m"]}]} for key in ("after", "never_after"))
    assert verdicts(after, *runs) == ["unknown", "fail", "pass", "unknown"]
    assert verdicts(never, *runs) == ["unknown", "pass", "fail", "unknown"]


@pytest.mark.parametrize(
    ("expected", "actual", "answer"),
    [
        ({"a": [5]}, {"a": [5.0]}, True),
        ([1], [True], False),
        ([1, 2, 3], [1, CUT], None),
        ([1, 2, 3], [2, CUT], False),
        ({"a": 1, "b": 2}, {"a": 1, CUT: CUT}, None),
        ({"a": 1, "b": 2}, {"a": MASKED, "b": 3}, False),
        ({"a": 1}, {"a": 1, "b": MASKED}, False),
        (5, f"5{CUT}", False),
    ],
)
def test_equality_of_partial_values(expected, actual, answer):
    assert equal(expected, actual, partial=True) is answer


def test_when_is_unknown_while_the_span_with_the_labels_is_missing_or_cut(verdicts):
    rootless, cut = agent_run("a")[1:], agent_run("a")
    cut[0].dropped_attributes = 3
    for when in ({"intent": "book"}, {"attributes": {"tenant": "acme"}}):
        found = verdicts({"when": when, "forbidden": ["a"]}, rootless, cut, agent_run("a"))
        assert found == ["unknown", "unknown", "unmatched"]


def test_when_is_unknown_only_if_a_missing_part_could_decide(verdicts):
    runs = agent_run("a", intent="book"), agent_run("a", intent="ask"), agent_run("a"), without_end(agent_run("a"))
    assert verdicts({"when": {"intent": ["book", "hold"]}, "forbidden": ["a"]}, *runs) == [
        "fail",
        "unmatched",
        "unmatched",
        "unknown",
    ]
    unread = without(agent_run("a"), *MESSAGES)
    assert verdicts({"when": {"input": "x"}}, unread, agent_run(question=f"long{CUT}")) == ["unknown", "unknown"]
    assert verdicts({"when": {"input": "x", "agent": "other"}}, unread) == ["unmatched"]


def test_budgets_and_answers_that_are_not_recorded(verdicts):
    def half_counted():
        spans = agent_run("a")
        without(spans[-1:], "gen_ai.usage.output_tokens")
        return spans

    runs = (
        half_counted(),
        without(agent_run("a"), "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"),
        written("a → …"),
    )
    for generous in ({"max_tokens": 10**6}, {"max_cost_usd": 1}):
        assert verdicts(generous, *runs) == ["unknown"] * 3
    for tight in ({"max_tokens": 100}, {"max_cost_usd": 0.0001}):
        assert verdicts(tight, *runs) == ["fail", "unknown", "fail"]
    assert verdicts({"max_seconds": 9}, *runs) == ["pass", "pass", "unknown"]
    assert verdicts({"max_seconds": 0.001}, *runs) == ["fail"] * 3
    unread = without(agent_run(), *MESSAGES)
    assert verdicts({"output": "x"}, unread, runs[2], agent_run(answer=f"y{CUT}")) == ["unknown"] * 3


def test_made_up_times_pass_no_time_limit(verdicts):
    untimed = agent_run("a")
    for span in untimed:
        span.scope_name = SCOPE
    for scope in ("run", "conversation"):
        assert verdicts({"max_seconds": 9, "scope": scope}, untimed) == ["unknown"]


def test_results_that_are_not_recorded_or_cut(verdicts):
    cut = Call("a", attributes={"gen_ai.tool.call.result": '{"name": "Foc'})
    runs = [
        without(agent_run(call), *MESSAGES, *keys) for call, keys in [("a", ["gen_ai.tool.call.result"]), (cut, [])]
    ]
    assert verdicts({"results": {"a": {"type": "object"}}}, *runs) == ["unknown", "unknown"]


def test_an_unknown_names_the_setting_of_its_own_emitter(store):
    ours, theirs = without_args("a"), without_args("a")
    for span in ours:
        span.scope_name = "otel_toolcheck"
    found = {
        each.trace_id: each.findings
        for each in judged(store(ours, theirs), {"name": "c", "args": {"a": {"required": ["n"]}}})
    }
    [own], [other] = found[ours[0].trace_id], found[theirs[0].trace_id]
    assert own.message.endswith('to record that: toolcheck.instrument(capture="args")')
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in other.message


def test_a_pause_is_neither_a_call_nor_a_failure(store, verdicts):
    trace = Trace()
    root = trace.agent()
    for call in (Call("a"), Call("b", error=True, attributes={PAUSED: True})):
        trace.chat(root, [call])
        trace.tool(root, call)
    contracts = [
        {"sequence": ["a"]},
        {"forbidden": ["b"]},
        {"sequence": ["a", "b"]},
        {"required": ["b"]},
        {"sequence": ["c"]},
    ]
    found = judged(store(trace.spans), [{"name": str(n), **keys} for n, keys in enumerate(contracts)], health=True)
    assert [result.verdict for result in found] == ["pass", "pass", "unknown", "unknown", "fail", "pass"]


@pytest.mark.parametrize(
    ("keys", "while_open"),
    [
        ({"required": ["c"]}, "unknown"),
        ({"sequence": ["a", "b", "c"]}, "unknown"),
        ({"sequence": ["c", "b", "a"], "match": "any_order"}, "unknown"),
        ({"order": [{"tool": "a", "followed_by": "c"}]}, "unknown"),
        ({"output": "goodbye"}, "unknown"),
        ({"sequence": ["a", "c*", "b"]}, "fail"),
        ({"order": [{"tool": "b", "after": "c"}]}, "fail"),
    ],
)
def test_a_conversation_that_goes_on_fails_only_for_what_is_past(store, keys, while_open):
    recently = time.time_ns() - 60 * 10**9
    connection = store(
        *(agent_run(name, conversation="k", start_ns=recently + n * 10**9) for n, name in enumerate("ab"))
    )
    contract = {"name": "c", "scope": "conversation", **keys}
    assert [result.verdict for result in judged(connection, contract)] == [while_open]
    assert [result.verdict for result in judged(connection, contract, ended=True)] == ["fail"]


def test_a_conversation_that_pauses_and_resumes_in_a_new_trace(verdicts):
    labels, call = {"gen_ai.conversation.id": "k"}, Call("book")
    first, second = Trace(), Trace(start_ns=START_NS + 10**9)
    root = first.agent(attributes=labels)
    first.chat(root, [call], [user("hello")])
    first.tool(root, Call("book", id=call.id, attributes={PAUSED: True}))
    root = second.agent(attributes=labels)
    second.tool(root, call)
    second.chat(root, [], [user("hello"), reply([call]), tool_result(call)])
    contract = {"scope": "conversation", "sequence": ["book"], "max_calls": {"book": 1}}
    assert verdicts(contract, first.spans, second.spans) == ["unmatched", "pass"]
    assert verdicts(contract, second.spans) == ["unknown"]


def test_a_conversation_whose_history_shows_a_run_that_we_lack(verdicts):
    first = agent_run("other", conversation="k")
    trace = Trace(start_ns=START_NS + 10**9)
    root, call = trace.agent(attributes={"gen_ai.conversation.id": "k"}), Call("refund")
    trace.chat(root, [call], [user("hello"), reply(), user("refund it")])
    trace.tool(root, call)
    trace.chat(root)
    contract = {"scope": "conversation", "order": [{"tool": "refund", "after": "lookup"}]}
    assert verdicts(contract, trace.spans) == ["unknown"]
    assert verdicts(contract, first, trace.spans) == ["unmatched", "fail"]


def test_a_masked_attribute_may_be_the_one_that_when_wants(verdicts):
    runs = [Trace() for _ in range(3)]
    for trace, plan in zip(runs, ("pro", "free", "[REDACTED]"), strict=True):
        trace.loop(trace.agent(attributes={"plan": plan}), "a")
    contract = {"when": {"attributes": {"plan": "pro"}}, "forbidden": ["a"]}
    assert verdicts(contract, *(trace.spans for trace in runs)) == ["fail", "unmatched", "unknown"]
