"""The CPU time of one guard's decision, after a number of earlier calls.  usage: guard_decisions.py SIDE CALLS...

Each side gets the same ten rules, and must allow the timed call and refuse one that breaks a rule.
"""

import json
import os
import statistics
import sys
import time

ROUNDS = 7
AFTER = [("verify", "refund"), ("get_order", "refund"), ("verify", "close"), ("quote", "book"), ("approve", "wire")]
NEVER_AFTER = [("flag", "refund"), ("close", "book")]
MOST = {"refund": 100_000, "book": 2, "close": 1}
RULES = {
    "name": "ten",
    "order": [
        *({"tool": tool, "after": first} for first, tool in AFTER),
        *({"tool": tool, "never_after": first} for first, tool in NEVER_AFTER),
    ],
    "max_calls": MOST,
}
# Ten that read values, which only our side is given.
POLICIES = {
    "name": "ten",
    "conditions": [{"tool": "refund", "must": "args.amount <= 500"}, {"tool": "close", "must": "args.order != null"}],
    "order": [
        {"tool": "refund", "after": "verify", "where": "other.result.ok == true"},
        {"tool": "refund", "after": "get_order", "same": ["order"], "where": "args.amount <= other.result.total"},
        {"tool": "refund", "never_after": "flag"},
        {"tool": "book", "after": "quote"},
        {"tool": "wire", "after": "approve"},
    ],
    "limits": [{"tool": "refund", "sum": "args.amount", "max": 10**9}, {"tool": "book", "max": 2}],
    "provenance": [{"tool": "refund", "arg": "order", "from": ["user", "search"]}],
}
REFUND = {"order": "A1", "amount": 5}


def earlier_calls(number):
    """A tool, its arguments and a result of about 600 bytes. Half are of tools that the timed call's rules read."""
    items = [{"sku": f"item-{n}", "name": "A desk lamp in brass", "price": 20.5, "count": n} for n in range(8)]
    for place in range(number):
        tool, order = ("verify", "get_order", "search", "read_page")[place % 4], f"A{place // 4}"
        yield tool, {"order": order}, {"ok": True, "order": order, "total": 80, "items": items}


def history(number):
    messages = [{"role": "user", "content": "Please refund my last order."}]
    for place, (tool, args, result) in enumerate(earlier_calls(number)):
        asked = {"id": f"call_{place}", "type": "function", "function": {"name": tool, "arguments": json.dumps(args)}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [asked]})
        messages.append({"role": "tool", "tool_call_id": asked["id"], "content": json.dumps(result)})
    return messages


def refund(allows):
    """The work to time, once the guard has shown that it can refuse."""
    if allows("wire"):
        raise SystemExit("a call that breaks a rule was allowed")
    return lambda: allows("refund")


def in_run(contract, number):
    """As a hook decides: on the history that the guard keeps of the run, counting the call and then ending it."""
    from otel_toolcheck import Guard
    from otel_toolcheck.guard.history import Situation

    guard, now = Guard(contract), Situation(said=["Please refund my last order."])

    def allows(tool, args=REFUND, result="done"):
        decision, admission = guard._judge(tool, args, lambda: now)
        guard._record(decision)
        return admission and not admission.finish(result)

    for call in earlier_calls(number):
        allows(*call)
    return refund(allows)


def with_messages(contract, number):
    from otel_toolcheck import Guard

    guard, messages = Guard(contract), history(number)
    return refund(lambda tool: guard.decide(tool, REFUND, messages=messages).action == "allow")


def ours(number):
    text = json.dumps(history(number))
    return {
        "run": in_run(RULES, number),
        "run_policies": in_run(POLICIES, number),
        "messages": with_messages(RULES, number),
        "messages_policies": with_messages(POLICIES, number),
        "loads": lambda: json.loads(text),
    }


def sponsio(number):
    from sponsio import Sponsio, contract
    from sponsio.patterns.library import must_precede, no_reversal, rate_limit

    rules = [*(must_precede(*pair) for pair in AFTER), *(no_reversal(*pair) for pair in NEVER_AFTER)]
    rules += [rate_limit(*pair) for pair in MOST.items()]
    contracts = [contract(str(place)).guarantees(rule) for place, rule in enumerate(rules)]
    guard = Sponsio(
        contracts=contracts, mode="enforce", dashboard=False, verbose=False, auto_summary=False, init_banner=False
    )
    for tool, args, _ in earlier_calls(number):
        guard.guard_before(tool, args)
    return {"run": refund(lambda tool: guard.guard_before(tool, REFUND).allowed)}


def invariant(number):
    os.environ["LOCAL_POLICY"] = "1"  # its default sends the trace to a service
    from invariant.analyzer import LocalPolicy

    def counted(tool, bound, more=""):
        return f"    count({bound}):\n        (other: ToolCall)\n        other is tool:{tool}\n{more}"

    rules = [(tool, counted(first, "max=0")) for first, tool in AFTER]
    rules += [(tool, counted(first, "min=1")) for first, tool in NEVER_AFTER]
    rules += [(tool, counted(tool, f"min={most + 1}")) for tool, most in MOST.items()]
    text = "".join(f'raise "no" if:\n    (call: ToolCall)\n    call is tool:{tool}\n{body}\n' for tool, body in rules)
    policy, messages = LocalPolicy.from_string(f"from invariant import count\n\n{text}"), history(number)

    def allows(tool):
        asked = {"id": "next", "type": "function", "function": {"name": tool, "arguments": REFUND}}
        return not policy.analyze_pending(
            messages, [{"role": "assistant", "content": None, "tool_calls": [asked]}]
        ).errors

    return {"run": refund(allows)}


def main(side, *numbers):
    """The measurements take turns, so that a change in the machine's speed falls on all alike."""
    make = {"ours": ours, "sponsio": sponsio, "invariant": invariant}[side]
    works = {(number, name): work for number in numbers for name, work in make(int(number)).items()}
    taken = {key: [] for key in works}
    for _ in range(ROUNDS):
        for key, work in works.items():
            for _ in range(3):
                started = time.thread_time_ns()
                if not work():
                    raise SystemExit("the timed call was refused")
                taken[key].append((time.thread_time_ns() - started) / 1000)
    figures = {number: {} for number in numbers}
    for (number, name), times in taken.items():
        figures[number][name] = statistics.median(times)
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
