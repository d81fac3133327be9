"""A run's state, and the index of a session's open runs. Other modules read a `Run`; only its methods change it."""

import time
import weakref
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from otel_toolcheck import names
from otel_toolcheck.capture import forksafe
from otel_toolcheck.capture.apis.offered import Offered
from otel_toolcheck.capture.output import VERSION, Output
from otel_toolcheck.capture.recorded import Recorded
from otel_toolcheck.otlp.records import STATUS_ERROR, Attributes, Span

if TYPE_CHECKING:
    from otel_toolcheck.guard.live import LiveRun

INTERNAL, CLIENT = 1, 3

MAX_WAITING_RUNS = 10_000
MAX_IDLE_SECONDS = 15 * 60.0
_MAX_REQUESTS_OF_A_RUN = 1_000


class Origin(NamedTuple):
    """Where in the application's traces a run starts."""

    trace: int = 0
    parent: int = 0
    sampled: bool = True
    in_agent: bool = False  # its parent is another emitter's GenAI span


@dataclass(slots=True, eq=False)
class ModelTurn:
    """What the next model call must agree with to continue this one."""

    run: "Run"
    number: int
    question: int | None
    history_length: int
    offered: Offered | None
    system_fingerprint: str | None
    response_id: str | None = None


@dataclass(slots=True, eq=False)
class PendingRequest:
    """A tool request whose result the model has not been sent yet."""

    turn: ModelTurn
    id: str | None
    name: str
    arguments: Any
    started: bool = False  # a tool call has been matched with it
    noted_at: float = field(default_factory=time.monotonic)
    is_decided: bool = False  # the guard has been asked about that call

    @property
    def key(self) -> str:
        return self.id or self.name


class OpenStream(Protocol):
    """A model call whose reply is still being read."""

    def catch_up(self, *, end_if_finished: bool = False) -> None: ...

    def stop_watching(self) -> None: ...


class Run:
    """One run of an agent. Its span is written last, when the outermost agent and every call started in it have ended.

    An implicit run has no `run()` or framework around it: a hand-written loop, tied together by its pending requests.
    """

    root: "Frame"
    live: "LiveRun | None" = None  # what a guard remembers of it
    missed_by_guard = False  # a fault has left that with a gap

    def __init__(
        self, output: Output, index: "OpenRuns", origin: Origin, conversation_id: str | None, *, implicit: bool
    ) -> None:
        self._output = output
        self._index = index
        self.policy = output.policy
        self.app_trace = origin.trace
        self.trace_id = f"{origin.trace:032x}" if origin.trace else forksafe.new_trace_id()
        self.parent_span_id = f"{origin.parent:016x}" if origin.parent else None
        self._flags = int(origin.sampled)
        self.conversation_id = conversation_id
        # Under another emitter's agent, this run is sampled as that emitter's spans are.
        self.kept = output.keeps(self.trace_id if origin.in_agent else self.conversation_id or self.trace_id)
        self.implicit = implicit
        self.in_agent = origin.in_agent
        self.abandoned = False
        self.stalled = False  # its last model call failed, so no tool is due until that is made again
        self.forgotten = False  # more loops took turns on its thread than the thread remembers
        self.opening: object = None  # what identifies its first input
        self.has_successor = False  # a later run may be the rest of this one
        self._predecessor: tuple[Run, int] | None = None  # with the model calls that it had made
        self.llm_calls = 0
        self.tool_calls = 0
        self._adopted_spans = 0
        self.tools_changed = False
        self.recorded = Recorded()
        self.pending: list[PendingRequest] = []
        self.streams: list[OpenStream] = []
        self.unfinished = 1  # the outermost agent

    @property
    def resource(self) -> Attributes:
        return self._output.resource

    def follow(self, live: "LiveRun") -> None:
        self.live = live

    def note_missed_by_guard(self) -> None:
        self.missed_by_guard = True

    def is_open(self) -> bool:
        return self.unfinished > 0 and self._index.active

    def activity(self) -> int:
        return self.llm_calls + self.tool_calls + self._adopted_spans

    def begin_agent(self, agent: "Frame") -> None:
        """Like each begin_* method, it is matched by one release()."""
        if agent.parent is None:
            self.root = agent
            return
        with forksafe.lock:
            self.unfinished += 1

    def begin_model_call(self) -> int:
        """Returns the call's turn number. The caller holds the lock."""
        self.stalled = False
        self.llm_calls += 1
        self.unfinished += 1
        return self.llm_calls

    def begin_tool_call(self) -> int:
        """Returns the number of the turn that the call is made in."""
        with forksafe.lock:
            self.tool_calls += 1
            self.unfinished += 1
            return self.llm_calls

    def release(self) -> None:
        """An agent or a call has ended. After the last, the run's own span is written."""
        with forksafe.lock:
            self.unfinished -= 1
            if self.unfinished:
                return
            if self.pending:
                self.remove_requests(self.pending)
            if self._predecessor and self._predecessor[0].llm_calls == self._predecessor[1]:
                self.abandon()
            self._predecessor = self.live = None
        self.root.run_ended()
        if self.kept and not self.abandoned:
            self._output.run_ended()

    def abandon(self) -> None:
        """Some of the run is missing or never happened, so it must not be judged as complete."""
        self.abandoned = True

    def note_opening(self, turn: ModelTurn) -> None:
        self.opening = (turn.question, turn.history_length, turn.system_fingerprint)

    def note_predecessor(self, earlier: "Run") -> None:
        """This run may be the rest of `earlier`. Unless that goes on by itself meanwhile, this one ends incomplete."""
        earlier.has_successor = True
        self._predecessor = (earlier, earlier.llm_calls)

    def note_reply(self, *, failed: bool) -> None:
        self.stalled = failed

    def note_forgotten(self) -> None:
        self.forgotten = True

    def note_tools_changed(self) -> None:
        self.tools_changed = True

    def note_adopted_span(self) -> None:
        """Another emitter's span has been copied into this run."""
        self._adopted_spans += 1

    def join_conversation(self, conversation_id: str | None) -> None:
        """The first id given stands."""
        self.conversation_id = self.conversation_id or conversation_id

    def add_request(self, pending: PendingRequest) -> None:
        with forksafe.lock:
            if len(self.pending) >= _MAX_REQUESTS_OF_A_RUN:
                self.remove_requests(self.pending[:1])
            self.pending.append(pending)
            self._index.add(pending)

    def remove_requests(self, requests: list[PendingRequest]) -> None:
        with forksafe.lock:
            for pending in list(requests):
                self._index.remove(pending)
                if pending in self.pending:
                    self.pending.remove(pending)

    def add_stream(self, stream: OpenStream) -> None:
        with forksafe.lock:
            self.streams.append(stream)
            self._index.streams.add(stream)

    def remove_stream(self, stream: OpenStream) -> None:
        with forksafe.lock:
            self.streams.remove(stream)
            self._index.streams.discard(stream)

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
        """Emit a span of this run that ends now."""
        if not self.kept or self._index.inherited:
            return
        if self.conversation_id:
            attributes["gen_ai.conversation.id"] = self.conversation_id
        self._output.emit(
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
                resource=self._output.resource,
                scope_name=names.SCOPE,
                scope_version=VERSION,
                flags=self._flags,
            )
        )


