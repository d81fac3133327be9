"""Naming the provider behind a client."""

import functools
import ipaddress
from typing import Any

_OLLAMA_PORT = 11434
_BY_DOMAIN = {
    "openai.com": "openai",
    "anthropic.com": "anthropic",
    "openai.azure.com": "azure.ai.openai",
    "cognitiveservices.azure.com": "azure.ai.openai",
    "ai.azure.com": "azure.ai.inference",
    "groq.com": "groq",
    "openrouter.ai": "openrouter",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "ollama.com": "ollama",
    "deepseek.com": "deepseek",
    "mistral.ai": "mistral_ai",
    "x.ai": "x_ai",
    "perplexity.ai": "perplexity",
    "cohere.ai": "cohere",
    "together.xyz": "together",
    "fireworks.ai": "fireworks",
    "cerebras.ai": "cerebras",
}
_BY_CLASS = {
    "Azure": "azure.ai.openai",
    "Bedrock": "aws.bedrock",
    "Vertex": "gcp.vertex_ai",
    "Foundry": "azure.ai.inference",
}
_PRIVATE_SUFFIXES = (".local", ".localhost", ".internal", ".test", ".invalid", ".example")


@functools.lru_cache(maxsize=256)
def provider_attributes(sdk: str, client_class: str, host: str, port: int | None) -> dict[str, Any]:
    attributes: dict[str, Any] = {
        "gen_ai.provider.name": _provider(sdk, client_class, host, port),
        "server.address": host,
    }
    return attributes | {"server.port": port} if port else attributes


def _provider(sdk: str, client_class: str, host: str, port: int | None) -> str:
    for word, provider in _BY_CLASS.items():
        if word in client_class:
            return provider
    for domain, provider in _BY_DOMAIN.items():
        if f".{host}".endswith(f".{domain}"):
            return provider
    if host.startswith("bedrock") and host.endswith((".amazonaws.com", ".api.aws")):
        return "aws.bedrock"
    if "aiplatform." in host and host.endswith(".googleapis.com"):
        return "gcp.vertex_ai"
    if port == _OLLAMA_PORT or host == "ollama":
        return "ollama"
    return sdk if _is_private(host) else host


def _is_private(host: str) -> bool:
    """A proxy or a test server, whose name says nothing about who serves the model."""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return "." not in host or host.endswith(_PRIVATE_SUFFIXES)
    return True
