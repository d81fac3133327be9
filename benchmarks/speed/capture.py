"""The CPU that capture adds to an OpenAI call, beside other instrumentors."""

import json
import random
import resource
import statistics
import sys
from collections import Counter
from pathlib import Path

from benchmarks.speed import inputs, peers, stores
from benchmarks.speed.bench import Bench, Figures, expect, say
from benchmarks.speed.processes import Command, driver, run
from otel_toolcheck.store.inbox import Inbox

# Each side's environment, and whether its spans must hold the reply's tool request.
_PEERS = {
    "bare": ("official", False),
    "official": ("official", False),
    "official-encoded": ("official", False),
    "official-content": ("official", True),
    "openinference": ("openinference", True),
}
_CASES = 1600
_TOOLS = 5
_LONG_RUN_TOOLS = 150
_EARLIER_CALLS = 4  # with their results, the system prompt and the question: ten messages
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
_LAND = "import sys; from otel_toolcheck.store.lander import child_main; child_main(sys.argv[1])"


def measure(bench: Bench) -> Figures:
    cases = bench.cached("openai-calls.json", lambda path: _write_cases(bench, path))
    arguments = (cases, bench.scale.capture_rounds, bench.scale.plain_calls, bench.scale.streamed_calls)
    found: dict[str, list[Figures]] = {side: [] for side in ("ours", *_PEERS)}
    # In turns, as the machine's speed drifts. The two sides that the targets compare get more of them.
    for side in [*found, "ours", "official", "ours", "official"] * bench.scale.repeats:
        say(f"capture: {side}")
        found[side].append(_ours(bench, arguments) if side == "ours" else _peer(side, arguments))
    figures = {
        side: {kind: _pooled([each[kind] for each in turns]) for kind in ("plain", "streamed")}
        for side, turns in found.items()
    }
    figures["ours"]["landing_us"] = statistics.median(each["landing_us"] for each in found["ours"])
    figures["ours"]["long_run"] = _long_run(bench)
    return figures


def _long_run(bench: Bench) -> Figures:
    say("capture: a long run")
    turns = 5 * bench.scale.plain_calls
    with bench.scratch() as folder:
        db = folder / "capture.duckdb"
        added = run(sys.executable, driver("long_run"), turns, _LONG_RUN_TOOLS, db).json()["added_us"]
        written = sum(file.size for file in Inbox(db).files())
        run(sys.executable, "-c", _LAND, db)
        expect("complete long runs", stores.count(db, "runs WHERE complete AND input IS NOT NULL"), 1)
        expect("its calls with a result", stores.count(db, "tool_calls WHERE result IS NOT NULL"), turns - 1)
        expect("its requests for offered tools", stores.count(db, "tool_requests WHERE offered"), turns - 1)
    tenth = turns // 10
    return {
        "turns": turns,
        "early_us": statistics.median(added[1 : tenth + 1]),
        "late_us": statistics.median(added[-tenth:]),
        "inbox_bytes": written,
    }


def _pooled(turns: list[list[float]]) -> Figures:
    rounds = [added for turn in turns for added in turn]
    return {"added_us": statistics.median(rounds), "quartiles_us": statistics.quantiles(rounds)[::2]}


def _ours(bench: Bench, arguments: Command) -> Figures:
    with bench.scratch() as folder:
        db = folder / "capture.duckdb"
        found = run(sys.executable, driver("openai_calls"), "ours", *arguments, db).json()
        before = _children_cpu()
        run(sys.executable, "-c", _LAND, db)
        found["landing_us"] = (_children_cpu() - before) / found["calls"] * 1e6
        whole = "tool_requests WHERE args_state = 'whole' AND call_id LIKE 'call_reply%'"
        expect("our tool requests with whole arguments", stores.count(db, whole), found["calls"])
    return found


def _peer(side: str, arguments: Command) -> Figures:
    peer, content = _PEERS[side]
    variables = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY" if content else "NO_CONTENT"}
    found = run(peers.program(peer), driver("openai_calls"), side, *arguments, "-", variables=variables).json()
    expect(f"spans of {side}", found["spans"], found["calls"])
    expect(f"tool requests of {side}", found["with_request"], found["calls"] if content else 0)
    return found


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _write_cases(bench: Bench, path: Path) -> None:
    rng = random.Random(4)
    prose = inputs.Prose(bench, rng)
    calls = [
        call
        for published in bench.published
        for call in inputs.calls_of(published)
        if published["suite"] == "workspace" and isinstance(call["args"], dict) and call["args"] and not call["error"]
    ]
    names = [name for name, _ in Counter(call["name"] for call in calls).most_common(_TOOLS)]
    calls = [call for call in calls if call["name"] in names and len(json.dumps(call["args"])) < 500]
    long_enough_to_stream = [call for call in calls if len(json.dumps(call["args"])) >= 50]

    def definition(name: str) -> dict:
        keys = {key: value for call in calls if call["name"] == name for key, value in call["args"].items()}
        typed = {
            key: {"type": _TYPES.get(type(value), "string"), "description": prose(40)} for key, value in keys.items()
        }
        parameters = {"type": "object", "properties": typed}
        return {"type": "function", "function": {"name": name, "description": prose(100), "parameters": parameters}}

    def request(call: dict, prefix: str) -> dict:
        function = {"name": call["name"], "arguments": json.dumps(call["args"])}
        return {"id": prefix + rng.randbytes(8).hex(), "type": "function", "function": function}

    system = {"role": "system", "content": prose(500)}
    cases = []
    for _ in range(_CASES):
        messages = [system, {"role": "user", "content": prose(200)}]
        for call in rng.choices(calls, k=_EARLIER_CALLS):
            earlier = request(call, "call_")
            messages.append({"role": "assistant", "content": None, "tool_calls": [earlier]})
            messages.append({"role": "tool", "tool_call_id": earlier["id"], "content": prose(200)})
        cases.append({"messages": messages, "reply": request(rng.choice(long_enough_to_stream), "call_reply")})
    path.write_text(json.dumps({"tools": [definition(name) for name in names], "cases": cases}))
