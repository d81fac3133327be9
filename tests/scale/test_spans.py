"""--spans on DuckDB alone."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile

import pytest

from benchmarks.trajectories import otlp_line
from otel_toolcheck.store import landing, settings
from otel_toolcheck.store.access import writing
from otel_toolcheck.store.export import export
from tests.scale.fleet import CHATS, answer, findings_in
from tests.traces import Trace, agent_run


@pytest.fixture
def one_run(tmp_path):
    path = tmp_path / "one.jsonl"
    path.write_text(otlp_line(agent_run("a")))
    return path


@pytest.mark.slow
def test_check_equals_one_store_and_leaves_nothing_behind(cli, fleet, db, tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    check = ("check", fleet.contracts, "--all", "--format", "json", "--findings")
    status, document = answer(cli(*check, tmp_path / "files", *fleet.spans))
    assert (status, document) == answer(cli(*check, tmp_path / "one", "--db", fleet.db))
    assert {"name": "chat", "pass": CHATS + 1, "fail": 0, "unknown": 0} in document["contracts"]
    found = findings_in(tmp_path / "files")
    assert found == findings_in(tmp_path / "one")
    assert len(found) == sum(len(result["findings"]) for result in document["results"])
    assert (db.exists(), list((tmp_path / "tmp").iterdir())) == (False, [])


@pytest.mark.slow
def test_verdicts_do_not_depend_on_how_the_files_are_batched(cli, fleet, monkeypatch):
    monkeypatch.setattr("otel_toolcheck.store.batches._FIRST_FILE_BATCH_BYTES", 300_000)
    monkeypatch.setattr("otel_toolcheck.store.batches._FILE_BATCH_BYTES", 300_000)
    check = ("check", fleet.contracts, "--format", "json")
    assert answer(cli(*check, *fleet.spans))[1]["results"] == answer(cli(*check, "--db", fleet.db))[1]["results"]


@pytest.mark.slow
def test_drift_equals_one_store_and_takes_a_saved_baseline_from_it(cli, fleet, db):
    shutil.copy(fleet.db, db)
    assert cli("baseline", "save", "good", "--until", "2026-09-03").returncode == 0
    drift = ("drift", "--baseline", "good", "--until", "2026-09-04", "--format", "json")
    status, document = answer(cli(*drift, *fleet.spans))
    assert (status, document) == answer(cli(*drift))
    assert (status, document["findings"][0]["service"]) == (1, "shop")


@pytest.mark.slow
def test_settings_come_from_the_export_or_from_a_named_store(cli, fleet, tmp_path):
    trace = Trace()
    with writing(tmp_path / "own.duckdb") as connection:
        settings.put(connection, "intent_attribute", "app.goal")
        landing.add(connection, trace.loop(trace.agent(attributes={"app.goal": "book"}), "a"))
    export(tmp_path / "own.duckdb", tmp_path / "own")
    contracts = tmp_path / "contracts.yaml"
    contracts.write_text("contracts: [{name: c, when: {intent: book}, required: [a]}]")
    one_day = ("check", contracts, "--spans", tmp_path / "own/*/day=2026-09-01")
    assert cli(*one_day).returncode == 0
    assert cli(*one_day, "--db", fleet.db).returncode == 3
    mixed = cli(*one_day, "--spans", fleet.folder / "a")
    assert (mixed.returncode, "intent_attribute is" in mixed.stderr, mixed.stdout) == (2, True, "")


@pytest.mark.slow
def test_a_damaged_record_is_named_and_the_status_is_2(cli, one_run):
    (one_run.parent / "notes.txt").write_text("not a trace\n")
    whole = cli("check", "--spans", one_run.parent)
    assert (whole.returncode, "Skipped 1 file" in whole.stderr) == (0, True)
    one_run.write_text(one_run.read_text() + one_run.read_text()[:150])
    done = cli("check", "--spans", one_run)
    assert (done.returncode, done.stdout) == (2, whole.stdout)
    assert f"{one_run}:2" in done.stderr
    assert "1 record could not be read" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("--spark", "local"), "--spark needs --spans"),
        (("--spans", "missing"), "missing: no such file"),
        (("--spans", ""), "a path is empty"),
        (("--spans", "empty"), "no span was found"),
        (("--spans", "one.jsonl", "--findings", "."), "is not empty"),
        (("--spans", "-", "--spark", "local"), "standard input: Spark can read only files"),
        (("--spans", "one.jsonl", "--spark", "local"), "--spark needs the 'spark' extra"),
        (("--spans", "s3://bucket/traces"), "object storage needs the 'spark' extra"),
    ],
)
def test_bad_usage_is_named(cli, one_run, monkeypatch, arguments, said):
    monkeypatch.chdir(one_run.parent)
    os.mkdir("empty")
    for module in ("pyarrow", "pyarrow.fs", "pyspark"):
        monkeypatch.setitem(sys.modules, module, None)
    done = cli("check", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr


def test_sigterm_leaves_no_store(tmp_path):
    pipe, scratch = tmp_path / "pipe", tmp_path / "tmp"
    os.mkfifo(pipe)
    scratch.mkdir()
    command = [sys.executable, "-c", "from otel_toolcheck.cli.main import main; main()", "check", "--spans", pipe]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}) as child, pipe.open("wb"):
        assert list(scratch.glob("*/spans.duckdb"))
        child.terminate()
        assert child.wait(60) == 128 + signal.SIGTERM
    assert list(scratch.iterdir()) == []
