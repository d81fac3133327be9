"""Claude Code, Gemini CLI, Mastra and Logfire as recorded; Spring AI and older versions as their source writes them."""

import gzip
import json
import logging
from pathlib import Path

import pytest

from otel_toolcheck.dialects import mastra, reader
from otel_toolcheck.otlp.decode import decode_traces
from otel_toolcheck.store.access import in_memory
from tests.model.scenes import Scenes, read_runs
from tests.traces import Trace

FOLDER = Path(__file__).parent.parent / "data" / "products"
BOOKING = ["get_quote", "get_quote", "book_room"]


def recorded(name):
    lines = gzip.decompress((FOLDER / f"{name}.jsonl.gz").read_bytes()).splitlines()
    return [span for line in lines for span in decode_traces(line, "json").spans]


@pytest.fixture(scope="module")
def runs():
    """Each recording's runs, in order."""
    spans = {name: recorded(name) for name in (path.name.removesuffix(".jsonl.gz") for path in FOLDER.iterdir())}
    with in_memory([span for listed in spans.values() for span in listed]) as connection:
        found = read_runs(connection)
    traces = {name: {span.trace_id for span in listed} for name, listed in spans.items()}
    return {name: [run for trace in found if trace in ids for run in found[trace]] for name, ids in traces.items()}


def columns(run, *names):
    return [run[name] for name in names]


@pytest.mark.parametrize("name", ["claude-code", "claude-code-nocontent"])
def test_claude_code_has_a_failed_call_and_none_for_the_denied_write(runs, name):
    [run] = runs[name]
    assert columns(run, "complete", "calls_recorded", "requested", "input_tokens") == [True, "whole", None, 520]
    assert columns(run, "executed", "calls.error") == [["Read", "Bash", "Bash"], [False, True, False]]
    assert json.loads(run["turns.billing"][0]) == {"cache_write_1h_tokens": 20}
    if name == "claude-code":
        assert columns(run, "input", "calls.result") == ["Tidy up", ["hello\n", None, "hi"]]
        assert (run["calls.args"][1]["command"], run["calls.args_state"][1]) == ("ls missing", "partial")
    else:
        assert columns(run, "input", "calls.args") == [None, [None] * 3]


@pytest.mark.parametrize("name", ["gemini-cli", "gemini-cli-nocontent"])
def test_gemini_clis_steps_show_their_calls_but_are_no_whole_runs(runs, name):
    assert {run["incomplete_code"] for run in runs[name]} == {"trace_per_step"}
    ran = [tool for run in runs[name] for tool in run["executed"] or ()]
    assert ran == ["read_file", "read_file", "write_file", "list_directory"]


def test_gemini_clis_steps_under_one_prompt_are_a_whole_run():
    trace = Trace()
    prompt = trace.span("user_prompt", {"gen_ai.operation.name": "user_prompt"}, scope="gemini-cli")
    steps = recorded("gemini-cli")
    for span in steps:
        span.trace_id, span.parent_span_id = trace.trace_id, span.parent_span_id or prompt.span_id
    prompt.start_ns, prompt.end_ns = min(span.start_ns for span in steps) - 1, max(span.end_ns for span in steps)
    with in_memory([prompt, *steps]) as connection:
        [run] = read_runs(connection)[trace.trace_id]
    assert columns(run, "complete", "output", "requests.outcome") == [True, "Done.", ["executed"] * 4]
    assert columns(run, "calls.error", "calls.args") == [[False, True, False, False], run["requests.args"]]
    assert run["calls.result"][0] == "hello\n"


def test_mastra(runs):
    for run in runs["mastra"]:
        assert columns(run, "complete", "agent", "llm_calls", "input_tokens") == [True, "desk", 3, 300]
        assert columns(run, "executed", "calls.error", "calls_recorded") == [BOOKING, [False, True, False], "whole"]
    assert [run["requested"] for run in runs["mastra"]] == [BOOKING, BOOKING, None]
    assert columns(runs["mastra"][0], "input", "output", "calls.result") == [
        "Book room A",
        "Done.",
        [{"room": "A", "price": 5}, None, {"room": "A", "price": 5}],
    ]


