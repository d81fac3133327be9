"""One model call, from its request to the end of its reply."""

import time
from typing import Any, Protocol

from otel_toolcheck import names
from otel_toolcheck.capture import conventions, decorated, foreign, forksafe, situations, state
from otel_toolcheck.capture.agent_calls import Agent, note_failure
from otel_toolcheck.capture.apis.offered import fingerprint, offered
from otel_toolcheck.capture.apis.prompt import Prompt
from otel_toolcheck.capture.apis.shapes import Api, Reply
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.matching import GOING_ON, continued_by, left_waiting, take_answered
from otel_toolcheck.capture.runs import CLIENT, Frame, ModelTurn, PendingRequest, Run
from otel_toolcheck.capture.session import Session
from otel_toolcheck.capture.state import current_frame
from otel_toolcheck.capture.values import Fields, parse_arguments, snapshot, text
from otel_toolcheck.messages.text_requests import text_request
from otel_toolcheck.messages.types import ResultPart
from otel_toolcheck.messages.values import canonical
from otel_toolcheck.otlp.records import Attributes

_MAX_RECENT_RUNS = 32
_TOKENS = (
    ("input_tokens", "gen_ai.usage.input_tokens"),
    ("output_tokens", "gen_ai.usage.output_tokens"),
    ("cache_read_tokens", "gen_ai.usage.cache_read.input_tokens"),
    ("cache_write_tokens", "gen_ai.usage.cache_write.input_tokens"),
    ("reasoning_tokens", "gen_ai.usage.reasoning.output_tokens"),
)


class ReplyStream(Protocol):
    """A reply that is still arriving."""

    def so_far(self) -> Reply | None:
        """What has arrived, if that can be read yet."""

    def end(self) -> None:
        """Stop reading, and pass what has arrived to `ModelCall.end`."""


