"""The facts of one span, in the same fields whichever library emitted it. queries/model turns these into runs."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import msgspec

from otel_toolcheck.messages.text_requests import TextRequest
from otel_toolcheck.messages.values import ArgsState
from otel_toolcheck.otlp.records import Span

# A chain is a framework's wrapper: it keeps the agents inside it together, but is no agent itself.
Kind = Literal["llm", "tool", "agent", "chain", "other"]


class Request(msgspec.Struct, omit_defaults=True, gc=False):
    """A tool request as it is stored: `args` and `result` are canonical JSON."""

    name: str
    call_id: str | None = None
    args: str | None = None
    args_state: ArgsState = "missing"
    server: bool = False  # the provider or the framework answers it, with no span
    paused: bool = False
    error: bool | None = None  # of a server-side tool, whose result comes in the same reply
    result: str | None = None
    choice: int = 0  # which of several candidate replies holds it
    follows_result: bool = False  # the model saw a result within this same span before it asked
    structured: bool = False  # it looks like structured output that is sent as a tool
    forced: bool = False  # the only tool on offer, and forced, so the application may want no further reply


class Answer(msgspec.Struct, omit_defaults=True, gc=False):
    """A tool's result, as it was sent back to the model."""

    call_id: str | None = None
    name: str | None = None
    error: bool | None = None
    result: str | None = None
    fresh: bool = True  # it follows the last reply; an older one may still answer that turn
    not_run: bool = False  # the framework wrote it, for a request that it passed over
    refused: bool = False  # it reads as a guard's refusal


class Facts(msgspec.Struct, omit_defaults=True, gc=False):
    """None always means "not recorded"."""

    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str | None = None
    start_ns: int = -1
    end_ns: int = -1
    scope: str | None = None
    resource: int = -1
    kind: Kind | None = None
    error: bool | None = None
    paused: bool | None = None
    lossy: bool | None = None  # attributes that matter were dropped
    unreadable: bool | None = None  # a dialect raised an exception on it
    fragment: bool | None = None  # its emitter gives each step of the run a trace of its own
    agent: str | None = None
    intent: str | None = None
    conversation_id: str | None = None
    labels: dict[str, Any] | None = None
    input: str | None = None
    output: str | None = None
    tool_set_id: str | None = None
    numbered_turn: int | None = None
    numbered: int | None = None  # 1 for a span that its run span counts
    is_step: bool | None = None  # a framework's span around one model call and its tools
    fails_tool: bool | None = None  # a part of the tool span above it, whose failure is the tool's

    # An agent span. `name` is what to call it if no span in the run names an agent.
    dropped_labels: bool | None = None
    traces_tools: bool | None = None  # its framework emits a span for every tool that runs
    counted_llm_calls: int | None = None
    counted_tool_calls: int | None = None
    abandoned: bool | None = None  # on a span of the kind "other": spans of its trace were dropped
    own_run: bool | None = None  # our capture or importer wrote it, and says itself if the run is not whole
    ends_on_tool: bool | None = None  # the emitter says that no model call followed the last tool
    last_result_id: str | None = None  # its output ends in the result of this request
    ends_structured: bool | None = None  # and that request was for structured output
    returned: str | None = None  # its answer, in the form of a tool's result
    total_input_tokens: int | None = None
    total_output_tokens: int | None = None

    # A model span.
    provider: str | None = None
    model: str | None = None
    response_id: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    billing: dict[str, Any] | None = None  # what else its price depends on
    requests: list[Request] | None = None
    stops_for_tools: bool | None = None  # its finish reason is a tool call; any other reason proves nothing
    asks_in_text: TextRequest | None = None
    first_request_only: bool | None = None  # the format has no room for a second request
    answers: list[Answer] | None = None
    late_answers: list[Answer] | None = None  # results in its reply, of tools that the provider began in an earlier one
    unanswered: list[str] | None = None  # the ids (else names) of requests that its input replays with no result
    resumes: bool | None = None  # its input ends in a tool's result
    may_resume: bool | None = None  # or in text that may be one
    result_in_text: bool | None = None  # and that text reads as one, such as "Observation: 4"
    replayed_results: int | None = None  # its input has at least this many results after the question
    earlier_turns: int | None = None
    said: list[str | None] | None = None  # the user's messages since the last reply, as in messages/user.py
    said_earlier: list[str | None] | None = None  # those before it; left out in the middle of a tool loop
    # A stream whose reply is on a later span beside it: both have this key, and the later one has `ends_stream`.
    stream: str | None = None
    ends_stream: bool | None = None
    tool_choice: str | None = None
    system_fingerprint: str | None = None
    tools_fingerprint: str | None = None  # spans of a trace that share it offer the same tools

    # A tool span.
    name: str | None = None
    call_id: str | None = None
    args: str | None = None
    args_state: ArgsState | None = None
    result: str | None = None
    error_message: str | None = None
    function: str | None = None
    transport: bool | None = None  # one leg of a remote (MCP) call, which may duplicate the caller's span
    single_round: bool | None = None  # its version of MCP never sends one call twice
    handoff: bool | None = None
    refused: bool | None = None  # the tool was stopped before it ran; a span directly below it may say so
    unfinished: bool | None = None  # it lacks a result that its emitter would record, which is how some pauses look


class Remedy(NamedTuple):
    """The setting that makes emitters whose scope starts with `scope` record `gaps` (keys in remedies.py)."""

    scope: str
    gaps: tuple[str, ...]
    setting: str


CONTENT = ("requests", "arguments", "results", "input", "questions", "output", "offered")


class Dialect(NamedTuple):
    """How to read one family of emitters. Several may apply to a span, in the order of reader.DIALECTS."""

    # The attribute namespaces that it reads. It is asked only about spans that use one.
    prefixes: tuple[str, ...]
    classify: Callable[[Span], Kind | None]  # None leaves the kind to a later dialect
    read: Callable[[Span, Facts], None]  # sets the facts that it knows; `kind` is already set
    scopes: tuple[str, ...] = ()  # it is also asked about every span of these scopes
    remedies: tuple[Remedy, ...] = ()
