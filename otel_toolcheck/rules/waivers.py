"""Waivers: failures that somebody has looked at and accepted, and the lines of YAML that declare one."""

import json
import re
import uuid
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from otel_toolcheck import times
from otel_toolcheck.rules.documents import Strict
from otel_toolcheck.rules.fields import Name
from otel_toolcheck.rules.patterns import like
from otel_toolcheck.text import shorten

_RUN_ID = re.compile(r"[0-9a-f]{8,32}(-[0-9a-f]{1,16})?")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def _run_id(given: object) -> object:
    if not isinstance(given, str | int):
        return given
    text = str(given).strip().lower().removeprefix("0x")
    if _UUID.fullmatch(text):
        return uuid.UUID(text).hex
    if not _RUN_ID.fullmatch(text):
        raise ValueError(
            f"{shorten(str(given), 60)!r} is not the id of a run; "
            "give at least 8 digits of one, as `toolcheck runs` prints them"
        )
    return text


def _until(given: object) -> str:
    text = given.isoformat() if isinstance(given, date) else str(given)
    try:
        _end_of(text)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{shorten(text, 60)!r} is not a date; write it like 2027-01-31 or 2027-01-31T14:00:00Z"
        ) from None
    return text


def _end_of(until: str) -> datetime:
    try:
        return datetime.combine(date.fromisoformat(until), time.max)
    except ValueError:
        return times.parse_time(datetime.fromisoformat(until), "until")


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


class Waiver(Strict):
    """Failures that are listed as waived, and fail no gate. Every key that is given must match."""

    contract: Name | None = Field(default=None, description="A contract's name, or health. Default: any.")
    run: Annotated[str, BeforeValidator(_run_id, json_schema_input_type=str | float)] | None = Field(
        default=None, description="A run's id, whole or short."
    )
    cause: Annotated[Name, AfterValidator(_not_blank)] | None = Field(
        default=None, description="A finding's cause. * stands for any text, and \\* for a star."
    )
    reason: Annotated[Name, AfterValidator(_not_blank)] = Field(description="Why these failures are accepted.")
    until: Annotated[str, BeforeValidator(_until)] | None = Field(
        default=None, description="The last day (UTC), or the time, on which it holds. Default: it never expires."
    )
    _place: str = PrivateAttr(default="")

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if self.run is None and self.cause is None:
            raise ValueError("a waiver needs a run or a cause; for every failure of a contract, write cause: '*'")
        return self

    @property
    def place(self) -> str:
        """Where it was written, like "waivers.yaml:4:5"."""
        return self._place

    def written_at(self, place: str) -> Self:
        placed = self.model_copy()
        placed._place = place
        return placed

    @property
    def is_expired(self) -> bool:
        return self.until is not None and _end_of(self.until) < times.now()

    @property
    def cause_pattern(self) -> str | None:
        """`cause`, for SQL's LIKE."""
        return self.cause and "*".join(map(like, self.cause.split("\\*")))


def in_force(waivers: Iterable[Waiver]) -> list[Waiver]:
    """Those that have not expired by now."""
    return [waiver for waiver in waivers if not waiver.is_expired]


def waiver_lines(contract: str, cause: str, runs: Sequence[str] = ()) -> str:
    """A contract file that waives exactly this cause: in these runs, or with none, in every run."""
    lines, literal = ["waivers:"], cause.replace("*", "\\*")
    for run in runs or [""]:
        lines.append(f"  - contract: {_quoted(contract)}")
        lines += [f"    run: {_quoted(run)}"] if run else []
        lines += [f"    cause: {_quoted(literal)}", "    reason: say why this is accepted"]
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    """As YAML on one line. What cannot be seen is escaped, since a browser or an editor may change it."""
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in quoted)