class Frame:
    """An agent or a tool call in progress. It is the parent of the calls made inside it."""

    is_tool = False
    is_agent = False
    can_pause = False  # its framework can stop it to wait for an approval

    def __init__(self, run: Run, parent: "Frame | None", agent: str | None = None) -> None:
        self.run = run
        self.parent = parent
        self.agent: str | None = agent or (parent.agent if parent else None)
        self.output_tools: frozenset[str] = frozenset()  # those through which its model gives a structured answer
        self.span_id = forksafe.new_span_id()
        self.start_ns = time.time_ns()
        self.ended = False

    @property
    def in_tool(self) -> bool:
        return self.is_tool or (self.parent is not None and self.parent.in_tool)

    @property
    def depth(self) -> int:
        """How many agents it is in, itself included."""
        return self.is_agent + (self.parent.depth if self.parent else 0)

    def takes_calls(self) -> bool:
        return not self.ended and self.run.is_open()

    def end(self, error: BaseException | None = None) -> None:
        self.ended = True

    def run_ended(self) -> None:
        """Called on the run's root, once everything in the run has ended."""


class OpenRuns:
    """A session's pending requests by id and name, its open streams, and its idle implicit runs."""

    def __init__(self) -> None:
        self.active = True  # its session is the current one
        self.inherited = False  # from the parent process, which writes these runs' spans
        self.by_key: dict[str, dict[PendingRequest, None]] = {}
        self.without_id: set[PendingRequest] = set()
        self.streams: weakref.WeakSet[OpenStream] = weakref.WeakSet()
        self._by_name: dict[str, dict[PendingRequest, None]] = {}
        self._idle_since: OrderedDict[Run, float] = OrderedDict()

    def add(self, pending: PendingRequest) -> None:
        """For `Run`, which holds the lock."""
        if not pending.id:
            self.without_id.add(pending)
        self.by_key.setdefault(pending.key, {})[pending] = None
        self._by_name.setdefault(pending.name, {})[pending] = None

    def remove(self, pending: PendingRequest) -> None:
        """For `Run`, which holds the lock."""
        self.without_id.discard(pending)
        for index, key in ((self.by_key, pending.key), (self._by_name, pending.name)):
            if (same := index.get(key)) is not None:
                same.pop(pending, None)
                if not same:
                    index.pop(key, None)

    def open_streams(self) -> list[OpenStream]:
        with forksafe.lock:
            return list(self.streams)

    def named(self, name: str) -> list[PendingRequest]:
        with forksafe.lock:
            return list(self._by_name.get(name, ()))

    def mark_idle(self, run: Run) -> None:
        """The implicit run now waits for a call that may never come."""
        with forksafe.lock:
            self._idle_since[run] = time.monotonic()
            self._idle_since.move_to_end(run)
            crowded = len(self._idle_since) > MAX_WAITING_RUNS
        if crowded:
            self.evict()

    def mark_busy(self, run: Run) -> None:
        with forksafe.lock:
            self._idle_since.pop(run, None)

    def evict(self, *, everything: bool = False) -> None:
        """End, as abandoned, the idle runs that are too old or too many."""
        while True:
            with forksafe.lock:
                if not self._idle_since:
                    return
                run, since = next(iter(self._idle_since.items()))
                crowded = len(self._idle_since) > MAX_WAITING_RUNS
                if not (everything or crowded or time.monotonic() - since > MAX_IDLE_SECONDS):
                    return
                del self._idle_since[run]
            run.abandon()
            run.root.end()
