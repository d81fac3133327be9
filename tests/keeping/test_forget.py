"""`toolcheck forget` and `prune --compact`, down to the bytes on the disk."""

import threading
import zlib

import duckdb
import msgspec
import pytest

from otel_toolcheck.drift.counts import Counts
from otel_toolcheck.store import compaction, forget
from otel_toolcheck.store.access import land, reading, writing
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.set_aside import SetAside
from tests.drift.traffic import SKIPPED, mixed
from tests.test_docs import blocks
from tests.traces import Call, agent_run
from tests.watch.rounds import QUOTED, config, rows, work

SECRET = "Zq8-private-Zq8"


def private_run(conversation="chat-1", user=42):
    call = Call("lookup", {"name": SECRET}, result=SECRET)
    return agent_run(call, conversation=conversation, resource={"user.id": user, "host.name": SECRET})


def tables_with(db, text):
    """The file is compressed, so its bytes alone would prove little."""
    with reading(db, land_first=False) as connection:
        names = [row[0] for row in connection.execute("SELECT table_name FROM duckdb_tables()").fetchall()]
        holds = "SELECT count(*) FROM {} AS row WHERE contains(row::VARCHAR, ?)"
        return {name for name in names if connection.execute(holds.format(name), [text]).fetchall() != [(0,)]}


