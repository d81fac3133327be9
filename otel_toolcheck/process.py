"""Interpreter settings for processes of our own. Never for the user's service."""

import atexit
import contextlib
import gc
import signal
import sys
from collections.abc import Iterator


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
