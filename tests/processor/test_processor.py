"""ToolCheckProcessor, on a real TracerProvider and under our own capture."""

import json
import logging
import os
import re
import signal
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import openai
import pytest
from opentelemetry import trace
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider

import otel_toolcheck as toolcheck
from otel_toolcheck.capture import foreign
from otel_toolcheck.checking.judging import judge
from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.checking.results import results
from otel_toolcheck.live import holding
from otel_toolcheck.otlp.decode import decode_traces
from otel_toolcheck.otlp.sdk import to_readable
from otel_toolcheck.store.access import in_memory
from tests.capture import wire
from tests.model.test_recordings import lines

ROOT = Path(__file__).parents[2]
BOOKING = {"name": "booking", "sequence": ["get_quote", "book_room"]}
BOTH = BOOKING["sequence"]


class Service:
    """An application with its own tracing, logs and metrics."""

    def __init__(self, *contracts, **options):
        self.verdicts, self.logs, self.metrics = [], InMemoryLogRecordExporter(), InMemoryMetricReader()
        loggers = LoggerProvider(shutdown_on_exit=False)
        loggers.add_log_record_processor(SimpleLogRecordProcessor(self.logs))
        self.processor = toolcheck.ToolCheckProcessor(
            *contracts,
            logger_provider=loggers,
            meter_provider=MeterProvider([self.metrics], shutdown_on_exit=False),
            **{"on_result": self.verdicts.append} | options,
        )
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(self.processor)
        self.span = provider.get_tracer("app").start_as_current_span
        self.start = provider.get_tracer("app").start_span

    def agent(self, labels=None):
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "desk", **(labels or {})}
        return self.span("invoke_agent desk", attributes=attributes)

    def tool(self, name, args=None):
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        with self.span(name, attributes=attributes | {"gen_ai.tool.call.arguments": json.dumps(args or {})}):
            pass

    def run(self, *tools, labels=None):
        with self.agent(labels) as span:
            for name in tools:
                self.tool(name)
        return span.get_span_context()

    def flushed(self, contract="booking", lossless=True):
        """The verdicts since the last call."""
        assert self.processor.force_flush() is lossless
        self.last, self.verdicts[:] = [each for each in self.verdicts if each.contract == contract], []
        return [each.verdict for each in self.last]

    def counted(self, name):
        [scope] = self.metrics.get_metrics_data().resource_metrics[0].scope_metrics
        return [point for metric in scope.metrics if metric.name == name for point in metric.data.data_points]


@pytest.fixture
def service(monkeypatch):
    """Most tests judge in this process, which saves starting Python."""
    made = []

    def make(*contracts, in_child=False, **options):
        if not in_child:
            monkeypatch.setattr("otel_toolcheck.process.can_start_python", lambda: False)
        made.append(Service(*(contracts or [BOOKING]), **options))
        return made[-1]

    yield make
    toolcheck.uninstrument()
    for each in made:
        each.processor.shutdown()


def test_a_verdict_reaches_the_callback_the_event_and_the_counter(service):
    app = service(BOOKING | {"args": {"book_room": {"properties": {"room": {"maxLength": 3}}}}})
    good = app.run(*BOTH)
    with app.span("POST /chat"), app.agent() as bad:
        app.tool("book_room", {"room": "Private"})
    with app.span("GET /health"):
        pass
    assert app.flushed() == ["pass", "fail"]
    failed = app.last[1]
    assert (failed.agent, failed.severity, failed.span_id) == ("desk", "error", f"{bad.context.span_id:016x}")
    assert "expected tool get_quote, got book_room" in failed.findings[1].message
    assert "Private" in failed.findings[0].message

    records = [each.log_record for each in app.logs.get_finished_logs()]
    events = [each for each in records if each.attributes["gen_ai.evaluation.name"] == "booking"]
    assert [(e.event_name, e.trace_id, e.span_id, e.attributes["gen_ai.evaluation.score.value"]) for e in events] == [
        ("gen_ai.evaluation.result", good.trace_id, good.span_id, 1.0),
        ("gen_ai.evaluation.result", bad.context.trace_id, bad.context.span_id, 0.0),
    ]
    explanation = events[1].attributes["gen_ai.evaluation.explanation"]
    assert "expected tool get_quote" in explanation
    assert "Private" not in explanation
    counts = {tuple(point.attributes.values())[:2]: point.value for point in app.counted("toolcheck.verdicts")}
    assert counts == {("booking", "pass"): 1, ("booking", "fail"): 1, ("health", "pass"): 2}