def files_with(db, text):
    return [path for path in db.parent.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.mark.parametrize("how", ["--where=user.id=42", pytest.param("--conversation=chat-1", marks=pytest.mark.slow)])
def test_a_trace_goes_from_every_table_and_file_and_never_comes_back(db, cli, how):
    private, other = private_run(), agent_run("a", conversation="chat-2", resource={"user.id": 7})
    Inbox(db).add(private + other)
    land(db)
    assert files_with(db, SECRET) == [db]
    db.chmod(0o640)
    done = cli("forget", how, "--yes")
    assert (done.returncode, done.stdout) == (0, "Erased 1 trace with 1 run.\n")
    assert "earlier exports" in done.stderr
    assert (files_with(db, SECRET), tables_with(db, private[0].trace_id)) == ([], {"forgotten_traces"})
    assert (tables_with(db, SECRET), db.stat().st_mode & 0o777) == (set(), 0o640)
    Inbox(db).add(private + agent_run("b"))
    assert rows(db, "SELECT executed, complete FROM runs ORDER BY 1") == [(["a"], True), (["b"], True)]
    assert files_with(db, SECRET) == []


@pytest.mark.slow
def test_the_documented_commands_each_erase_a_run(db, cli):
    by_id = private_run("chat-2", 7)
    for span in by_id:
        span.trace_id = "3e289017c0de" + span.trace_id[12:]
    Inbox(db).add(private_run("chat-17", 7) + by_id + private_run())
    (block,) = (block for block in blocks("docs/retention.md", "sh") if "forget" in block)
    said = [cli(*line.split()[1:], "--yes").stdout for line in block.splitlines()]
    assert said == ["Erased 1 trace with 1 run.\n"] * 3


def test_it_asks_first_and_says_when_nothing_matches(db, cli):
    Inbox(db).add(private_run())
    refused = cli("forget", "--conversation", "chat-1")
    assert (refused.returncode, "1 trace with 1 run for good; add --yes" in refused.stderr) == (2, True)
    assert cli("forget", "--where", "user.id=42", "--where", "plan=gold", "--yes").returncode == 3
    assert [cli("forget", *given, "--yes").returncode for given in ([], ["--where", "x"], ["--run", "ff"])] == [2] * 3
    assert rows(db, "SELECT count(*) FROM runs") == [(1,)]


@pytest.mark.slow
def test_it_says_when_it_leaves_part_of_a_conversation(db, cli):
    Inbox(db).add(private_run() + private_run(user=None) + private_run("chat-2", 7))
    assert "leaves 1 other run of the same" in cli("forget", "--where", "user.id=42", "--yes").stderr
    assert "leaves" not in cli("forget", "--conversation", "chat-1", "--yes").stderr


def test_waiting_damaged_and_set_aside_records_go_too(db, cli, monkeypatch):
    with writing(db):
        inbox, aside = Inbox(db), private_run()
        inbox.add(private_run() + agent_run("a"))
        inbox.keep_as_damaged(inbox.files()[0])
        inbox.add(private_run() + agent_run("b"))
        SetAside(db).add(aside[0].trace_id, "too large", aside)
    monkeypatch.setattr(forget, "land", lambda _: None)  # as when the inbox cannot be landed
    assert cli("forget", "--conversation", "chat-1", "--yes").stdout == "Erased 3 traces with 0 runs.\n"
    assert (files_with(db, SECRET), SetAside(db).traces()) == ([], [])
    assert [len(path.read_bytes().splitlines()) for path in inbox.damaged()] == [4]
    assert (land(db).damaged, rows(db, "SELECT executed FROM runs")) == ((), [(["b"],)])


@pytest.mark.slow
def test_alerts_and_baselines_lose_the_example_and_keep_their_counts(db, cli):
    settings = config(db, QUOTED, drift={"enabled": False}, notify=[{"webhook": "http://127.0.0.1:9/"}])
    (alert,) = (event.alert for event in work(db, settings, 1, mixed(0.98, 0.02, 4, 2, SKIPPED)).events)
    assert cli("baseline", "save", "pinned").returncode == 0

    def in_baseline():
        ((runs, blob),) = rows(db, "SELECT runs, counts FROM baselines")
        text = b"".join(zlib.decompress(part) for _, part in msgspec.msgpack.decode(blob, type=Counts).parts)
        return runs, [run for run in alert.examples if run.encode() in text]

    erased = in_baseline()[1][0]
    assert {"alerts", "outbox", "verdicts", "findings"} < tables_with(db, erased)
    cli("forget", "--run", erased, "--yes")
    assert tables_with(db, erased) == {"forgotten_traces"}
    assert rows(db, "SELECT examples FROM alerts") == [([run for run in alert.examples if run != erased],)]
    runs, examples = in_baseline()
    assert (runs, erased in examples) == (4, False)
    assert "error" not in cli("drift", "--baseline", "pinned").stderr


def test_an_erasure_that_is_cut_short_is_finished_by_running_it_again(db, cli, monkeypatch):
    def no_room(*_):
        raise duckdb.IOException("No space left on device")

    Inbox(db).add(private_run() + agent_run("a"))
    with monkeypatch.context() as patch:
        patch.setattr(compaction, "_copy", no_room)
        assert cli("forget", "--conversation", "chat-1", "--yes").returncode == 2
    assert cli("forget", "--conversation", "chat-1").stdout.startswith("Finished an earlier erasure")
    assert (files_with(db, SECRET), rows(db, "SELECT executed FROM runs")) == ([], [(["a"],)])
    assert cli("forget", "--conversation", "chat-1").returncode == 3


@pytest.mark.slow
def test_compacting_gives_space_back_and_loses_nothing_that_lands_meanwhile(db, cli):
    old = agent_run("old", start_ns=10**18)
    old[0].attributes["note"] = "".join(f"{hash((n,)):x}" for n in range(400_000))
    Inbox(db).add(old)
    land(db)
    Inbox(db).add(agent_run("a"))
    land(db)
    size = db.stat().st_size
    lander = threading.Thread(target=lambda: [(Inbox(db).add(agent_run("a")), land(db)) for _ in range(2)])
    lander.start()
    assert "Rewrote the store" in cli("prune", "--older-than", "2020-01-01", "--compact").stdout
    lander.join()
    assert rows(db, "SELECT executed, count(*) FROM runs GROUP BY ALL") == [(["a"], 3)]
    cli("prune", "--compact")
    assert db.stat().st_size < size - 1_000_000
    assert cli("prune").returncode == 2
