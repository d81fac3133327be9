"""Where capture attaches to other packages. The names are private to them, so a test runs through each."""

from otel_toolcheck.capture.hooks import agents, clients, langchain, process, runners

PATCHES = [*clients.PATCHES, *runners.PATCHES, *agents.PATCHES, *langchain.PATCHES, *process.PATCHES]
