"""Requests, calls and results find each other, and calls take the model's order."""

import json

from otel_toolcheck import names
from tests.model.scenes import Scenes
from tests.traces import START_NS, Call, reply, result, user

scene = Scenes()
ARGUMENTS, RESULT = "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"


@scene.each(with_ids="call", without_ids=None)
def parallel_calls_that_start_in_another_order(trace, prefix):
    root = trace.agent()
    calls = [Call("quote", {"room": room}, id=prefix and prefix + room) for room in "ABC"]
    trace.chat(root, calls)
    for call in reversed(calls):
        trace.tool(root, call)
    return {"calls.args": [{"room": "A"}, {"room": "B"}, {"room": "C"}], "calls.turn": [1, 1, 1]}


@scene
def a_clock_that_runs_behind(trace):
    trace.loop(trace.agent(), "a", "b")
    trace.spans[4].start_ns, trace.spans[4].end_ns = START_NS, START_NS + 1
    return {"executed": ["a", "b"], "calls.turn": [1, 2]}


@scene
def a_reused_id_whose_first_request_never_ran(trace):
    skipped = Call("search", {"q": 1}, id="0", traced=False, answered=False)
    trace.loop(trace.agent(), skipped, Call("search", {"q": 1}, id="0"))
    return {"requests.outcome": ["unanswered", "executed"], "calls.turn": [2]}


@scene.each(same_id="call", no_id=None)
def another_tool_runs(trace, call_id):
    other = {"gen_ai.tool.name": "refund", "gen_ai.tool.call.id": call_id}
    trace.loop(trace.agent(), Call("return", id="call", attributes=other))
    return {"requested": ["return"], "executed": ["refund"], "calls.request_step": [1]}


@scene
def a_call_that_nobody_asked_for(trace):
    root = trace.agent()
    trace.tool(root, Call("log_in"))
    trace.loop(root, "a")
    return {"executed": ["log_in", "a"], "calls.turn": [0, 1], "calls.request_step": [None, 1]}


@scene
def a_namespace_on_one_side(trace):
    trace.loop(trace.agent(), Call("crm.find", attributes={"gen_ai.tool.name": "find"}))
    return {"executed": ["crm.find"]}


@scene.each(
    bare_text=({"city": "Oslo"}, "Oslo", {"city": "Oslo"}),
    bare_json=({"city": "Oslo"}, '"Oslo"', {"city": "Oslo"}),
    bare_digits=({"order": "42"}, "42", {"order": "42"}),
    bare_number=({"hours": 2}, "2.0", {"hours": 2}),
    bare_boolean=({"on": True}, "True", {"on": True}),
    bare_list=({"ids": [1, 2]}, "[1, 2]", {"ids": [1, 2]}),
    bare_object=({"filter": {"a": 1}}, '{"a": 1}', {"filter": {"a": 1}}),
    bare_and_changed=({"city": "Oslo"}, "Rome", {"city": "Rome"}),
    keywords=({"a": 1}, '{"args": [], "kwargs": {"a": 1}}', {"a": 1}),
    positions=({"b": 1, "a": "x"}, '{"args": [1], "kwargs": {"a": "x"}}', {"a": "x", "b": 1}),
    unknown_envelope=({"a": 1}, '{"input": {"a": 1}, "run": 7}', {"a": 1}),
    python=({"a": True}, "{'a': True, 'b': None}", {"a": True, "b": None}),
    encoded_twice=({"a": 1}, json.dumps('{"a": 1.0}'), {"a": 1}),
    structured=({"a": 1}, {"a": 1.0}, {"a": 1}),
    real_kwargs=({"kwargs": {"a": 1}}, '{"kwargs": {"a": 1}}', {"kwargs": {"a": 1}}),
    cut=({"a": 1}, '{"a": 1, "b": "lo', None),
    hidden=({"a": 1}, None, None),
)
def arguments_as_emitters_write_them(trace, case):
    asked, written, wanted = case
    trace.loop(trace.agent(), Call("f", asked, attributes={ARGUMENTS: written, "gen_ai.tool.call.id": None}))
    return {"calls.args": [wanted], "calls.args_state": ["missing" if wanted is None else "whole"]}


