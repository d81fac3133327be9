"""Where runs begin and end, and when one is incomplete."""

from datetime import datetime

from otel_toolcheck import names
from otel_toolcheck.otlp.records import Span
from tests.model.scenes import Scenes
from tests.traces import Call, reply, result, user

scene = Scenes()
ABSENT = Span("", "f" * 16)
NO_END = {"complete": False, "incomplete_code": "end_missing", "incomplete_reason": "its end has not arrived"}


@scene
def independent_agents_in_one_trace(trace):
    request = trace.span("POST /batch", {"tenant": "acme"})
    trace.loop(trace.agent("first", request), "a")
    second = trace.agent("second", request)
    trace.loop(second, "b")
    return [
        {"run_id": trace.trace_id, "agent": "first", "executed": ["a"]},
        {"run_id": f"{trace.trace_id}-{second.span_id}", "agent": "second", "executed": ["b"], "complete": True},
    ]


@scene
def independent_agents_at_the_same_time(trace):
    request = trace.span("POST /batch")
    agents, calls = [trace.agent(name, request) for name in "xy"], [Call("a", id="0"), Call("b", id="0")]
    for step in (lambda agent, call: trace.chat(agent, [call]), trace.tool, lambda agent, _: trace.chat(agent)):
        for agent, call in zip(agents, calls, strict=True):
            step(agent, call)
    return [{"executed": ["a"], "llm_calls": 2}, {"executed": ["b"], "llm_calls": 2}]


@scene
def a_sub_agent_inside_a_tool(trace):
    root, ask, last = trace.agent("boss"), Call("ask_expert"), Call("save")
    trace.chat(root, [ask], [user("go")])
    trace.loop(trace.agent("expert", trace.tool(root, ask)), "search", question="sub-question")
    trace.chat(root, [last])
    trace.tool(root, last)
    trace.chat(root, text="saved")
    return {
        "agent": "boss",
        "executed": ["ask_expert", "search", "save"],
        "calls.agent": ["boss", "expert", "boss"],
        "calls.nested": [False] * 3,
        "input": "go",
        "output": "saved",
    }


@scene.each(answered=True, history_dropped=False)
def a_hand_off_between_sibling_agents(trace, answered):
    request, handoff = trace.span("POST /chat"), Call("transfer_to_billing")
    trace.chat(trace.agent("triage", request), [handoff], [user("go")])
    billing, refund = trace.agent("billing", request), Call("refund")
    trace.chat(billing, [refund], [user("go"), reply([handoff]), result(handoff)][: 3 if answered else 1])
    trace.tool(billing, refund)
    trace.chat(billing)
    return {"agent": "triage", "executed": ["transfer_to_billing", "refund"], "complete": True}


@scene
def a_hand_off_span_takes_the_name_that_the_model_used(trace):
    root = trace.agent("triage")
    trace.chat(root, [Call("escalate", {"why": "angry"})])
    trace.span("handoff to Billing Agent", {"openinference.span.kind": "TOOL"}, root)
    trace.loop(trace.agent("Billing Agent", root), "refund")
    return {"executed": ["escalate", "refund"], "calls.args": [{"why": "angry"}, {}]}


@scene
def a_hand_off_whose_other_side_has_not_arrived(trace):
    trace.chat(trace.agent("triage", ABSENT), [Call("transfer_to_billing")])
    return NO_END


@scene
def a_loop_that_opens_an_agent_span_each_turn(trace):
    request, call = trace.span("POST /chat"), Call("a")
    trace.chat(trace.agent(parent=request), [call], [user("go")])
    trace.tool(request, call)
    trace.chat(trace.agent(parent=request), [], [user("go"), reply([call]), result(call)])
    return {"executed": ["a"], "llm_calls": 2, "complete": True}


