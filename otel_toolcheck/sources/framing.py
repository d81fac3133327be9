"""Binary trace files: the Collector's length-prefixed messages, and bare protobuf."""

from collections.abc import Iterator

from otel_toolcheck.otlp import proto_messages
from otel_toolcheck.otlp.compression import compression_of
from otel_toolcheck.otlp.decode import decode_logs, decode_protobuf_spans
from otel_toolcheck.otlp.limits import MAX_RECORD_BYTES, MAX_RECORD_PARTS, DecodeError, TooLargeError
from otel_toolcheck.otlp.parts import read_varint
from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.sources.byte_stream import ByteStream

# A request is its first field, repeated. Field 2 follows in every resource, and its tag is never in text.
_FIELD_1, _FIELD_2 = b"\x0a", b"\x12"
_LENGTH_BYTES = 4
_LONGEST_VARINT = 10


def is_length_prefixed(head: bytes) -> bool:
    """Text cannot start like this: a tab is its lowest byte, and in big-endian UTF-16 or -32 its fifth is zero."""
    first = head[_LENGTH_BYTES:]
    starts_message = first[:1] in (_FIELD_1, b"{") or compression_of(first) is not None
    return head[:1] < b"\t" and (starts_message or head.startswith(bytes(_LENGTH_BYTES)))


def is_protobuf(head: bytes) -> bool:
    return head.startswith(_FIELD_1) and _FIELD_2 in head


def prefixed_messages(stream: ByteStream) -> Iterator[bytes]:
    """Each message follows its length, in four big-endian bytes."""
    while stream.peek(1):
        length = int.from_bytes(_exactly(stream, _LENGTH_BYTES))
        yield _exactly(stream, length)


def bare_messages(stream: ByteStream) -> Iterator[bytes]:
    """Each resource of a request, or of several end to end, as a request of its own."""
    while head := stream.peek(1 + _LONGEST_VARINT):
        if not head.startswith(_FIELD_1):
            raise DecodeError("not valid OTLP protobuf")
        try:
            length, start = read_varint(head, 1)
        except IndexError:
            raise DecodeError("the message is cut off or damaged in its length") from None
        yield _exactly(stream, start + length)


def _exactly(stream: ByteStream, size: int) -> bytes:
    if size > MAX_RECORD_BYTES:
        raise TooLargeError(MAX_RECORD_BYTES)
    data = stream.read(size)
    if len(data) < size:
        raise DecodeError(f"the message is cut off after {len(data):,} of {size:,} bytes")
    return data


def decode_protobuf(body: bytes) -> Decoded:
    """Spans or logs. Their requests look alike from outside, so one that gives no span is tried as logs."""
    try:
        decoded = decode_protobuf_spans(body)
    except DecodeError:
        if not _holds_logs(body):
            raise
        return decode_logs(body, "protobuf", MAX_RECORD_PARTS)
    return decode_logs(body, "protobuf", MAX_RECORD_PARTS) if not decoded.spans and _holds_logs(body) else decoded


def _holds_logs(body: bytes) -> bool:
    """A log record's times have a wire type that a span's fields of the same numbers lack."""
    try:
        request = proto_messages.parse(body, MAX_RECORD_PARTS, logs=True)
    except DecodeError:
        return False
    return any(
        record.time_unix_nano or record.observed_time_unix_nano or record.event_name.startswith("gen_ai.")
        for resource in request.resource_logs
        for scope in resource.scope_logs
        for record in scope.log_records
    )
