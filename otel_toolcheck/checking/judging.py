"""The one checker: it runs the files of queries/rules that the contracts use, on any connection to a store."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any, Literal
from weakref import WeakKeyDictionary, WeakSet

import duckdb
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import times
from otel_toolcheck.checking import questions
from otel_toolcheck.checking.prices import load_prices
from otel_toolcheck.checking.secrets import mask_findings
from otel_toolcheck.checking.user_sql import check_sql
from otel_toolcheck.checking.waiving import waive
from otel_toolcheck.checking.windows import gather_window_runs
from otel_toolcheck.dialects.remedies import remedy
from otel_toolcheck.rules import plan
from otel_toolcheck.rules.entry_rows import compiled
from otel_toolcheck.rules.language import Contract, ContractSet
from otel_toolcheck.rules.table import CONTRACT_RULES, HEALTH_CHECKS, Row
from otel_toolcheck.sql import query
from otel_toolcheck.store import settings
from otel_toolcheck.store.rows import load_rows, run
from otel_toolcheck.store.selection import SELECTED, Selection
from otel_toolcheck.store.time_limit import TimeLimitError, time_limit
from otel_toolcheck.text import shorten

_EVERYTHING = Selection()
_REASON_WIDTH = 300
_EARLIEST, _LATEST = datetime.min, datetime.max  # noqa: DTZ901

# What each connection holds already, since a caller that makes many small checks pays for every statement.
_loaded: WeakKeyDictionary[Connection, tuple[list[Row], list[Row]]] = WeakKeyDictionary()
_has_expressions: WeakSet[Connection] = WeakSet()


def judge(
    connection: Connection,
    contracts: ContractSet,
    selection: Selection = _EVERYTHING,
    *,
    landed_since: datetime | None = None,
    landed_until: datetime | None = None,
    run_ids: Iterable[str] | None = None,
    health: bool = True,
    ended: bool = False,
    unlanded: Collection[str] = (),
    stopped: Mapping[str, str] | None = None,
    sees: Literal["store", "conversation", "run"] = "store",
) -> None:
    """Judge the runs that meet every given condition. `ended` takes each conversation as over.

    `unlanded` are the ids of traces with spans that are not in the store. `stopped` is from stopped_queries(): those
    contracts' SQL is not tried again. `sees` is how much of what surrounds a run the connection is sure to hold.

    The outcome is in the temporary views check_results and check_findings until the next call, or until spans land.
    """
    levels = {rule: level for rule, level in contracts.health if health and level != "ignore"}
    rules = plan.rule_rows(contracts)
    _prepare(connection, plan.contract_rows(contracts, health=bool(levels)), rules)
    conditions = selection.parameters() | {
        "landed_since": landed_since or _EARLIEST,
        "landed_until": landed_until or _LATEST,
        "run_ids": None if run_ids is None else json.dumps(list(run_ids)),
    }
    if not _inserted(connection, query("check/runs").replace("{selected}", SELECTED), conditions):
        waive(connection, contracts)  # so that each waiver is reported as unused
        return
    if any(contract.scope == "conversation" for contract in contracts.contracts):
        quiet_since = _LATEST if ended else times.now() - settings.conversation_idle(connection)
        run(connection, query("check/conversation_runs"))
        run(connection, query("check/conversations"), {"quiet_since": quiet_since})
    if unlanded:
        run(connection, query("check/unlanded"), {"trace_ids": json.dumps(list(unlanded))})
    if _match_contracts(connection, contracts):
        _gather(connection, contracts, rules, unlanded)
        _run_contracts(connection, contracts, rules, stopped or {}, {"ended": ended, "sees": sees})
        _add_remedies(connection)
    if levels:
        _run_health(connection, contracts, levels)
    mask_findings(connection)
    waive(connection, contracts)  # after the masking, as a waiver gives a cause as people see it


def stopped_queries(connection: Connection) -> dict[str, str]:
    """The contracts whose SQL did not finish in the last judge(), by name, with the reason."""
    return dict(
        connection.execute("SELECT name, stopped FROM check_stopped JOIN check_contracts USING (contract)").fetchall()
    )


def stopped_sentence(name: str, reason: str) -> str:
    """One item of stopped_queries(), in words."""
    return f"the contract {name} is unknown: {reason}"


def _prepare(connection: Connection, contract_rows: list[Row], rule_rows: list[Row]) -> None:
    held = _loaded.pop(connection, None)
    run(connection, query("check/tables"))
    if not held or held[0] != contract_rows:
        load_rows(connection, "check_contracts", plan.CONTRACT_COLUMNS, contract_rows)
    if not held or held[1] != rule_rows:
        load_rows(connection, "check_rules", plan.RULE_COLUMNS, rule_rows)
    if not held:
        run(connection, query("check/views"))
        _has_expressions.discard(connection)
    if connection not in _has_expressions and any("variant" in row for row in rule_rows):
        run(connection, query("check/expressions"))
        run(connection, query("check/policy_views"))
        _has_expressions.add(connection)
    _loaded[connection] = contract_rows, rule_rows


def _match_contracts(connection: Connection, contracts: ContractSet) -> int:
    """Fill check_pairs with the units that each contract applies to. Gives the number of pairs."""
    if not any(contract.when.model_fields_set for contract in contracts.contracts):
        return _inserted(connection, query("check/pairs_without_when")) if contracts.contracts else 0
    patterns = dict.fromkeys(contract.when.input for contract in contracts.contracts)
    statement = f"INSERT INTO check_pairs\n{query('check/pairs')}"
    given = {"members": "check_members", "contracts": list(range(1, len(contracts.contracts) + 1))}
    pairs = sum(_inserted(connection, statement, given | {"input": each}) for each in patterns)
    _apply(connection, "when")
    return pairs


def _inserted(connection: Connection, statement: str, parameters: dict[str, Any] | None = None) -> int:
    return int(run(connection, statement, parameters).fetchall()[0][0])


def _gather(connection: Connection, contracts: ContractSet, rows: list[Row], unlanded: Collection[str]) -> None:
    """Fill the tables that the rules share."""
    run(connection, query("check/cases"))
    if any("pattern" in row for row in rows):  # also an empty one, or an earlier check's names would be read
        run(connection, query("check/tools"))
    if any(row.get("reads_result") for row in rows):
        run(connection, query("check/read_results"))
    gather_window_runs(connection, contracts, unlanded)


def _run_contracts(
    connection: Connection, contracts: ContractSet, rows: list[Row], stopped: Mapping[str, str], options: Row
) -> None:
    for rule in CONTRACT_RULES:
        if not (values := {row.get("setting", "") for row in rows if row["rule"] == rule.key}):
            continue
        answered = questions.ask(connection, contracts, rule, values)
        match rule.run:
            case "once":
                _apply(connection, rule.key, answered=answered)
            case "with_prices":
                load_prices(connection, contracts.prices)
                _apply(connection, rule.key, answered=answered)
            case "per_setting":
                for setting in values:
                    _apply(connection, rule.key, answered=answered, setting=setting)
            case "per_variant":
                _run_variants(connection, contracts, rule.key, options)
            case "per_user_query":
                _run_user_queries(connection, contracts, stopped, options["sees"])


def _run_variants(connection: Connection, contracts: ContractSet, rule: str, options: Row) -> None:
    """Run a rule's file once for each way in which the entries of the contracts that apply compile."""
    entries = [entry for _, contract in _applied(connection, contracts) for entry in getattr(contract, rule)]
    shared = options | {"rule": rule, "severity": None, "pruned_until": settings.pruned_until(connection)}
    shared["erased"] = settings.erased_periods(connection)
    shared["has_same"] = any(getattr(entry, "same", None) for entry in entries)  # without, no argument need be read
    for variant, sql in {each.variant: each for each in map(compiled, entries)}.items():
        statement = query("check/record").replace("{rule}", query(f"rules/{rule}"))
        for word, part in sql.parts.items():
            statement = statement.replace(f"{{{word}}}", part)
        given = shared | sql.parameters | {"variant": variant}
        run(connection, statement, {name: given[name] for name in re.findall(r"\$([a-z]\w*)", statement)})


