"""Which tools have @tool. One of them cannot run unseen, so a result with no span came from something else."""

import time
from collections.abc import Sequence

from otel_toolcheck.capture.runs import PendingRequest
from otel_toolcheck.messages.types import ResultPart

_MOST_NAMES = 10_000
# By name: when it last ran without being matched with a request.
_last_unmatched: dict[str, float] = {}


def note_decorated(name: str) -> None:
    if len(_last_unmatched) < _MOST_NAMES:
        _last_unmatched.setdefault(name, float("-inf"))


def note_unmatched_call(name: str) -> None:
    if name in _last_unmatched:
        _last_unmatched[name] = time.monotonic()


def mark_not_run(results: Sequence[ResultPart], answered: Sequence[PendingRequest]) -> None:
    """Mark the results of requests for decorated tools that no call can have been for."""
    skipped, may_have_run = set[str](), set[str]()
    for request in answered:
        is_skipped = not request.started and _last_unmatched.get(request.name, float("inf")) < request.noted_at
        (skipped if is_skipped else may_have_run).add(request.key)
    for result in results if skipped else ():
        key = result.id or result.name
        result.not_run = key in skipped and key not in may_have_run
