"""Reading the stored verdicts that contract alerts go by."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.alerts import Alert
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts
from otel_toolcheck.watch.checkpoints import Checkpoint

Part = Literal["recent", "late", "ahead"]  # queries/watch/failing.sql describes them
PARTS: tuple[Part, ...] = ("recent", "late", "ahead")
_EXAMPLES = 3


class Alike(msgspec.Struct):
    """Judged runs that have the same causes: a row of failing.sql."""

    environment: str | None
    part: Part
    passed: bool
    failed: list[tuple[str, str]]  # each cause, with its rule
    waived: list[str]
    runs: int
    first: datetime
    last: datetime
    examples: list[dict[str, Any]]


@dataclass
class Judged:
    """The judged runs of one agent and contract: in one environment or, if `pooled`, in all."""

    service: str | None
    agent: str | None
    contract: str
    environment: str | None
    pooled: bool
    rows: list[Alike] = field(default_factory=list)

    def is_about(self, alert: Alert) -> bool:
        same = (alert.service, alert.agent, alert.contract) == (self.service, self.agent, self.contract)
        return same and (self.pooled or alert.covers(self.environment))

    def runs(self, part: Part) -> int:
        return sum(row.runs for row in self.rows if row.part == part)

    def failures(self, counts: Callable[[str | None, str], bool], tolerate: float) -> dict[Part, list[Alike]]:
        """The failing rows of each part in which more fail than are tolerated.

        Only the causes for which `counts(environment, cause)` holds are failures, and the rows keep only those.
        """
        found: dict[Part, list[Alike]] = {part: [] for part in PARTS}
        for row in self.rows:
            if failed := [(cause, rule) for cause, rule in row.failed if counts(row.environment, cause)]:
                found[row.part].append(msgspec.structs.replace(row, failed=failed))
        return {part: rows for part, rows in found.items() if total(rows) > tolerate * self.runs(part)}


class Failure(NamedTuple):
    environment: str | None
    verdict: str  # fail or waived
    cause: str


def total(rows: Iterable[Alike]) -> int:
    return sum(row.runs for row in rows)


def latest_runs(rows: Iterable[Alike]) -> list[str]:
    examples = sorted(((each["start_time"], each["run_id"]) for row in rows for each in row.examples), reverse=True)
    return [run_id for _, run_id in examples[:_EXAMPLES]]


def read(
    connection: Connection,
    checkpoints: Mapping[str, Checkpoint],
    follow_ups: Sequence[Alert],
    window: tuple[datetime, datetime],
    *,
    pooled: bool,
) -> list[Judged]:
    """The verdicts of these contracts: of the window's runs, the new ones, and those that `follow_ups` failed on."""
    marks = [
        {"contract": name, "alerted": own.alerted, "history_until": own.history_until if own.changed else datetime.min}  # noqa: DTZ901
        for name, own in checkpoints.items()
    ]
    ended = [
        _subject(alert) | {"environments": alert.tracking.environments, "since": alert.tracking.failing_since}
        for alert in follow_ups
    ]
    parameters = {
        "marks": msgspec.json.encode(marks).decode(),
        "follow_ups": msgspec.json.encode(ended).decode(),
        "recent": window[0],
        "now": window[1],
        # These two only spare DuckDB the reading of older verdicts.
        "earliest": min([window[0], *filter(None, (alert.tracking.failing_since for alert in follow_ups))]),
        "first_alerted": min((own.alerted for own in checkpoints.values() if own.alerted), default=None),
    }
    rows: dict[tuple[str | None, str | None, str, str | None], list[Alike]] = defaultdict(list)
    for row in dicts(connection, query("watch/failing"), parameters):
        key = row["service"], row["agent"], row["contract"], None if pooled else row["environment"]
        rows[key].append(msgspec.convert(row, Alike))
    return [Judged(*key, pooled, own) for key, own in rows.items()]


def during(connection: Connection, alert: Alert, since: datetime, until: datetime) -> list[Failure]:
    """What failed, or was waived, in that time under the alert's contract, agent and environments."""
    rows = connection.execute(query("watch/alert_findings"), _subject(alert) | {"since": since, "until": until})
    return [Failure(*row) for row in rows.fetchall() if alert.covers(row[0])]


def _subject(alert: Alert) -> dict[str, Any]:
    return {"service": alert.service, "agent": alert.agent, "contract": alert.contract}
