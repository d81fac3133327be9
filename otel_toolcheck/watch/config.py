"""The config file of `toolcheck watch` and `toolcheck serve --config`."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.drift import plan as plans
from otel_toolcheck.drift.plan import DAY, HOUR, WEEK, Plan
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.rules.documents import Strict, problem_at, read_document
from otel_toolcheck.rules.fields import Name
from otel_toolcheck.sources.backends import backend_of
from otel_toolcheck.sources.backends.base import Backend, Options
from otel_toolcheck.store import pulling
from otel_toolcheck.store.selection import GivenWhere, Selection, Where, parse_where
from otel_toolcheck.times import parse_time

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_HEADER_NAME = re.compile(r"[A-Za-z0-9_-]+")


def _parsed_by(parse: Callable[[str, str], Any]) -> PlainValidator:
    def validate(value: object) -> Any:
        try:
            return parse(str(value), "")
        except ToolcheckError as error:
            raise ValueError(str(error).removeprefix(": ")) from None

    return PlainValidator(validate)


def _length_or_zero(text: str, place: str) -> timedelta:
    return timedelta(0) if text in ("0", "0s", "0m") else plans.parse_length(text, place)


def _expanded(text: str) -> str:
    """With each ${NAME} taken from the environment, which is where a secret belongs."""
    for name in _VARIABLE.findall(text):
        if not os.environ.get(name):
            raise ValueError(f"the environment variable {name} is not set")
    return _VARIABLE.sub(lambda found: os.environ[found[1]].strip(), text)


def _address(text: str) -> str:
    url = _expanded(text)
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    # The message leaves the address out, as it may be a secret.
    if not valid or not re.fullmatch(r"[!-~]+", url) or re.search(r"[<>|]", url):
        raise ValueError("this is not an http:// or https:// address")
    if parts.username:
        raise ValueError("an address cannot hold a user and password; use an Authorization header")
    return url


def _header_value(text: str) -> str:
    value = _expanded(text)
    if not re.fullmatch(r"[ -~]*", value):
        raise ValueError("a header's value must be one line of ASCII")
    return value


def _where(given: object) -> Where:
    values = given.values() if isinstance(given, dict) else ()
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    is_texts = isinstance(given, str) or (isinstance(given, list) and all(isinstance(text, str) for text in given))
    is_map = isinstance(given, dict) and all(isinstance(key, str) for key in given)
    if not (is_texts or (is_map and all(isinstance(item, str | int | float | None) for item in items))):
        raise ValueError("expected KEY=VALUE, a list of those, or a map from each key to a value or a list of values")
    try:
        return parse_where(cast(GivenWhere, given), "")
    except ToolcheckError as error:
        raise ValueError(str(error).removeprefix(": ")) from None


Length = Annotated[timedelta, _parsed_by(plans.parse_length)]
Address = Annotated[str, AfterValidator(_address)]


class Target(Strict):
    name: str = ""
    webhook: Address | None = Field(None, repr=False)
    slack: Address | None = Field(None, repr=False)
    headers: dict[str, Annotated[str, AfterValidator(_header_value)]] = Field({}, repr=False)

    @model_validator(mode="after")
    def _is_valid(self) -> Self:
        if bool(self.webhook) == bool(self.slack):
            raise ValueError("give either webhook or slack")
        for name in self.headers:
            if not _HEADER_NAME.fullmatch(name):
                raise problem_at(("headers", name), "this cannot be the name of a header")
        return self

    @property
    def address(self) -> str | None:
        """None only in a round that has no config, and knows the last one's targets by name."""
        return self.slack or self.webhook

    @property
    def label(self) -> str:
        return self.name or ("slack" if self.slack else "webhook")


