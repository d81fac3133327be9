"""What earlier versions stored must open whole. The files in tests/data/stores are never made again.

Each folder was left by importing tests/data/cases/basic, with one more run waiting in the inbox.
"""

import gzip
import json
import shutil
import tarfile
from pathlib import Path

import duckdb
import pytest

from otel_toolcheck.store.access import reading
from otel_toolcheck.store.paths import inbox_path

DATA = Path(__file__).parent.parent / "data"
RELEASED = sorted(int(folder.name[1:]) for folder in (DATA / "stores").glob("v*"))
CASES = json.loads((DATA / "cases" / "basic" / "expected.json").read_text())


def restore(version, db):
    folder = DATA / "stores" / f"v{version}"
    db.write_bytes(gzip.decompress((folder / "traces.duckdb.gz").read_bytes()))
    shutil.copytree(folder / "inbox", inbox_path(db))


def answer(cli, *arguments):
    return json.loads(cli(*arguments, "--format", "json").stdout)


def assert_same_verdicts(cli):
    results = answer(cli, "check", DATA / "cases" / "basic" / "contracts.yaml", "--all")["results"]
    found = {result["contract"]: result["verdict"] for result in results}
    assert [found.get(case["case"], "unmatched") for case in CASES] == [case["verdict"] for case in CASES]


@pytest.mark.parametrize("version", RELEASED)
def test_a_store_of_each_schema_version_opens_with_its_inbox(cli, db, version):
    restore(version, db)
    assert_same_verdicts(cli)
    (waiting,) = answer(cli, "runs", "--service", "waiting")
    assert (waiting["complete"], waiting["executed"][0]["args"]) == (True, {"room": "Café"})


@pytest.mark.parametrize("version", RELEASED[1:])
def test_stored_verdicts_and_baselines_are_kept(cli, db, version):
    restore(version, db)
    assert answer(cli, "sql", "SELECT verdict FROM verdicts WHERE contract = 'swapped'") == [{"verdict": "fail"}]
    report = answer(cli, "drift", "--baseline", "pinned", "--service", "in-order")
    assert [agent["baseline"]["runs"] for agent in report["agents"]] == [1]


def test_an_export_imports(cli):
    assert cli("import", DATA / "stores" / "export-1").returncode == 0
    assert_same_verdicts(cli)


def restore_blocked(db):
    """Format 2, with log events and spans of 300 KB. Its last landing ran out of memory under a limit of 60 MB."""
    with tarfile.open(DATA / "stores" / "blocked-2.tar.gz") as archive:
        archive.extractall(db.parent, filter="data")


@pytest.mark.parametrize("version", [*RELEASED, "blocked"])
def test_a_migration_changes_no_span_or_log_event(db, version):
    def records(connection):
        tables = "spans", "log_events"
        return [connection.execute(f"SELECT to_json(t) FROM {name} AS t ORDER BY 1").fetchall() for name in tables]

    restore_blocked(db) if version == "blocked" else restore(version, db)
    with duckdb.connect(db, read_only=True) as connection:
        before = records(connection)
    assert all(before) if version == "blocked" else before[0]
    with reading(db, land_first=False) as connection:
        assert records(connection) == before


def test_a_blocked_store_recovers(cli, db):
    restore_blocked(db)
    found = answer(cli, "sql", "SELECT service, len(executed) AS calls FROM runs WHERE complete ORDER BY 1")
    assert found == [{"service": "long", "calls": 20}, {"service": "second", "calls": 1}]
