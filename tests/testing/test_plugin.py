"""The plugin in real pytest processes. Each process runs many tests, as starting one takes seconds."""

import json
import shutil

import pytest

from tests.testing.support import ROOT, code_blocks, run_pytest

HEAD = """
import asyncio, os, unittest
import openai, pytest
import otel_toolcheck as toolcheck
from tests.testing.desk import TOOLS, ask, ask_async, book_room
from tests.testing.support import client_options
check = pytest.mark.toolcheck
"""
CONTRACTS = """
contracts:
  - {name: quoting, required: [get_quote]}
  - {name: other, when: {intent: other}, max_tool_calls: 0}
"""
# A marker's arguments, the test's body, and what its failure must say.
CASES = {
    "passes": ("sequence=['get_quote', 'book_room']", "ask('get_quote', 'book_room')", None),
    "streamed": ("sequence=['get_quote']", "ask('get_quote', stream=True)", None),
    "tolerant": ("sequence=['get_quote'], tolerance=1", "ask('get_quote', 'book_room')", None),
    "file": ("'contracts.yaml', max_tool_calls=1, output='Done'", "ask('get_quote')", None),
    "conversation": ("scope='conversation', required=['get_quote', 'book_room']", "talk()", None),
    "policies": (
        "conditions=[{'tool': '*', 'if': 'not failed', 'must': 'result != null and user_message != null'}], "
        "limits=[{'tool': 'get_quote', 'max': 1, 'within': '1d'}]",
        "ask('get_quote')",
        None,
    ),
    "limit_across_runs": (
        "limits=[{'tool': 'get_quote', 'max': 1, 'within': '1d'}]",
        "ask('get_quote'); ask('get_quote')",
        "expected at most 1 call of get_quote within 1d, got 2",
    ),
    "warns": ("forbidden=['get_quote'], severity='warning'", "ask('get_quote')", None),
    "waived": (
        "forbidden=['get_quote'], "
        "waivers=[{'cause': '*get_quote*', 'reason': 'a drill'}, {'cause': 'x', 'reason': 'y'}]",
        "ask('get_quote')",
        None,
    ),
    "wrong_example": ("forbidden=['a'], examples=[{'passes': ['a']}]", "assert 0", "it should pass, and fails on"),
    "health_off": ("health={'request_mismatch': 'ignore'}", "other_arguments()", None),
    "own_instrument": ("", "toolcheck.instrument('own.duckdb'); ask('get_quote')", None),
    "health": ("", "other_arguments()", "FAIL health (request_mismatch)"),
    "file_fails": (
        "'contracts.yaml'",
        "ask('book_room')",
        "FAIL quoting (required): required tool get_quote was never",
    ),
    "second_run": ("forbidden=['book_*']", "ask('get_quote'); ask('book_room')", "(forbidden), run 2 of 2: forbidden"),
    "no_run": ("forbidden=['book_room']", "pass", "the test made no run"),
    "unknown": ("forbidden=['book_room']", "ask('get_quote', stop_after=1)", "UNKNOWN marker (forbidden)"),
    "unknown_health": ("", "ask('get_quote', stop_after=1)", "UNKNOWN"),
    "unmatched": (
        "when={'intent': 'x'}, max_tool_calls=9",
        "ask()",
        "none of the test's runs meets the `when` of marker",
    ),
    "own_failure": ("sequence=['x']", "ask(); assert 1 == 2", "assert 1 == 2"),
    "misspelt": ("sequnce=['x']", "assert 0", "sequnce: unknown key; did you mean 'sequence'?"),
    "wrong_type": ("required='x'", "assert 0", "required: expected a list, got 'x'"),
    "no_file": ("'lost.yaml'", "assert 0", "lost.yaml"),
    "stray_key": ("ignore_args=['x']", "assert 0", "ignore_args needs snapshot=True"),
    "no_snapshot": ("snapshot=True", "ask('get_quote')", "there is no snapshot at"),
}
OTHERS = """
def talk():
    for tool in ('get_quote', 'book_room'):
        with toolcheck.run('desk', conversation_id='c'):
            ask(tool)

def other_arguments():
    with toolcheck.run('desk'):
        client = openai.OpenAI(**client_options([[('call_1', 'get_quote', {'hours': 1})]]))
        client.chat.completions.create(model='m', messages=[{'role': 'user', 'content': 'hi'}])
        toolcheck.tool(TOOLS)['get_quote'](hours=2)

@check(sequence=['get_quote', 'book_room'])
def test_report():
    ask('book_room')

@pytest.mark.asyncio
@check(sequence=['get_quote', 'book_room'])
async def test_async():
    await asyncio.gather(ask_async('get_quote', 'book_room'), ask_async('get_quote', 'book_room'))

@check(forbidden=['book_room'])
class TestStacked(unittest.TestCase):
    @check(required=['book_room'])
    def test_stacked(self):
        ask('book_room')

def test_fixture(toolcheck_runs):
    assert toolcheck_runs() == []
    ask(('get_quote', {'hours': 2}))
    [run] = toolcheck_runs()
    assert run['complete']
    assert [(call['name'], call['args']) for call in run['executed']] == [('get_quote', {'hours': 2})]
    ask()
    assert len(toolcheck_runs()) == 2

def test_unmarked():
    with toolcheck.run('desk') as run:
        assert run.trace_id is None
"""


