"""Masking the secrets in records, for a store whose setting `mask_secrets` is on."""

from msgspec.structs import replace

from otel_toolcheck.masking import mask_text, mask_value
from otel_toolcheck.otlp.records import Attributes, LogEvent, Span


def masked_span(span: Span) -> Span:
    return replace(
        span,
        name=mask_text(span.name),
        status_message=mask_text(span.status_message),
        attributes=_masked(span.attributes),
        events=[replace(event, attributes=_masked(event.attributes)) for event in span.events],
        links=[replace(link, attributes=_masked(link.attributes)) for link in span.links],
        resource=_masked(span.resource),
        scope_attributes=_masked(span.scope_attributes),
    )


def masked_log(log: LogEvent) -> LogEvent:
    return replace(log, body=mask_value(log.body), attributes=_masked(log.attributes))


def _masked(attributes: Attributes) -> Attributes:
    """A number in an attribute is a measurement, such as `time_to_first_token`."""
    return {
        key: value if isinstance(value, int | float) else mask_value(value, key) for key, value in attributes.items()
    }
