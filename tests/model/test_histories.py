"""Reading spans that replay a long history, and spans that cannot be read."""

import copy
import json

import msgspec
import pytest

from benchmarks import long_runs
from otel_toolcheck.dialects import Reader, definitions, history, reader
from otel_toolcheck.dialects.memory import SizedCache
from otel_toolcheck.otlp.decode import decode_traces
from otel_toolcheck.otlp.records import STATUS_ERROR, Span

TURNS = 60


def spans_of(dialect, runs=1, turns=TURNS):
    lines = long_runs.lines(dialect, runs, turns, together=True)
    return [span for line in lines for span in decode_traces(line.encode(), "json").spans]


def alone(spans):
    return [Reader().read_all([span])[0] for span in spans]


def calls_to(monkeypatch, module, name):
    """The list that will hold the first argument of each call."""
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda given: calls.append(given) or function(given))
    return calls


def chat(written):
    return Span("1" * 32, "2" * 16, attributes={"gen_ai.operation.name": "chat", "gen_ai.input.messages": written})


@pytest.mark.parametrize("dialect", long_runs.DIALECTS)
def test_the_facts_of_a_late_call_are_whole_and_no_larger_than_an_earlier_ones(dialect):
    read = Reader()
    facts = read.read_all(spans_of(dialect))
    earlier, (tool, late) = facts[2 * 35], facts[-5:-3]
    assert late.input.startswith("Fix this: ")
    assert (late.resumes, late.replayed_results, late.labels and list(late.labels)) == (
        True,
        TURNS - 2,
        None if dialect == "openinference" else ["gen_ai.request.model"],
    )
    assert [request.name for request in late.requests] == ["submit"]
    assert [(answer.name, answer.result) for answer in late.answers if answer.fresh] == [(tool.name, tool.result)]
    assert len(read.tool_sets[late.tool_set_id]) == 60
    assert len(msgspec.json.encode(late)) < 1.1 * len(msgspec.json.encode(earlier))


@pytest.mark.parametrize("dialect", long_runs.DIALECTS)
def test_facts_do_not_depend_on_what_was_read_before(dialect):
    spans = spans_of(dialect, runs=2, turns=12)
    expected = alone(spans)
    assert Reader().read_all(spans) == expected
    assert Reader().read_all(spans[::-1]) == expected[::-1]


def test_replayed_text_is_parsed_once(monkeypatch):
    spans, parsed = spans_of("genai", runs=2, turns=20), calls_to(monkeypatch, history, "decode_json")
    Reader().read_all(spans)
    assert sum(map(len, parsed)) < 2.2 * len(spans[-2].attributes["gen_ai.input.messages"])


@pytest.mark.parametrize("dialect", long_runs.DIALECTS)
def test_old_messages_and_unchanged_tools_are_not_read(dialect, monkeypatch):
    spans = spans_of(dialect)
    messages, tools = calls_to(monkeypatch, history, "read_message"), calls_to(monkeypatch, definitions, "_tool_set")
    Reader().read_all([spans[0], spans[-2]])
    assert (len(messages) < 40, len(tools)) == (True, 1)


@pytest.mark.parametrize(
    "ending",
    [",]", ", ]", ', {"role": "user", "content": "cut', ", 5]", ", {'role': 'user', 'content': 'b'}]", "], []", "]"],
)
def test_a_history_that_continues_oddly_is_read_as_if_it_were_new(ending):
    written = json.dumps([{"role": "user", "content": "a" * 5000}])
    spans = [chat(written), chat(written[:-1] + ending), chat(written.replace('a"}', 'b"}'))]
    assert Reader().read_all(spans) == alone(spans)


def test_flattened_histories_add_few_shapes():
    before = reader._known_shape.cache_info().misses
    Reader().read_all(spans_of("openinference"))
    assert reader._known_shape.cache_info().misses - before < 5


def test_a_cache_keeps_to_its_size():
    cache = SizedCache(10)
    for key, size in (("a", 4), ("b", 4), ("a", 5), ("c", 4)):
        cache.put(key, size, size)
    assert [cache.get(key) for key in "abc"] == [5, None, 4]


def test_reading_leaves_a_span_as_it_came():
    prompt = {"gen_ai.prompt.0.content": {"a": 1}, "gen_ai.prompt.0.content.b": 2}
    span = Span("1" * 32, "2" * 16, attributes={"llm.request.type": "chat", **prompt})
    before = copy.deepcopy(span)
    Reader().read_all([span])
    assert span == before


@pytest.mark.parametrize(("step", "kind"), [("classify", "other"), ("read", "llm")])
def test_a_fault_in_a_dialect_costs_only_that_spans_facts(step, kind, monkeypatch):
    def fail(*_):
        raise KeyError

    faulty = reader.DIALECTS[-1]._replace(prefixes=("faulty.",), **{step: fail})
    monkeypatch.setattr(reader, "DIALECTS", (faulty, *reader.DIALECTS))
    monkeypatch.setattr(reader, "_known_shape", reader._new_shape)
    bad = chat("[]")
    bad.attributes["faulty.key"], bad.status_code = 1, STATUS_ERROR
    lost, sound = Reader().read_all([bad, chat("[]")])
    assert (lost.kind, lost.unreadable, sound.kind, sound.unreadable) == (kind, True, "llm", None)
