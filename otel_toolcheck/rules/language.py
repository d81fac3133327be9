"""What a contract file may say. The descriptions reach editors through contracts.schema.json."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    StrictBool,
    StrictStr,
    model_validator,
)

from otel_toolcheck.rules.documents import Location, Strict, problem_at
from otel_toolcheck.rules.entries import Condition, Limit, Order, Provenance
from otel_toolcheck.rules.examples import Example
from otel_toolcheck.rules.fields import Amount, Count, Name, Names, Query, Regex, Schema, Value, exactly_one
from otel_toolcheck.rules.waivers import Waiver

HEALTH = "health"

Level = Literal["error", "warning", "ignore"]
Match = Literal["exact", "in_order", "any_order", "superset", "subset"]


def _named(step: object) -> object:
    if isinstance(step, list | tuple):
        raise ValueError("a step is not a list; did you mean {parallel: [...]} or {one_of: [...]}?")
    return {"tool": step} if isinstance(step, str | int | float) else step


def _off(value: object) -> object:
    return "off" if value is False else value  # as YAML reads a bare `off`


class Choice(Strict):
    tool: Name | None = Field(default=None, description="A tool's name. * stands for any text.")
    args: dict[str, Value] = Field(default={}, description="These arguments must be equal; others are free.")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        kinds = [key for key in ("tool", "one_of", "parallel") if key in type(self).model_fields]
        if kinds == ["tool"] and self.tool is None:
            raise ValueError("the key 'tool' is missing")
        exactly_one(self, *kinds)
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


class When(Strict):
    service: Names | None = Field(default=None, description="The service's name, or any of a list.")
    agent: Names | None = Field(default=None, description="The outermost agent's name, or any of a list.")
    intent: Names | None = Field(default=None, description="The run's intent, or any of a list.")
    input: Regex | None = Field(default=None, description="A regular expression (RE2) found in the user's question.")
    model: Names | None = Field(default=None, description="The first model call's model, or any of a list; * works.")
    attributes: dict[str, Value] = Field(
        default={}, description="Span or resource attributes that must be equal to a value, or to any of a list."
    )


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
    enforce: Annotated[Literal["block", "ask", "off"], BeforeValidator(_off)] | None = Field(
        default=None, exclude=True, description="What a guard does. Default: block for an error, off for a warning."
    )
    sequence: list[_Step] | None = Field(default=None, description="The expected steps, for requests and for calls.")
    match: Match = Field(default="exact", description="How the sequence is compared.")
    tolerance: Count = Field(default=0, description="How many calls may be inserted, deleted or replaced.")
    required: list[Name] = Field(default=[], description="Each must be called.")
    forbidden: list[Name] = Field(default=[], description="None may be requested or called.")
    allowed: list[Name] | None = Field(default=None, description="No other tool may be requested or called.")
    max_tool_calls: Count | None = Field(default=None, description="The most calls in all.")
    max_calls: dict[Name, Count] = Field(default={}, description="The most calls of each tool.")
    conditions: list[Condition] = Field(default=[], description="What must be true of every call of a tool.")
    order: list[Order] = Field(default=[], description="What must, or must not, come before or after a call.")
    limits: list[Limit] = Field(default=[], description="The most calls, or the largest sum, in a run or over time.")
    provenance: list[Provenance] = Field(default=[], description="Where an argument's value must have come from.")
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
    examples: list[Example] = Field(
        default=[], exclude=True, description="Runs that must pass or fail it. `toolcheck lint` judges them."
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
    refused: Level = Field(default="warning", description="A request that a guard refused.")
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
    waivers: list[Waiver] = Field(default=[], description="Failures that are accepted, each with its reason.")
