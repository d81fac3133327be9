"""Which contract a name's stored verdicts came from, and how far through the runs they reach."""

import hashlib
from collections.abc import Collection
from datetime import datetime, timedelta
from importlib.metadata import version
from typing import Any, Literal

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.checking.windows import counted_tools, longest_window
from otel_toolcheck.drift.plan import EPOCH
from otel_toolcheck.rules.language import HEALTH, Contract, ContractSet
from otel_toolcheck.rules.waivers import Waiver, in_force
from otel_toolcheck.sql import query
from otel_toolcheck.store import rebuild, settings
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.store.selection import Selection


class Checkpoint(msgspec.Struct):
    """One contract's progress. Stored as JSON: the names of the fields are a stored format."""

    fingerprint: str
    selection: Selection  # the config's filter; other runs have no verdict
    of_conversations: bool = False
    window: timedelta | None = None  # of its longest limit across runs
    counted: list[str] = []  # the tools that such limits count
    landed: datetime = EPOCH  # runs that landed up to here, and had settled by `settled`, are judged
    settled: datetime = EPOCH
    quiet: datetime = EPOCH  # conversations quiet since before this were judged as ended
    expired: datetime | None = None  # `keep` has deleted verdicts of runs that started up to here
    stopped: str | None = None  # why its SQL had to be stopped
    stopped_at: datetime = EPOCH
    stopped_from: datetime = EPOCH  # runs that landed after this are unknown for that reason
    alerted: datetime | None = None  # verdicts judged up to here were considered for alerts
    # From when it is judged anew until its alerts are reviewed: why, and before when runs are history.
    changed: Literal["contract", "filter"] | None = None
    history_until: datetime = EPOCH


def fingerprints(connection: Connection, contracts: ContractSet) -> dict[str, str]:
    """For each contract's name, and for "health", a digest of all that decides its verdicts but the runs."""
    chosen = settings.read(connection)
    shared = version("otel-toolcheck"), rebuild.MODEL_VERSION, [chosen[key] for key in settings.DEFAULTS]
    forgotten = scalar(connection, "SELECT count(*) FROM forgotten_traces")
    bases: dict[str, object] = {HEALTH: contracts.health}
    for contract in contracts.contracts:
        prices = contracts.prices if contract.max_cost_usd is not None else None
        reads_other_runs = contract.scope == "conversation" or any(limit.within for limit in contract.limits)
        bases[contract.name] = _rules_of(contract), prices, forgotten if reads_other_runs else None
    described = {name: repr((shared, basis, waivers_of(contracts, name))) for name, basis in bases.items()}
    return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in described.items()}


def _rules_of(contract: Contract) -> dict[str, Any]:
    rules = {key: value for key, value in contract if key not in ("description", "enforce", "examples")}
    return rules | {"sql": [(own.name, own.text) for own in contract.sql]}  # wherever their files are


def names_of(contracts: ContractSet) -> list[str]:
    return [HEALTH, *(contract.name for contract in contracts.contracts)]


def waivers_of(contracts: ContractSet, name: str) -> list[Waiver]:
    """Those in force that can bear on the contract with this name."""
    return [waiver for waiver in in_force(contracts.waivers) if waiver.contract in (None, name)]


def only(contracts: ContractSet, names: Collection[str]) -> ContractSet:
    """The set with just these contracts. Whether the health checks run is an argument of judge()."""
    return contracts.model_copy(update={"contracts": [each for each in contracts.contracts if each.name in names]})


def unstarted(contracts: ContractSet, name: str, fingerprint: str, selection: Selection) -> Checkpoint:
    """The checkpoint of a contract that has judged no run yet."""
    own = only(contracts, [name])
    of_conversations = any(contract.scope == "conversation" for contract in own.contracts)
    return Checkpoint(fingerprint, selection, of_conversations, longest_window(own), counted_tools(own))


def changed_runs(checkpoints: Collection[Checkpoint], quiet: datetime) -> tuple[str, dict[str, Any]]:
    """A SELECT of the rows of `runs` that have changed since any of these checkpoints, and its parameters.

    A conversation has ended if it has been quiet since before `quiet`.
    """
    return query("watch/changed_runs"), {
        "was_landed": min(each.landed for each in checkpoints),
        "was_settled": min(each.settled for each in checkpoints),
        "was_quiet": min((each.quiet for each in checkpoints if each.of_conversations), default=quiet),
        "quiet": quiet,
        "window": max((each.window for each in checkpoints if each.window), default=None),
        "counted": [tool for each in checkpoints for tool in each.counted],
    }
