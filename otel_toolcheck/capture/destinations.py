"""Where spans can go: a store, an OTLP endpoint, or span processors."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from opentelemetry.sdk.trace import SpanProcessor
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_toolcheck import names
from otel_toolcheck.capture.delivery import Destination
from otel_toolcheck.capture.logs import warn_once
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.otlp.sdk import plain_attributes, sound_text, to_readable
from otel_toolcheck.store.lander import Lander
from otel_toolcheck.store.quota import CappedInbox, Quota

_PROTOCOLS = ("http/protobuf", "grpc")
# An exporter does not say whether a batch was refused for good. One that keeps failing must not block the rest.
_ATTEMPTS_AT_A_BATCH = 30


class Store(Destination):
    is_local = True

    def __init__(self, db: Path, quota: Quota, *, land: bool) -> None:
        self.name = str(db)
        self._inbox = CappedInbox(db, quota)
        self._lander = Lander(db) if land else None

    def deliver(self, spans: list[Span]) -> None:
        try:
            self._inbox.add(spans)
        except UnicodeEncodeError:
            self._inbox.add([_valid_unicode(span) for span in spans])
        finally:
            if self._lander:  # a full inbox needs it most
                self._lander.spans_added()

    def deliver_notes(self, notes: list[Span]) -> None:
        self._inbox.add(notes, notes=True)

    def flush(self, timeout: float) -> None:
        if self._lander:
            self._lander.land(timeout)


def _valid_unicode(span: Span) -> Span:
    """A model can put half a surrogate pair in a tool's name."""
    return msgspec.structs.replace(span, name=sound_text(span.name), attributes=plain_attributes(span.attributes))


class Endpoint(Destination):
    def __init__(self, endpoint: str) -> None:
        variables = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
        variable = next((name for name in variables if os.environ.get(name)), variables[-1])
        protocol = os.environ.get(variable, "").strip().lower() or _PROTOCOLS[0]
        if protocol not in _PROTOCOLS:
            warn_once("protocol", "%s is %r, which Python cannot send; using http/protobuf", variable, protocol)
        self._grpc = protocol == "grpc"
        parts = urlsplit(endpoint if "://" in endpoint or not self._grpc else f"//{endpoint}")
        if not parts.hostname or parts.scheme not in ("http", "https", *([""] if self._grpc else [])):
            raise ToolcheckError(f"the endpoint {endpoint!r} is not a URL such as http://collector:4318")
        if not self._grpc and not parts.path.rstrip("/").endswith("/traces"):
            endpoint = parts._replace(path=f"{parts.path.rstrip('/')}/v1/traces").geturl()
        self._endpoint = endpoint
        self.name = parts.netloc.rpartition("@")[2]
        self._exporters: dict[int, SpanExporter] = {}  # by process: a connection must not cross a fork
        self._failures = 0

    def deliver(self, spans: list[Span]) -> None:
        exporter = self._exporters.get(os.getpid()) or self._exporters.setdefault(os.getpid(), self._connect())
        if exporter.export([to_readable(_valid_unicode(span)) for span in spans]) is SpanExportResult.SUCCESS:
            self._failures = 0
            return
        self._failures += 1
        if self._failures < _ATTEMPTS_AT_A_BATCH:
            raise ConnectionError("the export failed")
        self._failures = 0
        raise ToolcheckError(f"{self.name} did not take a batch in {_ATTEMPTS_AT_A_BATCH} attempts")

    def _connect(self) -> SpanExporter:
        if self._grpc:
            from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter

            return GrpcExporter(endpoint=self._endpoint)
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter

        return HttpExporter(endpoint=self._endpoint)


class Processors(Destination):
    name = "the span processors"

    def __init__(self, processors: Sequence[SpanProcessor]) -> None:
        self._processors = processors

    def deliver(self, spans: list[Span]) -> None:
        for readable in map(to_readable, spans):
            for processor in self._processors:
                try:
                    processor.on_end(readable)
                except Exception:
                    warn_once(f"processor {id(processor)}", "%r failed on a span", processor, traceback=True)

    def flush(self, timeout: float) -> None:
        for processor in self._processors:
            try:
                processor.force_flush(int(timeout * 1000))
            except Exception:
                warn_once(f"flush {id(processor)}", "%r failed to flush", processor, traceback=True)


class Backend(Processors):
    """The application's own provider. It gets only our spans, and only those of sampled traces."""

    name = "the tracer provider"

    def __init__(self, provider: Any) -> None:
        processor = getattr(provider, "_active_span_processor", None)
        if processor is None:
            raise ToolcheckError(f"tracer_provider must be the SDK's TracerProvider, not a {type(provider).__name__}")
        super().__init__([processor])

    def deliver(self, spans: list[Span]) -> None:
        super().deliver([span for span in spans if span.scope_name == names.SCOPE and span.flags & 1])
