"""The watch: one round of work, and rounds without end."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from otel_toolcheck import times
from otel_toolcheck.contracts.loading import load_contracts
from otel_toolcheck.drift.results import Look
from otel_toolcheck.errors import Exit, ToolcheckError
from otel_toolcheck.report.alerts import title
from otel_toolcheck.sql import query
from otel_toolcheck.store.access import writing
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.paths import StorePath
from otel_toolcheck.watch import alerts, delivery, failures, looks, progress, verdicts
from otel_toolcheck.watch.alerts import Alert, Event
from otel_toolcheck.watch.config import Config

_log = logging.getLogger(__name__)


@dataclass
class Outcome:
    judged: int = 0
    looks: list[Look] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    open_alerts: list[Alert] = field(default_factory=list)
    undelivered: int = 0
    problems: list[str] = field(default_factory=list)

    @property
    def exit_status(self) -> Exit:
        if self.problems or self.undelivered:
            return Exit.NOT_JUDGED
        return Exit.VIOLATION if self.open_alerts else Exit.PASSED


def tick(
    db: StorePath | None, config: Config, now: datetime | None = None, stop: threading.Event | None = None
) -> Outcome:
    """Do what is due at `now`. Raises StoreBusyError if another watch is at work."""
    moment, halt, outcome = now or times.now(), stop or threading.Event(), Outcome()

    def check_contracts() -> None:
        contracts = load_contracts(config.contracts)  # each time, so that an edit needs no restart
        outcome.judged = verdicts.refresh(db, contracts, moment, config.settle, halt)
        if not halt.is_set():
            with writing(db) as connection, transaction(connection):
                outcome.events += failures.review(connection, config, contracts, moment)

    def look_for_drift() -> None:
        if config.drift.enabled:
            outcome.looks, events = looks.catch_up(db, config, moment, halt)
            outcome.events += events

    def deliver() -> None:
        outcome.undelivered = delivery.deliver(db, config, moment, halt)

    with progress.only_watch(db):
        # A broken contract must not stop drift, nor either of them the delivery of what has fired.
        # Catching up on drift can take long, so what waits is sent before it too.
        for step in (check_contracts, deliver, look_for_drift, deliver):
            try:
                step()
            except ToolcheckError as error:
                outcome.problems += [] if str(error) in outcome.problems else [str(error)]
            except Exception as error:
                _log.exception("The watch failed, through a fault of its own:")
                outcome.problems.append(f"{type(error).__name__}: {error}")
        with writing(db) as connection, transaction(connection):
            connection.execute("SET VARIABLE keep_since = $since", {"since": moment - config.keep})
            connection.execute(query("watch/forget"))
            outcome.open_alerts = alerts.read_alerts(connection, "open")
            if not outcome.problems and not halt.is_set():
                state = progress.read(connection)
                state.succeeded = moment
                progress.write(connection, state)
    return outcome


def log_outcome(outcome: Outcome) -> None:
    for event in outcome.events:
        _log.warning("%s: %s", title(event.name, event.alert), event.alert.message)


def watch(
    db: StorePath | None, config: Config, stop: threading.Event, tell: Callable[[Outcome], None] = log_outcome
) -> None:
    """Work in rounds until `stop` is set. What goes wrong in one is logged, and tried again in the next."""
    while not stop.is_set():
        try:
            with writing(db):
                pass  # so that the watch can start before the first span
            outcome = tick(db, config, stop=stop)
            tell(outcome)
            for problem in outcome.problems:
                _log.error("The watch could not do all its work: %s", problem)
        except (ToolcheckError, OSError) as error:
            _log.error("The watch could not work this round: %s", error)
        except Exception:
            _log.exception("The watch failed, through a fault of its own:")
        stop.wait(config.every.total_seconds())
