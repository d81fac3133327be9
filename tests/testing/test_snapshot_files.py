import pytest

from otel_toolcheck.diffs.arguments import Ignored
from otel_toolcheck.diffs.steps import Run, Step
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.testing import snapshots

STEP = Step("search", {"q": "naïve \u2028 \x1b", "n": 1e300, "none": None}, "app.search")


def run(requests=(STEP,), calls=(STEP,)):
    return Run(requests=requests and list(requests), calls=calls and list(calls), run_id="1", incomplete_reason=None)


@pytest.fixture
def path(tmp_path):
    assert snapshots.write(tmp_path / "golden.json", [run()], Ignored())
    return tmp_path / "golden.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_reads_back_however_it_was_saved(path, encoding):
    assert not snapshots.write(path, [run()], Ignored())
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert snapshots.differences(path, [run()], Ignored(), 0) == []


@pytest.mark.parametrize(
    ("now", "what"),
    [
        (run(calls=None), "the calls"),
        (run(calls=[Step("search", None, "app.search")]), "the arguments of search"),
        (run(calls=[Step("search", STEP.args)]), "the function behind search"),
    ],
)
def test_what_is_no_longer_recorded_does_not_pass(path, now, what):
    assert f"Not compared: {what}, not recorded whole in this run." in snapshots.differences(path, [now], Ignored(), 9)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"version": 1', '"version": 2', "it has version 2, and this toolcheck reads 1"),
        ('"calls"', '"cals"', "unknown field `cals`"),
        ('      "calls"', "<<<<<<< HEAD\n", "golden.json:8:1: not valid JSON"),
    ],
)
def test_a_bad_file_is_refused(path, old, new, said):
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ToolcheckError, match=said):
        snapshots.differences(path, [run()], Ignored(), 0)
