"""S3, played by moto on loopback. Marked `spark` because that extra brings the client."""

import pytest

from tests.scale.fleet import SECRET, answer, findings_in

pytestmark = pytest.mark.spark


def test_spans_are_read_from_a_bucket_and_findings_written_to_it(cli, fleet, s3, tmp_path):
    from pyarrow.fs import copy_files

    check = ("check", fleet.contracts, "--format", "json", "--findings")
    done = cli(*check, s3("found"), "--spans", s3("fleet"))
    assert answer(done) == answer(cli(*check, tmp_path / "one", "--db", fleet.db))
    (tmp_path / "copy").mkdir()
    copy_files(s3("found"), str(tmp_path / "copy"))
    assert findings_in(tmp_path / "copy") == findings_in(tmp_path / "one")
    assert "s3://traces/found is not empty" in cli(*check, s3("found"), "--spans", s3("fleet")).stderr


def test_a_pattern_finds_what_it_finds_on_a_disk(fleet, s3):
    from otel_toolcheck.scale.inputs import find_files

    pattern = "*/spans/day=2026-09-0*"
    remote = [file.path.removeprefix("traces/fleet") for file in find_files([s3(f"fleet/{pattern}")])]
    assert remote == [file.path.removeprefix(str(fleet.folder)) for file in find_files([f"{fleet.folder}/{pattern}"])]
    assert len(remote) == 6


def test_errors_name_the_place_but_not_the_keys(cli, s3):
    for address, said in ((s3("nothing"), "s3://traces/nothing: no such file"), (s3("a") + "&odd=1", "odd")):
        done = cli("check", "--spans", address)
        assert (done.returncode, said in done.stderr, SECRET in done.stderr) == (2, True, False)
