"""OTLP protobuf: parsing a request, and reading its attribute values."""

import base64
from typing import Any

from google.protobuf import message
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_toolcheck.otlp.limits import DecodeError
from otel_toolcheck.otlp.records import Attributes
from otel_toolcheck.otlp.values import plain_float


def parse(body: bytes, *, logs: bool) -> Any:
    """These two messages are the export requests under other names."""
    try:
        return (LogsData if logs else TracesData).FromString(body)
    except (message.DecodeError, UnicodeDecodeError) as error:
        raise DecodeError(f"not valid OTLP protobuf, or nested too deep ({error})") from None


# The parser's own limit on nesting bounds this recursion.
def attributes(pairs: Any) -> Attributes:
    return {pair.key: pair.value.string_value or any_value(pair.value) for pair in pairs[:]}


def any_value(value: Any) -> Any:
    match value.WhichOneof("value"):
        case "int_value":
            return value.int_value
        case "array_value":
            return [item.string_value or any_value(item) for item in value.array_value.values[:]]
        case "double_value":
            return plain_float(value.double_value)
        case "bool_value":
            return value.bool_value
        case "string_value":
            return value.string_value
        case "kvlist_value":
            return attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return None
