"""What an agent's span says about how its work ended, and how much of it there was. This is how a lost tail shows."""

import re
from typing import Any

from otel_toolcheck.dialects.abridge import SMALL_BYTES
from otel_toolcheck.dialects.facts import Facts
from otel_toolcheck.messages.histories import is_message
from otel_toolcheck.messages.reading import read_message
from otel_toolcheck.messages.values import first, integer, parsed, tool_result

_STRUCTURED = "Returning structured response"  # LangChain's agents close their own request with this
_FOR_TOOLS = re.compile(r"(?i)\b(?:tool[-_]?(?:calls?|use)|function_call)\b")


def stops_for_tools(finish_reason: Any) -> bool | None:
    """Whether a finish reason, or a list of them, is a tool call. Some emitters give "stop" for those too."""
    return bool(_FOR_TOOLS.search(str(finish_reason))) if finish_reason else None


def read_totals(input_tokens: Any, output_tokens: Any, facts: Facts) -> None:
    """Only for totals of this one invocation. Some frameworks add up all that an agent object has ever used."""
    if facts.total_input_tokens is None:
        facts.total_input_tokens, facts.total_output_tokens = integer(input_tokens), integer(output_tokens)


def read_ending(output: Any, facts: Facts) -> None:
    """`output` is what the agent returned: its answer, its messages, or a graph's state that holds them."""
    if output is None:
        return
    value = parsed(output)
    if isinstance(value, dict):
        value = first(value, "outputs") or value
        value = value.get("messages") if isinstance(value, dict) else None
    if isinstance(value, list) and value and isinstance(value[-1], dict) and is_message(value[-1]):
        last = read_message(value[-1])
        if last.texts and (last.results or not last.requests):
            output = last.texts[-1]
        elif last.results and last.results[-1].id:
            facts.last_result_id = last.results[-1].id
            facts.ends_structured = str(last.results[-1].content).startswith(_STRUCTURED) or None
            return
        else:
            facts.ends_on_tool = bool(last.results or last.requests) or None
            return
    if isinstance(output, str) and len(output) < SMALL_BYTES // 2:
        facts.returned = tool_result(output)[0]
