"""What a service calls: instrument, uninstrument, flush, run and tool."""

import atexit
import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, overload

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanProcessor

from otel_toolcheck import names
from otel_toolcheck.capture import (
    delivery,
    destinations,
    ending,
    foreign,
    guarding,
    patching,
    scopes,
    settings,
    state,
    summary,
)
from otel_toolcheck.capture.agent_calls import Agent, begin_agent
from otel_toolcheck.capture.decorator import recorded
from otel_toolcheck.capture.endpoint import Endpoint
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.hooks import PATCHES
from otel_toolcheck.capture.logs import log
from otel_toolcheck.capture.output import Output
from otel_toolcheck.capture.runs import Frame
from otel_toolcheck.capture.session import Session
from otel_toolcheck.capture.values import Mask, Policy
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.otlp.records import Attributes, Span
from otel_toolcheck.otlp.sdk import plain_attributes
from otel_toolcheck.store import exporter
from otel_toolcheck.store.paths import StorePath
from otel_toolcheck.store.quota import quota

if TYPE_CHECKING:
    from otel_toolcheck.guard.api import Guard

F = TypeVar("F", bound=Callable[..., Any])
Level = Literal["names", "args", "all"]

_CLOSE_SECONDS = 15.0

_changing = threading.RLock()
_current_settings: settings.Settings | None = None
_recording = False

exporter.stored_otherwise.append(foreign.is_taken)


def instrument(
    db: StorePath | None = None,
    *,
    endpoint: str | None = None,
    service: str | None = None,
    capture: Level | None = None,
    results: Sequence[str] | None = None,
    questions: bool | None = None,
    mask: Mask | None = None,
    sample: float | None = None,
    land: bool | None = None,
    max_inbox_mb: float | None = None,
    min_free_mb: float | None = None,
    tracer_provider: trace.TracerProvider | None = None,
    processors: Sequence[SpanProcessor] = (),
    flush_on_sigterm: bool | None = None,
    guard: "Guard | None" = None,
) -> None:
    """Record this process's model calls and tool calls. Calling it again changes the settings.

    db, endpoint: a store's file, an OTLP receiver's URL, or both. Default: $TOOLCHECK_ENDPOINT, else the default store.
    service: the service's name. Default: that of the application's tracer provider, else $OTEL_SERVICE_NAME.
    capture: "names", "args" (the default) or "all", which adds prompts and results.
    results: tools whose results are recorded at any level, such as ["verify_*"].
    questions: True records what the user says at any level.
    mask: called with each value and the key that it stands under; what it returns is recorded.
    sample: the share of conversations to record.
    land: False leaves moving spans from the inbox into DuckDB to the store's readers.
    max_inbox_mb, min_free_mb: spans are not written past this size of the inbox (1024), or this free disk (256).
    tracer_provider: our spans, with their arguments, also go to this provider's backend.
    processors: span processors that are given each finished span, off the request's thread.
    flush_on_sigterm: True installs a handler that delivers the queued spans and then calls the handler before it.
    guard: is asked before each @tool and each hooked framework's tool runs. A refused @tool raises Refused.

    Raises ToolcheckError for a bad setting. Once it has returned, no fault of ours reaches the application.
    """
    global _current_settings
    room = quota(max_inbox_mb, min_free_mb)
    wanted = settings.resolve(
        db, endpoint, service, capture, mask, sample, land, room, tracer_provider, processors, results, questions
    )
    _check_guard(guard)
    with _changing:
        if state.guard and not guard:
            log.warning("otel_toolcheck: instrument() was called again with no guard, so tools are no longer guarded")
        guarding.install(guard)
        if _recording:
            return
        if settings.is_switched_off():
            if guard and state.session is None:  # it needs the hooks, with nothing recorded
                _switch_to(Session(Output(Policy("names"), _resource(service), sample=0), service=service))
            return
        ending.set_flush_on_sigterm(settings.flushes_on_sigterm(flush_on_sigterm))
        if wanted == _current_settings:
            return
        session = _session(wanted)
        _current_settings = wanted
        if earlier := _switch_to(session):
            _close(earlier)
        if tracer_provider:
            foreign.watch(tracer_provider)


def _check_guard(guard: object) -> None:
    if guard is not None:
        from otel_toolcheck.guard.api import Guard

        if not isinstance(guard, Guard):
            raise ToolcheckError(f"guard is {guard!r}: it must be a toolcheck.Guard")


