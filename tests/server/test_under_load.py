"""Crashes and readers, while senders keep sending."""

import contextlib
import http.client
import json
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from otel_toolcheck.store.access import land
from otel_toolcheck.store.inbox import Inbox
from tests.server.support import Receiver, as_protobuf, ids, query, runs, stored_ids, until

pytestmark = pytest.mark.slow

RUNS_PER_BATCH = 3
BATCHES_PER_SERVER = 600


class Sender:
    """Sends batch after batch. One that was not acknowledged may be stored or not; `retries` sends it again."""

    def __init__(self, over_grpc, retries):
        self.over_grpc, self.retries = over_grpc, retries
        self.acknowledged, self.in_doubt = [], []

    def send_until(self, receiver, stop):
        for _ in range(BATCHES_PER_SERVER):
            if stop.wait(0.05):
                return
            spans = self.in_doubt.pop() if self.retries and self.in_doubt else runs(RUNS_PER_BATCH)
            (self.acknowledged if self._send(receiver, spans) else self.in_doubt).append(spans)

    def _send(self, receiver, spans):
        try:
            return receiver.call(as_protobuf(spans)) == b"" if self.over_grpc else receiver.send(spans).status == 200
        except (OSError, http.client.HTTPException, grpc.RpcError):
            return False


class Load:
    def __init__(self):
        self.senders = [Sender(over_grpc, retries) for over_grpc in (False, True) for retries in (False, True)]

    def batches(self):
        return sum(len(sender.acknowledged) for sender in self.senders)

    @contextlib.contextmanager
    def on(self, receiver):
        stop, before = threading.Event(), self.batches()
        with ThreadPoolExecutor(len(self.senders)) as pool:
            sending = [pool.submit(sender.send_until, receiver, stop) for sender in self.senders]
            try:
                until(lambda: self.batches() > before, receiver.log)
                yield
            finally:
                stop.set()
        for future in sending:
            future.result()

    def assert_all_stored_once(self, db):
        acknowledged = {key for sender in self.senders for spans in sender.acknowledged for key in ids(spans)}
        in_doubt = {key for sender in self.senders for spans in sender.in_doubt for key in ids(spans)}
        stored = stored_ids(db)
        assert len(stored) == len(set(stored))
        assert acknowledged <= set(stored) <= acknowledged | in_doubt
        traces = len({trace_id for trace_id, _ in stored})
        whole = "SELECT count(*) FROM runs WHERE complete AND executed = ['get_quote', 'book_room']"
        counts = f"SELECT (SELECT count(*) FROM runs), ({whole}), (SELECT count(*) FROM tool_calls)"
        assert query(db, counts) == [(traces, traces, 2 * traces)]
        assert Inbox(db).damaged() == []


def test_twenty_kills_lose_nothing(db):
    chance, load, log = random.Random(5), Load(), db.with_name(f"{db.name}.wal")
    killed_while_writing = 0
    for kill in range(20):
        left_by_last_kill = log.exists() and log.stat().st_mtime_ns
        with Receiver(db) as receiver, load.on(receiver):
            if kill % 2:
                time.sleep(chance.uniform(0, 1))
            else:
                # DuckDB has this log only from the start of a commit until the landing has closed the file.
                until(lambda seen=left_by_last_kill: _is_written(log, seen), receiver.log, step=0.001)
            receiver.kill()
        killed_while_writing += _is_written(log, left_by_last_kill)
    land(db)
    load.assert_all_stored_once(db)
    print(f"{load.batches()} batches acknowledged; {killed_while_writing} kills left a write-ahead log behind")
    assert killed_while_writing > 0


def _is_written(path, earlier_mtime):
    try:
        return path.stat().st_mtime_ns != earlier_mtime
    except FileNotFoundError:
        return False


def test_a_kill_between_the_commit_and_the_emptying_of_the_inbox_counts_nothing_twice(db):
    """Too short a moment to hit by chance, so its result is laid out: a file that has landed, and is still there."""
    spans, inbox = runs(3), Inbox(db)
    inbox.add(spans)
    path = inbox.files()[0].path
    content = path.read_bytes()
    land(db)
    path.write_bytes(content)
    with Receiver(db) as receiver:
        until(lambda: receiver.metric("toolcheck_duplicate_spans_total") == len(spans))
    assert stored_ids(db) == ids(spans)
    assert query(db, "SELECT count(*) FROM tool_calls") == [(6,)]


def test_other_processes_read_the_whole_time_and_a_drain_lands_the_rest(db, contracts):
    def toolcheck(*arguments):
        command = [sys.executable, "-m", "otel_toolcheck", *arguments, "--db", db, "--format", "json"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.stdout, result.stderr
        return json.loads(result.stdout)

    load = Load()
    with Receiver(db) as receiver, load.on(receiver):
        acknowledged = load.batches() * RUNS_PER_BATCH
        assert toolcheck("sql", "SELECT count(*) AS runs FROM runs")[0]["runs"] >= acknowledged
        summary = toolcheck("check", contracts)["summary"]
        assert summary["pass"] >= acknowledged
        assert (summary["fail"], summary["unknown"]) == (0, 0)
        assert toolcheck("drift", "--window", "1d", "--baseline", "7d")["drift"] is False
        assert receiver.stop() == 0
    assert Inbox(db).files() == []
    load.assert_all_stored_once(db)
