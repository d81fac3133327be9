"""Running the user's command for one turn, instrumented, and collecting its answer and its spans."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from otel_toolcheck.capture.launch import environment
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.messages.values import first
from otel_toolcheck.otlp.records import LogEvent, Span
from otel_toolcheck.otlp.values import plain_text
from otel_toolcheck.store import rereading
from otel_toolcheck.store.access import reading
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.salvage import Piece, read_records

INPUT_FILE, OUTPUT_FILE = "{input_file}", "{output_file}"

_POLL_SECONDS = 0.1
# After SIGTERM, for the program to hand over the spans that it has.
_GRACE_SECONDS = 6.0
_OUTPUT_BYTES = 4000
_ANSWER_BYTES = 16 << 20
# Linux refuses a variable of more than 128 KiB.
_LONGEST_VARIABLE = 30_000


@dataclass
class Reply:
    answer: str | None
    fault: str | None  # a crash or a timeout
    output: str  # the end of what it printed
    spans: list[Span]
    logs: list[LogEvent]


class Agent:
    def __init__(self, command: Sequence[str], timeout: float) -> None:
        """A command that is one word with spaces in it, and no program, is split as a shell would split it."""
        try:
            words = shlex.split(command[0]) if len(command) == 1 and not shutil.which(command[0]) else list(command)
        except ValueError as error:
            raise ToolcheckError(f"cannot read the command: {error}") from None
        if not words or not shutil.which(words[0]):
            raise ToolcheckError(
                f"cannot run {' '.join(words[:1])!r}: there is no such program, or it is not executable"
            )
        self.command, self._timeout = words, timeout
        self.stopping = threading.Event()

    def ask(self, payload: dict[str, Any], labels: dict[str, str | None]) -> Reply:
        """`labels` are environment variables that label the runs."""
        with tempfile.TemporaryDirectory(prefix="toolcheck-eval-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            db, given, answered = folder / "traces.duckdb", folder / "input.json", folder / "output.json"
            given.write_text(f"{json.dumps(payload)}\n", encoding="ascii")
            answered.touch()
            words = [word.replace(INPUT_FILE, str(given)).replace(OUTPUT_FILE, str(answered)) for word in self.command]
            # Files rather than pipes: neither a flood of output nor a child that outlives the command can block us.
            with (
                given.open("rb") as stdin,
                (folder / "stdout").open("wb") as out,
                (folder / "stderr").open("wb") as err,
            ):
                try:
                    process = subprocess.Popen(
                        words, stdin=stdin, stdout=out, stderr=err, env=_environment(db, labels), start_new_session=True
                    )
                except OSError as error:
                    raise ToolcheckError(f"cannot run {words[0]!r}: {error.strerror or error}") from None
                fault = self._wait(process)
            to_file = any(OUTPUT_FILE in word for word in self.command)
            answer = _answer(_end_of(answered if to_file else folder / "stdout", _ANSWER_BYTES))
            if to_file and not fault and not _end_of(answered, _OUTPUT_BYTES):
                fault = f"the command wrote nothing to {OUTPUT_FILE}"
            printed = {stream: _end_of(folder / stream, _OUTPUT_BYTES) for stream in ("stdout", "stderr")}
            output = "\n".join(f"{stream}:\n{text}" for stream, text in printed.items() if text)
            return Reply(None if fault else answer, fault, output, *_recorded(db))

    def _wait(self, process: "subprocess.Popen[bytes]") -> str | None:
        deadline = time.monotonic() + self._timeout
        while not self.stopping.is_set() and time.monotonic() < deadline:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = process.wait(_POLL_SECONDS)
                if status < 0:
                    return f"the command was ended by signal {-status} ({signal.strsignal(-status)})"
                return f"the command exited with status {status}" if status else None
        _end(process)
        return f"the command timed out after {self._timeout:g} s"


def _environment(db: Path, labels: dict[str, str | None]) -> dict[str, str]:
    # Unbuffered, or a program that is ended would take its output with it.
    variables = {"TOOLCHECK_CAPTURE": "all", "PYTHONUNBUFFERED": "1"} | environment(db)
    variables |= {"TOOLCHECK_LAND": "0", "TOOLCHECK_SAMPLE": "1", "TOOLCHECK_FLUSH_ON_SIGTERM": "1"}
    for key, value in labels.items():
        if value and len(value) <= _LONGEST_VARIABLE and "\0" not in value:
            variables[key] = value
    return variables


def _end(process: "subprocess.Popen[bytes]") -> None:
    """Kill the command and its process group, after a grace period."""
    if sys.platform == "win32":
        process.kill()
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(_GRACE_SECONDS)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _end_of(path: Path, most: int) -> str:
    try:
        with path.open("rb") as file:
            encoding = json.detect_encoding(file.read(4))
            skipped = max(0, path.stat().st_size - most) // 4 * 4
            file.seek(skipped)
            text = file.read(most + 4).decode(encoding, "replace").replace("\r\n", "\n").strip()
    except FileNotFoundError:
        return ""
    return f"…{text}" if skipped else text


def _answer(text: str) -> str | None:
    """The final_output or output of a JSON object, which other lines may come before. Else all of the text."""
    for start in (0, text.rfind("\n{") + 1):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(text[start:])
            if isinstance(value, dict) and not value.keys().isdisjoint(("final_output", "output")):
                value = first(value, "final_output", "output")
                return value if value is None else plain_text(value if isinstance(value, str) else json.dumps(value))
    return text or None


def _recorded(db: Path) -> tuple[list[Span], list[LogEvent]]:
    pieces: list[Piece | rereading.Slice] = []
    if db.exists():  # the program asked to land its own spans
        with reading(db) as connection:
            pieces += rereading.every_span(connection)
    else:
        pieces += (piece for file in Inbox(db).files() for piece in read_records(file))
    return [span for piece in pieces for span in piece.spans], [log for piece in pieces for log in piece.logs]
