"""`toolcheck eval` on real child processes."""

import json
import re
import shlex
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.capture import wire
from tests.testing.support import ROOT, code_blocks, write_lines

AGENT = [sys.executable, str(Path(__file__).with_name("obedient_agent.py"))]


def scenario(question, outcome="done", **constraints):
    return {"input": {"query": question}, "expected": {"outcome": outcome, "constraints": constraints}}


def turn(message, **constraints):
    return {"user_message": message, "expected": {"outcome": "done", "constraints": constraints or None}}


@pytest.fixture
def evaluate(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(scenarios, *flags, command=AGENT):
        done = cli("eval", write_lines(tmp_path / "s.jsonl", *scenarios), "--out", "out.json", *flags, "--", *command)
        assert Path("out.json").exists(), done.stderr
        done.result = json.loads(Path("out.json").read_text())
        done.attempts = [attempt for each in done.result["scenarios"] for attempt in each["attempts"]]
        done.findings = [[(f["contract"], f["rule"], f["verdict"]) for f in a["findings"]] for a in done.attempts]
        return done

    return run


@pytest.mark.slow
def test_contracts_that_match_no_run_do_not_pass_and_only_compares_like_with_like(evaluate, tmp_path):
    scenarios = [scenario("look", required_tools=["look"]), scenario("mail", required_tools=["look"])]
    assert evaluate(scenarios).returncode == 1
    Path("out.json").rename("before.json")
    (tmp_path / "c.yaml").write_text("contracts: [{name: pay, when: {intent: pya}, forbidden: [look]}]")
    done = evaluate(scenarios, "--contracts", "c.yaml", "--only", "look", "--compare-to", "before.json")
    assert (done.returncode, done.result["reasons"]) == (3, ["no contract matched any run"])
    assert (done.result["changes"]["pass_rate"], done.result["changes"]["removed"]) == (1, [])


@pytest.mark.slow
def test_each_scenario_is_judged_by_its_own_constraints_and_the_files(evaluate, cli, db, tmp_path):
    (tmp_path / "c.yaml").write_text("contracts: [{name: pay, when: {intent: pay}, required: [charge]}]")
    scenarios = [
        scenario("look then mail", required_tools=["look", "mail"], max_tool_calls=2, output="^did"),
        scenario("look look", required_tools=["look"], max_tool_calls=1),
        scenario("look") | {"intent": "pay"},
        scenario("erase crash", required_tools=["mail"], forbidden_tools=["erase"]),
        scenario("nothing", forbidden_tools=["erase"]),
    ]
    done = evaluate(scenarios, "--contracts", "c.yaml", "--junit", "r/j.xml", "--markdown", "r/m.md", "--db", db)
    assert done.returncode == 1
    assert done.findings == [
        [],
        [("scenario", "max_tool_calls", "fail")],
        [("pay", "required", "fail")],
        [("command", "crash", "fail"), ("scenario", "forbidden", "fail")],
        [("command", "run", "unknown")],
    ]
    assert [attempt["score"] for attempt in done.attempts] == [1, 0.5, 0, 0, 0]
    assert done.attempts[0]["answers"] == ['did {"query": "look then mail"}']
    assert "the command exited with status 1\n" in done.stdout
    assert "| RuntimeError: out of <coffee> @octocat" in done.stdout
    assert "5 stated outcomes went unchecked" in done.stdout
    assert "[5/5]" in done.stderr
    cases = ElementTree.parse("r/j.xml").findall("testsuite/testcase")
    assert [[each.tag for each in case] for case in cases] == [[], *[["failure"]] * 3, ["skipped"], ["failure"]]
    assert "out of <coffee>" in cases[3][0].text
    assert Path("r/m.md").read_text().startswith("### toolcheck eval: Failed\n\n1 of 5 scenarios passed, 1 unknown")
    kept = {run["run_id"] for run in json.loads(cli("runs", "--format", "json").stdout)}
    assert kept == {run_id for attempt in done.attempts for run_id in attempt["run_ids"]}


@pytest.mark.slow
def test_turns_get_their_history_through_files_and_are_judged_apart_and_together(evaluate):
    turns = [turn("look", required_tools=["look"]), turn("mail", required_tools=["look"]) | {"context": {"tier": 1}}]
    command = [f"{shlex.join(AGENT)} {{input_file}} {{output_file}}"]
    talk = {"turns": turns, "conversation_constraints": {"max_tool_calls": 1, "sequence": ["look", "mail"]}}
    done = evaluate([talk], "--repeat", 2, "--min-score", 0.5, command=command)
    assert done.findings == [[("conversation", "max_tool_calls", "fail"), ("turn 2", "required", "fail")]] * 2
    first, second = done.attempts[1]["answers"]
    history = [{"role": "user", "content": "look"}, {"role": "assistant", "content": first}]
    assert json.loads(second[4:]) == {
        "user_message": "mail",
        "context": {"tier": 1},
        "history": history,
        "turn_index": 1,
    }
    assert (done.returncode, done.result["score"]) == (0, 0.5)


@pytest.mark.slow
def test_a_timeout_ends_the_command_and_its_children_and_keeps_what_it_did(evaluate):
    done = evaluate([scenario("erase hang", forbidden_tools=["erase"])], "--timeout", 8, "--min-pass-rate", 0)
    assert (done.returncode, done.findings) == (1, [[("command", "crash", "fail"), ("scenario", "forbidden", "fail")]])
    assert "timed out after 8 s" in done.stdout
    child = re.search(r"child (\d+)", done.attempts[0]["output"])[1]
    assert subprocess.run(["ps", "-o", "stat=", "-p", child], capture_output=True).stdout.strip()[:1] in (b"", b"Z")


@pytest.mark.slow
def test_a_program_that_names_and_lands_its_own_store_is_still_judged(evaluate):
    assert evaluate([scenario("land", required_tools=["land"])]).returncode == 0
    assert not list(Path().glob("elsewhere*"))


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--", "no-such-program"], "cannot run 'no-such-program'"),
        (["--min-pass-rate", "90", "--", *AGENT], "a share from 0 to 1"),
        (["--weight", "outcome=2", "--", *AGENT], "name one with --judge"),
        (["--judge", "gpt", "--", *AGENT], "neither openai:MODEL nor anthropic:MODEL"),
        (["--compare-to", "s.jsonl", "--", *AGENT], "s.jsonl: this is not the result of toolcheck eval"),
        (["--junit", "s.jsonl/j.xml", "--", *AGENT], "cannot write a file at s.jsonl/j.xml"),
        (["--only", "mail", "--", *AGENT], "no scenario has 'mail' in its name"),
    ],
)
def test_bad_usage_is_refused_before_anything_runs(cli, tmp_path, monkeypatch, flags, said):
    monkeypatch.chdir(tmp_path)
    done = cli("eval", write_lines(Path("s.jsonl"), scenario("look")), *flags)
    assert (done.returncode, said in done.stderr, "Running" in done.stderr) == (2, True, False), done.stderr


