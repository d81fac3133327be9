"""A side is whole, and a run has ended, only while nothing in its spans says otherwise."""

import json

from otel_toolcheck import names
from otel_toolcheck.otlp.records import Event
from tests.model.scenes import Scenes
from tests.traces import Call, reply, result, user

scene = Scenes()
OUTPUT, REASONS, CHOICE = "gen_ai.output.messages", "gen_ai.response.finish_reasons", "gen_ai.request.tool_choice"
DECIDED = {"complete": True, "requests_recorded": "whole", "calls_recorded": "whole"}
LOST_TAIL = {"incomplete_code": "ends_on_tool"}
IN_TEXT = {
    "react": 'Thought: I need it\nAction: a\nAction Input: {"x": 1}',
    "bold_react": "**Action:** a\n**Action Input:** 1",
    "json_action": '```json\n{"action": "a", "action_input": {}}\n```',
    "code": "Thought: look it up\n<code>\nprint(a())\n</code>",
    "tag": '<tool_call>{"name": "a", "arguments": {}}</tool_call>',
    "printed": "[ChatCompletionMessageToolCall(id='c', function=Function(name='a'))]",
}


def output(*messages):
    return {OUTPUT: json.dumps(messages)}


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


# Requests


@scene.each(**IN_TEXT, unknown_form="a, please")
def a_request_in_text_with_a_tool_span(trace, text):
    root = trace.agent()
    trace.chat(root, text=text)
    trace.tool(root, Call("a", id=None))
    trace.chat(root)
    return DECIDED | {"requests_recorded": "partial", "executed": ["a"], "calls.turnless": [True]}


@scene.each(**IN_TEXT)
def a_request_in_text_with_no_tool_span(trace, text):
    root = trace.agent()
    trace.chat(root, [], [user("go")], text)
    trace.chat(root, [], [user("go"), reply(text=text), user("Observation: 4")])
    return {"requests_recorded": "partial", "executed": None}


@scene.each(
    observation="Observation: 4",
    tag="<tool_response>4</tool_response>",
    named="Tool result for a: 4",
    exit_code="exitcode: 0 (execution succeeded)",
    bracketed="[read_file for 'a.py'] Result:\n4",
)
def a_result_in_text_after_a_request_of_unknown_form(trace, text):
    root = trace.agent()
    trace.chat(root, [], [user("go")], "<a/>")
    trace.chat(root, [], [user("go"), reply(text="<a/>"), user(text)])
    return {"requests_recorded": "partial", "executed": None}


@scene
def a_masked_reply_before_another_turn(trace):
    trace.chat(root := trace.agent(), text="__REDACTED__")
    trace.chat(root)
    return {"requests_recorded": "partial", "executed": None}


@scene
def a_masked_answer(trace):
    trace.chat(trace.agent(), text="__REDACTED__")
    return DECIDED | {"executed": []}


@scene
def token_counts_of_zero(trace):
    trace.chat(trace.agent(), attributes={"gen_ai.usage.input_tokens": 0, "gen_ai.usage.output_tokens": 0})
    return DECIDED | {"input_tokens": None}


@scene.each(escaped=True, handled=False)
def an_exception_with_no_error_status(trace, escaped):
    trace.tool(trace.agent(), Call("a"))
    trace.spans[-1].events = [Event("exception", attributes={"exception.escaped": escaped})]
    return {"calls.error": [escaped]}


@scene.each(prose="Action: none is needed today.", code="Use this:\n```py\nprint(1)\n```", plain="A draft")
def a_chain_of_plain_answers(trace, text):
    root = trace.agent()
    trace.chat(root, text=text)
    trace.chat(root)
    return DECIDED | {"executed": []}


@scene
def a_finish_reason_with_no_readable_request(trace):
    trace.chat(root := trace.agent(), text="<object at 0x7f>", attributes={REASONS: ["TOOL_CALLS"]})
    trace.chat(root)
    return {"requests_recorded": "partial", "executed": None}


@scene
def an_unasked_call_among_recorded_requests(trace):
    root = trace.agent()
    trace.loop(root, "a")
    trace.tool(root, Call("b", id=None))
    return DECIDED | {"calls.request_step": [1, None]}


@scene.each(both_ran=("ab", "partial"), one_ran=("a", "whole"))
def a_field_that_holds_one_request(trace, case):
    root, key = trace.agent(), "gen_ai.completion.0."
    trace.span("llm", {"llm.request.type": "chat", f"{key}role": "assistant", f"{key}function_call.name": "a"}, root)
    for name in case[0]:
        trace.tool(root, Call(name))
    trace.chat(root)
    return DECIDED | {"requests_recorded": case[1]}


