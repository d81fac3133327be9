"""Bedrock's Converse API, through botocore (boto3) and aiobotocore (aioboto3)."""

import functools
from typing import Any
from urllib.parse import urlsplit

from otel_toolcheck.capture.apis.converse import Converse
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.hooks.event_streams import Tap, server_sent, tapped
from otel_toolcheck.capture.hooks.requests import sending, sending_async
from otel_toolcheck.capture.libraries import note_uncovered
from otel_toolcheck.capture.model_calls import ModelCall
from otel_toolcheck.capture.patching import Patch
from otel_toolcheck.capture.scopes import scoped
from otel_toolcheck.capture.session import Session
from otel_toolcheck.capture.values import to_json

_API = Converse()
_UNCOVERED = ("InvokeModel", "InvokeModelWithResponseStream", "InvokeAgent", "InvokeInlineAgent")


def _begin(session: Session, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall | None:
    """Every call to every AWS service passes here."""
    client, operation, parameters = (*args, *kwargs.values())
    if operation not in ("Converse", "ConverseStream"):
        if operation in _UNCOVERED and "embed" not in str(parameters.get("modelId")):
            note_uncovered(f"Bedrock's {operation}")
        return None
    provider = {"gen_ai.provider.name": "aws.bedrock", "server.address": urlsplit(client.meta.endpoint_url).hostname}
    body = {**parameters, "model": parameters.get("modelId")}
    return ModelCall(session, _API, body, provider, streamed=operation == "ConverseStream")


def _read(call: ModelCall, response: Any) -> None:
    if call.streamed:  # tapped inside, so that the caller's stream stays botocore's own object
        stream = response["stream"]
        stream._event_generator = tapped(call, stream._event_generator, _encode)
    else:
        call.end(_API.reply(response))


def _encode(message: Any) -> bytes:
    headers = message.headers
    if headers.get(":message-type") != "event":
        return server_sent(to_json({"error": headers.get(":exception-type") or headers.get(":error-code")}))
    return server_sent(b'{"%b":%b}' % (headers[":event-type"].encode(), message.payload or b"{}"))


@never_raises
def _note_close(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if isinstance(events := getattr(args[0], "_event_generator", None), Tap):
        events.end_call()


PATCHES = [
    Patch("botocore.client", "BaseClient._make_api_call", functools.partial(sending, _begin, _read)),
    Patch("aiobotocore.client", "AioBaseClient._make_api_call", functools.partial(sending_async, _begin, _read)),
    Patch("botocore.eventstream", "EventStream.close", functools.partial(scoped, begin=_note_close)),
]