def uninstrument() -> None:
    """Deliver what was recorded, and undo instrument()."""
    global _current_settings
    with _changing:
        guarding.install(None)
        if not _recording and (earlier := _switch_to(None)):
            _current_settings = None
            ending.set_flush_on_sigterm(False)
            _close(earlier)


def flush(timeout: float = 30.0) -> bool:
    """Deliver every span that has ended. False if some could not be, or were lost since the last flush."""
    session = state.session
    return session is None or bool(never_raises(session.flush)(timeout))


@contextlib.contextmanager
def recording(sink: Callable[[list[Span]], object], *, capture: Level = "all") -> Iterator[None]:
    """For tests: inside the block, spans go at once to `sink` and nowhere else, whatever the code in it asks for."""
    global _recording
    outer = state.session
    session = Session(Output(Policy(capture), outer.output.resource if outer else _resource(None)))
    session.output.outlets = [delivery.Direct(sink)]
    with _changing:
        was_recording, _recording = _recording, True
        _switch_to(session)
    try:
        yield
    finally:
        with _changing:
            try:
                session.close_runs()
            finally:
                _recording = was_recording
                _switch_to(outer)


def _resource(service: str | None) -> Attributes:
    return plain_attributes(Resource.create({"service.name": service} if service else {}).attributes)


def _session(wanted: settings.Settings) -> Session:
    targets: list[delivery.Destination] = []
    if wanted.db:
        targets.append(destinations.Store(wanted.db, wanted.quota, land=wanted.land))
    if wanted.endpoint:
        targets.append(Endpoint(wanted.endpoint))
    if wanted.processors:
        targets.append(destinations.Processors(wanted.processors))
    if wanted.tracer_provider:
        targets.append(destinations.Backend(wanted.tracer_provider))
    output = Output(
        Policy(wanted.level, wanted.mask, wanted.results, wanted.questions), _resource(wanted.service), wanted.sample
    )
    session = Session(output, wanted.db, wanted.service)
    queues = [delivery.SpanQueue(target, never_raises(session.sweep)) for target in targets]
    output.outlets = [*queues, *summary.outlets()]
    return session


def _switch_to(session: Session | None) -> Session | None:
    if session:
        session.runs.active = True
    earlier, state.session = state.session, session
    if earlier:
        earlier.runs.active = False
    atexit.unregister(_at_exit)
    if session is None:
        patching.undo()
    else:
        patching.apply(PATCHES)
        foreign.watch(trace.get_tracer_provider())
        atexit.register(_at_exit)
    return earlier


@never_raises
def _close(session: Session) -> None:
    session.close(_CLOSE_SECONDS)


def _at_exit() -> None:
    if state.session:
        _close(state.session)


class run:  # named as the function that it is used like
    """Everything inside is one run of `agent`; inside another run, it is a sub-agent. Also async, and a decorator.

    `input`, and `output` if you set it on the object, are recorded at every capture level. `attributes` are labels
    for a contract's `when`.
    """

    def __init__(
        self,
        agent: str | None = None,
        *,
        intent: str | None = None,
        input: object = None,
        conversation_id: object = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> None:
        if callable(agent):
            raise ToolcheckError('as a decorator, run needs its brackets: @run("name")')
        self.output: object = None
        self.trace_id: str | None = None  # once entered, if recording is on
        self._begin: Callable[..., Agent | None] = lambda *_: begin_agent(
            agent, always=True, conversation_id=conversation_id, intent=intent, input=input, attributes=attributes
        )
        self._entered: list[tuple[Agent | None, Frame | None]] = []

    def __enter__(self) -> Self:
        agent = self._begin()
        self._entered.append((agent, state.frame.get()))
        if agent:
            self.trace_id = agent.run.trace_id
            state.frame.set(agent)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        agent, outer = self._entered.pop()
        if agent:
            scopes.leave(agent, outer)
            if self.output is not None:
                never_raises(agent.record)(names.OUTPUT, self.output)
            agent.end(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: F) -> F:
        return scopes.scoped(function, self._begin)


@overload
def tool(function: F, /, *, name: str | None = None) -> F: ...
@overload
def tool(function: Mapping[str, F], /) -> dict[str, F]: ...
@overload
def tool(*, name: str | None = None) -> Callable[[F], F]: ...
def tool(function: Any = None, /, *, name: str | None = None) -> Any:
    """Record each call of a function as a tool call, under `name` or its own name.

    Given a dict of functions, it returns a new dict in which each is recorded under its key.
    """
    if function is None:
        return lambda found: recorded(found, name)
    if isinstance(function, Mapping):
        return {key: recorded(found, str(key)) for key, found in function.items()}
    return recorded(function, name)
