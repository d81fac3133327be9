"""Where capture attaches to other packages. The names are private to them, so a test runs through each."""

from otel_toolcheck.capture.hooks import (
    agents,
    botocore,
    clients,
    google_genai,
    langchain,
    litellm,
    mcp,
    process,
    pydantic_ai,
    runners,
)

_MODELS = (clients, google_genai, botocore, litellm)
_FRAMEWORKS = (runners, agents, langchain, pydantic_ai, mcp)

PATCHES = [patch for hook in (*_MODELS, *_FRAMEWORKS, process) for patch in hook.PATCHES]
