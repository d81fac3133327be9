"""Truncating large values in a span's facts. Each cut is marked for the rules, and `spans` keeps the whole value."""

import re
from typing import Any

import msgspec

from otel_toolcheck.dialects.facts import Facts, Request
from otel_toolcheck.messages.values import canonical
from otel_toolcheck.names import CUT

# Facts that are shorter than this, as JSON, have nothing to cut.
SMALL_BYTES = 16 << 10
_LONGEST_VALUE = 1 << 20
_KEPT_OF_TEXT = 64 << 10
_KEPT_OF_BINARY = 128
_BINARY = re.compile(r"(data:[^,]{0,100},)?[A-Za-z0-9+/_-]+={0,2}")


def abridge(facts: Facts) -> None:
    """Cut images and other base64 data, and any value past 1 MiB."""
    if facts.resumes and len(facts.input or "") > SMALL_BYTES:
        facts.input = None  # the run's first model call has the question, and every later one would repeat it
    facts.input, facts.output = _text(facts.input), _text(facts.output)
    facts.said = facts.said and [*map(_text, facts.said)]
    calls: list[Facts | Request] = [facts, *(facts.requests or ())]
    for call in calls:
        call.result = _json(call.result)
        if (args := _json(call.args)) != call.args:
            call.args, call.args_state = (None, "missing") if args == canonical(CUT) else (args, "partial")
    for answer in [*(facts.answers or ()), *(facts.late_answers or ())]:
        answer.result = _json(answer.result)


def _text(text: str | None) -> str | None:
    return text[:_KEPT_OF_TEXT] + CUT if text and len(text) > _LONGEST_VALUE else text


def _json(written: str | None) -> str | None:
    if written is None or len(written) <= SMALL_BYTES:
        return written
    for longest_text in (_LONGEST_VALUE, _KEPT_OF_TEXT):
        try:
            shorter = canonical(_with_strings_cut(msgspec.json.decode(written), longest_text))
        except (ValueError, RecursionError):
            shorter = written
        if len(shorter) <= _LONGEST_VALUE:
            return shorter if CUT in shorter else written
    return canonical(CUT)


def _with_strings_cut(value: Any, longest_text: int) -> Any:
    if isinstance(value, dict):
        return {key: _with_strings_cut(item, longest_text) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_strings_cut(item, longest_text) for item in value]
    if not isinstance(value, str) or len(value) <= SMALL_BYTES:
        return value
    if _BINARY.fullmatch(value):
        return value[:_KEPT_OF_BINARY] + CUT
    return value[:_KEPT_OF_TEXT] + CUT if len(value) > longest_text else value
