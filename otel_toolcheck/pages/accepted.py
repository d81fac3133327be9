"""Marking the failures that an accepted alert covers. They still count as failures, but raise no alert."""

from collections.abc import Sequence

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import alerts
from otel_toolcheck.alerts import Alert
from otel_toolcheck.pages.scope import Row
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts


def mark_causes(connection: Connection, causes: Sequence[Row]) -> None:
    """Give each row of queries/pages/causes.sql `accepted`, an alert's id or None, and `accepted_runs`."""
    standing = alerts.accepted(alerts.read_alerts(connection))
    for cause in causes:
        cause |= {"accepted": None, "accepted_runs": 0}
        named = {"contract": cause["contract"], "cause": cause["cause"]}
        if cause["is_error"] and any(
            own.contract == cause["contract"] and own.shows(cause["cause"]) for own in standing
        ):
            for group in list(dicts(connection, query("pages/cause_labels"), named)):
                if number := _accepted_by(standing, group, cause["contract"], cause["cause"]):
                    cause |= {"accepted": number, "accepted_runs": cause["accepted_runs"] + group["runs"]}


def mark_findings(connection: Connection, verdicts: Sequence[Row]) -> None:
    """Give each finding of these rows of queries/pages/run_verdicts.sql `accepted`, an alert's id or None."""
    standing = alerts.accepted(alerts.read_alerts(connection))
    for verdict in verdicts:
        for finding in verdict["findings"]:
            own = standing if finding["is_error"] else []
            finding["accepted"] = _accepted_by(own, finding, verdict["contract"], finding["cause"])


def _accepted_by(standing: Sequence[Alert], labels: Row, contract: str, cause: str) -> int | None:
    subject = labels["service"], labels["agent"], labels["environment"]
    return next((alert.id for alert in standing if alert.accepts(*subject, contract, cause)), None)
