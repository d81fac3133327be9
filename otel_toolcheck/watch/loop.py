"""The watch's main loop. A round pulls and lands spans, checks contracts, traffic and drift, and delivers alerts."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import alerts, times
from otel_toolcheck.alerts import Alert, Event, Undelivered
from otel_toolcheck.checking.judging import stopped_sentence
from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.drift.results import Look
from otel_toolcheck.errors import Exit, ToolcheckError
from otel_toolcheck.report.alerts import title
from otel_toolcheck.rules.waivers import Waiver
from otel_toolcheck.store import pulling
from otel_toolcheck.store.access import writing
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.paths import StorePath, store_path
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.store.selection import SELECTED, Selection
from otel_toolcheck.store.unlanded import NotLandedError, Unlanded, landed_reading
from otel_toolcheck.watch import (
    checkpoints,
    conditions,
    contract_alerts,
    delivery,
    last_resort,
    looks,
    progress,
    retired,
    unconfigured,
    verdicts,
)
from otel_toolcheck.watch.config import Config
from otel_toolcheck.watch.unconfigured import Duties

_log = logging.getLogger(__name__)

_NOTHING_KEPT = (
    "the config's filter keeps none of the store's runs, so nothing is judged: check service, agent, intent and where"
)


@dataclass
class RoundResult:
    """What one round did, and what it could not do."""

    judged: int = 0
    unpulled: list[str] = field(default_factory=list)  # for each source that was not read whole, why
    looks: list[Look] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    open_alerts: list[Alert] = field(default_factory=list)
    finished: bool = False  # until then, open_alerts is not known
    undelivered: int = 0
    refused: list[Undelivered] = field(default_factory=list)  # for good, in this round
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # these leave the exit status alone
    unlanded: Unlanded = field(default_factory=Unlanded)
    stopped: dict[str, str] = field(default_factory=dict)  # the contracts whose SQL had to be stopped, and why

    @property
    def not_judged(self) -> list[str]:
        """What the round could not judge: spans that did not land, and contracts whose SQL timed out."""
        unknown = [stopped_sentence(*each) for each in self.stopped.items()]
        return [str(self.unlanded), *unknown] if self.unlanded else unknown

    @property
    def exit_status(self) -> Exit:
        if self.problems or self.undelivered or self.refused or self.not_judged:
            return Exit.NOT_JUDGED
        return Exit.VIOLATION if self.open_alerts else Exit.PASSED


def tick(
    db: StorePath | None, config: Config | None, now: datetime | None = None, stop: threading.Event | None = None
) -> RoundResult:
    """Run one round at the time `now`. Raises StoreBusyError if another watch is running."""
    with progress.only_watch(db):
        duties = Duties(config) if config else unconfigured.duties(store_path(db))
        return _round(db, duties, now or times.now(), stop or threading.Event())


def _round(db: StorePath | None, duties: Duties, moment: datetime, halt: threading.Event) -> RoundResult:
    config, result = duties.config, RoundResult(warnings=[duties.warning] if duties.warning else [])

    def check_contracts() -> None:
        # Loaded each time, so that an edit needs no restart.
        contracts = load_contracts(config.contracts) if duties.is_given else duties.health
        if contracts is None:
            return
        result.warnings += [_expired(waiver) for waiver in contracts.waivers if waiver.is_expired]
        if duties.is_given:
            with writing(db) as connection:
                unconfigured.remember(connection, config, contracts)
                if _keeps_no_run(connection, config.selection):
                    result.warnings.append(_NOTHING_KEPT)
        waiting = result.unlanded.of_kind("waiting")
        result.judged = verdicts.refresh(db, config, contracts, moment, waiting, halt, leave_others=not duties.is_given)
        if not halt.is_set():
            with writing(db) as connection, transaction(connection):
                _review_contracts(connection, duties, checkpoints.names_of(contracts), moment, result)

    def check_traffic() -> None:
        with writing(db) as connection, transaction(connection):
            if config.sources and not halt.is_set():
                result.events += conditions.review_sources(connection, config, result.unpulled, moment)
            if duties.watches_traffic and config.silence.enabled and not result.unpulled:
                result.events += conditions.review_traffic(connection, config, result.unlanded, moment)

    def look_for_drift() -> None:
        # A window that lacks some of its runs could look like drift.
        if duties.watches_traffic and config.drift.enabled and not result.unpulled:
            result.looks, events = looks.catch_up(db, config, result.unlanded, moment, halt)
            result.events += events

    def deliver() -> None:
        result.undelivered = delivery.deliver(db, config, moment, halt)

    def finish() -> None:
        with writing(db) as connection, transaction(connection):
            state = progress.read(connection)
            if duties.expires:
                verdicts.expire(connection, state, moment - config.keep)
            if duties.watches_traffic and not result.problems and not halt.is_set():
                state.succeeded = moment
            progress.write(connection, state)
            result.refused = [each for each in alerts.undelivered(connection) if each.failed_at == moment]
            result.open_alerts = alerts.read_alerts(connection, "open")
            result.finished = True

    result.unpulled = _pull(db, config, moment, halt)
    result.problems += result.unpulled
    if not _land(db, config, moment, halt, result):
        return result
    # A broken contract must not stop drift, nor either of them the delivery of what has fired.
    # Catching up on drift can take long, so what waits is sent before it too.
    for step in (check_contracts, check_traffic, deliver, look_for_drift, deliver, finish):
        try:
            step()
        except ToolcheckError as error:
            result.problems += [] if str(error) in result.problems else [str(error)]
        except Exception as error:
            _log.exception("The watch failed, through a fault of its own:")
            result.problems.append(f"{type(error).__name__}: {error}")
    return result


def _keeps_no_run(connection: Connection, selection: Selection) -> bool:
    """Whether the store has runs and the filter leaves all of them out, as a mistyped one does."""
    left_out = f"SELECT EXISTS (FROM runs) AND NOT EXISTS (FROM runs WHERE {SELECTED})"
    return selection != Selection() and bool(scalar(connection, left_out, selection.parameters()))


def _expired(waiver: Waiver) -> str:
    return f"{waiver.place}: the waiver expired after {waiver.until}, so its failures count again ({waiver.reason})"


def _review_contracts(
    connection: Connection, duties: Duties, names: list[str], now: datetime, result: RoundResult
) -> None:
    events = retired.close_unwatched(connection, duties.config, now) if duties.is_given else []
    events += contract_alerts.review(connection, duties.config, names, result.unlanded, now)
    if duties.is_given:
        reached = progress.read(connection).checkpoints
        result.stopped = {name: own.stopped for name, own in reached.items() if own.stopped}
        events += conditions.review_queries(connection, duties.config, result.stopped, now)
    result.events += events


def _pull(db: StorePath | None, config: Config, now: datetime, stop: threading.Event) -> list[str]:
    """Pull from each source, and say what went wrong with any."""
    errors = []
    for source in config.sources:
        backend, wanted = source.opened(), pulling.Range(until=now, overlap=source.overlap, first=source.since)
        try:
            errors.append(pulling.pull(db, backend, wanted, stop=stop).error)
        except (ToolcheckError, OSError) as error:
            errors.append(f"{backend.name}: {error}")
    return [error for error in errors if error]


def _land(db: StorePath | None, config: Config, now: datetime, stop: threading.Event, result: RoundResult) -> bool:
    """Land what waits, and alert on what does not land. False if spans wait and the store cannot be written."""
    try:
        with landed_reading(db) as (_, result.unlanded):
            pass
        waiting = result.unlanded.of_kind("waiting")
        already_notified = bool(waiting) and last_resort.is_open(db, config)
        with writing(db) as connection, transaction(connection):
            events = conditions.review_landing(
                connection, config, result.unlanded, now, already_notified=already_notified
            )
    except (ToolcheckError, OSError) as error:
        if isinstance(error, NotLandedError):
            result.unlanded = error.unlanded
        if not (waiting := result.unlanded.of_kind("waiting")):
            raise
        result.problems.append(f"nothing was judged, as the store cannot be written: {error.__cause__ or error}")
        result.events += last_resort.fire(db, config, waiting, now, stop)
        return False
    result.events += events if waiting else [*last_resort.resolve(db, config, now, stop), *events]
    return True


def log_round(result: RoundResult) -> None:
    for event in result.events:
        _log.warning("%s: %s", title(event.name, event.alert), event.alert.closed_reason or event.alert.message)


def watch(
    db: StorePath | None,
    config: Config | None,
    stop: threading.Event,
    on_round: Callable[[RoundResult], None] = log_round,
) -> None:
    """Work in rounds until `stop` is set. What goes wrong in one is logged, and tried again in the next."""
    warned: list[str] = []
    while not stop.is_set():
        try:
            if not store_path(db).exists():
                with writing(db):
                    pass  # so that the watch can start before the first span
            result = tick(db, config, stop=stop)
            for warning in result.warnings:
                if warning not in warned:  # each is said once, not every minute
                    _log.warning("warning: %s", warning)
            warned = result.warnings
            on_round(result)
            for problem in result.problems:
                _log.error("The watch could not do all its work: %s", problem)
        except (ToolcheckError, OSError) as error:
            _log.error("The watch could not work this round: %s", error)
        except Exception:
            _log.exception("The watch failed, through a fault of its own:")
        stop.wait((config or Config()).every.total_seconds())
