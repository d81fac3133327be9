"""The SQL against a plain Python reference, on seeded random contracts and runs."""

import json
import random
from collections import Counter

import httpx2
import pytest
from openai import OpenAI

import otel_toolcheck as toolcheck
from otel_toolcheck.capture.api import recording
from otel_toolcheck.checking.alignment import align_path
from otel_toolcheck.rules.language import Contract
from otel_toolcheck.rules.sequences import Matcher, ToolUse
from otel_toolcheck.store import landing
from tests.contracts import generators, reference
from tests.contracts.support import judged

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 4))]


def rule_verdict(result, rule):
    return min((finding.verdict for finding in result.findings if finding.rule == rule), default="pass")


@pytest.mark.parametrize("seed", SEEDS)
def test_each_rule_gives_the_references_verdict(store, seed):
    rng = random.Random(seed)
    contracts = {str(number): generators.contract(rng, str(number)) for number in range(60)}
    made = [generators.run(rng) for _ in range(60)]
    runs = {spans[0].trace_id: run for spans, run in made}
    found = judged(store(*(spans for spans, _ in made)), contracts.values())
    assert len(found) == len(contracts) * len(runs)
    met = set()
    for result in found:
        contract, run = contracts[result.contract], runs[result.trace_id]
        wanted = reference.verdicts(contract, run)
        assert {rule: rule_verdict(result, rule) for rule in wanted} == wanted, (contract, run)
        assert result.verdict == min(set(wanted.values()) - {"pass"}, default="pass")
        met |= wanted.items()
    assert len(met) == 10 * 3  # every rule gave every verdict


@pytest.mark.parametrize("seed", SEEDS)
def test_a_conversation_is_judged_as_its_runs_in_a_row(store, seed):
    rng = random.Random(seed)
    contracts = {str(number): generators.contract(rng, str(number)) | {"scope": "conversation"} for number in range(30)}
    spans, wholes = [], {}
    while len(wholes) < 20:
        parts = [generators.run(rng, conversation=str(len(wholes)), start_ns=10**18 + n * 10**9) for n in range(2)]
        first, second = (run for _, run in parts)
        if all(run.complete and run.requests is not None and len(run.requests) < 4 for run in (first, second)):
            for step in second.requests:
                step.turn += 10
            whole = reference.Run(
                first.requests + second.requests, first.calls + second.calls, True, first.tokens + second.tokens
            )
            wholes[parts[1][0][0].trace_id] = whole
            spans += [made for made, _ in parts]
    found = judged(store(*spans), contracts.values())
    assert len(found) == len(contracts) * len(wholes)
    for result in found:
        contract, whole = contracts[result.contract], wholes[result.trace_id]
        wanted = reference.verdicts(contract, whole)
        assert {rule: rule_verdict(result, rule) for rule in wanted} == wanted, (contract, whole)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_alignment_has_the_fewest_edits_and_shows_every_call(seed):
    rng = random.Random(seed)
    for _ in range(600):
        keys, calls = generators.sequence(rng), generators.steps(rng, 6)
        contract = Contract(name="c", **keys)
        path = [ToolUse(call.name, call.turn, json.dumps(call.args), "whole") for call in calls]
        alignment, wanted = (
            align_path(contract, path, "calls"),
            reference.distance(keys["sequence"], contract.match, calls),
        )
        assert alignment.distance == wanted, (keys, calls)
        assert [row.actual.split("(")[0] for row in alignment.rows if row.actual] == [call.name for call in calls]
        if contract.is_ordered:
            assert sum(row.differs for row in alignment.rows) == wanted
        if wanted <= contract.tolerance:  # no start of a path that fits may fail for being unfinished
            start = path[: rng.randint(0, len(path))]
            answer = Matcher(contract).judge(start, "unfinished")
            assert answer is None or answer.verdict == "unknown", (keys, start)


@pytest.mark.parametrize("seed", SEEDS)
def test_arrival_order_batching_and_duplicates_change_nothing(store, seed):
    rng = random.Random(seed)
    contracts = [generators.contract(rng, str(number)) for number in range(20)]
    spans = [span for _ in range(30) for span in generators.run(rng)[0]]
    in_one_go = judged(store(spans), contracts, health=True)
    arriving = spans + rng.sample(spans, len(spans) // 3)
    rng.shuffle(arriving)
    connection = store(arriving[0::3])
    landing.add(connection, arriving[1::3], [])
    landing.add(connection, arriving[2::3], [])
    assert judged(connection, contracts, health=True) == in_one_go
    assert {result.verdict for result in in_one_go} == {"pass", "fail", "unknown"}


class ScriptedAgent:
    """A tool loop on the real OpenAI client, whose model asks for the given steps."""

    def __init__(self):
        transport = httpx2.MockTransport(self._reply)
        self._client = OpenAI(
            api_key="none", base_url="http://127.0.0.1/v1", http_client=httpx2.Client(transport=transport)
        )

    def _reply(self, request):
        turn = 1 + sum(message["role"] == "assistant" for message in json.loads(request.content)["messages"])
        calls = [
            {
                "id": f"call_{index}",
                "type": "function",
                "function": {"name": step.name, "arguments": json.dumps(step.args)},
            }
            for index, step in enumerate(self._steps)
            if step.turn == turn
        ]
        message = {"role": "assistant", "content": None if calls else "done", "tool_calls": calls or None}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        return httpx2.Response(
            200, json={"id": f"reply_{turn}", "model": "gpt-4o", "choices": [choice], "usage": usage}
        )

    def run(self, steps, in_reverse):
        self._steps, spans = steps, []
        messages = [{"role": "user", "content": "hello"}]
        with recording(spans.extend), toolcheck.run("desk"):
            while (
                reply := self._client.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message
            ).tool_calls:
                messages.append(reply.model_dump(exclude_none=True))
                for call in reply.tool_calls[:: -1 if in_reverse else 1]:
                    toolcheck.tool(lambda **_: "ok", name=call.function.name)(**json.loads(call.function.arguments))
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": "ok"})
        return spans


@pytest.mark.parametrize("seed", SEEDS)
def test_losing_spans_of_our_own_capture_never_makes_a_passing_rule_fail(store, seed):
    rng, agent = random.Random(seed), ScriptedAgent()
    contracts = [generators.contract(rng, str(number)) for number in range(60)]
    runs = [agent.run(generators.steps(rng), in_reverse=number % 2) for number in range(24)]

    def failures(found):
        return {(each.trace_id, each.contract, f.rule) for each in found for f in each.findings if f.verdict == "fail"}

    whole = judged(store(*runs), contracts, health=True)
    assert Counter(result.verdict for result in whole)["pass"] > 100
    for _ in range(2):
        thinned = [rng.sample(spans, rng.randint(len(spans) // 2, len(spans) - 1)) for spans in runs]
        assert failures(judged(store(*thinned), contracts, health=True)) - failures(whole) == set()
