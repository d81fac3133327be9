"""A real `toolcheck serve` process, and ways to send to it."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import grpc
from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from otel_toolcheck.store.access import reading
from otel_toolcheck.store.inbox import Inbox
from tests.traces import agent_run

PROTOBUF, JSON = "application/x-protobuf", "application/json"
TRACES = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
LOGS = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"
TOKEN = "s3cret-for-tests"
# Only there so that a broken test ends. Nothing is asserted about time.
PATIENCE = 120


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class Receiver:
    def __init__(self, db, *flags, env=None, prefix=(), tls=None):
        self.db, self.tls = db, tls
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        command = [sys.executable, "-m", "otel_toolcheck", "serve", "--db", db, "--http-port", 0, "--grpc-port", 0]
        self.process = subprocess.Popen(
            [*prefix, *map(str, command), *map(str, flags)],
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            env=os.environ | (env or {}),
        )
        announced = [self.process.stdout.readline().split(maxsplit=1) for _ in range(3)]
        assert all(announced), self.log()
        self.url, self.grpc_url = announced[1][1].strip(), announced[2][1].strip()
        self.port = urlsplit(self.url).port
        self.grpc_address = urlsplit(self.grpc_url).netloc

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.process.stdout.close()
        self._log.close()

    def kill(self):
        """kill -9, and see that no child outlives it."""
        children = self.children()
        self.process.kill()
        self.process.wait()
        until(lambda: not any(map(is_alive, children)))

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def children(self):
        listed = subprocess.run(["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True, check=True).stdout
        return [int(pid) for pid, parent in map(str.split, listed.splitlines()) if int(parent) == self.process.pid]

    def log(self):
        return Path(self._log.name).read_text()

    def connection(self):
        if self.tls:
            return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=PATIENCE, context=self.tls)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def ask(self, method, path, body=None, headers=None):
        with contextlib.closing(self.connection()) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def get(self, path, headers=None):
        return self.ask("GET", path, headers=headers)

    def post(self, body, content_type=PROTOBUF, path="/v1/traces", headers=None):
        return self.ask("POST", path, body, {"Content-Type": content_type, **(headers or {})})

    def send(self, spans):
        return self.post(as_protobuf(spans))

    def call(self, body, method=TRACES, **options):
        with grpc.insecure_channel(self.grpc_address) as channel:
            return channel.unary_unary(method)(body, timeout=PATIENCE, **options)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics", bearer()).body.decode())
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def landed(self):
        """Wait until the server itself has landed all that it took."""
        until(lambda: not Inbox(self.db).files(), self.log)


def bearer(token=TOKEN):
    return {"Authorization": f"Bearer {token}"}


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def until(condition, explain=lambda: "it never happened", step=0.05):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(step)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def query(db, sql, parameters=None):
    """What is in the store. It lands nothing itself, so that the server has to."""
    with reading(db, land_first=False) as connection:
        return connection.execute(sql, parameters).fetchall()


def ids(spans):
    return sorted((span.trace_id, span.span_id) for span in spans)


def stored_ids(db, among=None):
    """Every stored span, twice if it is there twice; with `among`, those of these spans' traces."""
    traces = among and {span.trace_id for span in among}
    return sorted(row for row in query(db, "SELECT trace_id, span_id FROM spans") if not among or row[0] in traces)


def runs(number, **options):
    return [span for _ in range(number) for span in agent_run("get_quote", "book_room", **options)]


def as_protobuf(spans):
    groups = [_resource_spans(span, bytes.fromhex) for span in spans]
    return ExportTraceServiceRequest(resource_spans=groups).SerializeToString()


def as_json(spans):
    return json.dumps({"resourceSpans": [_camel(_resource_spans(span, str)) for span in spans]}).encode()


def logs_as_protobuf(*records):
    """Each record is (span, event name, attributes)."""
    written = [
        {
            "trace_id": bytes.fromhex(span.trace_id),
            "span_id": bytes.fromhex(span.span_id),
            "time_unix_nano": span.end_ns,
            "event_name": name,
            "attributes": _attributes(attributes),
        }
        for span, name, attributes in records
    ]
    return ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": written}]}]).SerializeToString()


def parsed(reply, message_type):
    if reply.headers["Content-Type"] == JSON:
        return json_format.Parse(reply.body, message_type())
    assert reply.headers["Content-Type"] == PROTOBUF
    return message_type.FromString(reply.body)


def _resource_spans(span, write_id):
    written = {
        "trace_id": write_id(span.trace_id),
        "span_id": write_id(span.span_id),
        "parent_span_id": write_id(span.parent_span_id or ""),
        "name": span.name,
        "kind": span.kind,
        "start_time_unix_nano": span.start_ns,
        "end_time_unix_nano": span.end_ns,
        "attributes": _attributes(span.attributes),
    }
    return {
        "resource": {"attributes": _attributes(span.resource)},
        "scope_spans": [{"scope": {"name": span.scope_name}, "spans": [written]}],
    }


def _attributes(attributes):
    fields = {str: "string_value", int: "int_value"}
    return [{"key": key, "value": {fields[type(value)]: value}} for key, value in attributes.items()]


def _camel(value):
    if isinstance(value, dict):
        return {key[0] + key.title().replace("_", "")[1:]: _camel(item) for key, item in value.items()}
    return list(map(_camel, value)) if isinstance(value, list) else value


@contextlib.contextmanager
def shell_holding(db):
    """Another process with the file open for writing, as a DuckDB shell has it."""
    hold = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print('held', flush=True); sys.stdin.read()"
    for _ in range(100):  # the server may have it for a moment
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([sys.executable, "-c", hold, db], **pipes) as shell:
            if shell.stdout.readline():
                yield shell
                return
    raise AssertionError(f"{db} was never free")
