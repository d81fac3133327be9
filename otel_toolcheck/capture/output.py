"""What a session records of each call, and where its spans go."""

import hashlib
from collections.abc import Sequence
from importlib import metadata
from typing import Protocol

from otel_toolcheck import names
from otel_toolcheck.capture.values import Policy
from otel_toolcheck.otlp.records import Attributes, Span


class Outlet(Protocol):
    def put(self, span: Span) -> None: ...

    def hand_over(self) -> None: ...

    def flush(self, timeout: float) -> bool: ...

    def close(self, timeout: float) -> None: ...


def _version() -> str:
    try:
        return metadata.version("otel_toolcheck")
    except metadata.PackageNotFoundError:
        return ""


VERSION = _version()


class Output:
    def __init__(self, policy: Policy, resource: Attributes, sample: float = 1.0) -> None:
        self.policy = policy
        self.resource = resource
        self.outlets: Sequence[Outlet] = ()
        self._sample = sample
        if sample < 1:  # a limit across runs must know that it does not see them all
            self.resource = {**resource, names.SAMPLE: sample}

    def keeps(self, key: str) -> bool:
        """Whether the conversation or trace with this id is sampled. Every process gives the same answer."""
        if self._sample >= 1:
            return True
        digest = hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=8).digest()
        return int.from_bytes(digest) < self._sample * 2**64

    def emit(self, span: Span) -> None:
        for outlet in self.outlets:
            outlet.put(span)

    def run_ended(self) -> None:
        """Deliver what is queued without waiting for more: a signal may end the process at any moment."""
        for outlet in self.outlets:
            outlet.hand_over()
