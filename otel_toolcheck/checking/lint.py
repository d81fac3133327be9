"""Contracts that are valid, and probably not what was meant."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.checking.judging import judge
from otel_toolcheck.checking.unrecorded import Recorded
from otel_toolcheck.checking.waiving import waiver_uses
from otel_toolcheck.rules.documents import Location, suggest
from otel_toolcheck.rules.entries import index_problem
from otel_toolcheck.rules.language import HEALTH, Contract, ContractSet
from otel_toolcheck.rules.loading import Part, merged
from otel_toolcheck.rules.patterns import matches
from otel_toolcheck.rules.table import CONTRACT_RULES
from otel_toolcheck.sql import query
from otel_toolcheck.store.access import in_memory
from otel_toolcheck.store.rows import dicts
from otel_toolcheck.text import count

Known = Mapping[str, Sequence[str]]


def _known_names(connection: Connection) -> Known:
    """The store's tools, services, agents and intents."""
    [row] = dicts(connection, query("check/known_names"))
    return {kind: sorted(names or ()) for kind, names in row.items()}


def warnings(parts: list[Part], connection: Connection | None) -> Iterator[str]:
    """Each warning, with its file and line. With a store, what it has never recorded is warned of too."""
    known, recorded = (_known_names(connection), Recorded(connection)) if connection else ({}, None)
    for document, part in parts:
        for index, contract in enumerate(part.contracts):
            found = list(_contradictions(contract))
            if recorded:
                found += [*_never_seen(contract, known), *recorded.warnings(contract)]
            yield from (document.problem(("contracts", index, *location), reason) for location, reason in found)
    if (contracts := merged(parts)).waivers:
        yield from _unused_waivers(contracts, connection)


def _unused_waivers(contracts: ContractSet, store: Connection | None) -> Iterator[str]:
    """Whether one matches nothing can be told only with a store, and with the contracts that it is meant for."""
    with nullcontext(store) if store else in_memory() as connection:
        judge(connection, contracts)
        uses = waiver_uses(connection, contracts)
    names = {None, HEALTH, *(contract.name for contract in contracts.contracts)}
    for use in uses:
        can_tell = (store or use.contract not in names) if contracts.contracts else (store and use.contract == HEALTH)
        if use.note and (can_tell or use.status == "expired"):
            yield f"{use.place}: {use.note}"


def _tools(contract: Contract) -> Iterator[tuple[Location, str]]:
    for rule in CONTRACT_RULES:
        yield from rule.tools(contract, rule.key)


def _contradictions(contract: Contract) -> Iterator[tuple[Location, str]]:
    if not any(list(rule.rows(contract, rule.key)) for rule in CONTRACT_RULES):
        yield (), "it has no rule, so every run passes it"
    needed: list[tuple[Location, str]] = [(("required", index), tool) for index, tool in enumerate(contract.required)]
    if contract.match != "subset" and not contract.tolerance:
        steps = enumerate(contract.sequence or ())
        needed += [(("sequence", index), step.tool) for index, step in steps if step.tool and not step.optional]
    for location, tool in needed:
        if "*" in tool:
            continue
        if any(matches(pattern, tool) for pattern in contract.forbidden):
            yield location, f"{tool} must be called and is forbidden, so no run can pass"
        elif contract.allowed is not None and not any(matches(pattern, tool) for pattern in contract.allowed):
            yield location, f"{tool} must be called and is not in allowed, so no run can pass"
    fewest = max(sum(place[0] == "sequence" for place, _ in needed), len({t for _, t in needed if "*" not in t}))
    if contract.max_tool_calls is not None and fewest > contract.max_tool_calls:
        yield ("max_tool_calls",), f"the other rules need {count(fewest, 'call')}, so no run can pass"
    for index, entry in enumerate(contract.order):
        yield from ((("order", index, "same"), problem) for problem in map(index_problem, entry.same) if problem)
    for location, tool in _tools(contract):
        if "," in tool or tool != tool.strip():
            yield location, f"{tool!r} is read as one tool's name, commas and spaces included"


def _never_seen(contract: Contract, known: Known) -> Iterator[tuple[Location, str]]:
    for kind in ("service", "agent", "intent"):
        for name in getattr(contract.when, kind) or ():
            if name not in known[kind]:
                yield ("when", kind), f"the store has no run with the {kind} {name!r}{suggest(name, known[kind])}"
    for location, tool in _tools(contract):
        if not any(matches(tool, name) for name in known["tool"]):
            yield location, f"the store has never seen the tool {tool!r}{suggest(tool, known['tool'])}"
