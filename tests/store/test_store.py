"""The inbox, landing, locks and versions, on real files and processes."""

import subprocess
import sys
import tempfile
import threading

import duckdb
import pytest

from otel_toolcheck.errors import StoreBusyError, ToolcheckError
from otel_toolcheck.otlp.records import Event, Link
from otel_toolcheck.store import batches, landing, locks, model, schema, settings
from otel_toolcheck.store.access import land, landings, reading, writing
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.lines import Lines
from otel_toolcheck.store.rows import dicts, scalar
from tests.traces import agent_run


def count(db, table):
    with reading(db) as connection:
        return scalar(connection, f"SELECT count(*) FROM {table}")


@pytest.fixture
def holder(db):
    """Another process with the store open for writing."""
    with writing(db):
        pass
    hold = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", hold, db], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


def test_a_span_is_kept_whole_and_once(db):
    span = agent_run()[0]
    span.attributes |= {"big": 2**63 - 1, "nested": {"list": [1.5, None, "é\x00"]}}
    span.events, span.links = [Event("note", 5, {"a": 1}, 2)], [Link("a" * 32, "b" * 16, "k=v")]
    span.start_ns += 1
    span.dropped_attributes, span.dropped_events, span.dropped_links, span.scope_version = 1, 2, 3, "9"
    Inbox(db).add([span, span])
    assert land(db) == landing.Landed(spans=1, duplicates=1)
    Inbox(db).add([span])
    assert land(db) == landing.Landed(duplicates=1)
    with reading(db) as connection:
        (row,) = dicts(connection, "SELECT *, epoch_ns(start_time) AS start_ns FROM spans")
    assert '"big":9223372036854775807,"nested":{"list":[1.5,null,"é\\u0000"]}' in row["attributes"]
    assert row["events"] == '[{"name":"note","time_ns":5,"attributes":{"a":1},"dropped_attributes":2}]'
    assert "k=v" in row["links"]
    assert (row["start_ns"], row["service"], row["scope_version"]) == (span.start_ns, "shop", "9")
    assert (row["dropped_attributes"], row["dropped_events"], row["dropped_links"]) == (1, 2, 3)
    assert Inbox(db).files() == []


def test_a_late_span_revises_its_run_and_no_other(db):
    late, other = agent_run("a"), agent_run("b")
    Inbox(db).add(late[1:3] + other)
    ask = "SELECT executed[1], complete, landed_at FROM runs ORDER BY 1"
    with reading(db) as connection:
        before = connection.execute(ask).fetchall()
    Inbox(db).add(late + other)
    with reading(db) as connection:
        after = connection.execute(ask).fetchall()
    assert [row[:2] for row in (before[0], after[0])] == [("a", False), ("a", True)]
    assert after[0][2] > before[0][2]
    assert after[1:] == before[1:]


def test_a_damaged_file_is_set_aside_and_its_sound_records_land(db, caplog):
    inbox = Inbox(db)
    for _ in range(4):
        inbox.add(agent_run("a"))
    cut, emptied, foreign, _ = (file.path for file in inbox.files())
    cut.write_bytes(cut.read_bytes()[:-20])
    emptied.write_bytes(b"\0" * 100)
    foreign.write_text('{"trace_id": "not hex", "span_id": "x"}\n')
    landed = land(db)
    assert landed.spans == 3 + 4
    assert list(landed.damaged) == inbox.damaged() == [inbox.damaged_folder / p.name for p in (cut, emptied, foreign)]
    assert "3 of its 4 records were landed" in caplog.text
    assert inbox.files() == []


