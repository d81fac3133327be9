"""Pulling spans from a backend into a store, one window of time after another, from the oldest on."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from otel_toolcheck import times
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.otlp.limits import MIB
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.sources.backends.base import Backend
from otel_toolcheck.sources.backends.client import PullError
from otel_toolcheck.sources.batches import bounded
from otel_toolcheck.store.access import writing
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.importing import Imported, land_pieces
from otel_toolcheck.store.paths import StorePath
from otel_toolcheck.text import count
from otel_toolcheck.times import from_ns, iso, to_ns

FIRST_PULL = timedelta(days=30)
OVERLAP = timedelta(minutes=30)

# A window is held in memory until it is whole. Its length is fitted to this size, and one of four times that is split.
_WINDOW_SPANS, _WINDOW_BYTES = 5000, 32 * MIB
_FIRST_WINDOW, _SHORTEST_WINDOW = timedelta(hours=1), timedelta(seconds=1)
_MOST_GROWTH = 4


class Range(NamedTuple):
    since: datetime | None = None  # read from here, wherever the last pull stopped
    until: datetime | None = None
    overlap: timedelta = OVERLAP
    first: datetime | None = None  # where to begin if nothing was pulled before


class _Place(NamedTuple):
    """All that started in [since, until) has landed."""

    since: datetime
    until: datetime
    finished: bool  # whether any pull has come to its end


@dataclass
class Pulled:
    since: datetime
    until: datetime
    reached: datetime  # how far it has read
    received: int = 0  # spans so far, landed or not
    imported: Imported = field(default_factory=Imported)
    error: str | None = None  # why some of the range is still to be read
    gap_since: datetime | None = None  # it began later than this place, which so stays as it is


class _StoppedError(Exception):
    pass


def pull(
    db: StorePath | None,
    backend: Backend,
    wanted: Range,
    *,
    restart: bool = False,
    stop: threading.Event | None = None,
    on_progress: Callable[[Pulled], None] = lambda _: None,
    on_pause: Callable[[float, str], None] = lambda *_: None,
) -> Pulled:
    """Land the backend's spans and keep the place. A fault of the backend's is in the result, and is not raised."""
    halt, now = stop or threading.Event(), times.now()
    until = min(wanted.until or now, now)
    if wanted.since and wanted.since >= until:
        raise ToolcheckError(f"--since {iso(wanted.since)} is not before {iso(until)}")
    with writing(db) as connection:
        found = connection.execute("SELECT * EXCLUDE (source) FROM pulls WHERE source = ?", [backend.key]).fetchone()
    place = _Place(*found) if found and not restart else None
    since = max(_start(place, wanted, until), from_ns(0))
    result = Pulled(since, until, since, gap_since=place.until if place and since > place.until else None)

    def pause(seconds: float, reason: str) -> None:
        on_pause(seconds, reason)
        if halt.wait(seconds):
            raise _StoppedError

    def advance() -> None:
        on_progress(result)
        if halt.is_set():
            raise _StoppedError

    backend.client.pause = pause
    puller = _Puller(db, backend, result, place, to_ns(now - wanted.overlap), advance)
    try:
        puller.run()
        if not (found or result.received) and (wrong := backend.wrong_name()):
            result.error = f"{backend.name}: {wrong}"
    except _StoppedError:
        result.error = f"{backend.name}: stopped at {iso(result.reached)}"
    except PullError as error:
        result.error = f"{backend.name}: could not read on from {iso(result.reached)}: {error}"
    return result


def _start(place: _Place | None, wanted: Range, until: datetime) -> datetime:
    if place is None:
        return wanted.since or wanted.first or until - FIRST_PULL
    onward = place.until - min(wanted.overlap, place.until - from_ns(0))
    if wanted.since is None:
        return min(max(onward, place.since), until)
    # The same command again, after a first pull that was interrupted.
    is_resumed = not place.finished and place.since <= wanted.since and onward < until
    return max(onward, wanted.since) if is_resumed else wanted.since


@dataclass
class _Puller:
    """A run's root span says that the run is over, so no span lands before all that started within it has been read."""

    db: StorePath | None
    backend: Backend
    result: Pulled
    place: _Place | None
    recent_ns: int  # a span that started after this and has no end is taken to be still open
    advance: Callable[[], None]
    held: list[Span] = field(default_factory=list)  # they end after what has been read

    def run(self) -> None:
        result, length = self.result, _FIRST_WINDOW
        while result.reached < result.until:
            length = min(length, result.until - result.reached)
            end = result.reached + length
            window = self._read(result.reached, end, may_split=length > _SHORTEST_WINDOW)
            if window is None:
                length = max(_whole_seconds(length / 8), _SHORTEST_WINDOW)
                continue
            is_last = end == result.until
            if is_last:
                self._read_rest_of_runs(window, end)
            self._land(window, end, is_last=is_last)
            result.reached = end
            self.advance()
            length = max(_whole_seconds(length / max(_fullness(window), 1 / _MOST_GROWTH)), _SHORTEST_WINDOW)

    def _read(self, start: datetime, end: datetime, *, may_split: bool) -> Decoded | None:
        """All of a window, or None if it is too large."""
        window = Decoded()
        for page in self.backend.pages(start, end):
            window.extend(page)
            self.result.received += len(page.spans)
            self.advance()
            if may_split and _fullness(window) > 4:
                self.result.received -= len(window.spans)
                return None
        return window

    def _read_rest_of_runs(self, window: Decoded, end: datetime) -> None:
        """Add the later spans of the traces that were under way at `end`."""
        if going := [span for span in self.held + window.spans if span.end_ns >= to_ns(end)]:
            traces = {span.trace_id for span in going}
            last = from_ns(max(span.end_ns for span in going)) + _SHORTEST_WINDOW
            for page in self.backend.pages(end, last):
                page.spans, page.size = [span for span in page.spans if span.trace_id in traces], 0
                window.extend(page)
                self.advance()

    def _land(self, window: Decoded, end: datetime, *, is_last: bool) -> None:
        ready: list[Span] = []
        held: list[Span] = []
        end_ns, open_since = to_ns(end), []
        # A backend may give a whole trace for any window that it touches.
        for span in {(span.trace_id, span.span_id): span for span in self.held + window.spans}.values():
            if not span.end_ns and span.start_ns >= self.recent_ns:
                open_since.append(span.start_ns)  # the first copy of a span is the one that stays
            else:
                span.end_ns = span.end_ns or span.start_ns
                (ready if is_last or span.end_ns < end_ns else held).append(span)
        # Parents last, in case the process dies between two transactions.
        ready.sort(key=lambda span: (span.end_ns, -span.start_ns, span.parent_span_id is None))
        if ready:
            land_pieces(self.db, bounded(Decoded(ready, size=window.size)), self.result.imported)
        self.held = held
        if window.rejected and not self.result.error:
            unread = f"{count(window.rejected, 'record')} after {iso(self.result.reached)} could not be read"
            self.result.error = f"{self.backend.name}: {unread}: {window.reason}"
        if not self.result.error and not self.result.gap_since and (ready or is_last):
            self._keep_place(from_ns(min([end_ns, *open_since, *(span.start_ns for span in held)])), is_last)

    def _keep_place(self, until: datetime, finished: bool) -> None:
        since, old = self.result.since, self.place
        if old is None and not self.result.imported.spans:
            return  # nothing was ever found, as under a wrong name
        if old is None:
            self.place = _Place(since, max(since, until), finished)
        elif until >= old.since:
            self.place = _Place(min(old.since, since), max(old.until, until), old.finished or finished)
        if self.place and self.place != old:
            with writing(self.db) as connection, transaction(connection):
                connection.execute("DELETE FROM pulls WHERE source = ?", [self.backend.key])
                connection.execute("INSERT INTO pulls VALUES (?, ?, ?, ?)", [self.backend.key, *self.place])


def _fullness(window: Decoded) -> float:
    return max(len(window.spans) / _WINDOW_SPANS, window.size / _WINDOW_BYTES)


def _whole_seconds(length: timedelta) -> timedelta:
    return timedelta(seconds=int(length.total_seconds()))
