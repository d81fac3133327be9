"""Parquet: what `toolcheck export` writes, read back as records, and the rows of other products' exports."""

import contextlib
import glob
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from otel_toolcheck.otlp.decode import add_log
from otel_toolcheck.otlp.limits import MIB, DecodeError
from otel_toolcheck.otlp.records import LogEvent, Span
from otel_toolcheck.otlp.values import (
    SPAN_ID_DIGITS,
    TRACE_ID_DIGITS,
    Decoded,
    InvalidRecordError,
    checked_time,
    convert,
    optional_id,
    parse_json,
    required_id,
)
from otel_toolcheck.sql import query

MAGIC = b"PAR1"
# These stand in each file's key-value metadata.
FORMAT_VERSION = 1
VERSION_KEY = "toolcheck.format"
TABLE_KEY = "toolcheck.table"

# DuckDB holds up to 2,048 rows at once, several times over. So a row group of large rows is read in slices.
_SLICE_BYTES = 32 * MIB
_FETCH_BYTES = MIB
_FETCH_ROWS = 500
_ROW_GROUPS = """
    SELECT any_value(row_group_num_rows), sum(total_uncompressed_size)
    FROM parquet_metadata(?) GROUP BY row_group_id ORDER BY row_group_id
"""
_ROWS = """
    SELECT to_json(found) FROM read_parquet($path, file_row_number = true) AS found
    WHERE file_row_number >= $first_row AND file_row_number < $end_row
"""


def read_export(source: Path | Iterable[bytes]) -> Iterator[Decoded | list[bytes]]:
    """Records from our own export. From any other file, its rows as JSON."""
    import duckdb

    with _on_disk(source) as path:
        pattern = glob.escape(str(path))
        try:
            with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as connection:
                found = connection.execute(
                    "SELECT try(decode(key)), try(decode(value)) FROM parquet_kv_metadata(?)", [pattern]
                )
                metadata = dict(found.fetchall())
                table = _table(metadata)
                for rows in _slices(connection.execute(_ROW_GROUPS, [pattern]).fetchall()):
                    chosen = {"path": pattern, "first_row": rows.start, "end_row": rows.stop}
                    result = connection.execute(query(f"keep/read_{table}") if table else _ROWS, chosen)
                    while texts := _fetch(result):
                        yield _records(table, texts) if table else texts
        except (duckdb.Error, UnicodeDecodeError) as error:
            reason = str(error).partition("\n")[0].replace(str(path), "the file")
            raise DecodeError(f"the Parquet is damaged or cut off ({reason})") from None


def _slices(row_groups: list[tuple[int, int]]) -> Iterator[range]:
    """The numbers of the rows to read at once, given each row group's rows and bytes."""
    start = 0
    for rows, size in row_groups:
        end, step = start + rows, max(rows * _SLICE_BYTES // max(size, 1), 1)
        yield from (range(first, min(first + step, end)) for first in range(start, end, step))
        start = end


def _fetch(result: Any) -> list[bytes]:
    texts: list[bytes] = []
    size = 0
    while size < _FETCH_BYTES and len(texts) < _FETCH_ROWS and (row := result.fetchone()):
        texts.append(row[0].encode())
        size += len(texts[-1])
    return texts


@contextlib.contextmanager
def _on_disk(source: Path | Iterable[bytes]) -> Iterator[Path]:
    """Parquet is read from its end, so what comes through a pipe is saved first."""
    if isinstance(source, Path):
        yield source.absolute()
        return
    with tempfile.TemporaryDirectory(prefix="toolcheck-") as folder:
        path = Path(folder, "export.parquet")
        with path.open("wb") as copy:
            copy.writelines(source)
        yield path


def _table(metadata: dict[str, str]) -> str | None:
    version = metadata.get(VERSION_KEY)
    if version and version != str(FORMAT_VERSION):
        raise DecodeError(
            f"exported by a newer toolcheck (format {version[:20]}; this one reads {FORMAT_VERSION}). Upgrade toolcheck"
        )
    return table if version and (table := metadata.get(TABLE_KEY)) in ("spans", "log_events") else None


def _records(table: str, texts: list[bytes]) -> Decoded:
    decoded = Decoded(size=sum(map(len, texts)))
    for text in texts:
        try:
            if table == "spans":
                decoded.spans.append(_checked(convert(parse_json(text), Span)))
            else:
                add_log(decoded, convert(parse_json(text), LogEvent))
        except DecodeError as error:
            decoded.reject(error)
    return decoded


def _checked(span: Span) -> Span:
    span.trace_id = required_id(span.trace_id, TRACE_ID_DIGITS, "trace id")
    span.span_id = required_id(span.span_id, SPAN_ID_DIGITS, "span id")
    span.parent_span_id = optional_id(span.parent_span_id or "", SPAN_ID_DIGITS, "parent span id")
    checked_time(span.start_ns)
    checked_time(span.end_ns)
    counts = (span.flags, span.dropped_attributes, span.dropped_events, span.dropped_links)
    if max(abs(span.kind), abs(span.status_code)) >= 2**31 or max(map(abs, counts)) >= 2**63:
        raise InvalidRecordError("a span's kind, status or counts are out of range")
    return span
