"""OTLP over gRPC."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from otel_toolcheck.otlp.limits import MAX_BODY_BYTES
from otel_toolcheck.server.guard import Guard
from otel_toolcheck.server.intake import QUEUE_SECONDS, READ_SECONDS, Export, Intake, busy, too_slow
from otel_toolcheck.server.refusals import RETRY_AFTER_SECONDS, Reason, Refusal
from otel_toolcheck.server.signals import SIGNALS, Signal

_STATUS_CODES = {code.value[0]: code for code in grpc.StatusCode}
# A message's size is known only once it is read, so memory is bounded by reading few at a time. grpc's own
# maximum_concurrent_rpcs would answer RESOURCE_EXHAUSTED, on which a Collector drops the batch.
_READERS = 4
_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_BODY_BYTES),
    ("grpc.so_reuseport", 0),  # or a second receiver would share the port in silence
)


def build_server(intake: Intake, guard: Guard) -> grpc.aio.Server:
    service = _Service(intake, guard)
    # On the wire a unary call is a stream of one. Taking it as a stream lets us refuse it unread.
    handlers = [
        grpc.method_handlers_generic_handler(
            signal.grpc_service, {"Export": grpc.stream_unary_rpc_method_handler(partial(service.export, signal))}
        )
        for signal in SIGNALS
    ]
    return grpc.aio.server(handlers=handlers, options=_OPTIONS)


class _Service:
    def __init__(self, intake: Intake, guard: Guard) -> None:
        self._intake = intake
        self._guard = guard
        self._readers = asyncio.Semaphore(_READERS)

    async def export(self, signal: Signal, _requests: Any, context: Any) -> bytes:
        try:
            self._guard.check_token(dict(context.invocation_metadata() or ()).get("authorization", ""))
            with self._intake.admission() as hold:
                body = await self._read(context, hold)
                return (await self._intake.take(Export("grpc", signal, body))).SerializeToString()
        except Refusal as refusal:
            self._intake.record(refusal)
            await _abort(context, refusal)

    async def _read(self, context: Any, hold: Callable[[int], None]) -> bytes:
        try:
            async with asyncio.timeout(QUEUE_SECONDS):
                await self._readers.acquire()
        except TimeoutError:
            raise busy() from None
        try:
            async with asyncio.timeout(READ_SECONDS):
                body = await context.read()
        except TimeoutError:
            raise too_slow() from None
        finally:
            self._readers.release()
        if not isinstance(body, bytes):
            raise Refusal(Reason.INVALID, "the gRPC call held no whole message within the size limit")
        hold(len(body))
        return body


async def _abort(context: Any, refusal: Refusal) -> NoReturn:
    status = Status(code=refusal.reason.grpc_code, message=str(refusal))
    trailers = []
    if refusal.reason is Reason.UNAVAILABLE:
        # The Collector looks for the delay in the status details, and Python's exporter in a trailer of its own.
        retry = RetryInfo(retry_delay={"seconds": RETRY_AFTER_SECONDS})
        status.details.add().Pack(retry)
        trailers.append(("google.rpc.retryinfo-bin", retry.SerializeToString()))
    trailers.append(("grpc-status-details-bin", status.SerializeToString()))
    await context.abort(_STATUS_CODES[status.code], status.message, tuple(trailers))
    raise AssertionError("abort() raises")
