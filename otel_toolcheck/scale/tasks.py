"""What runs on Spark's executors. Each function turns one partition's Arrow batches into others.

None leaves anything behind but its output, so a task that is run again changes nothing.
"""

import contextlib
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

import msgspec
import pyarrow as pa
import zstandard
from duckdb import DuckDBPyConnection as Connection
from pyspark import TaskContext

from otel_toolcheck.otlp.records import LogEvent, Span
from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.scale import scratch
from otel_toolcheck.scale.inputs import read_file
from otel_toolcheck.scale.places import Place
from otel_toolcheck.sources.source import ReadReport
from otel_toolcheck.store import model
from otel_toolcheck.store.access import reading
from otel_toolcheck.store.facts import reader_for, with_events
from otel_toolcheck.store.rows import load_rows

Batches = Iterable[pa.RecordBatch]

# Some records of one trace. `place` orders the pieces as the files do, so that the same copy of a span is kept as
# on one machine. `home` is set if a trace goes to several shards: the one that counts its runs
# that have no conversation.
PIECES = pa.schema(
    {"trace_id": pa.string(), "place": pa.int64(), "records": pa.binary(), "shard": pa.int32(), "home": pa.int32()}
)
# Bytes that belong to a shard: a part of its store's file, or a pickled answer.
BLOBS = pa.schema({"shard": pa.int32(), "blob": pa.binary()})

_BLOB_BYTES = 1 << 20
_BATCH_BYTES = 4 << 20
_RECORDS = msgspec.json.Decoder(tuple[list[Span], list[LogEvent]])


def read(files: Sequence[Place], report: Callable[[dict[str, ReadReport]], None], batches: Batches) -> Batches:
    """From the numbers of files to pieces."""
    faulty: dict[str, ReadReport] = {}

    def pieces() -> Iterator[tuple[Any, ...]]:
        packer = zstandard.ZstdCompressor(1)
        for (number,) in _rows(batches):
            for place, decoded in enumerate(read_file(files[number], faulty), number << 32):
                traces: dict[str, tuple[list[Span], list[LogEvent]]] = defaultdict(lambda: ([], []))
                for span in decoded.spans:
                    traces[span.trace_id][0].append(span)
                for log in decoded.logs:
                    traces[log.trace_id][1].append(log)
                for trace_id, records in traces.items():
                    yield trace_id, place, packer.compress(msgspec.json.encode(records)), None, None

    yield from batched(PIECES, pieces())
    report(faulty)


def shard_of(key: str, shards: int) -> int:
    return zlib.crc32(key.encode()) % shards


def route(chosen: Mapping[str, str], shards: int, batches: Batches) -> Batches:
    """From pieces in order of trace to the same pieces, each with the shard of its conversation.

    A trace that names several conversations goes to the shard of each. Joining them instead could chain most of
    the data into one shard.
    """

    def routed() -> Iterator[tuple[Any, ...]]:
        for trace_id, pieces, records in _traces(batches):
            reader = reader_for(chosen)
            found = {facts.conversation_id for facts in reader.read_all(with_events(records.spans, records.logs))}
            targets = sorted(
                {shard_of(key, shards) for key in found if key is not None} or [shard_of(trace_id, shards)]
            )
            for target in targets:
                for piece in pieces:
                    yield *piece[:3], target, targets[0] if len(targets) > 1 else None

    return batched(PIECES, routed())


def land(chosen: Mapping[str, str], shards: int, batches: Batches) -> Batches:
    """From pieces in order of trace to the bytes of a store."""
    traces, shard = _traces(batches), _task().partitionId()
    if (first := next(traces, None)) is None:
        return
    homes: dict[str, int] = {}

    def records_of_traces() -> Iterator[Decoded]:
        for trace_id, pieces, records in chain([first], traces):
            if (home := pieces[0][-1]) is not None:
                homes[trace_id] = home
            yield records

    with scratch.scratch_path(in_task=True) as path:
        with scratch.new_store(path, chosen) as connection:
            _limit_threads(connection)
            scratch.land_all(connection, records_of_traces())
            if homes:
                _drop_runs_of_others(connection, homes, shard, shards)
            connection.execute("CHECKPOINT")
        with path.open("rb") as file:
            yield from batched(BLOBS, ((shard, blob) for blob in iter(lambda: file.read(_BLOB_BYTES), b"")))


def _drop_runs_of_others(connection: Connection, homes: Mapping[str, int], shard: int, shards: int) -> None:
    """Of a copied trace, a run counts in its conversation's shard, or with no conversation in the trace's home."""
    load_rows(connection, "copied", {"trace_id": "VARCHAR"}, [{"trace_id": trace_id} for trace_id in homes])
    runs = connection.execute("SELECT run_id, trace_id, conversation_id FROM runs SEMI JOIN copied USING (trace_id)")
    others = [
        {"run_id": run_id}
        for run_id, trace_id, conversation in runs.fetchall()
        if shard != (homes[trace_id] if conversation is None else shard_of(conversation, shards))
    ]
    load_rows(connection, "of_others", {"run_id": "VARCHAR"}, others)
    for table in model.TABLES:
        connection.execute(f"DELETE FROM {table} WHERE run_id IN (FROM of_others)")


def on_store(work: Callable[[Connection, int], Batches], batches: Batches) -> Batches:
    """From the bytes of a store to whatever `work` makes of it."""
    with scratch.scratch_path(in_task=True) as path, contextlib.ExitStack() as stack:
        shard = None
        with path.open("wb") as file:
            for shard, blob in _rows(batches):  # noqa: B007
                file.write(blob)
        if shard is not None:
            connection = stack.enter_context(reading(path, land_first=False, files=True))
            _limit_threads(connection)
            yield from work(connection, shard)


def batched(schema: pa.Schema, rows: Iterable[tuple[Any, ...]]) -> Batches:
    held, size = [], 0
    for row in chain(rows, [None]):
        if row is not None:
            held.append(row)
            size += sum(len(value) for value in row if isinstance(value, bytes | str))
        if held and (row is None or size >= _BATCH_BYTES):
            yield pa.record_batch(list(zip(*held, strict=True)), schema=schema)
            held, size = [], 0


def _rows(batches: Batches) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _traces(batches: Batches) -> Iterator[tuple[str, list[tuple[Any, ...]], Decoded]]:
    unpacker = zstandard.ZstdDecompressor()
    for trace_id, group in groupby(_rows(batches), itemgetter(0)):
        pieces, records = list(group), Decoded()
        for piece in pieces:
            text = unpacker.decompress(piece[2])
            spans, logs = _RECORDS.decode(text)
            records.extend(Decoded(spans, logs, size=len(text)))
        yield trace_id, pieces, records


def _task() -> TaskContext:
    task = TaskContext.get()
    assert task is not None
    return task


def _limit_threads(connection: Connection) -> None:
    connection.execute(f"SET threads = {max(1, int(_task().cpus()))}")
