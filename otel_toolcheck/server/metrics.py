"""What `/metrics` shows."""

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, disable_created_metrics

from otel_toolcheck.server.backlog import Backlog
from otel_toolcheck.server.refusals import Reason
from otel_toolcheck.server.signals import SIGNALS


class Metrics:
    def __init__(self, backlog: Backlog) -> None:
        self.registry = CollectorRegistry()
        disable_created_metrics()  # type: ignore[no-untyped-call]  # they would double the series
        ProcessCollector(registry=self.registry)

        self.requests = self._counter("requests", "Export requests that were acknowledged.", "transport", "signal")
        self.refusals = self._counter("refusals", "Requests that were refused.", "reason")
        self.accepted = self._counter("accepted_records", "Spans and log events written to the inbox.", "signal")
        self.rejected = self._counter("rejected_records", "Invalid records, reported as partial success.", "signal")
        self.landed = self._counter("landed_spans", "Spans that this server moved into the store.")
        self.duplicates = self._counter("duplicate_spans", "Spans that it skipped, as the store had them.")
        self.pruned = self._counter("pruned_runs", "Runs removed by --retain.")
        self.failures = self._counter("store_failures", "Landings and prunings that failed, to be tried again.")
        self.restarts = self._counter("worker_restarts", "Times that a child process died and was replaced.")
        # A series that first appears at 1 shows no increase, and so raises no alert.
        for reason in Reason:
            self.refusals.labels(reason.name.lower())
        for signal in SIGNALS:
            self.accepted.labels(signal.name)
            self.rejected.labels(signal.name)

        self.ready = self._gauge("ready", "1 while spans are taken and landed, else 0.")
        for name, meaning, read in (
            ("inbox_records", "Spans and log events that wait to be landed.", lambda: backlog.waiting.records),
            ("inbox_bytes", "The size of what waits.", lambda: backlog.waiting.size),
            ("inbox_oldest_seconds", "How long the oldest file has waited.", lambda: backlog.oldest_seconds),
            ("inbox_damaged_files", "Files that could not be read, and were set aside.", lambda: backlog.damaged_files),
            ("set_aside_traces", "Traces that could not land, and wait for a retry.", lambda: backlog.set_aside_traces),
        ):
            self._gauge(name, meaning).set_function(read)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"toolcheck_{name}", meaning, labels, registry=self.registry)

    def _gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"toolcheck_{name}", meaning, registry=self.registry)
