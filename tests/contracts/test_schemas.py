"""JSON Schema stays offline and bounded, and does not guess at hidden values."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from otel_toolcheck import ToolcheckError
from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.names import CUT, MASKED
from otel_toolcheck.rules.schemas import SchemaChecker
from tests.contracts.support import judged
from tests.traces import Call, agent_run

DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def verdict(checker, value):
    answer = checker.check(json.dumps(value), "it", partial=True)
    return answer.verdict if answer else "pass"


@pytest.mark.parametrize(
    ("schema", "value", "wanted"),
    [
        ({"properties": {"n": {"type": "integer"}}}, {"n": MASKED}, "unknown"),
        ({"properties": {"n": {"type": "integer"}}}, {"n": 1, "key": MASKED}, "pass"),
        ({"properties": {"n": {"type": "integer"}, "key": {"minLength": 99}}}, {"n": "1", "key": MASKED}, "fail"),
        ({"required": ["key"]}, {"key": MASKED}, "pass"),
        ({"required": ["n"]}, {CUT: CUT}, "unknown"),
        ({"required": ["n"]}, {"n": 1, CUT: CUT}, "pass"),
        ({"type": "string"}, f"long{CUT}", "pass"),
        ({"type": "integer"}, f"long{CUT}", "fail"),
        ({"maxLength": 100}, f"long{CUT}", "unknown"),
        ({"items": {"type": "integer"}}, [1, CUT], "unknown"),
        ({"items": {"type": "integer"}}, ["1", CUT], "fail"),
        ({"not": {"properties": {"n": {"const": 1}}}}, {"n": MASKED}, "unknown"),
        ({"additionalProperties": False}, {"a": 1, CUT: CUT}, "unknown"),
        ({"additionalProperties": False, "patternProperties": {"^x": {"maximum": 1}}}, {"xa": 1}, "pass"),
        ({"additionalProperties": False, "patternProperties": {"^x": {"maximum": 1}}}, {"xa": 2}, "fail"),
        ({"additionalProperties": False, "patternProperties": {"^x": {"maximum": 1}}}, {"y": 1}, "fail"),
        ({"$schema": DRAFT_7, "items": [{"type": "string"}]}, [1], "fail"),
        ({"pattern": "^(a+)+$"}, "a" * 100 + "!", "fail"),
        ({"pattern": "^(?!a)"}, "a", "unknown"),
        ({"$ref": "#"}, 1, "unknown"),
        ({"type": "dict"}, {}, "unknown"),
        ("nonsense", {}, "unknown"),
        (False, {}, "fail"),
    ],
)
def test_verdict(schema, value, wanted):
    assert verdict(SchemaChecker(json.dumps(schema)), value) == wanted


def test_a_value_is_not_passed_for_looking_like_one_that_passed():
    properties = {"n": {"type": "integer"}, "tier": {"enum": [1, "pro"]}}
    checker = SchemaChecker(json.dumps({"properties": properties, "required": ["n"]}))
    values = [{"n": 1}, {"n": True}, {"n": 1.0}, {"n": 1.5}, {"m": 1}, {"n": 1, "tier": "pro"}, {"n": 1, "tier": "x"}]
    assert [verdict(checker, value) for value in values] == ["pass", "fail", "pass", "fail", "fail", "pass", "fail"]


def test_references_that_double_are_given_up(monkeypatch):
    monkeypatch.setattr("otel_toolcheck.rules.schemas._MAX_KEYWORDS", 2000)
    levels = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": {}}
    assert verdict(SchemaChecker(json.dumps({"$defs": levels, "$ref": "#/$defs/0"})), 1) == "unknown"


def test_a_remote_reference_is_never_fetched(store):
    fetched = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            fetched.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        schema = {"properties": {"n": {"$ref": f"http://127.0.0.1:{server.server_port}/n.json"}}}
        try:
            with pytest.raises(ToolcheckError, match="nothing is fetched"):
                load_contracts({"name": "c", "args": {"a": schema}})
            run = agent_run(Call("a", {"n": 1}), offered=[{"name": "a", "parameters": schema}])
            assert [result.verdict for result in judged(store(run), health=True)] == ["pass"]
            assert verdict(SchemaChecker(json.dumps(schema)), {"n": 1}) == "unknown"
        finally:
            server.shutdown()
    assert fetched == []
