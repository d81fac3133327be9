"""The configs in collector/, run by a real OpenTelemetry Collector. Needs Go, to build it."""

import contextlib
import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from otel_toolcheck.otlp.decode import decode_logs, decode_traces
from otel_toolcheck.otlp.limits import MIB
from otel_toolcheck.store.access import in_memory
from tests.server.collectors import FOLDER, Collector, binary, config_flags
from tests.server.support import (
    JSON,
    TOKEN,
    Receiver,
    as_protobuf,
    free_port,
    ids,
    logs_as_protobuf,
    query,
    runs,
    shell_holding,
    stored_ids,
    until,
)
from tests.traces import Trace

pytestmark = pytest.mark.collector

WITH_TOKEN = {"TOOLCHECK_TOKEN": TOKEN}
EMITTERS = Path(__file__).parents[1] / "data" / "emitters"
COMBINATIONS = [
    ["config.yaml"],
    ["config.yaml", "filter.yaml"],
    ["config.yaml", "balance.yaml"],
    ["config.yaml", "balance.yaml", "filter.yaml"],
    ["file.yaml"],
    ["file.yaml", "filter.yaml"],
]


def arrives(db, spans, explain):
    until(lambda: set(stored_ids(db)) >= set(ids(spans)), explain, step=0.3)
    assert stored_ids(db, spans) == ids(spans)


