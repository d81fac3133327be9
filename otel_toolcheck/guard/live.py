"""What a guard remembers of a run in progress: real values, whatever is recorded of them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from otel_toolcheck.guard.engine import Admission, Decision, Engine
from otel_toolcheck.guard.history import History, Situation, json_data, read_arguments
from otel_toolcheck.guard.transcript import read_situation
from otel_toolcheck.messages.failures import reports_not_run, reports_refusal
from otel_toolcheck.messages.types import Message, ResultPart
from otel_toolcheck.rules.policies import Call
from otel_toolcheck.rules.values import UNKNOWN

# Of what the user said, the newest that fit these. The rest is not known.
_MOST_SAID, _MOST_SAID_CHARACTERS = 10_000, 4 << 20
_MOST_RESERVED = 1_000


class LiveRun:
    """A run's situation as it grows. It is dropped with the run."""

    def __init__(self, engine: Engine, *, in_conversation: bool) -> None:
        self.engine = engine
        self.has_replayed = False
        self._now = Situation(conversation=History(is_partial=in_conversation), said=[None], agent=None, intent=None)
        self._attributes: dict[str, Any] = {}
        self._earlier_turns = 0  # the model's replies that capture has not numbered
        self._speaker: tuple[int, str | None] | None = None  # the depth and name of the agent that the user talks to
        self._reserved: dict[object, tuple[Decision, Admission]] = {}

    def situation(self, turn: int | None, resource: Mapping[str, Any]) -> Situation:
        """For a call in this turn of the run, which is 0 before its first model call. None stands for code."""
        return dataclasses.replace(
            self._now,
            turn=None if turn is None else turn + self._earlier_turns or None,
            service=resource.get("service.name"),
            attributes={**resource, **self._attributes},
        )

    def describe(self, agent: str | None, intent: str | None, question: object, attributes: Any) -> None:
        """Take an agent's labels. Those of an outer agent stand."""
        now = self._now
        now.agent, now.intent = now.agent or agent, now.intent or intent
        if isinstance(question, str) and now.question is UNKNOWN:
            now.question = question
            now.said = now.said if self.has_replayed else [question]
        given = json_data(attributes or {})
        self._attributes = {key: value for key, value in given.items() if value is not None} | self._attributes

    def note_model(self, model: str | None) -> None:
        if model and self._now.model is UNKNOWN:
            self._now.model = model
            self._attributes.setdefault("gen_ai.request.model", model)

    def note_resumed(self) -> None:
        """It takes up an earlier run, whose calls are not known until its history is replayed."""
        if not self.has_replayed:
            self._now.run.is_partial = self._now.conversation.is_partial = True

    def note_unseen_turn(self) -> None:
        """A framework asks a model whose calls capture may not see."""
        self._earlier_turns += 1

    def is_with_user(self, depth: int, agent: str | None) -> bool:
        """Whether this agent's user messages are the user's. Another agent's may have been written by a model."""
        if self._speaker is None or depth < self._speaker[0]:
            self._speaker = depth, agent
        return self._speaker == (depth, agent)

    def hear(self, said: list[str | None]) -> None:
        kept = self._now.said + said
        if len(kept) > _MOST_SAID or sum(len(text or "") for text in kept) > _MOST_SAID_CHARACTERS:
            size, start = 0, len(kept)
            while start and len(kept) - start < _MOST_SAID // 2 and size < _MOST_SAID_CHARACTERS // 2:
                start -= 1
                size += len(kept[start] or "")
            kept = [None, *kept[start:]] if start else kept
        self._now.said = kept

    def replay(self, messages: list[Message], resource: Mapping[str, Any], *, is_whole: bool = True) -> None:
        """Take the calls of the first history given, and what the user said in any.

        Requests of the last reply that have no result yet are left out: they are counted when they are let through.
        """
        past = read_situation(messages, self.situation(None, resource), self.engine.is_named)
        with self.engine.lock:
            now, last_turn = self._now, (past.turn or 1) - 1
            self._earlier_turns, now.said = last_turn, [] if is_whole else [None]
            self.hear(past.said)
            now.question = past.question
            if not self.has_replayed:
                self.has_replayed = True
                self._prepend(now.run, past.run, last_turn)
                self._prepend(now.conversation, past.conversation, last_turn)
                now.run.is_partial |= not is_whole and not past.said
                now.conversation.is_partial |= not is_whole

    def _prepend(self, history: History, past: History, last_turn: int) -> None:
        """In place, since calls that are running will add themselves to it."""
        own, earlier = history.finished, list(past.finished)
        for call in own:  # a loop that resumes runs the approved calls before it shows its history
            alike = (at for at, other in enumerate(earlier) if (other.turn, other.tool) == (last_turn, call.tool))
            if (place := next(alike, None)) is not None:
                del earlier[place]
        history.finished, history.summaries, history.is_partial = [], {}, past.is_partial
        history.counts.clear()
        for call in (*earlier, *own):
            history.add(call)
        history.said_refused += past.said_refused
        history.unfinished += [call for call in past.unfinished if call.turn != last_turn]

    def reserve(self, key: object, decision: Decision, admission: Admission) -> None:
        """Keep a call counted that was decided on some time before it starts."""
        with self.engine.lock:
            self.release(key)
            if len(self._reserved) >= _MOST_RESERVED:
                self._reserved.pop(next(iter(self._reserved)))[1].finish()
            self._reserved[key] = decision, admission

    def is_reserved(self, key: object) -> bool:
        return key in self._reserved

    def release(self, key: object) -> None:
        if found := self._reserved.pop(key, None):
            found[1].cancel()

    def take(self, key: object, tool: str, args: Any) -> tuple[Decision, Admission] | None:
        """The reservation, if it allows just this call. Any other is cancelled."""
        if not (found := self._reserved.pop(key, None)):
            return None
        decision, admission = found
        if decision.action == "allow" and (admission.call.tool, admission.call.args) == (tool, read_arguments(args)):
            return found
        admission.cancel()
        return None

    def add_unhooked(self, key: object, call: Call, now: Situation, result: ResultPart | None) -> bool:
        """Count a call that only its result shows. True if it ran with nobody asking the guard."""
        found = self._reserved.pop(key, None)
        if result and (
            reports_not_run(result.content) or reports_refusal(result.content) or (result.not_run and not found)
        ):
            if found:
                found[1].cancel()
            elif not reports_not_run(result.content):
                with self.engine.lock:
                    for history in (self._now.run, self._now.conversation):
                        history.add_said_refused(call)
            return False
        with self.engine.lock:
            admission = found[1] if found else self.engine.admit(call, now)
        admission.finish(
            result.content if result else UNKNOWN, failed=bool(result and (result.is_error or result.not_run))
        )
        return found is None
