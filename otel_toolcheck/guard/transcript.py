"""A provider's message history, read as the situation of the next call."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.guard.history import History, Situation, read_arguments, read_result
from otel_toolcheck.messages.failures import reports_error, reports_not_run, reports_refusal
from otel_toolcheck.messages.histories import as_messages
from otel_toolcheck.messages.reading import read_message
from otel_toolcheck.messages.types import Message, RequestPart, ResultPart
from otel_toolcheck.messages.user import user_messages
from otel_toolcheck.rules.evaluation import Scope
from otel_toolcheck.rules.policies import Call
from otel_toolcheck.rules.values import UNKNOWN


class _WrittenCall(Call):
    """A call whose arguments and result are text. They are parsed only if a rule reads them, which few do."""

    _arguments: str
    _content: str

    @cached_property
    def args(self) -> Any:
        return read_arguments(self._arguments)

    @cached_property
    def result(self) -> Any:
        return read_result(self._content)[0]

    @cached_property
    def failed(self) -> bool:
        return reports_error(self._content)

    def scope(self, other: Call | None = None) -> Scope:
        return {**super().scope(other), "args": self.args, "result": self.result, "failed": self.failed}


def _written_call(now: Situation, request: RequestPart, result: ResultPart) -> Call:
    call = object.__new__(_WrittenCall)
    fields = vars(call)
    fields.update(vars(now.call(request.name, UNKNOWN)), _arguments=request.arguments, _content=result.content)
    del fields["args"], fields["result"], fields["failed"]
    if request.is_error or result.is_error:
        fields["failed"] = True
    return call


def read_messages(history: Iterable[Any]) -> list[Message]:
    """Dicts are read where they lie. Only what holds SDK objects is copied."""
    messages: list[Message] = []
    for item in history:
        is_plain = type(item) is dict and ("role" in item or "type" in item)
        for key in ("content", "parts", "tool_calls") if is_plain else ():
            if (inner := item.get(key)) is not None and type(inner) is not str:
                is_plain = is_plain and type(inner) is list and all(type(part) is dict for part in inner)
        if is_plain:
            messages.append(read_message(item))
        else:
            messages += map(read_message, as_messages([item]))
    return messages


def read_situation(
    messages: list[Message], labels: Situation, is_named: Callable[[str], bool], call_id: str | None = None
) -> Situation:
    """`labels` with the calls of this history. Arguments and results are read only for tools that `is_named`.

    The history ends before the reply that asks for the next call or, given `call_id`, with it and any results so far.
    """
    now = dataclasses.replace(labels, run=History(), conversation=History(), said=[], turn=0)
    turns = list(_turns(messages))
    if call_id is not None and not (turns and any(request.id == call_id for request in turns[-1][1])):
        raise ToolcheckError(f"the last reply in `messages` has no request with the call_id {call_id!r}")
    before = messages if call_id is None else messages[: turns[-1][0]]
    said, seen = user_messages(before), 0
    speaks = [at for at, message in enumerate(before) if message.role == "user" and message.has_content]
    for number, (at, requests, results) in enumerate([*turns, (len(messages), [], [])], 1):
        while seen < len(speaks) and speaks[seen] < at:
            # Text that comes with results, or may be one, goes on with the run. Anything else begins the next.
            if not _goes_on(before, speaks[seen]):
                now.run, now.question = History(), UNKNOWN if said[seen] is None else said[seen]
            now.said.append(said[seen])
            seen += 1
        now.turn = number
        is_asking = call_id is not None and number == len(turns)
        for request, result in _paired(requests, results):
            if is_asking and request.id == call_id:
                return now
            _add(now, request, result, is_named(request.name))
    return now


def _goes_on(messages: list[Message], at: int) -> bool:
    """Whether a user's message stands between a reply that asked for tools and the next reply."""
    while at and messages[at].role != "assistant":
        at -= 1
    return any(not request.on_server for request in messages[at].requests)


def _turns(messages: list[Message]) -> Iterator[tuple[int, list[RequestPart], list[ResultPart]]]:
    """Each reply of the model: where it starts, its requests, and the results up to the next reply."""
    turn: tuple[int, list[RequestPart], list[ResultPart]] | None = None
    in_reply = False
    for at, message in enumerate(messages):
        if message.role == "assistant" and not in_reply:
            if turn:
                yield turn
            turn = at, [], []
        in_reply = message.role == "assistant"
        if turn:
            turn[1].extend(message.requests)
            turn[2].extend(message.results)
    if turn:
        yield turn


def _paired(requests: list[RequestPart], results: list[ResultPart]) -> Iterator[tuple[RequestPart, ResultPart | None]]:
    """By id or, where either has none (as with Gemini), by name and order."""
    left = list(results)
    for request in requests:
        for place, result in enumerate(left):
            if request.id == result.id if request.id and result.id else result.name in (None, request.name):
                yield request, left.pop(place)
                break
        else:
            yield request, None


def _add(now: Situation, request: RequestPart, result: ResultPart | None, is_named: bool) -> None:
    if request.paused or (result and reports_not_run(result.content)):
        return
    value, failed = UNKNOWN, False
    is_refusal = result is not None and reports_refusal(result.content, or_declined=True)
    if not is_named:
        call = Call(request.name, turn=now.turn)
    elif result and type(result.content) is str and type(request.arguments) is str and not request.free_text:
        call = _written_call(now, request, result)
    else:
        if result:
            value, failed, _ = read_result(result.content)
        failed = failed or bool(request.is_error or (result and result.is_error))
        args = request.arguments if request.free_text else read_arguments(request.arguments)
        call = dataclasses.replace(now.call(request.name, args), result=value, failed=failed)
    for history in (now.run, now.conversation):
        if is_refusal:
            history.add_said_refused(call)
        elif result or request.on_server:
            history.add(call)
        else:
            history.unfinished.append(call)
