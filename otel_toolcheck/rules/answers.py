"""What Python hands back to a SQL rule about one distinct value."""

from typing import NamedTuple


class Answer(NamedTuple):
    verdict: str  # fail or unknown; a value that passes has no answer
    cause: str  # the same for like failures
    message: str | None = None  # the cause with this value's particulars, if it has any


def unrecorded(cause: str, gap: str) -> Answer:
    """An unknown that the setting for `gap` (see dialects.remedies) would mend. SQL's remedy() makes the same mark."""
    return Answer("unknown", f"{cause}\x1f{gap}")
