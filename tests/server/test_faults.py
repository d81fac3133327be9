"""Whatever goes wrong, nothing acknowledged is lost and nothing counts twice."""

import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from otel_toolcheck.otlp.limits import MAX_BODY_BYTES, MIB
from otel_toolcheck.store.access import writing
from otel_toolcheck.store.inbox import Inbox
from tests.server.support import (
    PROTOBUF,
    Receiver,
    as_protobuf,
    ids,
    is_alive,
    parsed,
    query,
    runs,
    shell_holding,
    stored_ids,
    until,
)
from tests.traces import Call, Trace


def assert_senders_are_told_to_retry(receiver, spans, words):
    answer = receiver.send(spans)
    assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
    assert words in parsed(answer, Status).message

    with pytest.raises(grpc.RpcError) as refused:
        receiver.call(as_protobuf(spans))
    assert refused.value.code() == grpc.StatusCode.UNAVAILABLE
    trailers = dict(refused.value.trailing_metadata())
    for_the_collector = Status.FromString(trailers["grpc-status-details-bin"]).details[0].value
    for delay in for_the_collector, trailers["google.rpc.retryinfo-bin"]:
        assert RetryInfo.FromString(delay).retry_delay.seconds == 1


def send_until_taken(receiver, spans):
    until(lambda: receiver.send(spans).status == 200, receiver.log)


