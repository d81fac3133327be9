import json
import re

import pytest

from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.losses import Losses
from tests.model.test_recordings import FOLDER
from tests.traces import Trace, agent_run

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
MENDS = {
    "official-openai-nocontent": ("opentelemetry.instrumentation.genai.openai", "calls", "sequence", CONTENT),
    "google-adk-nocontent": ("gcp.vertex.agent", "requests", "request_mismatch", CONTENT),
    "pydantic-ai-nocontent": ("pydantic-ai", "arguments", "args", "InstrumentationSettings(include_content=True)"),
    "anthropic-native-toolrunner-nocontent": (
        "com.anthropic.sdk.python",
        "results",
        "results",
        "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content",
    ),
    "strands": ("strands.telemetry.tracer", "functions", "bindings", "decorate the tools with @toolcheck.tool"),
}


@pytest.fixture
def examined(cli):
    cli("import", *(FOLDER / f"{name}.jsonl.gz" for name in (*MENDS, "openllmetry-0.40-openai-long")))
    return json.loads(cli("doctor", "--format", "json").stdout)


def test_each_gap_names_its_rules_and_the_emitters_own_setting(cli, examined):
    setups = {setup["emitters"][0]: setup for setup in examined["setups"]}
    for scope, what, rule, setting in MENDS.values():
        (gap,) = (gap for gap in setups[scope]["gaps"] if gap["what"] == what)
        assert (rule in gap["rules"], gap["setting"]) == (True, setting)
    assert {"requests", "calls", "arguments", "results"} <= set(setups["strands.telemetry.tracer"]["records"])
    printed = cli("doctor").stdout
    assert f"mend: {CONTENT}" in printed
    assert (
        "incomplete, 1 run: attributes were dropped from its spans (raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT)" in printed
    )


def test_traces_that_lost_spans_are_counted_also_with_no_run_left(cli, db):
    cut, gone, losses = agent_run("a"), agent_run("a", service="other"), Losses()
    losses.add([cut.pop(), *gone])
    Inbox(db).add(losses.batches()[0] + cut + agent_run("a", service="whole"))
    assert json.loads(cli("doctor", "--format", "json").stdout)["lost"] == {"traces": 2, "without_runs": 1}
    assert "2 traces lost spans" in cli("doctor").stdout
    assert "1 of them left no run to judge" in cli("check", "--service", "other").stdout
    for selection, notes in (("--service", "shop"), 1), (("--service", "whole"), 0), (("--until", "2001-01-01"), 0):
        assert len(json.loads(cli("check", *selection, "--format", "json").stdout)["notes"]) == notes


def test_spans_that_give_no_run_are_named_with_what_they_need(cli, tmp_path):
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "think"}
    span["attributes"] = [{"key": "gen_ai.operation.name", "value": {"stringValue": "ponder"}}]
    resource = {"attributes": [{"key": "telemetry.sdk.language", "value": {"stringValue": "go"}}]}
    scopes = [{"scope": {"name": "acme"}, "spans": [span]}]
    (tmp_path / "t.json").write_text(json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": scopes}]}))
    assert "Spans from acme gave no run" in cli("import", tmp_path / "t.json").stderr
    assert "no run" not in cli("import", FOLDER / "strands.jsonl.gz").stderr
    [found] = json.loads(cli("doctor", "--format", "json").stdout)["without_runs"]
    assert "instrument()" not in found.pop("needs")
    assert found == {"scope": "acme", "spans": 1, "language": "go", "operations": ["ponder"]}
    assert "acme: 1 span; gen_ai.operation.name is ponder" in cli("doctor").stdout


def test_remedies_outside_python_name_no_python(cli, db, tmp_path):
    for language in ("java", "python"):
        trace = Trace(language, resource={"telemetry.sdk.language": language})
        trace.chat(trace.agent(), None)
        Inbox(db).add(trace.spans)
    java, python = json.loads(cli("doctor", "--format", "json").stdout)["setups"]
    assert [bool(re.search(r"toolcheck\.", str(setup["gaps"]))) for setup in (java, python)] == [False, True]
    (tmp_path / "c.yaml").write_text("contracts: [{name: c, required: [a]}]")
    printed = [cli("check", tmp_path / "c.yaml", "--service", name).stdout for name in ("java", "python")]
    assert ["@toolcheck.tool" in text for text in printed] == [False, True]
