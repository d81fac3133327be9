"""Asking the guard of `instrument(guard=...)` before a tool runs. With no guard, nothing of guard/ is imported."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from otel_toolcheck import names
from otel_toolcheck.capture import forksafe, state
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.logs import log
from otel_toolcheck.capture.runs import Frame, PendingRequest, Run
from otel_toolcheck.capture.scopes import Begin, F, Returned, is_async, is_generator, scoped
from otel_toolcheck.capture.situations import known_tools, live_run, note_guarded, request_key, situation
from otel_toolcheck.capture.state import current_frame
from otel_toolcheck.capture.tool_calls import ToolCall, matches_request, unrecorded_call
from otel_toolcheck.capture.values import snapshot
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.messages.types import Message

if TYPE_CHECKING:
    from otel_toolcheck.guard.api import Guard
    from otel_toolcheck.guard.engine import Admission, Decision
    from otel_toolcheck.guard.history import Situation

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
SERVER_MARKS = "_.-/:"  # what stands between an MCP server's name and its tool's


def raise_refused(decision: "Decision", *_: object) -> Any:
    from otel_toolcheck.guard.api import Refused

    raise Refused(decision)


def reasons(decision: "Decision") -> list[str]:
    """Why a call needs approval, for the person who is asked."""
    return [finding.message for finding in decision.findings] or [decision.message]


class Framework(NamedTuple):
    """How a framework refuses and pauses. Each function is also given the arguments of the hooked function."""

    # Returns or raises what makes the framework send the refusal to the model as the tool's error.
    refuse: Callable[["Decision", Args, Kwargs], Any] = raise_refused
    # Whether a person has approved the call. It may raise the framework's pause. None: it cannot pause here.
    approval: Callable[[ToolCall, "Decision", Args, Kwargs], bool | None] = lambda *_: None
    # The history so far, for a run in which no model call was seen: a resumed one, or one on another client.
    history: Callable[[Args, Kwargs], list[Message] | None] = lambda *_: None
    # False for a call that the framework itself is about to turn down.
    will_run: Callable[[Args, Kwargs], bool] = lambda *_: True


def tool_scope(function: F, begin: Begin, returned: Returned | None = None, framework: Framework | None = None) -> F:
    """As `scoped`, for a tool, which the guard is asked about first. `begin` may raise."""
    how, recording = framework or Framework(), never_raises(begin)
    # A generator's body runs in steps, so it is decided on when its frame opens.
    decides_in_begin = is_generator(function)

    def begin_call(args: Args, kwargs: Kwargs) -> Frame | None:
        if state.session is None:
            return None
        if (guard := state.guard) is None:
            return recording(args, kwargs)
        try:
            call = begin(args, kwargs)
        except Exception:
            log.exception("otel_toolcheck: a tool call could not be read")
            call = unrecorded_call("", None, None)
        if decides_in_begin and isinstance(call, ToolCall):
            check = _Check(guard, call, how, args, kwargs)
            if refusal := check.settle(check.is_for_on_ask() and guard._approves(check.decision)):
                raise_refused(refusal)
        return call

    def checked(call: Any, args: Args, kwargs: Kwargs) -> Any:
        if guard := state.guard:
            check = _Check(guard, call, how, args, kwargs)
            if refusal := check.settle(check.is_for_on_ask() and guard._approves(check.decision)):
                return how.refuse(refusal, args, kwargs)
        return function(*args, **kwargs)

    async def checked_async(call: Any, args: Args, kwargs: Kwargs) -> Any:
        if guard := state.guard:
            check = _Check(guard, call, how, args, kwargs)
            if refusal := check.settle(check.is_for_on_ask() and await guard._approves_async(check.decision)):
                return how.refuse(refusal, args, kwargs)
        return await function(*args, **kwargs)

    return scoped(function, begin_call, returned, checked_async if is_async(function) else checked)


class _Check:
    """One call's way through the guard: a decision, perhaps an approval, and then `settle`."""

    def __init__(self, guard: "Guard", call: ToolCall, framework: Framework, args: Args, kwargs: Kwargs) -> None:
        self._guard, self._call, self._framework, self._given = guard, call, framework, (args, kwargs)
        self._is_approved = False
        self._admission: Admission | None = None
        self._name, self._request = call.name, call.request
        self._is_needed = never_raises(self._prepare)() is not False
        if self._is_needed:
            live, key = live_run(call.run), request_key(self._request) if self._request else call.call_id
            reserved = live.take(key, self._name, call.arguments) if live else None
            self.decision, self._admission = reserved or self._judge()

    def _prepare(self) -> bool:
        """False if the call will not run, or has been decided on already."""
        from otel_toolcheck.guard.middleware import passed

        call, outer = self._call, self._call.parent
        if call.name in (names_passed := passed.get([])):
            names_passed.clear()
            return False
        # One framework's tool, wrapped as another's.
        if isinstance(outer, ToolCall) and outer.name == call.name and outer.framework not in (None, self._framework):  # noqa: SIM102
            if snapshot(outer.arguments) == snapshot(call.arguments):
                outer.framework = None
                return False
        call.framework = self._framework
        if call.request is None and call.function is None:
            self._request = _prefixed_request(call)
            self._name = self._request.name if self._request else call.name
        if self._request:
            self._request.is_decided = True
        note_guarded(self._name)
        return self._framework.will_run(*self._given)

    def _judge(self, *, is_approved: bool = False) -> "tuple[Decision, Admission | None]":
        call = self._call
        tool = self._name or "a tool"
        return self._guard._judge(tool, call.arguments, self._situation, agent=call.agent, is_approved=is_approved)

    def _situation(self) -> "Situation":
        call, run = self._call, self._call.run
        if not call.name:
            raise ToolcheckError("the call could not be read")
        is_nested = isinstance(call.parent, ToolCall)
        if not run.llm_calls and not is_nested and (live := live_run(run)):  # noqa: SIM102
            if (messages := self._framework.history(*self._given)) is not None:
                live.replay(messages, run.resource)
        return situation(run, self._request.turn.number if self._request else _unrequested_turn(run, call.parent))

    def is_for_on_ask(self) -> bool:
        """Whether the call needs an approval that its framework cannot get. If it can, this may raise its pause."""
        if not self._is_needed or not self._guard._needs_approval(self.decision):
            return False
        try:
            answer = self._framework.approval(self._call, self.decision, *self._given)
        except Exception:  # its pause
            self._record()
            raise
        self._is_approved = answer is True
        return answer is None

    def settle(self, is_approved: bool) -> "Decision | None":
        """Count and record the call. Returns the decision if it refuses."""
        if not self._is_needed:
            return None
        guard, call = self._guard, self._call
        if is_approved or self._is_approved:  # other calls may have been made meanwhile
            self.decision, self._admission = self._judge(is_approved=True)
        call.admission = self._admission
        self._record()
        if not guard._refuses(self.decision):
            return None
        call.attributes[names.REFUSED] = True
        call.end()
        return self.decision

    def _record(self) -> None:
        decision, attributes = self.decision, self._call.attributes
        self._guard._record(decision)
        if decision.findings or decision.message:
            attributes[names.GUARD_ACTION] = decision.action
            attributes[names.GUARD_MODE] = self._guard._mode
            attributes[names.GUARD_CONTRACTS] = sorted({finding.contract for finding in decision.findings})


