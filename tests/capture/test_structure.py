"""What keeps capture's code easy to follow and to extend."""

import ast
import json
from pathlib import Path

from otel_toolcheck import capture
from otel_toolcheck.capture import state
from otel_toolcheck.capture.apis.chat import Chat
from otel_toolcheck.capture.bodies import Body
from otel_toolcheck.capture.model_calls import ModelCall


def changes_to_a_run(source):
    """The lines that assign to a field of `run` or `x.run`, or call a mutating method of such a field."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            owner = node.value
            if isinstance(node.ctx, ast.Load):
                if node.attr not in ("append", "extend", "remove", "pop", "clear") or not hasattr(owner, "value"):
                    continue
                owner = owner.value
            if getattr(owner, "id", getattr(owner, "attr", "")) == "run":
                yield node.lineno


def test_only_its_own_methods_change_a_run():
    assert sorted(changes_to_a_run("run.a += 1\nself.run.b.append(1)\nrun.abandon()\nself.run = run")) == [1, 2]
    files = Path(capture.__file__).parent.rglob("*.py")
    assert [(file.name, line) for file in files for line in changes_to_a_run(file.read_text())] == []


def test_any_transport_can_hand_over_a_reply_as_bytes(spans):
    request = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    call = ModelCall(state.session, Chat(), request, {"gen_ai.provider.name": "openai"}, streamed=True)
    body = Body(call, "text/event-stream")
    call.watch(body)
    event = {"id": "reply-1", "choices": [{"index": 0, "delta": {"content": "Hello"}, "finish_reason": "stop"}]}
    for byte in f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n".encode():
        body.add(bytes([byte]))
    assert spans == []
    body.end()
    assert [span.name for span in spans] == ["chat m", "invoke_agent"]
    assert spans[0].attributes["gen_ai.response.id"] == "reply-1"
    assert spans[0].attributes["gen_ai.response.finish_reasons"] == ["stop"]
