"""Real frameworks on identical calls, lone arguments, invented tools, hand-offs, sub-agents and pauses."""

import gzip
import json
from pathlib import Path

import pytest

from otel_toolcheck.otlp.decode import decode_traces
from otel_toolcheck.store.access import in_memory
from tests.model.scenes import read_runs, steps

FOLDER = Path(__file__).parent.parent / "data" / "frameworks"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.fixture(scope="module")
def by_trace():
    bodies = [gzip.decompress(path.read_bytes()) for path in FOLDER.glob("*.pb.gz")]
    with in_memory([span for body in bodies for span in decode_traces(body, "protobuf").spans]) as connection:
        return read_runs(connection)


@pytest.mark.parametrize("name", EXPECTED)
def test_the_run_is_what_the_model_and_the_tools_logged(by_trace, name):
    want, scenario = EXPECTED[name], name.partition("/")[2]
    runs = [run for trace in want["traces"] for run in by_trace[trace]]
    assert [run["complete"] for run in runs] == [True] * (2 if scenario == "two" else 1)
    assert sum(run["llm_calls"] for run in runs) == want["llm_calls"]
    assert [step for run in runs for step in steps(run, "requests", "name", "args")] == want["requested"]

    calls = [step for run in runs for step in steps(run, "calls", "name", "args", "error")]
    calls = [call | {"error": bool(call["error"])} for call in calls]
    own = [call for call in calls if call["name"] not in want["framework_tools"]]
    records_arguments = not name.startswith("autogen")
    assert own == [call if records_arguments else call | {"args": None} for call in want["ran"]]
    assert [(call["name"], call["error"]) for call in calls if call not in own] == [
        (tool, False) for tool in want["framework_tools"]
    ]
    assert None not in [step for run in runs for step in run["calls.request_step"]]
    assert ("paused" in runs[-1]["requests.outcome"]) == scenario.startswith("pause")
