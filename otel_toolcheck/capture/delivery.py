"""Getting spans out of the request's way: a bounded queue and a thread for each destination."""

import contextlib
import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

from otel_toolcheck.capture import forksafe
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.logs import log, warn_once
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.store.losses import Losses, count_lost
from otel_toolcheck.text import count

MAX_QUEUE_BYTES = 64 * 2**20
_BATCH_BYTES = 2 * 2**20  # under the 4 MiB that gRPC servers take by default
_TICK_SECONDS = 1.0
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

    def settle(self, timeout: float) -> None:  # noqa: B027
        """What a flush does once the spans are delivered."""


_couriers: "weakref.WeakSet[Courier]" = weakref.WeakSet()


class Courier:
    def __init__(self, destination: Destination, on_tick: Callable[[], object] | None = None) -> None:
        self.destination = destination
        self._on_tick = on_tick
        self._closed = False
        self.reset()
        _couriers.add(self)

    def reset(self) -> None:
        """Also after a fork, when the thread is gone and the queue is the parent's to deliver."""
        self._queue: deque[tuple[Span, int]] = deque()
        # The worker has counts of its own, so that it needs no lock: a signal handler that holds it may wait for us.
        self._bytes_in = self._bytes_out = 0
        self._dropped = self._refused = 0
        self._losses = Losses()
        # Bare locks serve as signals, since they are safe to release from a signal handler.
        self._wake = threading.Lock()
        self._flushes: deque[threading.Lock] = deque()
        self._thread: threading.Thread | None = None
        self._lost_at_last_flush = 0
        self._trouble = ""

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
        if self._thread is None:
            self._start()
        if queued > _BATCH_BYTES and not self._trouble:
            self._nudge()

    def drain(self, timeout: float) -> bool:
        """Have one try made at delivering all that is queued. True if it succeeded in time."""
        if not self._queue and not self._losses:
            return True
        if self._thread is threading.current_thread():  # a processor's callback is flushing
            return False
        done = threading.Lock()
        done.acquire()
        with forksafe.lock:
            self._flushes.append(done)
        self._start()
        if self._thread is None:
            self._round()
        self._nudge()
        return done.acquire(timeout=max(timeout, 0)) and not self._trouble

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        delivered = self.drain(timeout)
        self.destination.settle(max(deadline - time.monotonic(), 0))
        before, self._lost_at_last_flush = self._lost_at_last_flush, self._lost
        return delivered and before == self._lost

    def drain_for_good(self, timeout: float) -> None:
        """The last try. What still cannot be delivered is lost, and the destination is told so if it can be."""
        deadline = time.monotonic() + timeout
        if not self.drain(timeout) and self._trouble and self.destination.is_local:
            self._losses.add(span for span, _ in self._queue.copy())
            self.drain(deadline - time.monotonic())

    def close(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        if not self.flush(timeout) and self.destination.is_local:  # the flush's landing may have made room
            self.drain_for_good(deadline - time.monotonic())
        self._closed = True
        self._nudge()
        if lost := self._lost + len(self._queue):
            log.warning("otel_toolcheck: %s did not reach %s", count(lost, "span"), self.destination.name)

    def _start(self) -> None:
        with forksafe.lock:
            if self._thread:
                return
            # Made with its thread. If gevent has patched threads since, waiting on an older lock would stop them all.
            self._wake = threading.Lock()
            self._wake.acquire()
            self._thread = threading.Thread(target=self._work, name="toolcheck-delivery", daemon=True)
        try:
            self._thread.start()
        except RuntimeError:  # the interpreter is stopping, or allows no threads; a flush delivers by itself
            self._thread = None

    def _nudge(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._wake.release()

    def _work(self) -> None:
        counted = 0
        while True:
            self._wake.acquire(timeout=_TICK_SECONDS)
            self._round()
            if self._on_tick:
                self._on_tick()
            if self._lost > counted:
                lost, counted = self._lost - counted, self._lost
                self._count_lost(lost)
            if self._closed:
                with forksafe.lock:
                    if not self._flushes and (self._trouble or not self._queue):
                        self._thread = None
                        return

    def _round(self) -> None:
        flushes = [self._flushes.popleft() for _ in range(len(self._flushes))]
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
        for done in flushes:
            done.release()

    def _deliver_notes(self) -> bool:
        for notes in self._losses.batches():
            if not self._attempt(self.destination.deliver_notes, notes, self._losses.give_up):
                return False
            self._losses.remove(notes)
        return True

    def _deliver(self, batch: list[Span]) -> bool:
        return self._attempt(lambda spans: self.destination.deliver(self._losses.with_doubts(spans)), batch, self._lose)

    def _lose(self, batch: list[Span]) -> None:
        self._refused += len(batch)
        self._losses.add(batch)

    def _attempt(self, deliver: _Handler, batch: list[Span], on_refusal: _Handler) -> bool:
        """False if the batch is to be tried again."""
        name = self.destination.name
        try:
            deliver(batch)
        except OSError as error:
            self._trouble = str(error) or type(error).__name__
            warn_once(f"retry {name}", "spans are kept in memory, as they cannot reach %s: %s", name, self._trouble)
            return False
        except Exception:
            on_refusal(batch)
            warn_once(f"refused {name}", "%s failed on some spans", name, traceback=True)
        self._trouble = ""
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
    for courier in list(_couriers):
        courier.drain_for_good(deadline - time.monotonic())


def _after_fork() -> None:
    for courier in list(_couriers):
        courier.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
