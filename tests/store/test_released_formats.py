"""What earlier versions stored must open whole. The files in tests/data/stores are never made again.

Each folder was left by importing tests/data/cases/basic, with one more run waiting in the inbox.
"""

import gzip
import json
import shutil
from pathlib import Path

import pytest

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


def test_stored_verdicts_and_baselines_are_kept(cli, db):
    restore(2, db)
    assert answer(cli, "sql", "SELECT verdict FROM verdicts WHERE contract = 'swapped'") == [{"verdict": "fail"}]
    report = answer(cli, "drift", "--baseline", "pinned", "--service", "in-order")
    assert [agent["baseline"]["runs"] for agent in report["agents"]] == [1]


def test_an_export_imports(cli):
    assert cli("import", DATA / "stores" / "export-1").returncode == 0
    assert_same_verdicts(cli)
