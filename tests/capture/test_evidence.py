"""What capture notes about results and replies that it does not store."""

import json

import openai
import pytest

import otel_toolcheck as toolcheck
from otel_toolcheck.capture.api import recording
from tests.capture import wire
from tests.capture.conftest import Spans
from tests.capture.wire import BOOK, QUESTION, QUOTE

REACT = "Thought: I need a price\nAction: get_quote\nAction Input: {}"


@pytest.mark.parametrize("level", ["names", "args", "all"])
def test_a_result_that_reports_an_error_is_noted_at_every_level(landed, level):
    spans = Spans()
    with recording(spans.extend, capture=level):
        functions = {"get_quote": lambda **_: {"error": "sold out"}, "book_room": lambda **_: "No errors"}
        wire.loop(wire.client(openai.OpenAI, wire.by_turn([QUOTE], [BOOK], "Done")), functions=functions)
        with toolcheck.run("desk"):
            toolcheck.tool(lambda: "Error: sold out", name="by_code")()
    failed = landed(spans, "SELECT name, error IS true FROM tool_calls ORDER BY name")
    assert failed == [("book_room", False), ("by_code", True), ("get_quote", True)]
    assert ("sold out" in json.dumps([span.attributes for span in spans])) == (level == "all")


def observe(first_reply):
    model = wire.client(openai.OpenAI, first_reply, "Done").chat.completions
    message = model.create(model="m", messages=QUESTION).choices[0].message
    model.create(model="m", messages=[*QUESTION, message, {"role": "user", "content": "Observation: 40"}])


@pytest.mark.parametrize("first_reply", [REACT, [QUOTE]], ids=["asked in text", "asked as a request"])
def test_a_result_that_goes_back_as_text_leaves_the_calls_unknown(spans, landed, first_reply):
    with toolcheck.run("desk"):
        observe(first_reply)
    assert landed(spans, "SELECT complete, executed FROM runs") == [(True, None)]


@pytest.mark.parametrize("first_reply", [REACT, [QUOTE]], ids=["asked in text", "asked as a request"])
def test_with_no_run_around_it_the_answer_is_not_a_whole_run(spans, landed, first_reply):
    observe(first_reply)
    assert landed(spans, "SELECT incomplete_code FROM runs ORDER BY start_time")[-1] == ("start_missing",)
