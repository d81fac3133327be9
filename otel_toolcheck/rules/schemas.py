"""JSON Schema for arguments and results: offline, in bounded time, and aware of masked and cut values."""

import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import SchemaError, best_match
from pydantic_core import SchemaError as PatternError
from pydantic_core import SchemaValidator, core_schema
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from otel_toolcheck.rules.answers import Answer
from otel_toolcheck.rules.documents import Location, problem_at, suggest
from otel_toolcheck.rules.values import has_marks, is_abridged, is_hidden, shown
from otel_toolcheck.text import shorten

# References that branch can take exponential time on a small value.
_MAX_KEYWORDS = 200_000
_MAX_REMEMBERED = 10_000

_NOTES = {"title", "description", "default", "examples", "format", "deprecated", "readOnly", "writeOnly", "$comment"}
_HOLD_NAMED = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
_HOLD_SCHEMAS = (
    *("items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames", "allOf"),
    *("anyOf", "oneOf", "not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties"),
)
_COMPANIONS = {"$schema", "$id", "$anchor", "$dynamicAnchor", "$defs", "definitions", "then", "else"}
_COMPANIONS |= {"minContains", "maxContains", "contentEncoding", "contentMediaType", "contentSchema"}
# One unknown part leaves these unknown, where other keywords can still fail on the parts that are known.
_NEED_WHOLE_VALUE = {"enum", "const", "not", "oneOf", "if", "contains", "uniqueItems", "unevaluatedItems"}
_NEED_WHOLE_VALUE |= {"unevaluatedProperties"}
_NEED_NO_CONTENT = {"type", "$ref", "allOf", "anyOf", "format"}


class _UndecidedError(Exception):
    pass


def valid_schema(schema: Any) -> Any:
    """Gives a contract's schema back, or raises. A keyword that JSON Schema would ignore counts as a mistake."""
    if not isinstance(schema, dict | bool):
        raise ValueError("expected a JSON Schema, such as {required: [room]}")
    if isinstance(schema, dict) and not isinstance(schema.get("$schema", ""), str):
        raise problem_at(("$schema",), "expected the address of a JSON Schema draft")
    draft: Any = validators.validator_for(schema, default=Draft202012Validator)
    try:
        draft.check_schema(schema, format_checker=None)
    except SchemaError as error:
        types = ("string", "integer", "number", "boolean", "object", "array", "null")
        hint = suggest(error.instance, types) if "type" in error.absolute_path else ""
        raise problem_at(tuple(error.absolute_path), f"this is not valid JSON Schema: {error.message}{hint}") from None
    known = {*draft.VALIDATORS, *_NOTES, *_COMPANIONS}
    resolver = Registry().resolver_with_root(Resource.from_contents(schema, DRAFT202012))
    for location, part in _subschemas(schema, ()):
        for keyword in part:
            if keyword not in known and not keyword.startswith("x-"):
                hint = suggest(keyword, known) or "; a key of the value goes under 'properties'"
                raise problem_at((*location, keyword), f"unknown JSON Schema keyword{hint}")
        for keyword in part.keys() & {"$ref", "$dynamicRef"}:
            try:
                resolver.lookup(part[keyword])
            except Unresolvable:
                reason = f"{part[keyword]} is not in this schema, and nothing is fetched; put it under $defs"
                raise problem_at((*location, keyword), reason) from None
        for pattern in (*part.get("patternProperties", ()), part.get("pattern", "")):
            if _matcher(pattern) is None:
                reason = f"{pattern!r} is not a regular expression without look-around or back-references"
                raise problem_at((*location, "pattern"), reason)
    return schema


def _subschemas(schema: Any, location: Location) -> Iterator[tuple[Location, dict[str, Any]]]:
    if isinstance(schema, list):
        for index, inner in enumerate(schema):
            yield from _subschemas(inner, (*location, index))
    elif isinstance(schema, dict):
        yield location, schema
        for keyword, value in schema.items():
            if keyword in _HOLD_SCHEMAS:
                yield from _subschemas(value, (*location, keyword))
            elif keyword in _HOLD_NAMED and isinstance(value, dict):
                for name, inner in value.items():
                    yield from _subschemas(inner, (*location, keyword, name))


