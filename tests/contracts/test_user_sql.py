"""A user's SQL reads the store and does nothing else."""

import pickle
import subprocess
import sys

import duckdb
import pytest

from otel_toolcheck import ToolcheckError
from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.checking.user_sql import check_sql
from otel_toolcheck.rules.loading import merged, read_parts
from tests.contracts.support import judged, without, written


@pytest.fixture
def contract(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("run_id\nx\n")

    def of(text, **keys):
        (tmp_path / "own.sql").write_text(text)
        return {"name": "c", "sql": ["own.sql"], **keys}

    return of


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "single SELECT"),
        ("DELETE FROM runs RETURNING run_id", "single SELECT"),
        ("SELECT run_id FROM runs; SELECT run_id FROM runs", "single SELECT"),
        ("COPY runs TO 'out.csv'", "single SELECT"),
        ("WITH a AS (COPY runs TO 'out.csv') SELECT run_id FROM runs, a", "only reads"),
        ("WITH a AS (DELETE FROM runs RETURNING run_id) FROM a", "only read"),
        ("FROM 'data.csv'", "may read only"),
        ("FROM data.csv", "may read only"),
        ('FROM (WITH "data.csv" AS (SELECT 1) SELECT 1), "data.csv"', "may read only"),
        ("SELECT (SELECT content FROM read_text('data.csv')) AS run_id", "not read_text"),
        ("FROM query('FROM data.csv')", "only reads"),
        ("SELECT column_name AS run_id FROM (DESCRIBE 'data.csv')", "only read"),
        ("SELECT json_serialize_plan('FROM data.csv') AS run_id", "may not call"),
        ("SELECT run_id FROM tool_call", "did you mean 'tool_calls'"),
        ("SELECT run_id, nam FROM tool_calls", "nam"),
        ("SELECT run_id FROM runs WHERE", "syntax error"),
        ("SELECT run_id FROM runs WHERE service = $service", "own.sql"),
        ("SELECT name FROM tool_calls", "a column named run_id"),
    ],
)
def test_refused_before_any_store_is_opened(contract, tmp_path, text, says):
    with pytest.raises(ToolcheckError, match=says):
        load_contracts(contract(text))
    assert not (tmp_path / "out.csv").exists()


def test_sql_that_was_loaded_unchecked_is_not_run(contract, store):
    [result] = judged(store(written("a")), merged(read_parts([contract("FROM 'data.csv'")])))
    assert (result.verdict, "may read only" in result.findings[0].message) == ("unknown", True)


def test_the_language_loads_without_duckdb(contract):
    given = contract("SELECT run_id FROM runs", output="a+", args={"a": {"required": ["b"]}})
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["duckdb", "otel_toolcheck.store", "otel_toolcheck.checking"]))
from otel_toolcheck.rules.loading import read_parts
print(read_parts([{given}])[0][1].contracts[0].sql[0].text)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "SELECT run_id FROM runs\n"


@pytest.mark.parametrize(
    "pattern", ["(?<n>a)", "(?P<n>a)", "(?<=a)b", r"\p{Kawi}", r"\Z", r"(\pL{100}){10}", "[(?<n>]"]
)
def test_a_pattern_loads_only_if_duckdb_can_run_it(store, pattern):
    def works(action, *arguments):
        try:
            action(*arguments)
        except (ToolcheckError, duckdb.InvalidInputException):
            return False
        return True

    runs = works(store().execute, "SELECT regexp_matches('', ?)", [pattern])
    assert works(load_contracts, {"name": "c", "output": pattern}) == runs


def test_ordinary_sql_runs_with_no_file_left(contract, store, tmp_path):
    text = """-- a comment
    WITH RECURSIVE Counts(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counts WHERE n < 2)
    SELECT run_id, 'it used ' || tool AS cause FROM runs, unnest(executed) AS used(tool), Counts, (VALUES (2)) AS v(two)
    WHERE tool = 'b' AND n = two; -- another"""
    loaded = pickle.loads(pickle.dumps(load_contracts(contract(text))))
    (tmp_path / "own.sql").unlink()
    found = judged(store(written("a"), written("a → b")), loaded)
    assert sorted([finding.message for finding in result.findings] for result in found) == [[], ["own: it used b"]]


def test_rows_about_a_run_that_is_not_whole_are_unknown(contract, verdicts):
    runs = written("a"), written("b"), written("a → …"), written("b → …")
    lacks_a = contract("SELECT run_id FROM runs EXCEPT SELECT run_id FROM tool_calls WHERE name = 'a'")
    assert verdicts(lacks_a, *runs) == ["pass", "fail", "unknown", "unknown"]


