"""Finding the records in a document that only wraps them, such as an API's reply or a session."""

from collections.abc import Iterator
from typing import Any

from otel_toolcheck.messages.values import mapping
from otel_toolcheck.sources.formats import FORMATS, Format
from otel_toolcheck.sources.spellings import fields_of

_DEEPEST = 6
_WRAPPED = tuple(known for known in FORMATS if known.wrapped)
# What a wrapper may say for all the spans in it.
_SHARED = ("traceid", "sessionid", "servicename", "resource", "scope")
# CloudWatch keeps each record as JSON text.
_AS_TEXT = ("message", "@message")


def records_in(document: Any, shared: dict[str, Any], depth: int = 0) -> Iterator[tuple[Format | None, Any]]:
    """Each record with its format. The format is None for an item in no format that is listed among records."""
    if depth > _DEEPEST or not isinstance(document, dict | list):
        return
    if isinstance(document, list):
        if document and all(isinstance(item, dict) and item.keys() == {"field", "value"} for item in document):
            yield from records_in({str(item["field"]): item["value"] for item in document}, shared, depth + 1)
            return
        found = [[*records_in(item, shared, depth + 1)] for item in document]
        if any(found):
            for item, records in zip(document, found, strict=True):
                yield from records or ([] if _is_empty_wrapper(item) else [(None, item)])
        return
    own = fields_of(document)
    record = {key: value for key, value in shared.items() if key not in own} | document
    if known := next((known for known in _WRAPPED if known.matches(record)), None):
        yield known, record
        return
    shared = shared | {key: own[key] for key in _SHARED if own.get(key)}
    for key, value in document.items():
        yield from records_in(mapping(value) if key in _AS_TEXT else value, shared, depth + 1)


def _is_empty_wrapper(item: Any) -> bool:
    return item == [] or (isinstance(item, dict) and item.get("spans") == [])


def is_empty_reply(document: Any) -> bool:
    """Whether it is the last page of an API's reply, or a dump with no span in it."""
    return isinstance(document, dict) and any(document.get(key) == [] for key in ("data", "spans", "runs"))
