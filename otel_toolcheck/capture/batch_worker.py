"""A background thread that handles queued work in batches, and that a flush can wait for."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable

_TICK_SECONDS = 1.0
# However often it is woken, so that a busy service sends batches and not single runs.
_REST_SECONDS = 0.01


class BatchWorker:
    """Calls `work` every second, when woken, and for each flush. The queue is its owner's. Make a new one after a fork.

    work: is told whether a flush waits for it, and returns what that flush is to return. It must not raise.
    is_finished: whether the thread may end.
    after_work: runs on the thread once the flushes have their answer, so it may wait for a lock that they hold.

    The thread waits for no lock of a caller's, and bare locks serve as events, so a signal handler may flush.
    """

    def __init__(
        self,
        name: str,
        work: Callable[[bool], bool],
        is_finished: Callable[[], bool],
        after_work: Callable[[], object] = lambda: None,
    ) -> None:
        self._name = name
        self._work = work
        self._is_finished = is_finished
        self._after_work = after_work
        self._thread: threading.Thread | None = None
        self._running = threading.Lock()  # held by whichever thread does the work; never waited for
        self._wake = threading.Lock()
        self._flushes: deque[_Flush] = deque()

    def start(self) -> None:
        """Start the thread, unless it is running."""
        if self._thread is None and self._running.acquire(blocking=False):
            # Made with its thread. If gevent has patched threads since, waiting on an older lock would stop them all.
            self._wake = threading.Lock()
            self._wake.acquire(blocking=False)
            self._thread = threading.Thread(target=self._loop, name=self._name, daemon=True)
            try:
                self._thread.start()
            except RuntimeError:  # the interpreter is stopping, or allows no more threads
                self._stop()

    def wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # already woken
            self._wake.release()

    def flush(self, timeout: float) -> bool:
        """Wait for a call of `work` that begins after now, and return its result. False if time runs out."""
        if self._thread is threading.current_thread():  # from a callback, which would wait for itself
            return False
        flush = _Flush()
        self._flushes.append(flush)
        self.start()
        while self._flushes and self._running.acquire(blocking=False):  # no thread could be started
            self._thread = threading.current_thread()
            try:
                self._work_once()
            finally:
                self._stop()
        self.wake()
        return flush.done.acquire(timeout=max(timeout, 0)) and flush.result

    def _loop(self) -> None:
        rested_at = 0.0
        while True:
            if not self._flushes:
                self._wake.acquire(timeout=_TICK_SECONDS)
            while not self._flushes and (rest := rested_at - time.monotonic()) > 0:
                self._wake.acquire(timeout=rest)
            rested_at = time.monotonic() + _REST_SECONDS
            self._work_once()
            self._after_work()
            if self._is_finished():
                self._stop()
                # What came in just now saw a thread running, and started no other.
                if (self._is_finished() and not self._flushes) or not self._running.acquire(blocking=False):
                    return
                self._thread = threading.current_thread()

    def _work_once(self) -> None:
        flushes = [self._flushes.popleft() for _ in range(len(self._flushes))]
        result = self._work(bool(flushes))
        for flush in flushes:
            flush.result = result
            flush.done.release()

    def _stop(self) -> None:
        self._thread = None
        self._running.release()


class _Flush:
    def __init__(self) -> None:
        self.result = False
        self.done = threading.Lock()
        self.done.acquire()
