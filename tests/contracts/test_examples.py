"""A contract's examples, `show --format example`, and what `lint` learns from a store."""

import json
import textwrap

import pytest

from otel_toolcheck.checking.examples import failures
from otel_toolcheck.checking.judging import judge
from otel_toolcheck.checking.lint import warnings
from otel_toolcheck.checking.loading import load_parts
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.report.example import example_text
from otel_toolcheck.rules.loading import merged
from otel_toolcheck.sql import QUERIES
from otel_toolcheck.store import landing
from otel_toolcheck.store.access import in_memory, writing
from tests.traces import START_NS, Call, Trace, agent_run

POLICIES = sorted((QUERIES.parent / "examples/policies").glob("*.yaml"))
VERIFIED = {"order": [{"tool": "refund", "after": "verify", "where": "other.result.ok == true"}]}
HOSTILE = ["no", "1e3", "a: b\n- c", 'it\'s \\ "so"\u2028\x85é😀', 1e300, 1.5e-7, 2**70, None, {"<<": {}, "": []}]


def parts_of(**contracts):
    return load_parts({"contracts": [{"name": name, **keys} for name, keys in contracts.items()]})


@pytest.mark.slow
def test_the_shipped_policies_get_their_verdicts():
    parts = load_parts(POLICIES)
    assert all({e.verdict for e in contract.examples} == {"pass", "fail"} for contract in merged(parts).contracts)
    assert [*failures(parts), *warnings(parts, None)] == []


def test_the_example_in_the_reference(tmp_path):
    section = (QUERIES.parent / "docs/contracts.md").read_text(encoding="utf-8").partition("\n## examples")[2]
    contract = section.partition("```yaml\n")[2].partition("```")[0]
    (tmp_path / "c.yaml").write_text("contracts:\n-\n" + textwrap.indent(contract, "  "))
    parts = load_parts(tmp_path / "c.yaml")
    assert (len(merged(parts).contracts[0].examples), list(failures(parts))) == (2, [])


def test_a_request_that_never_ran_leaves_the_rest_known():
    drop = {"tool": "drop", "ran": False}
    examples = [
        {"passes": ["find", drop]},
        {"fails": [{"tool": "find", "ran": False}]},
        {"passes": [{"parallel": ["find", drop]}]},
        {"passes": [{"user": "yes"}, "find", drop, "close"]},
        {"fails": [{"user": "no"}, "find", drop, "close"]},
        {"passes": [{"user": "no"}, "find", drop, {"user": "yes"}, "close"]},
    ]
    confirmed = [{"tool": "close", "must": "user_message == 'yes'"}]
    rules = {"required": ["find"], "max_calls": {"drop": 0}, "conditions": confirmed, "examples": examples}
    assert list(failures(parts_of(c=rules))) == []


def test_an_example_with_another_verdict_is_reported():
    said = [{"tool": "verify", "result": {"ok": ok}} for ok in (True, False)]
    examples = [
        {"passes": [said[0], "refund"]},
        {"fails": [{"parallel": [said[0], "refund"]}]},
        {"fails": [said[0] | {"failed": True}, "refund"]},
        {"fails": [said[0], "refund"]},
        {"passes": [said[1], "refund"]},
        {"passes": ["verify", "refund"]},
        {"passes": []},
    ]
    rules = VERIFIED | {"when": {"attributes": {"env": "prod"}}, "max_seconds": 1}
    found = [failure.partition("examples")[2] for failure in failures(parts_of(c=rules | {"examples": examples}))]
    assert found[0] == "[3]: it should fail, and passes; examples do not test max_seconds"
    assert found[1].startswith("[4]: it should pass, and fails on order: refund")
    assert found[2].startswith("[5]: it should pass, and is unknown on order: ")
    assert found[2].endswith("give that step of the example a `result`")
    assert len(found) == 3


@pytest.mark.parametrize(
    ("example", "reason"),
    [
        ({}, "give one of passes or fails"),
        ({"fails": [{"user": "hi", "args": {}}]}, "args belongs beside a tool"),
        ({"fails": [{"tool": "a", "reslt": 1}]}, "did you mean 'result'"),
        ({"fails": [{"tool": "a", "ran": False, "result": None}]}, "never ran"),
        ({"fails": [{"tool": "a", "args": None}]}, "it has no value"),
    ],
)
def test_a_malformed_example_is_refused(example, reason):
    with pytest.raises(ToolcheckError, match=reason):
        parts_of(c={"examples": [example]})


