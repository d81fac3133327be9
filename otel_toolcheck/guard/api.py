"""`toolcheck.Guard` and `toolcheck.Refused`."""

import dataclasses
import inspect
import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from opentelemetry import metrics

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.guard import engine
from otel_toolcheck.guard.engine import Action, Admission, Decision, Engine
from otel_toolcheck.guard.history import Situation, json_data, read_arguments, unknown_situation
from otel_toolcheck.guard.middleware import Middleware
from otel_toolcheck.guard.transcript import read_messages, read_situation
from otel_toolcheck.rules.loading import Source, merged, read_parts

_log = logging.getLogger(__name__)

_meter = metrics.get_meter("otel_toolcheck")
_decisions = _meter.create_counter("toolcheck.guard.decisions", description="Calls that a guard decided on.")
_faults = _meter.create_counter("toolcheck.guard.faults", description="Calls on which a guard itself failed.")

_MOST_CAUSES_LOGGED = 1000

# For a call: the current run's situation, and what keeps the call counted there until its result is seen.
_Current = tuple[Situation, Callable[[Decision, Admission], None] | None]


class Refused(Exception):
    """A guard did not let a tool run. As text, it is the message for the model."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        return self.decision.message


class Guard:
    """Decides on tool calls before they run, by contracts (files, folders or dicts).

    `mode="observe"` allows every call, and only records what it would have done. `on_unknown` is the action where a
    rule cannot be settled, or the guard itself fails. `on_ask(decision)` returns true to approve a call, where no
    framework can pause for approval. Bad contracts raise ToolcheckError.
    """

    def __init__(
        self,
        *contracts: Source,
        mode: Literal["enforce", "observe"] = "enforce",
        on_unknown: Action = "block",
        on_ask: Callable[[Decision], Any] | None = None,
    ) -> None:
        if mode not in ("enforce", "observe"):
            raise ToolcheckError(f"mode: expected 'enforce' or 'observe', got {mode!r}")
        if on_unknown not in ("block", "ask", "allow"):
            raise ToolcheckError(f"on_unknown: expected 'block', 'ask' or 'allow', got {on_unknown!r}")
        if not (loaded := merged(read_parts(contracts))).contracts:
            raise ToolcheckError("a guard needs at least one contract")
        self._mode, self._on_ask, self._engine = mode, on_ask, Engine(loaded, on_unknown)
        self._logged: set[str] = set()
        # Set by instrument(guard=...). Gives None outside a run.
        self._current: Callable[[str, Any], _Current | None] = lambda *_: None
        if later := self._engine.unenforced:
            rules = ", ".join(f"{rule} in {contract}" for contract, rule in later)
            _log.warning("the guard cannot settle these before a call runs, so only `check` judges them: %s", rules)
        if not self._engine.checks:
            _log.warning("the guard has no rule to enforce, and allows every call")
        if across := sorted({contract.name for contract, check in self._engine.checks if check.window}):
            _log.warning("the limits across runs of %s count the calls of this process only", ", ".join(across))

    def decide(
        self,
        tool: str,
        args: Mapping[str, Any] | str | None = None,
        *,
        messages: Iterable[Any] | None = None,
        call_id: str | None = None,
        attributes: Mapping[str, Any] | None = None,
        intent: str | None = None,
        agent: str | None = None,
        service: str | None = None,
        model: str | None = None,
    ) -> Decision:
        """Whether a call may run. It never raises. A call that is not blocked counts toward limits across runs.

        `messages` is a provider's history. It ends before the reply that asks for the call or, given `call_id`, with
        it. Without `messages` the current run is used. A label that is not given, and that no run gives, is unknown.
        """
        reserve = None

        def situation() -> Situation:
            nonlocal reserve
            now, reserve = self._current(tool, read_arguments(args)) or (unknown_situation(), None)
            given = {"intent": intent, "agent": agent, "service": service, "model": model}
            labels: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
            if attributes is not None:
                known = now.attributes if isinstance(now.attributes, Mapping) else {}
                labels["attributes"] = {**known, **json_data(attributes)}
            now = dataclasses.replace(now, **labels)
            if messages is None:
                return now
            return read_situation(read_messages(messages), now, self._engine.is_named, call_id)

        decision, admission = self._judge(tool, args, situation, counts_ask=True)
        self._record(decision)
        if admission and reserve and messages is None:
            reserve(decision, admission)
        elif admission:
            admission.leave_history()
        return self._in_effect(decision)

    def mcp_middleware(
        self,
        *,
        conversation: Callable[[Any], str | None] | None = None,
        attributes: Callable[[Any], Mapping[str, Any]] | None = None,
    ) -> Callable[..., Any]:
        """Middleware for an MCP server, which answers a refused call with an error result.

        Both functions are given the request's context. `conversation` returns the key that links a call to earlier
        ones, without which rules on history are unknown. `attributes` returns labels, such as the user's id.
        """
        return Middleware(self, conversation, attributes)

    # What follows is for the rest of the package: capture's hooks, the middleware and replay.

    def _judge(
        self,
        tool: str,
        args: Any,
        situation: Callable[[], Situation],
        *,
        agent: str | None = None,
        is_approved: bool = False,
        counts_ask: bool = False,
    ) -> tuple[Decision, Admission | None]:
        """What enforcing would decide, where `is_approved` turns "ask" into "allow". It counts a call that will run."""
        admission, passes = None, ("allow", "ask") if is_approved or counts_ask else ("allow",)
        try:
            now = situation()
            call = now.call(tool, read_arguments(args), agent)
            with self._engine.lock:
                decision = self._engine.judge(call, now)
                if self._mode == "observe" or decision.action in passes:
                    admission = self._engine.admit(call, now)
        except Exception as fault:
            _log.exception("the guard failed on a call of %s, so on_unknown=%r applies", tool, self._engine.on_unknown)
            _faults.add(1)
            reason = str(fault) if isinstance(fault, ToolcheckError) else "it could not be checked"
            decision = engine.decision(self._engine.on_unknown, tool, [reason])
        return decision._replace(action="allow") if is_approved and decision.action == "ask" else decision, admission

    def _in_effect(self, decision: Decision) -> Decision:
        return decision._replace(action="allow") if self._mode == "observe" else decision

    def _refuses(self, decision: Decision) -> bool:
        return self._in_effect(decision).action != "allow"

    def _needs_approval(self, decision: Decision) -> bool:
        return self._in_effect(decision).action == "ask"

    def _approves(self, decision: Decision) -> bool:
        """Whether `on_ask` approves the call. One that fails does not."""
        try:
            answer = self._on_ask(decision) if self._on_ask else False
            if inspect.iscoroutine(answer):
                answer.close()
            if inspect.isawaitable(answer):
                raise TypeError("on_ask is async, and the tool is not")
            return bool(answer)
        except Exception:
            return _on_ask_failed()

    async def _approves_async(self, decision: Decision) -> bool:
        try:
            answer = self._on_ask(decision) if self._on_ask else False
            return bool(await answer if inspect.isawaitable(answer) else answer)
        except Exception:
            return _on_ask_failed()

    def _record(self, decision: Decision) -> None:
        _decisions.add(1, {"toolcheck.guard.action": decision.action, "toolcheck.guard.mode": self._mode})
        if decision.action != "allow" and self._mode == "enforce":
            return
        # A call that goes through in spite of a finding must not do so in silence.
        for finding in decision.findings:
            if finding.cause not in self._logged and len(self._logged) < _MOST_CAUSES_LOGGED:
                self._logged.add(finding.cause)
                _log.warning(
                    "the guard let a call through (%s, %s): %s", finding.contract, finding.verdict, finding.cause
                )


def _on_ask_failed() -> bool:
    _log.exception("on_ask failed, so the call is refused")
    _faults.add(1)
    return False
