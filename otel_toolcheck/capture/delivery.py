"""Delivering spans off the request's thread: a bounded queue and a batch worker for each destination."""

import os
import sys
import time
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from random import SystemRandom
from typing import Any

from otel_toolcheck.capture import forksafe, summary
from otel_toolcheck.capture.batch_worker import BatchWorker
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.logs import log, warn_once
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.store.losses import Losses, count_lost
from otel_toolcheck.text import count

MAX_QUEUE_BYTES = 64 * 2**20
_BATCH_BYTES = 2 * 2**20  # under the 4 MiB that gRPC servers take by default
_SPAN_BYTES = 600  # besides the text of its attributes
_HAND_OVER_SECONDS = 1.0
_FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 30.0
_LONGEST_RETRY_AFTER_SECONDS = 3600.0
_TRIES_OF_A_FLUSH = 3


class RetryLaterError(OSError):
    """The destination is busy. `seconds` is how long it asked us to wait, if it did."""

    def __init__(self, message: str, seconds: float | None) -> None:
        super().__init__(message)
        self.seconds = seconds


class BatchRefusedError(Exception):
    """The batch must not be sent again. Each `kind` is logged once. `lost` counts the spans, if not all were."""

    def __init__(self, kind: str, message: str, lost: int | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.lost = lost


class BatchTooLargeError(BatchRefusedError):
    """Its halves may be sent."""


class Destination(ABC):
    name: str
    is_local = False  # it refuses at once, so a process that is ending has time to try it again
    is_remote = False  # it is left in peace after a failure

    @abstractmethod
    def deliver(self, spans: list[Span]) -> None:
        """Raises OSError if it is worth trying again. Any other error loses the spans."""

    def deliver_notes(self, notes: list[Span]) -> None:
        """As deliver, for the notes that say which traces lost spans."""
        self.deliver(notes)

    def flush(self, timeout: float) -> None:  # noqa: B027
        """Called on a flush, after the queued spans are delivered."""

    def reset(self) -> None:  # noqa: B027
        """Called in the child after a fork."""


_queues: "weakref.WeakSet[SpanQueue]" = weakref.WeakSet()


class SpanQueue:
    """Holds spans for one destination, and retries while it is down. `on_tick` runs on its thread every second."""

    def __init__(self, destination: Destination, on_tick: Callable[[], object] | None = None) -> None:
        self.destination = destination
        self._on_tick = on_tick
        self._closed = False
        self.reset()
        _queues.add(self)

    def reset(self) -> None:
        """Also after a fork, when the thread is gone and the queue is the parent's to deliver."""
        self._queue: deque[tuple[Span, int]] = deque()
        # The worker has counts of its own, so that it needs no lock: a signal handler that holds it may wait for us.
        self._bytes_in = self._bytes_out = 0
        self._dropped = self._refused = 0
        self._losses = Losses()
        self._worker = BatchWorker("toolcheck-delivery", self._deliver_queued, self._is_finished, self._after_delivery)
        self._lost_counted = 0
        self._lost_at_last_flush = 0
        self._retry_error = ""
        self._pause = 0.0  # after a remote destination's last failure
        self._retry_at = 0.0
        self._was_told_to_wait = False  # so not even a flush may try before then
        self._is_woken = self._is_slow = False

    @property
    def _lost(self) -> int:
        return self._dropped + self._refused

    def put(self, span: Span) -> None:
        size = _SPAN_BYTES + _size(span.attributes) + _size(span.status_message)
        for event in span.events:
            size += _size(event.attributes)
        with forksafe.lock:
            queued = self._bytes_in - self._bytes_out + size
            if queued > MAX_QUEUE_BYTES:
                self._dropped += 1
                self._losses.add([span])
                return
            self._queue.append((span, size))
            self._bytes_in += size
        self._worker.start()
        if queued > _BATCH_BYTES:
            self._wake()

    def hand_over(self) -> None:
        """Start delivering now. A multiprocessing child also waits, as its parent may kill it once it has answered."""
        if not self._queue or self._retry_error:
            return
        if self._is_slow or not _must_wait_for(self.destination):
            self._wake()
        elif not self._worker.flush(_HAND_OVER_SECONDS):
            self._is_slow = bool(self._queue)

    def _wake(self) -> None:
        if not self._is_woken and not self._retry_error:
            self._is_woken = True
            self._worker.wake()

    def drain(self, timeout: float) -> bool:
        """Deliver all that is queued, with a few tries if the destination is remote. True if it succeeded in time."""
        deadline = time.monotonic() + timeout
        tries = 0
        while (self._queue or self._losses) and not self._worker.flush(deadline - time.monotonic()):
            tries += not self._was_told_to_wait
            if not self._pause or tries == _TRIES_OF_A_FLUSH or max(self._retry_at, time.monotonic()) >= deadline:
                return False
            time.sleep(max(self._retry_at - time.monotonic(), 0))
        return True

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        delivered = self.drain(timeout)
        self.destination.flush(max(deadline - time.monotonic(), 0))
        before, self._lost_at_last_flush = self._lost_at_last_flush, self._lost
        return delivered and before == self._lost

    def final_drain(self, timeout: float) -> None:
        """The last try. What still cannot be delivered is lost, and the destination is told so if it can be."""
        deadline = time.monotonic() + timeout
        if not self.drain(timeout) and self._retry_error and self.destination.is_local:
            self._losses.add(span for span, _ in self._queue.copy())
            self.drain(deadline - time.monotonic())

    def close(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        if not self.flush(timeout) and self.destination.is_local:  # the flush's landing may have made room
            self.final_drain(deadline - time.monotonic())
        self._closed = True
        self._worker.wake()
        if lost := self._lost + len(self._queue):
            summary.note_undelivered()
            log.warning("otel_toolcheck: %s did not reach %s", count(lost, "span"), self.destination.name)

    def _is_finished(self) -> bool:
        return self._closed and bool(self._retry_error or not self._queue)

    def _after_delivery(self) -> None:
        if self._on_tick:
            self._on_tick()
        if (lost := self._lost - self._lost_counted) > 0:
            self._lost_counted += lost
            self._count_lost(lost)

    def _deliver_queued(self, flushing: bool) -> bool:
        """False if some spans are to be tried again."""
        self._is_woken = False
        started = time.monotonic()
        if started < self._retry_at and (self._was_told_to_wait or not flushing):
            return False
        due, limit = len(self._queue), _BATCH_BYTES
        # Notes go first, or a run could look whole for a while.
        while self._deliver_notes() and due:
            batch, size = self._next_batch(due, limit)
            try:
                if not self._attempt(self._deliver, batch, self._lose, divisible=len(batch) > 1):
                    break
            except BatchTooLargeError:
                limit = size // 2
                continue
            if len(batch) == 1:  # one large span may have been the reason for a lower limit
                limit = min(limit * 2, _BATCH_BYTES)
            due -= len(batch)
            self._bytes_out += size
            for _ in batch:
                self._queue.popleft()
            self._is_slow = time.monotonic() - started > _HAND_OVER_SECONDS
        return not self._retry_error

    def _next_batch(self, due: int, limit: int) -> tuple[list[Span], int]:
        """At least one span, and as many more as fit in `limit` bytes. They leave the queue only once delivered."""
        batch: list[Span] = []
        size = 0
        while len(batch) < due:
            span, span_size = self._queue[len(batch)]
            if batch and size + span_size > limit:
                break
            batch.append(span)
            size += span_size
        return batch, size

    def _deliver_notes(self) -> bool:
        for notes in self._losses.batches():
            if not self._attempt(self.destination.deliver_notes, notes, lambda notes, _: self._losses.give_up(notes)):
                return False
            self._losses.remove(notes)
        return True

    def _deliver(self, batch: list[Span]) -> None:
        self.destination.deliver(self._losses.with_notes(batch))

    def _lose(self, batch: list[Span], lost: int) -> None:
        """A partial success does not say which spans were lost, so every trace in the batch gets a note."""
        self._refused += lost
        self._losses.add(batch)

    def _attempt(
        self,
        deliver: Callable[[list[Span]], None],
        batch: list[Span],
        on_refusal: Callable[[list[Span], int], None],
        *,
        divisible: bool = False,
    ) -> bool:
        """False if the batch is to be tried again. Raises BatchTooLargeError only if it is `divisible`."""
        name = self.destination.name
        try:
            deliver(batch)
        except OSError as error:
            self._retry_error = str(error) or type(error).__name__
            warn_once(f"retry {name}", "spans are kept in memory, as they cannot reach %s: %s", name, self._retry_error)
            if self.destination.is_remote:
                self._back_off(error.seconds if isinstance(error, RetryLaterError) else None)
            return False
        except BatchRefusedError as refusal:
            if divisible and isinstance(refusal, BatchTooLargeError):
                raise
            on_refusal(batch, refusal.lost or len(batch))
            warn_once(f"refused {name} {refusal.kind}", "spans for %s were lost, as %s", name, refusal)
        except Exception:
            on_refusal(batch, len(batch))
            warn_once(f"refused {name}", "%s failed on some spans", name, traceback=True)
        self._retry_error, self._pause, self._retry_at = "", 0.0, 0.0
        return True

    def _back_off(self, asked: float | None) -> None:
        """Wait as long as the destination asked, or else twice as long as last time, give or take."""
        self._pause = min(max(self._pause * 2, _FIRST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
        self._was_told_to_wait = asked is not None and asked > 0
        if asked and self._was_told_to_wait:
            self._retry_at = time.monotonic() + min(asked, _LONGEST_RETRY_AFTER_SECONDS)
        else:
            self._retry_at = time.monotonic() + self._pause * SystemRandom().uniform(0.5, 1)

    @never_raises
    def _count_lost(self, lost: int) -> None:
        name = self.destination.name
        warn_once(f"lost {name}", "spans are being lost on the way to %s; their runs will be judged unknown", name)
        count_lost(lost)


class Direct:
    """Hands each span over at once, on the thread that ended it."""

    def __init__(self, sink: Callable[[list[Span]], object]) -> None:
        self._sink = sink

    def put(self, span: Span) -> None:
        self._sink([span])

    def hand_over(self) -> None:
        pass

    def flush(self, timeout: float) -> bool:
        return True

    def close(self, timeout: float) -> None:
        pass


def _size(value: Any) -> int:
    """About how many bytes an attribute's value takes in a request."""
    if type(value) is str:
        return len(value) if value.isascii() else len(value.encode(errors="surrogatepass"))
    if type(value) is dict:
        return sum(map(len, value)) + sum(map(_size, value.values()))
    return sum(map(_size, value)) + 4 * len(value) if type(value) is list else 8


def _must_wait_for(destination: Destination) -> bool:
    """Whether this is a multiprocessing child that should see a finished run delivered before it goes on."""
    multiprocessing, asyncio = sys.modules.get("multiprocessing.process"), sys.modules.get("asyncio.events")
    if not (multiprocessing and multiprocessing.parent_process()):
        return False
    # A pool's workers are daemons. A server's, such as uvicorn's, are not, and their loop must not wait for a network.
    serving = asyncio and asyncio._get_running_loop() and not multiprocessing.current_process().daemon
    return destination.is_local or (destination.is_remote and not serving)


def drain_all(timeout: float, *, is_last: bool) -> None:
    """Every queue, those of earlier sessions too, and nothing slower: the process may be about to end.

    If it `is_last`, what is still queued counts as lost in the line that `exec` ends with.
    """
    deadline = time.monotonic() + timeout
    for queue in list(_queues):
        queue.final_drain(deadline - time.monotonic())
        if is_last and (queue._lost or queue._queue):
            summary.note_undelivered()


def _after_fork() -> None:
    for queue in list(_queues):
        queue.reset()
        queue.destination.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
