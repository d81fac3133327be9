"""What is said when a library is not covered, or is too old."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from otel_toolcheck import names
from otel_toolcheck.dialects.remedies import remedy

ROOT = Path(__file__).parents[2]
ONE_RUN = "import otel_toolcheck as t\nwith t.run('desk'): pass\n"
NOTHING = "toolcheck: recorded no runs; it saw no call through a library that is covered"


@pytest.fixture
def said(tmp_path):
    """The lines on stderr of a program, under `exec` unless told otherwise."""

    def run(program, through=("-m", "otel_toolcheck", "exec", "--", sys.executable)):
        (tmp_path / "tmp").mkdir(exist_ok=True)
        settings = {
            "PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}",
            "TOOLCHECK_LAND": "0",
            "TMPDIR": str(tmp_path / "tmp"),
        }
        command = [sys.executable, *through, "-c", program]
        ended = subprocess.run(command, env=os.environ | settings, cwd=tmp_path, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr
        assert list((tmp_path / "tmp").iterdir()) == []
        return ended.stderr.splitlines()

    return run


def install(folder, distribution, version, *modules):
    """A stand-in that has these modules, empty."""
    for module in modules:
        package = folder.joinpath(*module.split("."))
        package.mkdir()
        (package / "__init__.py").touch()
    info = folder / f"{distribution.replace('-', '_')}-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {distribution}\nVersion: {version}\n")


@pytest.mark.slow
def test_exec_says_that_it_recorded_nothing(said):
    assert said("pass") == [NOTHING]


def test_exec_counts_the_runs_of_children_and_names_what_they_loaded(said, tmp_path):
    install(tmp_path, "cohere", "5.0", "cohere")
    child = f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', {ONE_RUN + 'import cohere'!r}])\n"
    warning, last = said(ONE_RUN + child)
    assert "cohere is not covered" in warning
    assert last == "toolcheck: recorded 2 runs; loaded but not covered: cohere"


@pytest.mark.slow
def test_exec_says_that_capture_is_switched_off(said, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    assert said(ONE_RUN) == ["toolcheck: recorded no runs, as OTEL_SDK_DISABLED is true"]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["", "import os\nos._exit(0)"])
def test_exec_does_not_count_on_spans_that_were_lost(said, monkeypatch, ending):
    monkeypatch.setenv("TOOLCHECK_MIN_FREE_MB", "1000000000")
    assert said(ONE_RUN + ending)[-1] == "toolcheck: recorded 1 run, but not all spans were delivered"


def test_a_service_logs_each_library_once_by_name(said, tmp_path):
    install(tmp_path, "groq", "1.0", "groq")
    install(tmp_path, "langgraph", "0.5.4", "langgraph", "langgraph.pregel")
    install(tmp_path, "openai-agents", "0.19.0", "agents", "agents.run")
    install(tmp_path, "pydantic-ai-slim", "1.0.0", "pydantic_ai", "pydantic_ai.agent")
    program = """
import groq, otel_toolcheck as t
t.instrument()
import langgraph.pregel, agents.run, pydantic_ai.agent
t.instrument(capture="all")
"""
    assert [line.split(" cannot be hooked")[0].split(":")[1] for line in said(program, through=())] == [
        " groq is not covered",
        " langgraph 0.5.4",
        " openai-agents 0.19.0",
        " pydantic-ai-slim 1.0.0",
    ]


@pytest.mark.parametrize("gap", ["requests", "calls", "offered"])
def test_doctor_does_not_advise_the_line_to_a_service_that_has_it(gap):
    assert "instrument()" not in remedy(gap, [names.SCOPE])
