"""Reading scenario files, and converting them and goldens into contracts."""

import json

import pytest

from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.testing.evaluation.scenarios import read_scenarios
from tests.testing.support import code_blocks, golden, write_lines
from tests.traces import START_NS, agent_run

LIMITS = {"required_tools": ["renew"], "forbidden_tools": ["erase"], "max_tool_calls": 2, "max_tokens": None}
SINGLE = {
    "input": {"query": "Renew (both) books? It's £1.50"},
    "expected": {"outcome": "renewed", "constraints": LIMITS},
}
TALK = {
    "turns": [
        {"user_message": "Find Emma", "expected": {"outcome": "found", "constraints": {"required_tools": ["find"]}}},
        {"user_message": "Hold it", "context": None, "expected": {"outcome": "held", "constraints": None}},
    ],
    "conversation_constraints": {"max_tool_calls": 1},
}


def essence(scenarios):
    return [(each.name, each.turns, each.constraints) for each in scenarios]


def test_llmci_lines_are_read_as_they_are(tmp_path, caplog):
    lines = [SINGLE | {"id": 7}, TALK, {"input": "Hi", "expected": {"outcome": "x"}}, {"input": "Hi"}]
    single, talk, *plain = read_scenarios(write_lines(tmp_path / "s.jsonl", *lines))
    limits = single.turns[0].constraints
    assert (limits.required, limits.forbidden, limits.max_tool_calls, limits.max_tokens) == (
        ["renew"],
        ["erase"],
        2,
        None,
    )
    assert [turn.payload for turn in talk.turns] == [{"user_message": "Find Emma"}, {"user_message": "Hold it"}]
    assert [(each.name, each.turns[0].payload) for each in plain] == [
        ("Hi", {"input": "Hi"}),
        ("Hi (2)", {"input": "Hi"}),
    ]
    assert "keys that toolcheck does not use: id" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("s.jsonl", f"\r\n{json.dumps(SINGLE)}\r\n\r\n{json.dumps(TALK)}", "utf-16"),
        ("s.jsonl", json.dumps(SINGLE).replace(": 2,", ": 2.0,") + json.dumps(TALK).replace(": 1}", ': "1"}'), "utf-8"),
        ("s.json", json.dumps([SINGLE, TALK], indent="\t"), "utf-8-sig"),
        ("s.json", json.dumps(SINGLE, indent=2) + json.dumps(TALK, indent=2), "utf-8"),
        ("s.yaml", f"scenarios:\n- {json.dumps(SINGLE)}\n- {json.dumps(TALK)}", "utf-8"),
    ],
)
def test_any_way_of_saving_gives_the_same_scenarios(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    clean = write_lines(tmp_path / "clean.jsonl", SINGLE, TALK)
    assert essence(read_scenarios(tmp_path / name)) == essence(read_scenarios(clean))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "it holds no scenario"),
        ('{"input": "a"}\n{"input": "b",}', ":2:15: not valid JSON"),
        ('{"input": "a"}\n{"expected": {}}', ":2: a scenario has either an input or turns"),
        ('{"input": "a", "expectd": {}}', ":1: expectd: unknown key; did you mean 'expected'?"),
        ('{"input": "a", "expected": {"required_tools": ["x"]}}', "belongs under expected.constraints"),
        ('{"input": "a", "expected": {"constraints": {"forbiden_tools": []}}}', "did you mean 'forbidden'?"),
        ('{"input": "a", "expected": {"constraints": {"when": {}}}}', "apply to its own runs"),
        ('{"input": "a", "name": "n"}\n{"input": "b", "name": "n"}', ":2: the name 'n' is already used at"),
        ("scenarios:\n- input: a\n- input: b\n  weight: heavy", ":4:3: weight: expected a number"),
    ],
)
def test_a_mistake_is_refused_with_its_place(tmp_path, text, said):
    (tmp_path / "s").write_text(text)
    with pytest.raises(ToolcheckError) as refusal:
        read_scenarios(tmp_path / "s")
    assert said in str(refusal.value)


