"""The real backends, on loopback. Each is given spans as its users' services or Collector would give them."""

import contextlib
import json
import os
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from otel_toolcheck.otlp.sdk import to_readable
from otel_toolcheck.otlp.values import KINDS, STATUSES

HERE = Path(__file__).parent
_QUIET = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
}
_MAP = "Map(LowCardinality(String), String)"
# The columns of the Collector's exporter. The zone is not UTC, so that times as text would be misread.
_TABLE = f"""CREATE TABLE otel_traces (
    Timestamp DateTime64(9, 'Asia/Tokyo'), TraceId String, SpanId String, ParentSpanId String, TraceState String,
    SpanName LowCardinality(String), SpanKind LowCardinality(String), ServiceName LowCardinality(String),
    ResourceAttributes {_MAP}, ScopeName String, ScopeVersion String, SpanAttributes {_MAP}, Duration UInt64,
    StatusCode LowCardinality(String), StatusMessage String,
    Events Nested (Timestamp DateTime64(9, 'Asia/Tokyo'), Name LowCardinality(String), Attributes {_MAP}),
    Links Nested (TraceId String, SpanId String, TraceState String, Attributes {_MAP})
) ENGINE = MergeTree PARTITION BY toDate(Timestamp) ORDER BY (ServiceName, SpanName, toDateTime(Timestamp))"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, what):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(1)


@contextlib.contextmanager
def _running(command, port, folder, **variables):
    def is_listening():
        assert process.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder), **_QUIET, **variables}
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        until(is_listening, command)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def post(url, body, kind="text/plain"):
    with urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": kind}), timeout=120) as reply:
        return reply.read()


def send_otlp(url, spans):
    post(f"{url}/v1/traces", encode_spans(map(to_readable, spans)).SerializeToString(), "application/x-protobuf")


@contextlib.contextmanager
def phoenix(programs, folder, spans):
    port = free_port()
    # It leaves out the gRPC receiver, which would listen on every interface.
    command = [programs / "venv/bin/python", HERE.parent.parent / "benchmarks/speed/drivers/phoenix_server.py", "serve"]
    variables = {"PHOENIX_HOST": "127.0.0.1", "PHOENIX_PORT": str(port), "PHOENIX_WORKING_DIR": str(folder)}
    with _running(command, port, folder, **variables) as url:
        send_otlp(url, spans[:-1])
        send_otlp(url, spans[-1:])

        def has_the_last():
            # It stores them in order, in the background, and large queries would slow that down.
            with (
                contextlib.suppress(OSError),
                urllib.request.urlopen(f"{url}/v1/projects/default/spans?limit=1") as reply,
            ):
                return spans[-1].span_id.encode() in reply.read()

        until(has_the_last, "Phoenix to store the spans")
        yield url


@contextlib.contextmanager
def jaeger(programs, folder, spans):
    http, grpc, otlp = free_port(), free_port(), free_port()
    query = {"http": {"endpoint": f"127.0.0.1:{http}"}, "grpc": {"endpoint": f"127.0.0.1:{grpc}"}}
    config = {
        "extensions": {
            "jaeger_storage": {"backends": {"kept": {"memory": {"max_traces": 100_000}}}},
            "jaeger_query": {"storage": {"traces": "kept"}, **query},
        },
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": f"127.0.0.1:{otlp}"}}}},
        "exporters": {"jaeger_storage_exporter": {"trace_storage": "kept"}},
        "service": {
            "extensions": ["jaeger_storage", "jaeger_query"],
            "pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["jaeger_storage_exporter"]}},
            "telemetry": {"metrics": {"level": "none"}},
        },
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    command = [programs / "jaeger", "--config", folder / "config.yaml"]
    with _running(command, otlp, folder, OTEL_TRACES_SAMPLER="always_off") as receiver:
        send_otlp(receiver, spans)
        yield f"http://127.0.0.1:{http}"


@contextlib.contextmanager
def clickhouse(programs, folder, spans):
    port = free_port()
    with _running([programs / "venv/bin/python", HERE / "clickhouse_server.py", str(port)], port, folder) as url:
        post(url, _TABLE.encode())
        (folder / "rows.jsonl").write_text("\n".join(json.dumps(_row(span)) for span in spans))
        post(url, f"INSERT INTO otel_traces FROM INFILE '{folder}/rows.jsonl' FORMAT JSONEachRow".encode())
        yield url


def _row(span):
    def texts(attributes):
        return {key: value if isinstance(value, str) else json.dumps(value) for key, value in attributes.items()}

    def moment(ns):
        return f"{ns // 10**9}.{ns % 10**9:09}"

    return {
        "Timestamp": moment(span.start_ns),
        "TraceId": span.trace_id,
        "SpanId": span.span_id,
        "ParentSpanId": span.parent_span_id or "",
        "SpanName": span.name,
        "SpanKind": KINDS[span.kind].title(),
        "ServiceName": span.resource.get("service.name", ""),
        "ResourceAttributes": texts(span.resource),
        "ScopeName": span.scope_name,
        "ScopeVersion": span.scope_version,
        "SpanAttributes": texts(span.attributes),
        "Duration": span.end_ns - span.start_ns,
        "StatusCode": STATUSES[span.status_code].title(),
        "StatusMessage": span.status_message,
        "Events.Timestamp": [moment(event.time_ns) for event in span.events],
        "Events.Name": [event.name for event in span.events],
        "Events.Attributes": [texts(event.attributes) for event in span.events],
    }
