"""Running and measuring commands."""

import contextlib
import json
import os
import resource
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.speed.bench import HERE, BenchError

Command = Sequence[str | Path | int]

TOOLCHECK = Path(sys.executable).with_name("toolcheck")
_LONGEST_SECONDS = 3600
_SAMPLE_SECONDS = 0.05
_SAMPLES_PER_SEARCH = 10  # finding children reads every process's status
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR")
_TELEMETRY_OFF = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "NO_GCE_CHECK": "true",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_TELEMETRY_ENABLED": "false",
}


@dataclass(frozen=True)
class Finished:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    output: str

    def json(self) -> Any:
        return json.loads(self.output)

    def figures(self) -> dict[str, float]:
        return {"seconds": self.seconds, "cpu_seconds": self.cpu_seconds, "peak_bytes": self.peak_bytes}


class Watched:
    """A process, and the most resident memory that it and its descendants held together."""

    def __init__(self, command: Command, variables: Mapping[str, str] | None, **options: Any) -> None:
        # No key, proxy, exporter or store of the caller's may reach a measured process.
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment = inherited | _TELEMETRY_OFF | dict(variables or {})
        self.process = subprocess.Popen(list(map(str, command)), env=environment, stdin=subprocess.DEVNULL, **options)
        self.peak_bytes = 0
        self._deadline = time.monotonic() + _LONGEST_SECONDS
        threading.Thread(target=self._sample, daemon=True).start()

    def _sample(self) -> None:
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(self.process.pid)
            while self.process.returncode is None and time.monotonic() < self._deadline:
                family = [root, *root.children(recursive=True)]
                for _ in range(_SAMPLES_PER_SEARCH):
                    self.peak_bytes = max(self.peak_bytes, sum(map(_resident, family)))
                    time.sleep(_SAMPLE_SECONDS)
            self.process.kill()

    def cpu_seconds(self) -> float:
        """What the running process and its descendants have used so far."""
        root, used = psutil.Process(self.process.pid), 0.0
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                used += times.user + times.system + times.children_user + times.children_system
        return used

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(40)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def _resident(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.Error:
        return 0


def _ended_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(*command: str | Path | int, ok: Sequence[int] = (0,), variables: Mapping[str, str] | None = None) -> Finished:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started, cpu_started = time.perf_counter(), _ended_cpu_seconds()
        watched = Watched(command, variables, stdout=output, stderr=errors)
        try:
            status = watched.process.wait()  # with a timeout it would poll, and round the time up
            seconds = time.perf_counter() - started
        finally:
            watched.stop()
        output.seek(0)
        errors.seek(0)
        if status not in ok:
            raise BenchError(f"{' '.join(map(str, command))} exited with {status}:\n{errors.read()[-2000:]}")
        return Finished(seconds, _ended_cpu_seconds() - cpu_started, watched.peak_bytes, output.read())


def driver(name: str) -> Path:
    """A script that imports nothing of this package, so that a peer's Python can run it."""
    return HERE / "drivers" / f"{name}.py"


def median_of(repeats: int, attempt: Callable[[], Finished]) -> Finished:
    return sorted((attempt() for _ in range(repeats)), key=lambda finished: finished.seconds)[repeats // 2]


@contextlib.contextmanager
def serving(command: Command, port: int, folder: Path, variables: Mapping[str, str] | None = None) -> Iterator[Watched]:
    """A server, once it listens on the port. It is stopped if it turns out to listen beyond loopback."""
    log = folder / "server.log"
    with log.open("w") as output:
        server = Watched(command, variables, stdout=output, stderr=output, cwd=folder)

    def listens() -> bool:
        if server.process.poll() is not None:
            raise BenchError(f"the server exited with {server.process.returncode}")
        sockets = psutil.Process(server.process.pid).net_connections()
        addresses = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
        expected = ("127.0.0.1", "::ffff:127.0.0.1")
        if strays := [address for address in addresses if address.ip not in expected]:
            raise BenchError(f"the server listens beyond loopback: {strays}")
        return any(address.port == port for address in addresses)

    try:
        wait_until("the server listens", listens)
        yield server
    except (BenchError, OSError) as error:
        raise BenchError(f"{error}\n{log.read_text()[-2000:]}") from error
    finally:
        server.stop()


def wait_until(what: str, holds: Callable[[], bool], seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise BenchError(f"waited {seconds} s in vain until {what}")
        time.sleep(0.1)


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
