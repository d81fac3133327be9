import random
from datetime import timedelta

import pytest

from otel_toolcheck import times
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.otlp.records import LogEvent
from otel_toolcheck.store import landing, model
from otel_toolcheck.store.access import reading, writing
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.prune import Pruned, prune
from otel_toolcheck.store.set_aside import SetAside
from tests.traces import Call, Trace, agent_run

DAY_NS = 86_400 * 10**9
START = times.parse_time("2020-01-01", "START")
START_NS = 1_577_836_800 * 10**9
TABLES = ("spans", "log_events", "traces", "tool_definitions", *model.TABLES)


def run(name, day, **more):
    return agent_run(name, agent=name, start_ns=int(START_NS + day * DAY_NS), **more)


def column(db, sql):
    with reading(db) as connection:
        return sorted(row[0] for row in connection.execute(sql).fetchall())


def sizes(db):
    with reading(db) as connection:
        return {table: connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in TABLES}


def test_only_whole_old_runs_and_conversations_go(db, tmp_path):
    old = run("old", 0, offered=["only_old"])
    straddling = run("straddling", 0)
    straddling[0].end_ns += 20 * DAY_NS
    bridge = Trace(start_ns=START_NS)
    server = bridge.span("POST /chat")
    for conversation in ("open", "linked"):
        bridge.loop(bridge.agent("bridge", server, {"gen_ai.conversation.id": conversation}), "t")
    going = [*old, *run("ended", 0, conversation="ended"), *run("ended", 1, conversation="ended")]
    staying = [
        *straddling,
        *bridge.spans,
        *run("linked", 0, conversation="linked"),
        *run("open", 0, conversation="open"),
        *run("new", 20, offered=["new"]),
    ]
    old_logs = [LogEvent(trace, old[0].span_id, "gen_ai.choice", START_NS) for trace in (old[0].trace_id, "a" * 32)]
    new_log = LogEvent("b" * 32, "b" * 16, "gen_ai.choice", START_NS + 20 * DAY_NS)
    with writing(db) as connection:
        landing.add(connection, going + staying, [*old_logs, new_log])
    waiting = run("open", 20, conversation="open")
    Inbox(db).add(waiting)

    assert prune(db, START + timedelta(days=10)) == Pruned(runs=3, spans=len(going), logs=2, spared_runs=4)

    never_had_them = tmp_path / "other.duckdb"
    Inbox(never_had_them).add(staying + waiting, [new_log])
    assert sizes(db) == sizes(never_had_them)
    assert column(db, "SELECT agent FROM runs") == ["bridge", "bridge", "linked", "new", "open", "open", "straddling"]
    assert column(db, "SELECT name FROM tool_definitions") == ["new"]


def test_a_conversation_that_may_go_on_stays_and_a_wrong_clock_does_not_keep_a_run(db):
    just_now = (times.now() - START) / timedelta(days=1) - 0.001
    Inbox(db).add(run("talking", just_now, conversation="c") + run("alone", just_now) + run("future", 60_000))
    prune(db, START)
    assert prune(db, times.now()).runs == 2
    assert column(db, "SELECT agent FROM runs") == ["talking"]


def test_the_command(cli, db):
    assert cli("prune", "--older-than", "30d").returncode == 2
    assert not db.exists()
    Inbox(db).add(run("old", 0) + run("new", 20))
    assert "--older-than" in cli("prune", "--older-than", "30").stderr
    what = "1 run from before 2020-01-10T00:00:00Z: 4 spans and 0 log events.\n"
    assert cli("prune", "--older-than", "2020-01-10", "--dry-run").stdout == f"Would remove {what}"
    assert cli("prune", "--older-than", "2020-01-10").stdout == f"Removed {what}"
    cli("prune", "--older-than", "30d")
    assert sizes(db) == dict.fromkeys(TABLES, 0)


@pytest.mark.slow
def test_the_file_stops_growing_at_a_steady_load(db):
    noise, file_sizes = random.Random(1), []
    for day in range(24):
        calls = [Call("fetch", result=noise.randbytes(10_000).hex()) for _ in range(100)]
        Inbox(db).add([span for call in calls for span in agent_run(call, start_ns=START_NS + day * DAY_NS)])
        prune(db, START + timedelta(days=day - 2))
        file_sizes.append(db.stat().st_size)
    assert sizes(db)["runs"] == 300
    assert max(file_sizes[12:]) <= 1.25 * max(file_sizes[:12]), file_sizes


@pytest.mark.slow
def test_stored_verdicts_and_findings_go_with_their_runs(db, cli, tmp_path):
    today = (times.now() - START).days
    old, new = run("old", today - 3), run("new", today - 1)
    Inbox(db).add(old + new)
    (tmp_path / "contracts.yaml").write_text("contracts: [{name: strict, max_tool_calls: 0}]")
    (tmp_path / "watch.yaml").write_text("contracts: [contracts.yaml]")
    cli("watch", "--once", "--config", tmp_path / "watch.yaml")
    assert column(db, "SELECT agent FROM findings") == ["new", "old"]
    prune(db, START + timedelta(days=today - 2))
    for table in ("verdicts", "findings"):
        assert column(db, f"SELECT DISTINCT run_id FROM {table}") == [new[0].trace_id]


def test_spans_that_cannot_land_keep_their_traces_and_conversations(db, monkeypatch):
    def fail(*_, **__):
        raise ToolcheckError("No space left on device")

    long = run("long", 0)
    with writing(db) as connection:
        landing.add(connection, long[:-1] + run("talk", 0, conversation="c") + run("old", 0))
    Inbox(db).add(long[-1:] + run("talk", 20, conversation="c"))
    monkeypatch.setattr("otel_toolcheck.store.prune.land", fail)
    assert prune(db, START + timedelta(days=10)) == Pruned(runs=1, spans=4, spared_runs=1)
    assert column(db, "SELECT agent FROM runs WHERE complete") == ["long", "talk", "talk"]


def test_old_set_aside_traces_and_damaged_files_go(db, cli):
    Inbox(db).add(run("talk", 20, conversation="c") + run("earlier", 0, conversation="d"))
    old, needed, new = run("old", 0), run("talk", 0, conversation="c"), run("new", 20, conversation="d")
    for spans in old, needed, new:
        SetAside(db).add(spans[0].trace_id, "too large", spans)
    Inbox(db).damaged_folder.mkdir()
    damaged = [Inbox(db).damaged_folder / f"{START_NS + day * DAY_NS:020d}-ab-1.spans.jsonl" for day in (0, 20)]
    for file in damaged:
        file.touch()
    what = "1 set-aside trace and 1 damaged inbox file."
    assert f"Would also remove {what}" in cli("prune", "--older-than", "2020-01-10", "--dry-run").stdout
    assert f"Also removed {what}" in cli("prune", "--older-than", "2020-01-10").stdout
    assert SetAside(db).trace_ids() == {needed[0].trace_id, new[0].trace_id}
    assert (Inbox(db).damaged(), column(db, "SELECT agent FROM runs")) == (damaged[1:], ["earlier", "talk"])
