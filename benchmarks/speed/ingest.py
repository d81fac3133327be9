"""OTLP over HTTP, until every span can be queried; and the disk that the spans then take."""

import contextlib
import http.client
import json
import re
import sqlite3
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.speed import inputs, peers, stores
from benchmarks.speed.bench import Bench, BenchError, Figures, expect
from benchmarks.speed.inputs import SPANS_PER_REQUEST
from benchmarks.speed.processes import TOOLCHECK, driver, free_ports, serving, wait_until

_HOST = "127.0.0.1"
_PROTOBUF = "application/x-protobuf"
_SENDERS = 2
_SENDING_SECONDS = 600
_RETRY_STATUSES = (429, 503)


def measure(bench: Bench) -> Figures:
    bodies = inputs.request_bodies(bench)
    floors = [_floor(bodies[:100]) for _ in range(bench.scale.repeats)]
    return {
        "floor": {"rate": statistics.median(rate for rate, _ in floors), "attribute_bytes": floors[0][1]},
        "ours": _ours(bench, bodies),
        "agentevals": _agentevals(bench, bodies[: bench.scale.agentevals_requests]),
    }


def _floor(bodies: Sequence[bytes]) -> tuple[float, float]:
    """Spans a second, and bytes of attributes a span."""
    started, size = time.perf_counter(), 0
    for body in bodies:
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            for scope in resource.scope_spans:
                for span in scope.spans:
                    for pair in span.attributes:
                        size += len(pair.key) + len(pair.value.string_value)
    spans = len(bodies) * SPANS_PER_REQUEST
    return spans / (time.perf_counter() - started), size / spans


def serve(db: Path, bodies: Sequence[bytes], spans: int, content_type: str = _PROTOBUF) -> Figures:
    """What it costs a `toolcheck serve` that has started to take these requests and land their spans."""
    (port,) = free_ports(1)

    def landed() -> bool:
        found = re.search(r"^toolcheck_landed_spans_total (\S+)", _get(port, "/metrics"), re.MULTILINE)
        return found is not None and float(found[1]) >= spans

    command = (TOOLCHECK, "serve", "--db", db, "--host", _HOST, "--http-port", port, "--no-grpc")
    with serving(command, port, db.parent) as server:
        _get(port, "/healthz")
        started, cpu_started = time.perf_counter(), server.cpu_seconds()
        _send(port, bodies, content_type)
        acknowledged = time.perf_counter() - started
        wait_until("every span has landed", landed)
        return {
            "seconds": time.perf_counter() - started,
            "cpu_seconds": server.cpu_seconds() - cpu_started,
            "acknowledged_seconds": acknowledged,
            "peak_bytes": server.peak_bytes,
        }


def _ours(bench: Bench, bodies: Sequence[bytes]) -> Figures:
    spans = len(bodies) * SPANS_PER_REQUEST
    with bench.scratch() as folder:
        db = folder / "ingest.duckdb"
        served = serve(db, bodies, spans)
        expect("spans in our store", stores.count(db, "spans"), spans)
        whole_runs = stores.count(db, "runs WHERE complete AND len(executed) = 3 AND len(requested) = 3")
        expect("whole runs in our store", whole_runs, spans // inputs.SPANS_PER_RUN)
        disk = db.stat().st_size  # the reserve file beside it stops growing at 128 MiB
    return {
        "spans": spans,
        "rate": spans / served["seconds"],
        "acknowledged_rate": spans / served["acknowledged_seconds"],
        "cpu_seconds": served["cpu_seconds"],
        "peak_bytes": served["peak_bytes"],
        "disk_per_span": disk / spans,
    }


def _agentevals(bench: Bench, bodies: Sequence[bytes]) -> Figures:
    spans, (api, port, grpc) = len(bodies) * SPANS_PER_REQUEST, free_ports(3)
    ports = ("--port", api, "--otlp-http-port", port, "--otlp-grpc-port", grpc, "--api-grpc-port", 0)
    command = (peers.program("agentevals-cli", "agentevals"), "serve", "--headless", "--host", _HOST, *ports)
    with bench.scratch() as folder, serving(command, port, folder) as server:
        started = time.perf_counter()
        _send(port, bodies)
        seconds = time.perf_counter() - started
        sessions = json.loads(_get(api, "/api/streaming/sessions"))["data"]
        expect("spans in agentevals-cli", sum(session["spanCount"] for session in sessions), spans)
    return {"spans": spans, "rate": spans / seconds, "peak_bytes": server.peak_bytes}


def measure_phoenix(bench: Bench) -> Figures:
    bodies = inputs.request_bodies(bench)[: bench.scale.phoenix_requests]
    spans, (port,) = len(bodies) * SPANS_PER_REQUEST, free_ports(1)
    with bench.scratch() as folder:
        db = folder / "phoenix.db"
        variables = {
            "PHOENIX_HOST": _HOST,
            "PHOENIX_PORT": str(port),
            "PHOENIX_WORKING_DIR": str(folder),
            "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
            "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
            "PHOENIX_ENABLE_MCP_SERVER": "false",
        }
        with serving((peers.program("phoenix"), driver("phoenix_server"), "serve"), port, folder, variables) as server:
            _get(port, "/healthz")
            empty = _sqlite_bytes(db)
            started = time.perf_counter()
            _send(port, bodies)
            wait_until("Phoenix has stored every span", lambda: _sqlite(db, "SELECT count(*) FROM spans") >= spans)
            seconds = time.perf_counter() - started
        expect("spans in Phoenix", _sqlite(db, "SELECT count(*) FROM spans"), spans)
        disk = _sqlite_bytes(db) - empty
    return {"spans": spans, "rate": spans / seconds, "peak_bytes": server.peak_bytes, "disk_per_span": disk / spans}


def _sqlite(db: Path, query: str) -> int:
    with contextlib.closing(sqlite3.connect(f"{db.as_uri()}?mode=ro", uri=True)) as connection:
        return connection.execute(query).fetchone()[0]


def _sqlite_bytes(db: Path) -> int:
    """As after a checkpoint: its write-ahead log is not held against it."""
    return _sqlite(db, "PRAGMA page_count") * _sqlite(db, "PRAGMA page_size")


def _connect(port: int) -> contextlib.closing[http.client.HTTPConnection]:
    return contextlib.closing(http.client.HTTPConnection(_HOST, port, timeout=120))


def _get(port: int, path: str) -> str:
    with _connect(port) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        expect(f"the status of {path}", response.status, 200)
        return response.read().decode()


def _send(port: int, bodies: Sequence[bytes], content_type: str = _PROTOBUF) -> None:
    deadline = time.monotonic() + _SENDING_SECONDS

    def post(connection: http.client.HTTPConnection, body: bytes) -> None:
        while time.monotonic() < deadline:
            connection.request("POST", "/v1/traces", body, {"Content-Type": content_type})
            response = connection.getresponse()
            response.read()
            if response.status not in _RETRY_STATUSES:
                return expect("the status of an export", response.status, 200)
            time.sleep(0.1)
        raise BenchError(f"the receiver did not take every request in {_SENDING_SECONDS} s")

    def send_share(first: int) -> None:
        with _connect(port) as connection:
            for body in bodies[first::_SENDERS]:
                post(connection, body)

    with ThreadPoolExecutor(_SENDERS) as pool:
        list(pool.map(send_share, range(_SENDERS)))
