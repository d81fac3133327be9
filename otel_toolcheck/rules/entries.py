"""The entries of `conditions`, `order`, `limits` and `provenance`: the rules that judge each call by its values."""

import re
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializeAsAny,
    StrictBool,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from otel_toolcheck.rules.documents import Strict, problem_at
from otel_toolcheck.rules.expressions import kind_of
from otel_toolcheck.rules.fields import Amount, Duration, Name, Names, PairTest, Term, Test, exactly_one, listed
from otel_toolcheck.times import parse_duration


def _argument(name: str) -> str:
    """`args.x` and `args['x']`, as an expression would write them, are the argument x."""
    found = re.fullmatch(r"args\.(.+)|args\['([^']+)'\]", name)
    return found[1] or found[2] if found else name


def index_problem(name: str) -> str | None:
    """What is wrong with an argument's name that has an index: no call would have it, so every call would pass."""
    has_index = re.search(r"\[(-?\d+|\*|'.*')\]", name)
    return "this is an argument's name, or keys joined by dots; name a list as a whole" if has_index else None


def _without_index(name: str) -> str:
    if problem := index_problem(name):
        raise ValueError(problem)
    return name


# In `same`, an index is only a warning of lint, as version 1 of the format allows any name there.
_Argument = Annotated[Name, AfterValidator(_argument)]


class Condition(Strict):
    tool: Names = Field(description="The tool whose every call is held to this, or a list.")
    if_: Test | None = Field(default=None, alias="if", description="Only the calls for which this holds.")
    must: Test = Field(description="What must be true of the call.")
    message: Name | None = Field(default=None, description="What to say when it is not.")


class Order(Strict):
    tool: Names = Field(description="The tool whose every call is held to this, or a list.")
    if_: Test | None = Field(default=None, alias="if", description="Only the calls for which this holds.")
    after: Names | None = Field(default=None, description="Needs a successful call of this in an earlier turn.")
    followed_by: Names | None = Field(default=None, description="Needs a later call of this.")
    never_after: Names | None = Field(default=None, description="Must not come after a call of this.")
    same: list[_Argument] = Field(default=[], description="Only calls that agree on these arguments count.")
    where: PairTest | None = Field(default=None, description="Only the other calls for which this holds count.")
    latest: StrictBool = Field(default=False, description="Only the last successful earlier call that agrees counts.")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        exactly_one(self, "after", "followed_by", "never_after")
        if self.latest and self.followed_by:
            raise problem_at(("latest",), "latest is about earlier calls, so it goes with after or never_after")
        return self

    @property
    def relation(self) -> tuple[str, list[str]]:
        """The key that was given, and the other tools."""
        return next((key, tools) for key in ("after", "followed_by", "never_after") if (tools := getattr(self, key)))


class Limit(Strict):
    tool: Names = Field(description="The tool whose calls are counted, or a list of tools that count together.")
    if_: Test | None = Field(default=None, alias="if", description="Only the calls for which this holds.")
    sum: Term | None = Field(default=None, description="What to add up. Default: each call counts as 1.")
    max: Amount = Field(description="The most that the count or the sum may be.")
    per: Term | None = Field(default=None, description="Count apart for each value of this.")
    within: Duration | None = Field(default=None, description="Count over all runs in this sliding time, such as 1d.")

    @model_validator(mode="after")
    def _is_countable(self) -> Self:
        if self.sum is None and not self.max.is_integer():
            raise problem_at(("max",), "with no `sum` this counts calls, so it must be a whole number")
        if self.sum and kind_of(self.sum.tree) not in ("number", "any"):
            raise problem_at(("sum",), "expected a number to add up, such as args.amount")
        return self

    @property
    def window(self) -> timedelta | None:
        return parse_duration(self.within, "within") if self.within else None

    @property
    def per_attributes(self) -> list[str]:
        """The attributes that `per` reads."""
        return [str(path[1]) for path in (self.per.paths if self.per else ()) if path[0] == "attributes" and path[1:]]


class Trusted(Strict):
    tool: Names = Field(description="A tool whose results are trusted, or a list.")
    fields: list[Name] = Field(default=[], min_length=1, description="Only what is under these keys, at any depth.")


def _trusted(source: object) -> object:
    return {"tool": source} if isinstance(source, str | list) else source


def _user_or_tool(source: object, validate: ValidatorFunctionWrapHandler) -> Any:
    return source if source == "user" else validate(_trusted(source))


# The word `user` stays as it is, so that {tool: user} can name a tool.
_Source = Annotated[Trusted, WrapValidator(_user_or_tool, json_schema_input_type=str | Trusted), SerializeAsAny()]


class Provenance(Strict):
    tool: Names = Field(description="The tool whose every call is held to this, or a list.")
    arg: Annotated[_Argument, AfterValidator(_without_index)] = Field(
        description="The argument whose value, or each of whose items, must have a trusted source."
    )
    from_: Annotated[list[_Source], BeforeValidator(listed, json_schema_input_type=str | list[str | Trusted])] = Field(
        alias="from", min_length=1, description="`user`, tools, or tools with the `fields` to trust."
    )

    @property
    def trusts_user(self) -> bool:
        return any(not isinstance(source, Trusted) for source in self.from_)

    @property
    def tool_sources(self) -> list[Trusted]:
        return [source for source in self.from_ if isinstance(source, Trusted)]
