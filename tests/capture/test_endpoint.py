"""Sending OTLP, to real servers that answer as they are told."""

import json
import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

import otel_toolcheck as toolcheck
from otel_toolcheck import names
from otel_toolcheck.capture import delivery, endpoint, state
from otel_toolcheck.otlp.decode import decode_traces

GRPC_CODES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 500: "INTERNAL", 503: "UNAVAILABLE"}
book = toolcheck.tool(lambda room: None, name="book_room")


def one_run(room="Focus"):
    with toolcheck.run("desk"):
        book(room)


@pytest.fixture(params=["http/protobuf", "grpc"])
def receiver(request, monkeypatch):
    """Capture sends to it. It gives its `answers` in turn, each a status with a delay or a body, and then succeeds."""
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", request.param)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=abc")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(delivery, "_FIRST_PAUSE_SECONDS", 0.01)
    seen = SimpleNamespace(answers=[], requests=[], kept=[], max_bytes=4 * 2**20, protocol=request.param)

    def answer(path, key, body):
        spans = decode_traces(body, "protobuf").spans
        seen.requests.append((path, key, spans))
        if len(body) > seen.max_bytes:
            return 413, None
        status, more = seen.answers.pop(0) if seen.answers else (200, b"")
        seen.kept += spans if status == 200 else []
        return status, more

    def export(body, context):
        status, more = answer("/v1/traces", dict(context.invocation_metadata())["x-key"], body)
        if status == 200:
            return more
        if more:
            details = Status()
            details.details.add().Pack(RetryInfo(retry_delay={"nanos": int(more % 1 * 1e9), "seconds": int(more)}))
            context.set_trailing_metadata([("grpc-status-details-bin", details.SerializeToString())])
        code = grpc.StatusCode[GRPC_CODES.get(status, "RESOURCE_EXHAUSTED")]
        return context.abort(code, "message larger than max" if status == 413 else "because")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            status, more = answer(self.path, self.headers["x-key"], body)
            self.send_response(status)
            if status != 200 and more:
                self.send_header("Retry-After", str(more))
            self.end_headers()
            self.wfile.write(more if status == 200 else Status(message="because").SerializeToString())

        def log_message(self, *_):
            pass

    if request.param == "grpc":
        service = "opentelemetry.proto.collector.trace.v1.TraceService"
        handler = grpc.method_handlers_generic_handler(service, {"Export": grpc.unary_unary_rpc_method_handler(export)})
        server = grpc.server(ThreadPoolExecutor(1), [handler])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
    else:
        server = HTTPServer(("127.0.0.1", 0), Handler)
        port = server.server_port
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("TOOLCHECK_ENDPOINT", f"http://127.0.0.1:{port}")
    toolcheck.instrument(service="reservo")
    yield seen
    toolcheck.uninstrument()
    if request.param == "grpc":
        server.stop(0).wait()
    else:
        server.shutdown()
        server.server_close()


def queue_without_sending(monkeypatch):
    monkeypatch.setattr(delivery.SpanQueue, "hand_over", lambda _: None)


def test_an_endpoint_that_was_busy_gets_whole_runs_and_no_store_is_made(receiver, landed):
    receiver.answers += [(503, None), (429, 0.01)]
    one_run()
    assert toolcheck.flush()
    assert {(path, key) for path, key, _ in receiver.requests} == {("/v1/traces", "abc")}
    assert landed(receiver.kept, "SELECT service, complete, executed FROM runs") == [("reservo", True, ["book_room"])]
    assert state.session.db is None


def test_nothing_is_sent_before_the_time_that_the_server_named(receiver, monkeypatch):
    receiver.answers.append((503, 120))
    for _ in range(3):
        one_run()
        assert not toolcheck.flush()
    assert len(receiver.requests) == 1
    later = SimpleNamespace(monotonic=lambda: time.monotonic() + 121, sleep=time.sleep)
    monkeypatch.setattr(delivery, "time", later)
    assert toolcheck.flush()
    assert len(receiver.kept) == 6


