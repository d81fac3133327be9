"""What a contract file may say. The descriptions reach editors through contracts.schema.json."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    StrictBool,
    StrictStr,
    ValidationInfo,
    model_validator,
)

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.rules.documents import Location, Strict, problem_at
from otel_toolcheck.rules.patterns import valid_regex
from otel_toolcheck.textfiles import read_text

HEALTH = "health"
_LARGEST = 10**15  # any limit up to this is exact both as a BIGINT and as a DOUBLE

Level = Literal["error", "warning", "ignore"]
Match = Literal["exact", "in_order", "any_order", "superset", "subset"]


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


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


def _named(step: object) -> object:
    if isinstance(step, list | tuple):
        raise ValueError("a step is not a list; did you mean {parallel: [...]} or {one_of: [...]}?")
    return {"tool": step} if isinstance(step, str | int | float) else step


Name = Annotated[StrictStr, Field(min_length=1)]
Names = Annotated[list[Name], Field(min_length=1), BeforeValidator(_listed, json_schema_input_type=str | list[str])]
Count = Annotated[int, Field(strict=True, ge=0, le=_LARGEST)]
Amount = Annotated[float, Field(strict=True, ge=0, le=_LARGEST)]
Regex = Annotated[Name, AfterValidator(valid_regex)]
Value = Annotated[Any, AfterValidator(_as_json)]
Schema = Annotated[Any, PlainValidator(_valid_schema, json_schema_input_type=dict[str, Any] | bool)]
Query = Annotated[UserQuery, PlainValidator(_user_query, json_schema_input_type=str)]


def _exactly_one(model: Strict, *keys: str) -> None:
    given = [key for key in keys if getattr(model, key) is not None]
    if len(given) != 1:
        choice = f"{', '.join(keys[:-1])} or {keys[-1]}"
        raise ValueError(f"give one of {choice}" + (f", not {' and '.join(given)} together" if given else ""))


class Choice(Strict):
    tool: Name | None = Field(default=None, description="A tool's name. * stands for any text.")
    args: dict[str, Value] = Field(default={}, description="These arguments must be equal; others are free.")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        kinds = [key for key in ("tool", "one_of", "parallel") if key in type(self).model_fields]
        if kinds == ["tool"] and self.tool is None:
            raise ValueError("the key 'tool' is missing")
        _exactly_one(self, *kinds)
        if self.args and self.tool is None:
            raise problem_at(("args",), "args belongs beside a tool: write {tool: NAME, args: {...}} in the list")
        return self


_Choice = Annotated[Choice, BeforeValidator(_named, json_schema_input_type=str | Choice)]


class Member(Choice):
    """One call."""

    one_of: list[_Choice] | None = Field(default=None, min_length=1, description="Any one of these.")

    @property
    def choices(self) -> list[Choice]:
        return self.one_of or [self]


_Member = Annotated[Member, BeforeValidator(_named, json_schema_input_type=str | Member)]


class Step(Member):
    """One step of a sequence."""

    parallel: list[_Member] | None = Field(
        default=None, min_length=1, description="All of these in one turn, in any order."
    )
    optional: StrictBool = Field(default=False, description="It may be left out.")
    repeat: StrictBool = Field(default=False, description="Once or more.")

    @property
    def members(self) -> list[Member]:
        return self.parallel or [self]


_Step = Annotated[Step, BeforeValidator(_named, json_schema_input_type=str | Step)]


class Order(Strict):
    tool: Name = Field(description="The tool whose every call is held to this.")
    after: Name | None = Field(default=None, description="Needs a successful call of this in an earlier turn.")
    followed_by: Name | None = Field(default=None, description="Needs a later call of this.")
    never_after: Name | None = Field(default=None, description="Must not come after a call of this.")
    same: list[Name] = Field(default=[], description="Only calls that agree on these arguments count.")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        _exactly_one(self, "after", "followed_by", "never_after")
        return self

    @property
    def relation(self) -> tuple[str, str]:
        """The key that was given, and the other tool."""
        return next((key, tool) for key in ("after", "followed_by", "never_after") if (tool := getattr(self, key)))


class When(Strict):
    service: Names | None = Field(default=None, description="The service's name, or any of a list.")
    agent: Names | None = Field(default=None, description="The outermost agent's name, or any of a list.")
    intent: Names | None = Field(default=None, description="The run's intent, or any of a list.")
    input: Regex | None = Field(default=None, description="A regular expression (RE2) found in the user's question.")
    attributes: dict[str, Value] = Field(default={}, description="Span or resource attributes that must be equal.")


class Contract(Strict):
    name: Name = Field(description="Unique among the contracts that are checked together.")
    description: StrictStr = Field(default="", description="Why the contract is there. It is not checked.")
    when: When = Field(default_factory=When, description="Which runs it applies to. Default: all.")
    scope: Literal["run", "conversation"] = Field(
        default="run", description="Judge each run, or each conversation whole."
    )
    severity: Literal["error", "warning"] = Field(
        default="error", description="A warning leaves the exit status alone."
    )
    sequence: list[_Step] | None = Field(default=None, description="The expected steps, for requests and for calls.")
    match: Match = Field(default="exact", description="How the sequence is compared.")
    tolerance: Count = Field(default=0, description="How many calls may be inserted, deleted or replaced.")
    required: list[Name] = Field(default=[], description="Each must be called.")
    forbidden: list[Name] = Field(default=[], description="None may be requested or called.")
    allowed: list[Name] | None = Field(default=None, description="No other tool may be requested or called.")
    max_tool_calls: Count | None = Field(default=None, description="The most calls in all.")
    max_calls: dict[Name, Count] = Field(default={}, description="The most calls of each tool.")
    order: list[Order] = Field(default=[], description="What must, or must not, come before or after a call.")
    args: dict[Name, Schema] = Field(default={}, description="A JSON Schema for the arguments of every call of a tool.")
    results: dict[Name, Schema] = Field(default={}, description="A JSON Schema for every successful call's result.")
    bindings: dict[Name, Names] = Field(
        default={}, description="The function that must run for a tool, or any of a list."
    )
    output: Regex | None = Field(default=None, description="A regular expression (RE2) found in the last answer.")
    max_tokens: Count | None = Field(
        default=None, description="The most input and output tokens, over all model calls."
    )
    max_cost_usd: Amount | None = Field(default=None, description="The most that the model calls may cost.")
    max_seconds: Amount | None = Field(default=None, description="The longest that it may take.")
    sql: list[Query] = Field(
        default=[], description="Files, relative to this one, that each select the offending runs."
    )

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.name == HEALTH:
            raise problem_at(("name",), "the health checks are reported under this name; choose another")
        for key in ("match", "tolerance"):
            if self.sequence is None and getattr(self, key) != type(self).model_fields[key].default:
                raise problem_at((key,), f"{key} says how a sequence is compared, and there is no sequence")
        for index, step in enumerate(self.sequence or ()):
            if step.parallel and step.repeat and not self.is_ordered:
                raise problem_at(("sequence", index), "a parallel step can repeat only with match: exact or in_order")
        return self

    @property
    def is_ordered(self) -> bool:
        return self.match in ("exact", "in_order")

    def choices(self) -> Iterator[tuple[Location, Choice]]:
        """Every tool that the sequence names, with the location of its step."""
        for index, step in enumerate(self.sequence or ()):
            for member in step.members:
                yield from ((("sequence", index), choice) for choice in member.choices)


class Health(Strict):
    request_mismatch: Level = Field(
        default="error", description="Another tool, or other arguments, ran than was asked for."
    )
    binding_mismatch: Level = Field(default="error", description="A tool ran the function that another is named for.")
    unknown_tool: Level = Field(default="warning", description="A request for a tool that was not offered.")
    invalid_args: Level = Field(
        default="warning", description="Arguments that are not JSON, or break the offered schema."
    )
    not_executed: Level = Field(default="warning", description="A request that nothing answered.")
    not_requested: Level = Field(default="warning", description="A call that no model asked for.")
    tool_error: Level = Field(default="warning", description="A call that failed.")
    loop: Level = Field(default="warning", description="One tool in more than three turns running.")
    no_tool: Level = Field(default="warning", description="No request, though one was forced or the answer needed one.")


class Price(Strict):
    """US dollars per million tokens."""

    input: Amount
    output: Amount
    cache_read: Amount | None = Field(default=None, description="Default: the price of input.")
    cache_write: Amount | None = Field(default=None, description="Default: the price of input.")


class ContractSet(Strict):
    """Contracts for the tool calls of AI agents, as `toolcheck check` reads them."""

    version: Literal[1] = Field(default=1, description="The version of this format.")
    contracts: list[Contract] = Field(default=[], description="Each is judged by itself.")
    health: Health = Field(default_factory=Health, description="The level of each health check.")
    prices: dict[Name, Price] = Field(default={}, description="Prices by model name, in place of the bundled ones.")
