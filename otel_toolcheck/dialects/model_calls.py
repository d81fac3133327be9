"""A model call's input and output messages, read into its facts."""

import re
from collections import defaultdict
from typing import Any

from otel_toolcheck.dialects.definitions import read_tool_set
from otel_toolcheck.dialects.facts import Answer, Facts, Request
from otel_toolcheck.dialects.history import History, listed_history, written_history
from otel_toolcheck.dialects.memory import memory
from otel_toolcheck.dialects.said import read_continuation, read_said
from otel_toolcheck.messages.billing import billing_of, unless_standard
from otel_toolcheck.messages.failures import reports_error, reports_not_run, reports_refusal
from otel_toolcheck.messages.reading import arguments_of, read_message
from otel_toolcheck.messages.text_requests import is_text_result, text_request
from otel_toolcheck.messages.types import Message, RequestPart, ResultPart
from otel_toolcheck.messages.values import canonical, fingerprint, first, mapping, parsed, text, tool_result

# Some loops replay parallel calls one by one, each before its result. This is how far back we look for those.
_WIDEST_INTERLEAVED_TURN = 32
_LAST_CHOICE = 62  # SQL keeps the choices as bits
# LangChain and Instructor name the tool for structured output after its class.
_CLASS_NAME = re.compile(r"[A-Z]+[a-z][A-Za-z0-9]*")


def read_output(messages: list[Any] | None, facts: Facts, *, one_reply: bool = False) -> None:
    """Several messages are candidate replies, unless they hold results or the caller knows them for `one_reply`."""
    if messages is None or facts.requests is not None:
        return
    requests: list[Request] = []
    texts: list[str] = []
    results: list[ResultPart] = []
    masked = False
    for number, raw in enumerate(messages):
        if not isinstance(raw, dict):
            return
        message = read_message(raw)
        for request in map(_request, message.requests):
            request.choice, request.follows_result = min(number, _LAST_CHOICE), bool(results)
            requests.append(request)
        texts += message.texts
        results += message.results
        masked = masked or message.masked
        one_reply = one_reply or "role" not in raw
        facts.first_request_only = facts.first_request_only or message.first_request_only or None
    if one_reply or results:
        for request in requests:
            request.choice = 0
    if results:
        _read_own_results(results, requests, facts)
    facts.requests = requests
    facts.output = "\n".join(texts) or None
    if facts.output and not requests:
        facts.asks_in_text = facts.asks_in_text or text_request(facts.output)
    elif masked and not requests:
        facts.asks_in_text = facts.asks_in_text or "masked"


def _read_own_results(results: list[ResultPart], requests: list[Request], facts: Facts) -> None:
    """Results in a model's output are those of tools that the provider ran, or that its span's own loop did."""
    by_id = defaultdict(list)
    for request in requests:
        by_id[request.call_id].append(request)
    late = []
    for result in results:
        answer = _answer(result)
        for request in by_id.get(result.id, ()):
            request.server, request.result, request.error = True, answer.result, request.error or answer.error
        if result.id and result.id not in by_id:
            late.append(answer)
    facts.late_answers = late or None


def settle_requests(facts: Facts) -> None:
    """Once every dialect has read a model span: what its requests mean beside its other facts."""
    if not facts.requests:
        if facts.stops_for_tools and not facts.numbered:  # it asked, in a form that cannot be read
            facts.requests = None
        return
    known = memory.get()
    full_names = known.namespaced.get(facts.tool_set_id or "", {})
    offers_one = len(known.tool_sets.get(facts.tool_set_id or "", ())) == 1
    for request in facts.requests:
        name = request.name = full_names.get(request.name, request.name)
        request.forced = offers_one and facts.tool_choice == name
        # OpenAI gives the finish reason "stop" for a tool that was forced.
        had_to = facts.tool_choice in (name, "required") or (offers_one and facts.stops_for_tools is False)
        if had_to and _CLASS_NAME.fullmatch(name):
            request.structured = True


