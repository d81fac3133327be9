"""No query holds the store for ever."""

import json

import pytest

from otel_toolcheck.store.inbox import Inbox
from tests.drift.traffic import steady

ENDLESS = [
    "SELECT run_id FROM runs WHERE (SELECT sum(hash(a.range, b.range)) FROM range(10000000) a, range(10000000) b) = 1",
    """WITH RECURSIVE up(n) AS (SELECT 1::BIGINT UNION ALL SELECT n + 1 FROM up)
    SELECT run_id FROM runs WHERE (SELECT max(n) FROM up) < 0""",
]


@pytest.mark.slow
@pytest.mark.parametrize("text", ENDLESS, ids=["join", "recursion"])
def test_its_contract_is_unknown_and_named_and_the_others_are_judged(db, cli, text):
    Inbox(db).add(steady(0, 2, 8))
    db.with_name("endless.sql").write_text(text)
    db.with_name("quick.sql").write_text("SELECT run_id FROM runs WHERE false")
    contracts = db.with_name("c.yaml")
    contracts.write_text("contracts: [{name: slow, sql: [endless.sql]}, {name: quick, sql: [quick.sql]}]")
    assert "sql_timeout=0.5s" in cli("settings", "sql_timeout=0.5s").stdout
    report = json.loads(cli("check", contracts, "--max-unknown", 1, "--format", "json").stdout)
    assert (report["exit_status"], report["stopped_contracts"]) == (3, ["slow"])
    assert [(each["pass"], each["unknown"]) for each in report["contracts"][:2]] == [(0, 8), (8, 0)]
    assert report["groups"][0]["cause"] == "endless: the query did not finish in 0.5 s (the setting sql_timeout)"
    drift = cli("drift", contracts, "--min-runs", 2)
    assert (drift.returncode, "the contract slow is unknown" in drift.stdout) == (3, True)


@pytest.mark.parametrize("text", [*ENDLESS, "FROM range(1000000000000)"], ids=["join", "recursion", "rows"])
def test_the_sql_command_takes_a_timeout(db, cli, text):
    Inbox(db).add(steady(0, 1, 1))
    done = cli("sql", text, "--timeout", "0.1s", "--format", "json")
    assert (done.returncode, done.stdout, done.stderr) == (3, "", "error: the query did not finish in 0.1 s\n")


def test_a_limit_is_a_positive_duration(db, cli):
    Inbox(db).add(steady(0, 1, 1))
    assert [cli("sql", "SELECT 1", "--timeout", text).returncode for text in ("60", "1m", "0", "soon")] == [0, 0, 2, 2]
    assert cli("settings", "sql_timeout=0s").returncode == 2
