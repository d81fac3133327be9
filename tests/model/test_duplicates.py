"""One call counts once however many instrumentors saw it, and two real calls stay two."""

from tests.model.scenes import Scenes
from tests.traces import MS, Call

scene = Scenes()


def beside(span, scope, shift=0):
    return {"scope": scope, "start_ns": span.start_ns + shift, "end_ns": span.end_ns + shift}


@scene.each(distinct=("a", "b"), reused=("a", "a"), missing=(None, None))
def identical_parallel_calls(trace, ids):
    root, calls = trace.agent(), [Call("roll", id=given) for given in ids]
    trace.chat(root, calls)
    first = trace.tool(root, calls[0])
    trace.tool(root, calls[1], **beside(first, "tests"))
    trace.chat(root)
    return {"executed": ["roll", "roll"], "calls.request_step": [1, 2]}


@scene
def identical_parallel_calls_seen_twice_without_ids(trace):
    root, call = trace.agent(), Call("roll", id=None)
    for _ in range(2):
        trace.chat(root, [call, call])
        first = trace.tool(root, call)
        for scope, shift in (("tests", 300), ("other", 200), ("other", 400)):
            trace.tool(root, call, **beside(first, scope, shift))
    trace.chat(root)
    return {"executed": ["roll"] * 4}


@scene
def three_instrumentors_each_with_a_part(trace):
    root, call = trace.agent(), Call("search", {"q": "x"})
    bare = trace.chat(root, None, attributes={"gen_ai.response.id": "r1", "gen_ai.usage.input_tokens": None})
    trace.chat(root, [call], **beside(bare, "second", 10))
    trace.chat(root, None, attributes={"gen_ai.response.id": "r1"}, **beside(bare, "third", 20))
    return {"llm_calls": 1, "requested": ["search"], "input_tokens": 100, "emitters": ["second", "tests", "third"]}


@scene
def concurrent_model_calls_of_two_instrumentors(trace):
    root = trace.agent()
    first = trace.chat(root, attributes={"gen_ai.response.id": "r1"})
    trace.chat(root, attributes={"gen_ai.response.id": "r2"}, **beside(first, "other"))
    return {"llm_calls": 2, "input_tokens": 200}


@scene
def a_response_id_that_never_changes(trace):
    trace.loop(trace.agent(), "a", "a", attributes={"gen_ai.response.id": "same"})
    return {"llm_calls": 3, "executed": ["a", "a"]}


@scene
def a_copy_with_only_another_span_id(trace):
    root, call = trace.agent(), Call("a")
    asked = trace.chat(root, [call], attributes={"gen_ai.response.id": "r1"})
    trace.chat(root, [call], attributes={"gen_ai.response.id": "r1"}, **beside(asked, "tests"))
    trace.tool(root, call, **beside(trace.tool(root, call), "tests"))
    return {"llm_calls": 1, "executed": ["a"]}


@scene
def a_model_span_around_a_whole_loop(trace):
    outer = trace.chat(trace.agent(), scope="wrapper")
    trace.chat(outer, [Call("a")], attributes={"gen_ai.response.id": "r1"})
    trace.chat(outer, attributes={"gen_ai.response.id": "r2"})
    return {"llm_calls": 2, "requested": ["a"], "input_tokens": 200}


@scene
def a_failed_attempt_inside_a_call_that_succeeded(trace):
    outer = trace.chat(trace.agent(), scope="wrapper")
    trace.chat(outer, None, status_code=2)
    trace.chat(outer)
    return {"turns.error": [False]}


@scene
def a_tool_that_calls_itself(trace):
    root, call = trace.agent(), Call("walk", {"depth": 1})
    trace.chat(root, [call])
    trace.tool(trace.tool(root, call), Call("walk", {"depth": 0}, id=None))
    return {"calls.args": [{"depth": 1}, {"depth": 0}], "calls.nested": [False, True]}


@scene
def mcp_hops_under_a_prefixed_name(trace):
    root, call = trace.agent(), Call("rooms_get_quote")
    trace.chat(root, [call])
    hop = {"mcp.method.name": "tools/call"}
    client = trace.span("MCP send tools/call get_quote", hop, trace.tool(root, call), scope="mcp")
    trace.span("tools/call get_quote", hop | {"error.type": "tool_error"}, client, scope="mcp")
    return {"executed": ["rooms_get_quote"], "calls.error": [True]}


@scene
def a_tool_that_calls_another_over_mcp(trace):
    root, call = trace.agent(), Call("plan")
    trace.chat(root, [call])
    trace.span("tools/call fetch", {"mcp.method.name": "tools/call"}, trace.tool(root, call), scope="mcp")
    return {"executed": ["plan", "fetch"]}


@scene
def one_agent_seen_by_two_instrumentors(trace):
    ours, theirs, call = trace.agent(), trace.agent(scope="other"), Call("a")
    trace.chat(ours, [call])
    trace.tool(theirs, call, scope="other")
    trace.chat(ours, end_ns=trace.clock + 50 * MS)
    return {"executed": ["a"], "calls.request_step": [1]}


test_duplicates = scene.as_test()