def test_a_landing_that_fails_leaves_the_inbox_and_the_store_as_they_were(db, monkeypatch):
    with writing(db):
        Inbox(db).add(agent_run("a"))
    with monkeypatch.context() as patch:
        patch.setattr(model, "derive", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            land(db)
    assert land(db) == landing.Landed(spans=4)


def test_a_held_store_names_its_holder_and_loses_nothing(db, holder, monkeypatch):
    monkeypatch.setenv("TOOLCHECK_WAIT", "0.1s")
    Inbox(db).add(agent_run("a"))
    with pytest.raises(StoreBusyError, match=f"PID {holder.pid}"):
        count(db, "runs")
    holder.communicate()
    assert count(db, "runs") == 1


def test_a_reader_that_cannot_land_says_how_many_spans_wait(db, monkeypatch, caplog):
    monkeypatch.setenv("TOOLCHECK_WAIT", "0.1s")
    with writing(db):
        pass
    with reading(db):
        Inbox(db).add(agent_run("a"))
        assert count(db, "runs") == 0
    assert "4 spans" in caplog.text


def test_a_polite_landing_is_undone_when_another_process_asks_for_the_store(db, monkeypatch):
    Inbox(db).add(agent_run("a"))
    with monkeypatch.context() as patch:
        patch.setattr(locks, "_WANTED_FOR_SECONDS", 3600)
        locks.mark_wanted(db)
        with pytest.raises(StoreBusyError, match="wanted"):
            list(landings(db, if_idle=True))
    locks.unmark_wanted(db)
    assert list(landings(db, if_idle=True)) == [landing.Landed(spans=4)]


@pytest.mark.slow
def test_batches_share_a_transaction_until_it_is_full_or_the_store_is_wanted(db, monkeypatch):
    def transactions():
        for _ in range(5):
            Inbox(db).add(agent_run("a"))
        return [landed.spans for landed in landings(db)]

    monkeypatch.setattr(batches, "BATCH_BYTES", 1)
    monkeypatch.setattr(batches, "_ROW_GROUP_ROWS", 9)
    assert transactions() == [8, 8, 4]
    monkeypatch.setattr(locks, "give_way", lambda *_: None)
    monkeypatch.setattr(locks, "is_wanted", lambda _: True)
    assert transactions() == [4] * 5
    assert count(db, "runs") == 10


def test_a_run_that_is_split_over_the_batches_of_one_transaction_is_whole(db, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 1)
    spans = agent_run("a")
    for part in (spans[:2], spans[1:3], spans[:1], spans[3:]):
        Inbox(db).add(part)
    assert list(landings(db)) == [landing.Landed(spans=4, duplicates=2)]
    with reading(db) as connection:
        assert connection.execute("SELECT executed, complete FROM runs").fetchall() == [(["a"], True)]


def test_a_batch_that_fails_keeps_the_files_of_its_whole_transaction(db, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 1)
    with writing(db):
        for _ in range(3):
            Inbox(db).add(agent_run("a"))
    with monkeypatch.context() as patch:
        steps = [model.derive, lambda *_: open("/dev/full/disk")]  # noqa: SIM115
        patch.setattr(model, "derive", lambda *given: steps.pop(0)(*given))
        with pytest.raises(OSError, match="disk"):
            land(db)
    assert land(db) == landing.Landed(spans=12)


def test_a_large_batch_with_known_spans_lands_and_leaves_no_temporary_file(db, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    late, long = agent_run("a"), agent_run("b")
    long[0].attributes["note"] = "\u2028\r\n" + "x" * (20 << 20)
    Inbox(db).add(late[:2])
    land(db)
    Inbox(db).add(late + long)
    assert land(db) == landing.Landed(spans=6, duplicates=2)
    assert count(db, "runs WHERE complete") == 2
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(
    ("work", "status"),
    [
        ("sys.argv[1:] = ['sql', endless, '--db', db]; main()", -2),
        ("with suppress(KeyboardInterrupt), access.reading(db) as c: c.execute('SET threads=1;' + endless)", 0),
    ],
    ids=["the user's query", "ours"],
)
def test_ctrl_c_in_a_query_is_no_fault(db, work, status):
    with writing(db):
        pass
    program = f"""if True:
        from contextlib import suppress
        import os, signal, sys, threading
        from otel_toolcheck.store import access, schema
        from otel_toolcheck.cli.main import main
        signal.signal(2, signal.default_int_handler)
        db, endless = sys.argv[1], "SELECT count(*) FROM range(10000000000000)"
        schema.is_current = lambda *_: threading.Timer(1, os.kill, [os.getpid(), 2]).start() or True
        {work}
    """
    done = subprocess.run([sys.executable, "-c", program, db], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (status, b"")


def test_a_store_with_no_inbox_yet_can_be_asked_for(db, monkeypatch):
    monkeypatch.setattr(locks, "_WANTED_FOR_SECONDS", 3600)
    locks.mark_wanted(db)
    assert locks.is_wanted(db)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the file needs a name")
def test_lines_on_their_way_leave_nothing_for_a_kill_to_strand(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    lines = Lines(b"{}\n" * 500_000)
    assert (lines.file.stat().st_size, list(tmp_path.iterdir())) == (1_500_000, [])


def test_threads_that_add_land_and_read_at_once_lose_nothing(db):
    failures = []

    def work():
        try:
            Inbox(db).add(agent_run("a"))
            land(db)
            assert count(db, "runs")
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (failures, count(db, "spans"), count(db, "runs")) == ([], 16, 4)


@pytest.mark.parametrize("key", ["schema_version", "model_version"])
def test_a_store_from_a_newer_version_is_refused_untouched(db, key):
    with writing(db) as connection:
        settings.put(connection, key, "99")
    Inbox(db).add(agent_run("a"))
    with pytest.raises(ToolcheckError, match="newer toolcheck"):
        count(db, "runs")
    assert Inbox(db).waiting() == 4


def test_an_older_store_is_migrated_in_one_transaction_by_whoever_opens_it(db, monkeypatch):
    Inbox(db).add(agent_run("a"))
    land(db)
    real = schema.query
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "next"])
    monkeypatch.setattr(schema, "query", lambda name: "CREATE TABLE added (a INT); FROM nowhere")
    with pytest.raises(duckdb.CatalogException):
        count(db, "runs")
    monkeypatch.setattr(schema, "query", lambda name: "CREATE TABLE added (a INT)" if name == "next" else real(name))
    assert (count(db, "added"), count(db, "runs")) == (0, 1)


def test_other_files_are_refused_and_left_alone(db):
    with pytest.raises(ToolcheckError, match="there is no store"):
        count(db, "runs")
    assert list(db.parent.iterdir()) == []
    db.write_text("my notes, which are not a database\n" * 500)
    with pytest.raises(ToolcheckError, match="cannot open the store"):
        count(db, "runs")
    db.unlink()
    with duckdb.connect(db) as connection:
        connection.execute("CREATE TABLE orders (id INT)")
    with pytest.raises(ToolcheckError, match="not a toolcheck store"), writing(db):
        pass