@scene.each(none=(0, "partial"), first=(1, "partial"), both=(2, "whole"))
def one_model_span_for_a_whole_loop(trace, case):
    calls = [Call("a"), Call("b")]
    loop = trace.chat(trace.agent(), calls[: case[0]])
    for call in calls:
        trace.tool(trace.span("step", parent=loop), call)
    return DECIDED | {"requests_recorded": case[1], "executed": ["a", "b"], "calls.turnless": [True, True]}


@scene
def a_whole_loop_in_one_output(trace):
    a, b = Call("a"), Call("b")
    trace.chat(trace.agent(), attributes=output(reply([a]), result(a), reply([b]), result(b), reply()))
    return DECIDED | {"executed": ["a", "b"], "calls.turnless": [False, True]}


# Calls

ASKED = Call("a")


@scene.each(
    as_user_text=([reply([ASKED]), user("Observation: 4")], "unknown"),
    as_system_text=([reply([ASKED]), said("system", "4")], "unknown"),
    under_another_role=([reply([ASKED]), said("ipython", "4")], "unknown"),
    as_assistant_text=([reply([ASKED]), reply(text="a gave 4")], "unknown"),
    trimmed=([], "unknown"),
    shown_with_no_result=([reply([ASKED])], "unanswered"),
)
def a_request_with_no_span_beside_traced_ones(trace, case):
    root, b = trace.agent(), Call("b")
    trace.chat(root, [ASKED], [user("go")])
    trace.chat(root, [b], [user("go"), *case[0]])
    trace.tool(root, b)
    trace.chat(root)
    return {
        "requests.outcome": [case[1], "executed"],
        "calls_recorded": "partial" if case[1] == "unknown" else "whole",
    }


@scene.each(replayed=(True, "unanswered"), trimmed=(False, "unknown"))
def one_result_for_two_requests(trace, case):
    root, b = trace.agent(), Call("b")
    trace.chat(root, [ASKED, b], [user("go")])
    trace.chat(root, [], [user("go"), reply([ASKED, b] if case[0] else [b]), result(b)])
    return {"requests.outcome": [case[1], "inferred"]}


# Failures


@scene.each(untraced=False, traced=True)
def results_that_report_an_error(trace, traced):
    said = ["Error: no", {"error": "no"}, '{"content": [], "isError": true}', "No errors", {"error": None}]
    trace.loop(trace.agent(), *(Call("a", result=each, traced=traced) for each in said))
    return {"failed_calls": 3}


@scene.each(
    same_id=("run", {"gen_ai.tool.call.id": "c"}, True),
    by_name=("app.tool.execution", {}, True),
    a_request_that_was_retried=("GET", {"http.request.method": "GET"}, False),
)
def a_failure_on_a_child_span(trace, case):
    trace.span(case[0], case[1], trace.loop(trace.agent(), "a")[2], status_code=2)
    return {"calls.error": [case[2]]}


@scene.each(failed=1, worked=0)
def a_providers_tool_that_ends_in_a_later_reply(trace, code):
    root, inner = trace.agent(), Call("a")
    begun = {"type": "server_tool_use", "id": "s", "name": "code_execution", "input": {}}
    ended = {"type": "code_execution_tool_result", "tool_use_id": "s"}
    ended["content"] = {"type": "code_execution_result", "return_code": code}
    trace.chat(root, attributes=output({"role": "assistant", "parts": [begun, *reply([inner])["parts"]]}))
    trace.chat(
        root, [], [user("go"), reply([inner]), result(inner)], "", output({"role": "assistant", "parts": [ended]})
    )
    return DECIDED | {"executed": ["code_execution", "a"], "failed_calls": code}


@scene.each(status=({"type": "exit", "exit_code": 1}, 1), late=({"type": "timeout"}, 1), fine=({"exit_code": 0}, 0))
def a_hosted_shell(trace, case):
    ran = {"type": "shell_call_output", "call_id": "s", "output": [{"stdout": "", "outcome": case[0]}]}
    trace.chat(trace.agent(), attributes=output({"type": "shell_call", "call_id": "s", "action": {}}, ran))
    return DECIDED | {"executed": ["shell"], "failed_calls": case[1]}


# What is no turn, or no tool


