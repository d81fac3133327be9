"""Telling the guard what happens in a run apart from its hooked tools: its labels, model calls and other tools."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from otel_toolcheck.capture import state
from otel_toolcheck.capture.apis.prompt import Prompt
from otel_toolcheck.capture.apis.shapes import Reply
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.logs import log
from otel_toolcheck.capture.runs import Frame, ModelTurn, PendingRequest, Run
from otel_toolcheck.messages.types import Message, RequestPart, ResultPart

if TYPE_CHECKING:
    from otel_toolcheck.guard.history import Situation
    from otel_toolcheck.guard.live import LiveRun

_MOST_TOOL_NAMES = 10_000

# The tools that the guard has been asked about, or that have been logged as unguarded.
known_tools: set[str] = set()


def live_run(run: Run) -> "LiveRun | None":
    """None unless the current guard has followed the run from its start."""
    live, guard = run.live, state.guard
    return live if live and guard and live.engine is guard._engine else None


def situation(run: Run, turn: int | None) -> "Situation":
    from otel_toolcheck.guard.history import unknown_situation

    if (live := live_run(run)) and not run.missed_by_guard:
        return live.situation(turn, run.resource)
    now = unknown_situation()
    now.service = run.resource.get("service.name")
    return now


def request_key(request: PendingRequest) -> object:
    return request.id or request


def _tell(run: Run, what: Callable[["LiveRun"], object]) -> None:
    """If that fails, the guard knows nothing of the run, which is safer than knowing a part."""
    if live := live_run(run):
        try:
            what(live)
        except Exception:
            run.note_missed_by_guard()
            log.exception(
                "otel_toolcheck: the guard lost track of a run, so on_unknown applies to rules on its history"
            )


def note_agent(agent: Frame, intent: Any, question: object, attributes: Any) -> None:
    from otel_toolcheck.guard.live import LiveRun

    run = agent.run
    if agent.parent is None and run.live is None and state.guard:
        run.follow(LiveRun(state.guard._engine, in_conversation=bool(run.conversation_id)))
    if not agent.in_tool:
        _tell(run, lambda live: live.describe(agent.agent, intent, question, attributes))


def note_resumed(agent: Frame, history: Callable[[], tuple[list[Message], bool]] | None = None) -> None:
    """A framework takes up a paused run. `history` gives its messages so far, and whether those are all."""

    def resume(live: "LiveRun") -> None:
        live.note_resumed()
        if history:
            messages, is_whole = history()
            live.replay(messages, agent.run.resource, is_whole=is_whole)

    if not agent.run.llm_calls and not agent.in_tool:
        _tell(agent.run, resume)


def note_prompt(
    frame: Frame, prompt: Prompt, model: str | None, answered: Sequence[PendingRequest], results: list[ResultPart]
) -> None:
    """A model call starts, and sends `results` for the requests that were `answered`."""
    run = frame.run

    def read(live: "LiveRun") -> None:
        left = list(results)
        for request in answered:
            result = next((found for found in left if (found.id, found.name) == (request.id, request.name)), None)
            if result:
                left.remove(result)
            offered = request.turn.offered
            exists = not offered or offered.definitions is None or request.name in offered.names
            if result and exists and not request.is_decided and not request.started:
                request.is_decided = True  # the result is sent again if this model call fails
                _add_unhooked(live, frame, request.turn, request_key(request), request, result)
        if frame.in_tool or not live.is_with_user(frame.depth, frame.agent):
            return
        live.note_model(model)
        if live.has_replayed:
            live.hear(prompt.said(prompt.reply_start(), len(prompt.sides)))
        else:
            messages = [prompt.message(index) for index in range(len(prompt.sides))]
            live.replay(messages, run.resource, is_whole=not prompt.history_on_server)

    _tell(run, read)


def note_reply(frame: Frame, turn: ModelTurn, reply: Reply) -> None:
    """Count the tools that the provider ran itself."""

    def read(live: "LiveRun") -> None:
        for request in reply.requests:
            if request.on_server and request.name not in frame.output_tools:
                result = next((found for found in reply.results if found.id == request.id), None)
                _add_unhooked(live, frame, turn, request.id, request, result)

    _tell(frame.run, read)


def _add_unhooked(
    live: "LiveRun",
    frame: Frame,
    turn: ModelTurn,
    key: object,
    request: PendingRequest | RequestPart,
    result: ResultPart | None,
) -> None:
    from otel_toolcheck.guard.history import read_arguments

    now = live.situation(turn.number, frame.run.resource)
    call = now.call(request.name, read_arguments(request.arguments), frame.agent)
    if live.add_unhooked(key, call, now, result) and note_guarded(request.name):
        remedy = "the provider runs it" if isinstance(request, RequestPart) else "decorate it with @toolcheck.tool"
        log.warning("otel_toolcheck: the tool %r is unguarded, as it ran where no hook is: %s", request.name, remedy)


@never_raises
def note_guarded(tool: str) -> bool:
    """From now on the tool is not logged as unguarded. False if that was so already."""
    if tool in known_tools or len(known_tools) >= _MOST_TOOL_NAMES:
        return False
    known_tools.add(tool)
    return True
