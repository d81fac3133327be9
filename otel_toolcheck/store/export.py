"""A store's spans and log events as Parquet, a folder to a day.

An export only adds files, with the rows that the folder lacks. So it can be repeated after a prune, after a crash,
or from another store, and nothing is lost or doubled.
"""

import contextlib
import glob
import json
import os
import secrets
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import duckdb
import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.sources.parquet import FORMAT_VERSION, TABLE_KEY, VERSION_KEY
from otel_toolcheck.store import settings
from otel_toolcheck.store.access import reading
from otel_toolcheck.store.inbox import sync_folder
from otel_toolcheck.store.paths import StorePath
from otel_toolcheck.store.selection import SELECTED, Selection
from otel_toolcheck.textfiles import read_text

SETTINGS_FILE = "toolcheck-settings.json"

# Small enough to write and to read in little memory, with spans that hold whole prompts.
_ROW_GROUP_ROWS = 10_000
_FILE_KIB = 40 << 10  # writing a file takes about four times its text in memory


_Time = Annotated[datetime, msgspec.Meta(tz=False)]


class _Table(NamedTuple):
    name: str
    time: str
    identity: str  # a short value that only equal rows share


_TABLES = (
    _Table("spans", "start_time", "trace_id || span_id"),
    _Table("log_events", "time", "md5((trace_id, span_id, name, time, body::VARCHAR, attributes::VARCHAR)::VARCHAR)"),
)


class SavedSettings(msgspec.Struct, omit_defaults=True):
    """What SETTINGS_FILE holds."""

    format: int
    settings: dict[str, str]
    pruned_until: _Time | None = None  # up to here, the store had lost runs before it was exported


@dataclass
class Exported:
    added: dict[str, int] = field(default_factory=dict)  # rows, by table
    known: int = 0  # rows that the folder already had
    files: int = 0


def export(db: StorePath | None, folder: Path, selection: Selection | None = None) -> Exported:
    """A selection takes the whole traces of the runs that it matches."""
    wanted, bound = "true", {}
    if selection and selection != Selection():
        wanted, bound = f"trace_id IN (SELECT trace_id FROM runs WHERE {SELECTED})", selection.parameters()
    with reading(db) as connection:
        chosen = settings.read(connection)
        # An export has one time up to which runs may be missing, for whatever reason.
        ends = [settings.pruned_until(connection), *(end for _, end in settings.erased_periods(connection))]
        pruned_until = max(filter(None, ends), default=None)
        days = [
            (table, day, rows)
            for table in _TABLES
            for day, rows in connection.execute(
                f"SELECT {table.time}::DATE AS day, count(*) FROM {table.name} WHERE {wanted} GROUP BY 1 ORDER BY 1",
                bound,
            ).fetchall()
        ]
    # Absolute, so that DuckDB takes no part of it for a URL or a home folder.
    folder = folder.expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    exported = Exported(dict.fromkeys((table.name for table in _TABLES), 0))
    with _alone_in(folder):
        _save_settings(folder, {key: chosen[key] for key in settings.DEFAULTS}, pruned_until)
        for table, day, rows in days:
            # The store is let go between days, so that others can land spans.
            with reading(db, land_first=False, files=True) as connection:
                files = _export_day(connection, table, day, folder / table.name / f"day={day}", wanted, bound)
            exported.added[table.name] += sum(files)
            exported.known += max(rows - sum(files), 0)
            exported.files += len(files)
    return exported


def _export_day(
    connection: Connection, table: _Table, day: date, folder: Path, wanted: str, bound: dict[str, Any]
) -> list[int]:
    """Returns how many rows each new file has."""
    existing = [glob.escape(str(path)) for path in sorted(folder.glob("*.parquet"))]
    on_day = f"{table.time} >= '{day}' AND {table.time} < (DATE '{day}' + 1)::TIMESTAMP_NS"
    old = f"SELECT {table.identity} AS identity FROM read_parquet($existing, hive_partitioning = false)"
    try:
        connection.execute(
            f"""CREATE OR REPLACE TEMP TABLE unexported AS
            SELECT place, sum(size) OVER (ORDER BY place ROWS UNBOUNDED PRECEDING) // {_FILE_KIB} AS file
            FROM (
                SELECT rowid AS place, size, trace_id, {table.identity if existing else "NULL"} AS identity
                FROM padded_{table.name} WHERE size > 0 AND {on_day}
            ) {f"ANTI JOIN ({old}) USING (identity)" if existing else ""}
            WHERE {wanted}""",
            bound | ({"existing": existing} if existing else {}),
        )
    except (duckdb.InvalidInputException, duckdb.BinderException, duckdb.IOException) as error:
        reason = str(error).partition("\n")[0]
        raise ToolcheckError(f"cannot tell what {folder} already holds: {reason}. Move that file away") from None
    files = connection.execute("SELECT min(place), max(place), count(*) FROM unexported GROUP BY file ORDER BY file")
    # Log events of one span and one time are told apart only by their order.
    order = "ORDER BY rowid" if table.name == "log_events" else ""
    written = []
    for first, last, rows in files.fetchall():
        folder.mkdir(parents=True, exist_ok=True)
        with _written_whole(folder / f"{time.time_ns():020d}-{secrets.token_hex(4)}.parquet") as draft:
            connection.execute(
                f"""COPY (
                    SELECT * EXCLUDE (size) FROM padded_{table.name}
                    WHERE rowid BETWEEN {first} AND {last} AND rowid IN (SELECT place FROM unexported) {order}
                ) TO $draft (
                    FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE {_ROW_GROUP_ROWS},
                    KV_METADATA {{'{VERSION_KEY}': '{FORMAT_VERSION}', '{TABLE_KEY}': '{table.name}'}})""",
                {"draft": str(draft)},
            )
        written.append(rows)
    return written


@contextlib.contextmanager
def _written_whole(path: Path) -> Iterator[Path]:
    """A hidden file to write, which takes the name `path` once it is safe on disk."""
    draft = path.with_name(".unfinished")
    draft.unlink(missing_ok=True)
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
        # The export may have made the day's and the table's folders too.
        for folder in path.parents[:3]:
            with contextlib.suppress(OSError):
                sync_folder(folder)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Two exports at once would each find the same rows missing."""
    with (folder / ".lock").open("ab") as lock:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(lock.fileno(), msvcrt.LK_LOCK, 1)
        else:
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _save_settings(folder: Path, chosen: dict[str, str], pruned_until: datetime | None) -> None:
    path = folder / SETTINGS_FILE
    earlier = saved_settings(path).pruned_until if path.exists() else None  # refuses the folder of a newer version
    saved = SavedSettings(FORMAT_VERSION, chosen, max(filter(None, (earlier, pruned_until)), default=None))
    with _written_whole(path) as draft:
        draft.write_text(json.dumps(msgspec.to_builtins(saved), indent=2) + "\n", encoding="utf-8")


def saved_settings(path: Path) -> SavedSettings:
    """The settings in an export's SETTINGS_FILE."""
    try:
        saved = msgspec.json.decode(read_text(path), type=SavedSettings)
    except msgspec.DecodeError as error:
        raise ToolcheckError(f"{path}: not the settings of an export ({error})") from None
    if saved.format > FORMAT_VERSION:
        raise ToolcheckError(f"{path}: exported by a newer toolcheck (format {saved.format}). Upgrade toolcheck")
    saved.settings = {key: value for key, value in saved.settings.items() if key in settings.DEFAULTS}
    return saved
