"""Processes of our own: how to start one, and interpreter settings that are never for the user's service."""

import atexit
import contextlib
import gc
import json
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_CHILD = (
    "import json, pkgutil, sys; sys.path[:] = json.loads(sys.argv[1]); pkgutil.resolve_name(sys.argv[2])(*sys.argv[3:])"
)


def child_command(function: str, *arguments: str, isolated: bool) -> list[str]:
    """The command that calls `function`, named "module:function", in a new Python with this one's import path.

    An isolated child skips `site` and the PYTHON* variables, so what instruments the parent does not instrument it.
    """
    path = [*map(str, sys.path), str(Path(__file__).parents[1])]
    flags = ["-I", "-S"] if isolated else ["-P"]
    return [sys.executable, *flags, "-c", _CHILD, json.dumps(path), function, *arguments]


def start_child(function: str, *arguments: str, **options: Any) -> "subprocess.Popen[bytes] | None":
    """Start an isolated child of the user's service, with Popen's `options`. None if that is not possible here."""
    if not can_start_python():
        return None
    command = child_command(function, *arguments, isolated=True)
    try:
        # In its own session: Ctrl-C is for the service, which may still need the child as it stops.
        return subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True, **options)
    except OSError:  # no right, or no memory, to start a process
        return None


def can_start_python() -> bool:
    """In a frozen program, or under a server that embeds Python, sys.executable is not an interpreter."""
    return not getattr(sys, "frozen", False) and Path(sys.executable or "").name.lower().startswith(("python", "pypy"))


def tune() -> None:
    atexit.register(gc.freeze)  # or Python would walk every object several times as it exits
    # Batches are many small objects with no cycles, which the default thresholds would scan over and over.
    gc.set_threshold(200_000, 20, 20)
    # DuckDB asks for the GIL between its tasks. While another thread decodes, each ask would wait the default 5 ms.
    sys.setswitchinterval(0.00002)


@contextlib.contextmanager
def dying_of_ctrl_c() -> Iterator[None]:
    """For a query that may never end: while DuckDB waits for its own threads, Python's handler does not run."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
