"""OTLP protobuf: parsing a request, and reading its attribute values."""

import base64
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_toolcheck.otlp.limits import DecodeError
from otel_toolcheck.otlp.parts import check_protobuf_parts
from otel_toolcheck.otlp.records import Attributes
from otel_toolcheck.otlp.values import plain_float


def parse(body: bytes, max_parts: int, *, logs: bool) -> Any:
    """These two messages are the export requests under other names."""
    request: Any = LogsData if logs else TracesData
    check_protobuf_parts(body, request.DESCRIPTOR, max_parts)
    try:
        try:
            return request.FromString(body)
        except (message.DecodeError, UnicodeDecodeError):
            # A string that was cut to a length in bytes can end in half a character. That must not cost a request.
            loose = _with_bytes_for_text(request).FromString(body)
            _repair_text(loose, request.DESCRIPTOR)
            return request.FromString(loose.SerializeToString())
    except (message.DecodeError, UnicodeDecodeError) as error:
        raise DecodeError(f"not valid OTLP protobuf, or nested too deep ({error})") from None


@cache
def _with_bytes_for_text(request: Any) -> Any:
    """A variant of a message class whose strings are bytes, so that invalid UTF-8 still parses."""
    pool, added = descriptor_pool.DescriptorPool(), set()

    def loosen(messages: Any) -> None:
        for described in messages:
            loosen(described.nested_type)
            for field in described.field:
                if field.type == field.TYPE_STRING:
                    field.type = field.TYPE_BYTES

    def add(file: Any) -> None:
        if file.name not in added:
            added.add(file.name)
            for dependency in file.dependencies:
                add(dependency)
            copy = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
            loosen(copy.message_type)
            pool.Add(copy)

    add(request.DESCRIPTOR.file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(request.DESCRIPTOR.full_name))


def _repair_text(loose: Any, descriptor: Any) -> None:
    for twin, value in loose.ListFields():
        field = descriptor.fields_by_number[twin.number]
        if field.message_type:
            for inner in [value] if isinstance(value, message.Message) else value:
                _repair_text(inner, field.message_type)
        elif field.type == field.TYPE_STRING and isinstance(value, bytes) and not value.isascii():
            setattr(loose, field.name, value.decode(errors="replace").encode())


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
