"""One call of instrument(): its settings, its output, and the runs that it has open."""

import os
import time
from pathlib import Path

from otel_toolcheck.capture import forksafe
from otel_toolcheck.capture.output import Output
from otel_toolcheck.capture.runs import OpenRuns, Origin, Run


class Session:
    def __init__(self, output: Output, db: Path | None = None, service: str | None = None) -> None:
        self.output = output
        self.db = db
        self.service = service  # when given, it outranks the name in the application's resource
        self.intent = os.environ.get("TOOLCHECK_INTENT") or None
        self.input = os.environ.get("TOOLCHECK_INPUT") or None
        self.conversation_id = os.environ.get("TOOLCHECK_CONVERSATION_ID") or None
        self.runs = OpenRuns()

    def new_run(self, origin: Origin, conversation_id: str | None, *, implicit: bool) -> Run:
        return Run(self.output, self.runs, origin, conversation_id or self.conversation_id, implicit=implicit)

    def forget_parent_process(self) -> None:
        """After a fork, what was open is the parent's to finish."""
        self.runs.active, self.runs.inherited = False, True
        self.runs = OpenRuns()

    def sweep(self) -> None:
        """End the runs that have been idle too long. Called by a delivery thread, which must not wait for the lock."""
        if forksafe.lock.acquire(blocking=False):
            forksafe.lock.release()
            self.runs.evict()

    def close_runs(self) -> None:
        """End what is still open, as the process or the session is about to."""
        for call in self.runs.open_streams():
            call.stop_watching()
        self.runs.evict(everything=True)

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        for call in self.runs.open_streams():
            call.catch_up(end_if_finished=True)
        flushed = [outlet.flush(max(deadline - time.monotonic(), 0)) for outlet in self.output.outlets]
        return all(flushed)

    def close(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        self.close_runs()
        for outlet in self.output.outlets:
            outlet.close(max(deadline - time.monotonic(), 0))
