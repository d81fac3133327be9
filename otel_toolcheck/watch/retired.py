"""Alerts that end because the config or a contract changed, or runs were erased. They are closed, never resolved."""

from datetime import datetime

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import alerts
from otel_toolcheck.alerts import Alert, Event
from otel_toolcheck.rules.language import HEALTH
from otel_toolcheck.store.selection import SELECTED, Selection
from otel_toolcheck.watch import failures, progress
from otel_toolcheck.watch.checkpoints import Checkpoint
from otel_toolcheck.watch.config import Config

WAIVED = "its failures are waived"
_FILTERED = "the config's filter no longer covers its runs"


def close_unwatched(connection: Connection, config: Config, now: datetime) -> list[Event]:
    """Close the open alerts on what the config no longer checks. Call it after the verdicts are refreshed."""
    checkpoints, events = progress.read(connection).checkpoints, []
    for alert in alerts.read_alerts(connection, "open"):
        reason = _why_switched_off(alert, config)
        if alert.source in ("contract", "query") and alert.contract not in checkpoints:
            reason = f"the contract {alert.contract} was taken out of the config"
        elif checkpoints[HEALTH].changed == "filter" and _is_filtered_out(connection, config, alert):
            reason = _FILTERED
        if reason:
            events += alerts.close(connection, alert, "closed", now, now, reason)
    return events


def _why_switched_off(alert: Alert, config: Config) -> str | None:
    if alert.source == "drift" and not config.drift.enabled:
        return "drift was switched off in the config"
    if alert.source == "traffic" and not config.silence.enabled:
        return "silence alerts were switched off in the config"
    if alert.source == "pull" and not config.sources:
        return "the sources were taken out of the config"
    return None


def _is_filtered_out(connection: Connection, config: Config, alert: Alert) -> bool:
    """Whether the filter keeps no run of the alert's agent and environment or, for drift, none of its examples."""
    if alert.source not in ("contract", "drift", "traffic") or config.selection == Selection():
        return False
    kept = f"""SELECT environment, bool_or({SELECTED}), bool_or({SELECTED}) FILTER (run_id IN $examples::VARCHAR[])
        FROM runs WHERE (service, agent) IS NOT DISTINCT FROM ($its_service::VARCHAR, $its_agent::VARCHAR) GROUP BY 1"""
    own = {"its_service": alert.service, "its_agent": alert.agent, "examples": alert.examples}
    rows = [
        row for row in connection.execute(kept, config.selection.parameters() | own).fetchall() if alert.covers(row[0])
    ]
    examples = [is_kept for _, _, is_kept in rows if is_kept is not None and alert.source == "drift"]
    return not any(examples or [is_kept for _, is_kept, _ in rows])


def why_no_longer_failing(connection: Connection, alert: Alert, checkpoint: Checkpoint) -> str | None:
    """Why an open alert's runs no longer fail, after an erasure or after being judged anew. None if they still do."""
    was_erased = not alert.examples  # nothing else takes them away
    labels = "SELECT service, agent, environment FROM runs WHERE run_id IN ?::VARCHAR[]"
    examples = connection.execute(labels, [alert.examples]).fetchall()
    # A late span can name the agent or the environment of a run that had none.
    has_moved = examples and not any(
        row[:2] == (alert.service, alert.agent) and alert.covers(row[2]) for row in examples
    )
    if not (checkpoint.changed or was_erased or has_moved) or checkpoint.stopped:
        return None
    since = min(alert.window_start, alert.tracking.failing_since or alert.window_start)
    found = failures.during(connection, alert, since, datetime.max)  # noqa: DTZ901
    if {each.verdict for each in [each for each in found if alert.shows(each.cause)] or found} == {"waived"}:
        return WAIVED
    if any(each.verdict == "fail" for each in found):
        return None
    if was_erased:
        return "its failing runs were erased"
    if has_moved:
        return "late spans showed that its failing runs are of another agent or environment"
    if checkpoint.changed == "filter":
        return _FILTERED
    if examples:  # runs that were pruned have no failures either
        return f"the contract {alert.contract} or a setting changed, and the same runs no longer fail it as an error"
    return None