def _request(part: RequestPart) -> Request:
    args, state = arguments_of(part)
    return Request(part.name, part.id, args, state, part.on_server, part.paused, part.is_error)


def read_input(messages: list[Any] | None, facts: Facts) -> None:
    if messages and facts.answers is None:
        read_history(listed_history(messages), facts)


def read_written_input(written: Any, trace_id: str, facts: Facts) -> None:
    """As read_input, from an attribute's value."""
    if written and facts.answers is None:
        read_history(written_history(written, trace_id), facts)


def read_history(history: History, facts: Facts) -> None:
    """Only the end of a history is read in full: the rest was read when it was new."""
    if not history.roles or facts.answers is not None:
        return
    end = len(history.roles)
    tail = _last_messages(history, end, replies=False)
    end -= len(tail)
    facts.resumes = bool(tail) and tail[-1].ends_in_result
    read_said(history, tail, facts)
    facts.answers = []
    results = [result for message in tail for result in message.results]
    if results or not tail:
        replies = _last_messages(history, end, replies=True)
        asked = [request for reply in replies for request in reply.requests]
        facts.answers = _answers(results, asked)
        if results and len(asked) == 1:
            facts.answers += _interleaved(history, end - len(replies))
        # Any text after a request may be its result, unless its neighbours' results came as such.
        if len(results) < len(asked) and (results or replies[-1].requests):
            facts.unanswered = _unanswered(asked, facts.answers)
    elif end and tail[-1].texts and is_text_result(tail[-1].texts[-1]):
        facts.may_resume = facts.result_in_text = True
    if facts.resumes:
        _read_resumed_question(history, facts)
    else:
        _read_question(history, tail, facts)
    if history.roles[0] == "system":
        read_system(history.message(0).texts, facts)


def _last_messages(history: History, end: int, *, replies: bool) -> list[Message]:
    """The messages just before `end` that are all replies of the model, or all something else."""
    start, roles = end, history.roles
    while start and (roles[start - 1] == "assistant") == replies:
        start -= 1
    return [*map(history.message, range(start, end))]


def _answers(results: list[ResultPart], asked: list[RequestPart]) -> list[Answer]:
    """Each result, with the id and name of the request that it answers, where that is known."""
    by_id = {request.id: request for request in asked}
    # Some emitters give a request one id and its result another, or none: then only the order joins them.
    by_position = len(asked) == len(results) and not any(r.id and r.id in by_id for r in results)
    answers = []
    for position, result in enumerate(results):
        request = asked[position] if by_position else by_id.get(result.id) if result.id else None
        answer = _answer(result)
        if request and result.name in (None, request.name, request.name.rpartition(".")[2]):
            answer.call_id, answer.name = request.id or result.id, request.name
        answers.append(answer)
    return answers


def _answer(result: ResultPart) -> Answer:
    value, said = tool_result(result.content)
    error = said if said or result.is_error is None else result.is_error
    not_run = result.not_run or reports_not_run(result.content)
    refused = result.refused or reports_refusal(result.content)
    return Answer(result.id, result.name, error, value, not_run=not_run, refused=refused)


def _unanswered(asked: list[RequestPart], answers: list[Answer]) -> list[str] | None:
    """None if a result cannot be told to belong to one request, since it may be that of any."""
    keys = {request.id or request.name for request in asked}
    answered = {answer.call_id or answer.name for answer in answers if answer.fresh}
    return sorted(keys - answered) if answered <= keys else None


def _interleaved(history: History, end: int) -> list[Answer]:
    """The results of the request-result pairs just before `end`, which may belong to the same turn."""
    answers: list[Answer] = []
    while end >= 2 and history.roles[end - 2] == "assistant" and len(answers) < _WIDEST_INTERLEAVED_TURN:
        results = history.message(end - 1).results
        if len(results) != 1:
            break
        failed = reports_error(results[0].content) or results[0].is_error
        answers.append(Answer(results[0].id, error=failed, fresh=False))
        end -= 2
    return answers


