"""OTLP over HTTP."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial

from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from otel_toolcheck.otlp.compression import ENCODINGS
from otel_toolcheck.otlp.decode import Encoding, TooLargeError
from otel_toolcheck.otlp.limits import MAX_BODY_BYTES
from otel_toolcheck.server.intake import READ_SECONDS, Export, Intake, too_large, too_slow
from otel_toolcheck.server.refusals import RETRY_AFTER_SECONDS, Reason, Refusal
from otel_toolcheck.server.signals import SIGNALS, Signal
from otel_toolcheck.server.throttled_log import one_line

PREFIX = "/v1/"

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_ENCODING_OF_TYPE: dict[str, Encoding] = {_PROTOBUF: "protobuf", "application/protobuf": "protobuf", _JSON: "json"}
_SIGNAL_OF_PATH = {signal.name: signal for signal in SIGNALS}
_REFUSAL_HEADERS = {
    Reason.UNAVAILABLE: {"Retry-After": str(RETRY_AFTER_SECONDS)},
    Reason.UNAUTHENTICATED: {"WWW-Authenticate": "Bearer"},
    Reason.WRONG_METHOD: {"Allow": "POST"},
}


def route(intake: Intake) -> Route:
    """Everything under /v1/, so that every error there has the body that OTLP asks for."""
    methods = ["POST", "GET", "PUT", "PATCH", "DELETE", "OPTIONS"]
    return Route(PREFIX + "{signal:path}", partial(_export, intake), methods=methods, name="otlp")


async def refuse(intake: Intake, request: Request, refusal: Refusal) -> Response:
    intake.record(refusal)
    if request.headers.get("connection", "").lower() == "close" and "expect" not in request.headers:
        await _discard_body(request)
    status = Status(code=refusal.reason.grpc_code, message=one_line(str(refusal)))
    response = _respond(request, status, refusal.reason.http_status)
    response.headers.update(_REFUSAL_HEADERS.get(refusal.reason, {}))
    return response


def not_found(request: Request) -> Refusal:
    return Refusal(Reason.NOT_FOUND, f"nothing is received at {request.scope['path']}; use /v1/traces or /v1/logs")


async def _export(intake: Intake, request: Request) -> Response:
    try:
        signal, encoding, compression = _signal(request), _encoding(request), _compression(request)
        with intake.admission() as hold:
            body = await _read_body(request, hold)
            return _respond(request, await intake.take(Export("http", signal, body, encoding, compression)))
    except Refusal as refusal:
        return await refuse(intake, request, refusal)
    except ClientDisconnect:
        return Response(status_code=Reason.INVALID.http_status)


def _signal(request: Request) -> Signal:
    signal = _SIGNAL_OF_PATH.get(request.path_params["signal"])
    if signal is None:
        raise not_found(request)
    if request.method != "POST":
        raise Refusal(Reason.WRONG_METHOD, f"{PREFIX}{signal.name} takes POST, not {request.method}")
    return signal


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _encoding(request: Request) -> Encoding:
    media_type = _media_type(request)
    if media_type not in _ENCODING_OF_TYPE:
        raise Refusal(Reason.UNSUPPORTED, f"the Content-Type must be {_PROTOBUF} or {_JSON}, not {media_type!r}")
    return _ENCODING_OF_TYPE[media_type]


def _compression(request: Request) -> str:
    name = request.headers.get("content-encoding", "").strip().lower() or "identity"
    if name not in ("identity", *ENCODINGS):
        raise Refusal(Reason.UNSUPPORTED, f"the Content-Encoding must be gzip, deflate or zstd, not {name!r}")
    return name


async def _read_body(request: Request, hold: Callable[[int], None]) -> bytes:
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large(TooLargeError(MAX_BODY_BYTES))
    body = bytearray()
    try:
        async with asyncio.timeout(READ_SECONDS):
            async for chunk in request.stream():
                if len(body) + len(chunk) > MAX_BODY_BYTES:
                    raise too_large(TooLargeError(MAX_BODY_BYTES))
                hold(len(chunk))
                body += chunk
    except TimeoutError:
        raise too_slow() from None
    return bytes(body)


async def _discard_body(request: Request) -> None:
    """Closing a socket with unread data resets it, and the sender would never see why it was refused."""
    with contextlib.suppress(TimeoutError, ClientDisconnect, RuntimeError):  # the last: it was read to its end
        async with asyncio.timeout(READ_SECONDS):
            async for _ in request.stream():
                pass


def _respond(request: Request, message: Message, status: int = 200) -> Response:
    if _ENCODING_OF_TYPE.get(_media_type(request)) == "protobuf":
        return Response(message.SerializeToString(), status, media_type=_media_type(request))
    return Response(json_format.MessageToJson(message, indent=None), status, media_type=_JSON)
