"""Beside the application's own tracing, and when things go wrong."""

import errno
import threading

import anthropic
import openai
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from opentelemetry import trace
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.instrumentation.utils import suppress_instrumentation
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ParentBased, TraceIdRatioBased

import otel_toolcheck as toolcheck
from otel_toolcheck.capture import conventions, delivery, foreign, model_calls, runs
from otel_toolcheck.capture.values import Policy
from otel_toolcheck.store.access import reading, writing
from otel_toolcheck.store.inbox import Inbox
from tests.capture import wire
from tests.capture.test_frameworks import get_quote
from tests.capture.wire import BOOK, QUESTION, QUOTE

BOTH = ["get_quote", "book_room"]
WHOLE = (True, 3, BOTH, BOTH)
DECORATED = toolcheck.tool(wire.FUNCTIONS)


def booking_model():
    return wire.client(openai.OpenAI, wire.by_turn([QUOTE], [BOOK], "Done"))


def backend(**options):
    provider, exporter = TracerProvider(shutdown_on_exit=False, **options), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


@pytest.fixture
def provider(spans):
    provider, _ = backend()
    foreign.watch(provider)
    return provider


def test_a_fastapi_service_that_samples_a_tenth(spans, landed):
    provider, exporter = backend(sampler=ParentBased(TraceIdRatioBased(0.1)))
    foreign.watch(provider)
    app, model, seen = FastAPI(), booking_model(), {}

    @toolcheck.tool
    def book_room(room):
        provider.get_tracer("db").start_span("INSERT").end()

    @app.get("/")
    def ask():
        context = trace.get_current_span().get_span_context()
        seen[context.trace_id] = context
        wire.loop(model, functions=DECORATED | {"book_room": book_room})

    FastAPIInstrumentor.instrument_app(app, tracer_provider=provider, exclude_spans=["send", "receive"])
    with TestClient(app) as client:
        for _ in range(18):
            client.get("/")
        for digit, flag in (("a", "00"), ("b", "01")):
            client.get("/", headers={"traceparent": f"00-{digit * 32}-{digit * 16}-{flag}"})

    assert landed(spans) == [WHOLE] * 20
    assert {span.trace_id for span in spans} == {f"{trace_id:032x}" for trace_id in seen}
    assert {span.scope_name for span in spans} == {"otel_toolcheck"}
    theirs = exporter.get_finished_spans()
    assert {span.context.trace_id for span in theirs} == {id for id in seen if seen[id].trace_flags.sampled}
    assert {span.name for span in theirs} == {"GET /", "INSERT"}
    assert all(span.parent.span_id == seen[span.context.trace_id].span_id for span in theirs if span.name == "INSERT")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("in_a_trace", [False, True])
def test_anthropics_own_spans_count_once(spans, provider, landed, stream, in_a_trace):
    client = wire.client(anthropic.Anthropic, [QUOTE], "Done", "Hi", open_telemetry={"tracer_provider": provider})
    request = {"model": "m", "max_tokens": 9, "messages": QUESTION, "stream": stream}
    with trace.use_span(provider.get_tracer("app").start_span("job") if in_a_trace else trace.INVALID_SPAN):
        client.beta.messages.tool_runner(**request, tools=[anthropic.beta_tool(get_quote)]).until_done()
        list(client.messages.create(**request))
    assert "com.anthropic.sdk.python" in {span.scope_name for span in spans}
    assert landed(spans) == [(True, 2, ["get_quote"], ["get_quote"]), (True, 1, [], [])]
    assert landed(spans, "SELECT sum(input_tokens) FROM llm_calls") == [(90,)]


@pytest.mark.parametrize("current", [True, False])
def test_another_instrumentors_model_spans_count_once(spans, provider, landed, current):
    model = booking_model()
    create = model.chat.completions.create

    def traced(**request):
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
        with provider.get_tracer("other").start_span("chat m", attributes=attributes) as span:  # noqa: SIM117
            with trace.use_span(span if current else trace.INVALID_SPAN):
                return create(**request)

    model.chat.completions.create = traced
    wire.loop(model)
    assert landed(spans) == [WHOLE]


def foreign_tools(provider):
    def traced(name):
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        return provider.get_tracer("other").start_as_current_span(name, attributes=attributes)

    return {"get_quote": traced("get_quote")(wire.get_quote), "book_room": traced("book_room")(DECORATED["book_room"])}


@pytest.mark.parametrize("around", ["nothing", "our run", "their agent"])
def test_the_applications_tool_spans_join_the_run(spans, provider, landed, around):
    tracer = provider.get_tracer("other")
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "desk"}
    if around == "their agent":
        with tracer.start_as_current_span("agent", attributes=agent), tracer.start_as_current_span("step"):
            wire.loop(booking_model(), functions=foreign_tools(provider))
    elif around == "our run":
        with toolcheck.run("desk"), tracer.start_as_current_span("step"):
            wire.loop(booking_model(), functions=foreign_tools(provider))
    else:
        wire.loop(booking_model(), functions=foreign_tools(provider))
    assert landed(spans) == [WHOLE]
    assert landed(spans, "SELECT bool_or(inferred) FROM tool_calls") == [(False,)]
    assert "step" not in [span.name for span in spans]


