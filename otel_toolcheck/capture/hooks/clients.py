"""The openai and anthropic clients. Every HTTP model call of theirs passes `request`, whatever began it."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from otel_toolcheck.capture import state
from otel_toolcheck.capture.apis.chat import Chat
from otel_toolcheck.capture.apis.messages import Messages
from otel_toolcheck.capture.apis.providers import provider_attributes
from otel_toolcheck.capture.apis.responses import Responses
from otel_toolcheck.capture.apis.shapes import Api
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.hooks.httpx_responses import read_reply
from otel_toolcheck.capture.hooks.requests import recording_session
from otel_toolcheck.capture.model_calls import ModelCall
from otel_toolcheck.capture.patching import Patch

_APIS: dict[str, Api] = {"/chat/completions": Chat(), "/responses": Responses(), "/v1/messages": Messages()}
_READABLE = (list, tuple, str, bytes, dict)

_last_provider: tuple[object, object, dict[str, Any]] = (None, None, {})


def _begin(sdk: str, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall | None:
    options: Any = args[1] if len(args) > 1 else kwargs.get("options")
    api = _api_of(options)
    if api is None:
        return None
    # anthropic makes lists of other iterables only later. It may raise, since this runs the caller's own generator.
    for key in ("messages", "tools", "system"):
        value = options.json_data.get(key)
        if value is not None and not isinstance(value, _READABLE) and isinstance(value, Iterable):
            options.json_data = {**options.json_data, key: list(value)}
    return _model_call(sdk, client, api, options, bool(kwargs.get("stream")))


@never_raises
def _api_of(options: Any) -> Api | None:
    if state.session is None or type(options.json_data) is not dict or options.method.lower() != "post":
        return None
    api = _APIS.get(options.url.partition("?")[0])
    return api if api and recording_session() else None


@never_raises
def _model_call(sdk: str, client: Any, api: Api, options: Any, streamed: bool) -> ModelCall | None:
    session = state.session
    if session is None:
        return None
    body = options.json_data
    if options.extra_json:
        body = {**body, **options.extra_json}
    return ModelCall(session, api, body, _provider_of(sdk, client), streamed or body.get("stream") is True)


def _provider_of(sdk: str, client: Any) -> dict[str, Any]:
    """A URL is slow to take apart or to hash, and most calls go where the last one went."""
    global _last_provider
    url, kind = client.base_url, type(client)
    last_url, last_kind, provider = _last_provider
    if url is not last_url or kind is not last_kind:
        provider = provider_attributes(sdk, kind.__name__, url.host, url.port)
        _last_provider = url, kind, provider
    return provider


def _sync(sdk: str, original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def request(client: Any, *args: Any, **kwargs: Any) -> Any:
        call = _begin(sdk, client, args, kwargs)
        if call is None:
            return original(client, *args, **kwargs)
        with call:
            result = original(client, *args, **kwargs)
        read_reply(call, result)
        return result

    return request


def _async(sdk: str, original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    async def request(client: Any, *args: Any, **kwargs: Any) -> Any:
        call = _begin(sdk, client, args, kwargs)
        if call is None:
            return await original(client, *args, **kwargs)
        with call:
            result = await original(client, *args, **kwargs)
        read_reply(call, result)
        return result

    return request


PATCHES = [
    Patch(f"{sdk}._base_client", f"{client}.request", functools.partial(wrap, sdk))
    for sdk in ("openai", "anthropic")
    for client, wrap in (("SyncAPIClient", _sync), ("AsyncAPIClient", _async))
]
