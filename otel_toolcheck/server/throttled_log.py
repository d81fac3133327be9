"""Warnings for the operator about trouble that repeats many times a second."""

import logging
import time
from collections.abc import Hashable

from otel_toolcheck.text import printable, shorten

_log = logging.getLogger(__name__)

_QUIET_SECONDS = 60
_MAX_MESSAGE_CHARS = 500


class ThrottledLog:
    """Logs each topic at most once a minute."""

    def __init__(self) -> None:
        self._quiet_until: dict[Hashable, float] = {}

    def warn(self, topic: Hashable, message: str, fault: BaseException | None = None) -> None:
        if time.monotonic() >= self._quiet_until.get(topic, 0):
            self._quiet_until[topic] = time.monotonic() + _QUIET_SECONDS
            _log.warning("%s", one_line(message), exc_info=fault)


def one_line(message: str) -> str:
    """Fit for a log or a gRPC trailer, though it may quote what a sender wrote."""
    return shorten(printable(message), _MAX_MESSAGE_CHARS)