def test_a_model_that_only_another_instrumentor_sees_joins_the_run(spans, provider, landed):
    with toolcheck.run("desk"):
        provider.get_tracer("other").start_span("chat", attributes={"gen_ai.operation.name": "chat"}).end()
        wire.loop(booking_model())
    assert landed(spans, "SELECT agent, llm_calls FROM runs") == [("desk", 4)]


def test_our_spans_reach_a_provider_and_processors_only_when_passed(db):
    (provider, theirs), ours = backend(), InMemorySpanExporter()
    toolcheck.instrument(db, land=False, tracer_provider=provider, processors=[SimpleSpanProcessor(ours)])
    wire.loop(booking_model())
    assert toolcheck.flush()
    expected = ["chat m"] * 3 + ["invoke_agent"]
    assert [[span.name for span in found.get_finished_spans()] for found in (theirs, ours)] == [expected] * 2
    assert Inbox(db).waiting() == 4
    assert not db.exists()


def test_sampling_keeps_whole_conversations(db):
    kept = InMemorySpanExporter()
    toolcheck.instrument(db, land=False, sample=0.5, processors=[SimpleSpanProcessor(kept)])
    for conversation in [*range(100)] * 2:
        with toolcheck.run("desk", conversation_id=conversation):
            DECORATED["book_room"]("A")
    toolcheck.flush()
    ids = [span.attributes["gen_ai.conversation.id"] for span in kept.get_finished_spans()]
    assert {ids.count(id) for id in ids} == {4}
    assert 35 < len(set(ids)) < 65


def test_instrumenting_twice_and_undoing_it(db):
    original, model = openai._base_client.SyncAPIClient.request, booking_model()
    for options in ({}, {}, {"capture": "names"}):
        toolcheck.instrument(db, land=False, **options)
        wire.loop(model)
    toolcheck.uninstrument()
    wire.loop(model)
    assert Inbox(db).waiting() == 12
    assert openai._base_client.SyncAPIClient.request is original


def test_suppressed_and_disabled(spans):
    with suppress_instrumentation():
        wire.loop(booking_model(), functions=DECORATED)
    assert spans == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"capture": "everything"}, "must be names, args or all"),
        ({"sample": 10}, "from 0 to 1"),
        ({"endpoint": "collector"}, "is not a URL"),
        ({"db": "http://collector:4318"}, "pass it as endpoint="),
    ],
)
def test_a_bad_setting_is_refused_at_once(options, message):
    with pytest.raises(toolcheck.ToolcheckError, match=message):
        toolcheck.instrument(**options)


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (model_calls, "Prompt"),
        (conventions, "input_messages"),
        (conventions, "output_messages"),
        (Policy, "keep"),
        (runs.Run, "write"),
        (foreign, "origin"),
    ],
)
def test_a_fault_of_ours_never_reaches_the_caller(spans, landed, monkeypatch, caplog, owner, name):
    monkeypatch.delenv("TOOLCHECK_STRICT")
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: 1 / 0)
    booked = []
    for _ in range(2):
        with toolcheck.run("desk", input="Hi"):
            wire.loop(
                booking_model(),
                functions=toolcheck.tool(wire.FUNCTIONS | {"book_room": lambda room: booked.append(room)}),
            )
    assert booked == ["Focus"] * 2
    assert caplog.messages
    assert len(set(caplog.messages)) == len(caplog.messages)
    assert (True,) not in landed(spans, "SELECT complete FROM runs")


def test_a_full_disk_costs_bounded_memory_and_is_reported_once(db, monkeypatch, caplog):
    def full(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(delivery, "MAX_QUEUE_BYTES", 20_000)
    toolcheck.instrument(db, land=False)
    with monkeypatch.context() as patch:
        patch.setattr(Inbox, "add_lines", full)
        for _ in range(2):
            for _ in range(100):
                with toolcheck.run("desk"):
                    pass
            assert not toolcheck.flush()
    assert toolcheck.flush()
    toolcheck.uninstrument()
    saved = sum(file.path.read_bytes().count(b'"toolcheck.kind"') for file in Inbox(db).files())
    assert 0 < saved < 40
    assert sum("No space left" in message for message in caplog.messages) == 1
    assert f"{200 - saved} spans did not reach" in caplog.text


def test_a_stuck_disk_holds_up_no_request(db, monkeypatch):
    freed, add = threading.Event(), Inbox.add_lines
    monkeypatch.setattr(Inbox, "add_lines", lambda *args: freed.wait(30) and add(*args))
    toolcheck.instrument(db, land=False)
    for _ in range(2):
        wire.loop(booking_model())
        assert not toolcheck.flush(timeout=0.01)
    freed.set()
    assert toolcheck.flush()
    assert Inbox(db).waiting() == 8


def test_a_locked_store_loses_nothing(db):
    toolcheck.instrument(db)
    with writing(db):
        wire.loop(booking_model())
        toolcheck.uninstrument()
        assert Inbox(db).waiting() == 4
    with reading(db) as connection:
        assert connection.execute("SELECT complete, llm_calls, requested, executed FROM runs").fetchall() == [WHOLE]