def test_logfires_streamed_calls_count_once(runs):
    assert [len(runs[name]) for name in ("logfire-openai", "logfire-openai-v1")] == [3, 3]
    for run in runs["logfire-openai"] + runs["logfire-openai-v1"]:
        assert columns(run, "llm_calls", "input_tokens") == [3, 300]
        assert columns(run, "complete", "requested", "executed") == [True, BOOKING, BOOKING]


def test_a_stream_whose_reply_is_lost_still_counts():
    spans = [span for span in recorded("logfire-openai") if not span.name.startswith("streaming response")]
    with in_memory(spans) as connection:
        found = connection.execute("SELECT llm_calls, requests_recorded FROM runs ORDER BY start_time").fetchall()
    assert found == [(3, "none"), (3, "none"), (3, "whole")]


def test_a_fault_in_a_dialect_is_logged_once_and_named(monkeypatch, caplog):
    monkeypatch.setattr(mastra, "mapping", lambda value: 1 / 0)
    reader._log_once.cache_clear()
    with caplog.at_level(logging.WARNING, "otel_toolcheck"), in_memory(recorded("mastra")) as connection:
        assert connection.execute("SELECT DISTINCT incomplete_code FROM runs").fetchall() == [("span_unreadable",)]
    [message] = caplog.messages
    assert "ZeroDivisionError at test_products.py:" in message


scene = Scenes()


@scene.each(one=("framework", "3.5.7", 100), two=("execute_tool", "4.0.0", 200))
def spring_ai(trace, version):
    operation, boot, tokens = version
    scope = {"scope": "org.springframework.boot", "scope_version": boot}
    client = {"spring.ai.kind": "chat_client", "spring.ai.chat.client.conversation.id": "c1"}
    root = trace.span("spring_ai chat_client", client | {"gen_ai.operation.name": "framework"}, **scope)
    trace.chat(root, None, attributes={"gen_ai.response.finish_reasons": '["TOOL_CALLS"]'}, **scope)
    call = {"definition.name": "book", "call.arguments": '{"room": "A"}', "call.result": '"ok"'}
    call = {f"spring.ai.tool.{key}": value for key, value in call.items()}
    trace.span(
        "tool_call book", call | {"gen_ai.operation.name": operation, "spring.ai.kind": "tool_call"}, root, **scope
    )
    trace.chat(root, None, attributes={"gen_ai.response.finish_reasons": '["STOP"]'}, **scope)
    calls = {"executed": ["book"], "calls.args": [{"room": "A"}], "calls.result": ["ok"], "calls_recorded": "whole"}
    return {"complete": True, "conversation_id": "c1", "input_tokens": tokens, **calls}


@scene
def older_claude_code(trace):
    def span(step, parent=None, **attributes):
        return trace.span(f"claude_code.{step}", attributes, parent, scope="com.anthropic.claude_code.tracing")

    root = span("interaction")
    span("llm_request", root, input_tokens=5, cache_read_tokens=90, output_tokens=1, stop_reason="tool_use")
    span("tool.execution", span("tool", root, tool_name="Bash"), success=False)
    span("llm_request", root, input_tokens=5, output_tokens=1)
    return {"complete": True, "executed": ["Bash"], "failed_calls": 1, "input_tokens": 100}


@scene
def older_mastra(trace):
    def span(kind, operation, parent=None, **attributes):
        own = {f"gen_ai.{key.replace('_', '.')}": value for key, value in attributes.items()}
        return trace.span(kind, {"mastra.span.type": kind, "gen_ai.operation.name": operation, **own}, parent)

    root = span("agent_run", "agent.run", agent_id="desk")
    step = span("model_step", "model.step", span("model_generation", "chat", root))
    span("tool_call", "tool.execute", step, tool_name="book", tool_input='{"room": "A"}', tool_success=False)
    return {"agent": "desk", "executed": ["book"], "calls.args": [{"room": "A"}], "failed_calls": 1}


test_scenes = scene.as_test()
