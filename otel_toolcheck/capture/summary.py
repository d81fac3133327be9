"""The line that `toolcheck exec` ends with.

The first Python process under it makes a file, to which it and its descendants append a line for each run and each
uncovered library. That process reads the file at exit.
"""

import atexit
import contextlib
import os
import sys
import tempfile
from pathlib import Path

from otel_toolcheck import names
from otel_toolcheck.capture.output import Outlet
from otel_toolcheck.capture.settings import is_switched_off
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.text import count

# WANTED, until that process replaces it with "PID:PATH".
VARIABLE = "TOOLCHECK_EXEC_SUMMARY"
WANTED = "wanted"
_UNDELIVERED = "!"

_path: str | None = None
_owner = ""  # the id of the process that writes the line


def begin() -> None:
    """Call before instrument(), so that the line is written after its last delivery."""
    global _owner, _path
    if os.environ.get(VARIABLE) == WANTED:
        with contextlib.suppress(OSError):  # with no folder to write in, recording goes on without the line
            descriptor, path = tempfile.mkstemp(prefix="toolcheck-exec-")
            os.close(descriptor)
            os.environ[VARIABLE] = f"{os.getpid()}:{path}"
    _owner, _, path = os.environ.get(VARIABLE, "").partition(":")
    if path:
        _path = path
        atexit.register(say)


def outlets() -> list[Outlet]:
    return [_RunCounter()] if _path else []


def note_uncovered(name: str) -> None:
    _append(name)


def note_undelivered() -> None:
    _append(_UNDELIVERED)


def _append(line: str) -> None:
    if _path:
        with contextlib.suppress(OSError):  # a child can outlive the file
            descriptor = os.open(_path, os.O_WRONLY | os.O_APPEND)
            try:
                os.write(descriptor, f"{line}\n".encode())
            finally:
                os.close(descriptor)


class _RunCounter:
    """Appends an empty line for the outermost span of each run."""

    def put(self, span: Span) -> None:
        outermost = span.attributes.get(names.OUTERMOST)
        if outermost or (outermost is None and (names.LLM_CALLS in span.attributes or not span.parent_span_id)):
            _append("")

    def hand_over(self) -> None:
        pass

    def flush(self, timeout: float) -> bool:
        return True

    def close(self, timeout: float) -> None:
        pass


def say() -> None:
    """Write the line, if that is for this process to do and it has not done so."""
    if _path and _owner == str(os.getpid()):
        path = Path(_path)
        with contextlib.suppress(OSError, ValueError):  # the program may have closed stderr
            lines = path.read_text(encoding="utf-8").splitlines()
            path.unlink()
            print(_sentence(lines), file=sys.stderr or sys.__stderr__, flush=True)


def _sentence(lines: list[str]) -> str:
    runs, uncovered = lines.count(""), sorted(set(lines) - {"", _UNDELIVERED})
    said = f"toolcheck: recorded {count(runs, 'run') if runs else 'no runs'}"
    if _UNDELIVERED in lines:
        said += ", but not all spans were delivered"
    if not runs and is_switched_off():
        return f"{said}, as OTEL_SDK_DISABLED is true"
    if uncovered:
        return f"{said}; loaded but not covered: {', '.join(uncovered)}"
    return said if runs else f"{said}; it saw no call through a library that is covered"
