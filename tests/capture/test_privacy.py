"""Capture levels, masking and cutting."""

import json

import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import otel_toolcheck as toolcheck
from otel_toolcheck import masking
from otel_toolcheck.capture import values
from otel_toolcheck.capture.api import recording
from otel_toolcheck.capture.settings import level
from otel_toolcheck.capture.values import Policy
from otel_toolcheck.names import CUT, MASKED
from tests.capture import wire
from tests.capture.conftest import Spans

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


def record(arguments, capture):
    spans = Spans()
    with recording(spans.extend, capture=capture), toolcheck.run("desk", input="GIVEN"):
        model = wire.client(openai.OpenAI, [("call_1", "log_in", arguments)], "ANSWER")
        wire.loop(model, "PROMPT", toolcheck.tool({"log_in": lambda **given: {"a": "RESULT", "token": "SECRET"}}))
    return spans


@pytest.mark.parametrize(
    ("capture", "expected"),
    [
        ("names", {"GIVEN"}),
        ("args", {"GIVEN", "ARGUMENT"}),
        ("all", {"GIVEN", "ARGUMENT", "PROMPT", "RESULT", "ANSWER"}),
    ],
)
def test_what_each_level_records(landed, capture, expected):
    spans = record({"user": "ARGUMENT", "auth": [{"apiKey": "SECRET"}]}, capture)
    words = {"GIVEN", "ARGUMENT", "PROMPT", "RESULT", "ANSWER", "SECRET"}
    assert {word for word in words if word in repr(spans)} == expected
    assert landed(spans) == [(True, 2, ["log_in"], ["log_in"])]


def test_a_request_and_its_call_are_masked_and_cut_alike(landed):
    spans = record({"password": "x", "page": "é" * 50_000, "rows": list(range(50_000)), "n": 1}, "args")
    ((_, _, asked),) = spans.requests()
    assert json.loads(spans.values("gen_ai.tool.call.arguments")[0]) == asked
    assert (asked["password"], asked["page"][-len(CUT) :], asked["rows"][-1], asked["n"]) == (MASKED, CUT, CUT, 1)
    assert landed(spans, "SELECT args_state FROM tool_calls") == [("partial",)]


@pytest.mark.parametrize(
    "key", ["password", "db_passwd", "API_KEY", "x-api-key", "accessToken", "client_secret", "Authorization", "cvv"]
)
def test_secret_keys(key):
    assert masking.is_secret(key)


@pytest.mark.parametrize("key", ["max_tokens", "page_token", "nextToken", "key", "secretary", "author", "lesson"])
def test_ordinary_keys(key):
    assert not masking.is_secret(key)


def test_secrets_in_broken_arguments_and_in_errors():
    policy = Policy("args")
    assert policy.keep_arguments('{"user": "a", "password": "hunt') == f'{{"user": "a", "password": {MASKED}'
    assert policy.keep_error(ValueError("hunter2 is wrong"), {"password": "hunter2"}) == f"{MASKED} is wrong"
    assert policy.keep_error(OSError("GET /?api_key=abc&q=1")) == f"GET /?api_key={MASKED}&q=1"
    assert Policy("names").keep_error(ValueError("anything")) == ""


def test_secrets_inside_values_are_masked_in_a_request_and_its_call_alike(landed):
    arguments = {
        "command": "API_KEY=SECRET1 curl -H 'Authorization: Bearer SECRET2' https://x.test/?api_key=SECRET3&q=1",
        "dsn": "postgres://app:SECRET4@db/orders",
        "body": '{"user": "a", "secret_key": "SECRET5"}',
        "headers": [{"name": "Authorization", "value": "SECRET6"}, {"name": "Accept", "value": "text/html"}],
        "argv": ["login", "--password", "SECRET7"],
        "long": "x" * (values.MAX_STRING - 20) + " redis://app:SECRET8SECRET8@cache",
    }
    spans = record(arguments, "args")
    assert "SECRET" not in repr(spans)
    ((_, _, asked),) = spans.requests()
    assert json.loads(spans.values("gen_ai.tool.call.arguments")[0]) == asked
    assert (asked["dsn"], asked["headers"][1]) == (f"postgres://app:{MASKED}@db/orders", arguments["headers"][1])


def test_an_argument_that_was_masked_in_part_is_not_taken_as_whole(landed):
    assert landed(record({"url": "/?token=abc&q=1"}, "args"), "SELECT args_state FROM tool_calls") == [("partial",)]


def test_the_users_hook_sees_each_value_and_fails_closed(caplog):
    def mask(key, value):
        return "[email]" if key == "to" else value.strip()

    kept = Policy("args", mask).keep_arguments({"to": ["a@b.c"], "body": {"text": " hi "}, "n": 1, "m": 2})
    assert kept == {"to": ["[email]"], "body": {"text": "hi"}, "n": MASKED, "m": MASKED}
    assert len(caplog.records) == 1


ANY = st.recursive(
    st.none() | st.floats() | st.integers() | st.binary() | st.text(st.characters()) | st.decimals(allow_nan=False),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text() | st.integers(), inner),
    max_leaves=8,
)


@pytest.mark.slow
@settings(max_examples=60, derandomize=True, deadline=None)
@given(ANY)
def test_whatever_is_kept_is_valid_json(value):
    json.loads(values.to_json(Policy("args").keep(value, "x")).encode(), parse_constant=pytest.fail)


def test_a_value_that_holds_itself_is_cut():
    endless = []
    endless += [endless, endless]
    assert len(values.to_json(Policy("args").keep({"a": endless}, "x"))) < 2 * values.MAX_ARGUMENT


@pytest.mark.parametrize(
    ("variable", "asked", "expected"),
    [
        ("", None, "args"),
        ("NO_CONTENT", "all", "names"),
        ("false", None, "names"),
        ("EVENT_ONLY", None, "names"),
        ("SPAN_ONLY", None, "all"),
        ("true", "args", "args"),
    ],
)
def test_opentelemetrys_variable_is_obeyed(monkeypatch, variable, asked, expected):
    monkeypatch.setenv(CONTENT, variable)
    assert level(asked) == expected
