"""What SQL does badly: a query lists distinct values, Python judges each once, and the rule reads the answers."""

import json
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.rules.answers import Answer, unrecorded
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.rules.sequences import Matcher, Seen
from otel_toolcheck.rules.values import changed, shown
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts, load_rows, run
from otel_toolcheck.text import shorten

if TYPE_CHECKING:
    from otel_toolcheck.rules.schemas import Checker

Question = dict[str, Any]
Judge = Callable[[Question], Answer | None]

_COLUMNS = {"question": "BIGINT", "verdict": "VARCHAR", "cause": "VARCHAR", "message": "VARCHAR"}
_ANSWERED = "check_answered AS (FROM check_answers JOIN check_questions ON check_questions.rowid = question)"
NO_ANSWERS = """check_answered(contract, units, side, verdict, cause, message) AS (
    SELECT NULL, NULL, NULL, NULL, NULL, NULL WHERE false)"""


def ask(connection: Connection, contracts: ContractSet, rule: str, parameters: dict[str, Any] | None = None) -> str:
    """Gives the definition of check_answered: the questions that did not pass, with verdict, cause and message."""
    if not run(connection, query(f"check/ask_{rule}"), parameters).fetchall()[0][0]:
        return NO_ANSWERS
    judge = _JUDGES[rule](connection, contracts)
    answers = [
        {"question": question["question"], **answer._asdict()}
        for question in dicts(connection, "SELECT rowid AS question, * EXCLUDE (units) FROM check_questions")
        if (answer := judge(question))
    ]
    if not answers:
        return NO_ANSWERS
    load_rows(connection, "check_answers", _COLUMNS, answers)
    return _ANSWERED


def _sequence(connection: Connection, contracts: ContractSet) -> Judge:
    matcher = cache(lambda number: Matcher(contracts.contracts[number - 1]))
    named = cache(lambda name, turn: Seen(name, turn or None))

    def judge(question: Question) -> Answer | None:
        names = question["names"]
        path = list(map(named, names, question["turns"] or [0] * len(names)))
        if question["arguments"]:  # those of the calls whose names need them, in order
            given = msgspec.json.decode(question["arguments"], type=list[Seen])
            needing = {seen.name for seen in given}
            places = [place for place, name in enumerate(names) if name in needing]
            for place, seen in zip(places, given, strict=True):
                path[place] = msgspec.structs.replace(seen, turn=path[place].turn)
        return matcher(question["contract"]).judge(path, question["extent"], question["unfinished"])

    return judge


def _checkers(contracts: ContractSet, rule: str) -> "Callable[[int, int], Checker]":
    from otel_toolcheck.rules.schemas import Checker

    @cache
    def checker(number: int, place: int) -> Checker:
        return Checker(json.dumps(list(getattr(contracts.contracts[number - 1], rule).values())[place]))

    return checker


def _args(connection: Connection, contracts: ContractSet) -> Judge:
    checker = _checkers(contracts, "args")

    def judge(question: Question) -> Answer | None:
        subject, state = f"the arguments of {shorten(question['name'], 100)}", question["state"]
        if state == "missing":
            return unrecorded(f"{subject} were not recorded, or cut by a length limit", "arguments")
        if state == "invalid":
            return Answer("fail", f"{subject} are not JSON")
        check = checker(question["contract"], question["place"]).check
        return check(question["value"], subject, partial=state == "partial")

    return judge


def _results(connection: Connection, contracts: ContractSet) -> Judge:
    checker = _checkers(contracts, "results")

    def judge(question: Question) -> Answer | None:
        subject, value = f"the result of {shorten(question['name'], 100)}", question["value"]
        if value is None:
            return unrecorded(f"{subject} was not recorded", "results")
        if value.startswith(('"{\\"', "\"{'", '"[{', '"[\\"')) and not value.endswith(('}"', ']"')):
            return Answer("unknown", f"{subject} was cut; raise the length limit")
        return checker(question["contract"], question["place"]).check(value, subject, partial=True)

    return judge


def _invalid_args(connection: Connection, contracts: ContractSet) -> Judge:
    from otel_toolcheck.rules.schemas import Checker

    asked = (
        "SELECT DISTINCT fingerprint, parameters FROM tool_definitions SEMI JOIN check_questions USING (fingerprint)"
    )
    schemas = dict(connection.execute(asked).fetchall())
    checker = cache(lambda fingerprint: Checker(schemas[fingerprint]))

    def judge(question: Question) -> Answer | None:
        subject = f"the arguments of {shorten(question['name'], 100)}"
        return checker(question["fingerprint"]).check(
            question["value"], subject, partial=question["state"] == "partial"
        )

    return judge


def _request_mismatch(connection: Connection, contracts: ContractSet) -> Judge:
    def judge(question: Question) -> Answer | None:
        asked, ran = shorten(question["asked"], 100), shorten(question["ran"], 100)
        if question["asked"] != question["ran"]:
            return Answer("fail", f"the model asked for {asked}, and {ran} ran")
        asked_args, ran_args = json.loads(question["asked_args"]), json.loads(question["ran_args"])
        if not isinstance(ran_args, dict) or not (change := changed(asked_args, ran_args)):
            return None
        key = shorten(change[0], 80)
        message = f"the model asked for {asked} with {key} = {shown(change[1])}, and it ran with {shown(change[2])}"
        return Answer("fail", f"{asked} ran with another {key} than the model asked for", message)

    return judge


_JUDGES: dict[str, Callable[[Connection, ContractSet], Judge]] = {
    "sequence": _sequence,
    "args": _args,
    "results": _results,
    "invalid_args": _invalid_args,
    "request_mismatch": _request_mismatch,
}
