"""The openai and anthropic clients. Every HTTP model call of theirs passes `request`, whatever began it."""

import functools
from collections.abc import Callable
from typing import Any

from otel_toolcheck.capture import foreign, state
from otel_toolcheck.capture.apis.chat import Chat
from otel_toolcheck.capture.apis.messages import Messages
from otel_toolcheck.capture.apis.providers import provider_attributes
from otel_toolcheck.capture.apis.responses import Responses
from otel_toolcheck.capture.apis.shapes import Api, Reply
from otel_toolcheck.capture.guard import guarded
from otel_toolcheck.capture.model_calls import ModelCall
from otel_toolcheck.capture.patching import Patch
from otel_toolcheck.capture.values import fields

_APIS: dict[str, Api] = {"/chat/completions": Chat(), "/responses": Responses(), "/v1/messages": Messages()}


@guarded
def _begin(sdk: str, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall | None:
    session = state.session
    options = args[1] if len(args) > 1 else kwargs.get("options")
    if session is None or options is None:
        return None
    api = _APIS.get(str(options.url).partition("?")[0])
    if api is None or options.method.lower() != "post" or foreign.suppressed():
        return None
    body = fields(options.json_data)
    if options.extra_json:
        body = {**body, **options.extra_json}
    url = client.base_url
    provider = provider_attributes(sdk, type(client).__name__, url.host, url.port)
    return ModelCall(session, api, body, provider, streamed=bool(kwargs.get("stream")) or body.get("stream") is True)


def _sync(sdk: str, original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def request(client: Any, *args: Any, **kwargs: Any) -> Any:
        call = _begin(sdk, client, args, kwargs)
        if call is None:
            return original(client, *args, **kwargs)
        outer = state.calling.get()
        state.calling.set(True)
        try:
            result = original(client, *args, **kwargs)
        except BaseException as error:
            call.end(Reply(), error)
            raise
        finally:
            state.calling.set(outer)
        call.returned(result)
        return result

    return request


def _async(sdk: str, original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    async def request(client: Any, *args: Any, **kwargs: Any) -> Any:
        call = _begin(sdk, client, args, kwargs)
        if call is None:
            return await original(client, *args, **kwargs)
        outer = state.calling.get()
        state.calling.set(True)
        try:
            result = await original(client, *args, **kwargs)
        except BaseException as error:
            call.end(Reply(), error)
            raise
        finally:
            state.calling.set(outer)
        call.returned(result)
        return result

    return request


PATCHES = [
    Patch(f"{sdk}._base_client", f"{client}.request", functools.partial(wrap, sdk))
    for sdk in ("openai", "anthropic")
    for client, wrap in (("SyncAPIClient", _sync), ("AsyncAPIClient", _async))
]
