"""The watch's state as Prometheus metrics, read from the store at each scrape."""

from collections.abc import Iterable
from datetime import UTC

import duckdb
from duckdb import DuckDBPyConnection as Connection
from prometheus_client import CollectorRegistry, Gauge
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from otel_toolcheck.drift.plan import HOUR
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.sql import query
from otel_toolcheck.store import connections
from otel_toolcheck.store.paths import StorePath, store_path
from otel_toolcheck.store.set_aside import SetAside
from otel_toolcheck.watch import progress

# Well inside Prometheus's scrape timeout. A busy store is answered for by the last values that were read.
_WAIT_SECONDS = 2.0
_AGENT = "coalesce(service, ''), coalesce(agent, '')"
_FROM_SQL = [
    (
        "toolcheck_alerts_open",
        "Open alerts.",
        ["service", "agent", "source", "contract"],
        f"SELECT {_AGENT}, source, coalesce(contract, ''), count(*) FILTER (state = 'open') FROM alerts GROUP BY ALL",
    ),
    (
        "toolcheck_environment_alerts_open",
        "Open alerts, by environment.",
        ["service", "agent", "environment", "source", "contract"],
        f"""SELECT {_AGENT}, coalesce(environment, ''), source, coalesce(contract, ''), count(*) FILTER (state = 'open')
        FROM alerts GROUP BY ALL""",
    ),
    (
        "toolcheck_drift_judged",
        "1 if the last window had enough runs to be judged for drift, or showed drift.",
        ["service", "agent"],
        f"""SELECT {_AGENT}, max((status <> 'too_few')::INTEGER) FROM drift_looks
        WHERE window_end = (SELECT max(window_end) FROM drift_looks) GROUP BY ALL""",
    ),
    (
        "toolcheck_environment_drift_judged",
        "1 if an environment's last window had enough runs to be judged for drift, or showed drift.",
        ["service", "agent", "environment"],
        f"""SELECT {_AGENT}, coalesce(environment, ''), max((status <> 'too_few')::INTEGER) FROM drift_looks
        WHERE window_end = (SELECT max(window_end) FROM drift_looks) GROUP BY ALL""",
    ),
    (
        "toolcheck_refused_requests",
        "Stored tool requests that a guard refused.",
        ["service", "agent"],
        f"""SELECT {_AGENT}, count(*) FROM runs
        JOIN (SELECT run_id FROM tool_requests WHERE refusal IS NOT NULL) USING (run_id) GROUP BY ALL""",
    ),
    (
        "toolcheck_notifications_waiting",
        "Notifications that their target has not taken yet.",
        ["target"],
        "SELECT target, count(*) FILTER (delivered_at IS NULL AND failed_at IS NULL) FROM outbox GROUP BY ALL",
    ),
    (
        "toolcheck_notifications_failed",
        "Stored notifications that their target refused for good.",
        ["target"],
        "SELECT target, count(failed_at) FROM outbox GROUP BY ALL",
    ),
]


class WatchCollector(Collector):
    def __init__(self, db: StorePath | None) -> None:
        self._path = store_path(db)
        self._last: list[Metric] = []

    def describe(self) -> Iterable[Metric]:
        """Nothing, so that registering does not read the store."""
        return []

    def collect(self) -> Iterable[Metric]:
        try:
            with connections.opened(self._path, write=False, files=False, wait=_WAIT_SECONDS) as connection:
                self._last, fresh = _read(connection), 1
        except (ToolcheckError, duckdb.Error):
            fresh = 0
        fresh_help = "1 if the store could be read for this scrape; else the watch's metrics are the last that were."
        return [*self._last, GaugeMetricFamily("toolcheck_watch_metrics_fresh", fresh_help, fresh)]


def add_set_aside_gauge(registry: CollectorRegistry, db: StorePath | None) -> None:
    """For a watch that runs by itself. The receiver has this metric among its own."""
    gauge = Gauge("toolcheck_set_aside_traces", "Traces that could not land, and wait for a retry.", registry=registry)
    gauge.set_function(lambda: len(SetAside(db).trace_ids()))


def _read(connection: Connection) -> list[Metric]:
    state, labels = progress.read(connection), ["service", "agent", "contract", "verdict"]
    # Gauges, since late spans revise verdicts and old ones are forgotten.
    stored = GaugeMetricFamily("toolcheck_verdicts", "Stored verdicts.", labels=labels)
    recent = GaugeMetricFamily(
        "toolcheck_verdicts_last_hour", "Verdicts of the last settled hour's runs.", labels=labels
    )
    for *values, runs, of_hour in connection.execute(
        query("watch/metrics"), {"recent": state.settled - HOUR, "settled": state.settled}
    ).fetchall():
        stored.add_metric(values, runs)
        recent.add_metric(values, of_hour)
    metrics: list[Metric] = [stored, recent]
    for name, text, labels, sql in _FROM_SQL:
        family = GaugeMetricFamily(name, text, labels=labels)
        for *values, number in connection.execute(sql).fetchall():
            family.add_metric(values, number)
        metrics.append(family)
    if state.succeeded:
        seconds = state.succeeded.replace(tzinfo=UTC).timestamp()
        metrics.append(
            GaugeMetricFamily("toolcheck_watch_last_success_timestamp_seconds", "The last whole round.", seconds)
        )
    return metrics