class ModelCall:
    """Knows no transport. A hook makes one from the request's body, and sends the request inside `with call:`.

    Then it passes a whole reply to `end`, or one that is still arriving to `watch`.
    """

    def __init__(self, session: Session, api: Api, body: Fields, provider: Attributes, streamed: bool) -> None:
        self.api = api
        self.keeps_text = session.output.policy.content
        self._open_runs = session.runs
        self.streamed = streamed
        self._model = text(body.get("model"))
        self._span_id = forksafe.new_span_id()
        self._start_ns = time.time_ns()
        self._stream: ReplyStream | None = None
        self._ended = False
        self._requests: list[PendingRequest] = []
        self._attributes = attributes = {"gen_ai.operation.name": "chat", names.KIND: "llm_call"} | provider
        attributes.update(api.attributes)

        prompt = Prompt(api, body)
        tools = offered(api, api.tools(body))
        system = prompt.system(body)
        origin = foreign.origin("llm", self._model)
        frame = current_frame()
        if frame and frame.output_tools:
            prompt.drop_results_of(frame.output_tools)
        if (prompt.results or prompt.resumes) and session.runs.streams:
            _catch_up(session, frame, prompt, origin.trace)
        # A call inside an implicit run's tool belongs to that tool, and does not decide when the run ends.
        self._drives_run = frame is None
        with forksafe.lock:
            frame = frame or _continued(session, prompt, origin.trace)
            if frame is None:
                run = session.new_run(origin, prompt.conversation, implicit=True)
                frame = Agent(session, run, None, None, always=True)
                frame.start_ns = self._start_ns
            self._frame, run = frame, frame.run
            self._drives_run = self._drives_run and run.implicit
            results, self._answered = take_answered(run, prompt)
            self._turn = ModelTurn(
                run,
                run.begin_model_call(),
                prompt.question(),
                len(prompt.history),
                tools,
                fingerprint(system) if system else None,
            )
            if self._drives_run:
                session.runs.mark_busy(run)
                if self._turn.number == 1:
                    _begin_loop(self._turn, prompt)
        if self._drives_run:
            _add_to_recent(run)
        self._describe_input(body, prompt, results, system)
        if state.guard:
            if self._drives_run and self._turn.number == 1:
                situations.note_agent(frame, session.intent, None, None)
            situations.note_prompt(frame, prompt, self._model, self._answered, results)

    @never_raises
    def _describe_input(self, body: Fields, prompt: Prompt, results: list[ResultPart], system: str) -> None:
        turn, attributes = self._turn, self._attributes
        run = turn.run
        if turn.offered is None and self._answered and prompt.previous_reply:  # the server remembers them
            earlier = self._answered[0].turn
            turn.offered = earlier.offered
            turn.system_fingerprint = turn.system_fingerprint or earlier.system_fingerprint
        decorated.mark_not_run(results, self._answered)  # a guard reads the marks of any run
        if not run.kept:
            return
        policy = run.policy
        if "tools" in prompt.sides:
            run.note_tools_changed()
        attributes[names.TURN] = turn.number
        new = run.recorded.new_messages(prompt) if policy.content else None
        attributes["gen_ai.input.messages"] = conventions.input_messages(prompt, results, policy, new)
        if new and new.start:
            attributes[names.OMITTED_MESSAGES] = new.start - len(new.earlier)
            if replayed := prompt.results_since_question():
                attributes[names.REPLAYED_RESULTS] = replayed
        if turn.number == 1 and run.implicit and prompt.follows_open_request():
            attributes[names.MAY_RESUME] = True
        if self._model:
            attributes["gen_ai.request.model"] = self._model
        if self.streamed:
            attributes["gen_ai.request.stream"] = True
        if self._frame.agent:
            attributes["gen_ai.agent.name"] = self._frame.agent
        if turn.offered and not run.tools_changed:
            attributes[names.TOOLS_FINGERPRINT] = turn.offered.fingerprint
        if turn.system_fingerprint:
            attributes[names.SYSTEM_FINGERPRINT] = turn.system_fingerprint
        if system and policy.content and run.recorded.is_new_system(turn.system_fingerprint):
            attributes["gen_ai.system_instructions"] = conventions.system_instructions(system, policy)
        if choice := self.api.tool_choice(body):
            attributes[names.TOOL_CHOICE] = choice
        if turn.number == 1 and not prompt.history_on_server:
            attributes[names.EARLIER_TURNS] = prompt.earlier_turns()
        # In the middle of a tool loop, each call would repeat what the first one has.
        begins = turn.number == 1 or not prompt.results
        if policy.questions and begins and (said := conventions.earlier_messages(prompt, policy)):
            attributes[names.EARLIER_MESSAGES] = said

    def __enter__(self) -> None:
        """While the SDK makes the request."""
        self._was_calling = state.calling.get()
        state.calling.set(True)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        state.calling.set(self._was_calling)
        if error is not None:
            self.end(Reply(), error)

    def watch(self, stream: ReplyStream) -> None:
        """Keep the call open until the stream ends it."""
        self._stream = stream
        self._turn.run.add_stream(self)

    @never_raises
    def catch_up(self, *, end_if_finished: bool = False) -> None:
        """Learn what an open stream has asked for so far: callers act on it before they close it, if they ever do."""
        if (stream := self._stream) and (reply := stream.so_far()):
            if reply.finished and end_if_finished:
                stream.end()
            else:
                self._add_requests(reply)

    def stop_watching(self) -> None:
        if stream := self._stream:
            stream.end()

    @never_raises
    def end(self, reply: Reply, error: BaseException | None = None) -> None:
        run = self._turn.run
        try:
            self._add_requests(reply)
        finally:
            with forksafe.lock:
                again, self._ended = self._ended, True
                if self._stream:
                    self._stream = None
                    run.remove_stream(self)
        if again:
            return
        failed = reply.error is not None or (error is not None and not reply.finished)
        run.note_reply(failed=failed)
        if state.guard:
            situations.note_reply(self._frame, self._turn, reply)
        try:
            if failed:
                for pending in self._answered:  # the caller may try again
                    run.add_request(pending)
                self._forget_unused_requests(reply)
                if not isinstance(error, Exception | None):  # cancelled
                    run.abandon()
            elif not reply.finished:
                run.abandon()  # the model may have gone on to ask for more
            elif self._drives_run and len(run.pending) > len(self._requests) and not self._is_same_turn():
                run.remove_requests([pending for pending in run.pending if pending.turn.number < self._turn.number])
            if run.kept:
                self._write(reply, error if failed else None, failed)
        finally:
            if self._drives_run and run.pending:
                self._open_runs.mark_idle(run)
            elif self._drives_run:
                if failed:  # if the caller asks again, nothing will tie that call to this one
                    run.abandon()
                run.root.end(error if failed else None)
            run.release()

    def _is_same_turn(self) -> bool:
        """Whether it took up a paused reply, whose requests are still to be answered."""
        return any(pending.name == GOING_ON for pending in self._answered)

    def _forget_unused_requests(self, reply: Reply) -> None:
        """A failed reply is thrown away and asked for again. Only what has already run of it counts."""
        self._turn.run.remove_requests([pending for pending in self._requests if not pending.started])
        started = {pending.key for pending in self._requests if pending.started}
        reply.requests = [r for r in reply.requests if r.on_server or (r.id or r.name) in started]

    def _add_requests(self, reply: Reply) -> None:
        turn = self._turn
        turn.response_id = reply.id
        for request in reply.requests:  # the framework takes such a request as the answer: no call or result follows
            request.on_server = request.on_server or request.name in self._frame.output_tools
        requests = [request for request in reply.requests if not request.on_server and not request.broken_off]
        with forksafe.lock:
            if self._ended:
                return
            for request in requests[len(self._requests) :]:
                arguments = _own_copy(request.arguments)
                if type(arguments) is dict and type(request.arguments) is str:
                    request.arguments = arguments  # so that the span need not parse them again
                self._add_request(PendingRequest(turn, request.id, request.name, arguments, request.paused))
            if reply.goes_on and not any(pending.name == GOING_ON for pending in self._requests):
                self._add_request(PendingRequest(turn, None, GOING_ON, {}, started=True))

    def _add_request(self, pending: PendingRequest) -> None:
        self._requests.append(pending)
        self._turn.run.add_request(pending)

    def _write(self, reply: Reply, error: BaseException | None, failed: bool) -> None:
        run, attributes = self._turn.run, self._attributes
        policy, message = run.policy, ""
        if note_failure(attributes, error) and error:
            message = policy.keep_error(error)
        elif failed:
            attributes["error.type"] = reply.error or "_OTHER"
        if reply.requests or (reply.finished and not failed):
            attributes["gen_ai.output.messages"] = conventions.output_messages(reply, policy)
        elif failed:
            attributes["gen_ai.output.messages"] = "[]"
        if reply.text and not reply.requests and (form := text_request(reply.text)):
            attributes[names.ASKS_IN_TEXT] = form
        tools = self._turn.offered if names.TOOLS_FINGERPRINT in attributes else None
        if tools and tools.definitions is not None and run.recorded.needs_definitions(tools, reply):
            attributes["gen_ai.tool.definitions"] = tools.definitions
        if reply.id:
            attributes["gen_ai.response.id"] = reply.id
        if reply.model:
            attributes["gen_ai.response.model"] = reply.model
        if reply.finish_reason:
            attributes["gen_ai.response.finish_reasons"] = [reply.finish_reason]
        if reply.billing:
            attributes[names.BILLING] = canonical(reply.billing)
        for field, attribute in _TOKENS:
            if type(count := getattr(reply, field)) is int:
                attributes[attribute] = count
        name = f"chat {self._model}" if self._model else "chat"
        run.write(name, self._span_id, self._frame.span_id, self._start_ns, attributes, message, CLIENT)