@scene
def masked_and_invalid_arguments(trace):
    trace.loop(trace.agent(), Call("a", {"key": names.MASKED}), Call("b", '{"x": ', traced=False))
    return {"requests.args_state": ["partial", "invalid"], "calls.args_state": ["partial", "invalid"]}


@scene.each(
    blocks=('[{"type": "text", "text": "{\\"price\\": 5}"}]', {"price": 5}, False),
    mcp_error=('{"content": [{"type": "text", "text": "no"}], "isError": true}', "no", True),
    mcp_structured=('{"content": [], "structuredContent": {"a": 1}, "isError": false}', {"a": 1}, False),
    prose=("all good", "all good", False),
    number=("12", 12, False),
    cut=('{"price": 5, "cur', "ok", False),  # what went back to the model stands in
)
def results_as_emitters_write_them(trace, case):
    trace.loop(trace.agent(), Call("f", attributes={RESULT: case[0]}))
    return {"calls.result": [case[1]], "calls.error": [case[2]]}


@scene
def untraced_tools_are_inferred_unless_not_offered(trace):
    trace.loop(trace.agent(), Call("a", traced=False), Call("invented", traced=False), offered=["a"])
    return {"executed": ["a"], "calls.error": [None], "requests.outcome": ["inferred", "refused"]}


@scene
def parallel_results_replayed_one_by_one(trace):
    root, a, b = trace.agent(), Call("a"), Call("b")
    trace.chat(root, [a, b], [user("go")])
    trace.chat(root, [], [user("go"), reply([a]), result(a), reply([b]), result(b)])
    return {"executed": ["a", "b"], "complete": True}


@scene
def a_model_call_made_again_after_a_failure(trace):
    root, call = trace.agent(), Call("a")
    history = [user("go"), reply([call]), result(call)]
    trace.chat(root, [call], history[:1])
    trace.chat(root, None, history, status_code=2)
    trace.chat(root, [], history)
    return {"executed": ["a"], "complete": True, "requests_recorded": "whole"}


@scene
def a_tool_that_the_provider_runs(trace):
    parts = [
        {"type": "server_tool_call", "id": "s", "name": "web_search", "server_tool_call": {"type": "x", "query": "q"}},
        {"type": "server_tool_call_response", "id": "s", "server_tool_call_response": {"hits": 0}},
    ]
    output = json.dumps([{"role": "assistant", "parts": parts}])
    trace.chat(trace.agent(), attributes={"gen_ai.output.messages": output, "gen_ai.tool.definitions": "[]"})
    return {"executed": ["web_search"], "calls.args": [{"query": "q"}], "calls_recorded": "whole"}


@scene.each(
    error_type={"attributes": {"error.type": "langgraph.errors.GraphInterrupt"}},
    status={"status_message": "GraphInterrupt((Interrupt(value='sure?'),))Traceback"},
    status_without_type={"status_message": "(Interrupt(value='sure?'),)"},
    approval={"attributes": {"error.type": "ApprovalRequired"}},
)
def a_pause(trace, how):
    root, call = trace.agent(), Call("refund", error=True, attributes=how.get("attributes", {}))
    trace.chat(root, [call])
    trace.tool(root, call, status_message=how.get("status_message", ""))
    return {"requested": [], "executed": [], "requests.outcome": ["paused"], "paused": True, "complete": True}


@scene
def a_pause_before_any_tool_span(trace):
    root = trace.agent()
    trace.chat(root, [Call("refund")])
    trace.span("approval", {"error.type": "GraphInterrupt"}, root)
    return {"requests.outcome": ["paused"], "executed": []}


@scene
def a_pause_that_is_resumed(trace):
    root, call = trace.agent(), Call("refund")
    trace.chat(root, [call])
    trace.tool(root, call, status_message="GraphInterrupt").status_code = 2
    trace.tool(root, call)
    trace.chat(root, [], [user("go"), reply([call]), result(call)])
    return {"executed": ["refund"], "failed_calls": 0, "requests.outcome": ["executed"], "paused": False}


@scene
def a_failure_that_only_mentions_a_pause(trace):
    root, call = trace.agent(), Call("refund", error=True)
    trace.chat(root, [call])
    trace.tool(root, call, status_message="ValueError: no GraphInterrupt expected")
    return {"failed_calls": 1, "paused": False}


test_pairing = scene.as_test()
