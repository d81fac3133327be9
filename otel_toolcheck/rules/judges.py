"""The Python parts of rules, for what SQL does badly: matching sequences, and validating JSON Schema.

Each function here makes a judge for one check. A judge takes one row of queries/check/ask_<key>.sql (a question), and
gives an Answer, or None if the value passes.
"""

import json
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec

from otel_toolcheck.rules.answers import Answer
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.rules.sequences import Matcher, ToolUse
from otel_toolcheck.rules.values import changed, shown
from otel_toolcheck.text import shorten

if TYPE_CHECKING:
    from otel_toolcheck.rules.schemas import SchemaChecker

Question = dict[str, Any]
Judge = Callable[[Question], Answer | None]
Fetch = Callable[[str], list[Any]]  # gives the rows of a file in queries/check; not for use by the judge
JudgeFactory = Callable[[ContractSet, Fetch], Judge]


def sequence(contracts: ContractSet, fetch: Fetch) -> Judge:
    matcher = cache(lambda number: Matcher(contracts.contracts[number - 1]))
    named = cache(lambda name, turn: ToolUse(name, turn or None))

    def judge(question: Question) -> Answer | None:
        names = question["names"]
        path = list(map(named, names, question["turns"] or [0] * len(names)))
        if question["arguments"]:  # only of the tools whose arguments a step names, in order
            given = msgspec.json.decode(question["arguments"], type=list[ToolUse])
            needing = {use.name for use in given}
            places = [place for place, name in enumerate(names) if name in needing]
            for place, use in zip(places, given, strict=True):
                path[place] = msgspec.structs.replace(use, turn=path[place].turn)
        return matcher(question["contract"]).judge(path, question["extent"], question["unfinished"])

    return judge


def _checkers(contracts: ContractSet, rule: str) -> "Callable[[int, int], SchemaChecker]":
    from otel_toolcheck.rules.schemas import SchemaChecker

    @cache
    def checker(number: int, place: int) -> SchemaChecker:
        return SchemaChecker(json.dumps(list(getattr(contracts.contracts[number - 1], rule).values())[place]))

    return checker


def args(contracts: ContractSet, fetch: Fetch) -> Judge:
    checker = _checkers(contracts, "args")

    def judge(question: Question) -> Answer | None:
        subject, state = f"the arguments of {shorten(question['name'], 100)}", question["state"]
        if state == "missing":
            return Answer("unknown", f"{subject} were not recorded, or cut by a length limit", unrecorded="arguments")
        if state == "invalid":
            return Answer("fail", f"{subject} are not JSON")
        check = checker(question["contract"], question["place"]).check
        return check(question["value"], subject, partial=state == "partial")

    return judge


def results(contracts: ContractSet, fetch: Fetch) -> Judge:
    checker = _checkers(contracts, "results")

    def judge(question: Question) -> Answer | None:
        subject, value = f"the result of {shorten(question['name'], 100)}", question["value"]
        if value is None:
            return Answer("unknown", f"{subject} was not recorded", unrecorded="results")
        if value.startswith(('"{\\"', "\"{'", '"[{', '"[\\"')) and not value.endswith(('}"', ']"')):
            return Answer("unknown", f"{subject} was cut; raise the length limit")
        return checker(question["contract"], question["place"]).check(value, subject, partial=True)

    return judge


def invalid_args(contracts: ContractSet, fetch: Fetch) -> Judge:
    from otel_toolcheck.rules.schemas import SchemaChecker

    schemas: dict[str, str] = dict(fetch("offered_schemas"))
    checker = cache(lambda fingerprint: SchemaChecker(schemas[fingerprint]))

    def judge(question: Question) -> Answer | None:
        subject = f"the arguments of {shorten(question['name'], 100)}"
        return checker(question["fingerprint"]).check(
            question["value"], subject, partial=question["state"] == "partial"
        )

    return judge


def request_mismatch(contracts: ContractSet, fetch: Fetch) -> Judge:
    def judge(question: Question) -> Answer | None:
        asked, ran = shorten(question["asked"], 100), shorten(question["ran"], 100)
        if question["asked"] != question["ran"]:
            return Answer("fail", f"the model asked for {asked}, and {ran} ran")
        asked_args, ran_args = json.loads(question["asked_args"]), json.loads(question["ran_args"])
        if not isinstance(ran_args, dict) or not (change := changed(asked_args, ran_args)):
            return None
        key = shorten(change[0], 80)
        wanted, got = (shown(value, change[0]) for value in change[1:])
        message = f"the model asked for {asked} with {key} = {wanted}, and it ran with {got}"
        return Answer("fail", f"{asked} ran with another {key} than the model asked for", message)

    return judge
