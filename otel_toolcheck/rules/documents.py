"""YAML files that keep their positions, and pydantic's errors told as file, line, cause and suggestion."""

import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.text import shorten
from otel_toolcheck.textfiles import read_text

Location = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)

NO_VALUE = "it has no value; give it one, or remove the key"

# Aliases can make a small file stand for an endless one.
_MAX_VALUES = 500_000
_MAX_DEPTH = 64
_MAX_PROBLEMS_SHOWN = 30

# YAML 1.2's plain values. PyYAML's own 1.1 would read no, on, 12:30 and 2026-09-01 as other things than text.
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9](_?[0-9]){0,99})")
_FLOAT = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]{1,2})?")
_SYNTAX_HINTS = {
    "alias": "put a name that starts with * in quotes",
    "escape": "write a regular expression in single quotes",
    r"'\t'": "indent with spaces, not tabs",
    "'`'": "remove the ``` lines",
    "single document": "keep one YAML document in a file",
    "mapping values are not allowed": "check the indentation, and quote text that holds ': '",
}
_KINDS = {
    "string_type": "text",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": "keys and values",
    "model_type": "keys and values",
}


class Strict(BaseModel):
    """A part of a file. A misspelt or empty key is an error, never a setting that quietly does nothing."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, serialize_by_alias=True)

    @field_validator("*", mode="before")
    @classmethod
    def _has_value(cls, value: object) -> object:
        if value is None:
            raise ValueError(NO_VALUE)
        return value


def problem_at(location: Location, reason: str, offset: int | None = None) -> PydanticCustomError:
    """For a validator to raise, when the fault lies at `location` inside its value, or at `offset` in a text there."""
    return PydanticCustomError("inside", "{reason}", {"location": location, "offset": offset, "reason": reason})


def suggest(word: object, choices: Iterable[str]) -> str:
    """A clause to end a message with: "; did you mean ...?", or nothing."""
    by_lower = {choice.lower(): choice for choice in choices}
    text = str(word).lower()
    close = difflib.get_close_matches(text, by_lower, n=1, cutoff=0.65)
    close = close or [choice for choice in by_lower if len(choice) > 3 and choice in text.split("_")]
    return f"; did you mean {by_lower[close[0]]!r}?" if close else ""


def refusal(problems: Sequence[str]) -> ToolcheckError:
    """One error that lists the problems."""
    if len(problems) == 1:
        return ToolcheckError(problems[0])
    shown = "".join(f"\n{problem}" for problem in problems[:_MAX_PROBLEMS_SHOWN])
    rest = len(problems) - _MAX_PROBLEMS_SHOWN
    return ToolcheckError(f"{len(problems)} problems:{shown}" + (f"\nand {rest} more" if rest > 0 else ""))


@dataclass
class Document:
    """Plain data, and where each part of it was written. Data given in Python has no positions."""

    data: Any
    name: str
    positions: dict[Location, tuple[int, int]] = field(default_factory=dict)
    lines: Sequence[str] = ()
    texts: dict[Location, yaml.ScalarNode] = field(default_factory=dict)

    def place(self, location: Location) -> str:
        """Like "contracts.yaml:4:7", for the location or else the nearest one around it."""
        for length in range(len(location), -1, -1):
            if position := self.positions.get(location[:length]):
                return f"{self.name}:{position[0]}:{position[1]}"
        return self.name

    def _place_in_text(self, node: yaml.ScalarNode, offset: int) -> str:
        """The place of one character of a text, past the quotes, escapes and indentation that it was written with."""
        first = node.start_mark.line + (node.style in ("|", ">"))
        start = 0 if first > node.start_mark.line else node.start_mark.column + bool(node.style)
        written = (
            (line + 1, column + 1, character)
            for line in range(first, min(node.end_mark.line + 1, len(self.lines)))
            for column, character in enumerate(self.lines[line])
            if line > first or column >= start
        )
        place = first + 1, start + 1
        for wanted in "".join(node.value[: offset + 1].split()):
            place = next((each[:2] for each in written if each[2] == wanted), place)
        return f"{self.name}:{place[0]}:{place[1]}"

    def problem(self, location: Location, reason: str, offset: int | None = None) -> str:
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).removeprefix(".")
        place = self.place(location)
        if offset is not None and location in self.texts:
            place = self._place_in_text(self.texts[location], offset)
        elif offset is not None:
            reason += f" (at character {offset + 1})"
        return ": ".join(filter(None, (place, path, reason)))

    def validate(self, model: type[Model], context: Any = None) -> Model:
        """The data as `model`, or a ToolcheckError that lists every problem."""
        try:
            return model.model_validate(self.data, context=context)
        except ValidationError as invalid:
            errors = invalid.errors(include_url=False)
        found = [(*self._explain(error, model), error.get("ctx", {}).get("offset")) for error in errors]
        found.sort(key=lambda each: self.positions.get(each[0], (0, 0)))
        raise refusal([self.problem(*each) for each in found])

    def _explain(self, error: ErrorDetails, model: type[BaseModel]) -> tuple[Location, str]:
        location, kind, given, context = error["loc"], error["type"], error["input"], error.get("ctx", {})
        if kind == "inside":
            return (*location, *context["location"]), context["reason"]
        if kind == "extra_forbidden":
            keys = _keys_at(model, location[:-1])
            return location, f"unknown key{suggest(location[-1], keys) or '; the keys here are ' + ', '.join(keys)}"
        if kind == "missing":
            return location[:-1], f"the key {location[-1]!r} is missing"
        if kind in ("literal_error", "enum"):
            choices = re.findall("'([^']*)'", context["expected"])
            return location, f"expected {context['expected']}, got {_shown(given)}{suggest(given, choices)}"
        if kind in _KINDS:
            return location, f"expected {_KINDS[kind]}, got {_shown(given)}{_type_hint(_KINDS[kind], given)}"
        if kind in ("too_short", "string_too_short") and not given:
            return location, "it is empty"
        reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        return location, reason


def _shown(value: object) -> str:
    if isinstance(value, Mapping):
        return "keys and values"
    if isinstance(value, list | tuple):
        return "a list"
    return "nothing" if value is None else shorten(str(value).lower() if isinstance(value, bool) else repr(value), 60)


def _type_hint(wanted: str, given: object) -> str:
    if wanted == "a list" and isinstance(given, str):
        return f"; did you mean [{shorten(given, 60)}]?"
    if wanted == "a list" and isinstance(given, Mapping):
        return "; start each item with '- '"
    if wanted == "text" and isinstance(given, int | float):
        return "; put it in quotes"
    if "number" in wanted and isinstance(given, str):
        return "; write digits alone, with no quotes or unit"
    return ""


def _keys_at(model: type[BaseModel], location: Location) -> list[str]:
    for part in location:
        for name, info in model.model_fields.items():
            if part == (info.alias or name):
                model = next(_models_in(info.annotation), model)
    return [info.alias or name for name, info in model.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from _models_in(inner)


class _Composer(yaml.BaseLoader):
    """Leaves an untagged value's type open, for _Builder to settle."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        return "plain" if kind is yaml.ScalarNode and implicit[0] else "given"


