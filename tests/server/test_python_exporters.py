"""OpenTelemetry's own exporters for Python."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_toolcheck.store.inbox import Inbox
from tests.server.support import PATIENCE, TOKEN, query, until


def finished_run(service):
    memory, provider = InMemorySpanExporter(), TracerProvider(resource=Resource({"service.name": service}))
    provider.add_span_processor(SimpleSpanProcessor(memory))
    tracer = provider.get_tracer("tests")
    with tracer.start_as_current_span("agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
        for tool in "get_quote", "book_room":
            tracer.start_span(
                tool, attributes={"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
            ).end()
    return memory.get_finished_spans()


def exporter_for(receiver, transport, compression=None):
    options = {"headers": {"authorization": f"Bearer {TOKEN}"}, "compression": compression, "timeout": PATIENCE}
    if transport == "grpc":
        return GrpcExporter(receiver.grpc_url, **options)
    return HttpExporter(f"{receiver.url}/v1/traces", **options)


def test_each_transport_and_compression(guarded):
    ways = [("http", compression) for compression in Compression] + [("grpc", None), ("grpc", grpc.Compression.Gzip)]
    for number, way in enumerate(ways):
        exporter = exporter_for(guarded, *way)
        assert exporter.export(finished_run(f"python-{number}")) is SpanExportResult.SUCCESS
        exporter.shutdown()
    guarded.landed()
    stored = query(guarded.db, "SELECT executed, complete FROM runs WHERE service LIKE 'python-%'")
    assert stored == [(["get_quote", "book_room"], True)] * len(ways)


@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_they_retry_what_the_receiver_could_not_write(guarded, transport):
    guarded.landed()
    folder, refusals = Inbox(guarded.db).folder, guarded.metric("toolcheck_refusals_total", reason="unavailable")
    aside = folder.rename(folder.with_name("aside"))
    folder.touch()  # a file in the inbox's place
    exporter = exporter_for(guarded, transport)
    with ThreadPoolExecutor() as pool:
        result = pool.submit(exporter.export, finished_run(f"retried-{transport}"))
        try:
            until(lambda: guarded.metric("toolcheck_refusals_total", reason="unavailable") > refusals)
        finally:
            folder.unlink()
            aside.rename(folder)
    assert result.result() is SpanExportResult.SUCCESS
    exporter.shutdown()
    guarded.landed()
    assert query(guarded.db, "SELECT count(*) FROM spans WHERE service = ?", [f"retried-{transport}"]) == [(3,)]
