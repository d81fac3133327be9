"""Landing in batches that are bounded in bytes, several to a transaction."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.store import isolation, landing
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.inbox import Inbox, InboxFile
from otel_toolcheck.store.landing import Landed
from otel_toolcheck.store.prepared import Prepared
from otel_toolcheck.store.salvage import read_records
from otel_toolcheck.store.set_aside import SetAside

_log = logging.getLogger(__name__)

# How much of the inbox is read at once. It bounds memory, and how long others wait for the store.
BATCH_BYTES = 32 << 20
# A landing has a fixed cost, so a batch of files is large. The first is not, as DuckDB is idle until it is ready.
_FILE_BATCH_BYTES = 56 << 20
_FIRST_FILE_BATCH_BYTES = 12 << 20
_FILE_BATCH_RECORDS = 60_000  # two fill a row group
# DuckDB stores what a transaction adds as a row group, and compresses it over again unless it is nearly this full.
_ROW_GROUP_ROWS = 122_880
_TRANSACTION_BYTES = 128 << 20


class _MustSplitError(Exception):
    pass


def in_batches(pieces: Iterable[Decoded]) -> Iterator[Prepared]:
    """The records that were read from trace files, joined into batches."""
    batch, room = landing.begin(), _FIRST_FILE_BATCH_BYTES
    for piece in pieces:
        batch.add(piece.spans, piece.logs)
        room -= piece.size
        if (room <= 0 and batch.records) or batch.records >= _FILE_BATCH_RECORDS:
            yield batch
            batch, room = landing.begin(), _FILE_BATCH_BYTES
    if batch.records:
        yield batch


def read_inbox(files: Sequence[InboxFile]) -> Iterator[Prepared]:
    """The records of these inbox files, in batches. A file is listed in the batch that holds its last record."""
    batch, room = landing.begin(), BATCH_BYTES
    for file in files:
        if file.size > room and batch.files:
            yield batch
            batch, room = landing.begin(), BATCH_BYTES
        with contextlib.suppress(FileNotFoundError):  # another process landed it
            for piece in read_records(file):
                if room <= 0 and piece.size:
                    yield batch
                    batch, room = landing.begin(), BATCH_BYTES
                batch.add(piece.spans, piece.logs)
                room -= piece.size
            batch.files.append((file, piece.fault))
    if batch.files or batch.records:
        yield batch


def add_several(
    connection: Connection,
    db: Path,
    batches: Iterator[Prepared],
    *,
    enough: Callable[[], bool],
    between_steps: Callable[[], None] = lambda: None,
) -> Landed:
    """Add as many batches as suit one transaction, or until `enough` says so. `between_steps` may raise, to undo it."""
    landed, size, taken, aside = Landed(), 0, [], SetAside(db).trace_ids()
    try:
        with transaction(connection):
            for batch in batches:
                taken.append(batch)
                if aside and not aside.isdisjoint(batch.traces()):
                    raise _MustSplitError
                try:
                    landed += landing.add_prepared(connection, batch, between_steps)
                except Exception as error:
                    raise error if isolation.is_store_failure(error) else _MustSplitError from None
                size += batch.size
                # The next batch is taken to be like this one.
                if landed.spans + batch.spans > _ROW_GROUP_ROWS or size + batch.size > _TRANSACTION_BYTES or enough():
                    break
    except (_MustSplitError, duckdb.TransactionException) as error:
        if isolation.is_store_failure(error):
            raise
        landed = sum((_add_by_trace(connection, db, batch) for batch in taken), Landed())
    # A crash before this point leaves the files to land again, as duplicates.
    return landed + remove_files(db, taken)


def _add_by_trace(connection: Connection, db: Path, batch: Prepared) -> Landed:
    """Land the traces that can land, and set the others aside, where the rest of each will follow."""
    landed = [Landed(duplicates=batch.duplicates)]

    def land(trace_ids: set[str]) -> None:
        landed.append(add_in_halves(connection, batch.of_traces(trace_ids)))

    reasons = dict.fromkeys(SetAside(db).trace_ids() & batch.traces(), "")
    reasons |= isolation.failures(connection, batch.traces() - reasons.keys(), land)
    for trace_id, reason in reasons.items():
        part = batch.of_traces({trace_id})
        isolation.set_aside(connection, db, trace_id, reason, part.decoded_spans(), part.logs)
        landed.append(Landed(set_aside=part.records))
    return sum(landed, Landed())


def add_in_halves(connection: Connection, batch: Prepared) -> Landed:
    """Land a batch in one transaction, or in several if it is all of one trace and too much for the memory limit."""
    try:
        with transaction(connection):
            return landing.add_prepared(connection, batch)
    except duckdb.OutOfMemoryException:
        if batch.spans < 2 or len(batch.traces()) > 1:
            raise
    earlier = set(islice(batch.span_keys, batch.spans // 2))
    landed = add_in_halves(connection, batch.part(lambda key: key in earlier, []))
    return landed + add_in_halves(connection, batch.part(lambda key: key not in earlier, batch.logs))


def remove_files(db: Path, landed: Sequence[Prepared]) -> Landed:
    """Remove the files that these batches were read from, but keep the damaged ones."""
    inbox, damaged = Inbox(db), []
    for file, fault in (entry for batch in landed for entry in batch.files):
        with contextlib.suppress(FileNotFoundError):
            if fault is None:
                file.path.unlink()
            else:
                damaged.append(inbox.keep_as_damaged(file))
                _log.warning("a damaged inbox file was moved to %s: %s", damaged[-1], fault)
    inbox.sweep()
    return Landed(damaged=tuple(damaged))
