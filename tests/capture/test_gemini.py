"""The less usual parts of Gemini's wire format. tests/stacks runs the real client."""

import json

import jsonschema
import pytest

from otel_toolcheck.capture import state
from otel_toolcheck.capture.apis.gemini import Gemini
from otel_toolcheck.capture.hooks.event_streams import server_sent, tapped
from otel_toolcheck.capture.model_calls import ModelCall

QUESTION = {"role": "user", "parts": [{"text": "Book Focus."}]}


def chunk(*parts, **candidate):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **candidate}]}


def ask(chunks, contents=(QUESTION,), **body):
    call = ModelCall(state.session, Gemini(), {"model": "m", "contents": contents, **body}, {}, streamed=True)
    assert list(tapped(call, chunks, lambda event: server_sent(json.dumps(event)))) == chunks


def test_arguments_streamed_by_json_path(spans):
    def pieces(*values, going_on=True):
        return chunk({"functionCall": {"partialArgs": values, "willContinue": going_on}})

    first = chunk({"functionCall": {"name": "book", "willContinue": True}})
    room = [pieces({"jsonPath": "$.room", "stringValue": half}) for half in ("Fo", "cus")]
    slots = [{"jsonPath": f"$.slots[{i}].hour", "numberValue": 9 + i} for i in range(2)]
    last = pieces(*slots, {"jsonPath": "$.tea", "boolValue": False}, going_on=False)
    ask([first, *room, last, chunk({"functionCall": {"name": "pay"}}, finishReason="STOP")])
    booking = {"room": "Focus", "slots": [{"hour": 9}, {"hour": 10}], "tea": False}
    assert spans.requests() == [(None, "book", booking), (None, "pay", {})]


def test_parallel_calls_of_one_tool_without_ids(spans, landed):
    calls = [{"functionCall": {"name": "book", "args": {"room": room}}} for room in ("Focus", "Forum")]
    responses = ({"error": "taken"}, {"result": "booked"})
    results = {"role": "user", "parts": [{"function_response": {"name": "book", "response": r}} for r in responses]}
    tools = [{"functionDeclarations": [{"name": "book"}]}]
    ask([chunk(*calls, finishReason="STOP")], tools=tools)
    ask(
        [chunk({"text": "Done"}, finishReason="STOP")],
        [QUESTION, {"role": "model", "parts": calls}, results],
        tools=tools,
    )
    assert spans.shapes() == [(2, [])]
    sql = "SELECT args->>'room', error IS true FROM tool_calls ORDER BY step"
    assert landed(spans, sql) == [("Focus", True), ("Forum", False)]


def test_a_reply_that_is_continued_stays_one_run(spans, landed):
    ask([chunk({"text": "It is"}, finishReason="MAX_TOKENS", continuationToken="abc")])
    ask([chunk({"text": " booked"}, finishReason="STOP")], continuationToken="abc")
    assert landed(spans, "SELECT complete, llm_calls FROM runs") == [(True, 2)]


def test_googles_own_tools(spans, landed):
    code = {"executableCode": {"code": "1/0"}}, {"codeExecutionResult": {"outcome": "OUTCOME_FAILED"}}
    ask([chunk(*code, finishReason="STOP", groundingMetadata={"webSearchQueries": ["rooms"]})])
    sql = "SELECT name, error IS true FROM tool_calls ORDER BY step"
    assert landed(spans, sql) == [("google_search", False), ("code_execution", True)]


def test_a_blocked_prompt_is_a_failure(spans):
    ask([{"promptFeedback": {"blockReason": "SAFETY"}}])
    assert spans.values("error.type", "llm_call") == ["SAFETY"]


@pytest.mark.parametrize(
    ("arguments", "valid"),
    [({"type": None, "hours": [1]}, True), ({"type": "a"}, True), ({"type": 1}, False), ({"hours": []}, False)],
)
def test_its_schemas_become_json_schema(arguments, valid):
    hours = {"type": "ARRAY", "min_items": "1", "items": {"type": "INTEGER", "enum": ["1"]}}
    schema = {"type": "OBJECT", "properties": {"type": {"type": "STRING", "nullable": True}, "hours": hours}}
    (tool,) = Gemini().definitions({"functionDeclarations": [{"name": "book", "parameters": schema}]})
    jsonschema.Draft202012Validator.check_schema(tool["parameters"])
    assert jsonschema.Draft202012Validator(tool["parameters"]).is_valid(arguments) == valid
