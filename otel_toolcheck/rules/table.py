"""The rule table: the one place where each contract rule and health check is declared.

A rule's key is its key in a contract (language.py), the name of its file in queries/rules, and the `rule` of its
findings. docs/development.md shows how to add one.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from otel_toolcheck.rules import judges
from otel_toolcheck.rules.documents import Location
from otel_toolcheck.rules.entry_rows import entry_rows, entry_tools
from otel_toolcheck.rules.language import Contract, Health
from otel_toolcheck.rules.patterns import like, pointer
from otel_toolcheck.rules.sequences import argument_keys, is_literal

Row = dict[str, Any]  # of check_rules; plan.RULE_COLUMNS lists the columns
NamedTools = Iterable[tuple[Location, str]]

# The keys of a contract that are not rules, or that only adjust one.
NOT_RULES = frozenset({"name", "description", "when", "scope", "severity", "enforce", "match", "tolerance", "examples"})


@dataclass(frozen=True)
class Rule:
    key: str
    # The rows that its SQL reads for a contract, given the contract and the key. With none, the rule is not run.
    rows: Callable[[Contract, str], Iterable[Row]] = lambda contract, key: ()
    # The tools that it names, each with its place in the contract, for `lint`.
    tools: Callable[[Contract, str], NamedTools] = lambda contract, key: ()
    # Its Python part, which answers the rows of queries/check/ask_<key>.sql.
    judge: judges.JudgeFactory | None = None
    # The files of queries/check that list those rows instead, given the `setting` values of the rule's rows.
    questions: Callable[[Collection[str]], list[str]] | None = None
    # How its SQL is run: once; once after check_prices is loaded; for each $setting; for each variant of its
    # compiled entries; or for each of the user's files.
    run: Literal["once", "with_prices", "per_setting", "per_variant", "per_user_query"] = "once"


def listed_tools(contract: Contract, key: str) -> NamedTools:
    """For a list of tools, or a mapping whose keys are tools."""
    value = getattr(contract, key) or ()
    return [((key, tool if isinstance(value, dict) else index), tool) for index, tool in enumerate(value)]


def tool_rows(contract: Contract, key: str) -> Iterator[Row]:
    """A row for each tool of a list or mapping."""
    return (_tool_row(tool, place) for place, tool in enumerate(getattr(contract, key) or ()))


def amount_row(contract: Contract, key: str) -> Iterator[Row]:
    """One row, with the key's number in `amount`."""
    if (amount := getattr(contract, key)) is not None:
        yield {"amount": amount}


def setting_row(contract: Contract, key: str) -> Iterator[Row]:
    """One row, with the key's text in `setting`."""
    if (setting := getattr(contract, key)) is not None:
        yield {"setting": setting}


def _tool_row(tool: str, place: int, **columns: Any) -> Row:
    return {"place": place, "tool": tool, "pattern": like(tool), **columns}


def _sequence_rows(contract: Contract, key: str) -> Iterator[Row]:
    """`setting` says what must be known of each call; the "step_args" rows, which tools' arguments are needed."""
    if (steps := contract.sequence) is None:
        return
    if is_literal(contract):
        yield {"setting": "literal", "names": [step.tool for step in steps]}
        return
    keys = argument_keys(contract)
    needs = "turns" if any(step.parallel for step in steps) else "args" if keys else "names"
    yield {"pattern": None, "setting": needs, "names": keys, "pointers": [pointer(name) for name in keys]}
    tools = dict.fromkeys(choice.tool for _, choice in contract.choices() if choice.tool and choice.args)
    yield from (_tool_row(tool, place, rule="step_args") for place, tool in enumerate(tools))


def _sequence_tools(contract: Contract, key: str) -> NamedTools:
    return [(location, choice.tool) for location, choice in contract.choices() if choice.tool]


def _sequence_questions(settings: Collection[str]) -> list[str]:
    if "turns" in settings or "args" in settings:
        return ["sequence_details", "ask_sequence"]
    return ["ask_sequence"] if "names" in settings else []


def _allowed_rows(contract: Contract, key: str) -> Iterable[Row]:
    """An empty list allows no tool, so it needs a row too."""
    return [{"pattern": None}] if contract.allowed == [] else tool_rows(contract, key)


def _max_calls_rows(contract: Contract, key: str) -> Iterator[Row]:
    return (row | {"amount": contract.max_calls[row["tool"]]} for row in tool_rows(contract, key))


def _bindings_rows(contract: Contract, key: str) -> Iterator[Row]:
    for place, (tool, functions) in enumerate(contract.bindings.items()):
        yield _tool_row(tool, place, names=functions, patterns=[like(name) for name in functions])


CONTRACT_RULES = (
    Rule("sequence", _sequence_rows, _sequence_tools, judges.sequence, _sequence_questions),
    Rule("required", tool_rows, listed_tools),
    Rule("forbidden", tool_rows, listed_tools),
    Rule("allowed", _allowed_rows, listed_tools),
    Rule("max_calls", _max_calls_rows, listed_tools),
    Rule("args", tool_rows, listed_tools, judges.args),
    Rule("results", tool_rows, listed_tools, judges.results),
    Rule("bindings", _bindings_rows, listed_tools),
    Rule("conditions", entry_rows, entry_tools, run="per_variant"),
    Rule("order", entry_rows, entry_tools, run="per_variant"),
    Rule("limits", entry_rows, entry_tools, run="per_variant"),
    Rule("provenance", entry_rows, entry_tools, run="per_variant"),
    Rule("output", setting_row, run="per_setting"),
    Rule("max_tool_calls", amount_row),
    Rule("max_tokens", amount_row),
    Rule("max_cost_usd", amount_row, run="with_prices"),
    Rule("max_seconds", amount_row),
    Rule("sql", lambda contract, key: [{}] if contract.sql else [], run="per_user_query"),
)

# These have no rows: each is run on every run, unless its level is `ignore`.
HEALTH_CHECKS = (
    Rule("request_mismatch", judge=judges.request_mismatch),
    Rule("binding_mismatch"),
    Rule("unknown_tool"),
    Rule("invalid_args", judge=judges.invalid_args),
    Rule("not_executed"),
    Rule("not_requested"),
    Rule("refused"),
    Rule("tool_error"),
    Rule("loop"),
    Rule("no_tool"),
)


def _require_entries(keys: set[str], rules: Iterable[Rule], table: str) -> None:
    """A key with no entry would never be checked, and every run would pass it."""
    if unmatched := sorted(keys ^ {rule.key for rule in rules}):
        raise RuntimeError(f"{', '.join(unmatched)} must be both in rules/language.py and in {table} of rules/table.py")


_require_entries(Contract.model_fields.keys() - NOT_RULES, CONTRACT_RULES, "CONTRACT_RULES")
_require_entries(set(Health.model_fields), HEALTH_CHECKS, "HEALTH_CHECKS")
