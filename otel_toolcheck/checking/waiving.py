"""Applying waivers to the findings of a check, and telling what became of each waiver."""

from dataclasses import dataclass, replace
from typing import Literal

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.rules.documents import suggest
from otel_toolcheck.rules.language import HEALTH, ContractSet
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import load_rows, run
from otel_toolcheck.store.run_ids import names_run

_COLUMNS = {"waiver": "INTEGER", "expired": "BOOLEAN"} | dict.fromkeys(("name", "run", "pattern", "reason"), "VARCHAR")


@dataclass(frozen=True)
class WaiverUse:
    """A waiver as it was written, and what it did in one check."""

    place: str
    contract: str | None
    run: str | None
    cause: str | None
    reason: str
    until: str | None
    status: Literal["used", "expired", "unmatched"]
    hint: str | None  # why it may have matched nothing

    @property
    def note(self) -> str | None:
        """What to tell of one that was not used."""
        if self.status == "expired":
            return f"the waiver expired after {self.until}"
        if self.status == "unmatched":
            return "the waiver matches no failure in these runs" + (f": {self.hint}" if self.hint else "")
        return None


def waive(connection: Connection, contracts: ContractSet) -> None:
    """Give the verdict `waived` to the failures in check_found that the waivers cover."""
    if not contracts.waivers:
        return
    rows = [
        {
            "waiver": number,
            "expired": waiver.is_expired,
            "name": waiver.contract,
            "run": waiver.run,
            "pattern": waiver.cause_pattern,
            "reason": waiver.reason,
        }
        for number, waiver in enumerate(contracts.waivers)
    ]
    load_rows(connection, "check_waivers", _COLUMNS, rows)
    run(connection, query("check/offending_runs"))
    run(connection, query("check/waive").replace("{names_run}", names_run("run")))


def waiver_uses(connection: Connection, contracts: ContractSet) -> list[WaiverUse]:
    """What each waiver did in the last judge() of these contracts."""
    if not contracts.waivers:
        return []
    names = [HEALTH, *(contract.name for contract in contracts.contracts)]
    rows = run(connection, query("check/waiver_uses")).fetchall()
    uses = []
    for waiver, (status, hint) in zip(contracts.waivers, rows, strict=True):
        use = WaiverUse(waiver.place, **dict(waiver), status=status, hint=hint)
        if waiver.contract and waiver.contract not in names:
            use = replace(use, hint=f"no contract is named {waiver.contract!r}{suggest(waiver.contract, names)}")
        uses.append(use)
    return uses


def combined(*uses: WaiverUse) -> WaiverUse:
    """One waiver's use over several checks of different runs."""
    return min(uses, key=lambda use: (use.status != "used", use.hint is None))


def runs_to_waive(connection: Connection, run_id: str, contract: str, cause: str) -> list[str]:
    """What waivers must give as `run` to cover a failure that the last judge() reported on `run_id`."""
    run(connection, query("check/offending_runs"))
    given = {"run_id": run_id, "contract": contract, "cause": cause}
    rows = run(connection, query("check/runs_to_waive"), given).fetchall()
    return [holder for (holder,) in rows]
