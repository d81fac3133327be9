"""DuckDBSpanExporter."""

import queue

import duckdb
import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_toolcheck as toolcheck
from otel_toolcheck.otlp.decode import decode_traces
from otel_toolcheck.otlp.sdk import from_readable
from otel_toolcheck.store import lander
from otel_toolcheck.store.inbox import Inbox


@pytest.fixture
def span():
    provider, exporter = TracerProvider(span_limits=SpanLimits(max_span_attributes=4)), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("scope", "1.0")
    attributes = {"gen_ai.tool.name": "get_quote", "list": (1, 2), "bytes": b"\xff", "nan": float("nan"), "more": 1}
    with tracer.start_as_current_span("parent") as parent:
        links = [trace.Link(parent.get_span_context(), {"why": "because"})]
        with tracer.start_span("child", kind=trace.SpanKind.CLIENT, attributes=attributes, links=links) as child:
            child.add_event("event", {"a": True})
            child.set_status(trace.StatusCode.ERROR, "broken")
    return exporter.get_finished_spans()[0]


def test_a_span_becomes_the_record_that_otlp_would_make_of_it(span):
    (sent,) = decode_traces(encode_spans([span]).SerializeToString(), "protobuf").spans
    record = from_readable(span)
    for found in (sent, record, *sent.links, *record.links):
        found.flags &= ~0xFF  # the encoder leaves out the trace flags
    assert record == sent
    assert record.dropped_attributes == 1


@pytest.mark.parametrize("in_child", [True, False])
def test_the_exporter_lands_at_shutdown(db, span, monkeypatch, in_child):
    monkeypatch.setenv("TOOLCHECK_DB", str(db))
    monkeypatch.setattr("sys.frozen", not in_child, raising=False)
    exporter = toolcheck.DuckDBSpanExporter()
    assert [exporter.export([span]), exporter.export([span])] == [SpanExportResult.SUCCESS] * 2
    exporter.shutdown()
    assert exporter.export([span]) is SpanExportResult.FAILURE
    with duckdb.connect(db, read_only=True) as connection:
        assert connection.execute("SELECT name FROM spans").fetchall() == [("child",)]


def test_the_exporter_lands_on_a_timer(db, span, monkeypatch):
    asked = queue.Queue()
    monkeypatch.setattr(lander, "INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(lander.Lander, "_land", lambda *_: [asked.put(f.path.unlink()) for f in Inbox(db).files()])
    toolcheck.DuckDBSpanExporter(db).export([span])
    asked.get(timeout=30)
    assert Inbox(db).waiting() == 0


def test_the_exporter_says_when_it_cannot_write(db, span, caplog):
    db.write_text("a file where the folder should be")
    exporter = toolcheck.DuckDBSpanExporter(db / "inner.duckdb")
    assert [exporter.export([span]), exporter.export([span])] == [SpanExportResult.FAILURE] * 2
    assert not exporter.force_flush()
    assert len(caplog.records) == 1
