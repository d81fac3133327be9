"""What must hold for any bytes at all, and the samples that fuzzing starts from."""

import contextlib
import gzip
import json
import random
import re

import msgspec
import zstandard

from otel_toolcheck.otlp.compression import ENCODINGS, decompress
from otel_toolcheck.otlp.decode import DecodeError, TooLargeError, decode_logs, decode_traces
from otel_toolcheck.otlp.limits import MAX_TIME_NS
from otel_toolcheck.otlp.records import LogEvent, Span
from tests.otlp.samples import TRACE, as_json, as_protobuf, jaeger_trace, log_request, prefixed, read, request

_CONTEXT = {"trace_id": f"0x{TRACE}", "span_id": "0x00000000000000a1", "trace_state": "['{key=a, value=b}']"}
_TIME = "2026-09-01T00:00:00.000001Z"
_CONSOLE_SPAN = {
    "name": "chat",
    "context": _CONTEXT,
    "kind": "SpanKind.CLIENT",
    "parent_id": None,
    "start_time": _TIME,
    "end_time": _TIME,
    "status": {"status_code": "OK"},
    "attributes": {"a": [1]},
    "events": [{"name": "e", "timestamp": _TIME, "attributes": {}}],
    "links": [{"context": _CONTEXT, "attributes": {}}],
    "resource": {"attributes": {"service.name": "shop"}},
}
_CONSOLE_LOG = _CONTEXT | {"body": {}, "observed_timestamp": _TIME, "attributes": {"event.name": "gen_ai.choice"}}
JSON_SEEDS = [as_json(d) for d in (request(), log_request(), {"data": [jaeger_trace()]}, _CONSOLE_SPAN, _CONSOLE_LOG)]
SEEDS = [
    *JSON_SEEDS,
    b"\n".join(JSON_SEEDS[1:]),
    as_json([log_request(), _CONSOLE_LOG], indent=1),
    JSON_SEEDS[4].decode().encode("utf-16"),
    as_protobuf(request()),
    as_protobuf(log_request()),
    prefixed([as_protobuf(request()), zstandard.compress(JSON_SEEDS[1])]),
    gzip.compress(JSON_SEEDS[4], mtime=0),
]
AWKWARD = [
    *(None, True, 0, -1, 1.5, 2**31, 2**63, 2**64, 10**300, 1e300, float("nan"), float("inf")),
    *("", "0", "-5", "²", "٣", "NaN", "sNaN", "1e999", "9" * 5000, "\ud800", "\0", "0001-01-01T00:00+23:00", "A" * 22),
    *([], {}, [[]], [None], [{}], {"\udc00": 1}, {"key": "otel.status_code", "value": {"\ud800": []}}),
]


def mutated_json(data, seed):
    """The document with one value replaced or removed, or None if it is not JSON."""
    try:
        root = [json.loads(data)]
        chance, places, pending = random.Random(seed), [], [root]
        while pending:
            parent = pending.pop()
            for key in list(parent) if isinstance(parent, dict) else range(len(parent)):
                places.append((parent, key))
                pending += [parent[key]] if isinstance(parent[key], dict | list) else []
        parent, key = chance.choice(places)
        if parent is not root and chance.random() < 0.1:
            del parent[key]
        else:
            parent[key] = chance.choice(AWKWARD)
        return as_json(root[0])
    except (ValueError, RecursionError):
        return None


def check(data):
    """Nothing but the stated errors is raised, and every record can be stored. Returns the file's records."""
    for name in ENCODINGS:
        with contextlib.suppress(DecodeError, TooLargeError):
            assert len(decompress(data, name, 10_000)) <= 10_000
    for decode in (decode_traces, decode_logs):
        for encoding in ("protobuf", "json"):
            with contextlib.suppress(DecodeError):
                decoded = decode(data, encoding, max_parts=45)  # few enough that parts are counted
                decoded.reason.encode()
                check_records(decoded.spans, decoded.logs)
    spans, logs, _ = read(data)
    check_records(spans, logs)
    return spans, logs


def check_records(spans, logs):
    assert msgspec.json.decode(msgspec.json.encode(spans), type=list[Span]) == spans
    assert msgspec.json.decode(msgspec.json.encode(logs), type=list[LogEvent]) == logs
    for record in spans + logs:
        assert re.fullmatch("[0-9a-f]{32} [0-9a-f]{16}", f"{record.trace_id} {record.span_id}")
    times = [log.time_ns for log in logs]
    for span in spans:
        times += [span.start_ns, span.end_ns, *(event.time_ns for event in span.events)]
        assert re.fullmatch("[0-9a-f]{16}", span.parent_span_id or "0" * 16)
        assert all(-(2**31) <= number < 2**31 for number in (span.kind, span.status_code))
        assert all(
            0 <= n < 2**32 for n in (span.flags, span.dropped_attributes, span.dropped_events, span.dropped_links)
        )
    assert all(0 <= time <= MAX_TIME_NS for time in times)