def test_a_row_for_any_run_of_a_conversation_fails_it(contract, verdicts):
    uses_a = contract("SELECT run_id FROM tool_calls WHERE name = 'a'", scope="conversation")
    assert verdicts(uses_a, written("a // b"), written("b // b")) == ["fail", "pass"]


@pytest.mark.parametrize(
    "text", ["SELECT run_id FROM tool_calls WHERE name::INTEGER > 0", "SELECT run_id, 'bad' AS verdict FROM runs"]
)
def test_an_error_on_real_rows_makes_the_contract_unknown(contract, verdicts, text):
    assert verdicts(contract(text), written("a")) == ["unknown"]


def test_a_value_that_was_not_recorded_is_unknown(contract, verdicts):
    hidden = (
        "gen_ai.input.messages",
        "gen_ai.output.messages",
        "gen_ai.tool.call.arguments",
        "gen_ai.tool.call.result",
    )
    runs = (
        written("a {n: 1} returns 1"),
        written("a {n: 9} returns 9"),
        without(written("a {n: 9} returns 9"), *hidden),
        written("a {n: '[masked]'} returns '[masked]'"),
        without(written("b"), *hidden),
    )
    for value in ("args ->> 'n'", "result::VARCHAR"):
        any_tool = f"SELECT run_id FROM tool_calls WHERE ({value}) = '9'"
        assert verdicts(contract(any_tool), *runs) == ["pass", "fail", "unknown", "unknown", "unknown"]
    assert verdicts(contract(f"{any_tool} AND name IN ('a')"), *runs) == ["pass", "fail", "unknown", "unknown", "pass"]
    own_verdict = any_tool.replace("run_id", "run_id, 'fail' AS verdict")
    assert verdicts(contract(own_verdict), *runs) == ["pass", "fail", "pass", "pass", "pass"]


NEEDS = {
    "run": [
        "SELECT run_id FROM tool_calls JOIN runs USING (run_id) JOIN tool_definitions USING (name) GROUP BY 1",
        "SELECT a.run_id FROM tool_calls a, tool_calls b WHERE a.run_id = b.run_id AND a.step < b.step",
        "SELECT run_id FROM runs r WHERE (SELECT count(*) FROM tool_calls c WHERE c.run_id = r.run_id) > 2",
        "SELECT run_id FROM runs WHERE run_id NOT IN (SELECT run_id FROM tool_calls) EXCEPT SELECT run_id FROM runs",
        "SELECT run_id FROM tool_calls QUALIFY lag(name) OVER (PARTITION BY run_id ORDER BY step) = name",
        "WITH bad(name) AS (VALUES ('a')) SELECT run_id, count(*) FROM tool_calls JOIN bad USING (name) GROUP BY ALL",
    ],
    "conversation": ["SELECT run_id FROM runs QUALIFY count(*) OVER (PARTITION BY conversation_id) > 1"],
    "store": [
        "SELECT run_id FROM runs WHERE llm_calls > (SELECT avg(llm_calls) FROM runs)",
        "SELECT a.run_id FROM tool_calls a JOIN tool_calls b ON a.name = b.name AND a.run_id <> b.run_id",
        "SELECT max(run_id) AS run_id FROM tool_calls GROUP BY name HAVING count(*) > 1",
        "WITH usual AS (SELECT avg(llm_calls) AS n FROM runs) SELECT run_id FROM runs, usual WHERE llm_calls > n",
        "SELECT run_id FROM runs r WHERE EXISTS (FROM runs o WHERE o.intent = r.intent AND o.run_id < r.run_id)",
        "SELECT run_id FROM runs ORDER BY llm_calls DESC LIMIT 1",
    ],
}


@pytest.mark.parametrize(("needs", "text"), [(needs, text) for needs, texts in NEEDS.items() for text in texts])
def test_which_runs_a_query_needs(needs, text):
    reads = check_sql(text)
    assert (reads.other_runs, reads.other_conversations) == (needs != "run", needs == "store")


def test_a_query_that_needs_other_runs_is_unknown_without_them(contract, verdicts):
    runs = written("a"), written("a → a")
    above_average = contract(NEEDS["store"][0])
    assert verdicts(above_average, *runs) == ["pass", "fail"]
    for sees in ("run", "conversation"):
        assert verdicts(above_average, *runs, sees=sees) == ["unknown", "unknown"]
    assert verdicts(contract(NEEDS["run"][1]), *runs, sees="run") == ["pass", "fail"]
