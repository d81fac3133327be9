"""Limits with `within`, which count the calls of other runs than those that are judged."""

import json
from collections.abc import Collection
from datetime import timedelta

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.rules.patterns import like
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import run


def longest_window(contracts: ContractSet) -> timedelta | None:
    """How far back a verdict can depend on other runs; None if no limit counts across runs."""
    windows = [limit.window for contract in contracts.contracts for limit in contract.limits]
    return max(filter(None, windows), default=None)


def counted_tools(contracts: ContractSet) -> list[str]:
    """The tools that are counted across runs, as patterns for LIKE."""
    limits = [limit for contract in contracts.contracts for limit in contract.limits if limit.within]
    return [like(tool) for limit in limits for tool in limit.tool]


def gather_window_runs(connection: Connection, contracts: ContractSet, unlanded: Collection[str]) -> None:
    """Fill check_window_runs, after check_pairs and check_tools. `unlanded` are traces with spans still to land."""
    across = {
        number: contract
        for number, contract in enumerate(contracts.contracts, 1)
        if any(limit.within for limit in contract.limits)
    }
    if not across:
        return
    numbers = {"contracts": list(across)}
    wanted = {"longest": longest_window(contracts), "counted": counted_tools(contracts)}
    run(connection, query("check/window_candidates"), numbers | wanted | {"unlanded": json.dumps(list(unlanded))})
    run(connection, "CREATE OR REPLACE TEMP TABLE check_window_pairs AS FROM check_pairs LIMIT 0")
    for pattern in {contract.when.input for contract in across.values()}:
        given = {"members": "check_window_candidates", "input": pattern}
        run(connection, f"INSERT INTO check_window_pairs\n{query('check/pairs')}", numbers | given)
    run(connection, query("check/window_runs"), numbers)
    run(connection, query("check/window_tools"))