@lru_cache(maxsize=1024)
def _matcher(pattern: str) -> Callable[[str], bool] | None:
    """Python's own engine can backtrack for ever; the one inside pydantic takes linear time."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python
    except PatternError:
        return None


class SchemaChecker:
    """Validates values against one schema, which may come from a span and be invalid. Not thread-safe."""

    def __init__(self, text: str) -> None:
        schema = json.loads(text)
        self._partial = False
        self._doubt: str | None = None
        self._work = 0
        self._passed: set[tuple[Any, ...]] = set()
        self._validator: Any = None
        try:
            draft: Any = validators.validator_for(schema, default=Draft202012Validator)
            draft.check_schema(schema, format_checker=None)
        except (SchemaError, TypeError, AttributeError, RecursionError):
            return
        for _, part in _subschemas(schema, ()):
            part.pop("$schema", None)  # jsonschema would switch to its own class there, without our keywords
        own = {"pattern": self._pattern, "patternProperties": self._by_pattern, "additionalProperties": self._others}
        keywords = {name: self._guarded(name, own.get(name, check)) for name, check in draft.VALIDATORS.items()}
        # An empty registry has no way to retrieve anything; the default one would fetch.
        self._validator = validators.extend(draft, keywords)(schema, registry=Registry())  # type: ignore[no-untyped-call]
        self._constrained_keys = _constrained_keys(schema)

    def check(self, text: str, subject: str, *, partial: bool) -> Answer | None:
        """None if the value fits. `subject` starts the sentence, as in "the arguments of book_room"."""
        if self._validator is None:
            return Answer("unknown", f"the schema for {subject} is not valid")
        self._partial, self._doubt, self._work = False, None, 0
        try:
            value = json.loads(text)
            self._partial = partial and has_marks(value)
            outline = None if self._partial else self._outline(value)
            if outline in self._passed:
                return None
            error = best_match(self._validator.iter_errors(value))
        except Unresolvable:
            return Answer("unknown", f"the schema for {subject} refers to another, which is never fetched")
        except (_UndecidedError, RecursionError, ArithmeticError, ValueError, TypeError, AttributeError):
            return Answer("unknown", f"{subject} could not be held to the schema within limits")
        if error is not None:
            return _failure(error, subject)
        if self._doubt:
            return Answer("unknown", f"{subject}: {self._doubt}")
        if outline is not None and len(self._passed) < _MAX_REMEMBERED:
            self._passed.add(outline)
        return None

    def _outline(self, value: Any) -> tuple[Any, ...] | None:
        """A cache key shared by values that the schema cannot tell apart, or None. Most differ only in free text."""
        if self._constrained_keys is None or not isinstance(value, dict):
            return None
        return tuple(
            (key, repr(item) if key in self._constrained_keys or type(item) is float else type(item))
            for key, item in value.items()
        )

    def _guarded(self, keyword: str, check: Any) -> Callable[..., Iterator[ValidationError]]:
        def run(validator: Any, setting: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
            self._work += 1
            if self._work > _MAX_KEYWORDS:
                raise _UndecidedError
            if self._partial and _is_in_doubt(keyword, setting, value):
                self._doubt = "a value that the schema is about was masked or cut"
                if is_hidden(value) or keyword not in ("properties", "items"):
                    return
            yield from check(validator, setting, value, schema) or ()

        return run

    def _found(self, pattern: str, text: str) -> bool:
        if (matcher := _matcher(pattern)) is None:
            raise _UndecidedError
        return matcher(text)

    def _pattern(self, validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and _matcher(pattern) is None:
            self._doubt = "the schema has a pattern that cannot be run in linear time"
        elif isinstance(value, str) and not self._found(pattern, value):
            yield ValidationError(f"{value!r} does not match {pattern!r}")

    def _by_pattern(self, validator: Any, patterns: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        for key in value if isinstance(value, dict) else ():
            for pattern, inner in patterns.items():
                if self._found(pattern, key):
                    yield from validator.descend(value[key], inner, path=key, schema_path=pattern)

    def _others(self, validator: Any, inner: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        named, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
        for key in value if isinstance(value, dict) else ():
            if key in named or any(self._found(pattern, key) for pattern in patterns):
                continue
            if inner is False:
                yield ValidationError(f"{key!r} is not allowed")
            else:
                yield from validator.descend(value[key], inner, path=key)


def _constrained_keys(schema: Any) -> set[str] | None:
    """For a schema that judges each key by itself, the keys of which it asks more than a type. Else None."""
    plain = _NOTES | {"type", "properties", "required", "additionalProperties", "$defs", "definitions"}
    if not isinstance(schema, dict) or schema.keys() - plain or isinstance(schema.get("additionalProperties"), dict):
        return None
    properties = schema.get("properties", {})
    return {key for key, inner in properties.items() if isinstance(inner, dict) and inner.keys() - _NOTES - {"type"}}


def _is_in_doubt(keyword: str, setting: Any, value: Any) -> bool:
    if is_hidden(value):
        return keyword != "format"
    if keyword in _NEED_WHOLE_VALUE:
        return has_marks(value)
    if keyword in _NEED_NO_CONTENT or not is_abridged(value):
        return False
    if isinstance(value, dict) and keyword in ("required", "properties"):
        return any(key not in value for key in setting)
    return True


def _failure(error: ValidationError, subject: str) -> Answer:
    path = "".join("[]" if isinstance(part, int) else f".{part}" for part in error.absolute_path).removeprefix(".")
    start = f"{subject}: {shorten(path, 80)}" if path else f"{subject}:"
    if error.validator in ("required", "additionalProperties"):  # these name a key, and no value
        return Answer("fail", f"{start}{':' if path else ''} {shorten(error.message, 120)}")
    rule = f"{error.validator}: {shown(error.validator_value)}" if error.validator else "the schema"
    cause = f"{start} breaks {rule}" if path else f"{start} the value breaks {rule}"
    return Answer("fail", cause, f"{cause} (got {shown(error.instance, path)})")