@pytest.mark.slow
def test_judging_needs_no_flush_and_outlives_its_child_process(service):
    threads, heard = set(), threading.Event()
    app = service(in_child=True, on_result=lambda _: (threads.add(threading.current_thread()), heard.set()))
    app.run(*BOTH)
    assert heard.wait(60)
    assert app.processor.force_flush()
    os.kill(app.processor._judge._process.pid, signal.SIGKILL)
    app.run(*BOTH)
    assert app.processor.force_flush()
    assert [point.value for point in app.counted("toolcheck.verdicts")] == [2, 2]
    assert threading.current_thread() not in threads
    process = app.processor._judge._process
    app.processor.shutdown()
    assert process.returncode is not None


@pytest.mark.slow
def test_every_emitters_recordings_get_the_verdicts_that_a_store_gives(service):
    contract = {"name": "booking", "required": ["get_quote"], "max_tool_calls": 2}
    spans = [span for line in lines("*.jsonl.gz") for span in decode_traces(line, "json").spans]
    app = service(contract)
    with app.processor._worker._running:  # so that the replay is taken in whole, as if no time passed
        for span in spans:
            app.processor.on_end(to_readable(span))
    app.processor.shutdown()
    with in_memory(spans) as connection:
        judge(connection, load_contracts(contract))
        expected = Counter((each.run_id, each.contract, each.verdict) for each in results(connection, passes=True))
    assert Counter((each.run_id, each.contract, each.verdict) for each in app.verdicts) == expected
    assert {verdict for _, _, verdict in expected} == {"pass", "fail", "unknown"}


@pytest.mark.slow
def test_under_our_own_capture(service, tmp_path):
    app = service()
    toolcheck.instrument(tmp_path / "traces.duckdb", land=False, processors=[app.processor])
    wire.loop(wire.client(openai.OpenAI, wire.by_turn([wire.QUOTE], [wire.BOOK], "Done")))
    with TracerProvider().get_tracer("app").start_as_current_span("request"):
        for turns in ([wire.BOOK], [wire.QUOTE]):
            with toolcheck.run("desk", intent="book"):
                wire.loop(wire.client(openai.OpenAI, wire.by_turn(turns, "Done")))
            toolcheck.flush()
    assert app.flushed() == ["pass", "fail", "fail"]
    assert [each.intent for each in app.last] == [None, "book", "book"]
    assert len({each.run_id for each in app.last}) == 3


