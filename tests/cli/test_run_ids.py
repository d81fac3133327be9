"""A printed id names one run, wherever it is printed and wherever it is typed."""

import json
import re

import pytest

from otel_toolcheck.pages.site import Site
from otel_toolcheck.store.access import in_memory, reading
from otel_toolcheck.store.run_ids import (
    AmbiguousRunError,
    NoSuchRunError,
    SharedStarts,
    find_run,
    shared_starts,
    short_id,
    traces_by_start,
)
from tests.pages.support import MINUTE, land, visit
from tests.traces import START_NS, Trace

THREE = "3e289017c0de" + "7" * 20
PADDED = "0" * 16 + "463ac35c9f6413ad"
TIMED = ["0193f8a27c41" + "7a" * 9 + end for end in ("01", "02")]
ANY_ID = "[0-9a-f]{12,32}(?:-[0-9a-f]{16})?"


def traffic():
    """Six runs, each of which calls a tool that no other does."""
    spans, tools = [], iter("abcdef")
    for number, trace_id in enumerate([THREE, PADDED, *TIMED]):
        trace = Trace(start_ns=START_NS + number * MINUTE)
        trace.trace_id = trace_id
        root = trace.span("batch")
        for _ in range(3 if trace_id == THREE else 1):
            trace.loop(trace.agent(parent=root), f"tool_{next(tools)}")
        spans += trace.spans
    return spans


@pytest.fixture(scope="module")
def store():
    with in_memory(traffic(), []) as connection:
        yield connection, [row[0] for row in connection.execute("FROM runs ORDER BY start_time").fetchall()]


def test_an_id_is_shortened_only_as_far_as_it_stays_unique(store):
    connection, ids = store
    short = [short_id(run_id, shared_starts(connection, [run_id])) for run_id in ids]
    assert short == [THREE[:12], THREE[:12] + ids[1][32:], THREE[:12] + ids[2][32:], PADDED, *TIMED]
    for spelling in (short, ids, [f" 0x{run_id.upper()}\n" for run_id in short]):
        assert [find_run(connection, given) for given in spelling] == ids
    assert [find_run(connection, given) for given in (PADDED[:12], THREE)] == [PADDED, THREE]
    assert traces_by_start(connection, [ids[1], TIMED[0]]) == {THREE[:12]: 1, TIMED[0][:12]: 2}


@pytest.mark.parametrize("given", [TIMED[0][:12], TIMED[0][:31], f"{THREE}-", "3-0"])
def test_an_id_that_fits_several_runs_names_none(store, given):
    with pytest.raises(AmbiguousRunError, match=f"such as {ANY_ID}, {ANY_ID}$"):
        find_run(store[0], given)


@pytest.mark.parametrize("given", ["", "-", "-0", "%", f"{THREE}-f", f"{PADDED}-", f"{THREE}0"])
def test_an_id_that_fits_no_run(store, given):
    with pytest.raises(NoSuchRunError):
        find_run(store[0], given)


@pytest.mark.slow
def test_a_server_notices_when_a_later_trace_begins_as_an_earlier_one(db):
    spans, shared, seen = traffic(), SharedStarts(), []
    for wanted in ([THREE, TIMED[0]], [TIMED[1]], [PADDED]):
        land(db, [span for span in spans if span.trace_id in wanted])
        with reading(db) as connection:
            seen.append(shared.read(connection))
    assert seen == [set(), {TIMED[0][:12]}, {TIMED[0][:12]}]


@pytest.mark.slow
def test_each_printed_id_leads_to_its_run(cli, db, tmp_path):
    land(db, traffic())
    (contracts := tmp_path / "c.yaml").write_text("contracts: [{name: none, forbidden: ['tool_*']}]")
    site, printed = Site(db, [contracts]), re.findall(f"^{ANY_ID}", cli("runs").stdout, re.MULTILINE)
    assert len(set(printed)) == 6
    assert set(re.findall(ANY_ID, cli("check", contracts).stdout)) == set(printed)
    assert visit(site, "/runs").texts("a.id") == printed[::-1]
    assert set(visit(site, "/").texts("a.id")) == set(printed)
    for run_id, tool in zip(printed, "abcdef", strict=True):
        assert json.loads(cli("show", run_id, "--format", "json").stdout)["executed"] == [f"tool_{tool}"]
        page = visit(site, f"/runs/{run_id}")
        assert page.texts("h1") == [f"Run {run_id} ✕ fail"]
        assert set(page.texts("code.tool")) == {f"tool_{tool}"}
    assert re.findall(ANY_ID, cli("diff", printed[1], printed[4]).stdout)[:2] == [printed[1], printed[4]]

    assert re.findall(r"\d +(tool_\w)", cli("show", printed[0]).stdout) == ["tool_a", "tool_b", "tool_c"]
    later = cli("show", printed[1])
    assert re.findall(r"\d +(tool_\w)", later.stdout) == ["tool_b"]
    assert len(re.findall(ANY_ID, later.stderr)) == 2

    waivers = [{"run": run_id, "reason": "a test"} for run_id in (printed[0], printed[2], printed[3], printed[5])]
    (waived := tmp_path / "w.yaml").write_text(json.dumps({"waivers": waivers}))
    failures = [line for line in cli("check", contracts, waived).stdout.splitlines() if line.startswith("FAIL")]
    assert sorted(re.findall(r"tool_(\w)", " ".join(failures))) == ["b", "e"]

    assert cli("forget", "--run", TIMED[0][:12], "--yes").returncode == 2
    assert cli("forget", "--run", printed[2], "--run", printed[4], "--yes").stdout == "Erased 2 traces with 4 runs.\n"
    assert [run["run_id"] for run in json.loads(cli("runs", "--format", "json").stdout)] == [PADDED, TIMED[1]]
