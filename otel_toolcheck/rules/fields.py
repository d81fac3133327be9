"""The types of the values in a contract file, each with its check."""

import json
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    StrictStr,
    ValidationInfo,
)

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.rules.documents import Strict, problem_at
from otel_toolcheck.rules.expressions import Expression
from otel_toolcheck.rules.parsing import ExpressionError, parse
from otel_toolcheck.rules.patterns import valid_regex
from otel_toolcheck.textfiles import read_text
from otel_toolcheck.times import parse_duration

_LARGEST = 10**15  # any limit up to this is exact both as a BIGINT and as a DOUBLE
_LONGEST_WINDOW = timedelta(days=3660)


def _as_json(value: Any) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise ValueError(f"it must be a JSON value: {error}") from None


def _valid_schema(schema: Any) -> Any:
    from otel_toolcheck.rules.schemas import valid_schema  # jsonschema is slow to import

    return valid_schema(_as_json(schema))


@dataclass(frozen=True)
class UserQuery:
    """A file that `sql` names. Its text is kept, so a contract needs no file once it is loaded."""

    name: str
    path: str
    text: str


def _user_query(path: object, info: ValidationInfo) -> UserQuery:
    """The context may give the `folder` that paths are relative to, and `check_sql` (see loading.read_parts)."""
    if isinstance(path, UserQuery):
        return path
    if not isinstance(path, str | Path):
        raise ValueError("expected the path of a SQL file")
    context = info.context or {}
    file = context.get("folder", Path()) / path
    try:
        text = read_text(file)
        if check_sql := context.get("check_sql"):
            check_sql(text)
    except ToolcheckError as error:
        raise ValueError(str(error)) from None
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None
    return UserQuery(file.stem, str(file), text)


def _expression(**options: bool) -> PlainValidator:
    def validate(text: object) -> Expression:
        if not isinstance(text, str | int | float | Expression):
            raise ValueError("expected an expression; put it in quotes")
        try:
            return parse(str(text), **options)
        except ExpressionError as error:
            raise problem_at((), str(error), error.offset) from None

    return PlainValidator(validate, json_schema_input_type=str | bool | float)


def _duration(text: object) -> object:
    try:
        window = parse_duration(str(text), "")
    except ToolcheckError as error:
        raise ValueError(str(error).removeprefix(": ")) from None
    if not timedelta(seconds=1) <= window <= _LONGEST_WINDOW:
        raise ValueError(f"it must be from 1s to {_LONGEST_WINDOW.days}d")
    return text


def listed(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


Name = Annotated[StrictStr, Field(min_length=1)]
Names = Annotated[list[Name], Field(min_length=1), BeforeValidator(listed, json_schema_input_type=str | list[str])]
Count = Annotated[int, Field(strict=True, ge=0, le=_LARGEST)]
Amount = Annotated[float, Field(strict=True, ge=0, le=_LARGEST)]
Regex = Annotated[Name, AfterValidator(valid_regex)]
Value = Annotated[Any, AfterValidator(_as_json)]
Schema = Annotated[Any, PlainValidator(_valid_schema, json_schema_input_type=dict[str, Any] | bool)]
Query = Annotated[UserQuery, PlainValidator(_user_query, json_schema_input_type=str)]
Test = Annotated[Expression, _expression(), PlainSerializer(str)]
PairTest = Annotated[Expression, _expression(other=True), PlainSerializer(str)]
Term = Annotated[Expression, _expression(condition=False), PlainSerializer(str)]
Duration = Annotated[str, BeforeValidator(_duration)]


def exactly_one(model: Strict, *keys: str) -> None:
    given = [key for key in keys if getattr(model, key) is not None]
    if len(given) != 1:
        choice = f"{', '.join(keys[:-1])} or {keys[-1]}"
        raise ValueError(f"give one of {choice}" + (f", not {' and '.join(given)} together" if given else ""))
