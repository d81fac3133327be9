"""Contracts as the rows that the SQL rules read: check_contracts and check_rules."""

import json
from typing import Any

from otel_toolcheck.rules.language import HEALTH, ContractSet
from otel_toolcheck.rules.patterns import like, pointer
from otel_toolcheck.rules.table import CONTRACT_RULES, Row

CONTRACT_COLUMNS: dict[str, Any] = {
    "contract": "INTEGER",  # its place in the set, from 1; the health checks are 0
    "name": "VARCHAR",
    "scope": "VARCHAR",
    "severity": "VARCHAR",
    "services": "VARCHAR[]",
    "agents": "VARCHAR[]",
    "intents": "VARCHAR[]",
    "models": "VARCHAR[]",  # for LIKE
    "input": "VARCHAR",
    "attributes": "STRUCT(pointer VARCHAR, spellings VARCHAR[])[]",
}
RULE_COLUMNS = {
    "contract": "INTEGER",
    "rule": "VARCHAR",
    "place": "INTEGER",  # which entry of the rule's list or mapping
    "tool": "VARCHAR",  # as it was written
    "pattern": "VARCHAR",  # the same, for LIKE
    "more_patterns": "VARCHAR[]",  # of the further tools, where an entry has a list
    "reads_result": "BOOLEAN",  # whether that SQL may read the results of this row's tools
    "variant": "VARCHAR",  # which compiled SQL judges the entry
    "other": "VARCHAR",  # order: the other tool
    "amount": "DOUBLE",  # a limit
    "setting": "VARCHAR",  # order: the relation; output: the pattern; sequence: what it needs to see of a call
    "names": "VARCHAR[]",  # sequence: tools if literal, else arguments; order: arguments; bindings: functions
    "patterns": "VARCHAR[]",  # bindings: names, for LIKE
    "pointers": "VARCHAR[]",  # the arguments that it reads
}


def contract_rows(contracts: ContractSet, *, health: bool) -> list[Row]:
    """The rows of check_contracts: one for each contract, and with `health` one for the health checks."""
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
                "models": when.model and [like(name) for name in when.model],
                "input": when.input,
                "attributes": attributes or None,
            }
        )
    return rows


def _spellings(value: Any) -> list[str]:
    """The texts that JSON has for a value: 5 is also 5.0. A list stands for itself and for each of its items."""
    if isinstance(value, list):
        whole = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        return [whole, *(text for item in value for text in _spellings(item))]
    is_whole = isinstance(value, int | float) and not isinstance(value, bool) and value == int(value)
    return (
        [str(int(value)), f"{int(value)}.0"]
        if is_whole
        else [json.dumps(value, ensure_ascii=False, separators=(",", ":"))]
    )


def rule_rows(contracts: ContractSet) -> list[Row]:
    """The rows of check_rules, for every rule that a contract uses."""
    return [
        {"contract": number, "rule": rule.key, **row}
        for number, contract in enumerate(contracts.contracts, 1)
        for rule in CONTRACT_RULES
        for row in rule.rows(contract, rule.key)
    ]