def _own_copy(arguments: Any) -> Any:
    return parse_arguments(arguments) if isinstance(arguments, str) else snapshot(parse_arguments(arguments))


def _catch_up(session: Session, frame: Frame | None, prompt: Prompt, app_trace: int) -> None:
    """The requests that this input answers may be in a stream that its reader left open."""
    for run in [frame.run] if frame else state.recent.get():
        for call in list(run.streams):
            call.catch_up(end_if_finished=True)
    if frame is None and _continued(session, prompt, app_trace) is None:
        for call in session.runs.open_streams():
            call.catch_up(end_if_finished=True)


def _begin_loop(turn: ModelTurn, prompt: Prompt) -> None:
    """A run that may have begun in the middle of a loop must not be judged as a whole one."""
    run = turn.run
    run.note_opening(turn)
    if prompt.resumes:
        run.abandon()
    elif earlier := left_waiting(turn):
        run.note_predecessor(earlier)


def _continued(session: Session, prompt: Prompt, app_trace: int) -> Frame | None:
    turn = continued_by(session.runs, prompt, app_trace)
    return turn.run.root if turn and turn.run.root.takes_calls() else None


def _add_to_recent(run: Run) -> None:
    recent = state.recent.get()
    if not recent or recent[0] is not run:
        others = [other for other in recent if other.unfinished and other is not run]
        if len(others) == _MAX_RECENT_RUNS:
            others.pop().note_forgotten()
        state.recent.set((run, *others))
