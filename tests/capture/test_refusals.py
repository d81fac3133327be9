"""Requests that were answered without their tool, at a level that stores no results."""

import openai

import otel_toolcheck as toolcheck
from otel_toolcheck.names import REFUSAL
from tests.capture import wire

OUTCOMES = "SELECT name, outcome, refusal FROM tool_requests ORDER BY step"


def test_a_refusal_is_noted_though_its_text_is_not_kept(spans, landed):
    functions = wire.FUNCTIONS | {"book_room": lambda **_: f"{REFUSAL}: the secret reason"}
    wire.loop(wire.client(openai.OpenAI, [wire.QUOTE], [wire.BOOK], "Done"), functions=functions)
    assert landed(spans, OUTCOMES) == [("get_quote", "inferred", None), ("book_room", "refused", "text")]
    assert "secret reason" not in str(spans)


def test_a_decorated_tool_with_no_span_was_not_called(spans, landed):
    functions = toolcheck.tool(wire.FUNCTIONS) | {"book_room": lambda **_: "Our own guard said no."}
    wire.loop(wire.client(openai.OpenAI, [wire.QUOTE], [wire.BOOK], "Done"), functions=functions)
    assert landed(spans, OUTCOMES) == [("get_quote", "executed", None), ("book_room", "refused", None)]
    assert landed(spans) == [(True, 3, ["get_quote", "book_room"], ["get_quote"])]
