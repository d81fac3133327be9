"""Recording and judging a test's runs for the pytest plugin. The first test that uses the plugin loads it."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.capture.api import flush, recording
from otel_toolcheck.checking.alignment import align
from otel_toolcheck.checking.judging import judge
from otel_toolcheck.checking.results import Result, results
from otel_toolcheck.checking.waiving import waiver_uses
from otel_toolcheck.diffs.steps import read_runs
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.report.diff import alignment_lines
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.rules.loading import Part
from otel_toolcheck.store.runs import choose_runs, listed_json
from otel_toolcheck.store.selection import Selection
from otel_toolcheck.testing import snapshots
from otel_toolcheck.testing.markers import MarkerSettings, read_markers
from otel_toolcheck.testing.plugin import WAIVED, WAIVER
from otel_toolcheck.testing.scratch import ScratchStore
from otel_toolcheck.text import count, printable

_NO_RUN = (
    "the test made no run: no call of an OpenAI or Anthropic client, an agent framework or a @toolcheck.tool was seen. "
    "Calls in fixtures, in other processes, or on a mock that replaces the client are not recorded."
)


class Recorder:
    """Holds the spans of the current test. There is one for each pytest process."""

    def __init__(self) -> None:
        self._store = ScratchStore()
        self._files: dict[Path, list[Part]] = {}
        self._spans: list[Span] = []
        self._landed: tuple[int, Connection] | None = None

    def close(self) -> None:
        self._store.close()

    def forget(self) -> None:
        self._spans, self._landed = [], None

    def wanted(self, item: pytest.Item) -> MarkerSettings:
        return read_markers(item, self._files)

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        self.forget()
        with recording(self._spans.extend):
            yield

    def runs(self) -> list[dict[str, Any]]:
        flush()
        connection = self._connection()
        choose_runs(connection, Selection(), None)
        return [json.loads(run) for part in listed_json(connection) for run in part.values()]

    def _connection(self) -> Connection:
        spans = list(self._spans)
        if self._landed is None or self._landed[0] != len(spans):
            self._landed = len(spans), self._store.holding(spans)
        return self._landed[1]

    def verify(self, item: pytest.Item, wanted: MarkerSettings, *, update: bool) -> Path | None:
        """Raises ToolcheckError with the report of a failure. Returns the snapshot, if one was written."""
        if not self._spans:
            raise ToolcheckError(_NO_RUN)
        connection = self._connection()
        run_ids = [
            row[0] for row in connection.execute("SELECT run_id FROM runs ORDER BY start_time, run_id").fetchall()
        ]
        if not run_ids:
            raise ToolcheckError(_NO_RUN)
        lines = _judged(connection, item, wanted.contracts, wanted.groups, run_ids) if wanted.contracts else []
        if wanted.snapshot and not (update and lines):
            runs = read_runs(connection)
            try:
                if update:
                    return wanted.snapshot if snapshots.write(wanted.snapshot, runs, wanted.ignored) else None
                if found := snapshots.differences(wanted.snapshot, runs, wanted.ignored, wanted.tolerance):
                    lines += [f"FAIL snapshot: the test differs from {wanted.snapshot}", *found]
                    lines.append("If the change is intended, run pytest --toolcheck-update.")
            except (ToolcheckError, OSError) as error:
                lines.append(str(error))
        if lines:
            raise ToolcheckError("\n".join(lines))
        return None


def _judged(
    connection: Connection, item: pytest.Item, contracts: ContractSet, groups: list[list[str]], run_ids: list[str]
) -> list[str]:
    judge(connection, contracts, ended=True)
    found = list(results(connection, passes=True))
    lines = []
    for result in found:
        where = f", run {run_ids.index(result.run_id) + 1} of {len(run_ids)}" if len(run_ids) > 1 else ""
        for finding in result.findings:
            text = printable(f"{result.contract} ({finding.rule}){where}: {finding.message}")
            if finding.verdict == "waived":
                item.user_properties.append((WAIVED, f"{text} (reason: {printable(finding.reason or '')})"))
            elif finding.verdict == "fail" and finding.severity == "warning":
                item.warn(pytest.PytestWarning(f"toolcheck: {text}"))
            else:
                lines.append(f"{finding.verdict.upper()} {text}")
        lines += _aligned(connection, contracts, result)
    for use in waiver_uses(connection, contracts):
        item.user_properties.append((WAIVER, (use.place, use.note and printable(use.note))))
    applied = {result.contract for result in found}
    for names in groups:
        if applied.isdisjoint(names):
            lines.append(f"UNKNOWN: none of the test's runs meets the `when` of {', '.join(names)}")
    if not groups and not lines and (unjudged := len(run_ids) - len(found)):
        lines.append(f"UNKNOWN: no health check could judge {count(unjudged, 'run')}: too little was recorded")
    return lines


def _aligned(connection: Connection, contracts: ContractSet, result: Result) -> list[str]:
    if not any((each.rule, each.verdict, each.severity) == ("sequence", "fail", "error") for each in result.findings):
        return []
    contract = next(contract for contract in contracts.contracts if contract.name == result.contract)
    return [line.plain for line in alignment_lines(align(connection, contract, result.run_id))]
