"""Hand-made traces in the GenAI conventions."""

import itertools
import json
from dataclasses import dataclass, field

from otel_toolcheck.otlp.records import Span

MS = 10**6
START_NS = 1_788_220_800 * 10**9  # 2026-09-01T00:00:00Z
_ids = itertools.count(1)


@dataclass
class Call:
    """A request and its execution. `attributes` go on the tool span; `traced=False` leaves that span out."""

    name: str
    args: dict = field(default_factory=dict)
    result: object = "ok"
    error: bool = False
    traced: bool = True
    answered: bool = True
    attributes: dict = field(default_factory=dict)
    id: str = field(default_factory=lambda: f"call_{next(_ids)}")


class Trace:
    """Builds spans one by one, each starting a little after the last."""

    def __init__(self, service="shop", start_ns=START_NS, resource=None):
        self.trace_id = f"{next(_ids) * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}"
        self.resource = {"service.name": service, **(resource or {})}
        self.clock = start_ns
        self.spans = []

    def span(self, name, attributes=None, parent=None, scope="tests", **fields):
        self.clock += 10 * MS
        fields = {"start_ns": self.clock, "end_ns": self.clock + 5 * MS, **fields}
        span = Span(
            self.trace_id,
            f"{next(_ids):016x}",
            parent.span_id if parent else None,
            name,
            attributes={key: value for key, value in (attributes or {}).items() if value is not None},
            resource=self.resource,
            scope_name=scope,
            **fields,
        )
        self.spans.append(span)
        by_id = {other.span_id: other for other in self.spans}
        while parent:
            parent.end_ns = max(parent.end_ns, span.end_ns + 1)
            parent = by_id.get(parent.parent_span_id)
        return span

    def agent(self, name="desk", parent=None, attributes=None, **fields):
        own = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        return self.span(f"invoke_agent {name}", own | (attributes or {}), parent, **fields)

    def chat(self, parent, calls=(), history=None, text="done", attributes=None, **fields):
        """A model call that asks for `calls`, or answers `text`. With calls=None its output is not recorded."""
        own = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.usage.input_tokens": 100,
            "gen_ai.usage.output_tokens": 20,
            "gen_ai.input.messages": None if history is None else json.dumps(history),
            "gen_ai.output.messages": None if calls is None else json.dumps([reply(calls, text)]),
        }
        return self.span("chat gpt-4o", own | (attributes or {}), parent, **fields)

    def tool(self, parent, call, **fields):
        own = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.call.arguments": json.dumps(call.args),
            "gen_ai.tool.call.result": json.dumps(call.result),
        }
        return self.span(
            f"execute_tool {call.name}", own | call.attributes, parent, status_code=2 * call.error, **fields
        )

    def loop(self, parent, *turns, question="hello", answer="done", offered=None, attributes=None):
        """A whole tool loop. A turn is a tool name, a Call, or a list of those for parallel calls."""
        attributes = dict(attributes or {})
        if offered is not None:
            tools = [{"name": tool} if isinstance(tool, str) else tool for tool in offered]
            attributes["gen_ai.tool.definitions"] = json.dumps(tools)
        history = [user(question)]
        for turn in turns:
            calls = [Call(c) if isinstance(c, str) else c for c in (turn if isinstance(turn, list) else [turn])]
            self.chat(parent, calls, history, attributes=attributes)
            for call in calls:
                if call.traced:
                    self.tool(parent, call)
            history += [reply(calls), *(result(call) for call in calls if call.answered)]
        self.chat(parent, [], history, answer, attributes)
        return self.spans


def user(text):
    return {"role": "user", "parts": [{"type": "text", "content": text}]}


def reply(calls=(), text="done"):
    parts = [{"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.args} for call in calls]
    return {"role": "assistant", "parts": parts or [{"type": "text", "content": text}]}


def result(call):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call.id, "response": call.result}]}


def agent_run(*turns, service="shop", agent="desk", intent=None, conversation=None, start_ns=START_NS, **loop):
    """The spans of one whole run, the agent span first."""
    trace = Trace(service, start_ns, loop.pop("resource", None))
    root = trace.agent(agent, attributes={"toolcheck.intent": intent, "gen_ai.conversation.id": conversation})
    return trace.loop(root, *turns, **loop)
