"""SQL and Python give one answer, on seeded expressions and runs with missing, masked, mixed and hostile values."""

import json
import os
import random
import re
from collections import Counter

import pytest

from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.names import CUT, MASKED
from otel_toolcheck.rules import compiling, policies
from otel_toolcheck.rules.evaluation import evaluate
from otel_toolcheck.rules.parsing import ExpressionError, parse
from otel_toolcheck.rules.values import UNKNOWN, all_of, as_json, is_hidden
from otel_toolcheck.store.rows import dicts, load_rows
from tests.contracts.support import judged, without
from tests.traces import START_NS, Call, agent_run

# One seed in every run of the tests, and more among the slow ones. SEEDS=50 tries that many.
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, int(os.environ.get("SEEDS", "3"))))]
NUMBERS = [0, 1, -1, 2, 5, 100, 0.1, 0.2, 0.3, 100.1, 1e-7, 1e20, 1e308, 2**53, 2**53 + 1, 10**30, 10**400]
TEXTS = [
    "",
    "a",
    "A",
    "ab",
    "yes",
    "5",
    "5.0",
    "-1",
    "05",
    " 5",
    "1e999",
    "NaN",
    "null",
    "true",
    "0",
    "İΣß",
    "日本",
    "😀",
    "$500",
    "1,080.00 €",
    "2026-01-02",
]
HOSTILE = [
    "'; DROP TABLE runs; --",
    '"',
    "\\",
    "a\nb",
    "\x00",
    "\x1f",
    "{reads}",
    "$variant",
    "%",
    '{"a":1}',
    ',"',
    "\uffff",
]
MARKED = [MASKED, CUT, f"yes {MASKED}", f"ye{CUT}", f"{MASKED}a"]
KEYS = ["a", "b", "0", "a.b", "*", "", "~/", '"']
PATTERNS = ["^yes", "a", "", "^$", r"\d+$", r"ye\b", "(?i)A.*", "masked", '"a":', "[^a]", "u001F"]


def value(rng, depth=2):
    kind = rng.randrange(9 if depth else 7)
    if kind < 7:
        return rng.choice([NUMBERS[:10], NUMBERS, TEXTS, TEXTS, HOSTILE, MARKED, [None, True, False]][kind])
    items = [value(rng, depth - 1) for _ in range(rng.randrange(4))]
    is_cut = rng.random() < 0.2
    if kind == 7:
        return items + [CUT] * is_cut
    return {rng.choice(KEYS[:2] + KEYS): item for item in items} | ({CUT: None} if is_cut else {})


def term(rng, names, depth):
    kind = rng.randrange(11 if depth else 6)
    if kind < 4:
        keys = rng.choices([0, 1, -1, *KEYS[:2] * 3, *KEYS], k=rng.choice([0, 0, 0, 0, 1, 1, 2]))
        return rng.choice(names) + "".join(f"[{key!r}]" for key in keys)
    if kind < 6:
        return repr(rng.choice([*NUMBERS[:-1], *TEXTS, *HOSTILE, MASKED, None, True, [1, "a", None], []]))
    first, second = term(rng, names, depth - 1), term(rng, names, depth - 1)
    return rng.choice(
        [
            *(f"({first} {sign} {second})" for sign in "+-*/"),
            *(f"len({first})", f"lower({first})", f"[{first}, {second}]", f"({condition(rng, names, depth - 1)})"),
        ]
    )


def condition(rng, names, depth):
    kind = rng.randrange(10 if depth else 6)
    first, second = term(rng, names, depth), term(rng, names, depth)
    if kind < 4:
        return f"{first} {rng.choice(['==', '==', '!=', '<', '<=', '>', '>=', 'in', 'in', 'not in'])} {second}"
    if kind < 6:
        return f"matches({first}, {rng.choice(PATTERNS)!r})" if kind == 4 else rng.choice(names)
    if kind < 8:
        first, second = condition(rng, names, depth - 1), condition(rng, names, depth - 1)
        return rng.choice([f"({first}) and ({second})", f"({first}) or ({second})", f"not ({first})"])
    item = f"x{depth}"
    test = condition(rng, [*names, item, item], depth - 1)
    return f"{rng.choice(['any', 'all'])}({test} for {item} in {rng.choice(names)})"


def parsed(rng, make, names, depth, **options):
    while True:
        try:
            return parse(make(rng, names, depth), **options)
        except ExpressionError:  # such as true + 1, which is refused outright
            continue


