import io
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from otel_toolcheck.otlp.records import LogEvent
from otel_toolcheck.sources.files import read_batches
from otel_toolcheck.store import settings
from otel_toolcheck.store.access import reading, writing
from otel_toolcheck.store.export import export
from otel_toolcheck.store.inbox import Inbox
from tests.otlp.samples import MEANT_LOG, TRACE, meant_span, read
from tests.traces import agent_run

ROOT = Path(__file__).parents[2]
DAY_NS = 86_400 * 10**9
OLD_NS = 1_577_836_800 * 10**9  # 2020-01-01


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(db):
    """Every column but landed_at, as text, which keeps nanoseconds."""
    with reading(db) as connection:
        return {
            table: connection.execute(f"SELECT COLUMNS(* EXCLUDE (landed_at))::VARCHAR FROM {table} {order}").fetchall()
            for table, order in [
                *((table, "ORDER BY ALL") for table in ("spans", "runs", "llm_calls", "tool_requests", "tool_calls")),
                ("padded_log_events", "WHERE size > 0 ORDER BY trace_id, time, rowid"),
            ]
        }


def archived(folder):
    batches = [batch for path in sorted(Path(folder).rglob("*.parquet")) for batch in read_batches(path)]
    return sorted(span.span_id for batch in batches for span in batch.spans), sum(len(b.logs) for b in batches)


@pytest.mark.slow
def test_the_documented_backup_restores_every_column(cli, db):
    with writing(db) as connection:
        settings.put(connection, "intent_attribute", "gen_ai.request.model")
    same_time = [LogEvent(TRACE, "c" * 16, "gen_ai.choice", 5, body) for body in ("z", None, [1.5], {"a": None})]
    Inbox(db).add([meant_span(), *agent_run("a", start_ns=OLD_NS + DAY_NS - 25 * 10**6)], [MEANT_LOG, *same_time])
    cli("import", *(ROOT / "tests/data/emitters").rglob("google-adk*.gz"))
    before = contents(db)

    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/retention.md").read_text(), re.DOTALL)
    commands = [command for block in blocks if "forget" not in block for command in block.split("&&")]
    results = [cli(*shlex.split(command)[1:]) for command in commands]

    assert [result.returncode for result in results] == [0, 0, 0]
    assert contents("restored.duckdb") == before != contents(db)
    assert results[-1].stderr.startswith("Set intent_attribute to 'gen_ai.request.model', as in the export.\n")
    assert {"day=2020-01-01", "day=2020-01-02"} < {path.name for path in Path("archive/spans").iterdir()}


def test_a_selection_exports_the_whole_traces_of_its_runs(cli, db):
    over_midnight = agent_run("a", start_ns=OLD_NS - 25 * 10**6)
    Inbox(db).add(
        over_midnight + agent_run("a", start_ns=OLD_NS) + agent_run(service="other", start_ns=OLD_NS - DAY_NS)
    )
    cli("export", "--out", "some", "--service", "shop", "--until", "2020-01-01")
    exported = duckdb.sql("SELECT span_id FROM 'some/spans/*/*.parquet' ORDER BY 1").fetchall()
    assert exported == [(span.span_id,) for span in over_midnight]


def test_exporting_again_neither_loses_nor_doubles(cli, db):
    folder = "it's [an] archive*"
    first, late, elsewhere = (agent_run("a", start_ns=OLD_NS) for _ in range(3))
    log = LogEvent(first[0].trace_id, first[0].span_id, "gen_ai.choice", OLD_NS)
    Inbox(db).add(first, [log])
    assert cli("export", "--out", folder).stdout.startswith("Exported 4 spans and 1 log event")
    assert cli("export", "--out", folder).stdout.endswith("in 0 new files; 5 were already there.\n")
    cli("prune", "--older-than", "1d")
    Inbox(db).add(late + first[:1], [log])
    Path(folder, "spans/day=2020-01-01/.unfinished").write_bytes(b"PAR1 of an export that was killed")
    cli("export", "--out", folder)
    Inbox("other.duckdb").add(elsewhere + late)
    cli("export", "--out", folder, "--db", "other.duckdb")
    assert archived(folder) == (sorted(span.span_id for span in first + late + elsewhere), 1)


@pytest.fixture(scope="module")
def made_archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    Inbox(folder / "t.duckdb").add([meant_span()])
    with writing(folder / "t.duckdb") as connection:
        settings.put(connection, "conversation_idle", "2h")
    export(folder / "t.duckdb", folder / "archive")
    return folder / "archive"


@pytest.fixture
def parquet(made_archive):
    (path,) = Path(shutil.copytree(made_archive, "archive")).rglob("*.parquet")
    return path


def test_parquet_is_read_from_a_stream(parquet):
    assert [span for batch in read_batches(io.BytesIO(parquet.read_bytes())) for span in batch.spans] == [meant_span()]


def test_a_store_with_spans_keeps_its_settings(cli, db, parquet):
    Inbox(db).add(agent_run("a"))
    contents(db)
    assert cli("import", "archive").stderr.startswith(
        "The export had conversation_idle '2h'; this store keeps '30m'.\n"
    )


def test_a_damaged_file_is_named_by_import_and_by_export(cli, db, parquet):
    parquet.write_bytes(parquet.read_bytes()[:-20])
    Inbox(db).add([meant_span()])
    for result in (cli("import", "archive"), cli("export", "--out", "archive")):
        assert result.returncode == 2
        assert parquet.name in result.stderr


@pytest.mark.parametrize(
    ("options", "problem"), [("", "found the fields"), (", KV_METADATA {'toolcheck.format': '2'}", "newer")]
)
def test_other_parquet_is_refused(options, problem):
    with duckdb.connect() as connection:
        connection.execute(f"COPY (SELECT 1) TO 'x.parquet' (FORMAT parquet{options})")
    spans, _, problems = read(Path("x.parquet").read_bytes())
    assert not spans
    assert problem in problems[0]


def test_an_export_that_may_lack_waiting_spans_says_so(cli, db, monkeypatch):
    monkeypatch.setenv("TOOLCHECK_WAIT", "0s")
    Inbox(db).add(agent_run("a"))
    contents(db)
    Inbox(db).add(agent_run("b"))
    holder = "import duckdb, sys; c = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", holder, db], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        result = cli("export", "--out", "archive")
    assert (result.returncode, len(archived("archive")[0])) == (3, 4)
    assert "may be missing from this export" in result.stderr


@pytest.mark.slow
def test_a_limit_across_runs_is_unknown_on_the_export_of_a_pruned_store(cli, db):
    Path("c.yaml").write_text("contracts: [{name: c, limits: [{tool: a, max: 1, within: 7d}]}]")
    Inbox(db).add(agent_run("a", start_ns=OLD_NS) + agent_run("a", start_ns=OLD_NS + 2 * DAY_NS))
    cli("prune", "--older-than", "2020-01-02")
    cli("export", "--out", "archive")
    cli("import", "archive", "--db", "restored.duckdb")
    for source in (("--spans", "archive"), ("--db", "restored.duckdb")):
        done = cli("check", "c.yaml", *source)
        assert (done.returncode, "runs in that time were pruned" in done.stdout) == (3, True), source
