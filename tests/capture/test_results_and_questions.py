"""What instrument(results=..., questions=...) records beyond the level."""

import json

import anthropic
import openai
import pytest

import otel_toolcheck as toolcheck
from otel_toolcheck.store.access import reading
from tests.capture import wire

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
SAID = "SELECT turn, text, replayed FROM user_messages ORDER BY position"
RESULTS = "SELECT name, result FROM tool_calls ORDER BY step"


def stored(db, *queries):
    toolcheck.uninstrument()
    with reading(db) as connection:
        return [connection.execute(query).fetchall() for query in queries]


def converse(decorate=lambda functions: functions):
    model = wire.client(openai.OpenAI, [("c1", "get_quote", {})], [("c2", "book_room", {})], "ANSWER")
    tools = {"get_quote": lambda: {"ok": True, "token": "SECRET"}, "book_room": lambda: "PRIVATE"}
    wire.loop(model, "Yes. My password: SECRET", decorate(tools))


@pytest.mark.parametrize("decorate", [toolcheck.tool, dict], ids=["traced", "inferred"])
def test_only_what_is_asked_for_is_recorded(tmp_path, decorate):
    toolcheck.instrument(db := tmp_path / "t.duckdb", results=["get_*"], questions=True)
    converse(decorate)
    said, results, spans = stored(db, SAID, RESULTS, "SELECT attributes FROM spans")
    assert said == [(0, "Yes. My password: [masked]", False)]
    assert results == [("get_quote", '{"ok":true,"token":"[masked]"}'), ("book_room", None)]
    assert not [word for word in ("SECRET", "PRIVATE", "ANSWER") if word in repr(spans)]


@pytest.mark.parametrize(("content", "recorded"), [("", True), ("NO_CONTENT", False)])
@pytest.mark.slow
def test_the_variables_apply_unless_content_is_forbidden(tmp_path, monkeypatch, content, recorded):
    for name, value in {"TOOLCHECK_RESULTS": "other, book_room", "TOOLCHECK_QUESTIONS": "1", CONTENT: content}.items():
        monkeypatch.setenv(name, value)
    toolcheck.instrument(db := tmp_path / "t.duckdb")
    converse()
    ((_, text, _),), results = stored(db, SAID, RESULTS)
    assert (text is not None, results) == (
        recorded,
        [("get_quote", None), ("book_room", '"PRIVATE"' * recorded or None)],
    )


@pytest.mark.parametrize("settings", [{"questions": True}, {"capture": "all"}], ids=["questions", "all"])
def test_earlier_turns_and_remarks_beside_results(tmp_path, settings):
    def answered(call_id, remark):
        blocks = [{"type": "tool_result", "tool_use_id": call_id, "content": "R"}, {"type": "text", "text": remark}]
        asked = {"type": "tool_use", "id": call_id, "name": "find", "input": {}}
        return [{"role": "assistant", "content": [asked]}, {"role": "user", "content": blocks}]

    toolcheck.instrument(db := tmp_path / "t.duckdb", **settings)
    model = wire.client(anthropic.Anthropic, [("c2", "find", {})], "done")
    history = [{"role": "user", "content": "one"}, *answered("c1", "two"), {"role": "assistant", "content": "Sure?"}]
    history.append({"role": "user", "content": "three"})
    for messages in (history, history + answered("c2", "four")):
        model.messages.create(model="m", max_tokens=9, messages=messages, tools=[{"name": "find"}])
    said, runs = stored(db, SAID, "SELECT complete, executed FROM runs")
    assert said == [(0, "one", True), (0, "two", True), (0, "three", False), (2, "four", False)]
    assert runs == [(True, ["find"])]


def test_text_that_may_be_a_result_is_not_recorded_as_a_question(tmp_path):
    toolcheck.instrument(db := tmp_path / "t.duckdb", questions=True)
    asked = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": json.dumps({})}}
    history = [{"role": "user", "content": "one"}, {"role": "assistant", "tool_calls": [asked]}]
    wire.client(openai.OpenAI, "done").chat.completions.create(
        model="m", messages=[*history, {"role": "user", "content": "PRIVATE"}]
    )
    said, spans = stored(db, SAID, "SELECT attributes FROM spans")
    assert said == [(0, "one", True), (0, None, False)]
    assert "PRIVATE" not in repr(spans)


@pytest.mark.parametrize("setting", [{"results": True}, {"results": [len]}, {"questions": "some"}])
def test_a_bad_setting_is_refused(tmp_path, setting):
    with pytest.raises(toolcheck.ToolcheckError, match=next(iter(setting))):
        toolcheck.instrument(tmp_path / "t.duckdb", **setting)
