import gzip
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from otel_toolcheck.store import batches
from otel_toolcheck.store.access import reading
from otel_toolcheck.store.inbox import Inbox
from tests.otlp.samples import as_json, as_protobuf, log_request, request, written_log, written_span

ROOT = Path(__file__).parents[2]
EMITTERS = ROOT / "tests/data/emitters"

NO_RUN = "Spans from lib gave no run: `toolcheck doctor` says what they would need."


def line(number):
    return as_json(request(written_span(number))) + b"\n"


def stored(db, table="spans"):
    with reading(db) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_importing_twice_changes_nothing(cli, db):
    Path("a.jsonl").write_bytes(line(1) + line(2) + line(1) + as_json(log_request(written_log(), {"body": {}})))
    first, second = cli("import", "a.jsonl"), cli("import", "a.jsonl", "./a.jsonl")
    assert first.stdout == "Imported 3 spans and 1 log event from 1 file: 3 new, 1 already known.\n"
    assert first.stderr.splitlines() == ["Left out 1 log record: only a span's GenAI events are kept.", NO_RUN]
    assert second.stdout == "Imported 3 spans and 1 log event from 1 file: 0 new, 4 already known.\n"
    assert (first.returncode, second.returncode, stored(db), stored(db, "log_events")) == (0, 0, 2, 1)


def test_a_folder_is_read_whole_but_for_other_files_and_the_store_itself(cli, db, monkeypatch):
    monkeypatch.setattr(batches, "_FILE_BATCH_RECORDS", 1)
    Path("deep/er").mkdir(parents=True)
    Path("deep/er/no-suffix").write_bytes(gzip.compress(as_protobuf(request(written_span(1)))))
    Path("deep/loop").symlink_to("..")
    Path("a[1].json").write_bytes(line(2))
    Path(".hidden").write_bytes(line(3))
    Path("README").write_text("Traces of last week\n")
    cli("import", "a[1].json")
    result = cli("import", ".")
    assert (result.returncode, result.stderr) == (0, "Skipped 1 file in no trace format: ./README\n")
    assert result.stdout == "Imported 2 spans from 2 files: 1 new, 1 already known.\n"


@pytest.mark.slow
def test_the_documented_commands_run(db):
    Path("exports/monday").mkdir(parents=True)
    for number, name in enumerate(["traces.jsonl", "exports/monday/a.json", "agent.log"], 1):
        Path(name).write_bytes(line(number))
    block = re.search(r"```sh\n(.*?)```", (ROOT / "docs/import.md").read_text(), re.DOTALL)[1]
    script = block.replace("toolcheck ", f"{shlex.quote(sys.executable)} -m otel_toolcheck ")
    subprocess.run(["sh", "-ec", script], check=True, capture_output=True)
    assert stored(db) == 3


def test_a_bad_record_exits_2_and_the_rest_is_kept(cli, db):
    Path("a.jsonl").write_bytes(line(1) + b"\x1b[31m\n" + line(2) + line(3)[:90])
    result = cli("import", "a.jsonl")
    assert (result.returncode, stored(db)) == (2, 2)
    assert result.stderr.splitlines() == [
        "a.jsonl:2: not JSON",
        "a.jsonl:4: the JSON is cut off",
        NO_RUN,
        "error: 2 records could not be read; the rest was kept",
    ]


def test_many_bad_records_fit_a_screen(cli):
    Path("a.jsonl").write_bytes(b"{oops\n" * 500 + line(1))
    lines = cli("import", "a.jsonl").stderr.splitlines()
    assert lines[20:] == [
        NO_RUN,
        "error: 500 records could not be read (the first 20 places are above); the rest was kept",
    ]


@pytest.mark.parametrize("content", [b"", b"{}", b"[]", b'{"resourceSpans": []}', b"a,b\n1,2\n", b"PK\x03\x04\0\0"])
def test_nothing_usable_is_an_error_and_makes_no_store(cli, db, content):
    Path("a").write_bytes(content)
    result = cli("import", "a")
    assert (result.returncode, result.stdout, db.exists()) == (2, "", False)
    assert "nothing was imported" in result.stderr


def test_a_name_that_finds_nothing_stops_before_anything_is_read(cli, db):
    Path("a.jsonl").write_bytes(line(1))
    result = cli("import", "a.jsonl", "*.pb")
    assert (result.returncode, db.exists()) == (2, False)
    assert "*.pb: no such file or folder" in result.stderr


def test_spans_wait_in_the_inbox_while_the_store_is_held(cli, db, monkeypatch):
    monkeypatch.setenv("TOOLCHECK_WAIT", "0s")
    Path("a.jsonl").write_bytes(line(1))
    Path("b.jsonl").write_bytes(line(2))
    cli("import", "a.jsonl")
    with duckdb.connect(db):
        result = cli("import", "b.jsonl")
    assert (result.returncode, result.stdout) == (0, "Imported 1 span from 1 file: 1 waiting in the inbox.\n")
    assert "safe in the inbox" in result.stderr
    assert (Inbox(db).waiting(), stored(db)) == (1, 2)


def test_a_log_file_supplies_the_requests_that_spans_lack(cli):
    def requested():
        runs = json.loads(cli("runs", "--format", "json").stdout)
        return {run["trace_id"]: [request["name"] for request in run["requested"] or []] for run in runs}

    cli("import", EMITTERS / "official-openai-v2-logs.jsonl.gz")
    assert not any(requested().values())
    assert cli("import", EMITTERS / "logs/official-openai-v2-logs.logs.jsonl.gz").returncode == 0
    assert requested()["6fc971ead5e2809731e8a4478b938501"] == ["list_rooms", "get_quote", "book_room"]
