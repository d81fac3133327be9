"""One call of instrument(): its settings, where its spans go, and the runs that it has open."""

import hashlib
import os
import time
import weakref
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from otel_toolcheck.capture import state
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.values import Policy
from otel_toolcheck.capture.waiting import Waiting
from otel_toolcheck.otlp.records import Attributes, Span

if TYPE_CHECKING:
    from otel_toolcheck.capture.model_calls import ModelCall


class Outlet(Protocol):
    def put(self, span: Span) -> None: ...

    def flush(self, timeout: float) -> bool: ...

    def close(self, timeout: float) -> None: ...


def _version() -> str:
    try:
        return metadata.version("otel_toolcheck")
    except metadata.PackageNotFoundError:
        return ""


VERSION = _version()


class Session:
    def __init__(self, policy: Policy, resource: Attributes, sample: float = 1.0, db: Path | None = None) -> None:
        self.policy = policy
        self.resource = resource
        self.service: str | None = None  # when given, it outranks the name in the application's resource
        self.db = db
        self.outlets: Sequence[Outlet] = ()
        self.intent = os.environ.get("TOOLCHECK_INTENT") or None
        self.input = os.environ.get("TOOLCHECK_INPUT") or None
        self.conversation_id = os.environ.get("TOOLCHECK_CONVERSATION_ID") or None
        self._sample = sample
        self.forget_parent_process()

    def forget_parent_process(self) -> None:
        """After a fork, what was open is the parent's to finish."""
        self.epoch = object()
        self.waiting = Waiting()
        self.streams: weakref.WeakSet[ModelCall] = weakref.WeakSet()

    def keeps(self, key: str) -> bool:
        """Whether the conversation or trace with this id is sampled. Every process gives the same answer."""
        if self._sample >= 1:
            return True
        digest = hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=8).digest()
        return int.from_bytes(digest) < self._sample * 2**64

    def emit(self, span: Span) -> None:
        for outlet in self.outlets:
            outlet.put(span)

    def open_streams(self) -> list["ModelCall"]:
        with state.lock:
            return list(self.streams)

    @never_raises
    def sweep(self) -> None:
        """Called by a delivery thread, which must never wait for the lock."""
        if state.lock.acquire(blocking=False):
            state.lock.release()
            self.waiting.evict()

    def close_runs(self) -> None:
        """End what is still open, as the process or the session is about to."""
        for call in self.open_streams():
            call.stop_watching()
        self.waiting.evict(everything=True)

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        for call in self.open_streams():
            call.catch_up(end_if_finished=True)
        return all([outlet.flush(max(deadline - time.monotonic(), 0)) for outlet in self.outlets])  # noqa: C419

    def close(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        self.close_runs()
        for outlet in self.outlets:
            outlet.close(max(deadline - time.monotonic(), 0))
