"""`toolcheck check`, `toolcheck.check()` and `toolcheck lint`."""

import json
import re
from pathlib import Path

import pytest

import otel_toolcheck as toolcheck
from otel_toolcheck.store import landing
from otel_toolcheck.store.access import writing
from tests.contracts.support import written
from tests.traces import Call, agent_run

PAGE = (Path(__file__).parents[2] / "docs/checking.md").read_text(encoding="utf-8")
UNRULY = "x\x1b[2J\x9b\u202e[bold]\nFAIL"


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    runs = [written("list_rooms → get_quote → book_room", "reservo") for _ in range(60)]
    runs += [written("list_rooms → book_room", "reservo") for _ in range(40)]
    runs += [written("a → …", "lossy"), written("a → …", "lossy"), written("a", "lossy"), written("a → …", "lost")]
    runs += [agent_run(Call(f"tool_{number}", error=True), service="varied") for number in range(100)]
    runs.append(agent_run(Call(UNRULY, error=True), service="unruly"))
    path = tmp_path_factory.mktemp("store") / "traces.duckdb"
    with writing(path) as connection:
        landing.add(connection, [span for run in runs for span in run], [])
    return path


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def of(*contracts):
        Path("contracts.yaml").write_text("contracts:\n" + "".join(f"  - {text}\n" for text in contracts))
        return "contracts.yaml"

    return of


def test_the_report_is_as_the_docs_show_it(cli, file, db):
    path = file("{name: booking, sequence: [list_rooms, get_quote, book_room]}")
    done = cli("check", path, "--service", "reservo")
    shown = re.search(r"```text\n(.*?)```", PAGE, re.DOTALL)[1]
    assert (done.returncode, re.sub("[0-9a-f]{12}", "RUN", done.stdout)) == (1, re.sub("[0-9a-f]{12}", "RUN", shown))
    assert f"{toolcheck.check(db, path, service='reservo')}\n" == done.stdout
    assert "get_quote" not in cli("show", re.search("[0-9a-f]{12}", done.stdout)[0]).stdout


@pytest.mark.parametrize(
    ("keys", "flags", "status", "says"),
    [
        ("required: [book_room]", "--service reservo", 0, "Passed: no violation in 100 runs."),
        ("required: [get_quote], severity: warning", "--service reservo", 0, "Passed: 40 warnings"),
        ("when: {agent: nobody}", "--service reservo", 3, "1 contract matched no run: c"),
        ("required: [a]", "--service nowhere", 3, "there is no run to check"),
        ("forbidden: [b]", "--service lossy", 3, "2 of 3 contract verdicts are unknown"),
        ("forbidden: [b]", "--service lossy --max-unknown 0.7", 0, "Passed: 2 unknown verdicts"),
        ("forbidden: [b]", "--service lost --max-unknown 1", 3, "every contract verdict is unknown"),
        ("sequence: [b]", "--service lossy", 1, "Failed: 3 violations"),
        (None, "--service lossy", 0, "2 runs recorded too little to check"),
        (None, "--service lost", 3, "no run has its requests or its calls recorded whole"),
        ("forbidden: b", "", 2, "contracts.yaml:2:15"),
        (None, "--max-unknown 50", 2, "--max-unknown"),
    ],
)
def test_exit_status(cli, file, keys, flags, status, says):
    done = cli("check", *([file(f"{{name: c, {keys}}}")] if keys else []), *flags.split())
    assert done.returncode == status
    assert says in done.stdout + done.stderr


def test_json(cli, file):
    path = file("{name: c, when: {service: reservo}, required: [get_quote]}", "{name: idle, when: {service: nowhere}}")
    brief, whole = (json.loads(cli("check", path, "--format", "json", *flag).stdout) for flag in ([], ["--all"]))
    assert brief["summary"] == {"pass": 161, "fail": 141, "unknown": 0, "unmatched": 105}
    assert (brief["unmatched_contracts"], brief["exit_status"], brief["groups"][0]["count"]) == (["idle"], 1, 40)
    assert brief["results"] == [result for result in whole["results"] if result["verdict"] != "pass"]
    assert len(whole["results"]) == 161 + 141
    result = next(result for result in brief["results"] if result["contract"] == "c")
    message = "required tool get_quote was never called"
    finding = {"rule": "required", "verdict": "fail", "severity": "error", "message": message, "cause": message}
    assert result == {
        "run_id": result["trace_id"],
        "trace_id": result["run_id"],
        "contract": "c",
        "verdict": "fail",
        "findings": [finding],
        "intent": None,
    }
    assert json.loads(cli("check", "--service", "nowhere", "--format", "json").stdout)["results"] == []


def test_many_causes_and_contracts_fit_a_screen(cli, file):
    path = file(*(f"{{name: c{number}, allowed: []}}" for number in range(15)))
    brief, whole = (cli("check", path, "--service", "varied", *flag).stdout for flag in ([], ["--all"]))
    assert len(brief.splitlines()) < 35
    assert "1,592 rarer causes" in brief
    assert "6 more contracts" in brief
    assert whole.count("\nFAIL") > 900


def test_control_characters_never_reach_the_terminal(cli, file):
    path = file("{name: c, sequence: [a], allowed: [a]}")
    text, as_json = (cli("check", path, "--service", "unruly", "--format", form).stdout for form in ("text", "json"))
    assert not re.search("[\x1b\x9b\u202e]", text + as_json)
    assert text.count(r"x\x1b[2J\x9b\u202e[bold]\nFAIL") == 4
    assert UNRULY in json.loads(as_json)["results"][0]["findings"][0]["message"]


def test_the_python_example(db, file, capsys):
    file("{name: c, when: {service: reservo}, required: [get_quote]}")
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1].replace('"traces.duckdb"', repr(str(db))), names)
    assert capsys.readouterr().out.count("c ['required tool get_quote was never called']") == 40
    assert not names["report"]
    assert toolcheck.check(db, service="reservo")


def test_lint_refuses_as_the_docs_show(cli, file):
    done = cli("lint", file("name: c\n    forbiden: [a]"))
    assert (done.returncode, done.stderr) == (2, re.search(r"error: .*\n", PAGE)[0])


def test_lint_warns_of_what_was_probably_not_meant(cli, file):
    path = file(
        "{name: c, when: {service: reserv}, sequence: [list_*, get_qoute]}",
        "{name: d, required: [book_room], forbidden: [book_*]}",
        "{name: e}",
        "{name: f, max_tool_calls: 1, sequence: [get_quote, get_quote]}",
    )
    done = cli("lint", path)
    assert re.findall(r"warning: contracts.yaml:(\S+): \S+: (.*)", done.stdout) == [
        ("2:22", "the store has no run with the service 'reserv'; did you mean 'reservo'?"),
        ("2:59", "the store has never seen the tool 'get_qoute'; did you mean 'get_quote'?"),
        ("3:26", "book_room must be called and is forbidden, so no run can pass"),
        ("4:5", "it has no rule, so every run passes it"),
        ("5:15", "the other rules need 2 calls, so no run can pass"),
    ]
    assert (done.returncode, cli("lint", path, "--strict").returncode) == (0, 1)
