"""Spans for formats that list a run's steps without ids or times, so that the store reads them like any other run."""

import hashlib
from typing import Any

from otel_toolcheck import names
from otel_toolcheck.messages.values import canonical
from otel_toolcheck.otlp.records import Attributes, Span
from otel_toolcheck.otlp.values import checked_time

SCOPE = "toolcheck.untimed"
# The made-up time between steps, which only keeps their order.
TICK_NS = 1000


def content_id(content: str) -> str:
    """A trace id made from the content, so that importing twice changes nothing."""
    return hashlib.blake2b(content.encode(), digest_size=16).hexdigest()


def run_spans(
    trace_id: str, start_ns: int, run: Attributes, steps: list[Attributes], service: str | None
) -> list[Span]:
    """A root span with the attributes `run`, and a child for each step. Attributes that are None are left out."""
    spans = []
    for number, step in enumerate([{"gen_ai.operation.name": "invoke_agent", names.KIND: "run", **run}, *steps]):
        start = start_ns + number * TICK_NS
        spans.append(
            Span(
                trace_id,
                f"{number + 1:016x}",
                f"{1:016x}" if number else None,
                step["gen_ai.operation.name"],
                start_ns=start,
                end_ns=checked_time(start + (0 if number else len(steps) * TICK_NS)),
                attributes={key: value for key, value in step.items() if value is not None},
                resource={"service.name": service} if service else {},
                scope_name=SCOPE,
            )
        )
    return spans


def as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else canonical(value)
