"""From a request's body to fsynced inbox files, in bounded memory. Both transports come through here."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import msgspec
from google.protobuf.message import Message

from otel_toolcheck.otlp.compression import decompress
from otel_toolcheck.otlp.decode import Decoded, DecodeError, Encoding, TooLargeError
from otel_toolcheck.otlp.limits import MAX_BODY_BYTES, MIB
from otel_toolcheck.server.backlog import Backlog, Piece
from otel_toolcheck.server.metrics import Metrics
from otel_toolcheck.server.refusals import Reason, Refusal
from otel_toolcheck.server.signals import Signal
from otel_toolcheck.server.throttled_log import ThrottledLog, one_line
from otel_toolcheck.text import count

# How long a sender may take over one body.
READ_SECONDS = 30
# Well inside an exporter's timeout, so that it hears "try again" and we do no work for one that has left.
QUEUE_SECONDS = 5

_MAX_BYTES_IN_FLIGHT = 2 * MAX_BODY_BYTES
_BYTES_PER_REQUEST = 1 << 16  # the connection's buffers: charging for them also bounds the number of requests
# A file is landed whole, so this bounds the memory that landing takes.
_PIECE_BYTES = 8 * MIB
_WRITERS = 8  # one decodes while the others wait for the disk


class Export(NamedTuple):
    transport: str
    signal: Signal
    body: bytes
    encoding: Encoding = "protobuf"
    compression: str = "identity"


class _Counts(NamedTuple):
    accepted: int
    rejected: int
    reason: str


class Intake:
    """Call it from the event loop alone."""

    def __init__(self, backlog: Backlog, metrics: Metrics) -> None:
        self._backlog = backlog
        self._metrics = metrics
        self._warnings = ThrottledLog()
        self._writers = ThreadPoolExecutor(_WRITERS, thread_name_prefix="toolcheck-intake")
        # Decoding holds the GIL, so taking turns costs nothing, and only one request is in memory at its largest.
        self._decoding = threading.Lock()
        self._in_flight = 0
        self.stopping = False
        metrics.ready.set_function(lambda: self.why_not_ready() is None)

    def why_not_ready(self) -> str | None:
        return self._obstacle() or self._backlog.recent_failure() or self._backlog.why_stuck()

    def _obstacle(self) -> str | None:
        return "the receiver is shutting down" if self.stopping else self._backlog.obstacle()

    @contextlib.contextmanager
    def admission(self) -> Iterator[Callable[[int], None]]:
        """A place for one request, given before its body is read. Call the result with the size of each part read."""
        if obstacle := self._obstacle():
            raise Refusal(Reason.UNAVAILABLE, obstacle)
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if self._in_flight + size > _MAX_BYTES_IN_FLIGHT:
                raise busy()
            self._in_flight += size
            held += size

        try:
            hold(_BYTES_PER_REQUEST)
            yield hold
        finally:
            self._in_flight -= held

    async def take(self, export: Export) -> Message:
        """The response, once all that it acknowledges is on the disk. Raises Refusal."""
        deadline = time.monotonic() + QUEUE_SECONDS
        try:
            return await asyncio.get_running_loop().run_in_executor(self._writers, self._store, export, deadline)
        except Refusal:
            raise
        except TooLargeError as error:
            raise too_large(error) from None
        except DecodeError as error:
            raise Refusal(Reason.INVALID, one_line(str(error))) from None
        except MemoryError:
            raise Refusal(Reason.UNAVAILABLE, "the receiver is out of memory") from None
        except Exception as fault:
            self._warnings.warn("fault", "toolcheck failed on a request, through a fault of its own:", fault)
            raise Refusal(Reason.INTERNAL, "the receiver failed on this request; its log has the cause") from None

    def record(self, refusal: Refusal) -> None:
        self._metrics.refusals.labels(refusal.reason.name.lower()).inc()
        if not self.stopping:
            self._warnings.warn(refusal.reason, f"refused a request: {refusal}")

    def close(self) -> None:
        self._writers.shutdown(cancel_futures=True)

    def _store(self, export: Export, deadline: float) -> Message:
        with self._decoding:
            if time.monotonic() > deadline:
                raise busy()
            if obstacle := self._backlog.obstacle():
                raise Refusal(Reason.UNAVAILABLE, obstacle)
            last_piece, tally = self._write_all_but_last_piece(export)
        if last_piece:  # most requests are one piece, and so wait for the disk side by side
            self._backlog.add(last_piece)
        name = export.signal.name
        self._metrics.requests.labels(export.transport, name).inc()
        self._metrics.accepted.labels(name).inc(tally.accepted)
        if tally.rejected:
            self._metrics.rejected.labels(name).inc(tally.rejected)
            # Python's exporters do not read a partial success, so this may be the only word of it.
            self._warnings.warn("rejected", f"rejected {count(tally.rejected, 'invalid record')}: {tally.reason}")
        return export.signal.response(tally.rejected, tally.reason)

    def _write_all_but_last_piece(self, export: Export) -> tuple[Piece | None, _Counts]:
        """If only some pieces get written, the sender's retry repeats them, and landing skips those."""
        decoded = export.signal.decode(decompress(export.body, export.compression, MAX_BODY_BYTES), export.encoding)
        last_piece = None
        for piece in _pieces(decoded):
            if last_piece:
                self._backlog.add(last_piece)
            last_piece = piece
        accepted = len(decoded.spans) + len(decoded.logs)
        return last_piece, _Counts(accepted, decoded.rejected, one_line(decoded.reason or ""))


def busy() -> Refusal:
    return Refusal(Reason.UNAVAILABLE, "the receiver is busy with other requests")


def too_large(error: TooLargeError) -> Refusal:
    return Refusal(Reason.TOO_LARGE, f"the request is {error}; send smaller batches")


def too_slow() -> Refusal:
    return Refusal(Reason.UNAVAILABLE, f"the request did not arrive whole within {READ_SECONDS} s")


def _pieces(decoded: Decoded) -> Iterator[Piece]:
    encode_into = msgspec.json.Encoder().encode_into
    for kind, records in (("spans", decoded.spans), ("logs", decoded.logs)):
        lines, written = bytearray(), 0
        for number, record in enumerate(records, 1):
            encode_into(record, lines, -1)
            lines += b"\n"
            if len(lines) >= _PIECE_BYTES or number == len(records):
                yield Piece(kind, bytes(lines), number - written)
                lines, written = bytearray(), number
