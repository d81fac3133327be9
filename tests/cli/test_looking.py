"""runs, show, sql, settings and rebuild."""

import json

import pytest

from otel_toolcheck.store.access import land
from otel_toolcheck.store.inbox import Inbox
from tests.traces import START_NS, Call, agent_run

HOUR_NS = 3600 * 10**9
HOSTILE = "\x1b[2J[red]\u202e\x9b\n'; --"
FIRST = agent_run(
    Call("get_quote", {"room": "A"}, error=True, result="no price"),
    Call("return", attributes={"gen_ai.tool.name": "refund"}),
    intent="book",
    resource={"team": "front"},
)
SECOND = agent_run(Call(HOSTILE, {HOSTILE: HOSTILE}), service="other", agent=HOSTILE, start_ns=START_NS + HOUR_NS)


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "it's a store.duckdb"
    Inbox(path).add(FIRST + SECOND)
    land(path)
    return path


def answer(cli, *arguments):
    return json.loads(cli(*arguments, "--format", "json").stdout)


def test_runs_as_json(cli):
    first, second = answer(cli, "runs")
    assert (first["run_id"], first["intent"], first["complete"], first["llm_calls"]) == (
        FIRST[0].trace_id,
        "book",
        True,
        3,
    )
    assert [(call["name"], call["args"], call["error"], call["inferred"]) for call in first["executed"]] == [
        ("get_quote", {"room": "A"}, True, False),
        ("refund", {}, False, False),
    ]
    assert second["requested"][0]["args"] == {HOSTILE: HOSTILE}


@pytest.mark.parametrize(
    ("flags", "services"),
    [
        (["--limit", "1"], ["other"]),
        (["--service", "shop"], ["shop"]),
        (["--since", "2026-09-01T02:30+02:00"], ["other"]),
        (["--until", "2026-09-01 00:30"], ["shop"]),
        (["--since", "1m"], []),
    ],
)
def test_runs_can_be_narrowed(cli, flags, services):
    assert [run["service"] for run in answer(cli, "runs", *flags)] == services


def test_show_puts_each_request_beside_its_call(cli):
    lines = [" ".join(line.split()) for line in cli("show", FIRST[0].trace_id[:12].upper()).stdout.splitlines()]
    assert '1 get_quote {"room":"A"} get_quote {"room":"A"}' in lines
    assert {'failed: "no price"', "2 return {} refund {}", "not the tool that was asked for"} <= set(lines)
    assert answer(cli, "show", FIRST[0].trace_id)["calls"][0]["args"] == {"room": "A"}


@pytest.mark.parametrize("output", ["text", "json"])
@pytest.mark.parametrize("command", [["runs"], ["show", SECOND[0].trace_id], ["sql", "FROM tool_calls"], ["doctor"]])
def test_control_characters_never_reach_the_terminal(cli, command, output):
    printed = cli(*command, "--format", output).stdout
    assert printed
    assert not set(printed) & set("\x1b\u202e\x9b")


def test_sql_gives_json_values_and_obeys_the_filters(cli):
    query = "SELECT name, args, 1.5 AS x, 2 AS x, start_time FROM tool_calls WHERE step = 1"
    assert answer(cli, "sql", query, "--service", "shop") == [
        {"name": "get_quote", "args": {"room": "A"}, "x": 1.5, "x_1": 2, "start_time": "2026-09-01T00:00:00.030000Z"}
    ]


def test_sql_reads_a_file_however_it_was_saved(cli, tmp_path):
    (tmp_path / "my query.sql").write_text("-- é\r\nSELECT count(*) AS n FROM runs;\r\n", encoding="utf-16")
    assert answer(cli, "sql", tmp_path / "my query.sql") == [{"n": 2}]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM runs",
        "SELECT 1; DROP TABLE runs",
        "COPY runs TO '{folder}/out.csv'",
        "EXPLAIN ANALYZE COPY runs TO '{folder}/out.csv'",
        "EXPLAIN ANALYZE DELETE FROM runs",
        "FROM read_text('{folder}/secret')",
        "WITH a AS (COPY (SELECT 1) TO '{db}' (FORMAT csv)) SELECT 1",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{db}' (FORMAT csv)",
        "FROM query($$WITH a AS (COPY (SELECT 1) TO '{db}' (FORMAT csv)) SELECT 1$$)",
        "SET enable_external_access = true",
        "SELEC 1",
    ],
)
def test_sql_neither_writes_nor_touches_files(cli, db, tmp_path, query):
    (tmp_path / "secret").write_text("hush")
    done = cli("sql", query.format(folder=tmp_path, db=str(db).replace("'", "''")))
    assert (done.returncode, done.stdout, done.stderr[:6]) == (2, "", "error:")
    assert not (tmp_path / "out.csv").exists()
    assert len(answer(cli, "runs")) == 2


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["runs", "--since", "yesterday"], "--since: 'yesterday' is not a time"),
        (["runs", "--since", "1h", "--until", "2h"], "is not before --until"),
        (["show", "zzz"], "no run has an id that starts with 'zzz'"),
        (["settings", "intent=x"], "intent_attribute"),
        (["settings", "conversation_idle=soon"], "not a duration"),
    ],
)
def test_bad_usage_is_explained(cli, arguments, says):
    done = cli(*arguments)
    assert done.returncode == 2
    assert says in done.stderr


@pytest.mark.slow
def test_a_setting_names_the_attribute_that_holds_the_intent_of_stored_runs(cli):
    before = answer(cli, "runs")
    assert "intent_attribute=team" in cli("settings", "intent_attribute=team").stdout
    assert [run["intent"] for run in answer(cli, "runs")] == ["front", None]
    cli("settings", "intent_attribute=")
    assert cli("rebuild").stdout == "rebuilt 2 runs\n"
    assert answer(cli, "runs") == before


@pytest.mark.slow
def test_a_setting_names_the_tools_on_which_an_agent_ends(cli, tmp_path):
    Inbox(db := tmp_path / "t.duckdb").add(agent_run("get_quote", "book_room")[:-1])
    land(db)
    (contracts := tmp_path / "c.yaml").write_text("contracts: [{name: c, forbidden: [refund]}]")
    before = cli("check", contracts, "--db", db)
    assert (before.returncode, "final_tools=book_room" in before.stdout) == (3, True)
    cli("settings", "final_tools=escalate, book_room", "--db", db)
    assert cli("check", contracts, "--db", db).returncode == 0
