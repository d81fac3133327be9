"""Times and durations as people write them. A time is UTC with no zone attached, as the store keeps it."""

import re
from datetime import UTC, datetime, timedelta

from otel_toolcheck.errors import ToolcheckError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*([smhdw])\s*")
_DURATION = re.compile(f"(?:{_PART.pattern})+")


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def from_ns(ns: int) -> datetime:
    """A time from nanoseconds since 1970, kept within the range that a span can have."""
    return datetime(1970, 1, 1) + timedelta(microseconds=min(max(ns, 0), 2**63 - 1) // 1000)  # noqa: DTZ001


def to_ns(time: datetime) -> int:
    return (time - from_ns(0)) // timedelta(microseconds=1) * 1000


def parse_duration(text: str, place: str) -> timedelta:
    """Read "90s" or "1h30m". `place` names the flag or key, for the error."""
    if not _DURATION.fullmatch(text.strip()):
        raise ToolcheckError(f"{place}: {text!r} is not a duration; write it like 90s, 15m, 2h, 7d or 1w")
    try:
        return timedelta(seconds=sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text)))
    except OverflowError:
        raise ToolcheckError(f"{place}: {text!r} is too long a time") from None


def parse_time(value: str | datetime, place: str) -> datetime:
    """Read ISO 8601 (UTC unless it names a zone), "now", or a duration, which means that long ago."""
    if isinstance(value, str):
        text = value.strip().removesuffix("ago").strip()
        try:
            if text == "now":
                return now()
            if _DURATION.fullmatch(text):
                return now() - parse_duration(text, place)
            value = datetime.fromisoformat(text)
        except (ValueError, OverflowError):
            raise ToolcheckError(
                f"{place}: {value!r} is not a time; write it like 2026-09-01, 2026-09-01T14:00:00Z or 2h"
            ) from None
    return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value


def iso(time: datetime) -> str:
    return f"{time.isoformat()}Z"
