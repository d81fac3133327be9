"""Capture's lock and its id generator. A forked child gets new ones."""

import os
import random
import threading

# The garbage collector and signal handlers can end a span in the middle of any of our code. So this lock is re-entrant,
# and it is the only one: two could be taken in either order.
lock = threading.RLock()

# Not the shared generator, which an application may have seeded.
_random = random.Random()


def new_trace_id() -> str:
    return f"{_random.getrandbits(128) or 1:032x}"


def new_span_id() -> str:
    return f"{_random.getrandbits(64) or 1:016x}"


def _after_fork() -> None:
    global lock
    lock = threading.RLock()
    _random.seed()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