def _read_question(history: History, tail: list[Message], facts: Facts) -> None:
    """The last thing that the user said, and how many turns came before it. `tail` is the end, read already."""
    turns, in_turn, roles = 0, False, history.roles
    for back, role in enumerate(reversed(roles), 1):
        if role == "assistant":
            in_turn = False
        elif role == "user" and not in_turn:
            message = tail[-back] if back <= len(tail) else history.message(len(roles) - back)
            if message.has_content:
                if not turns:
                    facts.input = "\n".join(message.texts) or None
                turns, in_turn = turns + 1, True
    if turns and facts.earlier_turns is None:
        facts.earlier_turns = turns - 1


def _read_resumed_question(history: History, facts: Facts) -> None:
    """The last thing that the user said, and how many results follow it. Turns are counted at a run's first call."""
    roles, results = history.roles, None
    for index in reversed([index for index, role in enumerate(roles) if role == "user"]):
        if (message := history.message(index)).has_content:
            if results is None:
                later = roles[index + 1 :]
                results = later.count("tool") + later.count("user")
            if not message.results:  # else it is a remark sent along with results
                facts.input = "\n".join(message.texts) or None
                break
    if facts.replayed_results is None:
        facts.replayed_results = results


def read_system(prompt: Any, facts: Facts) -> None:
    if prompt and facts.system_fingerprint is None and (text(prompt) or not isinstance(prompt, str)):
        facts.system_fingerprint = fingerprint(prompt if isinstance(prompt, str) else canonical(prompt))


def read_tool_choice(choice: Any, facts: Facts) -> None:
    if choice is None or facts.tool_choice is not None:
        return
    if details := mapping(choice):
        named = first(mapping(details.get("function")) or details, "name", "toolName")
        choice = named or first(details, "mode", "type")
    facts.tool_choice = "required" if choice in ("any", "ANY") else text(choice)


def read_price_level(request: dict[str, Any], response: Any, facts: Facts) -> None:
    """The service tier and the speed that a request asked for, unless the response says which it got."""
    for key in ("service_tier", "speed"):
        if level := unless_standard(request.get(key)):
            body = mapping(response)
            if not body.get(key) and not mapping(body.get("usage")).get(key):
                facts.billing = {key: level} | (facts.billing or {})


def read_request_body(body: Any, facts: Facts) -> None:
    """A request as a provider's API takes it."""
    body = parsed(body) if isinstance(body, str) else body
    if isinstance(body, list):
        body = {"messages": body}
    if not isinstance(body, dict):
        return
    read_continuation(body, facts)
    messages = first(body, "messages", "input", "contents")
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if isinstance(messages, list):
        read_input(messages[0] if messages and isinstance(messages[0], list) else messages, facts)
    options = mapping(body.get("config")) or body
    read_system(first(options, "system", "instructions", "system_instruction"), facts)
    read_tool_set(options.get("tools"), facts)
    read_tool_choice(options.get("tool_choice"), facts)


def read_response_body(body: Any, facts: Facts) -> None:
    """A response as a provider's API gives it. Of several choices, applications act on the first."""
    body = mapping(body)
    facts.billing = facts.billing or billing_of(body, mapping(body.get("usage"))) or None
    for key in ("choices", "candidates", "generations"):
        if isinstance(choices := body.get(key), list) and choices:
            choice = choices[0][0] if isinstance(choices[0], list) and choices[0] else choices[0]
            reply = first(mapping(choice), "message", "content")
            break
    else:
        reply = body if "role" in body or "parts" in body else first(body, "output", "message", "content")
    if isinstance(reply, dict):
        reply = [mapping(reply.get("message")) or reply]
    if isinstance(reply, list):
        read_output(reply, facts, one_reply=True)
        facts.response_id = facts.response_id or text(body.get("id"))
