"""Delivering spans off the request's thread: a bounded queue and a batch worker for each destination."""

import os
import time
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

from otel_toolcheck.capture import forksafe
from otel_toolcheck.capture.batch_worker import BatchWorker
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.logs import log, warn_once
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.store.losses import Losses, count_lost
from otel_toolcheck.text import count

MAX_QUEUE_BYTES = 64 * 2**20
_BATCH_BYTES = 2 * 2**20  # under the 4 MiB that gRPC servers take by default
_SPAN_BYTES = 600  # besides the text of its attributes

_Handler = Callable[[list[Span]], None]


class Destination(ABC):
    name: str
    is_local = False  # it refuses at once, so a process that is ending has time to try it again

    @abstractmethod
    def deliver(self, spans: list[Span]) -> None:
        """Raises OSError if it is worth trying again. Any other error loses the spans."""

    def deliver_notes(self, notes: list[Span]) -> None:
        """As deliver, for the notes that say which traces lost spans."""
        self.deliver(notes)

    def flush(self, timeout: float) -> None:  # noqa: B027
        """Called on a flush, after the queued spans are delivered."""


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

    @property
    def _lost(self) -> int:
        return self._dropped + self._refused

    def put(self, span: Span) -> None:
        size = _SPAN_BYTES
        for value in span.attributes.values():
            if type(value) is str:
                size += len(value)
        with forksafe.lock:
            queued = self._bytes_in - self._bytes_out + size
            if queued > MAX_QUEUE_BYTES:
                self._dropped += 1
                self._losses.add([span])
                return
            self._queue.append((span, size))
            self._bytes_in += size
        self._worker.start()
        if queued > _BATCH_BYTES and not self._retry_error:
            self._worker.wake()

    def drain(self, timeout: float) -> bool:
        """Try once to deliver all that is queued. True if it succeeded in time."""
        return not (self._queue or self._losses) or self._worker.flush(timeout)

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
        due = len(self._queue)
        if not due:
            self._deliver_notes()
        while due > 0:
            batch: list[Span] = []
            size = 0
            while len(batch) < due and size < _BATCH_BYTES:  # they leave the queue only once delivered
                span, span_size = self._queue[len(batch)]
                batch.append(span)
                size += span_size
            # Notes go first, or a run could look whole for a while.
            if not self._deliver_notes() or not self._deliver(batch):
                break
            due -= len(batch)
            self._bytes_out += size
            for _ in batch:
                self._queue.popleft()
        return not self._retry_error

    def _deliver_notes(self) -> bool:
        for notes in self._losses.batches():
            if not self._attempt(self.destination.deliver_notes, notes, self._losses.give_up):
                return False
            self._losses.remove(notes)
        return True

    def _deliver(self, batch: list[Span]) -> bool:
        return self._attempt(lambda spans: self.destination.deliver(self._losses.with_notes(spans)), batch, self._lose)

    def _lose(self, batch: list[Span]) -> None:
        self._refused += len(batch)
        self._losses.add(batch)

    def _attempt(self, deliver: _Handler, batch: list[Span], on_refusal: _Handler) -> bool:
        """False if the batch is to be tried again."""
        name = self.destination.name
        try:
            deliver(batch)
        except OSError as error:
            self._retry_error = str(error) or type(error).__name__
            warn_once(f"retry {name}", "spans are kept in memory, as they cannot reach %s: %s", name, self._retry_error)
            return False
        except Exception:
            on_refusal(batch)
            warn_once(f"refused {name}", "%s failed on some spans", name, traceback=True)
        self._retry_error = ""
        return True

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

    def flush(self, timeout: float) -> bool:
        return True

    def close(self, timeout: float) -> None:
        pass


def drain_all(timeout: float) -> None:
    """Every queue, those of earlier sessions too, and nothing slower: the process is about to end."""
    deadline = time.monotonic() + timeout
    for queue in list(_queues):
        queue.final_drain(deadline - time.monotonic())


def _after_fork() -> None:
    for queue in list(_queues):
        queue.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