@pytest.mark.parametrize("configs", COMBINATIONS, ids="+".join)
def test_config_is_valid(configs, tmp_path):
    environment = {"BACKEND_ENDPOINT": "http://127.0.0.1:1", "COLLECTOR_QUEUE": str(tmp_path)}
    result = subprocess.run([binary(), "validate", *config_flags(*configs)], env=environment, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")


def test_every_config_is_among_those_validated():
    configs = {path.name for path in FOLDER.glob("*.yaml") if "  pipelines:" in path.read_text()}
    assert configs == {name for names in COMBINATIONS for name in names}


def test_from_an_agent_through_the_collector_to_a_verdict(tmp_path, db, receiver, cli, contracts):
    with (
        Receiver(db, env=WITH_TOKEN) as toolcheck,
        Collector(tmp_path / "collector", ["config.yaml"], toolcheck.url, backend=receiver.url) as collector,
    ):
        subprocess.run([sys.executable, Path(__file__).with_name("agent.py"), collector.url], check=True)
        until(lambda: query(db, "SELECT count(*) FROM runs WHERE complete") == [(2,)], collector.log, step=0.3)
        result = cli("check", contracts, "--all", "--format", "json")
        until(lambda: set(stored_ids(receiver.db)) >= set(stored_ids(db)), collector.log, step=0.3)

    results = sorted(json.loads(result.stdout)["results"], key=lambda row: (row["contract"], row["verdict"]))
    assert result.returncode == 1
    assert [f"{row['contract']} {row['verdict']}" for row in results] == [
        "booking fail",
        "booking pass",
        "health pass",
        "health pass",
    ]
    assert "expected tool get_quote, got book_room" in results[0]["findings"][0]["message"]


def test_the_queue_outlasts_a_receiver_that_is_down_and_a_kill_of_the_collector(tmp_path, db):
    port, before, during, after = free_port(), runs(20), runs(100), runs(20)
    setup = tmp_path / "collector", ["config.yaml"], f"http://127.0.0.1:{port}"
    with Collector(*setup) as collector:
        with Receiver(db, "--http-port", port, env=WITH_TOKEN):
            collector.post(as_protobuf(before))
            arrives(db, before, collector.log)
        for start in range(0, len(during), 50):  # so that runs straddle requests
            collector.post(as_protobuf(during[start : start + 50]))
        collector.post(logs_as_protobuf((during[1], "gen_ai.choice", {})), path="/v1/logs")
        until(lambda: collector.log().count('"otelcol.component.id": "otlp_http/toolcheck"') >= 5, collector.log)

    with Collector(*setup) as collector:
        collector.post(as_protobuf(after))
        with Receiver(db, "--http-port", port, env=WITH_TOKEN):
            arrives(db, before + during + after, collector.log)
            until(lambda: query(db, "SELECT count(*) FROM log_events") == [(1,)], collector.log, step=0.3)
    assert query(db, "SELECT count(*), count(*) FILTER (complete) FROM runs") == [(140, 140)]


@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_the_collector_retries_while_the_receiver_is_behind(tmp_path, db, transport):
    filling, refused = runs(1, resource={"padding": "x" * (MIB // 4)}), runs(5)
    with Receiver(db, "--max-inbox-mb", 1, env=WITH_TOKEN) as receiver:
        setup = (["config.yaml"], receiver.url) if transport == "http" else (["config.yaml", "balance.yaml"], None)
        overrides = balanced_over([receiver.grpc_address]) if transport == "grpc" else None
        with Collector(tmp_path / "collector", *setup, overrides=overrides) as collector:
            with shell_holding(db):
                collector.post(as_protobuf(filling))
                until(lambda: receiver.get("/readyz").status == 503, collector.log)
                collector.post(as_protobuf(refused))
                until(lambda: "landing is behind" in collector.log(), collector.log)
            arrives(db, filling + refused, collector.log)
        assert receiver.metric("toolcheck_requests_total", transport=transport) >= 2


def test_the_filter_drops_unrelated_spans_and_changes_no_run(tmp_path):
    trace = Trace()
    request = trace.span("POST /ask", {"http.route": "/ask"}, kind=2)
    plain_step = trace.span("plan", parent=trace.agent(parent=request))
    trace.loop(plain_step, "get_quote", "book_room")
    traced_query = {"db.system.name": "postgresql", "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "sql"}
    trace.span("execute_tool sql", traced_query, plain_step, kind=3)
    kept = list(trace.spans)
    trace.span("SELECT", {"db.system.name": "postgresql"}, kept[-1], kind=3)
    trace.span("GET", {"db.system": "redis"}, plain_step, kind=3)
    trace.span("POST /ask http send", {"asgi.event.type": "http.response.body"}, request, kind=1)
    probe = Trace().span("GET /healthz", {"http.route": "/healthz"}, kind=2)
    logs = logs_as_protobuf((kept[3], "gen_ai.choice", {}), (kept[3], "", {"level": "info"}))

    with Collector(tmp_path / "files", ["file.yaml", "filter.yaml"]) as collector:
        collector.post(as_protobuf([*trace.spans, probe]))
        collector.post(logs, path="/v1/logs")
        collector.stop()
    passed, passed_logs, ignored = _decoded_files(tmp_path / "files")
    assert (ids(passed), len(passed_logs), ignored) == (ids(kept), 1, 0)
    assert _runs_of(passed, []) == _runs_of(trace.spans, [])


def test_the_filter_changes_no_run_of_any_known_emitter(tmp_path):
    spans, logs = [], []
    with Collector(tmp_path / "files", ["file.yaml", "filter.yaml"]) as collector:
        for path in sorted(EMITTERS.rglob("*.jsonl.gz")):
            for line in gzip.decompress(path.read_bytes()).splitlines():
                collector.post(line, JSON, "/v1/logs" if ".logs." in path.name else "/v1/traces")
                spans += decode_traces(line, "json").spans
                logs += decode_logs(line, "json").logs
        collector.stop()
    passed, passed_logs, _ = _decoded_files(tmp_path / "files")
    assert len(passed_logs) == len(logs) > 0
    assert _runs_of(passed, passed_logs) == _runs_of(spans, logs) != []


def _decoded_files(folder):
    spans = [decode_traces(line, "json") for line in (folder / "traces.jsonl").read_bytes().splitlines()]
    logs = [decode_logs(line, "json") for line in (folder / "logs.jsonl").read_bytes().splitlines()]
    ignored = sum(part.ignored for part in logs)
    return [span for part in spans for span in part.spans], [log for part in logs for log in part.logs], ignored


def _runs_of(spans, logs):
    with in_memory(spans, logs) as connection:
        return connection.execute("SELECT run_id, agent, complete, requested, executed FROM runs ORDER BY 1").fetchall()


def test_import_reads_the_exported_files_and_a_restart_keeps_them(tmp_path, db, cli):
    sent, folder = [], tmp_path / "files"
    for _ in range(2):
        with Collector(folder, ["file.yaml"]) as collector:
            sent += (spans := runs(3))
            collector.post(as_protobuf(spans))
            collector.post(logs_as_protobuf((spans[1], "gen_ai.choice", {})), path="/v1/logs")
            collector.stop()
    assert cli("import", *folder.glob("*.jsonl")).returncode == 0
    assert stored_ids(db) == ids(sent)
    assert query(db, "SELECT count(*) FROM log_events") == [(2,)]


def balanced_over(addresses):
    """These in place of every address in balance.yaml."""
    for_logs = {f"otlp_grpc/logs-{n}": {"endpoint": addresses[n % len(addresses)]} for n in range(3)}
    return {"exporters": {"load_balancing": {"resolver": {"static": {"hostnames": addresses}}}, **for_logs}}


def test_balancing_keeps_each_trace_on_one_receiver_though_one_is_down_for_a_while(tmp_path):
    spans, late_port = runs(60), free_port()
    roots = [span for span in spans if span.parent_span_id is None]
    stores = [tmp_path / f"{name}.duckdb" for name in "ab"]

    def everywhere(sql):
        return [query(db, sql) for db in stores]

    with contextlib.ExitStack() as stack:
        first = stack.enter_context(Receiver(stores[0], env=WITH_TOKEN))
        overrides = balanced_over([first.grpc_address, f"127.0.0.1:{late_port}"])
        collector = Collector(tmp_path / "collector", ["config.yaml", "balance.yaml"], overrides=overrides)
        stack.enter_context(collector)
        collector.post(as_protobuf([span for span in spans if span.parent_span_id]))
        collector.post(logs_as_protobuf(*((root, "gen_ai.choice", {}) for root in roots)), path="/v1/logs")
        until(lambda: stored_ids(stores[0]), collector.log, step=0.3)

        stack.enter_context(Receiver(stores[1], "--grpc-port", late_port, env=WITH_TOKEN))
        collector.post(as_protobuf(roots))
        count = "SELECT (SELECT count(*) FROM spans) + (SELECT count(*) FROM log_events)"
        until(lambda: sum(rows[0][0] for rows in everywhere(count)) >= len(spans + 2 * roots), collector.log, step=0.3)

    assert sorted(stored_ids(stores[0]) + stored_ids(stores[1])) == ids(spans)
    whole = everywhere("SELECT trace_id FROM runs WHERE complete AND len(executed) = 2 ORDER BY 1")
    assert all(whole)
    assert sum(map(len, whole)) == len(roots)
    assert everywhere("SELECT trace_id FROM log_events SEMI JOIN runs USING (trace_id) ORDER BY 1") == whole
