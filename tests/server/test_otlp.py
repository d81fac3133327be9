"""The protocol, over both transports."""

import gzip
import json
import sys
import zlib
from pathlib import Path

import grpc
import pytest
import zstandard
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_toolcheck.otlp.limits import MAX_BODY_BYTES, MIB
from tests.server.support import (
    JSON,
    LOGS,
    PROTOBUF,
    Receiver,
    as_json,
    as_protobuf,
    ids,
    logs_as_protobuf,
    parsed,
    query,
    runs,
    stored_ids,
    until,
)
from tests.traces import Call, Trace, reply

COMPRESSORS = {"identity": bytes, "gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}
ENCODERS = {PROTOBUF: as_protobuf, JSON: as_json}


def test_every_encoding_and_compression_is_stored(receiver):
    sent = []
    for content_type, encode in ENCODERS.items():
        for name, compress in COMPRESSORS.items():
            sent += (spans := runs(1))
            answer = receiver.post(compress(encode(spans)), content_type, headers={"Content-Encoding": name})
            success = b"{}" if content_type == JSON else b""
            assert (answer.status, answer.headers["Content-Type"], answer.body) == (200, content_type, success)
    for compression in grpc.Compression:
        sent += (spans := runs(1))
        assert receiver.call(as_protobuf(spans), compression=compression) == b""
    sent += (spans := runs(1))
    chunks = iter([as_json(spans)[:100], as_json(spans)[100:]])
    assert receiver.post(chunks, "Application/JSON; charset=utf-8").status == 200

    receiver.landed()
    assert stored_ids(receiver.db, sent) == ids(sent)


def test_an_empty_request_is_a_success(receiver):
    assert receiver.post(b"").status == receiver.post(b"{}", JSON).status == 200
    assert receiver.post(b"", path="/v1/logs").status == 200
    assert receiver.call(b"") == receiver.call(b"", LOGS) == b""


def test_invalid_spans_are_a_partial_success(receiver):
    good, bad = runs(1), runs(1)[:2]
    bad[0].trace_id, bad[1].span_id = "0" * 32, "abcd"
    before = receiver.metric("toolcheck_rejected_records_total", signal="traces")

    answers = [receiver.post(encode(bad + good), content_type) for content_type, encode in ENCODERS.items()]
    responses = [parsed(answer, ExportTraceServiceResponse) for answer in answers]
    responses.append(ExportTraceServiceResponse.FromString(receiver.call(as_protobuf(bad + good))))

    assert [answer.status for answer in answers] == [200, 200]
    assert [response.partial_success.rejected_spans for response in responses] == [2, 2, 2]
    assert all("trace id" in response.partial_success.error_message for response in responses)
    assert receiver.metric("toolcheck_rejected_records_total", signal="traces") == before + 6
    until(lambda: "rejected 2 invalid records" in receiver.log())
    receiver.landed()
    assert stored_ids(receiver.db, good + bad) == ids(good)


@pytest.mark.parametrize(
    ("method", "path", "headers", "body", "status", "words"),
    [
        ("POST", "/v1/traces", {"Content-Type": PROTOBUF}, b"\xff\xff\xff", 400, "protobuf"),
        ("POST", "/v1/logs", {"Content-Type": JSON}, b'{"resourceLogs": [', 400, "JSON"),
        ("POST", "/v1/traces", {"Content-Type": JSON}, b'{"a":' * 100_000, 400, "deep"),
        ("POST", "/v1/traces", {"Content-Type": PROTOBUF, "Content-Encoding": "gzip"}, b"plain", 400, "gzip"),
        ("POST", "/v1/traces", {"Content-Type": PROTOBUF, "Content-Encoding": "br"}, b"", 415, "'br'"),
        ("POST", "/v1/traces", {"Content-Type": "text/plain"}, b"{}", 415, "'text/plain'"),
        ("POST", "/v1/traces", {}, b"{}", 415, "Content-Type"),
        ("POST", "/v1/metrics", {"Content-Type": PROTOBUF}, b"", 404, "/v1/traces"),
        ("POST", "/", {"Content-Type": PROTOBUF}, b"", 404, "/v1/traces"),
        # Never a redirect, which Python's exporter would count as a success.
        ("POST", "/v1/traces/", {"Content-Type": PROTOBUF}, b"", 404, "/v1/traces"),
        ("GET", "/v1/traces", {}, None, 405, "POST"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_gets_a_status_that_names_the_cause(receiver, method, path, headers, body, status, words):
    answer = receiver.ask(method, path, body, headers)
    assert answer.status == status
    assert answer.headers["Content-Type"] == (PROTOBUF if PROTOBUF in headers.values() else JSON)
    assert words in parsed(answer, Status).message
    assert "Retry-After" not in answer.headers


def test_bad_data_over_grpc_is_an_invalid_argument(receiver):
    with pytest.raises(grpc.RpcError) as refused:
        receiver.call(b"\xff\xff\xff")
    assert refused.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_declared_size_over_the_limit_is_refused_unread(receiver):
    answer = receiver.post(b"", headers={"Content-Length": str(MAX_BODY_BYTES + 1)})
    assert answer.status == 413
    assert "64 MiB" in parsed(answer, Status).message


def test_a_sender_that_closes_its_connection_still_hears_the_refusal(receiver):
    assert receiver.post(bytes(8 * MIB), "text/plain", headers={"Connection": "close"}).status == 415


def test_a_request_of_many_megabytes_is_stored_whole(receiver):
    """It is above grpc's own default limit, and becomes several inbox files."""
    spans = runs(1, resource={"padding": "x" * 2 * MIB})
    assert receiver.call(as_protobuf(spans)) == b""
    receiver.landed()
    assert stored_ids(receiver.db, spans) == ids(spans)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_oversized_requests_are_refused_in_bounded_memory(db):
    compressors = {"gzip": zlib.compressobj(1, wbits=31), "zstd": zstandard.ZstdCompressor().compressobj()}
    with Receiver(db) as receiver:
        for name, compressor in compressors.items():
            body = b"".join(compressor.compress(bytes(MIB)) for _ in range(1024)) + compressor.flush()
            assert receiver.post(body, headers={"Content-Encoding": name}).status == 413
        assert receiver.post(bytes(MIB) for _ in range(65)).status == 413
        for body, compression in (bytes(MAX_BODY_BYTES + 1), None), (bytes(512 * MIB), grpc.Compression.Gzip):
            with pytest.raises(grpc.RpcError) as refused:
                receiver.call(body, compression=compression)
            assert refused.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED

        status = Path(f"/proc/{receiver.process.pid}/status").read_text()
        assert int(status.partition("VmHWM:")[2].split()[0]) * 1024 < 450 * MIB
        assert receiver.send(runs(1)).status == 200


def test_log_events_join_their_spans_and_other_logs_are_let_go(receiver):
    spans = []
    for transport in ("http", "grpc"):
        trace = Trace()
        chat = trace.chat(trace.agent(), calls=None)
        output = {"gen_ai.output.messages": json.dumps([reply([Call(f"asked_over_{transport}")])])}
        body = logs_as_protobuf((chat, "gen_ai.client.inference.operation.details", output), (chat, "", {"a": "b"}))
        answer = receiver.post(body, path="/v1/logs").body if transport == "http" else receiver.call(body, LOGS)
        assert ExportLogsServiceResponse.FromString(answer) == ExportLogsServiceResponse()
        spans += trace.spans
    receiver.send(spans)

    receiver.landed()
    traces = [sorted({span.trace_id for span in spans})]
    assert query(receiver.db, "SELECT count(*) FROM log_events WHERE trace_id IN ?", traces) == [(2,)]
    assert query(receiver.db, "SELECT requested FROM runs WHERE trace_id IN ? ORDER BY 1", traces) == [
        (["asked_over_grpc"],),
        (["asked_over_http"],),
    ]


def test_a_retried_request_counts_once_and_shows_in_the_metrics(receiver):
    spans = runs(2)
    names = "toolcheck_accepted_records_total", "toolcheck_requests_total"
    before = [receiver.metric(name, signal="traces") for name in names]
    duplicates = receiver.metric("toolcheck_duplicate_spans_total")
    receiver.send(spans)
    receiver.landed()
    receiver.call(as_protobuf(spans))
    receiver.landed()

    assert stored_ids(receiver.db, spans) == ids(spans)
    assert [receiver.metric(name, signal="traces") for name in names] == [before[0] + 2 * len(spans), before[1] + 2]
    until(lambda: receiver.metric("toolcheck_duplicate_spans_total") >= duplicates + len(spans))
    assert (receiver.get("/healthz").status, receiver.get("/readyz").status) == (200, 200)
    assert receiver.metric("toolcheck_ready") == 1