@scene
def a_workflow_is_named_for_its_first_agent(trace):
    workflow = trace.span("w", {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": "Agent workflow"})
    trace.loop(trace.agent("first", workflow), "a")
    trace.loop(trace.agent("second", workflow), "b")
    return {"agent": "first", "executed": ["a", "b"]}


@scene
def a_guard_call_beside_the_agent(trace):
    request = trace.span("POST /chat")
    trace.chat(request, history=[user("is this safe?")])
    trace.loop(trace.agent(parent=request), "a", question="book a room")
    return {"llm_calls": 3, "agent": "desk", "complete": True, "input": "book a room"}


@scene
def a_missing_parent_above_the_agent(trace):
    trace.loop(trace.agent(parent=ABSENT), "a")
    return {"complete": True}


@scene
def a_missing_parent_above_a_loop_that_answered(trace):
    trace.loop(ABSENT, "a")
    return {"complete": True, "agent": None}


@scene
def a_loop_that_has_not_answered(trace):
    trace.loop(ABSENT, "a").pop()
    return NO_END


@scene
def a_sub_agent_that_arrives_before_its_caller(trace):
    trace.chat(ABSENT, [Call("ask_expert")])
    trace.loop(trace.agent("expert", Span("", "e" * 16)), "search")
    return NO_END


@scene
def a_second_agent_whose_span_has_not_arrived(trace):
    trace.loop(trace.agent(parent=ABSENT), "a")
    trace.loop(Span("", "e" * 16), "b").pop()
    return [{"executed": ["a"], "complete": True}, {"executed": ["b"]} | NO_END]


@scene.each(first=1, middle=3)
def a_lost_model_span(trace, place):
    del trace.loop(trace.agent(), "a", "b", "c")[place]
    return {"complete": False}


@scene.each(reused="call_0", missing=None)
def a_lost_turn_that_ids_cannot_show(trace, call_id):
    del trace.loop(trace.agent(), *(Call(name, id=call_id) for name in "abc"))[3:5]
    return {"complete": False}


@scene
def a_lost_first_model_span_with_inputs_unrecorded(trace):
    root = trace.agent()
    trace.tool(root, Call("a"))
    trace.chat(root)
    return {"complete": False}


@scene
def a_sub_agent_whose_tool_span_was_lost(trace):
    root, ask = trace.agent("boss"), Call("ask_expert")
    trace.chat(root, [ask], [user("go")])
    trace.loop(trace.agent("expert", ABSENT), "search")
    trace.chat(root, [], [user("go"), reply([ask]), result(ask)])
    return {"executed": ["ask_expert", "search"]}


@scene
def an_agent_span_alone(trace):
    trace.agent()
    return {"requested": None, "executed": None}


@scene
def spans_that_are_not_about_agents(trace):
    trace.span("SELECT", {"db.system": "postgresql"}, trace.span("GET /"))
    return []


@scene
def spans_that_are_their_own_ancestors(trace):
    root = trace.agent()
    trace.loop(root, "a")
    root.parent_span_id = trace.spans[-1].span_id
    trace.spans[2].parent_span_id = trace.spans[2].span_id
    return {"executed": ["a"], "llm_calls": 2}


@scene
def a_later_turn_of_a_chat(trace):
    old = Call("old")
    history = [user("one"), reply([old]), result(old), reply(), user("two"), user("and this")]
    trace.chat(trace.agent(), [], history)
    return {"complete": True, "executed": [], "earlier_turns": 1, "input": "and this"}


@scene
def a_last_request_that_no_span_could_show_running(trace):
    root, a = trace.agent(), Call("a")
    trace.chat(root, [a], [user("go")])
    trace.chat(root, [Call("b")], [user("go"), reply([a]), result(a)])
    return {"executed": ["a"], "calls_recorded": "partial", "requests.outcome": ["inferred", "unknown"]}


@scene
def outputs_without_inputs_or_tool_spans(trace):
    root = trace.agent()
    trace.chat(root, [Call("a")])
    trace.chat(root)
    return {"requested": ["a"], "executed": None, "requests.outcome": ["unknown"]}


@scene.each(none=(None, "whole"), second=(4, "partial"))
def a_finish_reason_shows_a_lost_tool_span_with_content_off(trace, case):
    root = trace.agent()
    for name in "ab":
        trace.chat(root, None, attributes={"gen_ai.response.finish_reasons": ["tool_calls"]})
        trace.tool(root, Call(name))
    trace.chat(root, None)
    if case[0]:
        del trace.spans[case[0]]
    return {"calls_recorded": case[1]}


@scene.each(requests_recorded=(True, ["a", "b"], "whole"), content_off=(False, ["a"], "partial"))
def a_tool_span_with_no_name(trace, case):
    spans = trace.loop(trace.agent(), "a", Call("b", attributes={"gen_ai.tool.name": None}))
    spans[4].name = "execute_tool"
    for span in () if case[0] else spans:
        span.attributes.pop("gen_ai.output.messages", None)
    return {"executed": case[1], "calls_recorded": case[2]}


@scene
def a_last_call_whose_model_span_is_lost(trace):
    spans = trace.loop(trace.agent(), "a", "b")
    del spans[5], spans[3]
    return {"incomplete_reason": "a model call is missing: a call has an id that no request holds"}


@scene
def a_span_with_no_start_time(trace):
    spans = trace.loop(trace.agent(), "a", "b")
    spans[3].start_ns = spans[4].start_ns = spans[4].end_ns = 0
    return {"start_time": datetime.fromisoformat("2026-09-01 00:00:00.010"), "executed": ["a", "b"]}


@scene
def an_output_cut_by_a_length_limit(trace):
    cut = trace.loop(trace.agent(), "a", "b")[3]
    cut.attributes["gen_ai.output.messages"] = cut.attributes["gen_ai.output.messages"][:40]
    return {"requested": ["a"], "requests_recorded": "partial", "executed": ["a", "b"], "complete": True}


@scene.each(that_matter=(None, False), that_do_not=([], True))
def dropped_attributes(trace, case):
    trace.chat(trace.agent(), case[0], dropped_attributes=3)
    return {"complete": case[1]}


@scene.each(none=None, run=0, first_turn=1, call=2, last_turn=3)
def our_own_counts_show_a_lost_span(trace, lost):
    root = trace.agent(attributes={names.LLM_CALLS: 2, names.TOOL_CALLS: 1})
    for span, turn in zip(trace.loop(root, "a")[1:], (1, 1, 2), strict=True):
        span.attributes[names.TURN] = turn
    if lost is not None:
        del trace.spans[lost]
    return {"complete": lost is None}


@scene
def our_own_turn_numbers_beat_the_clock(trace):
    root = trace.agent(attributes={names.LLM_CALLS: 2, names.TOOL_CALLS: 0})
    trace.chat(root, [Call("second")], attributes={names.TURN: 2})
    trace.chat(root, [Call("first")], attributes={names.TURN: 1})
    return {"requested": ["first", "second"]}


@scene
def labels_come_from_the_resource_and_the_spans_above(trace):
    trace.resource["service.version"] = "1.5"
    request = trace.span("POST /chat", {"tenant": "acme", "session.id": "s1", "body": "x" * 300})
    trace.loop(trace.agent(parent=request, attributes={"plan": "pro", names.INTENT: "book"}), "a")
    labels = {"service.name": "shop", "service.version": "1.5", "tenant": "acme", "session.id": "s1", "plan": "pro"}
    labels |= {"gen_ai.provider.name": "openai", "gen_ai.request.model": "gpt-4o"}
    return {"attributes": labels, "intent": "book", "conversation_id": "s1", "service_version": "1.5"}


test_runs = scene.as_test()
