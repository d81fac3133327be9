"""The guard and the SQL mean the same, on seeded contracts and runs."""

import copy
import json
import random
from collections import Counter
from dataclasses import replace

import pytest

import otel_toolcheck as toolcheck
from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.checking.replay import Replayer
from otel_toolcheck.store import landing
from otel_toolcheck.store.access import in_memory
from otel_toolcheck.store.selection import Selection
from tests.contracts.support import judged
from tests.contracts.test_engines_agree import SEEDS, WORDS, drawn_call, drawn_entry, drawn_run
from tests.traces import Call, agent_run, reply, result, user

ENTRIES = ["conditions", "order", "order", "limits", "provenance"]
# These judge requests too, so that a refused one fails its run, though not by a call. The sequences may stop
# short, as that fails a run by no call either.
ON_REQUESTS = [
    {"forbidden": ["c"]},
    {"allowed": ["a", "b"]},
    {"sequence": [{"tool": tool, "optional": True, "repeat": tool == "b"} for tool in "aba"], "tolerance": 1},
    {"sequence": ["a", "a", "b"], "match": "subset"},
]
ON_CALLS = [{"max_calls": {"a": 2}}, {"max_tool_calls": 3}, {"args": {"a": {"properties": {"n": {"maximum": 1}}}}}]


def drawn_rule(rng, key, *, across_runs):
    """One that a guard can settle: nothing on the call's own result, or on later calls."""
    while True:
        entry = drawn_entry(rng, key)
        is_about_later = "followed_by" in entry or any(name in entry.get("must", "") for name in ("result", "failed"))
        if not is_about_later and (across_runs or "within" not in entry):
            return {key: [entry]}


def landed(connection, runs):
    landing.add(connection, [span for spans in runs for span in spans], [])
    return connection


def as_text(call):
    return replace(call, args=json.dumps(call.args), result=json.dumps(call.result))


def guarded_run(rng, guard, name, keeps_refusals):
    """A run under the guard, and for each call that was asked for, its decision and the run had it ended with it."""
    question, turns, attempts = rng.choice(WORDS), [], []
    labels = {"service": name, "question": question, "resource": {"u": "u1"}}
    written = rng.choice([as_text, copy.copy])  # providers differ, and text is parsed only when it is needed
    for _ in range(rng.randrange(2, 5)):
        turn = []
        for call in [drawn_call(rng) for _ in range(rng.choice([1, 1, 2]))]:
            call.result = "Error: no" if call.error else call.result
            history = [user(question)]
            for calls in turns:
                history += [reply(map(written, calls)), *(result(written(each)) for each in calls)]
            history += [reply([*turn, call]), *map(result, turn)]
            known = {"service": name, "agent": "desk", "model": "gpt-4o", "attributes": {"u": "u1"}}
            decision = guard.decide(call.name, call.args, messages=history, call_id=call.id, **known)
            attempts.append((decision, agent_run(*turns, [*turn, Call(call.name, call.args)], **labels)))
            if decision.action == "allow":
                turn.append(call)
            elif keeps_refusals:
                turn.append(Call(call.name, call.args, decision.message, traced=False))
        turns += [turn] if turn else []
    return agent_run(*turns, **labels), attempts


@pytest.mark.parametrize("seed", SEEDS)
def test_the_guard_refuses_a_call_exactly_when_the_sql_would_fail_its_run(seed, caplog):
    rng = random.Random(seed)
    rules = [*(drawn_rule(rng, key, across_runs=False) for key in ENTRIES * 2), *ON_CALLS, *ON_REQUESTS]
    contracts = [{"name": f"c{n}", "when": {"service": f"c{n}"}} | rule for n, rule in enumerate(rules)]
    whole, attempts = [], []
    for contract, rule in zip(contracts, rules, strict=True):
        guard = toolcheck.Guard(copy.deepcopy(contract))
        for _ in range(4):
            spans, tried = guarded_run(rng, guard, contract["name"], rule not in ON_REQUESTS)
            whole.append((rule, spans))
            attempts += [(rule, *attempt) for attempt in tried]
    assert "the guard failed" not in caplog.text
    with in_memory() as connection:
        landed(connection, [case[-1] for case in whole + attempts])
        in_sql = {result.trace_id: result for result in judged(connection, *contracts)}
    for rule, spans in whole:
        assert in_sql[spans[0].trace_id].verdict != "fail", (rule, in_sql[spans[0].trace_id])
    seen = Counter()
    for rule, decision, spans in attempts:
        stored, verdicts = in_sql[spans[0].trace_id], {finding.verdict for finding in decision.findings}
        if verdicts == {"unknown"} or stored.verdict == "unknown":
            continue
        assert (decision.action == "block") == (stored.verdict == "fail"), (rule, decision, stored)
        seen[decision.action] += 1
    assert min(seen["allow"], seen["block"]) > 30


@pytest.mark.parametrize("seed", SEEDS)
def test_a_replay_refuses_a_call_in_just_the_runs_that_fail(seed):
    rng = random.Random(seed)
    rules = [*(drawn_rule(rng, key, across_runs=True) for key in ENTRIES * 2), *ON_CALLS, *ON_REQUESTS[:2]]
    # Whether a call will fail is not known when it is decided on.
    rules = [rule for rule in rules if "not failed" not in str(rule)]
    contracts = [{"name": f"c{n}", "scope": rng.choice(["run", "conversation"])} | r for n, r in enumerate(rules)]
    runs = [drawn_run(rng, number) for number in range(40)]
    for number, spans in enumerate(runs[:20]):
        spans[0].attributes["gen_ai.conversation.id"] = str(number // 2)
    with in_memory() as connection:
        in_sql = judged(landed(connection, runs), *contracts)
        decisions = list(Replayer(load_contracts(*contracts)).decisions(connection, Selection()))
        conversation = dict(connection.execute("SELECT run_id, coalesce(conversation_id, run_id) FROM runs").fetchall())
    scopes = {contract["name"]: contract["scope"] for contract in contracts}

    def unit(contract, run_id):
        return contract, run_id if scopes[contract] == "run" else conversation[run_id]

    found = {(*unit(f.contract, each.run_id), f.verdict) for each in decisions for f in each.decision.findings}
    seen = Counter()
    for stored in in_sql:
        key = unit(stored.contract, stored.run_id)
        verdict = next((verdict for verdict in ("fail", "unknown") if (*key, verdict) in found), "pass")
        if "unknown" not in (verdict, stored.verdict):
            assert verdict == stored.verdict, (contracts[int(stored.contract[1:])], stored)
            seen[verdict] += 1
    assert min(seen["pass"], seen["fail"]) > 30
