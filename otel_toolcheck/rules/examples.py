"""A contract's `examples`: runs written by hand, each with the verdict that it must get."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StrictBool, StrictStr, ValidationInfo, field_validator, model_validator

from otel_toolcheck.rules.documents import Strict, problem_at
from otel_toolcheck.rules.fields import Name, Value, exactly_one


def _named(step: object) -> object:
    return {"tool": step} if isinstance(step, str) else step


class ExampleCall(Strict):
    tool: Name | None = Field(default=None, description="The tool that the model asked for.")
    args: Value = Field(default={}, description="Its arguments.")
    result: Value = Field(default=None, description="What it returned. Default: not recorded.")
    failed: StrictBool = Field(default=False, description="It ended in an error.")
    agent: Name | None = Field(default=None, description="The sub-agent that called it.")
    ran: StrictBool = Field(default=True, description="False for a request that was never run.")

    @field_validator("*", mode="before")
    @classmethod
    def _has_value(cls, value: object, info: ValidationInfo) -> Any:  # type: ignore[override]
        return value if info.field_name == "result" else super()._has_value(value)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        kinds = [key for key in ("tool", "user", "parallel") if key in type(self).model_fields]
        if kinds == ["tool"] and self.tool is None:
            raise ValueError("the key 'tool' is missing")
        exactly_one(self, *kinds)
        if self.tool is None and (stray := sorted(self.model_fields_set.difference(kinds))):
            raise problem_at((stray[0],), f"{stray[0]} belongs beside a tool")
        if not self.ran and (self.failed or self.has_result):
            raise problem_at(("ran",), "a request that never ran has no result, and cannot fail")
        return self

    @property
    def has_result(self) -> bool:
        return "result" in self.model_fields_set


_Call = Annotated[ExampleCall, BeforeValidator(_named, json_schema_input_type=str | ExampleCall)]


class ExampleStep(ExampleCall):
    """A call in a turn of its own, several calls in one turn, or a message from the user."""

    user: StrictStr | None = Field(default=None, description="What the user said.")
    parallel: list[_Call] | None = Field(default=None, min_length=1, description="Calls asked for in one turn.")


_Step = Annotated[ExampleStep, BeforeValidator(_named, json_schema_input_type=str | ExampleStep)]


class Example(Strict):
    passes: list[_Step] | None = Field(default=None, description="The steps of a run that must pass.")
    fails: list[_Step] | None = Field(default=None, description="The steps of a run that must fail.")
    attributes: dict[str, Value] = Field(default={}, description="The run's attributes.")
    agent: Name | None = Field(default=None, description="The outermost agent. Default: the first in `when`.")
    intent: Name | None = Field(default=None, description="The run's intent. Default: the first in `when`.")
    model: Name | None = Field(default=None, description="The run's model.")

    @model_validator(mode="after")
    def _has_one_verdict(self) -> Self:
        exactly_one(self, "passes", "fails")
        return self

    @property
    def verdict(self) -> str:
        return "fail" if self.passes is None else "pass"

    @property
    def steps(self) -> list[ExampleStep]:
        return self.passes or self.fails or []
