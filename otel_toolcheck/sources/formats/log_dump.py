"""One log record as a flat JSON object, as CloudWatch and the console exporter write it."""

from typing import Any

from otel_toolcheck.messages.values import canonical, mapping, sequence
from otel_toolcheck.otlp.decode import genai_event_name
from otel_toolcheck.otlp.records import Attributes, LogEvent
from otel_toolcheck.otlp.values import SPAN_ID_DIGITS, TRACE_ID_DIGITS, Decoded, plain
from otel_toolcheck.sources.formats import Format
from otel_toolcheck.sources.spellings import Fields, attributes_of, field, fields_of, otel_id, time_ns

_TIME = ("timeunixnano", "timestamp", "observedtimeunixnano", "observedtimestamp")


def _matches(document: Any) -> bool:
    keys = fields_of(document).keys()
    return keys >= {"body", "spanid"} and not keys.isdisjoint(_TIME)


def add_log_record(document: Any, decoded: Decoded) -> None:
    fields = fields_of(document)
    trace_id = otel_id(fields.get("traceid"), TRACE_ID_DIGITS)[0]
    span_id = otel_id(fields.get("spanid"), SPAN_ID_DIGITS)[0]
    events = events_of(fields, trace_id, span_id) if trace_id and span_id else []
    decoded.logs += events
    decoded.ignored += not events


def events_of(fields: Fields, trace_id: str, span_id: str) -> list[LogEvent]:
    """The record as a GenAI event of that span, or nothing if it is none."""
    attributes, body = attributes_of(fields.get("attributes")), plain(fields["body"])
    name = genai_event_name(plain(fields.get("eventname")), attributes)
    if not name and (content := _moved_content(mapping(body))):
        name, body = "gen_ai.content.cloudwatch", content
    time = next(filter(None, (field(fields, key) for key in _TIME)), 0)
    return [LogEvent(trace_id, span_id, name, time_ns(time), body, attributes)] if name else []


def _moved_content(body: dict[str, Any]) -> Attributes:
    """What AWS's distribution took out of a Strands span's events, under the conventions' names.

    It sorts a history's messages by role, so a history is restored only if it has no reply yet.
    """
    given, returned = (
        [(mapping(item).get("role"), mapping(mapping(item).get("content"))) for item in listed or ()]
        for listed in (sequence(mapping(body.get(side)).get("messages")) for side in ("input", "output"))
    )
    content: Attributes = {}
    replies = [event for _, event in returned if "message" in event]
    match given:
        case [("tool", {"content": arguments, "id": _})]:
            content["gen_ai.tool.call.arguments"] = arguments
            return content | ({"gen_ai.tool.call.result": replies[-1]["message"]} if replies else {})
    if len(replies) == len(returned) and given and all("content" in event for _, event in given):
        content["gen_ai.input.messages"] = canonical([_message(role, event["content"]) for role, event in given])
    if replies:
        content["gen_ai.output.messages"] = canonical([_message("assistant", replies[-1]["message"])])
    return content


def _message(role: Any, content: Any) -> dict[str, Any]:
    return {"role": role, "content": sequence(content) or content}


FORMAT = Format("log record", _matches, add_log_record, wrapped=True)
