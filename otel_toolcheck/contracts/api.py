"""`toolcheck.check()`."""

from datetime import datetime

from otel_toolcheck.contracts.judging import judge
from otel_toolcheck.contracts.loading import Source, load_contracts
from otel_toolcheck.contracts.results import Report, results, summarise
from otel_toolcheck.store.access import reading
from otel_toolcheck.store.paths import StorePath
from otel_toolcheck.store.selection import Selection


def check(
    db: StorePath | None = None,
    *contracts: Source,
    service: str | None = None,
    since: str | datetime | None = None,
    until: str | datetime | None = None,
    max_unknown: float = 0.5,
    passes: bool = False,
) -> Report:
    """Judge a store's runs by contracts (files, folders or dicts) and by the health checks.

    The report is true when the command would exit with 0, and prints as the command does. Its `results` hold what did
    not pass; `passes` adds the rest. Bad input raises ToolcheckError.
    """
    loaded, selection = load_contracts(*contracts), Selection.parse(service, since, until)
    with reading(db) as connection:
        judge(connection, loaded, selection)
        report = summarise(connection, loaded, max_unknown)
        report.results = list(results(connection, passes))
    return report
