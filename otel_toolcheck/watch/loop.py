"""The watch: one round of work, and rounds without end."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from otel_toolcheck import alerts, times
from otel_toolcheck.alerts import Alert, Event
from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.drift.results import Look
from otel_toolcheck.errors import Exit, ToolcheckError
from otel_toolcheck.report.alerts import title
from otel_toolcheck.sql import query
from otel_toolcheck.store.access import writing
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.paths import StorePath, store_path
from otel_toolcheck.store.unlanded import NotLandedError, Unlanded, landed_reading
from otel_toolcheck.watch import conditions, delivery, failures, last_resort, looks, progress, verdicts
from otel_toolcheck.watch.config import Config

_log = logging.getLogger(__name__)


@dataclass
class Outcome:
    judged: int = 0
    looks: list[Look] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    open_alerts: list[Alert] = field(default_factory=list)
    finished: bool = False  # until then, open_alerts is not known
    undelivered: int = 0
    problems: list[str] = field(default_factory=list)
    unlanded: Unlanded = field(default_factory=Unlanded)
    stopped: dict[str, str] = field(default_factory=dict)  # the contracts whose SQL had to be stopped, and why

    @property
    def not_judged(self) -> list[str]:
        """Why a round that did its work still says too little."""
        unknown = [f"the contract {name} is unknown: {reason}" for name, reason in self.stopped.items()]
        return [str(self.unlanded), *unknown] if self.unlanded else unknown

    @property
    def exit_status(self) -> Exit:
        if self.problems or self.undelivered or self.not_judged:
            return Exit.NOT_JUDGED
        return Exit.VIOLATION if self.open_alerts else Exit.PASSED


def tick(
    db: StorePath | None, config: Config, now: datetime | None = None, stop: threading.Event | None = None
) -> Outcome:
    """Do what is due at `now`. Raises StoreBusyError if another watch is at work."""
    moment, halt, outcome = now or times.now(), stop or threading.Event(), Outcome()

    def check_contracts() -> None:
        contracts = load_contracts(config.contracts)  # each time, so that an edit needs no restart
        outcome.judged = verdicts.refresh(
            db, contracts, moment, config.settle, outcome.unlanded.of_kind("waiting"), halt
        )
        if not halt.is_set():
            with writing(db) as connection, transaction(connection):
                outcome.events += failures.review(connection, config, contracts, outcome.unlanded, moment)
                outcome.stopped = progress.read(connection).stopped
                outcome.events += conditions.review_queries(connection, config, outcome.stopped, moment)

    def listen_for_silence() -> None:
        with writing(db) as connection, transaction(connection):
            outcome.events += conditions.review_traffic(connection, config, outcome.unlanded, moment)

    def look_for_drift() -> None:
        if config.drift.enabled:
            outcome.looks, events = looks.catch_up(db, config, outcome.unlanded, moment, halt)
            outcome.events += events

    def deliver() -> None:
        outcome.undelivered = delivery.deliver(db, config, moment, halt)

    def finish() -> None:
        with writing(db) as connection, transaction(connection):
            connection.execute("SET VARIABLE keep_since = $since", {"since": moment - config.keep})
            connection.execute(query("watch/forget"))
            outcome.open_alerts = alerts.read_alerts(connection, "open")
            outcome.finished = True
            if not outcome.problems and not halt.is_set():
                state = progress.read(connection)
                state.succeeded = moment
                progress.write(connection, state)

    with progress.only_watch(db):
        if not _land(db, config, moment, halt, outcome):
            return outcome
        # A broken contract must not stop drift, nor either of them the delivery of what has fired.
        # Catching up on drift can take long, so what waits is sent before it too.
        for step in (check_contracts, listen_for_silence, deliver, look_for_drift, deliver, finish):
            try:
                step()
            except ToolcheckError as error:
                outcome.problems += [] if str(error) in outcome.problems else [str(error)]
            except Exception as error:
                _log.exception("The watch failed, through a fault of its own:")
                outcome.problems.append(f"{type(error).__name__}: {error}")
    return outcome


def _land(db: StorePath | None, config: Config, now: datetime, stop: threading.Event, outcome: Outcome) -> bool:
    """Land what waits, and alert on what does not land. False if spans wait and the store cannot be written."""
    try:
        with landed_reading(db) as (_, outcome.unlanded):
            pass
        waiting = outcome.unlanded.of_kind("waiting")
        told_already = bool(waiting) and last_resort.is_open(db, config)
        with writing(db) as connection, transaction(connection):
            events = conditions.review_landing(connection, config, outcome.unlanded, now, told_already=told_already)
    except (ToolcheckError, OSError) as error:
        if isinstance(error, NotLandedError):
            outcome.unlanded = error.unlanded
        if not (waiting := outcome.unlanded.of_kind("waiting")):
            raise
        outcome.problems.append(f"nothing was judged, as the store cannot be written: {error.__cause__ or error}")
        outcome.events += last_resort.fire(db, config, waiting, now, stop)
        return False
    outcome.events += events if waiting else [*last_resort.resolve(db, config, now, stop), *events]
    return True


def log_outcome(outcome: Outcome) -> None:
    for event in outcome.events:
        _log.warning("%s: %s", title(event.name, event.alert), event.alert.message)


def watch(
    db: StorePath | None, config: Config, stop: threading.Event, tell: Callable[[Outcome], None] = log_outcome
) -> None:
    """Work in rounds until `stop` is set. What goes wrong in one is logged, and tried again in the next."""
    while not stop.is_set():
        try:
            if not store_path(db).exists():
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
