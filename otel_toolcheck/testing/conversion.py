"""llmci scenarios and agentsnap goldens as contracts, with a note for whatever is lost or made stricter."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.messages.values import canonical
from otel_toolcheck.otlp.limits import DecodeError
from otel_toolcheck.rules.language import HEALTH, Contract
from otel_toolcheck.sources.formats.agentsnap import Golden, is_golden, read_golden
from otel_toolcheck.testing.documents import JSON_SUFFIXES, is_json, json_values
from otel_toolcheck.testing.evaluation.scenarios import Scenario, read_scenarios
from otel_toolcheck.text import count, printable, shorten
from otel_toolcheck.textfiles import read_text

_PLACES_SHOWN = 3
_LOST, _STRICTER, _DIFFERENT = "Not carried over", "Stricter", "Different"
# A longer question is not recorded whole, so it is known by its start.
_LONGEST_PATTERN = 500


class Conversion:
    def __init__(self, paths: Sequence[Path]) -> None:
        self.contracts: list[dict[str, Any]] = []
        self._notes: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self._names = {HEALTH}
        self._first_for: dict[tuple[str, str | None], dict[str, Any]] = {}
        for path in _files(paths):
            if golden := _golden(path):
                self._add_golden(golden, path)
            else:
                for scenario in read_scenarios(path):
                    self._add_scenario(scenario)
        if not self.contracts:
            raise ToolcheckError("\n".join(["nothing could be made into a contract", *self.notes()]))
        load_contracts({"contracts": self.contracts})

    def notes(self) -> list[str]:
        lines = []
        for (kind, text), places in sorted(self._notes.items(), key=lambda note: note[0][0], reverse=True):
            places = list(dict.fromkeys(places))
            rest = f" and {len(places) - _PLACES_SHOWN:,} more" if places[_PLACES_SHOWN:] else ""
            lines.append(printable(f"{kind}: {text} ({', '.join(places[:_PLACES_SHOWN])}{rest})"))
        return lines

    def yaml(self) -> str:
        document = {"version": 1, "contracts": self.contracts}
        return yaml.dump(
            document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120
        )

    def _add(self, name: str, question: str | None, rules: dict[str, Any], place: str, scope: str = "run") -> None:
        slug = re.sub(r"\W+", "-", name.lower()).strip("-") or "contract"
        unique = next(
            each
            for n in range(1, len(self._names) + 2)
            if (each := f"{slug}-{n}" if n > 1 else slug) not in self._names
        )
        earlier = self._first_for.setdefault((scope, question), rules)
        if earlier is not rules:
            if earlier == rules:
                return
            self._notes[_STRICTER, "several contracts have one question, and all apply wherever it is asked"].append(
                place
            )
        self._names.add(unique)
        contract: dict[str, Any] = {"name": unique}
        if question:
            contract["when"] = {"input": _pattern(question)}
            how = "a contract applies to runs with exactly this question, which must be recorded; widen its `when`"
            self._notes[_DIFFERENT, how].append(place)
        else:
            self._notes[
                _STRICTER, "no question is recorded, so the contract applies to every run; add a `when`"
            ].append(place)
        self.contracts.append(contract | ({"scope": scope} if scope != "run" else {}) | rules)

    def _add_scenario(self, scenario: Scenario) -> None:
        def note(kind: str, text: str) -> None:
            self._notes[kind, text].append(scenario.place)

        def add(name: str, question: str, constraints: Contract, scope: str) -> None:
            rules = constraints.model_dump(exclude_defaults=True, exclude={"name", "scope", "sql"})
            if constraints.sql:
                note(_LOST, "sql, whose paths are relative to the scenario file")
            if constraints.forbidden:
                note(_STRICTER, "a forbidden tool fails a run even if the model only asks for it")
            note(_STRICTER, "one broken constraint fails a run, where llmci scores the share that holds")
            self._add(name, question, rules, scenario.place, scope)

        for number, turn in enumerate(scenario.turns, 1):
            if turn.outcome:
                note(_LOST, "outcome, which only a model can score; `toolcheck eval --judge` does")
            if turn.payload.keys() & {"context"} or (not scenario.has_history and len(turn.payload) > 1):
                note(_LOST, "the input's other values: a contract sees only the question")
            if turn.constraints and scenario.has_history:
                note(_STRICTER, "a turn's constraints are enforced, which llmci never checks")
                note(_STRICTER, "a turn's contract applies to its question in any conversation")
                add(f"{scenario.name} turn {number}", turn.question, turn.constraints, "run")
            elif turn.constraints:
                add(scenario.name, turn.question, turn.constraints, "run")
        if scenario.constraints:
            add(f"{scenario.name} conversation", scenario.turns[0].question, scenario.constraints, "conversation")
        elif not any(turn.constraints for turn in scenario.turns):
            note(_LOST, "a scenario with no constraints")

    def _add_golden(self, golden: Golden, path: Path) -> None:
        def note(kind: str, text: str) -> None:
            self._notes[kind, text].append(str(path))

        requests = None if golden.requests is None else [(each.name, each.args) for each in golden.requests]
        calls = [(each.name, each.args) for each in golden.calls]
        rules: dict[str, Any]
        if requests is None and not calls:
            note(_LOST, "a golden that records neither requests nor calls")
            return
        if requests is not None and calls and [name for name, _ in requests] != [name for name, _ in calls]:
            note(
                _LOST,
                "order and arguments: the model's requests and the code's calls differ, and a sequence holds for both",
            )
            most = Counter(name for name, _ in calls)
            rules = {
                "required": list(most),
                "allowed": sorted({name for name, _ in requests} | set(most)),
                "max_calls": dict(most),
            }
        else:
            pairs = zip(calls or requests or (), requests or calls, strict=True)
            rules = {"sequence": [_step(name, one, other) for (name, one), (_, other) in pairs]}
            if requests is None:
                note(_STRICTER, "the sequence holds for the model's requests too, which this golden does not record")
            elif requests and not calls:
                note(_STRICTER, "the sequence holds for the calls too, which this golden does not record")
            elif canonical(requests) != canonical(calls):
                note(_LOST, "arguments in which a request and its call differ")
            if any(isinstance(step, dict) for step in rules["sequence"]):
                note(_DIFFERENT, "the golden's arguments must be equal, lists in their order; an added argument passes")
        note(_LOST, "the likeness of answers, which agentsnap scores with a model; `output` takes a regular expression")
        note(_LOST, "structural_tolerance and ignored_fields, which are not in a golden; set `tolerance`, or drop args")
        self._add(path.stem, golden.question, rules, str(path))

    def summary(self) -> str:
        return f"Made {count(len(self.contracts), 'contract')}."


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _quoted_if_in_doubt(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    """PyYAML quotes by YAML 1.1, and contracts are read by 1.2, in which 1e3 is a number."""
    is_word = re.fullmatch(r"[^\W\d][\w.-]*", text) and text.lower() not in ("true", "false", "null")
    return dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, None if is_word else "'" if text.isprintable() else '"'
    )


_Dumper.add_representer(str, _quoted_if_in_doubt)


def _pattern(question: str) -> str:
    escaped = re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", question[:_LONGEST_PATTERN])
    return f"^{escaped}" if question[_LONGEST_PATTERN:] else f"^{escaped}$"


def _step(name: str, one: Any, other: Any) -> str | dict[str, Any]:
    if not isinstance(one, dict) or not isinstance(other, dict):
        return name
    args = {key: value for key, value in one.items() if key in other and canonical(value) == canonical(other[key])}
    return {"tool": name, "args": args} if args else name


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in dict.fromkeys(paths):
        if not path.is_dir():
            yield path
            continue
        # agentsnap keeps its latest runs in a hidden folder beside the goldens.
        found = [file for file in sorted(path.rglob("*")) if file.suffix in JSON_SUFFIXES and file.is_file()]
        found = [file for file in found if not any(part.startswith(".") for part in file.relative_to(path).parts)]
        if not found:
            raise ToolcheckError(f"{path}: there is no .json or .jsonl file in this folder")
        yield from found


def _golden(path: Path) -> Golden | None:
    text = read_text(path)
    if not is_json(path, text):
        return None
    values = [value for _, value in json_values(path, text)]
    try:
        return read_golden(values[0]) if len(values) == 1 and is_golden(values[0]) else None
    except DecodeError as error:
        raise ToolcheckError(f"{path}: {shorten(str(error), 200)}") from None
