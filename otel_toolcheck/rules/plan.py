"""Contracts as the rows that the SQL rules read: check_contracts and check_rules."""

import json
from collections.abc import Iterator
from typing import Any

from otel_toolcheck.rules.language import HEALTH, Contract, ContractSet
from otel_toolcheck.rules.patterns import like, pointer
from otel_toolcheck.rules.sequences import argument_keys, is_literal

Row = dict[str, Any]

CONTRACT_COLUMNS: dict[str, Any] = {
    "contract": "INTEGER",  # its place in the set, from 1; the health checks are 0
    "name": "VARCHAR",
    "scope": "VARCHAR",
    "severity": "VARCHAR",
    "services": "VARCHAR[]",
    "agents": "VARCHAR[]",
    "intents": "VARCHAR[]",
    "input": "VARCHAR",
    "attributes": "STRUCT(pointer VARCHAR, spellings VARCHAR[])[]",
}
RULE_COLUMNS = {
    "contract": "INTEGER",
    "rule": "VARCHAR",
    "place": "INTEGER",  # which entry of the rule's list or mapping
    "tool": "VARCHAR",  # as it was written
    "pattern": "VARCHAR",  # the same, for LIKE
    "other": "VARCHAR",  # order: the other tool
    "amount": "DOUBLE",  # a limit
    "setting": "VARCHAR",  # order: the relation; output: the pattern; sequence: what it needs to see of a call
    "names": "VARCHAR[]",  # sequence: the tools; order: the arguments; bindings: the functions
    "patterns": "VARCHAR[]",  # bindings: names, for LIKE
    "pointers": "VARCHAR[]",  # the arguments that it reads
}


def contract_rows(contracts: ContractSet, *, health: bool) -> list[Row]:
    rows: list[Row] = [{"contract": 0, "name": HEALTH, "scope": "run"}] if health else []
    for number, contract in enumerate(contracts.contracts, 1):
        when = contract.when
        attributes = [
            {"pointer": pointer(key), "spellings": _spellings(value)} for key, value in when.attributes.items()
        ]
        rows.append(
            {
                "contract": number,
                "name": contract.name,
                "scope": contract.scope,
                "severity": contract.severity,
                "services": when.service,
                "agents": when.agent,
                "intents": when.intent,
                "input": when.input,
                "attributes": attributes or None,
            }
        )
    return rows


def _spellings(value: Any) -> list[str]:
    """The texts that JSON has for a value: 5 is also 5.0."""
    is_whole = isinstance(value, int | float) and not isinstance(value, bool) and value == int(value)
    return (
        [str(int(value)), f"{int(value)}.0"]
        if is_whole
        else [json.dumps(value, ensure_ascii=False, separators=(",", ":"))]
    )


def rule_rows(contracts: ContractSet) -> list[Row]:
    return [
        {"contract": number, **row} for number, contract in enumerate(contracts.contracts, 1) for row in rules(contract)
    ]


def _about(tool: str, rule: str, place: int, **more: Any) -> Row:
    return {"rule": rule, "place": place, "tool": tool, "pattern": like(tool), **more}


def rules(contract: Contract) -> Iterator[Row]:
    if contract.sequence is not None:
        yield from _sequence(contract)
    for rule in ("required", "forbidden", "allowed", "args", "results"):
        yield from (_about(tool, rule, place) for place, tool in enumerate(getattr(contract, rule) or ()))
    if contract.allowed == []:
        yield {"rule": "allowed", "pattern": None}
    for place, (tool, most) in enumerate(contract.max_calls.items()):
        yield _about(tool, "max_calls", place, amount=most)
    for place, order in enumerate(contract.order):
        relation, other = order.relation
        pointers = [pointer(key) for key in order.same]
        yield _about(order.tool, "order", place, setting=relation, other=other, names=order.same, pointers=pointers)
        yield _about(other, "order", place, setting="other", pointers=pointers)
    for place, (tool, functions) in enumerate(contract.bindings.items()):
        yield _about(tool, "bindings", place, names=functions, patterns=[like(name) for name in functions])
    if contract.output is not None:
        yield {"rule": "output", "setting": contract.output}
    for rule in ("max_tool_calls", "max_tokens", "max_cost_usd", "max_seconds"):
        if (most := getattr(contract, rule)) is not None:
            yield {"rule": rule, "amount": most}
    if contract.sql:
        yield {"rule": "sql"}


def _sequence(contract: Contract) -> Iterator[Row]:
    steps, keys = contract.sequence or [], argument_keys(contract)
    if is_literal(contract):
        yield {"rule": "sequence", "setting": "literal", "names": [step.tool for step in steps]}
        return
    needs = "turns" if any(step.parallel for step in steps) else "args" if keys else "names"
    yield {"rule": "sequence", "pattern": None, "setting": needs, "pointers": [pointer(key) for key in keys]}
    tools = dict.fromkeys(choice.tool for _, choice in contract.choices() if choice.tool and choice.args)
    yield from (_about(tool, "step_args", place) for place, tool in enumerate(tools))
