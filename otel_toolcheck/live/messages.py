"""What the span processor and its judging process send each other, and how it is framed."""

from typing import IO

import msgspec

from otel_toolcheck.checking.results import Result
from otel_toolcheck.otlp.records import Span

_LENGTH_BYTES = 8


class Verdict(Result, frozen=True):
    """One run, judged by one contract."""

    severity: str | None  # of the worst failing finding
    span_id: str  # the run's outermost agent span, else its first call
    service: str | None
    agent: str | None
    intent: str | None


class TraceToJudge(msgspec.Struct):
    """The spans of one trace."""

    trace_id: str
    spans: list[Span]
    agent_spans: list[str]
    final: bool  # nothing more will be waited for, so even an incomplete run is judged
    incomplete_reason: str | None  # why spans may be missing, where they cannot show that themselves
    continued: bool  # an earlier run of this trace has been judged


class BatchResult(msgspec.Struct):
    verdicts: list[Verdict] = []
    unfinished: set[str] = set()  # traces that were not judged, as a run in them goes on
    fault: str | None = None


def send(pipe: IO[bytes], message: bytes) -> None:
    rest = memoryview(len(message).to_bytes(_LENGTH_BYTES) + message)
    while rest:
        rest = rest[pipe.write(rest) :]


def receive(pipe: IO[bytes]) -> bytes:
    return _read(pipe, int.from_bytes(_read(pipe, _LENGTH_BYTES)))


def _read(pipe: IO[bytes], size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not (part := pipe.read(size - len(data))):
            raise EOFError("the judging process ended")
        data += part
    return bytes(data)
