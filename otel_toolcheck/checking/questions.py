"""Running a rule's Python part: a query lists distinct values, Python judges each once, and SQL reads the answers."""

from collections.abc import Collection

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.rules.answers import Answer
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.rules.table import Rule
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts, load_rows, run

_COLUMNS = {"question": "BIGINT", **dict.fromkeys(Answer._fields, "VARCHAR")}
_ANSWERED = "check_answered AS (FROM check_answers JOIN check_questions ON check_questions.rowid = question)"
_NO_ANSWERS = """check_answered(contract, units, side, verdict, cause, message, unrecorded, offences) AS (
    SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL WHERE false)"""


def ask(connection: Connection, contracts: ContractSet, rule: Rule, settings: Collection[str] = ()) -> str | None:
    """A WITH item that defines check_answered: each question that did not pass, with its answer's columns.

    None if the rule has no Python part. `settings` are the `setting` values of the rule's rows.
    """
    if rule.judge is None:
        return None
    files = rule.questions(settings) if rule.questions else [f"ask_{rule.key}"]
    for name in files:
        run(connection, query(f"check/{name}"))
    if not files or not connection.fetchall()[0][0]:  # the last statement gives the number of questions
        return _NO_ANSWERS
    judge = rule.judge(contracts, lambda name: run(connection, query(f"check/{name}")).fetchall())
    questions = "SELECT rowid AS question, COLUMNS(lambda name: name NOT IN ('units', 'offences')) FROM check_questions"
    answers = [
        {"question": question["question"], **answer._asdict()}
        for question in dicts(connection, questions)
        if (answer := judge(question))
    ]
    if not answers:
        return _NO_ANSWERS
    load_rows(connection, "check_answers", _COLUMNS, answers)
    return _ANSWERED
