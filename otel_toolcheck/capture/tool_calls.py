"""One execution of a tool, matched with the run and the request that it belongs to."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from otel_toolcheck import names
from otel_toolcheck.capture import decorated, foreign, forksafe, state
from otel_toolcheck.capture.agent_calls import Agent, note_failure
from otel_toolcheck.capture.conventions import is_error
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.runs import Frame, Origin, PendingRequest, Run
from otel_toolcheck.capture.session import Session
from otel_toolcheck.capture.state import current_frame
from otel_toolcheck.capture.values import plain, snapshot, to_json

if TYPE_CHECKING:
    from otel_toolcheck.guard.engine import Admission

_NO_RESULT = object()


class ToolCall(Frame):
    is_tool = True
    is_recorded = True
    request: PendingRequest | None = None  # the one that asked for it
    framework: object = None  # the hook through which a guard was asked about it
    admission: "Admission | None" = None  # that guard's count of it

    def __init__(
        self, run: Run, parent: Frame | None, name: str, arguments: Any, call_id: str | None, function: str | None
    ) -> None:
        super().__init__(run, parent)
        self.name = name
        self.function = function
        self.call_id = call_id
        self.owner: object = None
        self.result: Any = _NO_RESULT
        self.arguments = arguments
        self._message = ""
        self.attributes: dict[str, Any] = {
            "gen_ai.operation.name": "execute_tool",
            names.KIND: "tool_use",
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
        }
        if call_id:
            self.attributes["gen_ai.tool.call.id"] = call_id
        if self.agent:
            self.attributes["gen_ai.agent.name"] = self.agent
        if run.policy.arguments and run.kept and arguments is not None:
            kept = run.policy.keep_arguments(arguments)
            self.attributes["gen_ai.tool.call.arguments"] = to_json(kept)
        if parent:
            self.attributes[names.TURN] = run.begin_tool_call() if self.is_recorded else run.llm_calls

    def takes_calls(self) -> bool:
        return self.parent is not None and super().takes_calls()

    @never_raises
    def fail(self, kind: str, message: object = "") -> None:
        """For a framework that turns a tool's exception into a result. The first cause given stands."""
        if "error.type" not in self.attributes:
            self.attributes["error.type"] = kind
            self._message = self.run.policy.keep_error(str(message), self.arguments)

    @never_raises
    def end(self, error: BaseException | None = None) -> None:
        if self.ended:
            return
        self.ended = True
        run, attributes = self.run, self.attributes
        try:
            policy = run.policy
            has_failed = note_failure(attributes, error)
            if self.admission:
                self._tell_guard(self.admission)
            if not self.is_recorded:
                return
            if has_failed and error:
                self._message = policy.keep_error(error, self.arguments)
            if self.function:
                attributes[names.FUNCTION] = self.function
            if run.kept and self.result is not _NO_RESULT and is_error(self.result):
                attributes[names.RESULT_IS_ERROR] = True
            if run.kept and self.result is not _NO_RESULT and policy.keeps_result_of(self.name):
                kept = policy.keep_result(self.result)
                attributes["gen_ai.tool.call.result"] = to_json(kept)
            parent_span_id = self.parent.span_id if self.parent else run.parent_span_id
            run.write(
                f"execute_tool {self.name}", self.span_id, parent_span_id, self.start_ns, attributes, self._message
            )
        finally:
            self.result = self.arguments = self.admission = self.request = None
            if self.parent and self.is_recorded:
                run.release()

    def _tell_guard(self, admission: "Admission") -> None:
        failed = "error.type" in self.attributes
        if names.PAUSED in self.attributes:  # it is decided on again when it is taken up
            admission.cancel()
        elif self.result is _NO_RESULT:
            admission.finish(failed=failed)
        else:
            admission.finish(self.result, failed=failed)


class _UnrecordedCall(ToolCall):
    is_recorded = False


def unrecorded_call(name: str, arguments: Any, function: str | None, call_id: str | None = None) -> ToolCall | None:
    """A call that leaves no span, and that a guard must see all the same. None if there is no guard."""
    session, frame = state.session, current_frame()
    if session is None or state.guard is None:
        return None
    run = frame.run if frame else session.new_run(Origin(), None, implicit=True)
    call = _UnrecordedCall(run, frame, name, arguments, call_id, function)
    call.span_id = frame.span_id if frame else call.span_id
    return call


def begin_tool(
    name: str, arguments: Any, function: str | None, *, call_id: str | None = None, owner: object = None
) -> ToolCall | None:
    """None when the call is not to be recorded, or already is. It may raise. `owner` is the wrapper that asks."""
    session = state.session
    is_recorded = session is not None and not foreign.suppressed()
    if not is_recorded:
        decorated.note_unmatched_call(name)
    if session is None:
        return None
    outer = state.frame.get()
    if owner and isinstance(outer, ToolCall) and not outer.ended and outer.owner is not owner:  # noqa: SIM102
        if outer.name == name or outer.function == function:
            # One execution, seen by a framework's hook and then by the decorator, which is nearer to what runs.
            outer.owner, outer.function = owner, function
            return None
    call = _recorded_call(session, name, arguments, function, call_id) if is_recorded else None
    if call := call or unrecorded_call(name, arguments, function, call_id):
        call.owner = owner
    return call


