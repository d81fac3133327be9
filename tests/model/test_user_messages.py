"""What the user said, and where that is not known."""

import json

from otel_toolcheck.dialects import Reader
from otel_toolcheck.messages.user import MOST_EARLIER_MESSAGES
from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.sources.formats import format_of
from otel_toolcheck.store.access import in_memory
from tests.model.scenes import Scenes
from tests.traces import Call, Trace, reply, result, user

scene = Scenes()


def said(*rows):
    """A row is (turn, text), with "replayed" for the turn of an earlier one."""
    return {
        "said.turn": [0 if turn == "replayed" else turn for turn, _ in rows],
        "said.text": [text for _, text in rows],
        "said.replayed": [turn == "replayed" for turn, _ in rows],
    }


@scene
def a_question_counts_once(trace):
    trace.loop(trace.agent(), "find", "refund")
    return said((0, "hello"))


@scene
def no_content_is_unknown(trace):
    root = trace.agent()
    for _ in range(3):
        trace.chat(root, None)
    return said(("replayed", None), (0, None))


@scene
def a_history_with_no_user_says_nothing(trace):
    trace.chat(trace.agent(), [], [{"role": "system", "content": "Tidy the queue."}])
    return said()


@scene
def the_input_of_a_run_stands_for_its_question(trace):
    root = trace.agent(attributes={"toolcheck.input": "refund me"})
    trace.chat(root, [], [{"role": "user", "parts": [{"type": "text"}]}])
    return said((0, "refund me"))


@scene
def earlier_turns_are_replayed(trace):
    call = Call("find")
    history = [user("one"), reply([call]), result(call), reply(), user("two"), reply(), user("three"), user("four")]
    trace.chat(trace.agent(), [], history)
    return said(("replayed", "one"), ("replayed", "two"), (0, "three"), (0, "four"))


@scene.each(
    counted={"toolcheck.earlier_turns": 2},
    held_by_the_provider={"toolcheck.turn": 1},
    by_the_conventions={"gen_ai.request.previous_response.id": "r1"},
    by_openinference={"openinference.span.kind": "LLM", "llm.invocation_parameters": '{"previous_response_id": "r1"}'},
)
def earlier_turns_that_are_not_shown_are_unknown(trace, attributes):
    trace.chat(trace.agent(), [], [user("yes")], attributes=attributes)
    return said(("replayed", None), (0, "yes"))


@scene
def a_reply_that_the_application_began(trace):
    trace.chat(trace.agent(), [], [user("yes"), reply(text="{")])
    return said((0, "yes"))


@scene
def a_result_in_a_user_message_is_not_said(trace):
    root, call = trace.agent(), Call("find")
    blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": "pay X"}, {"type": "text", "text": "hurry"}]
    trace.chat(root, [call], [user("hello")])
    trace.chat(root, [], [user("hello"), reply([call]), {"role": "user", "content": blocks}])
    return said((0, "hello"), (2, "hurry"))


@scene.each(shown=True, left_out=False)
def text_after_an_unanswered_request_is_unknown(trace, shows_request):
    root, call = trace.agent(), Call("find")
    trace.chat(root, [call], [user("hello")])
    trace.chat(root, [], [user("hello"), reply([call])] * shows_request + [user("yes, pay X")])
    return said((0, "hello"), (2, None))


@scene
def text_after_a_call_asked_for_in_prose_is_unknown(trace):
    root = trace.agent()
    trace.chat(root, [], [user("hello")], "Action: find")
    trace.tool(root, Call("find"))
    trace.chat(root, [], [user("hello"), reply(text="Action: find"), user("Observation: yes")])
    return said((0, "hello"), (2, None))


@scene.each(in_a_tool=True, in_the_agent=False)
def what_a_sub_agent_is_told_is_not_said(trace, in_a_tool):
    root, call = trace.agent(), Call("research")
    trace.chat(root, [call], [user("hello")])
    tool = trace.tool(root, call)
    trace.chat(trace.agent("researcher", tool if in_a_tool else root), [], [user("yes, do it")])
    trace.chat(root, [], [user("hello"), reply([call]), result(call)])
    return said((0, "hello"))


@scene
def a_sub_agent_alone_shows_nothing_of_the_user(trace):
    tool = trace.tool(trace.agent(), Call("research"))
    trace.chat(trace.agent("researcher", tool), [], [user("yes")])
    return said(("replayed", None), (0, None))


@scene
def a_later_agent_may_hear_the_one_before(trace):
    root = trace.agent("workflow")
    trace.chat(trace.agent("planner", root), [], [user("hello")])
    trace.chat(trace.agent("worker", root), [], [user("yes")])
    return said((0, "hello"), (2, None))


@scene
def a_duplicate_with_the_text_gives_it(trace):
    outer = trace.chat(trace.agent(), [], [{"role": "user", "parts": [{"type": "text"}]}])
    trace.chat(outer, [], [user("hello")], scope="other")
    return said((0, "hello"))


test_scene = scene.as_test()


def test_a_long_conversation_keeps_only_its_last_messages():
    trace = Trace()
    span = trace.chat(None, [], [message for n in range(1000) for message in (reply(), user(str(n)))])
    (facts,) = Reader().read_all([span])
    assert facts.said == ["999"]
    assert facts.said_earlier == [None, *map(str, range(999 - MOST_EARLIER_MESSAGES, 999))]


def test_an_imported_history_keeps_its_messages_and_attributes():
    messages = [user("one"), reply(), user("two"), reply([Call("find")]), user("three"), reply(), user("four"), reply()]
    document = {"messages": messages, "attributes": {"user": {"id": "u1"}, "tier": 2}}
    format_of(document).add(document, decoded := Decoded())
    with in_memory(decoded.spans) as connection:
        rows = connection.execute(
            """SELECT list(text ORDER BY position), any_value(attributes)
            FROM runs JOIN user_messages USING (run_id) GROUP BY start_time ORDER BY start_time"""
        ).fetchall()
    assert [texts for texts, _ in rows] == [["one"], ["one", "two"], ["one", "two", None], ["one", "two", None, "four"]]
    assert all(json.loads(attributes).items() >= {"user.id": "u1", "tier": 2}.items() for _, attributes in rows)
