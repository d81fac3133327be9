"""An alert for the terminal, for Slack and as JSON."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from html import escape
from typing import Any

import msgspec

from otel_toolcheck.advice import command, with_db
from otel_toolcheck.alerts import Alert, Undelivered
from otel_toolcheck.report.drift import agent_name, clock, details
from otel_toolcheck.terminal import console, plain
from otel_toolcheck.text import printable, shorten
from otel_toolcheck.times import iso

# Slack refuses a section of more than 3,000 characters.
_SLACK_WIDTH = 2900


def title(event: str, alert: Alert) -> str:
    agent = shorten(agent_name(alert.service, alert.agent, alert.environment), 240)
    subject = {
        "drift": f"drift in {agent}",
        "contract": f"failures of {agent}",
        "landing": f"spans of {agent} are missing" if alert.service else "spans are missing",
        "pull": "spans cannot be pulled",
        "query": "a contract's SQL times out or fails",
        "traffic": f"{agent} is silent",
    }[alert.source]
    return f"Alert {alert.id} {event}: {subject}"


def as_json(alert: Alert, base_url: str | None = None) -> dict[str, Any]:
    """The alert as webhooks and `--format json` give it."""
    fields = {name: value for name, value in msgspec.structs.asdict(alert).items() if name != "tracking"}
    shown = {name: iso(value) if isinstance(value, datetime) else value for name, value in fields.items()}
    return shown | {"url": link(alert, base_url)}


def undelivered_json(notification: Undelivered) -> dict[str, Any]:
    return notification._asdict() | {"failed_at": notification.failed_at and iso(notification.failed_at)}


def link(alert: Alert, base_url: str | None) -> str | None:
    return base_url and f"{base_url.rstrip('/')}/alerts/{alert.id or ''}"  # alert 0 is not in the store


def _lines(event: str, alert: Alert) -> Iterator[tuple[str, str]]:
    if event in ("fired", "open"):
        yield from details(alert.onset, alert.causes, alert.evidence, alert.examples, alert.baseline_examples)
    elif alert.closed_at:
        yield event, f"{clock(alert.closed_at)} UTC"
        if alert.closed_reason:
            yield "because", alert.closed_reason


def print_alert(event: str, alert: Alert, base_url: str | None = None, undelivered: Sequence[Undelivered] = ()) -> None:
    out = console()
    style = {"fired": "bold red", "open": "bold red", "closed": "yellow"}.get(event, "green")
    out.print(plain(title(event, alert), style), soft_wrap=True)
    out.print(
        plain(f"  {with_db(alert.message) if alert.source == 'landing' else alert.message}", "bold"), soft_wrap=True
    )
    lines = [*_lines(event, alert), *(("not delivered", str(each)) for each in undelivered)]
    if url := link(alert, base_url):
        lines.append(("page", url))
    if event == "open":
        lines.append(("if intended", command("accept", alert.id)))
    for label, text in lines:
        out.print(plain(f"    {label:<16} {text}"), soft_wrap=True)


def slack_message(event: str, alert: Alert, base_url: str | None) -> dict[str, Any]:
    """Span text goes only into plain text, with Slack's three special characters escaped: it cannot ping or link."""

    def inert(*lines: str) -> str:
        return shorten(escape("\n".join(map(printable, lines)), quote=False), _SLACK_WIDTH)

    def section(*lines: str) -> dict[str, Any]:
        return {"type": "section", "text": {"type": "plain_text", "text": inert(*lines), "emoji": False}}

    blocks = [section(title(event, alert), alert.message)]
    if more := [f"{label}: {text}" for label, text in _lines(event, alert)]:
        blocks.append(section(*more))
    if url := link(alert, base_url):
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": f"<{escape(url)}|Open alert {alert.id}>"}})
    summary = inert(f"{title(event, alert)}: {alert.closed_reason or alert.message}")
    return {"text": summary, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False, "blocks": blocks}
