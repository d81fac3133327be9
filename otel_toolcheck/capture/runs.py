"""A run, and the frames (agents and tool calls) that nest inside it."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from otel_toolcheck import names
from otel_toolcheck.capture import foreign, state
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.recorded import Recorded
from otel_toolcheck.capture.session import VERSION, Session
from otel_toolcheck.capture.values import snapshot, to_json
from otel_toolcheck.otlp.records import STATUS_ERROR, Attributes, Span
from otel_toolcheck.otlp.sdk import sound_text

if TYPE_CHECKING:
    from otel_toolcheck.capture.model_calls import ModelCall
    from otel_toolcheck.capture.waiting import Pending

INTERNAL, CLIENT = 1, 3


class Run:
    """Its span is written last, when the outermost agent and every call started in it have ended."""

    root: "Agent"

    def __init__(
        self, session: Session, origin: foreign.Origin, conversation_id: str | None, *, implicit: bool
    ) -> None:
        self.session = session
        self.epoch = session.epoch
        self.app_trace = origin.trace
        self.trace_id = f"{origin.trace:032x}" if origin.trace else state.new_trace_id()
        self.parent_span_id = f"{origin.parent:016x}" if origin.parent else None
        self.flags = int(origin.sampled)
        self.conversation_id = conversation_id or session.conversation_id
        # Under another emitter's agent, this run is sampled as that emitter's spans are.
        self.kept = session.keeps(self.trace_id if origin.in_agent else self.conversation_id or self.trace_id)
        self.implicit = implicit
        self.in_agent = origin.in_agent
        self.abandoned = False
        self.stalled = False  # its last model call failed, so no tool is due until that is made again
        self.forgotten = False  # more loops took turns on its thread than the thread remembers
        self.llm_calls = 0
        self.tool_calls = 0
        self.adopted_spans = 0
        self.tools_changed = False
        self.recorded = Recorded()
        self.pending: list[Pending] = []
        self.streams: list[ModelCall] = []
        self.unfinished = 1  # the outermost agent

    def is_open(self) -> bool:
        return self.unfinished > 0 and self.epoch is self.session.epoch and self.session is state.session

    def activity(self) -> int:
        return self.llm_calls + self.tool_calls + self.adopted_spans

    def release(self) -> None:
        with state.lock:
            self.unfinished -= 1
            if self.unfinished:
                return
            if self.pending:
                self.session.waiting.remove(self.pending)
        root = self.root
        if root.is_worth_a_span():
            root.attributes[names.LLM_CALLS] = self.llm_calls
            root.attributes[names.TOOL_CALLS] = self.tool_calls
            if self.abandoned:
                root.attributes[names.ABANDONED] = True
            if self.in_agent:
                root.attributes[names.OUTERMOST] = False
            root.write()

    def write(
        self,
        name: str,
        span_id: str,
        parent_span_id: str | None,
        start_ns: int,
        attributes: Attributes,
        message: str = "",
        kind: int = INTERNAL,
    ) -> None:
        session = self.session
        if not self.kept or self.epoch is not session.epoch:
            return
        if self.conversation_id:
            attributes["gen_ai.conversation.id"] = self.conversation_id
        session.emit(
            Span(
                self.trace_id,
                span_id,
                parent_span_id,
                name,
                kind,
                start_ns,
                max(time.time_ns(), start_ns),
                STATUS_ERROR if "error.type" in attributes else 0,
                message,
                attributes,
                resource=session.resource,
                scope_name=names.SCOPE,
                scope_version=VERSION,
                flags=self.flags,
            )
        )


class Frame:
    """Something that the calls made inside it are filed under."""

    def __init__(self, run: Run, parent: "Frame | None", agent: str | None = None) -> None:
        self.run = run
        self.parent = parent
        self.agent: str | None = agent or (parent.agent if parent else None)
        self.span_id = state.new_span_id()
        self.start_ns = time.time_ns()
        self.ended = False

    def takes_calls(self) -> bool:
        return not self.ended and self.run.is_open()

    def end(self, error: BaseException | None = None) -> None:
        self.ended = True


def current_frame() -> Frame | None:
    """The innermost frame still open. A task can outlive the frames that it inherited."""
    frame = state.frame.get()
    while frame is not None and not frame.takes_calls():
        frame = frame.parent
    return frame


def note_failure(attributes: Attributes, error: BaseException | None) -> bool:
    if error is None or isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code):
        return False
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if "GraphInterrupt" in kinds:
        attributes[names.PAUSED] = True
    elif "ParentCommand" not in kinds:  # how LangGraph hands off
        attributes["error.type"] = type(error).__qualname__
        return True
    return False


class Agent(Frame):
    """An invoke_agent span: the run's own when it has no parent, else a sub-agent's."""

    def __init__(self, run: Run, parent: Frame | None, name: str | None, *, always: bool) -> None:
        super().__init__(run, parent, name)
        self.name = name
        self.attributes: Attributes = {"gen_ai.operation.name": "invoke_agent", names.KIND: "run"}
        self._always = always
        self._activity_before = run.activity()
        self._message = ""
        if name:
            self.attributes["gen_ai.agent.name"] = name
        if parent:
            with state.lock:
                run.unfinished += 1
            return
        run.root = self
        session = run.session
        if session.intent:
            self.attributes[names.INTENT] = sound_text(session.intent)
        if session.input:
            self.record(names.INPUT, session.input)

    def record(self, attribute: str, value: Any) -> None:
        key = attribute.rpartition(".")[2]
        self.attributes[attribute] = self.run.session.policy.keep_text(value, key)

    def is_worth_a_span(self) -> bool:
        """A framework runs many graphs that are no agent. They leave no span."""
        return self._always or self.run.activity() > self._activity_before

    @never_raises
    def end(self, error: BaseException | None = None) -> None:
        with state.lock:
            if self.ended:
                return
            self.ended = True
        run = self.run
        try:
            if note_failure(self.attributes, error) and error:
                self._message = run.session.policy.keep_error(error)
            if self.parent is None:
                for call in list(run.streams):
                    call.catch_up(end_if_finished=True)
            elif self.is_worth_a_span():
                self.write()
        finally:
            run.release()

    def write(self) -> None:
        run = self.run
        parent_span_id = self.parent.span_id if self.parent else run.parent_span_id
        name = f"invoke_agent {self.name}" if self.name else "invoke_agent"
        run.write(name, self.span_id, parent_span_id, self.start_ns, self.attributes, self._message)


@never_raises
def begin_agent(
    name: str | None,
    *,
    always: bool = False,
    conversation_id: object = None,
    intent: object = None,
    input: object = None,
    attributes: Mapping[str, Any] | None = None,
) -> Agent | None:
    session = state.session
    if session is None or foreign.suppressed():
        return None
    conversation = None if conversation_id is None else sound_text(str(conversation_id))
    parent = current_frame()
    run = parent.run if parent else Run(session, foreign.origin(), conversation, implicit=False)
    run.conversation_id = run.conversation_id or conversation
    agent = Agent(run, parent, sound_text(str(name)) if name else None, always=always)
    _describe(agent, intent, input, attributes)
    return agent


@never_raises
def _describe(agent: Agent, intent: object, input: object, attributes: Mapping[str, Any] | None) -> None:
    if intent is not None:
        agent.attributes[names.INTENT] = sound_text(str(snapshot(intent)))
    if input is not None:
        agent.record(names.INPUT, input)
    if attributes:
        for key, value in agent.run.session.policy.keep(attributes, "attributes").items():
            if value is not None:
                agent.attributes.setdefault(key, to_json(value) if isinstance(value, dict | list) else value)


class Speaker(Frame):
    """Names the agent that has the turn, after a hand-off, with no span of its own."""

    def __init__(self, parent: Frame, agent: str) -> None:
        super().__init__(parent.run, parent, agent)
        self.span_id = parent.span_id
