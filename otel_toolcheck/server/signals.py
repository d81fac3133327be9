"""All that differs between receiving traces and receiving logs."""

from collections.abc import Callable
from typing import Any, NamedTuple

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_toolcheck.otlp.decode import Decoded, Encoding, decode_logs, decode_traces


class Signal(NamedTuple):
    name: str
    grpc_service: str
    decode: Callable[[bytes, Encoding], Decoded]
    response_type: Any
    rejected_field: str

    def response(self, rejected: int, reason: str) -> Message:
        partial = {self.rejected_field: rejected, "error_message": reason} if rejected else None
        response: Message = self.response_type(partial_success=partial)
        return response


SIGNALS = (
    Signal(
        "traces",
        "opentelemetry.proto.collector.trace.v1.TraceService",
        decode_traces,
        ExportTraceServiceResponse,
        "rejected_spans",
    ),
    Signal(
        "logs",
        "opentelemetry.proto.collector.logs.v1.LogsService",
        decode_logs,
        ExportLogsServiceResponse,
        "rejected_log_records",
    ),
)
