"""Loading spans into a store, from files or from wherever else they were read."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from pathlib import Path

from otel_toolcheck import times
from otel_toolcheck.errors import StoreBusyError
from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.sources.local import LocalFile, find_files
from otel_toolcheck.sources.source import Problems, ReadReport, Source
from otel_toolcheck.store import connections, locks, settings
from otel_toolcheck.store.access import writing
from otel_toolcheck.store.batches import add_several, in_batches
from otel_toolcheck.store.doctor import scopes_without_runs
from otel_toolcheck.store.export import SETTINGS_FILE, saved_settings
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.landing import Landed
from otel_toolcheck.store.paths import StorePath, inbox_path, store_path
from otel_toolcheck.store.prepared import Prepared
from otel_toolcheck.store.read_ahead import read_ahead
from otel_toolcheck.store.rows import scalar


@dataclass
class Imported:
    files: int = 0
    spans: int = 0
    logs: int = 0
    ignored_logs: int = 0
    landed: Landed = field(default_factory=Landed)
    waiting: int = 0  # records left in the inbox, because of `busy`
    busy: StoreBusyError | None = None
    problems: Problems = field(default_factory=Problems)
    without_runs: list[str] = field(default_factory=list)  # the commonest scopes of new traces that gave no run
    started: datetime = field(default_factory=times.now)
    skipped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def outcome(self) -> str:
        """What became of the records, such as "3 new, 1 already known"."""
        new = self.landed.spans + self.landed.logs
        known = self.spans + self.logs - new - self.waiting - self.landed.set_aside - self.landed.erased
        counts = [f"{new:,} new", f"{known:,} already known"] if new or known else []
        counts += [f"{self.waiting:,} waiting in the inbox"] if self.waiting else []
        counts += [f"{self.landed.set_aside:,} set aside"] if self.landed.set_aside else []
        counts += [f"{self.landed.erased:,} of erased traces dropped"] if self.landed.erased else []
        return ", ".join(counts)


def find_sources(arguments: Sequence[str], db: StorePath | None = None) -> list[LocalFile]:
    """The files that paths, folders and patterns stand for, less the store's own."""
    return find_files(arguments, exclude={store_path(db), inbox_path(db), Path(f"{store_path(db)}.wal")})


def import_files(
    db: StorePath | None, sources: Sequence[Source], advance: Callable[[int], None] = lambda _: None
) -> Imported:
    """Store every usable record. `advance` is told how many more bytes of the files have been read."""
    imported = Imported()
    for source in sources:
        if _is_settings(source):
            _restore_settings(db, Path(source.name), imported)
    pieces = (piece for source in sources if not _is_settings(source) for piece in _read(source, imported, advance))
    land_pieces(db, pieces, imported, may_stall=any(source.size is None for source in sources))
    return imported


def land_pieces(
    db: StorePath | None, pieces: Iterable[Decoded], imported: Imported, *, may_stall: bool = False
) -> None:
    """Store the records in order, and count them in `imported`. While `pieces` may stall, the store is not held."""
    path = store_path(db)
    with contextlib.closing(read_ahead(in_batches(_counted(pieces, imported)))) as batches:
        for first in batches:
            _store(path, first, batches, imported, enough=lambda: may_stall or locks.is_wanted(path))


def _is_settings(source: Source) -> bool:
    return isinstance(source, LocalFile) and os.path.basename(source.path) == SETTINGS_FILE


def _counted(pieces: Iterable[Decoded], imported: Imported) -> Iterator[Decoded]:
    for piece in pieces:
        imported.spans += len(piece.spans)
        imported.logs += len(piece.logs)
        imported.ignored_logs += piece.ignored
        yield piece


def _read(source: Source, imported: Imported, advance: Callable[[int], None]) -> Iterator[Decoded]:
    report, position = ReadReport(source.name), 0
    try:
        for batch in source.batches(report):
            advance(report.bytes_read - position)
            position = report.bytes_read
            yield batch
    except OSError as error:
        report.problems.add(f"{source.name}: {error.strerror or error}")
    if report.skipped:
        imported.skipped.append(source.name)
    else:
        imported.files += 1
        imported.problems.extend(report.problems)


def _store(db: Path, first: Prepared, more: Iterator[Prepared], imported: Imported, enough: Callable[[], bool]) -> None:
    """Straight into the tables, which spares reading it again. The inbox is for when they are held."""
    try:
        with writing(db, wait=0 if imported.busy else connections.default_wait()) as connection:
            imported.landed += add_several(connection, db, chain([first], more), enough=enough)
            imported.without_runs = [row["scope"] for row in scopes_without_runs(connection, imported.started)]
    except StoreBusyError as busy:
        first.put_in(Inbox(db))
        imported.busy = busy
        imported.waiting += first.records


def _restore_settings(db: StorePath | None, path: Path, imported: Imported) -> None:
    """An export's settings go to a store with no spans and no settings of its own; any other keeps its own."""
    saved = saved_settings(path)
    settings.validate(saved.settings, f"{path}: ")
    if saved.pruned_until:
        with writing(db) as connection:
            settings.note_pruned(connection, saved.pruned_until)
    if saved.settings.items() <= settings.DEFAULTS.items():
        return
    with writing(db) as connection, connections.transaction(connection):
        own = settings.read(connection)
        empty = not scalar(connection, "SELECT count(*) FROM traces")
        for key, value in saved.settings.items():
            if value == own[key]:
                continue
            if empty and own[key] == settings.DEFAULTS[key]:
                settings.put(connection, key, value)
                imported.notes.append(f"Set {key} to {value!r}, as in the export.")
            else:
                imported.notes.append(f"The export had {key} {value!r}; this store keeps {own[key]!r}.")