def _roots(text: str) -> list[Any]:
    """libyaml is the faster. What it refuses is read again, as PyYAML's own errors say more."""
    if yaml.__with_libyaml__:
        with contextlib.suppress(yaml.YAMLError):
            # Only its events: its composer overflows the stack on deep nesting, where Python's raises.
            events, composer = yaml.CBaseLoader(text), _Composer("")
            vars(composer).update({name: getattr(events, name) for name in ("check_event", "peek_event", "get_event")})
            return [composer.get_node() for _ in iter(composer.check_node, False)]
    return list(yaml.compose_all(text, _Composer))


def read_document(path: Path | str) -> Document:
    """Read YAML, or JSON, which is YAML too."""
    # PyYAML stumbles over tabs that YAML allows: at the end of a line, and as JSON's indentation.
    text = "\n".join(line.rstrip(" \t") for line in read_text(path).split("\n"))
    if text.lstrip().startswith(("{", "[")):
        text = text.replace("\t", " ")
    document = Document(None, str(path), lines=text.split("\n"))
    try:
        roots = [root for root in _roots(text) if root.value]
        if len(roots) > 1:
            raise yaml.MarkedYAMLError(problem="expected a single document", problem_mark=roots[1].start_mark)
        if roots:
            document.data = _Builder(document).value(roots[0], (), roots[0])
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        reason = ", ".join(filter(None, (error.context, error.problem)))
        hint = next((f"; {hint}" for sign, hint in _SYNTAX_HINTS.items() if sign in reason), "")
        if mark and "\xa0" in text[max(0, mark.index - 200) : mark.index + 80]:
            hint = "; there is a no-break space near here, which YAML does not take for a space"
        place = f"{path}:{mark.line + 1}:{mark.column + 1}" if mark else path
        raise ToolcheckError(f"{place}: this is not valid YAML: {reason}{hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ToolcheckError(
            f"{path}:{line}: YAML allows no control character such as {error.character:#04x}"
        ) from None
    except RecursionError:
        raise ToolcheckError(f"{path}: values are nested more than {_MAX_DEPTH} deep") from None
    return document


class _Builder:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._values = 0

    def value(self, node: yaml.Node, location: Location, written_at: yaml.Node) -> Any:
        self._document.positions[location] = (written_at.start_mark.line + 1, written_at.start_mark.column + 1)
        self._values += 1
        if len(location) > _MAX_DEPTH:
            raise self._error(node, f"values are nested more than {_MAX_DEPTH} deep")
        if self._values > _MAX_VALUES:
            raise self._error(node, f"with its aliases written out, the file holds more than {_MAX_VALUES:,} values")
        if node.tag not in ("plain", "given", "tag:yaml.org,2002:str"):
            raise self._error(node, f"the tag {node.tag} is not supported; put text that starts with ! in quotes")
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*location, index), item) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location)
        assert isinstance(node, yaml.ScalarNode)
        self._document.texts[location] = node
        # An escaped pair of surrogates, as JSON writers give, is one character.
        text = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return _plain_value(text) if node.tag == "plain" else text

    def _mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be text; put text that starts with { or [ in quotes")
            if key.value in lines:
                raise self._error(key, f"the key {key.value!r} is given twice; the first is on line {lines[key.value]}")
            lines[key.value] = key.start_mark.line + 1
            if key.value != "<<" or key.tag != "plain":
                own[key.value] = self.value(item, (*location, key.value), key)
                continue
            for source in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                if not isinstance(source, yaml.MappingNode):
                    raise self._error(source, "<< can merge only keys and values")
                merged = self.value(source, location, node) | merged
        return merged | own

    def _error(self, node: yaml.Node, reason: str) -> ToolcheckError:
        mark = node.start_mark
        return ToolcheckError(f"{self._document.name}:{mark.line + 1}:{mark.column + 1}: {reason}")


def _plain_value(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text
