"""Traces of real instrumentation, recorded against a scripted model."""

import gzip
import json
import random
from pathlib import Path

import pytest
from msgspec.structs import replace

from otel_toolcheck.otlp.decode import decode_logs, decode_traces
from otel_toolcheck.store import landing, rereading
from otel_toolcheck.store.access import in_memory
from otel_toolcheck.store.rebuild import rebuild
from tests.model.scenes import read_runs, steps

FOLDER = Path(__file__).parent.parent / "data" / "emitters"
EMITTERS = sorted(path.name.removesuffix(".jsonl.gz") for path in FOLDER.glob("*.jsonl.gz"))


def lines(pattern):
    return [line for path in sorted(FOLDER.glob(pattern)) for line in gzip.decompress(path.read_bytes()).splitlines()]


def recorded(emitter):
    listed = json.loads((FOLDER / f"{emitter}.expected.json").read_text())["runs"]
    return [run for run in listed if "orphan" not in run["scenario"]]


@pytest.fixture(scope="module")
def spans():
    return [span for line in lines("*.jsonl.gz") for span in decode_traces(line, "json").spans]


@pytest.fixture(scope="module")
def logs():
    return [log for line in lines("logs/*.jsonl.gz") for log in decode_logs(line, "json").logs]


@pytest.fixture(scope="module")
def runs(spans):
    with in_memory(spans) as connection:
        return read_runs(connection)


@pytest.fixture(scope="module")
def runs_with_logs(spans, logs):
    with in_memory(spans, logs) as connection:
        return read_runs(connection)


@pytest.mark.parametrize("emitter", EMITTERS)
def test_each_run_is_rebuilt(runs, emitter):
    for want in recorded(emitter):
        (run,) = runs[want["trace_id"]]
        assert run["llm_calls"] == want["llm_calls"]
        assert run["complete"] or want["scenario"] == "F"
        if want["requested"] is not None:
            assert steps(run, "requests", "name", "args") == want["requested"]
        else:
            assert run["requested"] is None or not run["complete"]
        if want["executed"] is not None:
            assert steps(run, "calls", "name", "args", "error") == want["executed"]
        elif want["requested"] is not None and want["scenario"] != "F":
            assert run["executed"] == [call["name"] for call in want["truth"]]
        elif want["scenario"] != "F":
            assert run["executed"] is None


@pytest.mark.parametrize(
    "emitter", ["google-adk-legacy", "mcp-pydantic-ai", "openinference-langgraph", "openllmetry-0.40-langgraph",
                "openllmetry-langgraph", "official-openai-agents", "strands", "vercel-ai-6"]
)  # fmt: skip
def test_a_run_has_its_agent_question_answer_results_and_tokens(runs, emitter):
    (run,) = runs[next(want for want in recorded(emitter) if want["scenario"] == "C")["trace_id"]]
    assert (run["agent"], run["conversation_id"]) == ("room_agent", "sess-C")
    assert (run["input"], run["output"]) == ("[C] How much is Focus for 1 hour?", "Focus costs 20 for 1 hour.")
    assert (run["input_tokens"], run["output_tokens"]) == (360, 45)
    assert run["calls.result"][1] == {"room": "Focus", "price": 20}
    assert run["requests.offered"] == [True, True]


@pytest.mark.parametrize("emitter", ["official-openai-eventonly", "official-openai-v2-logs"])
def test_log_events_give_the_requests_that_spans_lack(runs_with_logs, emitter):
    for want in recorded(emitter):
        (run,) = runs_with_logs[want["trace_id"]]
        truth = [{"name": call["name"], "args": call["args"]} for call in want["truth"]]
        assert (steps(run, "requests", "name", "args"), steps(run, "calls", "name", "args")) == (truth, truth)


def test_log_events_with_hidden_content_do_not_read_as_no_request(runs_with_logs):
    for want in recorded("google-adk-nocontent"):
        assert runs_with_logs[want["trace_id"]][0]["requested"] is None


def timeless(runs):
    return {
        trace: [{key: value for key, value in run.items() if "landed_at" not in key and value != []} for run in listed]
        for trace, listed in runs.items()
        if listed
    }


@pytest.mark.slow
def test_arrival_order_batching_repeats_and_a_rebuild_change_nothing(spans, logs, runs_with_logs, monkeypatch):
    rng = random.Random(7)
    shuffled = rng.sample(spans, len(spans)) + rng.sample(spans, 300)
    with in_memory() as connection:
        for part in range(3):
            landing.add(connection, shuffled[part::3], logs[part::2])
        assert timeless(read_runs(connection)) == timeless(runs_with_logs)
        monkeypatch.setattr(rereading, "_SLICE_KIB", 8 << 10)
        monkeypatch.setattr("otel_toolcheck.store.rebuild._SPANS_AT_ONCE", len(spans) // 3)
        rebuild(connection, Path(":memory:"))
        assert timeless(read_runs(connection)) == timeless(runs_with_logs)


def _mangled(value, rng, junk):
    """One part of a value, perhaps deep inside its JSON, swapped for junk."""
    if isinstance(value, str) and value.startswith(("{", "[{")) and rng.random() < 0.8:
        try:
            return json.dumps(_mangled(json.loads(value), rng, junk))
        except ValueError:
            return value
    if isinstance(value, dict | list) and value and rng.random() < 0.8:
        key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
        value = value.copy()
        value[key] = _mangled(value[key], rng, junk)
        return value
    return rng.choice(junk)


@pytest.mark.parametrize("number", range(2))
def test_no_attribute_value_can_stop_a_landing(spans, number):
    rng = random.Random(number)
    junk = [None, True, -1, 2**62, 1e308, "", "\x00", "{", "1e999", "[" * 5000, '{"a":' * 400 + "1" + "}" * 400]
    junk += [[], [[]], [None], {}, {"type": []}, {"role": {}}, '"\\ud800"', "{1: {2}}", "{'a': b'\\xff'}", "9" * 5000]
    mangled = []
    for span in spans:
        attributes = span.attributes
        for _ in range(3):
            attributes = _mangled(attributes, rng, junk) if attributes else attributes
            attributes = attributes if isinstance(attributes, dict) else span.attributes
        mangled.append(replace(span, attributes=attributes))
    with in_memory() as connection:
        assert landing.add(connection, mangled).spans == len(spans)
