"""A span's attributes as they were sent, from what Phoenix gives back."""

from otel_toolcheck.otlp.records import Span


def restore(span: Span, kind: str) -> None:
    """`kind` is Phoenix's column `span_kind`."""
    attributes = span.attributes
    if kind and kind != "UNKNOWN":
        attributes.setdefault("openinference.span.kind", kind)
