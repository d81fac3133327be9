"""LiteLLM, in the shapes that its caller sees, whatever the provider. An SDK that it calls in turn is not recorded."""

import functools
import sys
from typing import Any, ClassVar

from otel_toolcheck.capture.apis.chat import Chat
from otel_toolcheck.capture.apis.messages import Messages
from otel_toolcheck.capture.apis.responses import Responses
from otel_toolcheck.capture.apis.shapes import Api
from otel_toolcheck.capture.hooks.event_streams import server_sent, tapped
from otel_toolcheck.capture.hooks.requests import sending, sending_async
from otel_toolcheck.capture.model_calls import ModelCall
from otel_toolcheck.capture.patching import Patch
from otel_toolcheck.capture.session import Session
from otel_toolcheck.capture.values import fields, text, to_json


class _Chat(Chat):
    attributes: ClassVar[dict[str, str]] = {}  # the provider may not be OpenAI


class _Responses(Responses):
    attributes: ClassVar[dict[str, str]] = {}


# By LiteLLM's name for each: its reader, and the parameters that may be given by position.
_ROUTES: dict[str, tuple[Api, tuple[str, ...]]] = {
    "chat_completions": (_Chat(), ("model", "messages")),
    "responses": (_Responses(), ("input", "model")),
    "messages": (Messages(), ("max_tokens", "messages", "model")),
}
# Those that the GenAI conventions name otherwise.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "bedrock_converse": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "ollama_chat": "ollama",
    "vertex_ai": "gcp.vertex_ai",
    "vertex_ai_beta": "gcp.vertex_ai",
    "xai": "x_ai",
}


def _begin(route: str, session: Session, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall | None:
    if route not in _ROUTES or kwargs.get("acompletion"):  # which returns a coroutine, seen when it is awaited
        return None
    api, positions = _ROUTES[route]
    body = dict(zip(positions, args, strict=False)) | kwargs
    provider, body["model"] = _provider_and_model(str(body.get("model")), text(body.get("custom_llm_provider")))
    attributes = {"gen_ai.provider.name": _PROVIDERS.get(provider, provider)}
    return ModelCall(session, api, body, attributes, streamed=bool(body.get("stream")))


def _begin_dispatch(session: Session, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall | None:
    dispatch, given_args, given_kwargs = args
    return _begin(dispatch.route.value, session, given_args, dict(given_kwargs))


def _provider_and_model(model: str, provider: str | None) -> tuple[str, str]:
    """Not by litellm.get_llm_provider, which logs in to some providers."""
    if provider:
        return provider, model.removeprefix(f"{provider}/")
    if "/" in model:
        provider, _, model = model.partition("/")
        return provider, model
    known = fields(sys.modules["litellm"].model_cost.get(model))
    return (text(known.get("litellm_provider")) or "litellm").partition("-")[0], model


def _read(call: ModelCall, result: Any) -> Any:
    whole = isinstance(result, dict) or hasattr(result, "__pydantic_fields_set__")
    return call.end(call.api.reply(fields(result))) if whole else tapped(call, result, _encode)


def _encode(event: Any) -> bytes:
    if isinstance(event, bytes):  # Anthropic's stream, passed through
        return event
    return server_sent(to_json(event) if isinstance(event, dict) else event.model_dump_json(warnings=False))


_begin_chat = functools.partial(_begin, "chat_completions")

PATCHES = [
    # Reached also through a name that was imported before instrument(), as by `from litellm import completion`.
    Patch("litellm.rust_bridge.dispatch", "PublicDispatch.run", functools.partial(sending, _begin_dispatch, _read)),
    Patch(
        "litellm.rust_bridge.dispatch", "PublicDispatch.arun", functools.partial(sending_async, _begin_dispatch, _read)
    ),
    # For releases without that module.
    Patch("litellm", "completion", functools.partial(sending, _begin_chat, _read)),
    Patch("litellm", "acompletion", functools.partial(sending_async, _begin_chat, _read)),
]
