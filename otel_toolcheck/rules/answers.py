"""What a rule has to say: Python's answer to a SQL rule about one distinct value, and a finding."""

from typing import NamedTuple

import msgspec


class Answer(NamedTuple):
    verdict: str  # fail or unknown; a value that passes has no answer
    cause: str  # the same for like failures
    message: str | None = None  # the cause with this value's particulars, if it has any
    unrecorded: str | None = None  # for an unknown: the code of what was not recorded (see dialects/remedies.py)


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    rule: str
    verdict: str
    severity: str
    message: str
    cause: str  # the message without this run's particulars: like findings share it
    reason: str | None = None  # of the waiver, if the verdict is waived
