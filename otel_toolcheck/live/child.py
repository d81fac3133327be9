"""Judging in a child process, where it cannot hold the service's GIL, crash it, or be caught halfway by its fork."""

import contextlib
import pickle
import subprocess
import threading
from collections.abc import Mapping

import msgspec

from otel_toolcheck.live.messages import BatchResult, TraceToJudge, receive, send
from otel_toolcheck.process import start_child
from otel_toolcheck.rules.language import ContractSet

TIMEOUT_SECONDS = 60.0


class ChildJudge:
    """For one thread at a time. The process starts with the first batch, and again after any fault."""

    def __init__(self, contracts: ContractSet, store_settings: Mapping[str, str]) -> None:
        self._setup = contracts, store_settings
        self._process: subprocess.Popen[bytes] | None = None

    def judge_batch(self, traces: list[TraceToJudge]) -> BatchResult:
        if self._process and self._process.poll() is not None:
            self.close()
        is_new = self._process is None
        process = self._process = self._process or _start()
        if process is None or process.stdin is None or process.stdout is None:
            return self._judge_in_process(traces)
        watchdog = threading.Timer(TIMEOUT_SECONDS, process.kill)
        watchdog.daemon = True
        with contextlib.suppress(RuntimeError):  # the interpreter is stopping
            watchdog.start()
        try:
            if is_new:
                send(process.stdin, pickle.dumps(self._setup))
            send(process.stdin, msgspec.json.encode(traces))
            return msgspec.json.decode(receive(process.stdout), type=BatchResult)
        except BaseException:
            self.close()
            raise
        finally:
            watchdog.cancel()

    def _judge_in_process(self, traces: list[TraceToJudge]) -> BatchResult:
        from otel_toolcheck.live.judge import Judge

        # No store stays open between batches, for a fork to inherit.
        with contextlib.closing(Judge(*self._setup)) as judge:
            return judge.judge_batch(traces)

    def close(self) -> None:
        if process := self._detach():
            process.kill()
            process.wait()

    def disown(self) -> None:
        """After a fork: the process is the parent's, and would outlive it while our copy of its input stayed open."""
        if process := self._detach():
            process.returncode = 0

    def _detach(self) -> "subprocess.Popen[bytes] | None":
        process, self._process = self._process, None
        for pipe in (process.stdin, process.stdout) if process else ():
            with contextlib.suppress(OSError, RuntimeError):
                if pipe:
                    pipe.close()
        return process


def _start() -> "subprocess.Popen[bytes] | None":
    # Unbuffered: a buffer has a lock, which a fork could inherit held.
    return start_child("otel_toolcheck.live.judge:child_main", stdin=subprocess.PIPE, bufsize=0)
