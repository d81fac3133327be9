"""The Model Context Protocol. One call may be a span in the client, in each library between, and in the server."""

from otel_toolcheck.dialects.facts import Dialect, Facts, Kind
from otel_toolcheck.messages.values import first, mapping, text
from otel_toolcheck.otlp.records import Span

_CALL = "tools/call"
# From this version on, a call that needs input returns, and is sent again with it.
_FIRST_WITH_ROUNDS = "2026-07-28"


def classify(span: Span) -> Kind | None:
    return "tool" if span.attributes.get("mcp.method.name") == _CALL and _tool_name(span) else None


def _tool_name(span: Span) -> str | None:
    return text(first(span.attributes, "gen_ai.tool.name", "mcp.tool.name")) or text(
        span.name.partition(f"{_CALL} ")[2]
    )


def read(span: Span, facts: Facts) -> None:
    if facts.kind == "tool" and span.attributes.get("mcp.method.name") == _CALL:
        facts.name = _tool_name(span)
        # An agent framework may put these attributes on its own tool span, which has the model's call id.
        facts.transport = "gen_ai.tool.call.id" not in span.attributes
        version = text(span.attributes.get("mcp.protocol.version"))
        facts.single_round = bool(version and version < _FIRST_WITH_ROUNDS) or None
        result = span.attributes.get("gen_ai.tool.call.result")
        if "input_required" in str(result) and first(mapping(result), "resultType", "result_type") == "input_required":
            facts.paused = True


DIALECT = Dialect(("mcp.", "fastmcp.", "jsonrpc."), classify, read)
