"""The dialect and the file format that docs/development.md shows work as it says."""

import pytest

from otel_toolcheck.dialects import Reader, reader
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.sources import formats
from tests.otlp.samples import TRACE, as_json, read
from tests.test_docs import blocks


def documented(name):
    (code,) = (block for block in blocks("docs/development.md", "python") if f"\n{name} = " in block)
    module = {"__name__": __name__}
    exec(code, module)
    return module[name]


@pytest.fixture
def acme_dialect(monkeypatch):
    monkeypatch.setattr(reader, "DIALECTS", (documented("DIALECT"), *reader.DIALECTS))
    yield
    reader._known_shape.cache_clear()


def test_the_dialect(acme_dialect):
    reply = '[{"type": "tool_use", "id": "c1", "name": "search", "input": {"q": 1}}]'
    steps = [
        {"acme.step": "model", "acme.reply": reply},
        {"acme.step": "tool", "acme.tool": "search", "acme.arguments": '{"q": 1}'},
    ]
    model, tool = Reader().read_all(Span(TRACE, "a" * 16, attributes=step) for step in steps)
    assert (model.kind, [(r.name, r.args) for r in model.requests]) == ("llm", [("search", '{"q":1}')])
    assert (tool.kind, tool.name, tool.args) == ("tool", "search", '{"q":1}')


def test_the_file_format(monkeypatch):
    monkeypatch.setattr(formats, "FORMATS", (*formats.FORMATS, documented("FORMAT")))
    call = {"acme_trace": TRACE, "id": "a" * 16, "tool": "search", "time_ns": 5}
    (span,), _, problems = read(as_json(call) + b"\n" + as_json(call | {"id": "x"}))
    assert (span.trace_id, span.start_ns, span.attributes["gen_ai.tool.name"]) == (TRACE, 5, "search")
    assert [problem[:4] for problem in problems] == ["f:2:"]
