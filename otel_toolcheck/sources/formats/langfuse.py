"""Langfuse's observations: alone, as its API and blob exports give them, or with their trace."""

from collections.abc import Collection
from typing import Any

from otel_toolcheck import names
from otel_toolcheck.dialects.platforms import LANGFUSE, user_metadata
from otel_toolcheck.messages.values import mapping
from otel_toolcheck.otlp.limits import DecodeError
from otel_toolcheck.otlp.records import STATUS_ERROR, Attributes, Span
from otel_toolcheck.otlp.values import Decoded, plain
from otel_toolcheck.sources.formats import Format
from otel_toolcheck.sources.spellings import Fields, field, fields_of, flattened, identified, time_ns, words
from otel_toolcheck.sources.transcripts import as_text

# Version 2 of the API cuts metadata values to this length, unless it is asked for them by key.
_CUT_LENGTH = 200
_CUT_BY_SDK = "<truncated due to size exceeding limit>"
_ORIGINALS = ("attributes", "resourceAttributes", "scope")
_LABELS = {"sessionid": "session.id", "userid": "user.id", "release": "langfuse.release", "version": "langfuse.version"}
_OWN_FIELDS = ("parentobservationid", "projectid", "level", "usagedetails")


def _is_observation(document: Any) -> bool:
    keys = fields_of(document).keys()
    return keys >= {"id", "traceid", "type", "starttime"} and not keys.isdisjoint(_OWN_FIELDS)


def _observations(document: Any) -> list[Any]:
    """A trace's. A download has them twice, and those inside `trace` have no content."""
    if isinstance(document, dict):
        for listed in (document.get("observations"), mapping(document.get("trace")).get("observations")):
            if isinstance(listed, list) and any(map(_is_observation, listed)):
                return listed
    return []


def _add(document: Any, decoded: Decoded) -> None:
    if not (observations := _observations(document)):
        decoded.spans.append(span_of(document))
        return
    trace = fields_of(mapping(document.get("trace")) or document)
    labels = _labels(trace) | user_metadata(_metadata(trace, ()))
    spans = []
    for observation in observations:
        try:
            spans.append(span := span_of(observation))
            span.attributes = labels | span.attributes
        except DecodeError as error:
            decoded.reject(error)
    roots = [span for span in spans if span.parent_span_id is None]
    # Before it used OpenTelemetry, the SDK made no observation for the trace itself.
    if len(roots) > 1 and trace.get("id") and len(spans) == len(observations):
        root = identified(trace["id"], f"t-{trace['id']}", None)
        root.name, root.resource = words(trace.get("name")), roots[0].resource
        root.start_ns, root.end_ns = min(span.start_ns for span in spans), max(span.end_ns for span in spans)
        root.attributes |= labels | {LANGFUSE.kind: "span"}
        for span in roots:
            span.parent_span_id = root.span_id
        spans.append(root)
    decoded.spans += spans


def span_of(observation: Any, expanded: Collection[str] = ()) -> Span:
    """`expanded` names the metadata keys that are known to be whole. Raises DecodeError."""
    fields = fields_of(observation)
    span = identified(fields.get("traceid"), fields.get("id"), fields.get("parentobservationid"))
    span.name = words(fields.get("name"))
    span.start_ns = time_ns(fields.get("starttime"))
    span.end_ns = time_ns(field(fields, "endtime", "starttime"))
    if fields.get("level") == "ERROR":
        span.status_code, span.status_message = STATUS_ERROR, words(fields.get("statusmessage"))
    metadata = _metadata(fields, expanded)
    if isinstance(kept := metadata.get("attributes"), str) and kept.endswith(names.CUT):
        span.dropped_attributes = 1
    attributes, span.resource, scope = (_take(metadata, key) for key in _ORIGINALS)
    span.scope_name, span.scope_version = words(scope.get("name")), words(scope.get("version"))
    if (environment := words(fields.get("environment"))) not in ("", "default"):
        span.resource.setdefault("deployment.environment.name", environment)
    record = {
        LANGFUSE.kind: words(fields.get("type")).lower(),
        LANGFUSE.input: _content(fields.get("input")),
        LANGFUSE.output: _content(fields.get("output")),
        LANGFUSE.model: field(fields, "model", "providedmodelname"),
        LANGFUSE.usage: mapping(field(fields, "usagedetails", "usage")) or None,
        LANGFUSE.parameters: mapping(fields.get("modelparameters")) or None,
        LANGFUSE.metadata: metadata or None,
    }
    span.attributes |= user_metadata(metadata) | _labels(fields) | attributes
    span.attributes |= {key: as_text(plain(value)) for key, value in record.items() if value is not None}
    return span


def cut_keys(metadata: Any) -> list[str]:
    """The keys whose values look cut by the API."""
    return [
        key
        for key, value in mapping(metadata).items()
        if isinstance(value, str) and _CUT_LENGTH in (len(value), len(value.removesuffix("...")))
    ]


def _metadata(fields: Fields, expanded: Collection[str]) -> Attributes:
    metadata: Attributes = plain(mapping(fields.get("metadata")), -2)
    for key in cut_keys(metadata):
        if key not in expanded:
            metadata[key] += names.CUT
    return metadata


def _take(metadata: Attributes, name: str) -> Attributes:
    """Remove and return one part of the original span. It is an object, or keys such as scope.name."""
    dotted = {key.removeprefix(f"{name}."): metadata.pop(key) for key in [*metadata] if key.startswith(f"{name}.")}
    part = mapping(metadata.pop(name, None)) | dotted
    return part if any("." in key for key in part) else dict(flattened(part))


def _labels(fields: Fields) -> Attributes:
    return {label: value for key, label in _LABELS.items() if (value := words(fields.get(key)))}


def _content(value: Any) -> Any:
    return None if value in ("", "null", _CUT_BY_SDK, f'"{_CUT_BY_SDK}"') else value


FORMAT = Format("Langfuse", lambda found: _is_observation(found) or bool(_observations(found)), _add, wrapped=True)