@pytest.mark.parametrize("seed", SEEDS)
def test_expressions_have_one_value(store, seed):
    rng = random.Random(seed)
    connection = store(agent_run("a"))
    judged(connection, {"name": "loads the macros", "conditions": [{"tool": "a", "must": "true"}]})
    rows = [{"a": value(rng), "b": value(rng)} for _ in range(300)]
    rows += [{"a": first, "b": second} for first in NUMBERS for second in NUMBERS[::2]]
    rows += [{"a": row["a"], "b": row["a"]} for row in rows[:40]] + [{}, {CUT: None}, "text", [1], UNKNOWN]
    given = [{"args": None if row is UNKNOWN else as_json(row)} for row in rows]
    load_rows(connection, "given", {"args": "VARCHAR"}, given)
    names, seen = ["args.a", "args.b"], Counter()
    basic = [f"args.a {sign} args.b" for sign in ("==", "<", ">=", "in", "+", "-", "*", "/")]
    drawn = [parsed(rng, rng.choice([term, condition]), names, rng.randrange(3), condition=False) for _ in range(40)]
    for expression in [*(parse(text, condition=False) for text in basic), *drawn]:
        compiled = compiling.limit(None, expression, None)
        sql = f"SELECT {compiled.parts['sum']} FROM (SELECT {compiled.parts['reads']} AS reads FROM given)"
        bound = {name: compiled.parameters[name] for name in re.findall(r"\$(literal\d+)", sql)}
        for row, (text,) in zip(rows, connection.execute(sql, bound).fetchall(), strict=True):
            in_sql = UNKNOWN if text is None or is_hidden(json.loads(text)) else json.loads(text)
            in_python = evaluate(expression.tree, {"args": row})
            seen[in_python if in_python is UNKNOWN or isinstance(in_python, bool) else "value"] += 1
            assert (in_sql is UNKNOWN) == (in_python is UNKNOWN), (expression.text, row, text)
            assert in_sql is UNKNOWN or as_json(in_sql) == as_json(in_python), (expression.text, row)
    assert min(seen[kind] for kind in (True, False, UNKNOWN, "value")) > 200


WORDS = [
    "bob@x.com",
    "Bob@X.com.",
    "bob@x.com.au",
    "al.bob@x.com",
    "DE1",
    "de12",
    "50",
    "1,50",
    "$50.00 or 1,200.50",
    "1200.5",
    "给DE1转",
    "a\nDE1",
    "é",
]
IFS = [
    "args.n > 1",
    "not failed",
    "args.k == 'p'",
    "matches(user_message, 'DE')",
    "attributes.u == 'u1'",
    "agent == 'desk'",
]
WHERES = ["other.result.n >= args.n", "other.result.n == 1", "other.args.k != args.k or other.tool == 'b'"]
WHERES += ["any(x == args.to for x in other.result.list)", "args.to in other.result", "len(other.args) < args.n"]


def small(rng, *usual):
    return rng.choice(usual) if rng.random() < 0.85 else rng.choice([MASKED, None, "2", -1, [], f"a{CUT}", True])


def drawn_call(rng):
    args = {"n": small(rng, 0, 1, 2, 0.1, 0.2), "k": small(rng, "p", "q"), "to": small(rng, *WORDS, ["DE1", 50], "")}
    result = {
        "n": small(rng, 1, 2),
        "note": rng.choice(WORDS),
        "list": [{'k"*': small(rng, *WORDS)}, small(rng, 50, "DE1")],
    }
    args["in"] = small(rng, {"to": args["to"], "k": args["k"]}, {"to": args["to"]}, {CUT: None})
    args = {key: each for key, each in args.items() if rng.random() < 0.95}
    args |= {CUT: None} if rng.random() < 0.05 else {}
    return Call(rng.choice("aabc"), args, small(rng, result, result, result, " ".join(WORDS[2:])), rng.random() < 0.15)


def drawn_run(rng, number):
    turns = [[drawn_call(rng) for _ in range(rng.choice([1, 1, 2]))] for _ in range(rng.randrange(1, 6))]
    resource = {} if rng.random() < 0.1 else {"u": small(rng, "u1", "u2", "u3") or "u4"}
    question = rng.choice([*WORDS, f"pay {MASKED} or DE1"])
    spans = agent_run(*turns, question=question, resource=resource, start_ns=START_NS + number * 10**9)
    content = [
        "gen_ai.tool.call.result",
        "gen_ai.input.messages",
        "gen_ai.tool.call.arguments",
        "gen_ai.output.messages",
    ]
    return without(spans, *content[: rng.choice([0] * 10 + [2, 4])])