@pytest.mark.slow
def test_a_shell_that_holds_the_store_costs_nothing(db):
    first, held, refused = runs(1), runs(1, resource={"padding": "x" * (MIB // 4)}), runs(1)
    with Receiver(db, "--max-inbox-mb", 1) as receiver:
        receiver.send(first)
        receiver.landed()
        with shell_holding(db):
            assert receiver.send(held).status == 200
            until(lambda: receiver.metric("toolcheck_inbox_oldest_seconds") > 0.5)
            assert_senders_are_told_to_retry(receiver, refused, "landing is behind")
            assert (receiver.get("/healthz").status, receiver.get("/readyz").status) == (200, 503)
            assert receiver.metric("toolcheck_inbox_records") == len(held)
        send_until_taken(receiver, refused)
        receiver.landed()
        assert receiver.get("/readyz").status == 200
    assert stored_ids(db) == ids(first + held + refused)


@pytest.mark.slow
def test_it_starts_and_stops_while_a_shell_holds_the_store(cli, db):
    spans = runs(2)
    with writing(db):
        pass
    with shell_holding(db) as shell, Receiver(db) as receiver:
        assert receiver.send(spans).status == 200
        assert receiver.stop() == 0
        assert f"PID {shell.pid}" in receiver.log()
        assert "12 records left safe" in receiver.log()
    assert json.loads(cli("sql", "SELECT count(*) AS n FROM spans", "--format", "json").stdout) == [{"n": 12}]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_write_that_fails_half_way_is_not_acknowledged(db):
    spans = runs(20)
    with Receiver(db) as receiver:
        usual = resource.prlimit(receiver.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(receiver.process.pid, resource.RLIMIT_FSIZE, (10_000, usual[1]))
        assert_senders_are_told_to_retry(receiver, spans, "the inbox cannot be written")
        assert list(Inbox(db).folder.glob("*.jsonl*")) == []

        resource.prlimit(receiver.process.pid, resource.RLIMIT_FSIZE, usual)
        assert receiver.send(spans).status == 200
        assert receiver.get("/readyz").status == 200
        assert receiver.stop() == 0
    assert stored_ids(db) == ids(spans)


@pytest.mark.slow
def test_a_full_disk(tmp_path):
    """On a real file system of 48 MiB, which only the server's own mount namespace sees."""
    disk = tmp_path / "disk"
    disk.mkdir()
    prefix = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=48m tmpfs "$0" && exec "$@"', disk]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs Linux user namespaces")
    first, waiting, refused = runs(5), runs(200), runs(5)
    with Receiver(disk / "traces.duckdb", prefix=prefix) as receiver:
        seen = Path(f"/proc/{receiver.process.pid}/root{disk}")

        def landed():
            return until(lambda: not list(seen.glob("traces.duckdb.inbox/*.jsonl")), receiver.log)

        receiver.send(first)
        until(lambda: receiver.metric("toolcheck_landed_spans_total") == len(first))
        # The disk fills up between the acknowledgement and the landing.
        (lander,) = receiver.children()
        os.kill(lander, signal.SIGSTOP)
        try:
            assert receiver.send(waiting).status == 200
            with (seen / "ballast").open("wb", buffering=0) as ballast, contextlib.suppress(OSError):
                for _ in range(49):
                    ballast.write(bytes(MIB))
        finally:
            os.kill(lander, signal.SIGCONT)
        until(lambda: receiver.metric("toolcheck_store_failures_total") >= 1, receiver.log)
        until(lambda: b"the disk is full" in receiver.get("/readyz").body)
        assert_senders_are_told_to_retry(receiver, refused, "the disk is full")
        assert "No space left on device" in receiver.log()

        (seen / "ballast").unlink()
        send_until_taken(receiver, refused)
        landed()
        with (seen / "traces.duckdb").open("rb") as store:
            assert receiver.stop() == 0
            (tmp_path / "copy.duckdb").write_bytes(store.read())
    assert stored_ids(tmp_path / "copy.duckdb") == ids(first + waiting + refused)
    assert query(tmp_path / "copy.duckdb", "SELECT count(*), count(DISTINCT run_id) FROM runs") == [(210, 210)]


def test_a_damaged_inbox_file_is_set_aside_and_blocks_nothing(db):
    inbox, sound, later = Inbox(db), runs(1), runs(1)
    for spans in runs(1), sound, runs(1):
        inbox.add(spans)
    zeroed, _, cut = (file.path for file in inbox.files())
    damage = {zeroed.name: bytes(zeroed.stat().st_size), cut.name: cut.read_bytes()[:100]}
    for name, content in damage.items():
        (inbox.folder / name).write_bytes(content)

    with Receiver(db) as receiver:
        assert receiver.send(later).status == 200
        receiver.landed()
        until(lambda: receiver.metric("toolcheck_inbox_damaged_files") == 2)
        until(lambda: all(name in receiver.log() for name in damage), receiver.log)
        assert receiver.get("/readyz").status == 200
    assert {path.name: path.read_bytes() for path in inbox.damaged()} == damage
    assert stored_ids(db) == ids(sound + later)


def test_a_root_span_an_hour_late_revises_the_verdict(receiver, cli, contracts):
    whole, short = (Trace("late", time.time_ns() - 3600 * 10**9) for _ in range(2))
    for trace, tools in (whole, ["get_quote", "book_room"]), (short, ["get_quote"]):
        root = trace.agent()
        for tool in tools:
            trace.tool(root, Call(tool))

    def verdicts_after(spans):
        assert receiver.send(spans).status == 200
        receiver.landed()
        result = cli("check", contracts, "--db", receiver.db, "--service", "late", "--all", "--format", "json")
        results = [row for row in json.loads(result.stdout)["results"] if row["contract"] == "booking"]
        return [[row["verdict"] for row in results if row["trace_id"] == trace.trace_id] for trace in (whole, short)]

    assert verdicts_after(whole.spans[1:] + short.spans[1:]) == [["unknown"], ["unknown"]]
    assert verdicts_after([whole.spans[0], short.spans[0]]) == [["pass"], ["fail"]]


@pytest.mark.slow
def test_a_lander_that_dies_is_replaced(db):
    spans = runs(1)
    with Receiver(db, "--no-grpc") as receiver:
        assert receiver.grpc_url == "off"
        os.kill(until(receiver.children)[0], signal.SIGKILL)
        assert receiver.send(spans).status == 200
        receiver.landed()
        assert receiver.metric("toolcheck_worker_restarts_total") == 1
    assert stored_ids(db) == ids(spans)


@pytest.mark.parametrize("number", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.slow)])
def test_a_signal_finishes_the_request_under_way_and_lands_it(db, number):
    spans = runs(3)
    body = as_protobuf(spans)
    with Receiver(db) as receiver, contextlib.closing(receiver.connection()) as connection:
        connection.request("POST", "/v1/traces", body[:10], {"Content-Type": PROTOBUF, "Content-Length": len(body)})
        assert receiver.get("/readyz").status == 200
        children = until(receiver.children)
        receiver.process.send_signal(number)

        def no_longer_listens():
            try:
                return not receiver.get("/readyz")
            except ConnectionError:
                return True

        until(no_longer_listens)
        connection.send(body[10:])
        assert connection.getresponse().status == 200
        assert receiver.process.wait() == 0
        assert receiver.log() == ""
        assert not any(map(is_alive, children))
    assert stored_ids(db) == ids(spans)


@pytest.mark.slow
def test_bodies_in_flight_are_bounded_and_a_sender_that_leaves_frees_its_share(receiver):
    spans = runs(1, resource={"padding": "x" * (MIB // 2)})
    with contextlib.ExitStack() as stalled:

        def is_full():
            # A probe that overtakes the end of a stalled body gets that one refused instead, so each try starts anew.
            stalled.close()
            for _ in range(2):
                connection = stalled.enter_context(contextlib.closing(receiver.connection()))
                headers = {"Content-Type": PROTOBUF, "Content-Length": MAX_BODY_BYTES}
                with contextlib.suppress(ConnectionError):
                    connection.request("POST", "/v1/traces", bytes(MAX_BODY_BYTES - MIB), headers)
            time.sleep(0.5)
            return all(receiver.post(bytes(3 * MIB)).status == 503 for _ in range(2))

        until(is_full)
        assert_senders_are_told_to_retry(receiver, spans, "busy")
    send_until_taken(receiver, spans)


def test_retain_removes_old_runs_whole(db):
    old, fresh = runs(2, start_ns=time.time_ns() - 3 * 86_400 * 10**9), runs(2, start_ns=time.time_ns())
    Inbox(db).add(old + fresh)
    with Receiver(db, "--retain", "2d") as receiver:
        until(lambda: receiver.metric("toolcheck_pruned_runs_total") == 2, receiver.log)
    assert stored_ids(db) == ids(fresh)
    assert query(db, "SELECT count(*) FROM runs") == [(2,)]