def _applied(connection: Connection, contracts: ContractSet) -> list[tuple[int, Contract]]:
    """The contracts that apply to any unit, with their numbers."""
    numbers = run(connection, "SELECT DISTINCT contract FROM check_cases ORDER BY contract").fetchall()
    return [(number, contracts.contracts[number - 1]) for (number,) in numbers]


def _add_remedies(connection: Connection) -> None:
    """End each unknown's cause with the setting that would record what it lacks."""
    if lacking := run(connection, query("check/ask_remedies")).fetchall():
        rows = [
            {"unrecorded": code, "emitters": scopes, "language": language, "setting": _remedy(code, scopes, language)}
            for code, scopes, language in lacking
        ]
        columns = {"unrecorded": "VARCHAR", "emitters": "VARCHAR[]", "language": "VARCHAR", "setting": "VARCHAR"}
        load_rows(connection, "check_remedies", columns, rows)
        run(connection, query("check/remedies"))


def _remedy(code: str, emitters: list[str], language: str | None) -> str:
    gap, _, tool = code.partition(":")
    setting = remedy(gap, emitters, language)
    return setting.replace('"TOOL"', json.dumps(shorten(tool, 100), ensure_ascii=False)) if tool else setting


def _run_user_queries(connection: Connection, contracts: ContractSet, stopped: Mapping[str, str], sees: str) -> None:
    for number, contract in _applied(connection, contracts):
        if not contract.sql:
            continue
        if reason := stopped.get(contract.name) or _run_queries_of(connection, number, contract, sees):
            statement = query("check/record").replace("{rule}", query("check/sql_stopped"))
            run(connection, statement, {"rule": "sql", "severity": None, "contract": number, "reason": reason})
            run(connection, "INSERT INTO check_stopped VALUES (?, ?)", [number, reason])


