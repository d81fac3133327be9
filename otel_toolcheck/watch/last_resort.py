"""Telling the targets that landing is stuck when the store, which keeps all other alerts, cannot be written.

The alert has the number 0. Who was notified is kept as the names of empty files, which a full disk still has room for.
"""

import contextlib
import hashlib
import threading
from datetime import datetime
from pathlib import Path

from otel_toolcheck.alerts import Event
from otel_toolcheck.store.paths import StorePath, inbox_path
from otel_toolcheck.store.unlanded import Part, Unlanded
from otel_toolcheck.watch import conditions, delivery
from otel_toolcheck.watch.config import Config, Target

_STAMP = "%Y%m%dT%H%M%S.%f"


def fire(db: StorePath | None, config: Config, waiting: Unlanded, now: datetime, stop: threading.Event) -> list[Event]:
    """Tell each target that has not been notified. One that may yet take it is tried again in the next round."""
    alert, notified = conditions.stuck(waiting, now), False
    for target in config.notify:
        if not target.address or _marker_files(db, target):
            continue
        failure = delivery.send(target, "fired", alert, alert.window_start, config, stop)
        notified |= not failure
        if not failure or failure.final:
            with contextlib.suppress(OSError):  # then it is sent again, with the same id
                (inbox_path(db) / f"{_prefix(target)}{alert.window_start:{_STAMP}}").touch()
    return [Event("fired", alert)] if notified else []


def is_open(db: StorePath | None, config: Config) -> bool:
    return any(_marker_files(db, target) for target in config.notify)


def resolve(db: StorePath | None, config: Config, now: datetime, stop: threading.Event) -> list[Event]:
    events = []
    for target in config.notify:
        for marker in _marker_files(db, target) if target.address else ():
            since = datetime.strptime(marker.name.removeprefix(_prefix(target)), _STAMP)  # noqa: DTZ007
            alert = conditions.stuck(Unlanded((Part("waiting", since),)), now)
            alert.message, alert.state, alert.closed_at = "landing was stuck, and works again", "resolved", now
            failure = delivery.send(target, "resolved", alert, since, config, stop)
            if not failure or failure.final:
                marker.unlink(missing_ok=True)
                events = [Event("resolved", alert)]
    return events


def _marker_files(db: StorePath | None, target: Target) -> list[Path]:
    return list(inbox_path(db).glob(f"{_prefix(target)}*"))


def _prefix(target: Target) -> str:
    return f"told-stuck-{hashlib.sha256(target.label.encode()).hexdigest()[:12]}-"
