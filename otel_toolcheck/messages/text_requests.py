"""Replies that ask for a tool in their text, where no instrumentor sees a request."""

import re
from typing import Literal

# action: a ReAct step. code: a code agent's step, which may call any number of tools. markup: a model's own syntax
# for a call, or a printed request object. masked: the whole text is a mask, so it may be any of these.
TextRequest = Literal["action", "code", "markup", "masked"]

_READ_AT_EACH_END = 4000
_HINTS = ("action", "thought", "tool", "function", "argu", "args", "parameters", "<code>", "<invoke")
_FORMS: tuple[tuple[TextRequest, re.Pattern[str]], ...] = (
    (
        "action",
        re.compile(
            r"^\W{0,4}Action(?: \d+)?\W{0,3}:[* ]*(?!Final Answer|Finish\b)`?[\w.-]+"
            r"(?:[\[(]|:|`?\s+\W{0,4}Action Input|`?$)"
            r"""|["']action["']\s*:\s*["'](?!Final Answer)[\w.-]+["']\s*,\s*["']action_input["']""",
            re.M,
        ),
    ),
    ("code", re.compile(r"\A\W*(?:Thoughts?:.*?(?:<code>|```(?:py|tool_code))|<code>\n)", re.S)),
    (
        "markup",
        re.compile(
            r"<tool_call>|<tool_use>|<function_calls>|<function=|<invoke name=|\[TOOL_CALLS\]|```tool_code"
            r"|(?:ToolCall|ToolUseBlock|FunctionCall|ToolCallPart)\(\w+="
            r"""|tool_calls["']?[=:] ?\[[\w{]|["']type["']: ?["'](?:tool_use|tool_call|function_call)["']"""
            r"""|\{\s*["'](?:name|tool|tool_name)["']\s*:\s*["'][\w.-]+["']\s*,\s*["'](?:arguments|args|parameters)["']"""
        ),
    ),
)
# How loops introduce a result that they send back as the user's text.
_RESULT = re.compile(
    r"(?i)\W{0,4}(?:(?:observation(?: \d+)?|(?:tool|function|code|execution)[ _](?:result|output|response|log)s?)"
    r"(?: (?:of|from|for) \S{1,80}?)?[*\s]{0,3}[:>\]]|exitcode: \d|\w+(?: for [^\n]{1,200})?\] Result:)"
)


def is_text_result(said: str) -> bool:
    """Whether a user message opens as a tool's result does, such as "Observation: 4"."""
    return bool(_RESULT.match(said))


def text_request(reply: str) -> TextRequest | None:
    """The form in which this text asks for a tool, if it does."""
    if len(reply) > 2 * _READ_AT_EACH_END:
        reply = f"{reply[:_READ_AT_EACH_END]}\n{reply[-_READ_AT_EACH_END:]}"
    lowered = reply.lower()
    if not any(hint in lowered for hint in _HINTS):
        return None
    return next((form for form, pattern in _FORMS if pattern.search(reply)), None)
