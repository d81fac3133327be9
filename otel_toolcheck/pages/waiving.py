"""The lines that a visitor can paste to waive a failure."""

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.checking.judging import judge
from otel_toolcheck.checking.waiving import runs_to_waive
from otel_toolcheck.pages.scope import Row
from otel_toolcheck.pages.verdicts import STATUSES, of_conversations
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.rules.waivers import waiver_lines
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts
from otel_toolcheck.watch import checkpoints

MOST_FINDINGS = 30  # of one verdict, as many as a page shows


def add_lines(connection: Connection, contracts: ContractSet, run: Row, verdicts: list[Row]) -> None:
    """Give each failure among a run's verdicts the key `waiver`: the lines that waive it in this run alone."""
    loaded, whole = {contract.name for contract in contracts.contracts}, of_conversations(connection, contracts)
    run_id = run["run_id"]
    for verdict in verdicts:
        name, shown = verdict["contract"], verdict["findings"][:MOST_FINDINGS]
        if not (failures := [each for each in shown if STATUSES[each["rank"]] in ("warning", "fail")]):
            continue
        if not (run["conversation_id"] and name in whole):
            for finding in failures:
                finding["waiver"] = waiver_lines(name, finding["cause"], [run_id])
        elif name in loaded:  # only a check tells which runs hold the offending calls
            judge(connection, checkpoints.only(contracts, [name]), run_ids=[run_id], health=False)
            for finding in failures:
                if holders := runs_to_waive(connection, run_id, name, finding["cause"]):
                    finding["waiver"] = waiver_lines(name, finding["cause"], holders)


def of_cause(connection: Connection, contract: str | None, cause: str) -> list[Row]:
    """For each contract with this cause in page_findings: the `reasons` it is waived for, and `waiver` if it fails."""
    rows = list(dicts(connection, query("pages/waived_cause"), {"contract": contract, "cause": cause}))
    return [row | {"waiver": waiver_lines(row["contract"], cause) if row["fails"] else None} for row in rows]
