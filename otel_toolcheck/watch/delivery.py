"""Sending what waits in the outbox. A notification waits until its target takes it, or refuses it for good."""

import contextlib
import logging
import re
import threading
import urllib.error
import urllib.request
from datetime import datetime, timedelta
from http import HTTPStatus
from http.client import HTTPException
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from otel_toolcheck.alerts import Alert
from otel_toolcheck.names import MASKED
from otel_toolcheck.report.alerts import as_json, slack_message
from otel_toolcheck.sources.backends.client import NoRedirects
from otel_toolcheck.store.access import reading, writing
from otel_toolcheck.store.paths import StorePath
from otel_toolcheck.terminal import json_text
from otel_toolcheck.text import printable, shorten
from otel_toolcheck.times import iso
from otel_toolcheck.watch.config import Config, Target

_log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10
# Between the tries of one round. Further rounds follow at longer and longer intervals, for ever.
_PAUSES_SECONDS = (0.25, 1.0)
_FIRST_INTERVAL, _LONGEST_INTERVAL = timedelta(seconds=30), timedelta(minutes=15)
_PAYLOAD_VERSION = 1
_ANSWER_BYTES, _ANSWER_WIDTH = 4096, 200
# The answers of Slack's incoming webhooks that the same request would get again: the message is bad, the channel is
# gone or closed to us, or the webhook is.
_SLACK_FINAL = {
    *("invalid_payload", "invalid_blocks", "invalid_blocks_format", "no_text", "too_many_attachments"),
    *("user_not_found", "channel_not_found", "channel_is_archived"),
    *("action_prohibited", "posting_to_general_channel_denied"),
    *("invalid_token", "no_active_hooks", "no_service", "no_service_id", "no_team", "team_disabled"),
}


class _Failure(NamedTuple):
    reason: str
    transient: bool  # the target is down or busy, as opposed to refusing this message
    retry_after: timedelta | None = None
    final: bool = False  # it must not be tried again


def deliver(db: StorePath | None, config: Config, now: datetime, stop: threading.Event) -> int:
    """Send what is due, each alert's notifications in order, and say how many still wait."""
    with reading(db, land_first=False) as connection:
        waiting = connection.execute(
            """SELECT id, alert_id, event, target, alert, created_at, attempts, next_attempt_at
            FROM outbox WHERE delivered_at IS NULL AND failed_at IS NULL ORDER BY id"""
        ).fetchall()
    targets = {target.label: target for target in config.notify if target.address}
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
        failed_at = now if failure and failure.final else None
        if failure and not failed_at:
            blocked.add((name, None if failure.transient else alert_id))
            interval = failure.retry_after or interval
            left += 1
        with writing(db) as connection:
            connection.execute(
                "UPDATE outbox SET attempts = attempts + 1, next_attempt_at = ?, delivered_at = ?, last_error = ?, "
                "failed_at = ? WHERE id = ?",
                [now + interval, None if failure else now, failure and failure.reason, failed_at, number],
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
        # This version has three events, and a receiver ends its incident on "resolved". The alert's state tells more.
        name = "resolved" if event == "closed" else event
        message = {"version": _PAYLOAD_VERSION, "id": key, "event": name, "alert": as_json(alert, config.base_url)}
    body = json_text(message).encode()
    failure = _post(target, body)
    for pause in _PAUSES_SECONDS:
        if not failure or not failure.transient or failure.retry_after or stop.wait(pause):
            break
        failure = _post(target, body)
    if failure:
        fate = "will not be tried again" if failure.final else "will be tried again"
        _log.warning("Alert %s could not be sent to %s, and %s: %s", alert.id, target.label, fate, failure.reason)
    return failure


def _post(target: Target, body: bytes) -> _Failure | None:
    headers = {"Content-Type": "application/json", "User-Agent": "toolcheck", **target.headers}
    request = urllib.request.Request(target.address or "", body, headers, method="POST")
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
            said = _answer(refusal, target) if target.slack else ""
            reason = f"HTTP {refusal.code}: {said}" if said else f"HTTP {refusal.code}"
            final = said in _SLACK_FINAL and not transient
            return _Failure(reason, transient, asked and min(asked, _LONGEST_INTERVAL), final)
    except (OSError, HTTPException, ValueError) as error:
        # The text of an HTTPException can quote the address, which is a secret.
        return _Failure(
            str(getattr(error, "reason", error)) if isinstance(error, OSError) else type(error).__name__, True
        )
    return None


def _answer(refusal: urllib.error.HTTPError, target: Target) -> str:
    """The start of an error's body as one harmless line. A proxy's error page can quote the address, a secret."""
    text = ""
    with contextlib.suppress(OSError, HTTPException):
        text = " ".join(refusal.read(_ANSWER_BYTES).decode(errors="replace").split())
    if text not in _SLACK_FINAL:
        address = urlsplit(target.address or "")
        for secret in re.findall(r"[\w.~+-]{8,}", " ".join([address.path, address.query, *target.headers.values()])):
            text = text.replace(secret, MASKED)
    return shorten(printable(text), _ANSWER_WIDTH)
