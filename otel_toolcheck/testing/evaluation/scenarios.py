"""Scenario files: llmci's JSON lines as they are, and the same shape in YAML, with any contract key as a constraint."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import AliasChoices, Field, StrictStr, ValidationInfo, model_validator

from otel_toolcheck.checking.user_sql import check_sql
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.messages.values import canonical
from otel_toolcheck.rules.documents import NO_VALUE, Document, Strict, problem_at, read_document, refusal, suggest
from otel_toolcheck.rules.fields import Amount, Name
from otel_toolcheck.rules.language import Contract
from otel_toolcheck.testing.documents import is_json, json_values
from otel_toolcheck.text import shorten
from otel_toolcheck.textfiles import read_text

_log = logging.getLogger(__name__)

_QUESTION_KEYS = ("query", "input", "question", "user_message", "message", "prompt")
_NAME_WIDTH = 60
_LLMCI_KEYS = {"required_tools": "required", "forbidden_tools": "forbidden"}
_LLMCI_CONSTRAINTS = (*_LLMCI_KEYS, "max_tool_calls", "max_tokens")
_NOT_RULES = {"name", "description", "when", "scope", "severity", "match", "tolerance", "enforce", "examples"}


def rules_of(contract: Contract) -> list[str]:
    """The keys of a contract that can fail a run."""
    fields = Contract.model_fields.items()
    return [key for key, info in fields if key not in _NOT_RULES and getattr(contract, key) != info.default]


def _without_nulls(data: Any) -> Any:
    """llmci takes null for a key that is left out."""
    return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class Constraints(Contract):
    """A contract over all the runs of a turn, or of a scenario, taken together."""

    name: Name = "scenario"
    required: list[Name] = Field([], validation_alias=AliasChoices("required", "required_tools"))
    forbidden: list[Name] = Field([], validation_alias=AliasChoices("forbidden", "forbidden_tools"))

    @model_validator(mode="before")
    @classmethod
    def _is_for_a_scenario(cls, data: Any) -> Any:
        if isinstance(data, dict):
            # llmci writes null for a constraint that it leaves out. In any other, null is a slip.
            data = {key: value for key, value in data.items() if value is not None or key not in _LLMCI_CONSTRAINTS}
            if "examples" in data:
                raise problem_at(("examples",), "examples belong in a contract file, where `toolcheck lint` runs them")
            for key in data.keys() & {"name", "when", "scope"}:
                raise problem_at((key,), "a scenario's constraints apply to its own runs; remove this key")
            for theirs, ours in _LLMCI_KEYS.items():
                if theirs in data and ours in data:
                    raise problem_at((theirs,), f"it means the same as {ours}; keep one of them")
            for key in data.keys() & {"max_tool_calls", "max_tokens"}:
                # llmci takes 800.0 and "800" too.
                if whole := re.fullmatch(r"([0-9]{1,15})(\.0*)?", str(data[key])):
                    data[key] = int(whole[1])
        return data


class _Entry(Strict):
    """A map in a scenario file. Unknown keys are ignored, as in llmci, unless one looks like a misplaced check."""

    misplaced: ClassVar = {"constraints", "outcome", *_LLMCI_KEYS, *Contract.model_fields.keys() - _NOT_RULES}

    @model_validator(mode="before")
    @classmethod
    def _without_others(cls, data: Any, info: ValidationInfo) -> Any:
        data = _without_nulls(data)
        if isinstance(data, dict):
            for key in sorted(data.keys() - cls.model_fields.keys()):
                if key in cls.misplaced:
                    home = "expected" if key in Expected.model_fields else "expected.constraints"
                    raise problem_at((key,), f"this key belongs under {home}")
                if key in ("description", "id", "tags", "metadata") or not suggest(key, cls.model_fields):
                    del data[key]
                    (info.context or {}).get("ignored", set()).add(key)
        return data


class Expected(_Entry):
    outcome: StrictStr | None = None
    constraints: Constraints | None = None


class _TurnEntry(_Entry):
    user_message: StrictStr
    context: dict[str, Any] | None = None
    expected: Expected = Field(default_factory=Expected)


class _ScenarioEntry(_Entry):
    name: Name | None = None
    intent: Name | None = None
    weight: Annotated[Amount, Field(gt=0)] = 1
    path: Name | None = None
    input: Any = None
    expected: Expected | None = None
    turns: list[_TurnEntry] = Field([])
    conversation_constraints: Constraints | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.input is None) == (not self.turns):
            raise ValueError("a scenario has either an input or turns")
        if self.input is not None and not isinstance(self.input, str | dict):
            raise problem_at(("input",), "expected text, or keys and values")
        if self.turns and self.expected and self.expected.constraints and self.conversation_constraints:
            raise problem_at(
                ("expected",), "with turns, its constraints are conversation_constraints; keep one of them"
            )
        return self


@dataclass(frozen=True)
class ScenarioTurn:
    question: str
    payload: dict[str, Any]  # what the command is given, less the history
    outcome: str | None
    constraints: Contract | None


@dataclass(frozen=True)
class Scenario:
    name: str
    place: str
    turns: list[ScenarioTurn]
    has_history: bool  # it was written as turns
    constraints: Contract | None  # of the conversation
    intent: str | None
    weight: float
    path: str | None  # what a good path looks like, for the model judge


def read_scenarios(path: Path) -> list[Scenario]:
    """Raises ToolcheckError with every problem in the file."""
    scenarios, problems = [], []
    ignored: set[str] = set()
    context = {"folder": path.parent, "ignored": ignored, "check_sql": check_sql}
    for document in _documents(path):
        try:
            written = document.validate(_ScenarioEntry, context)
            scenarios.append((written.name, _scenario(written, document.place(()))))
        except ToolcheckError as error:
            problems += [line for line in str(error).splitlines() if line.startswith(str(path))]
    places: dict[str, str] = {}
    for name, scenario in scenarios:
        if name and places.setdefault(name, scenario.place) is not scenario.place:
            problems.append(f"{scenario.place}: the name {name!r} is already used at {places[name]}")
    if problems:
        raise refusal(problems)
    if not scenarios:
        raise ToolcheckError(f"{path}: it holds no scenario")
    if ignored:
        _log.warning("%s: keys that toolcheck does not use: %s", path, ", ".join(sorted(ignored)))
    return list(_named(scenarios, set(places)))


def _named(scenarios: list[tuple[str | None, Scenario]], taken: set[str]) -> Iterator[Scenario]:
    """A scenario with no name is known by its question, which outlives changes to the lines above it."""
    uses: Counter[str] = Counter()
    for given, scenario in scenarios:
        name = scenario.name
        while not given and name in taken:
            uses[scenario.name] += 1
            name = f"{scenario.name} ({uses[scenario.name] + 1})"
        taken.add(name)
        yield replace(scenario, name=name)


def _documents(path: Path) -> Iterator[Document]:
    text = read_text(path)
    if is_json(path, text):
        values = list(json_values(path, text))
        if len(values) != 1 or _listed(values[0][1]) is None:
            yield from (Document(value, f"{path}:{line}") for line, value in values)
            return
    whole = read_document(path)
    if whole.data is None:
        return
    if (items := _listed(whole.data)) is None:
        raise ToolcheckError(f"{path}: scenarios are JSON lines, or a YAML list under the key 'scenarios'")
    if isinstance(whole.data, dict):
        for key in whole.data.keys() - {"scenarios", "version"}:
            raise ToolcheckError(whole.problem((key,), "unknown key; the keys here are version, scenarios"))
        if whole.data.get("version", 1) != 1:
            raise ToolcheckError(whole.problem(("version",), "this toolcheck reads version 1"))
    _refuse_blank_constraints(whole)
    depth = 1 if isinstance(whole.data, list) else 2
    documents = [Document(item, str(path)) for item in items]
    for location, position in whole.positions.items():
        if len(location) >= depth and isinstance(index := location[depth - 1], int):
            documents[index].positions[location[depth:]] = position
    yield from documents


def _refuse_blank_constraints(document: Document) -> None:
    """A key with nothing after it was left unfinished, unlike one that says null."""
    problems = [
        document.problem(location, NO_VALUE)
        for location, node in document.texts.items()
        if (node.tag, node.value) == ("plain", "")
        and "input" not in location
        and "context" not in location
        and not {"constraints", "conversation_constraints"}.isdisjoint(location[-2:])
    ]
    if problems:
        raise refusal(problems)


def _listed(data: Any) -> list[Any] | None:
    items = data.get("scenarios") if isinstance(data, dict) else data
    return items if isinstance(items, list) else None


def _scenario(written: _ScenarioEntry, place: str) -> Scenario:
    expected = written.expected or Expected()
    whole = written.conversation_constraints
    if written.turns:
        whole = whole or expected.constraints
        turns = [
            ScenarioTurn(
                turn.user_message,
                {"user_message": turn.user_message} | ({"context": turn.context} if turn.context else {}),
                turn.expected.outcome or (expected.outcome if number == len(written.turns) else None),
                _contract(turn.expected.constraints, f"turn {number}"),
            )
            for number, turn in enumerate(written.turns, 1)
        ]
    else:
        payload = written.input if isinstance(written.input, dict) else {"input": written.input}
        turns = [
            ScenarioTurn(_question(payload), payload, expected.outcome, _contract(expected.constraints, "scenario"))
        ]
    name = written.name or shorten(" ".join(turns[0].question.split()), _NAME_WIDTH) or "(no question)"
    constraints = _contract(whole, "conversation")
    return Scenario(name, place, turns, bool(written.turns), constraints, written.intent, written.weight, written.path)


def _question(payload: dict[str, Any]) -> str:
    candidates = [payload.get(key) for key in _QUESTION_KEYS] + (list(payload.values()) if len(payload) == 1 else [])
    return next((value for value in candidates if isinstance(value, str)), canonical(payload))


def _contract(constraints: Constraints | None, name: str) -> Contract | None:
    if constraints is None or not rules_of(constraints):
        return None
    return constraints.model_copy(update={"name": name, "scope": "conversation"})
