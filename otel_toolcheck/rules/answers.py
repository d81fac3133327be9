"""What Python hands back to a SQL rule about one distinct value."""

from typing import NamedTuple


class Answer(NamedTuple):
    verdict: str  # fail or unknown; a value that passes has no answer
    cause: str  # the same for like failures
    message: str | None = None  # the cause with this value's particulars, if it has any
    unrecorded: str | None = None  # for an unknown: the code of what was not recorded (see dialects/remedies.py)
