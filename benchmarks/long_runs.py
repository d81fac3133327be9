"""Print long runs of a coding agent as OTLP JSON lines, one line a turn.

Each model span replays the whole history and 60 tool definitions, as real instrumentors do, and each turn adds 2 KB.
The text is cut from Python's own library, so it compresses better than users' text. A run's last tool is `submit`.
"""

import argparse
import functools
import itertools
import json
import random
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.trajectories import START_NS

Message = dict[str, Any]
Attributes = dict[str, str]

_ROOT_ID = f"{1:016x}"
_RESOURCE = {"attributes": [{"key": "service.name", "value": {"stringValue": "coder"}}]}
_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}, "n": {"type": "integer"}}}
_MODEL = "gpt-4o"


class _Turn(NamedTuple):
    tools: list[dict[str, Any]]
    history: list[Message]
    reply: Message
    name: str
    call_id: str
    args: str
    result: str


@functools.cache
def _library() -> str:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:120]
    return "".join(file.read_text("ascii", "ignore") for file in files)


def _text(rng: random.Random, size: int) -> str:
    start = rng.randrange(len(_library()) - size)
    return _library()[start : start + size]


def _genai(turn: _Turn) -> tuple[Attributes, Attributes, Attributes]:
    """The attributes of the turn's model span, of its tool span, and of the run's agent span."""

    def with_parts(message: Message) -> Message:
        if message["role"] == "tool":
            parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
        else:
            calls = message.get("tool_calls", ())
            parts = [{"type": "tool_call", "id": call["id"], **call["function"]} for call in calls]
        return {"role": message["role"], "parts": parts or [{"type": "text", "content": message["content"]}]}

    model = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": _MODEL,
        "gen_ai.tool.definitions": json.dumps(turn.tools),
        "gen_ai.input.messages": json.dumps([with_parts(message) for message in turn.history]),
        "gen_ai.output.messages": json.dumps([with_parts(turn.reply)]),
    }
    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": turn.name,
        "gen_ai.tool.call.id": turn.call_id,
        "gen_ai.tool.call.arguments": turn.args,
        "gen_ai.tool.call.result": turn.result,
    }
    return model, tool, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "coder"}


def _flattened(messages: list[Message], message_key: str, call_key: str, function_key: str) -> Attributes:
    """`message_key` has a place for a message's index. The other two keys follow it."""
    found = {}
    for index, message in enumerate(messages):
        prefix = message_key.format(index)
        found |= {f"{prefix}{key}": message[key] for key in ("role", "content", "tool_call_id") if key in message}
        for call in message.get("tool_calls", ()):
            found[f"{prefix}{call_key}id"] = call["id"]
            found |= {f"{prefix}{call_key}{function_key}{key}": value for key, value in call["function"].items()}
    return found


def _openinference(turn: _Turn) -> tuple[Attributes, Attributes, Attributes]:
    call_keys = ("tool_calls.0.tool_call.", "function.")
    schemas = (json.dumps({"type": "function", "function": tool}) for tool in turn.tools)
    model = {
        "openinference.span.kind": "LLM",
        "llm.model_name": _MODEL,
        "input.value": json.dumps({"messages": turn.history, "tools": turn.tools}),
        **{f"llm.tools.{index}.tool.json_schema": schema for index, schema in enumerate(schemas)},
        **_flattened(turn.history, "llm.input_messages.{}.message.", *call_keys),
        **_flattened([turn.reply], "llm.output_messages.{}.message.", *call_keys),
    }
    tool = {
        "openinference.span.kind": "TOOL",
        "tool.name": turn.name,
        "input.value": turn.args,
        "output.value": turn.result,
    }
    return model, tool, {"openinference.span.kind": "AGENT", "agent.name": "coder"}


def _openllmetry(turn: _Turn) -> tuple[Attributes, Attributes, Attributes]:
    model = {"llm.request.type": "chat", "gen_ai.request.model": _MODEL}
    for index, offered in enumerate(turn.tools):
        described = {"name": offered["name"], "description": offered["description"], "parameters": json.dumps(_SCHEMA)}
        model |= {f"llm.request.functions.{index}.{key}": value for key, value in described.items()}
    model |= _flattened(turn.history, "gen_ai.prompt.{}.", "tool_calls.0.", "")
    model |= _flattened([turn.reply], "gen_ai.completion.{}.", "tool_calls.0.", "")
    tool = {
        "traceloop.span.kind": "tool",
        "traceloop.entity.name": turn.name,
        "traceloop.entity.input": turn.args,
        "traceloop.entity.output": turn.result,
    }
    return model, tool, {"traceloop.span.kind": "agent", "traceloop.entity.name": "coder"}


DIALECTS = {"genai": _genai, "openinference": _openinference, "openllmetry": _openllmetry}


def run(dialect: str, seed: int, turns: int) -> Iterator[str]:
    """One run's lines. Each has a model span and a tool span, but the last has the agent span for the tool's."""
    rng, clock = random.Random(seed), itertools.count(START_NS + seed * 10**6, 10**8)
    trace_id, span_ids, start = rng.randbytes(16).hex(), (f"{n:016x}" for n in itertools.count(2)), next(clock)
    tools = [
        {"type": "function", "name": name, "description": _text(random.Random(name), 300), "parameters": _SCHEMA}
        for name in ["submit", *(f"tool_{number}" for number in range(59))]
    ]
    history: list[Message] = [
        {"role": "system", "content": _text(random.Random(0), 4000)},
        {"role": "user", "content": "Fix this: " + _text(rng, 200)},
    ]

    def span(name: str, attributes: Attributes) -> dict[str, Any]:
        return {
            "traceId": trace_id,
            "spanId": next(span_ids),
            "parentSpanId": _ROOT_ID,
            "name": name,
            "startTimeUnixNano": str(next(clock)),
            "endTimeUnixNano": str(next(clock)),
            "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
        }

    as_root = {"spanId": _ROOT_ID, "parentSpanId": "", "startTimeUnixNano": str(start)}
    for number in range(turns):
        name = "submit" if number == turns - 2 else f"tool_{rng.randrange(8)}"
        call_id, result = f"call_{rng.getrandbits(64):x}", _text(rng, 2000)
        args, last = json.dumps({"path": f"src/f{number}.py", "n": number}), number == turns - 1
        call = {"id": call_id, "function": {"name": name, "arguments": args}}
        reply: Message = {"role": "assistant", **({"content": "Done."} if last else {"tool_calls": [call]})}
        model, tool, agent = DIALECTS[dialect](_Turn(tools, history, reply, name, call_id, args, result))
        spans = [span(f"chat {_MODEL}", model), span("coder", agent) | as_root if last else span(name, tool)]
        history += [reply, {"role": "tool", "tool_call_id": call_id, "content": result}]
        yield json.dumps({"resourceSpans": [{"resource": _RESOURCE, "scopeSpans": [{"spans": spans}]}]}) + "\n"


def lines(dialect: str, runs: int, turns: int, together: bool = False) -> Iterator[str]:
    """The runs one after another or, with `together`, taking turns as live agents do."""
    each = [run(dialect, seed, turns) for seed in range(runs)]
    return itertools.chain.from_iterable(zip(*each, strict=True) if together else each)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.long_runs", description=__doc__)
    parser.add_argument("dialect", choices=DIALECTS)
    parser.add_argument("runs", type=int)
    parser.add_argument("turns", type=int)
    parser.add_argument("--together", action="store_true", help="the runs take turns, as live agents do")
    sys.stdout.writelines(lines(**vars(parser.parse_args())))
