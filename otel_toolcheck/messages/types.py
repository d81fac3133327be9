"""A message and its parts, whichever API carried them. Values stay as they were written."""

from typing import Any

import msgspec


class RequestPart(msgspec.Struct, gc=False):
    """The model asks for a tool to be called."""

    id: str | None
    name: str
    arguments: Any  # JSON text, or a value
    on_server: bool = False  # the provider runs the tool
    paused: bool = False  # it waits for approval
    broken_off: bool = False  # the stream stopped inside its arguments
    owner: str | None = None  # the MCP server or the toolset
    free_text: bool = False  # the arguments are a custom tool's plain text, not JSON
    is_error: bool | None = None  # set when a tool on the server reports its failure in the request itself


class ResultPart(msgspec.Struct, gc=False):
    """What a tool returned, as it is given to the model."""

    id: str | None  # that of the request
    name: str | None = None
    content: Any = None
    is_error: bool | None = None  # None: the message does not say
    approval: bool = False  # it answers a request for approval, and is not what a tool returned
    not_run: bool = False  # our capture noted that the request was answered without its tool
    refused: bool = False  # our capture noted that it reads as a guard's refusal


class Message(msgspec.Struct, gc=False):
    role: str  # "system", "user", "assistant" or "tool"; any other role is kept as written
    texts: list[str] = []
    requests: list[RequestPart] = []
    results: list[ResultPart] = []
    has_content: bool = False  # it holds text or media besides requests and results, even if that was not recorded
    masked: bool = False  # a mask stands in place of one of its texts
    ends_in_result: bool = False
    first_request_only: bool = False  # its request is in a field that has no room for a second