class Judge(BaseHTTPRequestHandler):
    """It replies with whatever the outcome tells it to, and likes every path."""

    def do_POST(self):
        asked = json.loads(json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][-1]["content"])
        self.server.asked.append(asked)
        reply = asked["criterion"].partition("outcome: ")[2] or '{"score": 1, "reason": "direct"}'
        body = json.dumps((wire.chat if self.path.endswith("completions") else wire.messages)(reply)).encode()
        self.send_response(400 if reply == "refuse" else 200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def judge(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Judge) as server:
        server.asked = []
        for provider in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{provider}_BASE_URL", f"http://127.0.0.1:{server.server_port}")
            monkeypatch.setenv(f"{provider}_API_KEY", "none")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.setenv(name, "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("provider", ["openai", pytest.param("anthropic", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_model_scores_the_outcome_and_the_path(evaluate, judge, provider):
    replies = ['```json\n{"score": 0.75}\n```', '{"score": 0.25, "reason": "vague"}', '{"score": 7}', "refuse"]
    scenarios = [scenario("look", reply, required_tools=["look"]) for reply in replies]
    done = evaluate(scenarios, "--judge", f"{provider}:m", "--weight", "outcome=2", "--min-score", 0.8)
    unknown = [("model-judged", "outcome", "unknown")]
    assert done.findings == [[], [("model-judged", "outcome", "fail")], unknown, unknown]
    assert [(each["score"], each["best_score"]) for each in done.attempts] == [
        (0.875,) * 2,
        (0.625,) * 2,
        *[(0.5, 1)] * 2,
    ]
    assert [each["model_judged"] for each in done.attempts[0]["criteria"]] == [False, True, True]
    assert (done.returncode, "partly model-judged" in done.stdout) == (3, True)
    assert [each["work"][0]["tool_calls"][0]["tool"] for each in judge.asked if "outcome" not in each["criterion"]] == [
        "look"
    ] * 4


def test_no_model_is_called_unless_one_is_named(evaluate, judge):
    assert evaluate([scenario("look", required_tools=["look"])]).returncode == 0
    assert judge.asked == []


@pytest.mark.slow
def test_the_example_passes_the_support_agent_and_fails_it_once_its_registry_is_swapped(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "examples" / "eval")
    command = ["--", sys.executable, "run_agent.py"]
    monkeypatch.setenv("SUPPORT_REGISTRY", "fixed")
    done = cli("eval", "scenarios.yaml", "--out", tmp_path / "main.json", *command)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Passed: 2 of 2 scenarios passed; score 1.00.")
    monkeypatch.setenv("SUPPORT_REGISTRY", "miswired")
    done = cli("eval", "scenarios.yaml", "--compare-to", tmp_path / "main.json", *command)
    assert done.returncode == 1
    assert "FAIL health (binding_mismatch), turn 2" in done.stdout
    assert code_blocks("examples/eval/README.md", "text")[0] in done.stdout


@pytest.mark.slow
def test_a_waived_attempt_fails_no_gate_and_is_no_pass(evaluate, tmp_path):
    (tmp_path / "w.yaml").write_text("waivers: [{cause: '*mail*', reason: a drill}, {cause: gone, reason: old}]")
    scenarios = [scenario(question, forbidden_tools=["mail"]) for question in ("look", "mail")]
    done = evaluate(scenarios, "--contracts", "w.yaml", "--junit", "j.xml", "--markdown", "m.md")
    assert (done.returncode, done.result["pass_rate"]) == (0, 0.5)
    assert done.result["summary"] == {"pass": 1, "fail": 0, "unknown": 0, "waived": 1}
    assert done.result["notes"][-1] == "w.yaml:1:47: the waiver matches no failure in these runs"
    for text in (done.stdout, Path("j.xml").read_text(), Path("m.md").read_text()):
        assert "(reason: a drill)" in text