class Source(Strict):
    """A backend to pull from. The keys are the arguments of `toolcheck pull`."""

    backend: Literal["langfuse", "phoenix", "jaeger", "clickhouse"]
    url: Annotated[str, AfterValidator(_expanded)] = Field(repr=False)
    project: str | None = None
    service: str | None = None
    table: str | None = None
    trace_url: str | None = None
    since: Annotated[datetime | None, _parsed_by(parse_time)] = None  # of the first pull only
    overlap: Annotated[timedelta, _parsed_by(_length_or_zero)] = pulling.OVERLAP

    @model_validator(mode="after")
    def _is_valid(self) -> Self:
        try:
            self.opened()
        except ToolcheckError as error:
            raise ValueError(str(error)) from None
        return self

    def opened(self) -> Backend:
        return backend_of(Options(self.backend, self.url, self.project, self.service, self.table, self.trace_url))


class Failures(Strict):
    window: Length = HOUR
    tolerate: float = Field(default=0, ge=0, le=1, strict=True)


class Silence(Strict):
    enabled: bool = Field(default=True, strict=True)
    after: Length = timedelta(minutes=30)
    min_runs: int = Field(default=20, ge=2, strict=True)


class Drift(Strict):
    enabled: bool = Field(default=True, strict=True)
    window: Length = DAY
    baseline: Annotated[timedelta | str, _parsed_by(plans.parse_baseline)] = WEEK
    by: str = "intent"
    season: Annotated[plans.Season, _parsed_by(plans.parse_season)] = "auto"
    suspects: tuple[str, ...] = ()
    embeddings: str | None = None
    budget: float = Field(default=plans.BUDGET, ge=1e-6, le=0.5, strict=True)
    min_runs: int = Field(default=plans.MIN_RUNS, ge=1, strict=True)

    def plan(self, until: datetime) -> Plan:
        alpha = self.budget * min(1, self.window / plans.BUDGET_PERIOD)
        plan = Plan(until, self.window, self.baseline, by=self.by, season=self.season, suspects=self.suspects)
        return replace(plan, alpha=alpha, min_runs=self.min_runs, embeddings=self.embeddings, accumulate=True)


@dataclass(frozen=True)
class _Origin:
    file: Path | None = field(default=None, compare=False)  # configs that say the same are equal


class Config(Strict):
    version: Literal[1] = 1
    contracts: list[Path] = Field(default_factory=list)
    sources: list[Source] = Field(default_factory=list)
    service: Name | None = None
    agent: Name | None = None
    intent: Name | None = None
    where: Annotated[Where, PlainValidator(_where)] = ()
    by_environment: bool = Field(default=True, strict=True)
    every: Length = timedelta(minutes=1)
    settle: Annotated[timedelta, _parsed_by(_length_or_zero)] = timedelta(minutes=5)
    keep: Length = timedelta(days=90)
    base_url: Address | None = None
    failures: Failures = Field(default_factory=Failures)
    drift: Drift = Field(default_factory=Drift)
    silence: Silence = Field(default_factory=Silence)
    notify: list[Target] = Field(default_factory=list)
    _origin: _Origin = PrivateAttr(default=_Origin())

    @property
    def file(self) -> Path | None:
        """Where it was read from."""
        return self._origin.file

    @property
    def selection(self) -> Selection:
        return Selection(self.service, agent=self.agent, intent=self.intent, where=self.where)

    @field_validator("contracts", mode="before")
    @classmethod
    def _relative_to_the_config(cls, paths: object, info: ValidationInfo) -> object:
        listed = [paths] if isinstance(paths, str) else paths
        if not isinstance(listed, list):
            return paths
        if not all(isinstance(path, str | Path) for path in listed):
            raise ValueError("expected the paths of contract files or folders; contracts themselves go in those files")
        return [Path(info.context or "", Path(path).expanduser()) for path in listed]

    @field_validator("notify")
    @classmethod
    def _have_unique_names(cls, targets: list[Target]) -> list[Target]:
        labels = [target.label for target in targets]
        for index, label in enumerate(labels):
            if label in labels[:index]:
                raise problem_at((index,), f"another target is called {label!r}; give each a name of its own")
        return targets


def load_config(path: Path | str) -> Config:
    """Read the file, and its contracts too, so that any mistake in them shows at the start."""
    document = read_document(path)
    config = document.validate(Config, Path(path).absolute().parent)
    config._origin = _Origin(Path(path).absolute())
    load_contracts(config.contracts)
    return config