def _unrequested_turn(run: Run, frame: Frame | None) -> int | None:
    """The turn of a call that matches no request. None if code made it: in a tool, or with the model asking nothing."""
    return None if isinstance(frame, ToolCall) or (run.llm_calls and not run.pending) else run.llm_calls


def _prefixed_request(call: ToolCall) -> PendingRequest | None:
    """A loop may offer an MCP server's tool under a prefix. Contracts name it as the model does."""
    endings = tuple(mark + call.name for mark in SERVER_MARKS)
    return next((p for p in list(call.run.pending) if not p.is_decided and p.name.endswith(endings)), None)


@never_raises
def needs_approval(name: str, arguments: Any, call_id: str) -> bool:
    """For a framework that pauses before it starts a tool. A call that is allowed counts from now on."""
    guard, frame = state.guard, current_frame()
    if guard is None or frame is None:
        return False
    run, live = frame.run, live_run(frame.run)
    if live:
        live.release(call_id)
    turn = next((pending.turn.number for pending in list(run.pending) if pending.id == call_id), run.llm_calls)
    decision, admission = guard._judge(name, arguments, lambda: situation(run, turn), agent=frame.agent)
    if live and admission:
        live.reserve(call_id, decision, admission)
    elif admission:
        admission.cancel()
    if is_asking := guard._needs_approval(decision):
        guard._record(decision)
    return is_asking


def install(guard: "Guard | None") -> None:
    """Make this the process's guard, or with None remove it."""
    if state.guard and state.guard is not guard:
        state.guard._current = lambda *_: None
        known_tools.clear()
    if guard:
        guard._current = _current
        guard._engine.lock = cast(Any, _CaptureLock())
    state.guard = guard


def _current(tool: str, args: Any) -> "tuple[Situation, Callable[[Decision, Admission], None] | None] | None":
    """For `decide`: the current run's situation, and how to keep the call counted until its result is sent."""
    frame = current_frame()
    runs = [frame.run] if frame else [run for run in state.recent.get() if run.is_open() and not run.root.ended]
    note_guarded(tool)
    for run in runs:
        for stream in list(run.streams):
            stream.catch_up()
    for run in runs:
        if (live := live_run(run)) is None:
            continue
        waiting = (p for p in list(run.pending) if not p.started and not live.is_reserved(request_key(p)))
        if request := next((p for p in waiting if matches_request(p, tool, args)), None):
            return situation(run, request.turn.number), functools.partial(live.reserve, request_key(request))
    if frame is None and len(runs) != 1:
        return None
    return situation(runs[0], _unrequested_turn(runs[0], frame)), None


class _CaptureLock:
    """A call can end, and so take the guard's lock, in the middle of any code. Two locks could then deadlock."""

    def __enter__(self) -> None:
        forksafe.lock.acquire()

    def __exit__(self, *_: object) -> None:
        forksafe.lock.release()
