"""instrument()'s arguments and the environment, checked and merged."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opentelemetry.sdk.trace import SpanProcessor

from otel_toolcheck.capture.launch import REDIRECT, VARIABLE
from otel_toolcheck.capture.logs import warn_once
from otel_toolcheck.capture.values import LEVELS, Mask
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.store.exporter import lands_by_default
from otel_toolcheck.store.paths import StorePath, store_path
from otel_toolcheck.store.quota import Quota

_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CONTENT_ON_SPANS = ("span_only", "span_and_event", "true")
_NO_CONTENT_ON_SPANS = ("no_content", "event_only", "false")


@dataclass(frozen=True)
class Settings:
    db: Path | None
    endpoint: str | None
    service: str | None
    level: str
    mask: Mask | None
    sample: float
    land: bool
    quota: Quota
    tracer_provider: Any
    processors: tuple[SpanProcessor, ...]
    results: tuple[str, ...]
    questions: bool


def resolve(
    db: StorePath | None,
    endpoint: str | None,
    service: str | None,
    capture: str | None,
    mask: Mask | None,
    sample: float | None,
    land: bool | None,
    quota: Quota,
    tracer_provider: Any,
    processors: Sequence[SpanProcessor],
    results: str | Sequence[str] | None,
    questions: bool | None,
) -> Settings:
    if db and "://" in str(db):
        raise ToolcheckError(f"db={str(db)!r} is a URL: pass it as endpoint=")
    if mask is not None and not callable(mask):
        raise ToolcheckError("mask must be a function of a key and a value")
    if os.environ.get(VARIABLE) == REDIRECT:
        db = endpoint = None
    if not db and not endpoint:
        endpoint = os.environ.get("TOOLCHECK_ENDPOINT")
    return Settings(
        store_path(db) if db or not endpoint else None,
        endpoint or None,
        service,
        level(capture or os.environ.get("TOOLCHECK_CAPTURE") or None),
        mask,
        _share(os.environ.get("TOOLCHECK_SAMPLE") or 1 if sample is None else sample),
        lands_by_default() if land is None else land,
        quota,
        tracer_provider,
        tuple(processors),
        *_beyond_level(_tool_patterns(results), _questions(questions)),
    )


def level(asked: str | None) -> str:
    """The capture level. If OpenTelemetry's content variable is set too, the one that records less wins."""
    if asked is not None and asked not in LEVELS:
        raise ToolcheckError(f"capture is {asked!r}: it must be names, args or all")
    standard = os.environ.get(_CONTENT, "").strip().lower()
    if not standard:
        return asked or "args"
    if standard in _CONTENT_ON_SPANS:
        return asked or "all"
    if standard not in _NO_CONTENT_ON_SPANS:
        warn_once("content", "%s is %r, which is taken as NO_CONTENT", _CONTENT, standard)
    return "names"


def is_switched_off() -> bool:
    return os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"


def flushes_on_sigterm(asked: bool | None) -> bool:
    if asked is not None:
        return bool(asked)
    return os.environ.get("TOOLCHECK_FLUSH_ON_SIGTERM", "").strip().lower() in ("1", "true", "yes", "on")


def _beyond_level(results: tuple[str, ...], questions: bool) -> tuple[tuple[str, ...], bool]:
    """Results and questions are content, which OpenTelemetry's variable can forbid."""
    if (results or questions) and level("all") == "names":
        warn_once("no_content", "%s forbids content, so results and questions are not recorded", _CONTENT)
        return (), False
    return results, questions


def _tool_patterns(given: str | Sequence[str] | None) -> tuple[str, ...]:
    if given is None:
        given = os.environ.get("TOOLCHECK_RESULTS", "")
    if isinstance(given, str):
        given = given.replace(",", " ").split()
    if not isinstance(given, Collection) or not all(isinstance(pattern, str) for pattern in given):
        raise ToolcheckError(f'results is {given!r}: it must list names of tools, such as ["verify_*"] or ["*"]')
    return tuple(given)


def _questions(given: bool | None) -> bool:
    written = os.environ.get("TOOLCHECK_QUESTIONS") or "false" if given is None else str(given)
    if (word := written.strip().lower()) not in ("true", "1", "false", "0"):
        raise ToolcheckError(f"questions is {written!r}: it must be true or false")
    return word in ("true", "1")


def _share(given: Any) -> float:
    try:
        if 0 <= (share := float(given)) <= 1:
            return share
    except (TypeError, ValueError):
        pass
    raise ToolcheckError(f"sample is {given!r}: it must be a number from 0 to 1")