def drawn_entry(rng, key):
    entry = {"tool": rng.choice(["a", ["a", "c"], ["*", "a"]])}
    if key != "provenance" and rng.random() < 0.5:
        entry["if"] = rng.choice(IFS)
    if key == "conditions":
        names = ["args.n", "args.to", "result.n", "result", "user_message", "attributes.u", "intent", "model", "failed"]
        return entry | {"must": parsed(rng, condition, names, 1).text}
    if key == "order":
        relation = rng.choice(["after", "never_after", "followed_by"])
        entry |= {relation: rng.choice(["b", ["b", "a"]]), "same": rng.choice([[], ["k"], ["k", "n"], ["in.k"]])}
        return entry | {"where": rng.choice(WHERES), "latest": relation != "followed_by" and rng.random() < 0.5}
    if key == "limits":
        entry |= rng.choice([{"max": 2}, {"sum": "args.n", "max": 0.3}, {"sum": "args.n * 2", "max": 4}])
        entry |= rng.choice([{}, {"per": "args.k"}, {"per": "args.n"}, {"per": "attributes.u"}])
        return entry | rng.choice([{}, {"within": "2s"}])
    sources = ["user", "b", {"tool": ["b", "a"], "fields": ['k"*']}, {"tool": "c", "fields": ["note", "list"]}]
    return entry | {"arg": rng.choice(["to", "in.to"]), "from": rng.sample(sources, rng.randrange(1, 4))}


def stored_calls(connection):
    """Each run's calls as the Python engine takes them, with their times and what the user had said."""
    runs = {}
    sql = """SELECT calls.*, intent, model, attributes, (
            SELECT list(text ORDER BY position) FROM user_messages WHERE run_id = calls.run_id AND turn <= calls.turn
        ) AS said FROM tool_calls AS calls JOIN runs USING (run_id) ORDER BY runs.start_time, step"""
    for row in list(dicts(connection, sql)):
        values = {
            key: UNKNOWN if row[key] is None else json.loads(row[key]) for key in ("args", "result", "attributes")
        }
        plain = {key: row[key] for key in ("agent", "intent", "model", "turn")}
        message = row["said"][-1] or UNKNOWN
        call = policies.Call(row["name"], failed=bool(row["error"]), user_message=message, **values, **plain)
        runs.setdefault(row["run_id"], []).append((call, row["start_time"], row["said"]))
    return runs


def kept_in_python(key, entry, run, every):
    calls = [call for call, _, _ in run]
    for place, (call, time, said) in enumerate(run):
        if key == "conditions":
            yield policies.keeps_condition(entry, call)
        elif key == "order":
            yield policies.keeps_order(entry, call, calls[:place], calls[place + 1 :])
        elif key == "provenance":
            yield policies.keeps_provenance(entry, call, calls[:place], said)
        elif entry.within:
            yield policies.keeps_limit(entry, call, [each for each, at, _ in every if time - entry.window < at < time])
        else:
            yield policies.keeps_limit(entry, call, calls[:place])


@pytest.mark.parametrize("seed", SEEDS)
def test_rules_have_one_verdict(store, seed):
    rng = random.Random(seed)
    connection = store(*(drawn_run(rng, number) for number in range(80)))
    keys = ["conditions", "order", "limits", "provenance"]
    given = [{"name": f"{key} {number}", key: [drawn_entry(rng, key)]} for key in keys for number in range(4)]
    in_sql = {(result.contract, result.run_id): result.verdict for result in judged(connection, *given)}
    runs, seen = stored_calls(connection), set()
    every = [each for run in runs.values() for each in run]
    for contract in load_contracts(*given).contracts:
        key = contract.name.split()[0]
        [entry] = getattr(contract, key)
        for run_id, run in runs.items():
            verdict = {True: "pass", False: "fail", None: "unknown"}[all_of(kept_in_python(key, entry, run, every))]
            assert in_sql[contract.name, run_id] == verdict, (entry.model_dump(exclude_defaults=True), run)
            seen.add((key, verdict))
    assert len(seen) >= 11
