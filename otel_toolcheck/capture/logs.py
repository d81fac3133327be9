"""Capture's logger."""

import logging

log = logging.getLogger("otel_toolcheck.capture")

_reported: set[str] = set()


def warn_once(topic: str, message: str, *arguments: object, traceback: bool = False) -> None:
    """Log a warning, unless one on this topic has been logged already."""
    if topic not in _reported:
        _reported.add(topic)
        log.warning(f"otel_toolcheck: {message}", *arguments, exc_info=traceback)
