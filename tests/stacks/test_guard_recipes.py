"""The recipes of docs/guard-frameworks.md, on the real frameworks."""

import json
import re
from pathlib import Path

import pytest

from tests.capture.wire import BOOK, QUOTE
from tests.stacks import model_server

pytestmark = pytest.mark.stacks

PAGE = (Path(__file__).parents[2] / "docs" / "guard-frameworks.md").read_text(encoding="utf-8")
RECIPES = dict(zip(("adk", "strands", "claude"), re.findall(r"```python\n(.*?)```", PAGE, re.S)[-3:], strict=True))
STEPS = [BOOK, QUOTE, ("call_3", *BOOK[1:]), ("call_4", *BOOK[1:])]


@pytest.mark.parametrize("framework", RECIPES)
def test_blocked_corrected_approved_and_then_limited(execute, monkeypatch, framework):
    sent = {}

    def turn_for(body):
        text = json.dumps(body)
        sent[answered := len(model_server.RESULT.findall(text))] = text
        prefix = "mcp__rooms__" if framework == "claude" else ""
        return [(id, prefix + name, arguments) for id, name, arguments in STEPS[answered : answered + 1]] or "Done"

    monkeypatch.setattr(model_server, "turn_for", turn_for)
    ended = execute("guarded.py", "stacks", framework, RECIPES[framework])
    assert re.findall(r"^step (\w+)", ended.stdout, re.M) == ["quoted", "approved", "booked"], ended.stderr
    assert re.search("Error: refused by policy: .*needs an earlier, successful call", sent[1])
    assert "at most 1" in sent[4]
