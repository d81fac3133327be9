"""Interpreter settings for processes of our own. Never for the user's service."""

import atexit
import gc
import sys


def tune() -> None:
    atexit.register(gc.freeze)  # or Python would walk every object several times as it exits
    # Batches are many small objects with no cycles, which the default thresholds would scan over and over.
    gc.set_threshold(200_000, 20, 20)
    # DuckDB asks for the GIL between its tasks. While another thread decodes, each ask would wait the default 5 ms.
    sys.setswitchinterval(0.00002)