def _run_queries_of(connection: Connection, number: int, contract: Contract, sees: str) -> str | None:
    """Run a contract's own SQL files. Gives the reason if one failed or was stopped; the rest are then skipped."""
    limit = settings.sql_timeout(connection)
    for own in contract.sql:
        try:
            reads = check_sql(own.text)  # again, as contracts can be loaded without this check
        except ValueError as error:
            return f"{own.name}: {error}"
        values: dict[str, Any] = {
            "name": own.name,
            "text": own.text,
            "tools": reads.tools,
            "unseen": reads.unseen(sees),
        }
        values |= {"reads_calls": reads.calls, "reads_requests": reads.requests, "reads_values": reads.values}
        try:
            with time_limit(connection, limit):
                _apply(connection, "sql", contract=number, **values)
        except TimeLimitError as error:
            return f"{own.name}: {error} (the setting sql_timeout)"
        except duckdb.OutOfMemoryException:  # a query without end often gets here first
            return f"{own.name}: the query ran out of memory (TOOLCHECK_MEMORY)"
        except (duckdb.DataError, duckdb.ProgrammingError, duckdb.NotSupportedError) as error:
            return f"{own.name}: the query failed: {shorten(str(error).splitlines()[0], _REASON_WIDTH)}"
    return None


def _run_health(connection: Connection, contracts: ContractSet, levels: dict[str, str]) -> None:
    for rule in HEALTH_CHECKS:
        if level := levels.get(rule.key):
            _apply(connection, rule.key, answered=questions.ask(connection, contracts, rule), severity=level)
    run(connection, query("check/health_pairs"))


def _apply(
    connection: Connection, rule: str, *, answered: str | None = None, severity: str | None = None, **parameters: Any
) -> None:
    """Run one file of queries/rules, and add its findings to check_found."""
    select = query(f"rules/{rule}")
    if answered:
        select = f"WITH {answered} FROM (\n{select})"
    statement = query("check/record").replace("{rule}", select)
    run(connection, statement, {"rule": rule, "severity": severity, **parameters})
