"""A child process that runs one long job, is replaced if it dies, and dies with its parent.

The parent holds the child's stdin. A line there asks it to finish. The end of it means that the parent is gone,
however that happened, and the child exits at once: all that it does to the store is transactional.
The child's stdout carries its counts and its log, as JSON lines.
"""

import asyncio
import contextlib
import json
import logging
import os
import pkgutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

from otel_toolcheck import process

_log = logging.getLogger(__name__)

_FIRST_RESTART_SECONDS = 0.5
_LONGEST_RESTART_SECONDS = 30.0
_MAX_LINE_BYTES = 1 << 24
_MAX_LOG_CHARS = 20_000


class Worker:
    """Runs `job`, named "module:function", as function(stop_event, **arguments). `on_counts` gets its reports."""

    def __init__(
        self, title: str, job: str, arguments: Mapping[str, Any], on_counts: Callable[[Mapping[str, int]], None]
    ) -> None:
        self._title = title
        # Not isolated: what the operator set up through `site`, such as a certificate store, holds for the job too.
        self._command = process.child_command(f"{__name__}:child_main", job, json.dumps(arguments), isolated=False)
        self._on_counts = on_counts
        self._stopping = asyncio.Event()
        self._supervisor = asyncio.create_task(self._supervise())

    async def stop(self, grace: float) -> None:
        """Ask the job to finish, and kill it after `grace` seconds."""
        self._stopping.set()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._supervisor, grace)

    async def _supervise(self) -> None:
        pause, clock = _FIRST_RESTART_SECONDS, asyncio.get_running_loop().time
        while True:
            started = clock()
            try:
                ending = f"ended with status {await self._run_once()}"
            except OSError as error:
                ending = f"could not start ({error})"
            if self._stopping.is_set():
                return
            if clock() - started > _LONGEST_RESTART_SECONDS:
                pause = _FIRST_RESTART_SECONDS
            _log.warning("the process for %s %s; starting another in %g s", self._title, ending, pause)
            self._on_counts({"restarts": 1})
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), pause)
            pause = min(2 * pause, _LONGEST_RESTART_SECONDS)

    async def _run_once(self) -> int:
        child = await asyncio.create_subprocess_exec(
            *self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            limit=_MAX_LINE_BYTES,
            start_new_session=True,  # Ctrl-C is for the parent, which stops us in order
        )
        assert child.stdin is not None
        assert child.stdout is not None
        asking = asyncio.create_task(self._ask_to_finish(child.stdin))
        try:
            async for line in child.stdout:
                self._handle_line(line)
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            raise
        finally:
            asking.cancel()
            status = await child.wait()
            child.stdin.close()
        return status

    async def _ask_to_finish(self, stdin: asyncio.StreamWriter) -> None:
        await self._stopping.wait()
        stdin.write(b"\n")

    def _handle_line(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except ValueError:
            message = None
        match message:
            case {"counts": counts}:
                self._on_counts(counts)
            case {"level": level, "log": text}:
                _log.log(level, "%s", text)
            case _:  # the job printed it
                _log.warning("%s", line.decode(errors="replace").rstrip())


def report(**counts: int) -> None:
    """In the child: add to the parent's counters."""
    _send({"counts": counts})


def _send(message: Mapping[str, Any]) -> None:
    with contextlib.suppress(BrokenPipeError):
        sys.stdout.write(json.dumps(message) + "\n")
        sys.stdout.flush()


class _ToParent(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _send({"level": record.levelno, "log": self.format(record)[:_MAX_LOG_CHARS]})


def _watch_stdin(stop: threading.Event) -> None:
    # Not sys.stdin: a thread that holds its lock makes the interpreter abort at exit.
    while os.read(0, 1):
        stop.set()
    os._exit(1)


def child_main(job: str, arguments: str) -> None:
    process.tune()
    # systemd signals every process of a service, but the last landing has to follow the parent's last write.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    stop = threading.Event()
    threading.Thread(target=_watch_stdin, args=(stop,), daemon=True).start()
    logging.getLogger().addHandler(_ToParent())
    pkgutil.resolve_name(job)(stop, **json.loads(arguments))
