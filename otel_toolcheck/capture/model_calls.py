"""One model call, from its request to the end of its reply."""

import time
from typing import Any

from otel_toolcheck import names
from otel_toolcheck.capture import conventions, foreign, state
from otel_toolcheck.capture.apis.offered import fingerprint, offered
from otel_toolcheck.capture.apis.prompt import Prompt
from otel_toolcheck.capture.apis.shapes import Api, Reply
from otel_toolcheck.capture.bodies import Body
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.runs import CLIENT, Agent, Frame, Run, current_frame, note_failure
from otel_toolcheck.capture.session import Session
from otel_toolcheck.capture.values import Fields, fields, parse_arguments, snapshot, text
from otel_toolcheck.capture.waiting import GOING_ON, Pending, Turn, answers, echo_of
from otel_toolcheck.messages.types import ResultPart
from otel_toolcheck.otlp.records import Attributes

_MAX_RECENT_RUNS = 32
_TOKENS = (
    ("input_tokens", "gen_ai.usage.input_tokens"),
    ("output_tokens", "gen_ai.usage.output_tokens"),
    ("cache_read_tokens", "gen_ai.usage.cache_read.input_tokens"),
    ("cache_write_tokens", "gen_ai.usage.cache_write.input_tokens"),
    ("reasoning_tokens", "gen_ai.usage.reasoning.output_tokens"),
)


class ModelCall:
    def __init__(self, session: Session, api: Api, body: Fields, provider: Attributes, streamed: bool) -> None:
        self._api = api
        self._streamed = streamed
        self._model = text(body.get("model"))
        self._span_id = state.new_span_id()
        self._start_ns = time.time_ns()
        self._body: Body | None = None
        self._ended = False
        self._asked: list[Pending] = []
        self._attributes = attributes = {"gen_ai.operation.name": "chat", names.KIND: "llm_call"} | provider
        attributes.update(api.attributes)

        prompt = Prompt(api, body)
        tools = offered(api, api.tools(body))
        system = prompt.system(body)
        origin = foreign.origin("llm", self._model)
        frame = current_frame()
        if prompt.results and session.streams:
            _catch_up(session, frame, prompt, origin.trace)
        # A call inside an implicit run's tool is that tool's business, and decides nothing about the run's end.
        self._leads = frame is None
        with state.lock:
            frame = frame or _continued(session, prompt, origin.trace)
            if frame is None:
                run = Run(session, origin, prompt.conversation, implicit=True)
                frame = Agent(run, None, None, always=True)
                frame.start_ns = self._start_ns
            self._frame, run = frame, frame.run
            self._leads = self._leads and run.implicit
            results, self._answered = _settle(run, prompt)
            run.stalled = False
            run.llm_calls += 1
            run.unfinished += 1
            self._turn = Turn(
                run,
                run.llm_calls,
                prompt.question(),
                len(prompt.history),
                tools,
                fingerprint(system) if system else None,
            )
            if self._leads:
                session.waiting.unpark(run)
        if self._leads:
            _remember(run)
        self._describe_input(body, prompt, results, system)

    @never_raises
    def _describe_input(self, body: Fields, prompt: Prompt, results: list[ResultPart], system: str) -> None:
        turn, attributes = self._turn, self._attributes
        run = turn.run
        if turn.offered is None and self._answered and prompt.previous_reply:  # the server remembers them
            earlier = self._answered[0].turn
            turn.offered = earlier.offered
            turn.system_fingerprint = turn.system_fingerprint or earlier.system_fingerprint
        if not run.kept:
            return
        policy = run.session.policy
        run.tools_changed = run.tools_changed or "tools" in prompt.sides
        attributes[names.TURN] = turn.number
        new = run.recorded.new_messages(prompt) if policy.content else None
        attributes["gen_ai.input.messages"] = conventions.input_messages(prompt, results, policy, new)
        if new and new.start:
            attributes[names.OMITTED_MESSAGES] = new.start - len(new.earlier)
            if replayed := prompt.results_since_question():
                attributes[names.REPLAYED_RESULTS] = replayed
        if self._model:
            attributes["gen_ai.request.model"] = self._model
        if self._streamed:
            attributes["gen_ai.request.stream"] = True
        if self._frame.agent:
            attributes["gen_ai.agent.name"] = self._frame.agent
        if turn.offered and not run.tools_changed:
            attributes[names.TOOLS_FINGERPRINT] = turn.offered.fingerprint
        if turn.system_fingerprint:
            attributes[names.SYSTEM_FINGERPRINT] = turn.system_fingerprint
        if system and policy.content and run.recorded.is_new_system(turn.system_fingerprint):
            attributes["gen_ai.system_instructions"] = conventions.system_instructions(system, policy)
        if choice := self._api.tool_choice(body):
            attributes[names.TOOL_CHOICE] = choice
        if turn.number == 1 and not prompt.history_on_server:
            attributes[names.EARLIER_TURNS] = prompt.earlier_turns()

    def __enter__(self) -> None:
        """While the SDK makes the request."""
        self._was_calling = state.calling.get()
        state.calling.set(True)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        state.calling.set(self._was_calling)
        if error is not None:
            self.end(Reply(), error)

    @never_raises
    def returned(self, result: Any) -> None:
        """The SDK has returned a model, a stream, or a wrapper of the raw response."""
        try:
            if type(result) is dict or hasattr(result, "__pydantic_fields_set__"):
                self.end(self._api.reply(fields(result)))
                return
            response = getattr(result, "http_response", None) or getattr(result, "response", result)
            if not hasattr(response, "is_closed"):
                self.end(Reply())
                return
            run = self._turn.run
            keep_text = run.session.policy.content
            self._body = body = Body(self._api, response, streamed=self._streamed, keep_text=keep_text, on_end=self.end)
            with state.lock:
                run.streams.append(self)
                run.session.streams.add(self)
            body.watch(response)
        except Exception:
            self.end(Reply())
            raise

    @never_raises
    def catch_up(self, *, end_if_finished: bool = False) -> None:
        """Learn what an open stream has asked for so far: callers act on it before they close it, if they ever do."""
        if (body := self._body) and (reply := body.so_far()):
            if reply.finished and end_if_finished:
                body.end()
            else:
                self._await_answers(reply)

    def stop_watching(self) -> None:
        if body := self._body:
            body.end()

    @never_raises
    def end(self, reply: Reply, error: BaseException | None = None) -> None:
        run = self._turn.run
        waiting = run.session.waiting
        try:
            self._await_answers(reply)
        finally:
            with state.lock:
                again, self._ended = self._ended, True
                if self._body:
                    self._body = None
                    run.streams.remove(self)
                    run.session.streams.discard(self)
        if again:
            return
        failed = reply.error is not None or (error is not None and not reply.finished)
        run.stalled = failed
        try:
            if failed:
                for pending in self._answered:  # the caller may try again
                    waiting.add(pending)
                self._forget_unused_requests(reply)
                run.abandoned = run.abandoned or not isinstance(error, Exception | None)  # cancelled
            elif not reply.finished:
                run.abandoned = True  # the model may have gone on to ask for more
            elif self._leads and len(run.pending) > len(self._asked):
                waiting.remove([pending for pending in run.pending if pending.turn.number < self._turn.number])
            if run.kept:
                self._write(reply, error if failed else None, failed)
        finally:
            if self._leads and run.pending:
                waiting.park(run)
            elif self._leads:
                # If the caller asks again, nothing will tie that call to this one.
                run.abandoned = run.abandoned or failed
                run.root.end(error if failed else None)
            run.release()

    def _forget_unused_requests(self, reply: Reply) -> None:
        """A failed reply is thrown away and asked for again. Only what has already run of it counts."""
        self._turn.run.session.waiting.remove([pending for pending in self._asked if not pending.started])
        started = {pending.key for pending in self._asked if pending.started}
        reply.requests = [r for r in reply.requests if r.on_server or (r.id or r.name) in started]

    def _await_answers(self, reply: Reply) -> None:
        turn = self._turn
        turn.response_id = reply.id
        requests = [request for request in reply.requests if not request.on_server and not request.broken_off]
        with state.lock:
            if self._ended:
                return
            for request in requests[len(self._asked) :]:
                arguments = _own_copy(request.arguments)
                if type(arguments) is dict and type(request.arguments) is str:
                    request.arguments = arguments  # so that the span need not parse them again
                self._await(Pending(turn, request.id, request.name, arguments, request.paused))
            if reply.goes_on and not self._asked:
                self._await(Pending(turn, None, GOING_ON, {}, started=True))

    def _await(self, pending: Pending) -> None:
        self._asked.append(pending)
        self._turn.run.session.waiting.add(pending)

    def _write(self, reply: Reply, error: BaseException | None, failed: bool) -> None:
        run, attributes = self._turn.run, self._attributes
        policy, message = run.session.policy, ""
        if note_failure(attributes, error) and error:
            message = policy.keep_error(error)
        elif failed:
            attributes["error.type"] = reply.error or "_OTHER"
        if reply.requests or (reply.finished and not failed):
            attributes["gen_ai.output.messages"] = conventions.output_messages(reply, policy)
        elif failed:
            attributes["gen_ai.output.messages"] = "[]"
        tools = self._turn.offered if names.TOOLS_FINGERPRINT in attributes else None
        if tools and tools.definitions is not None and run.recorded.needs_definitions(tools, reply):
            attributes["gen_ai.tool.definitions"] = tools.definitions
        if reply.id:
            attributes["gen_ai.response.id"] = reply.id
        if reply.model:
            attributes["gen_ai.response.model"] = reply.model
        if reply.finish_reason:
            attributes["gen_ai.response.finish_reasons"] = [reply.finish_reason]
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
        for call in session.open_streams():
            call.catch_up(end_if_finished=True)


