"""One span and one log event with every field set, written out in each encoding, and the records that they mean."""

import base64
import copy
import io
import json
import re

from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_toolcheck.otlp.records import Event, Link, LogEvent, Span
from otel_toolcheck.sources.files import read_batches
from otel_toolcheck.sources.source import ReadReport

TRACE = "5b8efff798038103d269b633813fc60c"
START = 1_788_220_800_000_000_001

VALUES = [
    ({"stringValue": 'café {"a": [1]} 🙂\x00\n'}, 'café {"a": [1]} 🙂\x00\n'),
    ({"stringValue": ""}, ""),
    ({"intValue": "9223372036854775807"}, 2**63 - 1),
    ({"intValue": "0"}, 0),
    ({"boolValue": False}, False),
    ({"doubleValue": 0.1}, 0.1),
    ({"doubleValue": "NaN"}, "NaN"),
    ({"doubleValue": "-Infinity"}, "-Infinity"),
    ({"bytesValue": "AP8="}, "AP8="),
    ({}, None),
    ({"arrayValue": {}}, []),
    ({"arrayValue": {"values": [{"intValue": "1"}, {"stringValue": ""}, {}]}}, [1, "", None]),
    ({"kvlistValue": {"values": [{"key": "snake_key", "value": {"kvlistValue": {}}}]}}, {"snake_key": {}}),
]
PAIRS = [{"key": f"k{number}", "value": written} for number, (written, _) in enumerate(VALUES)]
ATTRIBUTES = {f"k{number}": meant for number, (_, meant) in enumerate(VALUES)}


def text_pair(key, text):
    return [{"key": key, "value": {"stringValue": text}}]


def written_span(number=1, **changes):
    return {
        "traceId": TRACE,
        "spanId": f"abcdef{number:010x}",
        "parentSpanId": "eee19b7ec3c1b173",
        "traceState": "a=b",
        "flags": 769,
        "name": "chat",
        "kind": 3,
        "startTimeUnixNano": str(START),
        "endTimeUnixNano": str(START + 2),
        "attributes": PAIRS,
        "droppedAttributesCount": 4,
        "events": [
            {
                "name": "e",
                "timeUnixNano": str(START + 1),
                "attributes": text_pair("e", "v"),
                "droppedAttributesCount": 7,
            }
        ],
        "droppedEventsCount": 5,
        "links": [
            {
                "traceId": "ab" * 16,
                "spanId": "cd" * 8,
                "traceState": "c=d",
                "attributes": text_pair("l", "v"),
                "droppedAttributesCount": 8,
                "flags": 1,
            }
        ],
        "droppedLinksCount": 6,
        "status": {"code": 2, "message": "boom"},
    } | changes


def request(*spans):
    scope = {"name": "lib", "version": "1.0", "attributes": text_pair("s", "v")}
    group = {"scope": scope, "schemaUrl": "scope-url", "spans": list(spans or [written_span()])}
    resource = {"attributes": text_pair("service.name", "shop")}
    return copy.deepcopy(
        {"resourceSpans": [{"resource": resource, "schemaUrl": "resource-url", "scopeSpans": [group]}]}
    )


def meant_span(number=1):
    return Span(
        trace_id=TRACE,
        span_id=f"abcdef{number:010x}",
        parent_span_id="eee19b7ec3c1b173",
        name="chat",
        kind=3,
        start_ns=START,
        end_ns=START + 2,
        status_code=2,
        status_message="boom",
        attributes=ATTRIBUTES,
        events=[Event("e", START + 1, {"e": "v"}, 7)],
        links=[Link("ab" * 16, "cd" * 8, "c=d", {"l": "v"}, 8, 1)],
        resource={"service.name": "shop"},
        resource_schema_url="resource-url",
        scope_name="lib",
        scope_version="1.0",
        scope_attributes={"s": "v"},
        scope_schema_url="scope-url",
        trace_state="a=b",
        flags=769,
        dropped_attributes=4,
        dropped_events=5,
        dropped_links=6,
    )


def written_log(**changes):
    return {
        "traceId": TRACE,
        "spanId": "abcdef0000000001",
        "eventName": "gen_ai.choice",
        "observedTimeUnixNano": str(START),
        "severityNumber": 9,
        "body": {"kvlistValue": {"values": PAIRS}},
    } | changes


def log_request(*records):
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": list(records or [written_log()])}]}]}


MEANT_LOG = LogEvent(TRACE, "abcdef0000000001", "gen_ai.choice", START, ATTRIBUTES)


def as_json(document, **options):
    return json.dumps(document, **options).encode()


def as_message(document):
    """By protobuf's own JSON reader, which wants ids in base64."""
    text = re.sub(
        r'(Id": ")([0-9a-f]+)"',
        lambda found: f'{found[1]}{base64.b64encode(bytes.fromhex(found[2])).decode()}"',
        json.dumps(document),
    )
    message = ExportLogsServiceRequest() if "resourceLogs" in document else ExportTraceServiceRequest()
    return json_format.Parse(text, message, max_recursion_depth=1000)


def as_protobuf(document):
    return as_message(document).SerializeToString()


def prefixed(messages):
    return b"".join(len(message).to_bytes(4) + message for message in messages)


def read(data):
    """The spans, log events and problems of a file named f."""
    report = ReadReport("f")
    batches = list(read_batches(io.BytesIO(data), report))
    return [s for b in batches for s in b.spans], [log for b in batches for log in b.logs], report.problems.first


MICROSECOND = 1_788_220_800_000_001


def tags(**values):
    kinds = {str: "string", bool: "bool", int: "int64"}
    return [{"key": k.replace("__", "."), "type": kinds[type(v)], "value": v} for k, v in values.items()]


def jaeger_trace(**changes):
    span = {
        "traceID": "b" * 15,
        "spanID": "a1",
        "operationName": "chat",
        "references": [
            {"refType": "FOLLOWS_FROM", "traceID": TRACE, "spanID": "c" * 16},
            {"refType": "CHILD_OF", "traceID": "b" * 15, "spanID": "d" * 16},
        ],
        "startTime": MICROSECOND,
        "duration": 5,
        "tags": [
            *tags(span__kind="client", error=True, otel__status_description="boom", otel__scope__name="lib", n=1),
            *tags(otel__dropped_attributes_count=3),
            {"key": "big", "type": "int64", "value": "9007199254740993"},
        ],
        "logs": [{"timestamp": MICROSECOND, "fields": tags(event="exception", exception__type="Oops")}],
        "processID": "p1",
        "warnings": None,
    }
    processes = {"p1": {"serviceName": "shop", "tags": tags(host="h")}}
    return {"traceID": "b" * 15, "spans": [span | changes], "processes": processes}