@pytest.mark.slow
def test_a_stored_run_gets_the_same_verdicts_as_its_example(tmp_path):
    verify, pay = Call("verify", result={"ok": True}), Call("pay", {"to": "ann"})
    unasked, unnamed = Trace(), Trace()
    root = unasked.agent()
    for call in (verify, Call("refund")):
        unasked.tool(root, call)
    runs = [
        agent_run(verify, "refund", intent="refund"),
        agent_run([verify, "refund"]),
        agent_run(Call("verify", result={"ok": True}, error=True), "refund"),
        agent_run("find", Call("drop", traced=False, answered=False)),
        agent_run(pay, question="pay ann", resource={"user.id": "ann"}),
        agent_run(pay, question="pay bob", resource={"user.id": "bob"}),
        agent_run(Call("pay", {"to": "ann"}, attributes={"gen_ai.agent.name": "researcher"})),
        agent_run(Call("note", {"values": HOSTILE}, result=HOSTILE)),
        agent_run(verify, conversation="c"),
        agent_run("refund", conversation="c", start_ns=START_NS + 10**10),
        agent_run(Call("note", result=None)),
        unnamed.loop(unnamed.span("run", {"gen_ai.operation.name": "invoke_agent"}), pay),
        unasked.spans,
    ]
    contracts = {
        "verified": VERIFIED,
        "whole": VERIFIED | {"scope": "conversation"},
        "forbidden": {"forbidden": ["drop"]},
        "source": {"provenance": [{"tool": "pay", "arg": "to", "from": "user"}]},
        "own": {"conditions": [{"tool": "pay", "must": "args.to == attributes['user.id'] and agent == 'desk'"}]},
        "labels": {"conditions": [{"tool": "refund", "must": "intent == 'refund' and model == 'gpt-4o'"}]},
        "unnamed": {"conditions": [{"tool": "pay", "must": "agent != null"}]},
        "values": {"results": {"note": {"const": HOSTILE}}},
    }
    text = "contracts:\n"
    with in_memory([span for run in runs for span in run]) as connection:
        judge(connection, merged(parts_of(**contracts)), health=False, ended=True)
        results = connection.execute("SELECT contract, run_id, verdict FROM check_results").fetchall()
        for name, keys in contracts.items():
            text += f"- name: {name}\n" + "".join(f"  {key}: {json.dumps(value)}\n" for key, value in keys.items())
            text += "  examples:\n"
            for _, run_id, verdict in (row for row in results if row[0] == name and row[2] != "unknown"):
                example = example_text(connection, run_id, conversation=name == "whole")
                text += textwrap.indent(example.replace("fails", "passes", verdict == "pass"), "    ")
    assert {name for name, _, verdict in results if verdict == "fail"} == set(contracts)
    (tmp_path / "c.yaml").write_text(text, encoding="utf-8")
    assert list(failures(load_parts(tmp_path / "c.yaml"))) == []


def test_what_the_store_does_not_hold_is_warned_of():
    quiet = Trace("quiet")
    hidden = {"gen_ai.tool.call.result": None, "gen_ai.tool.call.arguments": None}
    quiet.tool(quiet.agent(), Call("verify", attributes=hidden), scope="otel_toolcheck")
    order = Call("get_order", {"order": 1}, {"total": 5, "lines": [{"payee": "x"}]})
    spans = agent_run(order, Call("refund", {"order": 1, "amount": 5}), resource={"user.id": "u"}) + quiet.spans
    right = {
        "order": [
            {"tool": "refund", "after": "get_*", "same": ["order"], "where": "args.amount <= other.result.total"}
        ],
        "conditions": [{"tool": "get_order", "must": "result.lines[0].payee == attributes['user.id']"}],
        "provenance": [
            {"tool": "refund", "arg": "order", "from": ["user", {"tool": "get_order", "fields": ["payee"]}]}
        ],
    }
    misspelt = json.dumps(right)
    for word, slip in {"amount": "amuont", "total": "totl", "payee": "paye", "user.id": "user_id"}.items():
        misspelt = misspelt.replace(word, slip)
    unrecorded = {
        "when": {"service": "quiet"},
        "conditions": [{"tool": "verify", "must": "result.ok == true and user_message == 'yes'"}],
        "output": "done",
    }
    with in_memory(spans) as connection:
        found = list(warnings(parts_of(right=right, misspelt=json.loads(misspelt), quiet=unrecorded), connection))
    assert [warning.partition("contracts[")[2] for warning in found] == [
        "1].conditions[0].must: no recorded call of get_order has result.lines[0].paye; did you mean 'payee'?",
        "1].conditions[0].must: no run has attributes.user_id; did you mean 'user.id'?",
        "1].order[0].where: no recorded call of refund has args.amuont; did you mean 'amount'?",
        "1].order[0].where: no recorded call of get_* has result.totl; did you mean 'total'?",
        "1].provenance[0].from: no recorded call of get_order has the key 'paye' in its result; did you mean 'payee'?",
        '2].output: no run in the store has the answer; to record it: toolcheck.instrument(capture="all")',
        "2].conditions[0].must: no recorded call of verify has its result; to record it:"
        ' toolcheck.instrument(results=["verify"]), or capture="all"',
        "2].conditions[0].must: no recorded call of verify has what the user said before it; to record it:"
        " toolcheck.instrument(questions=True)",
    ]


@pytest.mark.slow
def test_a_shown_run_is_pasted_into_a_contract_and_linted(cli, db, tmp_path):
    run = agent_run("refund")
    with writing(db) as connection:
        landing.add(connection, run)
    shown = cli("show", run[0].trace_id, "--format", "example").stdout
    for rule, status, summary in (("refund", 0, "1 of 1 example right"), ("drop", 1, "0 of 1 example right")):
        head = f"contracts:\n- name: c\n  forbidden: [{rule}]\n  examples:\n"
        (tmp_path / "c.yaml").write_text(head + textwrap.indent(shown, "  "))
        done = cli("lint", tmp_path / "c.yaml")
        assert (done.returncode, summary in done.stdout) == (status, True)