def _continued(session: Session, prompt: Prompt, app_trace: int) -> Frame | None:
    turn = session.waiting.continued_by(prompt, app_trace)
    return turn.run.root if turn and turn.run.root.takes_calls() else None


def _settle(run: Run, prompt: Prompt) -> tuple[list[ResultPart], list[Pending]]:
    """The results that this input sends for the first time, and the run's requests that they answer."""
    results, answered = prompt.results, []
    if not run.pending:
        return results, []
    newest_first = sorted(run.pending, key=lambda pending: -pending.turn.number)
    for result in results or [ResultPart(None, GOING_ON)]:
        echo = echo_of(prompt, result)
        for pending in newest_first:
            if pending not in answered and answers(result, echo, pending):
                answered.append(pending)
                result.id, result.name = pending.id, pending.name
                break
    if answered and results:
        turn = answered[0].turn
        if others := {p.id: p for p in run.pending if p.turn is turn and p.id and p not in answered}:
            earlier: list[ResultPart] = []
            start = turn.history_length if prompt.begins_reply_at(turn.history_length) else 0
            for result in reversed(list(prompt.results_between(start))):
                if result.id and (found := others.pop(result.id, None)):
                    result.name = found.name
                    answered.append(found)
                    earlier.insert(0, result)
            results = earlier + results
    run.session.waiting.remove(answered)
    return results, answered


def _remember(run: Run) -> None:
    recent = state.recent.get()
    if not recent or recent[0] is not run:
        others = [other for other in recent if other.unfinished and other is not run]
        if len(others) == _MAX_RECENT_RUNS:
            others.pop().forgotten = True
        state.recent.set((run, *others))
