"""Random contracts and runs, over few enough names that they often meet."""

from tests.contracts.reference import Run, Step
from tests.contracts.support import without, without_end
from tests.traces import Call, agent_run

NAMES = ["a", "a_b", "aXb", "c"]
VALUES = [1, 1.0, True, 2, "1"]
MODES = ["exact", "in_order", "any_order", "superset", "subset"]


def pattern(rng):
    return rng.choice([*NAMES, *NAMES, "a*", "*_b", "*"])


def _member(rng):
    kind = rng.random()
    if kind < 0.2:
        return {"one_of": [pattern(rng), {"tool": pattern(rng), "args": {"n": rng.choice(VALUES)}}]}
    return {"tool": pattern(rng), "args": {"n": rng.choice(VALUES)}} if kind < 0.35 else {"tool": pattern(rng)}


def sequence(rng):
    if rng.random() < 0.25:
        return {"sequence": rng.choices(NAMES, k=rng.randint(0, 3))}
    mode, steps, can_repeat = rng.choice(MODES), [], 2
    for _ in range(rng.randint(1, 3)):
        step = {"parallel": [_member(rng) for _ in range(rng.randint(2, 3))]} if rng.random() < 0.25 else _member(rng)
        step["optional"] = rng.random() < 0.3
        step["repeat"] = can_repeat > 0 and rng.random() < 0.25 and ("parallel" not in step or mode in MODES[:2])
        can_repeat -= step["repeat"]
        steps.append(step)
    return {"sequence": steps, "match": mode, "tolerance": rng.choice([0, 0, 1, 2])}


def contract(rng, name):
    relation = rng.choice(["after", "followed_by", "never_after"])
    rules = {
        "required": [pattern(rng) for _ in range(rng.randint(1, 2))],
        "forbidden": [pattern(rng)],
        "allowed": [pattern(rng) for _ in range(rng.randint(0, 4))],
        "max_tool_calls": rng.randint(0, 4),
        "max_calls": {pattern(rng): rng.randint(0, 2) for _ in range(2)},
        "order": [{"tool": pattern(rng), relation: pattern(rng), "same": rng.choice([[], ["n"]])}],
        "args": {pattern(rng): {"properties": {"n": {"maximum": 1}}}},
        "bindings": {pattern(rng): "tools.first"},
        "max_tokens": rng.choice([239, 240, 480]),
    }
    chosen = dict(rng.sample(sorted(rules.items()), rng.randint(1, 3)))
    return {"name": name, **chosen, **(sequence(rng) if rng.random() < 0.7 else {})}


def steps(rng, longest=5):
    made, turn = [], 0
    for _ in range(rng.randint(0, longest)):
        turn += turn == 0 or rng.random() < 0.6
        args = {"n": rng.choice(VALUES)} if rng.random() < 0.8 else {}
        function = rng.choice(["tools.first", "tools.first", "tools.second", None])
        made.append(Step(rng.choice(NAMES), turn, args, rng.random() < 0.2, function))
    return made


def run(rng, **labels):
    """A run's spans, and what they show."""
    requests = steps(rng)
    recorded = rng.choice(["all", "all", "all", "no end", "no content"]) if requests else "all"
    calls, turns = [], [[] for _ in range(requests[-1].turn if requests else 0)]
    for step in requests:
        ran = recorded != "all" or rng.random() < 0.9
        attributes = {"code.function.name": step.function}
        turns[step.turn - 1].append(Call(step.name, step.args, "ok", step.failed, ran, ran, attributes))
        calls += [step] * ran
    spans, tokens = agent_run(*turns, **labels), 120 * (len(turns) + 1)
    if recorded == "no end":
        return without_end(spans), Run(requests, calls, False, tokens - 120)
    if recorded == "no content":
        return without(spans, "gen_ai.input.messages", "gen_ai.output.messages"), Run(None, calls, True, tokens)
    return spans, Run(requests, calls, True, tokens)
