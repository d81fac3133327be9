"""The google-genai client, for the Gemini API and Vertex AI, and its automatic function calling."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

from otel_toolcheck.capture.apis.gemini import Gemini
from otel_toolcheck.capture.decorator import keep_result
from otel_toolcheck.capture.functions import real_function
from otel_toolcheck.capture.guarding import tool_scope
from otel_toolcheck.capture.hooks.event_streams import server_sent, tapped
from otel_toolcheck.capture.hooks.requests import begin_call, sending, sending_async
from otel_toolcheck.capture.model_calls import ModelCall
from otel_toolcheck.capture.patching import Patch
from otel_toolcheck.capture.session import Session
from otel_toolcheck.capture.tool_calls import ToolCall, begin_tool
from otel_toolcheck.capture.values import fields, from_json

_API = Gemini()
_GENERATE = re.compile(r"([^/]*):(generateContent|streamGenerateContent)")


def _begin(session: Session, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall | None:
    given = dict(zip(("client", "http_method", "path", "request_dict"), args, strict=False)) | kwargs
    found = _GENERATE.search(given["path"])
    if found is None:
        return None
    client = given["client"]
    provider = {"gen_ai.provider.name": "gcp.vertex_ai" if client.vertexai else "gcp.gemini"}
    if host := urlsplit(client._http_options.base_url or "").hostname:
        provider["server.address"] = host
    body = {**given["request_dict"], "model": found[1]}
    return ModelCall(session, _API, body, provider, streamed=found[2] != "generateContent")


def _read(call: ModelCall, result: Any) -> Any:
    if call.streamed:
        return tapped(call, result, lambda chunk: server_sent(chunk.body))
    try:
        response = fields(from_json(result.body))
    except ValueError:  # the caller gets the same error from the SDK
        response = {}
    return call.end(_API.reply(response))


def _streaming(original: Callable[..., Any]) -> Callable[..., Any]:
    """The original is a generator, which sends nothing until its first step."""

    @functools.wraps(original)
    def request_streamed(*args: Any, **kwargs: Any) -> Iterator[Any]:
        chunks = original(*args, **kwargs)
        call = begin_call(_begin, args, kwargs)
        yield from _read(call, chunks) if call else chunks

    return request_streamed


def _begin_tool(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall | None:
    arguments, function = (*args, *kwargs.values())
    return begin_tool(function.__name__, arguments, real_function(function, function.__name__))


_async_request = functools.partial(sending_async, _begin, _read)
_tool = functools.partial(tool_scope, begin=_begin_tool, returned=keep_result)

PATCHES = [
    Patch("google.genai._api_client", "BaseApiClient.request", functools.partial(sending, _begin, _read)),
    Patch("google.genai._api_client", "BaseApiClient.request_streamed", _streaming),
    Patch("google.genai._api_client", "BaseApiClient.async_request", _async_request),
    Patch("google.genai._api_client", "BaseApiClient.async_request_streamed", _async_request),
    Patch("google.genai._extra_utils", "invoke_function_from_dict_args", _tool),
    Patch("google.genai._extra_utils", "invoke_function_from_dict_args_async", _tool),
]
