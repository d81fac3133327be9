"""What changes a model call's price beyond its token totals, in any emitter's attributes. It is read last."""

from typing import Any

from otel_toolcheck import names
from otel_toolcheck.dialects.facts import Dialect, Facts, Request
from otel_toolcheck.messages.billing import Billing, billing_of, unless_standard
from otel_toolcheck.messages.values import first, integer, mapping, sequence, text
from otel_toolcheck.otlp.records import Span

# The tier that served the call, else the one that was asked for.
_TIERS = (
    "openai.response.service_tier",
    "gen_ai.openai.response.service_tier",
    "anthropic.response.service_tier",
    "gen_ai.response.service_tier",
    "openai.request.service_tier",
    "gen_ai.openai.request.service_tier",
    "gen_ai.request.service_tier",
)
_COUNTS = {
    "cache_write_1h_tokens": ("anthropic.usage.cache_creation.ephemeral_1h_input_tokens",),
    "input_audio_tokens": ("llm.token_count.prompt_details.audio", "gen_ai.usage.details.input_audio_tokens"),
    "output_audio_tokens": ("llm.token_count.completion_details.audio", "gen_ai.usage.details.output_audio_tokens"),
}
_RAW_USAGE = "gen_ai.usage.raw"  # as the provider wrote it
_ATTRIBUTES = frozenset((names.BILLING, _RAW_USAGE, *_TIERS, *(key for keys in _COUNTS.values() for key in keys)))
_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens")
# Hosted tools that are billed by something that the response does not report.
_UNPRICED_TOOLS = ("code_interpreter", "image_generation")


def read(span: Span, facts: Facts) -> None:
    if facts.kind != "llm":
        return
    found = facts.billing or {}
    if not _ATTRIBUTES.isdisjoint(span.attributes):
        found = _of_attributes(span.attributes) | found
    if hosted := [request for request in facts.requests or () if request.server and not request.error]:
        found = _of_hosted_tools(hosted) | found
    facts.billing = found or None


def _of_attributes(attributes: dict[str, Any]) -> Billing:
    own = mapping(attributes.get(names.BILLING))
    found: Billing = {key: integer(own.get(key, first(attributes, *keys))) for key, keys in _COUNTS.items()}
    found["service_tier"] = unless_standard(own.get("service_tier") or first(attributes, *_TIERS))
    found["speed"] = unless_standard(own.get("speed"))
    found["web_searches"] = integer(own.get("web_searches"))
    found["advisors"] = [
        {"model": text(advisor.get("model")), **{key: integer(advisor.get(key)) or 0 for key in _TOKENS}}
        for advisor in map(mapping, sequence(own.get("advisors")) or ())
    ]
    return billing_of({}, mapping(attributes.get(_RAW_USAGE))) | {key: value for key, value in found.items() if value}


def _of_hosted_tools(hosted: list[Request]) -> Billing:
    # Opening a page, or looking in one, is no search.
    used = [each.name for each in hosted if mapping(each.args).get("type") not in ("open_page", "find", "find_in_page")]
    found = {
        "web_searches": sum(name.startswith("web_search") for name in used),
        "file_searches": used.count("file_search"),
        "asked_advisor": "advisor" in used,
        "unpriced_tool": next((name for name in used if name in _UNPRICED_TOOLS), None),
    }
    return {key: value for key, value in found.items() if value}


DIALECT = Dialect(("gen_ai.", "llm.", "ai.", "request_data"), lambda _: None, read)