@scene.each(content_off=None, content_on=[])
def a_model_called_inside_a_tool(trace, inner):
    root, a, b = trace.agent(), Call("a"), Call("b")
    trace.chat(root, inner if inner is None else [a, b])
    trace.chat(trace.tool(root, a), [] if inner is None else None)
    trace.tool(root, b)
    trace.chat(root, inner)
    return {
        "calls.turn": [1, 1],
        "turns.nested": [False, True, False],
        "requests_recorded": "none" if inner is None else "whole",
        "input_tokens": 300,
    }


@scene.each(structured=("Summary", "whole"), unexplained=(None, "partial"))
def a_request_of_a_model_inside_a_tool(trace, case):
    root, a = trace.agent(), Call("a")
    trace.chat(root, [a])
    trace.chat(trace.tool(root, a), [Call("Summary")], attributes={CHOICE: case[0]})
    trace.chat(root)
    return {"complete": True, "requested": ["a"], "executed": ["a"], "calls_recorded": case[1]}


@scene.each(
    seen_by_its_finish=("Router", {REASONS: ["stop"], "gen_ai.tool.definitions": '[{"name": "Router"}]'}),
    forced_class=("Answer", {CHOICE: "Answer"}),
    any_tool=("WeatherReport", {CHOICE: "required"}),
    only_tool=("extract", {CHOICE: "extract", "gen_ai.tool.definitions": '[{"name": "extract"}]'}),
)
def structured_output(trace, case):
    root, a = trace.agent(), Call("a")
    trace.chat(root, [a])
    trace.tool(root, a)
    trace.chat(root, [Call(case[0])], attributes=case[1])
    return DECIDED | {"requested": ["a"], "executed": ["a"]}


@scene
def structured_output_that_the_agents_span_shows(trace):
    answer = Call("answer", result="Returning structured response: 4", traced=False)
    trace.loop(trace.agent(attributes=output(reply([answer]), result(answer))), "a", answer).pop()
    return DECIDED | {"requested": ["a"], "executed": ["a"]}


@scene
def a_forced_tool_that_nothing_traces(trace):
    trace.chat(trace.agent(), [Call("a")], attributes={CHOICE: "a", "gen_ai.tool.definitions": '[{"name": "a"}]'})
    return {"complete": True, "requested": ["a"], "requests.outcome": ["unknown"]}


@scene.each(first="a", second="b", both="ab")
def two_candidate_replies(trace, ran):
    root, calls = trace.agent(), {name: Call(name) for name in "ab"}
    trace.chat(root, attributes=output(*(reply([call]) for call in calls.values())))
    for name in ran:
        trace.tool(root, calls[name])
    trace.chat(root)
    return DECIDED | {"requested": list(ran), "executed": list(ran), "requests.step": [1, 2][: len(ran)]}


@scene
def candidates_as_events(trace):
    root, b = trace.agent(), Call("b")
    events = [Event("gen_ai.choice", attributes={"message": reply([call])}) for call in (Call("a"), b)]
    trace.chat(root, None, events=events)
    trace.chat(root, [], [user("go"), reply([b]), result(b)])
    return DECIDED | {"executed": ["b"]}


@scene
def a_candidate_that_nothing_rules_out(trace):
    trace.chat(trace.agent(), attributes=output(reply(), reply([Call("a")])))
    return {"requested": [], "requests_recorded": "partial"}


@scene.each(told=("escalate", True), history_dropped=("transfer_to_sales", False))
def an_ignored_hand_off(trace, case):
    root = trace.agent()
    calls = [Call("transfer_to_billing"), Call(case[0], result="Multiple handoffs detected, ignoring this one.")]
    trace.chat(root, calls, [user("go")])
    trace.chat(root, [], [user("go"), reply(calls), *map(result, calls)][: 4 if case[1] else 1])
    return DECIDED | {"executed": ["transfer_to_billing"], "requests.outcome": ["inferred", "refused"]}


@scene
def a_hand_off_with_only_a_span(trace):
    root = trace.agent()
    trace.chat(root)
    trace.span("x", {"gen_ai.operation.name": "agent_handoff", "gen_ai.handoff.to_agent": "Billing"}, root)
    trace.loop(root, "a")
    return DECIDED | {"executed": ["transfer_to_billing", "a"], "requests_recorded": "partial"}


