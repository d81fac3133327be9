"""Sending what waits in the outbox. A notification leaves it only when its target has taken it."""

import logging
import threading
import urllib.error
import urllib.request
from datetime import datetime, timedelta
from http import HTTPStatus
from http.client import HTTPException
from typing import NamedTuple

import msgspec

from otel_toolcheck.alerts import Alert
from otel_toolcheck.report.alerts import as_json, slack_message
from otel_toolcheck.sources.backends.client import NoRedirects
from otel_toolcheck.store.access import reading, writing
from otel_toolcheck.store.paths import StorePath
from otel_toolcheck.terminal import json_text
from otel_toolcheck.times import iso
from otel_toolcheck.watch.config import Config, Target

_log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10
# Between the tries of one round. Further rounds follow at longer and longer intervals, for ever.
_PAUSES_SECONDS = (0.25, 1.0)
_FIRST_INTERVAL, _LONGEST_INTERVAL = timedelta(seconds=30), timedelta(minutes=15)
_PAYLOAD_VERSION = 1


class _Failure(NamedTuple):
    reason: str
    transient: bool  # the target is down or busy, as opposed to refusing this message
    retry_after: timedelta | None = None


def deliver(db: StorePath | None, config: Config, now: datetime, stop: threading.Event) -> int:
    """Send what is due, each alert's notifications in order, and say how many still wait."""
    with reading(db, land_first=False) as connection:
        waiting = connection.execute(
            """SELECT id, alert_id, event, target, alert, created_at, attempts, next_attempt_at
            FROM outbox WHERE delivered_at IS NULL ORDER BY id"""
        ).fetchall()
    targets = {target.label: target for target in config.notify}
    blocked: set[tuple[str, int | None]] = set()  # a target's alert, or all of its alerts
    left = 0
    for number, alert_id, event, name, stored, created_at, attempts, due in waiting:
        if name not in targets:
            continue  # it waits for a config that has the target again
        if due > now or stop.is_set() or not blocked.isdisjoint({(name, None), (name, alert_id)}):
            blocked.add((name, alert_id))
            left += 1
            continue
        failure = send(targets[name], event, msgspec.json.decode(stored, type=Alert), created_at, config, stop)
        interval = min(_LONGEST_INTERVAL, _FIRST_INTERVAL * 2 ** min(attempts, 10))
        if failure:
            blocked.add((name, None if failure.transient else alert_id))
            interval = failure.retry_after or interval
            left += 1
        with writing(db) as connection:
            connection.execute(
                "UPDATE outbox SET attempts = attempts + 1, next_attempt_at = ?, delivered_at = ?, last_error = ? "
                "WHERE id = ?",
                [now + interval, None if failure else now, failure and failure.reason, number],
            )
    return left


def send(
    target: Target, event: str, alert: Alert, created_at: datetime, config: Config, stop: threading.Event
) -> _Failure | None:
    """Send one notification. Gives None once the target has taken it."""
    if target.slack:
        message = slack_message(event, alert, config.base_url)
    else:
        key = f"{alert.id}:{event}:{iso(created_at)}"
        message = {"version": _PAYLOAD_VERSION, "id": key, "event": event, "alert": as_json(alert, config.base_url)}
    body = json_text(message).encode()
    failure = _post(target, body)
    for pause in _PAUSES_SECONDS:
        if not failure or not failure.transient or failure.retry_after or stop.wait(pause):
            break
        failure = _post(target, body)
    if failure:
        _log.warning(
            "Alert %s could not be sent to %s, and will be tried again: %s", alert.id, target.label, failure.reason
        )
    return failure


def _post(target: Target, body: bytes) -> _Failure | None:
    headers = {"Content-Type": "application/json", "User-Agent": "toolcheck", **target.headers}
    request = urllib.request.Request(target.slack or target.webhook or "", body, headers, method="POST")
    try:
        urllib.request.build_opener(NoRedirects).open(request, timeout=_TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError as refusal:
        with refusal:
            seconds = refusal.headers.get("Retry-After", "")
            asked = timedelta(seconds=int(seconds[:6])) if seconds.isascii() and seconds.isdigit() else None
            transient = refusal.code >= 500 or refusal.code in (
                HTTPStatus.REQUEST_TIMEOUT,
                HTTPStatus.TOO_MANY_REQUESTS,
            )
            return _Failure(f"HTTP {refusal.code}", transient, asked and min(asked, _LONGEST_INTERVAL))
    except (OSError, HTTPException, ValueError) as error:
        # The text of an HTTPException can quote the address, which is a secret.
        return _Failure(
            str(getattr(error, "reason", error)) if isinstance(error, OSError) else type(error).__name__, True
        )
    return None