def test_capture_inside_another_emitters_agent_waits_for_that_agent(service, tmp_path):
    app, provider = service(), TracerProvider()
    toolcheck.instrument(tmp_path / "traces.duckdb", land=False, processors=[app.processor])
    foreign.watch(provider)  # as instrument() does for the global provider
    span = provider.get_tracer("framework").start_as_current_span
    with span("request"):
        with span("agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
            for turn in ([wire.QUOTE], [wire.BOOK]):
                wire.loop(wire.client(openai.OpenAI, wire.by_turn(turn, "Done")))
                toolcheck.flush()
                assert app.flushed() == []
        toolcheck.flush()
        assert app.flushed() == ["pass"]


def test_a_run_waits_for_its_open_spans(service):
    app = service()
    with app.agent():
        with app.agent():
            app.tool("get_quote")
        assert app.flushed() == []
        late = app.start("late", attributes={"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "book_room"})
    assert app.flushed() == []
    late.end()
    assert app.flushed() == ["pass"]


@pytest.mark.slow
def test_runs_under_a_span_that_stays_open_are_judged_once_with_its_labels(service):
    app = service(BOOKING | {"when": {"intent": "book"}}, intent_attribute="app.route")
    with app.span("websocket", attributes={"app.route": "book"}):
        app.run(*BOTH)
        assert app.flushed() == ["pass"]
        second = app.run("book_room")
        assert app.flushed() == ["fail"]
        assert app.last[0].run_id == f"{second.trace_id:032x}-{second.span_id:016x}"
    assert app.flushed() == []


def test_an_idle_open_span_is_not_held_against_the_runs_that_come_later(service, monkeypatch):
    monkeypatch.setattr(holding, "MAX_QUIET_SECONDS", 0)
    monkeypatch.setattr(holding, "MAX_BUFFERED_BYTES", 50_000)
    app = service(BOOKING | {"when": {"intent": "book"}}, intent_attribute="app.route")
    with app.span("worker", attributes={"app.route": "book"}):
        for _ in range(100):
            app.start("poll").end()
        assert app.flushed() == []
        assert app.processor._buffer._buffered_bytes <= 50_000
        monkeypatch.setattr(holding, "MAX_QUIET_SECONDS", 900)
        app.run(*BOTH)
        assert app.flushed() == ["pass"]


def test_shutdown_never_passes_an_unfinished_run(service):
    app = service({"name": "booking", "forbidden": ["delete_*"]})
    for tool in ("get_quote", "delete_room"):
        with trace.use_span(app.start("agent", attributes={"gen_ai.operation.name": "invoke_agent"})):
            app.run(tool)
    app.processor.shutdown()
    app.run("get_quote")
    assert app.flushed() == ["unknown", "fail"]


@pytest.mark.parametrize(("limit", "value"), [("MAX_BUFFERED_BYTES", 1), ("MAX_QUIET_SECONDS", 0)])
def test_no_part_of_an_evicted_run_passes(service, monkeypatch, limit, value):
    app = service({"name": "booking", "max_tool_calls": 1})
    with app.agent():
        app.run("get_quote")
        with monkeypatch.context() as patch:
            patch.setattr(holding, limit, value)
            assert set(app.flushed()) == {"unknown"}
        app.tool("book_room")
    app.run("get_quote")
    assert app.flushed() == ["unknown", "pass"]
    assert app.processor._buffer._buffered_bytes == 0


@pytest.mark.parametrize("remembered", [100, 0])
def test_a_run_that_lost_a_span_to_overload_is_unknown(service, monkeypatch, caplog, remembered):
    monkeypatch.setattr(holding, "MAX_REMEMBERED_TRACES", remembered)
    app = service({"name": "booking", "forbidden": ["delete_*"]})
    with app.agent():
        app.tool("get_quote")
        with monkeypatch.context() as patch:
            patch.setattr(holding, "MAX_QUEUED_BYTES", 0)
            app.tool("delete_room")
    assert app.flushed(lossless=False) == ["unknown"]
    assert [point.value for point in app.counted("toolcheck.processor.dropped")] == [1]
    assert "dropped spans" in caplog.text
    app.run("get_quote")
    assert app.flushed() == ["pass"]


def test_a_conversation_can_fail_but_not_pass(service):
    app = service(BOOKING, {"name": "once", "scope": "conversation", "max_calls": {"book_room": 1}})
    for tools in (BOTH, BOTH, ["book_room"] * 2):
        app.run(*tools, labels={"gen_ai.conversation.id": "c"})
    app.run(*BOTH)
    app.processor.force_flush()
    assert [each.verdict for each in app.verdicts if each.contract == "booking"] == ["pass", "pass", "fail", "pass"]
    assert app.flushed("once") == ["unknown", "unknown", "fail", "pass"]


def test_a_failing_query_costs_only_its_own_contract(service, tmp_path):
    (tmp_path / "bad.sql").write_text("SELECT run_id FROM tool_calls WHERE name::INTEGER > 0")
    app = service(BOOKING, {"name": "own", "sql": [str(tmp_path / "bad.sql")]})
    app.run(*BOTH)
    assert app.processor.force_flush()
    assert {each.contract: each.verdict for each in app.verdicts} == {
        "booking": "pass",
        "health": "pass",
        "own": "unknown",
    }


def test_faults_stay_out_of_the_service(service, caplog, monkeypatch):
    calls = []

    def callback(verdict):
        calls.append(app.processor.force_flush())
        raise SystemExit if len(calls) % 2 else ValueError

    app = service(on_result=callback)
    app.processor.on_end(None)
    for _ in range(2):
        app.run(*BOTH)
    app.processor.force_flush()
    assert calls == [False] * 4
    assert sum("on_result" in record.message for record in caplog.records if record.levelno == logging.WARNING) == 1

    monkeypatch.setenv("TOOLCHECK_MEMORY", "nonsense")
    app.run(*BOTH)
    assert not app.processor.force_flush()
    assert [point.value for point in app.counted("toolcheck.processor.dropped")] == [1 + 3]


def test_bad_settings_raise_at_once():
    async def later(verdict):
        pass

    with pytest.raises(toolcheck.ToolcheckError, match="did you mean 'forbidden'"):
        toolcheck.ToolCheckProcessor({"name": "x", "forbiden": ["a"]})
    with pytest.raises(toolcheck.ToolcheckError, match="cannot be async"):
        toolcheck.ToolCheckProcessor(BOOKING, on_result=later)


FORKING = """
import os, sys
from tests.processor.test_processor import BOOKING, BOTH, Service

def say(verdict):
    if verdict.contract == "booking":
        os.write(1, f"{'parent' if os.getpid() == parent else 'child'} {verdict.verdict}\\n".encode())

parent, app = os.getpid(), Service(BOOKING, on_result=say)
app.run(*BOTH)
app.processor.force_flush()
app.run("book_room")
with app.agent():
    app.tool("get_quote")
    pid = os.fork()
    app.tool("book_room")
if pid:
    sys.exit(os.waitpid(pid, 0)[1])
app.run(*BOTH)
"""


def python(program, folder):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.slow
def test_after_a_fork_each_process_reports_its_own_runs_by_the_time_it_exits(tmp_path):
    assert sorted(python(FORKING, tmp_path).splitlines()) == [
        *("child pass", "child unknown"),
        *("parent fail", "parent pass", "parent pass"),
    ]


@pytest.mark.slow
def test_the_example_in_the_docs(tmp_path):
    page = (ROOT / "docs" / "live-verdicts.md").read_text()
    contracts, program, output = (
        re.search(f"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("yaml", "python", "text")
    )
    (tmp_path / "contracts.yaml").write_text(contracts)
    assert python(program, tmp_path) == output


def test_importing_the_package_loads_no_duckdb(tmp_path):
    assert python("import otel_toolcheck, sys; print('duckdb' in sys.modules)", tmp_path) == "False\n"


def test_policies_are_judged_live_and_a_limit_across_runs_cannot_pass(service):
    rules = {
        "conditions": [{"tool": "*", "must": "tool != 'drop'"}],
        "limits": [{"tool": "pay", "max": 1, "within": "1d"}],
    }
    app = service({"name": "booking", **rules}, in_child=True)
    for tools in (["look"], ["drop"], ["pay"]):
        app.run(*tools)
    assert sorted(app.flushed()) == ["fail", "pass", "unknown"]


@pytest.mark.slow
def test_a_waived_failure_has_no_score_and_an_expired_waiver_is_logged(service, caplog):
    waivers = [{"cause": "*wipe*", "reason": "a drill"}, {"cause": "*", "reason": "old", "until": "2020-01-01"}]
    app = service({"name": "booking", "forbidden": ["wipe", "drop"]}, {"waivers": waivers})
    app.run("wipe")
    assert app.flushed() == ["waived"]
    assert (app.last[0].severity, app.last[0].findings[0].reason) == (None, "a drill")
    events = [each.log_record.attributes for each in app.logs.get_finished_logs()]
    [event] = [each for each in events if each["gen_ai.evaluation.name"] == "booking"]
    assert "gen_ai.evaluation.score.value" not in event
    app.run("drop")
    assert app.flushed() == ["fail"]
    assert "waivers[1]: it expired after 2020-01-01" in caplog.text
