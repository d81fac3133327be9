"""Saying which model libraries are loaded but not recorded, or are too old for our hooks."""

import functools
import re
from importlib import metadata
from types import ModuleType
from typing import NamedTuple

import wrapt

from otel_toolcheck.capture import state, summary
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.logs import warn_once


class Hooked(NamedTuple):
    distribution: str
    lost: str  # what is missing when a hook finds nothing to attach to
    oldest: tuple[int, ...] = ()  # set where older releases lack a whole module, so that no hook is even tried


# By the start of the module's name.
HOOKED = {
    "agents": Hooked("openai-agents", "its tool calls or agent names", (0, 20)),
    "aiobotocore": Hooked("aiobotocore", "its model calls"),
    "anthropic": Hooked("anthropic", "the runs and tool calls of its tool runner"),
    "botocore": Hooked("botocore", "its model calls"),
    "fastmcp": Hooked("fastmcp", "some of its tool calls"),
    "google.genai": Hooked("google-genai", "some of its model and tool calls"),
    "langchain_core": Hooked("langchain-core", "its tool calls"),
    "langgraph.pregel": Hooked("langgraph", "its graph names, threads or interrupts", (0, 6)),
    "litellm": Hooked("litellm", "some of its model calls"),
    "mcp": Hooked("mcp", "its tool calls"),
    "openai": Hooked("openai", "the runs and tool calls of its tool runner"),
    "pydantic_ai": Hooked("pydantic-ai-slim", "its agent names, tool calls or output tools"),
}
# Clients that call a model through none of the hooked libraries, by module.
UNCOVERED = {
    "ai21": "ai21",
    "azure.ai.inference": "azure-ai-inference",
    "cerebras.cloud.sdk": "cerebras-cloud-sdk",
    "claude_agent_sdk": "claude-agent-sdk",
    "cohere": "cohere",
    "dashscope": "dashscope",
    "fireworks": "fireworks-ai",
    "google.ai.generativelanguage_v1beta": "google-generativeai",
    "groq": "groq",
    "huggingface_hub.inference._client": "huggingface-hub's InferenceClient",
    "ibm_watsonx_ai": "ibm-watsonx-ai",
    "llama_cpp": "llama-cpp-python",
    "mistralai": "mistralai",
    "ollama": "ollama",
    "openrouter": "openrouter",
    "portkey_ai": "portkey-ai",
    "replicate": "replicate",
    "together": "together",
    "vertexai.generative_models": "vertexai.generative_models",
    "vllm": "vllm",
    "xai_sdk": "xai-sdk",
    "zhipuai": "zhipuai",
}


@functools.cache
def watch() -> None:
    """Look at each of these libraries once it is imported, or now if it has been."""
    for module, name in UNCOVERED.items():
        wrapt.register_post_import_hook(functools.partial(_uncovered_imported, name), module)
    for module, library in HOOKED.items():
        if library.oldest:
            wrapt.register_post_import_hook(functools.partial(_check_version, library), module)


def _uncovered_imported(name: str, module: ModuleType) -> None:
    note_uncovered(name)


@never_raises
def note_uncovered(name: str) -> None:
    message = "%s is not covered: its model calls are recorded only if another instrumentor traces them"
    if state.session and warn_once(f"uncovered {name}", message, name):
        summary.note_uncovered(name)


@never_raises
def _check_version(library: Hooked, module: ModuleType) -> None:
    version = _version(library)
    if version and tuple(map(int, re.findall(r"\d+", version))) < library.oldest:
        _note_unhooked(library, version)


def note_missing_hook(module: str) -> bool:
    """The module lacks a name that we patch. False if it is part of no library that we know."""
    library = next((found for start, found in HOOKED.items() if f"{module}.".startswith(f"{start}.")), None)
    if library and (version := _version(library)):  # with none, it is the application's own package of that name
        _note_unhooked(library, version)
    return library is not None


def _version(library: Hooked) -> str | None:
    try:
        return metadata.version(library.distribution)
    except metadata.PackageNotFoundError:
        return None


def _note_unhooked(library: Hooked, version: str) -> None:
    name = f"{library.distribution} {version}"
    remedy = "upgrade it, or otel_toolcheck if it is the newer"
    message = "%s cannot be hooked in full, so %s are not recorded; %s"
    if state.session and warn_once(f"unhooked {name}", message, name, library.lost, remedy):
        summary.note_uncovered(name)
