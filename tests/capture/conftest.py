import json

import pytest

import otel_toolcheck as toolcheck
from otel_toolcheck.capture import logs
from otel_toolcheck.capture.api import recording
from otel_toolcheck.store import access, landing, model


class Spans(list):
    def of(self, kind):
        return [span for span in self if span.attributes.get("toolcheck.kind") == kind]

    def parts(self, side="output", call=0):
        messages = json.loads(self.of("llm_call")[call].attributes[f"gen_ai.{side}.messages"])
        return [part for message in messages for part in message["parts"]]

    def requests(self, call=0):
        parts = self.parts(call=call)
        return [(p.get("id"), p["name"], p.get("arguments")) for p in parts if p["type"].endswith("tool_call")]

    def values(self, attribute, kind="tool_use"):
        return [span.attributes.get(attribute) for span in self.of(kind)]

    def shapes(self):
        """For each run: its model calls and the names of its tool calls. Its counts must agree with them."""
        shapes = []
        for run in self.of("run"):
            if "toolcheck.llm_calls" in run.attributes:
                own = Spans(span for span in self if span.trace_id == run.trace_id)
                counts = run.attributes["toolcheck.llm_calls"], run.attributes["toolcheck.tool_calls"]
                assert counts == (len(own.of("llm_call")), len(own.of("tool_use")))
                shapes.append((counts[0], own.values("gen_ai.tool.name")))
        return shapes


@pytest.fixture
def spans():
    """What capture records during the test, at the default level."""
    found = Spans()
    with recording(found.extend, capture="args"):
        yield found


@pytest.fixture(autouse=True)
def _leave_nothing_behind():
    yield
    toolcheck.uninstrument()
    logs._reported.clear()


@pytest.fixture(scope="session")
def _memory_store():
    with access.in_memory() as connection:
        yield connection


@pytest.fixture
def landed(_memory_store):
    """Rebuild runs from spans as a store does, and query them."""

    def query(spans, sql="SELECT complete, llm_calls, requested, executed FROM runs ORDER BY start_time"):
        model.clear(_memory_store)
        landing.add(_memory_store, list(spans), [])
        return _memory_store.execute(sql).fetchall()

    return query
