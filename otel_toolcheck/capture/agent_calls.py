"""One invocation of an agent: a run's own span, or a sub-agent's."""

from collections.abc import Mapping
from typing import Any

from otel_toolcheck import names
from otel_toolcheck.capture import foreign, forksafe, situations, state
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.runs import Frame, Run
from otel_toolcheck.capture.session import Session
from otel_toolcheck.capture.state import current_frame
from otel_toolcheck.capture.values import snapshot, to_json
from otel_toolcheck.otlp.records import Attributes
from otel_toolcheck.otlp.sdk import sound_text

_PAUSES = ("GraphInterrupt", "ApprovalRequired", "CallDeferred")  # LangGraph's, then pydantic-ai's


def note_failure(attributes: Attributes, error: BaseException | None) -> bool:
    """Mark a span's attributes with what ended it. True if that was a failure, and not just control flow."""
    if error is None or isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code):
        return False
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if not kinds.isdisjoint(_PAUSES):
        attributes[names.PAUSED] = True
    elif "ParentCommand" not in kinds:  # how LangGraph hands off
        attributes["error.type"] = type(error).__qualname__
        return True
    return False


class Agent(Frame):
    """An invoke_agent span: the run's own when it has no parent, else a sub-agent's."""

    is_agent = True

    def __init__(self, session: Session, run: Run, parent: Frame | None, name: str | None, *, always: bool) -> None:
        super().__init__(run, parent, name)
        self.name = name
        self.attributes: Attributes = {"gen_ai.operation.name": "invoke_agent", names.KIND: "run"}
        self._always = always
        self._activity_before = run.activity()
        self._message = ""
        if name:
            self.attributes["gen_ai.agent.name"] = name
        run.begin_agent(self)
        if parent:
            return
        if state.guard:
            situations.note_agent(self, None, None, None)
        if session.intent:
            self.attributes[names.INTENT] = sound_text(session.intent)
        if session.input:
            self.record(names.INPUT, session.input)

    def record(self, attribute: str, value: Any) -> None:
        key = attribute.rpartition(".")[2]
        self.attributes[attribute] = self.run.policy.keep_text(value, key)

    def _needs_span(self) -> bool:
        """A framework runs many graphs that call no model or tool. They leave no span."""
        return self._always or self.run.activity() > self._activity_before

    @never_raises
    def end(self, error: BaseException | None = None) -> None:
        with forksafe.lock:
            if self.ended:
                return
            self.ended = True
        run = self.run
        try:
            if note_failure(self.attributes, error) and error:
                self._message = run.policy.keep_error(error)
            if self.parent is None:
                for call in list(run.streams):
                    call.catch_up(end_if_finished=True)
            elif self._needs_span():
                self.write()
        finally:
            run.release()

    def run_ended(self) -> None:
        run = self.run
        if self._needs_span():
            self.attributes[names.LLM_CALLS] = run.llm_calls
            self.attributes[names.TOOL_CALLS] = run.tool_calls
            if run.abandoned:
                self.attributes[names.ABANDONED] = True
            if run.in_agent:
                self.attributes[names.OUTERMOST] = False
            self.write()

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
    """Open a run, or a sub-agent inside the current one. Unless `always`, one that makes no call leaves no span."""
    session = state.session
    if session is None or foreign.suppressed():
        return None
    conversation = None if conversation_id is None else sound_text(str(conversation_id))
    parent = current_frame()
    run = parent.run if parent else session.new_run(foreign.origin(), conversation, implicit=False)
    run.join_conversation(conversation)
    agent = Agent(session, run, parent, sound_text(str(name)) if name else None, always=always)
    _describe(agent, intent, input, attributes)
    if state.guard:
        situations.note_agent(agent, agent.attributes.get(names.INTENT), input, attributes)
    return agent


@never_raises
def _describe(agent: Agent, intent: object, input: object, attributes: Mapping[str, Any] | None) -> None:
    if intent is not None:
        agent.attributes[names.INTENT] = sound_text(str(snapshot(intent)))
    if input is not None:
        agent.record(names.INPUT, input)
    if attributes:
        for key, value in agent.run.policy.keep(attributes, "attributes").items():
            if value is not None:
                agent.attributes.setdefault(key, to_json(value) if isinstance(value, dict | list) else value)


class ActiveAgent(Frame):
    """Names the agent that has the turn, after a hand-off, with no span of its own."""

    def __init__(self, parent: Frame, agent: str) -> None:
        super().__init__(parent.run, parent, agent)
        self.span_id = parent.span_id
