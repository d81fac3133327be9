"""The agent's ways to the scripted model: the real clients over a transport that never opens a socket."""

import json
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from otel_toolcheck.capture import state
from otel_toolcheck.capture.apis.chat import Chat
from otel_toolcheck.capture.model_calls import ModelCall
from otel_toolcheck.demo import desk
from otel_toolcheck.demo.script import Case, Json, anthropic_message, chat_completion

Ask = Callable[[str], str]

_CHAT = Chat()


def installed() -> list[str]:
    return [sdk for sdk in ("openai", "anthropic") if find_spec(sdk)]


def agents(cases: list[Case]) -> list[Ask]:
    """The desk on each installed SDK, or else on none."""
    makers = {"openai": _on_openai, "anthropic": _on_anthropic}
    return [makers[sdk](cases) for sdk in installed()] or [partial(desk.ask_openai, partial(_without_client, cases))]


def http_library(sdk: Any) -> Any:
    """The module that this version of an SDK sends with: httpx2, or httpx in older ones."""
    modules = (kind.__module__.partition(".")[0] for kind in sdk.DefaultHttpxClient.__mro__)
    return import_module(next(name for name in modules if name.startswith("httpx")))


def _options(sdk: Any, answer: desk.Send) -> dict[str, Any]:
    http = http_library(sdk)
    transport = http.MockTransport(lambda request: http.Response(200, json=answer(json.loads(request.content))))
    client = http.Client(transport=transport, trust_env=False)
    return {"api_key": "none", "base_url": "http://scripted.invalid", "http_client": client}


def _on_openai(cases: list[Case]) -> Ask:
    import openai

    client = openai.OpenAI(**_options(openai, partial(chat_completion, cases)))
    return partial(desk.ask_openai, lambda request: client.chat.completions.create(**request).to_dict())


def _on_anthropic(cases: list[Case]) -> Ask:
    import anthropic

    client = anthropic.Anthropic(**_options(anthropic, partial(anthropic_message, cases)))
    return partial(desk.ask_anthropic, lambda request: client.messages.create(**request).to_dict())


def _without_client(cases: list[Case], request: Json) -> Json:
    """What the hook in a client does, done by hand."""
    response = chat_completion(cases, request)
    if state.session:
        call = ModelCall(state.session, _CHAT, request, {"gen_ai.provider.name": "openai"}, streamed=False)
        call.end(_CHAT.reply(response))
    return response
