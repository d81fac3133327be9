"""toolcheck watch, alerts and accept."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from otel_toolcheck.cli.options import Db, Format, OutputFormat

if TYPE_CHECKING:
    from otel_toolcheck.watch.loop import RoundResult


def watch(
    config_file: Annotated[
        Path | None,
        typer.Option("--config", metavar="FILE", help="Checks and alert targets. Default: health checks and drift."),
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Do what is due and exit, as for cron.")] = False,
    metrics_port: Annotated[
        int | None,
        typer.Option("--metrics-port", metavar="PORT", min=1, max=65535, help="Serve Prometheus metrics on this port."),
    ] = None,
    metrics_host: Annotated[
        str, typer.Option("--metrics-host", metavar="ADDRESS", help="The address to serve them on.")
    ] = "127.0.0.1",
    db: Db = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Check contracts and drift on a schedule, and send alerts.

    Exit status with --once: 0 no alert is open, 1 one is, 3 spans could not be landed, a contract's SQL or
    other work failed, or a notification still waits or was refused.
    """
    import signal
    import threading

    from otel_toolcheck.errors import ToolcheckError
    from otel_toolcheck.store.access import reading
    from otel_toolcheck.store.paths import inbox_path, store_path
    from otel_toolcheck.terminal import note
    from otel_toolcheck.watch import loop
    from otel_toolcheck.watch.config import load_config

    if once and metrics_port:
        raise ToolcheckError("--metrics-port needs a watch that keeps running, so it cannot go with --once")
    config = load_config(config_file) if config_file else None
    base_url = config.base_url if config else None
    if once:
        if not inbox_path(db).exists() and not (config and config.sources):
            with reading(db):
                pass  # a misspelt --db is an error here, not a new and empty store that looks fine for ever
        outcome = loop.tick(db, config)
        _print_round(outcome, base_url, output)
        for warning in outcome.warnings:
            note(f"warning: {warning}")
        for problem in outcome.problems:
            note(f"error: {problem}")
        raise typer.Exit(outcome.exit_status)

    if metrics_port:
        _serve_metrics(db, metrics_host, metrics_port)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())

    def print_if_eventful(outcome: "RoundResult") -> None:
        if outcome.events or outcome.looks:
            _print_round(outcome, base_url, output)

    note(f"Watching {store_path(db)}. Stop with Ctrl-C.")
    loop.watch(db, config, stop, print_if_eventful)


def _print_round(outcome: "RoundResult", base_url: str | None, output: Format) -> None:
    from otel_toolcheck.report.alerts import as_json, print_alert, undelivered_json
    from otel_toolcheck.report.drift import agent_name
    from otel_toolcheck.terminal import note, print_json
    from otel_toolcheck.text import count

    if output is Format.JSON:
        print_json(
            {
                "judged": outcome.judged,
                "looks": len(outcome.looks),
                "new_questions": [
                    {"service": look.service, "agent": look.agent, "environment": look.environment}
                    | {"message": new.message, "examples": new.examples}
                    for look in outcome.looks
                    if (new := look.new_questions)
                ],
                "events": [{"event": event.name, "alert": as_json(event.alert, base_url)} for event in outcome.events],
                "open_alerts": [alert.id for alert in outcome.open_alerts],
                "undelivered": outcome.undelivered,
                "refused": [undelivered_json(each) for each in outcome.refused],
                "problems": outcome.problems,
                "warnings": outcome.warnings,
                "not_judged": outcome.not_judged,
            }
        )
        return
    for event in outcome.events:
        print_alert(event.name, event.alert, base_url)
    for look in outcome.looks:
        if new := look.new_questions:  # by run id alone, as this often goes to a log
            agent = agent_name(look.service, look.agent, look.environment)
            note(f"{agent}: {new.message}. Example runs: {' '.join(new.examples)}")
    too_few = sum(look.status == "too_few" for look in outcome.looks)
    looked = count(len(outcome.looks), "look") + " for drift" + (f" ({too_few} with too few runs)" if too_few else "")
    waiting = f"; {count(outcome.undelivered, 'notification')} not delivered yet" if outcome.undelivered else ""
    waiting += f"; {count(len(outcome.refused), 'notification')} refused" if outcome.refused else ""
    opened = f"{count(len(outcome.open_alerts), 'alert')} open" if outcome.finished else "the round did not finish"
    for reason in outcome.not_judged:
        note(f"Not judged: {reason}.")
    note(f"Judged {count(outcome.judged, 'run')}; {looked}; {opened}{waiting}.")


def _serve_metrics(db: Path | None, host: str, port: int) -> None:
    from otel_toolcheck.errors import ToolcheckError, missing_extra

    try:
        from prometheus_client import CollectorRegistry, start_http_server
    except ImportError:
        raise missing_extra("--metrics-port", "server") from None
    from otel_toolcheck.watch.metrics import WatchCollector, add_set_aside_gauge

    registry = CollectorRegistry()
    registry.register(WatchCollector(db))
    add_set_aside_gauge(registry, db)
    try:
        start_http_server(port, host, registry)
    except OSError as error:
        raise ToolcheckError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None


def alerts(
    every: Annotated[bool, typer.Option("--all", help="Those that have ended too.")] = False,
    db: Db = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """List the open alerts of `toolcheck watch`."""
    from otel_toolcheck.alerts import read_alerts, undelivered
    from otel_toolcheck.report.alerts import as_json, print_alert, undelivered_json
    from otel_toolcheck.store.access import reading
    from otel_toolcheck.terminal import note, print_json

    with reading(db, land_first=False) as connection:
        found = read_alerts(connection, None if every else "open")
        failed = undelivered(connection)
    untaken = {alert.id: [each for each in failed if each.alert_id == alert.id] for alert in found}
    if output is Format.JSON:
        print_json(
            [as_json(alert) | {"undelivered": list(map(undelivered_json, untaken[alert.id]))} for alert in found]
        )
        return
    if not found:
        note("No alert has fired." if every else "No alert is open.")
    for alert in found:
        print_alert(alert.state, alert, undelivered=untaken[alert.id])


def accept(alert_id: Annotated[int, typer.Argument(metavar="ALERT", show_default=False)], db: Db = None) -> None:
    """Close an alert, and take what it shows as the new normal."""
    from otel_toolcheck import alerts
    from otel_toolcheck.report.alerts import print_alert
    from otel_toolcheck.store.access import reading, writing
    from otel_toolcheck.store.connections import transaction
    from otel_toolcheck.times import now

    with reading(db, land_first=False):
        pass  # a store that is not there is an error
    with writing(db) as connection, transaction(connection):
        accepted = alerts.accept(connection, alert_id, now())
    print_alert("accepted", accepted)


def register(app: typer.Typer) -> None:
    app.command("watch")(watch)
    app.command("alerts")(alerts)
    app.command("accept")(accept)