def test_retry_after_may_be_a_date():
    assert 50 < endpoint._retry_after(formatdate(time.time() + 100, usegmt=True)) <= 100
    assert endpoint._retry_after("soon") is None


def test_a_long_outage_drops_nothing(receiver, monkeypatch):
    monkeypatch.setattr(delivery, "_LONGEST_PAUSE_SECONDS", 0.001)
    receiver.answers += [(503, None)] * 35
    one_run()
    assert any(toolcheck.flush() for _ in range(15))
    assert len(receiver.kept) == 2


@pytest.mark.parametrize(("status", "said"), [(400, "because"), (500, "because"), (401, "refused the token")])
def test_a_refused_batch_is_reported_and_never_sent_again(receiver, monkeypatch, caplog, status, said):
    queue_without_sending(monkeypatch)
    receiver.answers.append((status, None))
    one_run()
    assert not toolcheck.flush()
    assert toolcheck.flush()
    toolcheck.uninstrument()
    sent = [span.name for *_, spans in receiver.requests for span in spans if span.name != "invoke_agent desk"]
    assert sent == ["execute_tool book_room", names.LOST_SPANS]
    assert said in caplog.text
    assert "did not reach" in caplog.text


def test_a_partial_success_is_a_loss(receiver, landed, caplog):
    partial = ExportTraceServiceResponse(partial_success={"rejected_spans": 1, "error_message": "too old"})
    receiver.answers.append((200, partial.SerializeToString()))
    one_run()
    assert not toolcheck.flush()
    toolcheck.uninstrument()
    assert "rejected 1 span of a batch: too old" in caplog.text
    assert "1 span did not reach" in caplog.text
    assert landed(receiver.kept, "SELECT complete FROM runs") == [(False,)]


@pytest.mark.parametrize("receiver", ["http/protobuf"], indirect=True)
@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b"\n<!DOCTYPE html><title>Traces</title>", "it answered with a web page"),
        (b'{"partialSuccess": {"rejectedSpans": "1", "errorMessage": "too old"}}', "1 span of a batch: too old"),
        (b'{"id": "job-1"}', None),
        (b"{\xff", None),
        (b"OK", None),
    ],
)
def test_a_200_that_is_not_protobuf(receiver, monkeypatch, caplog, body, said):
    queue_without_sending(monkeypatch)
    receiver.answers.append((200, body))
    one_run()
    assert toolcheck.flush() == (said is None)
    assert said in caplog.text if said else not caplog.text


def test_a_burst_of_chinese_arguments_fits_in_4_mib(receiver, monkeypatch):
    monkeypatch.setattr(delivery.SpanQueue, "_wake", lambda _: None)
    for _ in range(300):
        one_run("房" * 8000)
    assert toolcheck.flush()
    assert len(receiver.kept) == sum(len(spans) for *_, spans in receiver.requests) == 600


def test_a_batch_that_is_too_large_is_halved(receiver, monkeypatch):
    queue_without_sending(monkeypatch)
    receiver.max_bytes = 5000
    for room in ["a"] * 10 + ["b" * 8000] + ["a"] * 10:
        one_run(room)
    assert not toolcheck.flush()
    arguments = [span.attributes.get("gen_ai.tool.call.arguments") for span in receiver.kept]
    assert [json.loads(found) for found in arguments if found] == [{"room": "a"}] * 20


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("receiver", ["http/protobuf"], indirect=True)
def test_a_multiprocessing_child_has_sent_its_run_when_the_run_ends(receiver):
    child = multiprocessing.get_context("fork").Process(target=lambda: (one_run(), os.kill(os.getpid(), 9)))
    receiver.answers.append((200, b""))
    one_run()
    assert toolcheck.flush()  # so that the child need not import anything
    child.start()
    child.join(60)
    assert (child.exitcode, len(receiver.kept)) == (-9, 4)