def write_project(folder):
    tests = [f"@check({keys})\ndef test_{name}():\n    {body}\n" for name, (keys, body, _) in CASES.items()]
    (folder / "test_desk.py").write_text("\n".join([HEAD, *tests, OTHERS]))
    (folder / "contracts.yaml").write_text(CONTRACTS)
    (folder / "pytest.ini").write_text("[pytest]\nasyncio_default_fixture_loop_scope = function\n")
    return folder


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def done(project):
    return run_pytest(project, plugins=["pytest_asyncio.plugin"])


def test_each_marker_gives_its_verdict(done):
    for name, (_, _, said) in CASES.items():
        failure = done.failures[f"test_{name}"]
        assert failure is None if said is None else said in (failure or "it passed"), (name, failure)
    assert [done.failures[name] for name in ("test_async", "test_fixture", "test_unmarked")] == [None] * 3
    assert "FAIL marker 2 (forbidden)" in done.failures["test_stacked"]
    assert "PytestWarning: toolcheck: marker (forbidden): forbidden tool get_quote was called" in done.stdout
    assert "test_waived: marker (forbidden): forbidden tool get_quote was called (reason: a drill)" in done.stdout
    assert "waivers[1]: the waiver matches no failure" in done.stdout
    assert "waivers[0]" not in done.stdout


def test_a_failure_shows_the_two_sides_apart(done):
    table = ["    expected   actual", "  - get_quote", "    book_room  book_room"]
    assert done.failures["test_report"].splitlines() == [
        "FAIL marker (sequence): expected tool get_quote, got book_room (step 1)",
        "The model's choice (requests): edit distance 1",
        *table,
        "The code's calls: edit distance 1",
        *table,
    ]


def test_it_writes_nothing_unasked(done, project):
    assert not [*project.glob("*.duckdb*"), *project.glob("__toolcheck__")]


def test_it_is_idle_unless_used(tmp_path):
    heavy = "{'duckdb', 'pydantic', 'msgspec', 'opentelemetry', 'rich', 'wrapt'}"
    (tmp_path / "test_idle.py").write_text(f"import sys\ndef test_idle():\n    assert not {heavy} & set(sys.modules)")
    assert run_pytest(tmp_path).failures == {"test_idle": None}