def test_the_examples_in_the_docs(cli, tmp_path):
    (tmp_path / "s.yaml").write_text(*code_blocks("docs/eval.md", "yaml"))
    assert [(each.weight, len(each.turns)) for each in read_scenarios(tmp_path / "s.yaml")] == [(2, 1), (1, 2)]
    (tmp_path / "s.jsonl").write_text(*code_blocks("docs/migrating.md", "json"))
    assert [cli("convert", tmp_path / "s.jsonl").stdout] == code_blocks("docs/migrating.md", "yaml")


def verdicts(cli, contracts):
    results = json.loads(cli("check", contracts, "--all", "--format", "json").stdout)["results"]
    return [(each["contract"], each["verdict"]) for each in results if each["contract"] != "health"]


def test_converted_scenarios_judge_the_runs_with_their_question(cli, db, tmp_path):
    done = cli("convert", write_lines(tmp_path / "s.jsonl", SINGLE, TALK), "--out", tmp_path / "c.yaml")
    assert "Stricter: a turn's constraints are enforced, which llmci never checks" in done.stderr
    assert "Not carried over: outcome" in done.stderr
    question = SINGLE["input"]["query"]
    runs = [("renew", question, None), ("erase", question, None), ("erase", f"{question}!", None)]
    runs += [("find", "Find Emma", "c"), ("hold", "Hold it", "c")]
    for number, (tool, asked, conversation) in enumerate(runs):
        Inbox(db).add(agent_run(tool, question=asked, conversation=conversation, start_ns=START_NS + number * 10**9))
    assert verdicts(cli, tmp_path / "c.yaml") == [
        ("renew-both-books-it-s-1-50", "pass"),
        ("renew-both-books-it-s-1-50", "fail"),
        ("find-emma-turn-1", "pass"),
        ("find-emma-conversation", "fail"),
    ]
    assert cli("convert", tmp_path / "s.jsonl", "--out", tmp_path / "c.yaml").returncode == 2


def test_every_converted_golden_passes_its_own_contract(cli, tmp_path):
    folder = tmp_path / "goldens"
    (folder / ".last_run").mkdir(parents=True)
    write_lines(folder / ".last_run" / "a.json", golden())
    goldens = [golden(), golden(None), golden(["erase"]), golden(calls=()), golden((), ())]
    goldens[0]["trace"][1]["args"] = {"title": "Emma", "limit": 2}
    odd = {"a": "1e3", "b": "no", "c": 1e-7, "d": "x\ny", "e": None, "f": ["TRUE", 1e22]}
    goldens[1]["trace"][1]["args"] = odd
    for number, each in enumerate(goldens):
        each["trace"][0]["messages"][0]["content"] = f"question\n{number}"
        write_lines(folder / f"test_{number}.json", each)
    done = cli("convert", folder)
    assert "order and arguments: the model's requests and the code's calls differ" in done.stderr
    (tmp_path / "c.yaml").write_text(done.stdout)
    contracts = load_contracts(tmp_path / "c.yaml").contracts
    assert [contract.sequence[0].args for contract in contracts[:2]] == [{"title": "Emma"}, odd]
    cli("import", *folder.glob("*.json"))
    assert sorted(verdicts(cli, tmp_path / "c.yaml")) == [(f"test_{number}", "pass") for number in range(5)]


@pytest.mark.parametrize("written", ["forbidden_tools:", "max_tokens:", "forbidden:", "order: null", ""])
def test_an_empty_constraint_is_refused(tmp_path, written):
    (file := tmp_path / "s.yaml").write_text(f"- input: Hi\n  expected:\n    constraints:\n      {written}\n")
    with pytest.raises(ToolcheckError, match=rf"s.yaml:{'4:7' if written else '3:5'}: .*it has no value"):
        read_scenarios(file)
