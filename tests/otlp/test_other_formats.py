import io

import msgspec
import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_toolcheck.otlp.decode import decode_traces
from otel_toolcheck.otlp.records import Event, Link, LogEvent, Span
from tests.otlp.samples import MICROSECOND, TRACE, as_json, jaeger_trace, read

SHORT_TRACE = "0" * 17 + "b" * 15
JAEGER_SPAN = Span(
    SHORT_TRACE,
    "00000000000000a1",
    "d" * 16,
    "chat",
    kind=3,
    start_ns=MICROSECOND * 1000,
    end_ns=(MICROSECOND + 5) * 1000,
    status_code=2,
    status_message="boom",
    attributes={"n": 1, "big": 9007199254740993},
    events=[Event("exception", MICROSECOND * 1000, {"exception.type": "Oops"})],
    links=[Link(TRACE, "c" * 16)],
    resource={"host": "h", "service.name": "shop"},
    scope_name="lib",
    dropped_attributes=3,
)


@pytest.mark.parametrize("document", [{"data": [jaeger_trace()], "errors": None}, jaeger_trace(), [jaeger_trace()]])
def test_jaeger(document):
    assert read(as_json(document, indent=4)) == ([JAEGER_SPAN], [], [])


def test_a_bad_jaeger_span_costs_no_other():
    spans, _, (problem,) = read(as_json({"data": [jaeger_trace(startTime="noon"), jaeger_trace()]}))
    assert spans == [JAEGER_SPAN]
    assert "startTime" in problem


def test_a_cut_off_jaeger_file_keeps_its_whole_traces_only():
    data = as_json({"data": [jaeger_trace(), jaeger_trace(spanID="a2")]}, indent=2)
    data = data[: data.rindex(b'"processes"')].rstrip()
    assert read(data) == ([JAEGER_SPAN], [], [f"f:{len(data.splitlines())}: the JSON is cut off"])


@pytest.fixture(scope="module")
def console_run():
    """What the real console exporter prints amid a program's own output, and the same spans by way of OTLP."""
    printed, kept = io.StringIO(), InMemorySpanExporter()
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=printed)))
    provider.add_span_processor(SimpleSpanProcessor(kept))
    tracer, start = provider.get_tracer("lib"), 1_788_220_800_500_000_000
    remote = trace.SpanContext(
        7, 8, is_remote=True, trace_flags=trace.TraceFlags(1), trace_state=trace.TraceState([("a", "b")])
    )
    printed.write("Starting the agent\n")
    root = tracer.start_span("root", trace.set_span_in_context(trace.NonRecordingSpan(remote)), start_time=start)
    attributes = {"text": "é {", "list": [1, 2], "nan": float("nan")}
    child = tracer.start_span(
        "child", trace.set_span_in_context(root), trace.SpanKind.CLIENT, attributes, [trace.Link(remote)], start
    )
    child.add_event("note", {"n": 1}, start)
    child.set_status(trace.StatusCode.ERROR, "boom")
    child.end(start + 10**9)
    printed.write('[INFO] done\n{"level": "info"}\n{\'room\': 1}\n"Booked", it said\nProgress: ')
    root.end(start + 10**9)
    spans = decode_traces(encode_spans(kept.get_finished_spans()).SerializeToString(), "protobuf").spans
    for span in spans:  # what the console leaves out
        span.scope_name, span.flags = "", 0
        span.links = [msgspec.structs.replace(link, flags=0, trace_state="a=b") for link in span.links]
    return printed.getvalue().encode(), spans


def test_console_output_equals_otlp(console_run):
    printed, spans = console_run
    assert read(printed) == (spans, [], [])


def test_a_cut_off_console_record_is_reported(console_run):
    printed, spans = console_run
    kept, _, (problem,) = read(printed[:-40])
    assert kept == spans[:1]
    assert "cut off" in problem


def test_a_console_record_that_lost_its_start_is_reported(console_run):
    printed, spans = console_run
    kept, _, problems = read(printed[printed.index(b'    "kind"') :])
    assert kept == spans[1:]
    assert [problem.partition(";")[0] for problem in problems] == ["f:1: not the start of a JSON record"]


def test_console_log_records():
    printed = {
        "body": {"index": 0},
        "severity_number": 9,
        "attributes": {"gen_ai.system": "openai"},
        "timestamp": None,
        "observed_timestamp": "2026-09-01T00:00:00.000001Z",
        "trace_id": f"0x{TRACE}",
        "span_id": "0x00000000000000a1",
        "event_name": "gen_ai.choice",
    }
    meant = LogEvent(
        TRACE, "00000000000000a1", "gen_ai.choice", MICROSECOND * 1000, {"index": 0}, printed["attributes"]
    )
    assert read(as_json(printed, indent=4)) == ([], [meant], [])
