"""What a response says about its price, beyond its token totals. queries/model/tables.sql lists the keys."""

from collections.abc import Callable, Mapping
from typing import Any

from otel_toolcheck.messages.values import integer, mapping, text

Billing = dict[str, Any]
_Fields = Callable[[Any], Mapping[str, Any]]

_STANDARD = ("default", "standard", "standard_only", "auto", "on_demand", "normal")


def unless_standard(level: Any) -> str | None:
    """A service tier or a speed, or None if it is the one that list prices are for."""
    return level.lower() if isinstance(level, str) and level and level.lower() not in _STANDARD else None


def billing_of(response: Mapping[str, Any], usage: Mapping[str, Any], fields: _Fields = mapping) -> Billing:
    """From an OpenAI or Anthropic response; empty for most. `fields` gives the keys of a nested value."""
    found: Billing = {
        "service_tier": unless_standard(response.get("service_tier") or usage.get("service_tier")),
        "speed": unless_standard(usage.get("speed")),
    }
    for key, group, name in (
        ("web_searches", "server_tool_use", "web_search_requests"),
        ("input_audio_tokens", "prompt_tokens_details", "audio_tokens"),
        ("output_audio_tokens", "completion_tokens_details", "audio_tokens"),
    ):
        if details := usage.get(group):
            found[key] = integer(fields(details).get(name))
    listed = usage.get("iterations")
    steps = list(map(fields, listed)) if isinstance(listed, list) else []
    # Anthropic's totals leave out compaction, which the same model does, and advisors, which are other models.
    own = [usage, *(step for step in steps if step.get("type") == "compaction")]
    found["cache_write_1h_tokens"] = sum(_written_for_an_hour(part, fields) for part in own)
    found["advisors"] = [_advisor(step, fields) for step in steps if step.get("type") == "advisor_message"]
    return {key: value for key, value in found.items() if value}


def _written_for_an_hour(usage: Mapping[str, Any], fields: _Fields) -> int:
    written = usage.get("cache_creation")
    return (written and integer(fields(written).get("ephemeral_1h_input_tokens"))) or 0


def _advisor(usage: Mapping[str, Any], fields: _Fields) -> Billing:
    fresh, read, written, output = (
        integer(usage.get(f"{kind}_tokens")) or 0
        for kind in ("input", "cache_read_input", "cache_creation_input", "output")
    )
    return {
        "model": text(usage.get("model")),
        "input_tokens": fresh + read + written,
        "output_tokens": output,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": _written_for_an_hour(usage, fields),
    }
