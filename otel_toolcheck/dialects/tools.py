"""A tool call's arguments and result, read into its facts."""

from typing import Any

from otel_toolcheck.dialects.facts import Facts
from otel_toolcheck.messages.values import call_arguments, first, mapping, text, tool_result


def read_arguments(value: Any, facts: Facts) -> None:
    if facts.args is None and value is not None:
        facts.args, facts.args_state = call_arguments(value)


def read_result(value: Any, facts: Facts) -> None:
    if facts.result is None and value is not None:
        facts.result, failed = tool_result(value)
        facts.error = facts.error or failed


def read_wrapped_result(value: Any, facts: Facts) -> None:
    """A result that may be inside a serialised LangChain ToolMessage."""
    message = mapping(first(mapping(value), "data", "kwargs"))
    if "tool_call_id" not in message:
        read_result(value, facts)
        return
    facts.call_id = facts.call_id or text(message["tool_call_id"])
    facts.error = facts.error or message.get("status") == "error"
    read_result(message.get("content"), facts)


def read_handoff(target: str, facts: Facts) -> None:
    """The span does not say what the model called it. This is the usual name; a paired request corrects it."""
    facts.handoff = True
    facts.name = f"transfer_to_{'_'.join(target.lower().split())}"