SNAPSHOTS = """
NOW = bool(os.environ.get('NOW'))
QUOTE = ('get_quote', {'hours': 2, 'api_key': 'sk-12345', 'room': 'Café'})

@check(snapshot=True)
def test_streamed_or_not():
    ask(QUOTE, 'book_room', stream=NOW)

@check(snapshot=True)
def test_argument():
    ask(('get_quote', {'when': {'hours': 3 if NOW else 2}}))

@check(snapshot=True, ignore_args=['when.hours'], tolerance=1)
def test_forgiven():
    ask(('get_quote', {'when': {'hours': 3 if NOW else 2}}), *['book_room'] * NOW)

@check(snapshot=True)
def test_binding():
    ask('get_quote', tools={'get_quote': book_room} if NOW else TOOLS)

@check(snapshot=True)
def test_runs_in_another_order():
    for tool in sorted(TOOLS, reverse=NOW):
        ask(tool, question=tool)

@check(snapshot=True)
def test_another_run():
    for _ in range(1 + NOW):
        ask()

@check(snapshot=True)
@pytest.mark.parametrize('tool', ['a/b', 'a?b'])
def test_parameters(tool):
    ask(('get_quote', {'room': tool}))

@check(snapshot=True, forbidden=['book_room'])
def test_broken_contract():
    ask('book_room')

@check(snapshot=True)
def test_incomplete():
    ask('get_quote', stop_after=1)

@check(snapshot=True)
class TestUnit(unittest.TestCase):
    def test_fails_by_itself(self):
        ask('get_quote')
        self.fail()
"""


@pytest.mark.slow
def test_snapshots(tmp_path):
    (tmp_path / "test_desk.py").write_text(HEAD + SNAPSHOTS)
    folder = tmp_path / "__toolcheck__" / "test_desk"
    unwritten = ["test_broken_contract", "test_incomplete", "test_fails_by_itself"]

    done = run_pytest(tmp_path, "--toolcheck-update")
    assert [name for name, failure in done.failures.items() if failure] == unwritten
    assert "snapshots written: 8" in done.stdout
    written = {path: path.read_bytes() for path in folder.iterdir()}
    assert len(written) == 8
    step = {"tool": "get_quote", "args": {"api_key": "[masked]", "hours": 2, "room": "Café"}}
    [run] = json.loads(written[folder / "test_streamed_or_not.json"])["runs"]
    assert (run["requests"][0], run["calls"][0]) == (step, step | {"function": "tests.testing.desk.get_quote"})

    failures = run_pytest(tmp_path, NOW="1").failures
    changed = ["test_argument", "test_binding", "test_another_run"]
    assert [name for name, failure in failures.items() if failure] == changed + unwritten
    assert failures["test_argument"].count("when.hours: 2 → 3") == 2
    assert "ran tests.testing.desk.book_room, where it ran tests.testing.desk.get_quote" in failures["test_binding"]
    assert "The snapshot has 1 run, and the test made 2." in failures["test_another_run"]
    assert {path: path.read_bytes() for path in folder.iterdir()} == written


@pytest.mark.slow
def test_the_example_catches_a_model_that_asks_for_delete_file(tmp_path):
    folder = shutil.copytree(ROOT / "examples" / "snapshot", tmp_path / "snapshot")
    (folder / "test_page.py").write_text("\n".join(code_blocks("docs/pytest.md", "python")))
    (folder / "__toolcheck__" / "test_page").mkdir()
    [snapshot] = code_blocks("docs/pytest.md", "json")
    (folder / "__toolcheck__" / "test_page" / "test_finds_the_budget.json").write_text(snapshot)
    done = run_pytest(folder)
    assert (done.returncode, "5 passed" in done.stdout) == (0, True), done.stdout
    [shown] = code_blocks("examples/snapshot/README.md", "text")
    assert [shown] == code_blocks("docs/pytest.md", "text")
    assert shown in run_pytest(folder, "test_files_agent.py", MODEL_RELEASE="next").failures["test_finds_the_budget"]


@pytest.mark.slow
def test_xdist_gives_the_same_verdicts_and_writes_snapshots(done, tmp_path):
    plugins = ["pytest_asyncio.plugin", "xdist.plugin"]
    shared = run_pytest(write_project(tmp_path), "-n", "2", "--toolcheck-update", plugins=plugins)
    assert "snapshots written: 1" in shared.stdout
    alone = {name for name, failure in done.failures.items() if not failure} | {"test_no_snapshot"}
    assert {name for name, failure in shared.failures.items() if not failure} == alone