@scene.each(
    unmarked=({}, ["a"], "partial"),
    marked=({"gen_ai.tool.call.result": '{"resultType": "input_required"}'}, ["a"], "whole"),
    old_protocol=({"mcp.protocol.version": "2025-11-25"}, ["a", "a"], "whole"),
)
def the_rounds_of_an_mcp_call(trace, case):
    root, call = trace.agent(), {"mcp.method.name": "tools/call"}
    trace.chat(root, [Call("a")])
    trace.span("tools/call a", call | case[0], root)
    trace.span("tools/call a", call | {"mcp.protocol.version": case[0].get("mcp.protocol.version")}, root)
    trace.chat(root)
    return {"complete": True, "executed": case[1], "calls_recorded": case[2]}


@scene.each(on_the_request={"namespace": "crm"}, only_in_the_definitions={})
def a_namespace(trace, more):
    root = trace.agent()
    tools = json.dumps([{"type": "namespace", "name": "crm", "tools": [{"type": "function", "name": "find"}]}])
    asked = output({"type": "function_call", "call_id": "c", "name": "find", "arguments": "{}", **more})
    trace.chat(root, attributes=asked | {"gen_ai.tool.definitions": tools})
    trace.tool(root, Call("find", id=None))
    trace.chat(root)
    return DECIDED | {"requested": ["crm.find"], "executed": ["crm.find"], "requests.offered": [True]}


@scene
def others_masks(trace):
    root = trace.agent(attributes={"user.id": "[REDACTED]", "gen_ai.conversation.id": "***"})
    trace.loop(root, Call("a", {"to": "<redacted>"}, "****"), answer="Sent to [REDACTED].")
    return {"calls.args_state": ["partial"], "conversation_id": None, "output": f"Sent to {names.MASKED}."}


# Ends


@scene.each(
    with_its_tool=(1, {}),
    without=(2, {}),
    content_off=(1, {OUTPUT: None}),
    only_a_finish_reason=(2, {OUTPUT: None, REASONS: ["tool_use"]}),
    forced_but_traced=(1, {CHOICE: "required"}),
)
def a_lost_tail(trace, case):
    del trace.loop(trace.agent(), "A", "Book", attributes=case[1])[-case[0] :]
    return LOST_TAIL


@scene
def a_lost_tail_of_a_text_agent(trace):
    trace.chat(root := trace.agent(), text=IN_TEXT["react"])
    trace.tool(root, Call("a", id=None))
    return LOST_TAIL


@scene
def a_lost_tail_of_a_sub_agent(trace):
    root, ask = trace.agent(), Call("ask")
    trace.chat(root, [ask])
    trace.loop(trace.agent("expert", trace.tool(root, ask)), "a").pop()
    trace.chat(root)
    return LOST_TAIL


LAST = Call("book", result="Booked room A")


@scene.each(
    a_turn_limit=({"status_code": 2, "status_message": "Max turns (1) exceeded"}, True),
    its_finish_reason=({"attributes": {REASONS: ["tool-calls"]}}, True),
    its_answer_is_the_result=({"attributes": output(reply(text=LAST.result))}, True),
    its_output_ends_in_the_result=({"attributes": output(reply([LAST]), result(LAST))}, True),
    its_output_ends_in_another_result=({"attributes": output(result(Call("later")))}, False),
    another_answer=({"attributes": output(reply(text="All done"))}, False),
)
def what_the_agents_span_says_of_its_end(trace, case):
    trace.loop(trace.agent(**case[0]), LAST).pop()
    return DECIDED if case[1] else LOST_TAIL


@scene.each(traced=Call("final_answer"), untraced=Call("final_result", traced=False))
def a_frameworks_own_last_tool(trace, call):
    trace.loop(trace.agent(), "a", call).pop()
    return DECIDED | {"executed": ["a", call.name]}


@scene.each(equal=(2, None), more=(3, "model_calls_missing"))
def token_totals(trace, case):
    totals = {"gen_ai.usage.input_tokens": 100 * case[0], "gen_ai.usage.output_tokens": 20 * case[0]}
    trace.loop(trace.agent(attributes=totals), "a")
    return {"incomplete_code": case[1]}


@scene.each(each_has_its_call=(1, None), one_is_empty=(2, "model_calls_missing"))
def steps(trace, case):
    root = trace.agent()
    spans = [trace.span("step", {"gen_ai.operation.name": "agent_step"}, root, "gen_ai") for _ in range(case[0])]
    trace.chat(spans[0])
    return {"incomplete_code": case[1]}


test_evidence = scene.as_test()