def _recorded_call(
    session: Session, name: str, arguments: Any, function: str | None, call_id: str | None
) -> ToolCall | None:
    origin = foreign.origin("tool", name)
    frame = current_frame()
    runs = [frame.run] if frame else [run for run in state.recent.get() if _can_take_call(run, origin)]
    for run in runs:
        for stream in list(run.streams):
            stream.catch_up()
    with forksafe.lock:
        if runs and not frame and not any(matches_request(pending, name, arguments) for pending in runs[0].pending):
            asking = {pending.turn.run for pending in _requests_in_any_run(session, name, arguments, call_id, origin)}
            runs += [run for run in asking.difference(runs) if run.forgotten]
        if isinstance(frame, ToolCall) and not call_id:  # only a model call inside that tool can have asked for it
            asked = [pending for pending in frame.run.pending if pending.turn.number > frame.attributes[names.TURN]]
        else:
            asked = [pending for run in runs for pending in sorted(run.pending, key=lambda p: -p.turn.number)]
        request = _best_request([pending for pending in asked if not pending.started], name, arguments, call_id, runs)
        if request is None:
            decorated.note_unmatched_call(name)
        if request is None and frame is None:
            if runs and not call_id:
                if any(
                    pending.turn.run is not runs[0] and matches_request(pending, name, arguments) for pending in asked
                ):
                    return None  # identical loops take turns on this thread; the result will show the call
            elif elsewhere := _requests_in_any_run(session, name, arguments, call_id, origin):
                if any(pending.turn.run is not elsewhere[0].turn.run for pending in elsewhere):
                    return None  # its run is ambiguous; the result will show the call
                request = elsewhere[0]
        if request:
            request.started = True
            call_id, arguments = call_id or request.id, _unwrapped(arguments, request)
        frame = frame or (request.turn.run.root if request else runs[0].root if runs else None)
    if frame:
        call = ToolCall(frame.run, frame, name, arguments, call_id, function)
    else:
        call = ToolCall(session.new_run(origin, None, implicit=True), None, name, arguments, call_id, function)
        if not foreign.has_genai_spans(origin):
            call.attributes[names.TURN] = 0  # with no run span to count it, it is judged as a part of a run
    call.request = request
    return call


def _can_take_call(run: Run, origin: Origin) -> bool:
    going = run.is_open() and not run.root.ended and not run.stalled
    return going and (run.app_trace == origin.trace or not origin.trace)


def _best_request(
    asked: list[PendingRequest], name: str, arguments: Any, call_id: str | None, runs: Sequence[Run]
) -> PendingRequest | None:
    if call_id:
        asked = [pending for pending in asked if pending.id == call_id] or [p for p in asked if not p.id]
    named = [pending for pending in asked if pending.name == name]
    if len(named) == 1 and named[0].turn.run is runs[0]:
        return named[0]
    agreeing = [pending for pending in named if matches_request(pending, name, arguments)]
    if agreeing:  # the fullest, as one request's arguments can be a part of another's
        return max(agreeing, key=lambda p: len(p.arguments) if isinstance(p.arguments, dict) else 0)
    named = [pending for pending in named if pending.turn.run is runs[0]]
    # Among several that differ, a guess could take an id that matches a later call better.
    return named[0] if len(named) == 1 or (named and call_id) else None


def _requests_in_any_run(
    session: Session, name: str, arguments: Any, call_id: str | None, origin: Origin
) -> list[PendingRequest]:
    """Requests for just this call in any run, for a tool on a thread that inherited no context."""
    return [
        pending
        for pending in session.runs.named(name)
        if not pending.started
        and _can_take_call(pending.turn.run, origin)
        and (not call_id or pending.id == call_id)
        and matches_request(pending, name, arguments)
    ]


def matches_request(pending: PendingRequest, name: str, arguments: Any) -> bool:
    """Whether the call has every argument that was asked for."""
    if pending.name != name:
        return False
    given, asked = snapshot(_unwrapped(arguments, pending), 16), pending.arguments
    if isinstance(given, dict) and isinstance(asked, dict):
        return all(key in given and given[key] == value for key, value in asked.items())
    return bool(given == asked)


def _unwrapped(arguments: Any, request: PendingRequest) -> Any:
    """The arguments of a tool that takes them all as one dict or model, or its one argument under any name."""
    asked = request.arguments
    if isinstance(arguments, dict) and len(arguments) == 1 and isinstance(asked, dict):
        ((key, value),) = arguments.items()
        if key not in asked:
            if len(asked) == 1 and snapshot(value, 16) in asked.values():
                return dict.fromkeys(asked, value)
            if isinstance(inner := plain(value), dict):
                return inner
    return arguments


@never_raises
def pause(frame: Frame | None, call_ids: set[str | None] | None = None) -> None:
    """The agent stops for approval: its requests that have not started (or those with these ids) are paused."""
    if frame is None:
        return
    run = frame.run
    for pending in list(run.pending):
        if not pending.started and (call_ids is None or pending.id in call_ids):
            pending.started = True
            call = ToolCall(run, frame, pending.name, pending.arguments, pending.id, None)
            call.attributes[names.PAUSED] = True
            call.end()
    if isinstance(frame, Agent):
        frame.attributes[names.PAUSED] = True
