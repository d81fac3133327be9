"""Each health check on a run that has its fault, and on one that only looks like it."""

import pytest

from otel_toolcheck.names import CUT, KIND, MASKED, TOOL_CHOICE
from otel_toolcheck.store.access import in_memory
from tests.contracts.support import judged, without, without_end, written
from tests.traces import Call, Trace, agent_run

MESSAGES = ("gen_ai.input.messages", "gen_ai.output.messages")
TYPED = [{"name": "a", "parameters": {"type": "object", "properties": {"n": {"type": "integer"}}}}]


def ran_with(asked, ran):
    return agent_run(Call("a", asked, attributes={"gen_ai.tool.call.arguments": ran}))


def bound(function, offered):
    return agent_run(Call("a", attributes={"code.function.name": function}), offered=offered)


def with_own_call(nested):
    trace = Trace()
    root, call = trace.agent(), Call("a")
    trace.chat(root, [call])
    outer = trace.tool(root, call)
    trace.tool(outer if nested else root, Call("b"))
    trace.chat(root)
    return trace.spans


def recorded_by_us(spans):
    spans[0].attributes[KIND] = "run"
    return spans


def with_model_in_tools(spans):
    trace = Trace()
    trace.trace_id = spans[0].trace_id
    for tool in spans[2::2]:
        trace.chat(tool, start_ns=tool.start_ns + 1, end_ns=tool.start_ns + 2)
    return spans + trace.spans


def forced(choice, *calls):
    trace = Trace()
    root = trace.agent()
    trace.chat(root, calls, attributes={TOOL_CHOICE: choice, "toolcheck.kind": "llm_call"})
    for call in calls:
        trace.tool(root, call)
    return trace.spans


