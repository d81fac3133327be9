"""Settings kept in the store, so that every process that lands or checks it reads spans the same way."""

from collections.abc import Iterable
from datetime import datetime, timedelta

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.times import parse_duration

# Those that a user may change, with their defaults.
DEFAULTS = {
    "intent_attribute": "",
    "conversation_attribute": "",
    "final_tools": "",
    "conversation_idle": "30m",
    "sql_timeout": "30s",
    "mask_secrets": "false",
}
# Internal. Absent until a trace is forgotten, "pending" while its bytes may be on the disk, and then "done".
ERASURE = "erasure"
# Internal. Absent until runs are pruned, and then the time at which the newest of them ended.
PRUNED_UNTIL = "pruned_until"
# Internal. Absent until runs are erased, and then a JSON list of periods that hold them all, in order.
_ERASED_PERIODS = "erased_periods"
_MOST_PERIODS = 200  # each call that a limit counts is compared with each

Period = tuple[datetime, datetime]


def read(connection: Connection) -> dict[str, str]:
    return DEFAULTS | dict(connection.execute("SELECT key, value FROM settings").fetchall())


def parse_changes(changes: list[str]) -> dict[str, str]:
    """Read KEY=VALUE pairs. An empty value stands for the default."""
    wanted = {}
    for change in changes:
        key, is_pair, value = (part.strip() for part in change.partition("="))
        if key not in DEFAULTS or not is_pair:
            raise ToolcheckError(f"{change!r} is not KEY=VALUE with one of these keys: {', '.join(DEFAULTS)}")
        wanted[key] = value or DEFAULTS[key]
    validate(wanted)
    return wanted


def validate(values: dict[str, str], prefix: str = "") -> None:
    """Raises ToolcheckError, whose message starts with `prefix`, for a value that its key does not allow."""
    for key, parse in (("conversation_idle", parse_duration), ("sql_timeout", parse_timeout)):
        if key in values:
            parse(values[key], prefix + key)
    if values.get("mask_secrets", "false") not in ("true", "false"):
        raise ToolcheckError(f"{prefix}mask_secrets: {values['mask_secrets']!r} is neither true nor false")


def parse_timeout(text: str, place: str) -> timedelta:
    if not (limit := parse_duration(text, place)):
        raise ToolcheckError(f"{place}: {text!r} leaves a query no time; write it like 30s or 5m")
    return limit


def put(connection: Connection, key: str, value: str) -> None:
    connection.execute(
        """MERGE INTO settings USING (SELECT $key AS key, $value AS value) USING (key)
        WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT""",
        {"key": key, "value": value},
    )


def sql_timeout(connection: Connection) -> timedelta:
    """How long one contract's own SQL may take."""
    return parse_timeout(read(connection)["sql_timeout"], "sql_timeout")


def pruned_until(connection: Connection) -> datetime | None:
    """When the newest of the runs that were pruned ended."""
    stored = read(connection).get(PRUNED_UNTIL)
    return datetime.fromisoformat(stored) if stored else None


def note_pruned(connection: Connection, until: datetime) -> None:
    """Remember that runs are missing up to this time, so that no limit across runs counts back past it."""
    put(connection, PRUNED_UNTIL, max(until, pruned_until(connection) or until).isoformat())


def erased_periods(connection: Connection) -> list[Period]:
    return msgspec.json.decode(read(connection).get(_ERASED_PERIODS, "[]"), type=list[Period])


def note_erased(connection: Connection, periods: Iterable[Period]) -> None:
    """Remember when erased runs took place, so that no limit across runs passes on a window that held one."""
    kept, gap = sorted([*erased_periods(connection), *periods]), timedelta(minutes=1)
    while len(kept := _joined(kept, gap)) > _MOST_PERIODS:
        gap *= 2
    put(connection, _ERASED_PERIODS, msgspec.json.encode(kept).decode())


def _joined(periods: list[Period], gap: timedelta) -> list[Period]:
    """Sorted periods, with those that are at most `gap` apart made one."""
    joined: list[Period] = []
    for start, end in periods:
        if joined and start - joined[-1][1] <= gap:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def conversation_idle(connection: Connection) -> timedelta:
    """How long a conversation must be quiet to have ended."""
    return parse_duration(read(connection)["conversation_idle"], "conversation_idle")
