"""Capture's logger."""

import logging

log = logging.getLogger("otel_toolcheck.capture")

_reported: set[str] = set()


def warn_once(topic: str, message: str, *arguments: object, traceback: bool = False) -> bool:
    """Log a warning, unless one on this topic has been logged already. True if it was new."""
    if topic in _reported:
        return False
    _reported.add(topic)
    log.warning(f"otel_toolcheck: {message}", *arguments, exc_info=traceback)
    return True