STALE = "As of my last update it was 3%."
CASES = {
    "another tool ran": (
        agent_run(Call("a", attributes={"gen_ai.tool.name": "b"})),
        "request_mismatch: the model asked for a, and b ran",
    ),
    "another value": (
        ran_with({"n": {"m": [1]}}, '{"n": {"m": [2]}}'),
        "request_mismatch: the model asked for a with n.m[] = 1, and it ran with 2",
    ),
    "true for 1": (
        ran_with({"n": 1}, '{"n": true}'),
        "request_mismatch: the model asked for a with n = 1, and it ran with true",
    ),
    "dropped": (
        ran_with({"n": 1, "m": 1}, '{"m": 1}'),
        "request_mismatch: the model asked for a with n = 1, and it ran with nothing",
    ),
    "defaults": (ran_with({"n": {"m": 1}, "t": None}, '{"n": {"m": 1, "k": 2}, "t": "basic", "u": 0}'), None),
    "respelled": (ran_with({"at": "2026-01-01T10:00:00Z"}, '{"at": "2026-01-01T10:00:00+00:00"}'), None),
    "coerced": (ran_with({"n": "3"}, '{"n": 3}'), None),
    "hidden": (ran_with({"n": "secret", "m": "long text"}, f'{{"n": "{MASKED}", "m": "lo{CUT}"}}'), None),
    "swapped": (
        bound("shop.b", ["a", "b"]),
        "binding_mismatch: expected a to run a function named a, got shop.b, which the tool b is named for",
    ),
    "renamed": (bound("shop.b", ["a", "c"]), None),
    "in a module named for another": (bound("b.a", ["a", "b"]), None),
    "invented": (
        agent_run(Call("b", traced=False), offered=["a"]),
        "unknown_tool: the model asked for b, which was not offered",
    ),
    "offer not known": (agent_run(Call("b", traced=False)), None),
    "not JSON": (
        agent_run(Call("a", "{n: oops}", traced=False)),
        'invalid_args: the arguments of a are not JSON (got "{n: oops}")',
    ),
    "wrong type": (
        agent_run(Call("a", {"n": "x"}), offered=TYPED),
        'invalid_args: the arguments of a: n breaks type: "integer" (got "x")',
    ),
    "masked": (agent_run(Call("a", {"n": MASKED}), offered=TYPED), None),
    "unanswered": (written("a → b is only asked for"), "not_executed: the model asked for b, and nothing answered"),
    "turn limit": (
        recorded_by_us(written("a → b is only asked for")[:-1]),
        "not_executed: the model asked for b, and nothing answered",
    ),
    "lost tail": (written("a → b is only asked for")[:-1], None),
    "stuck, in a tool that calls a model": (
        with_model_in_tools(written("a → a → a → a")),
        "loop: a was used in 4 turns running, from turn 1",
    ),
    "still running": (written("a → b is only asked for → …"), None),
    "by the code": (with_own_call(nested=False), "not_requested: b ran, and no model asked for it"),
    "by a tool": (with_own_call(nested=True), None),
    "requests not recorded": (without(agent_run("a"), *MESSAGES), None),
    "failed twice": (written("a fails → a fails"), "tool_error: a failed"),
    "says error": (agent_run(Call("a", result={"errors": 0})), None),
    "stuck": (written("b → a → a + b → a → a"), "loop: a was used in 4 turns running, from turn 2"),
    "stuck, by calls": (
        without(written("a → a → a → a"), *MESSAGES),
        "loop: a was used in 4 turns running, from turn 1",
    ),
    "three and three": (written("a → a → a → b → a → a → a + a + a"), None),
    "forced": (forced("required"), "no_tool: the model asked for no tool, though one was forced"),
    "forced and used": (forced("a", Call("a")), None),
    "not forced": (forced("auto"), None),
    "stale": (
        agent_run(answer=STALE, offered=["a"]),
        f'no_tool: the answer pleads stale knowledge, with tools on offer and none asked for: "{STALE}"',
    ),
    **{
        f"left as text {number}": (
            agent_run("a", answer=text, offered=["a"]),
            f'no_tool: the answer holds a tool call as text, which nothing ran: "{text}"',
        )
        for number, text in enumerate(
            [
                'One moment. <tool_call>\n{"name": "a", "arguments": {}}</tool_call>',
                '<function=a>{"x": 1}</function>',
                '[TOOL_CALLS][{"name": "a"}]',
                '```json\n{"name": "a", "parameters": {"x": 1}}\n```',
                "[a(x=1)]",
            ]
        )
    },
    "quotes a call": (agent_run(answer='Qwen writes `<tool_call>{"name": "a"}` for that.', offered=["a"]), None),
    "answers in JSON": (agent_run(answer='{"name": "Ada", "input": 3}', offered=["a"]), None),
    "stale with no tools": (agent_run(answer=STALE), None),
    "stale after looking": (agent_run("a", answer=STALE, offered=["a"]), None),
    "speaks of real time": (agent_run(answer="Real-time data is data that arrives at once.", offered=["a"]), None),
}


@pytest.fixture(scope="module")
def found():
    with in_memory([span for spans, _ in CASES.values() for span in spans]) as connection:
        return {result.trace_id: result.findings for result in judged(connection, health=True)}


@pytest.mark.parametrize("case", CASES)
def test_case(found, case):
    spans, wanted = CASES[case]
    assert [f"{each.rule}: {each.message}" for each in found.get(spans[0].trace_id, [])] == [wanted] * bool(wanted)


def test_a_run_that_shows_too_little_has_a_result_only_for_what_it_shows(store):
    silent = without(agent_run(Call("a", traced=False)), *MESSAGES)
    found = judged(store(silent, without_end(agent_run("a")), written("a fails → …")), health=True)
    assert [result.verdict for result in found] == ["fail"]


def test_levels_can_be_changed(store):
    [result] = judged(
        store(written("a fails → a → a → a")), {"health": {"loop": "error", "tool_error": "ignore"}}, health=True
    )
    assert [(finding.rule, finding.severity) for finding in result.findings] == [("loop", "error")]
