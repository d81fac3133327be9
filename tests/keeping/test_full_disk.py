"""`prune` on a real file system with no byte free."""

import contextlib
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from otel_toolcheck.store.access import land
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.reserve import reserve_path
from tests.server.support import Receiver, ids, query, stored_ids, until
from tests.traces import agent_run

DAY_NS = 86_400 * 10**9
pytestmark = pytest.mark.slow


@pytest.fixture
def disk(tmp_path):
    """The command prefix that enters a mount namespace with 96 MiB at tmp_path/disk, and that folder from outside."""
    folder = tmp_path / "disk"
    folder.mkdir()
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("needs Linux user namespaces")
    command = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=96m tmpfs "$0" && echo && exec cat', folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs Linux user namespaces")
        prefix = ["nsenter", "-t", str(holder.pid), "-U", "-m", "--preserve-credentials"]
        yield prefix, Path(f"/proc/{holder.pid}/root{folder}")


def heavy_runs(number, days_ago):
    noise, spans = random.Random(days_ago), []
    for _ in range(number):
        spans += agent_run("a", start_ns=time.time_ns() - days_ago * DAY_NS)
        spans[-1].attributes["noise"] = noise.randbytes(100_000).hex()
    return spans


@pytest.mark.parametrize("by", ["command", "serve"])
def test_prune_frees_a_full_disk_and_what_waits_lands(db, tmp_path, disk, by):
    (prefix, seen), inside = disk, tmp_path / "disk" / db.name
    kept = agent_run("a", conversation="c", start_ns=time.time_ns() - 50 * DAY_NS) + heavy_runs(60, 2)
    for spans in heavy_runs(300, 40), kept:
        Inbox(db).add(spans)
        land(db)
    waiting = agent_run("a", conversation="c", start_ns=time.time_ns()) + heavy_runs(20, 1)
    Inbox(db).add(waiting)
    shutil.copytree(Inbox(db).folder, seen / Inbox(db).folder.name)
    for file in db, reserve_path(db):
        shutil.copy(file, seen)
    with (seen / "ballast").open("wb", buffering=0) as ballast, contextlib.suppress(OSError):
        for _ in range(97):
            ballast.write(bytes(2**20))
    assert shutil.disk_usage(seen).free == 0

    if by == "command":
        command = [*prefix, sys.executable, "-m", "otel_toolcheck", "prune", "--db", inside, "--older-than", "30d"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert "Removed 300 runs" in done.stdout, done.stderr
        assert "the store gave back" in done.stdout
    with Receiver(inside, *(("--retain", "30d") if by == "serve" else ()), prefix=prefix) as receiver:
        until(lambda: not list(seen.glob("*.inbox/*.jsonl")), receiver.log)
        until(lambda: receiver.get("/readyz").status == 200, receiver.log)
        assert receiver.stop() == 0
    assert (seen / db.name).stat().st_size < 0.7 * db.stat().st_size
    copy = Path(shutil.copy(seen / db.name, tmp_path / "copy.duckdb"))
    assert stored_ids(copy) == ids(kept + waiting)
    assert query(copy, "SELECT count(*) FROM runs WHERE complete") == [(82,)]
