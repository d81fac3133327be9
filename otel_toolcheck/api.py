"""`toolcheck.check()`, and the printable report that it gives."""

from datetime import datetime

from otel_toolcheck.checking.gate import judge_gate
from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.checking.results import Report, results
from otel_toolcheck.report.verdicts import report_text
from otel_toolcheck.rules.loading import Source
from otel_toolcheck.store.paths import StorePath
from otel_toolcheck.store.selection import GivenWhere, Selection
from otel_toolcheck.store.unlanded import landed_reading


class PrintableReport(Report):
    """A report whose str() is what `toolcheck check` prints."""

    def __str__(self) -> str:
        return report_text(self)


def check(
    db: StorePath | None = None,
    *contracts: Source,
    service: str | None = None,
    agent: str | None = None,
    intent: str | None = None,
    where: GivenWhere = None,
    since: str | datetime | None = None,
    until: str | datetime | None = None,
    max_unknown: float = 0.5,
    passes: bool = False,
) -> PrintableReport:
    """Judge a store's runs by contracts (files, folders or dicts) and by the health checks.

    The report is true when the command would exit with 0, and prints as the command does. Its `results` hold what did
    not pass; `passes` adds the rest. Bad input raises ToolcheckError.
    """
    loaded, selection = load_contracts(*contracts), Selection.parse(service, since, until, agent, intent, where)
    with landed_reading(db, selection) as (connection, unlanded):
        report = judge_gate(connection, loaded, selection, max_unknown, unlanded)
        report.results = list(results(connection, passes))
    return PrintableReport(**vars(report))
