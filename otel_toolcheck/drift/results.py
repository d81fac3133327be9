"""What a comparison found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from otel_toolcheck.drift.intervals import Estimate
from otel_toolcheck.drift.plan import Plan
from otel_toolcheck.drift.statistics import Table, score
from otel_toolcheck.errors import Exit

USAGE = ("tokens", "cost", "time")
NUMERIC = ("number", *USAGE)


class Agent(NamedTuple):
    """Whose runs are compared with each other. Each part is empty where the spans name none."""

    service: str
    agent: str
    environment: str


class Feature(NamedTuple):
    """Something that a run has or lacks. queries/drift/features.sql, tally.sql and values.sql define the kinds."""

    kind: str
    tool: str = ""
    detail: str = ""
    basis: str = "paths"

    @property
    def tools(self) -> list[str]:
        named = (self.tool, self.detail) if self.kind == "next" else (self.tool,)
        return list(dict.fromkeys(filter(None, named)))

    @property
    def is_of_arguments(self) -> bool:
        return self.kind in ("argument", "number", "choice")

    @property
    def is_value(self) -> bool:
        return self.kind in ("choice", *NUMERIC)

    @property
    def key(self) -> str:
        """The argument that a number or a choice is the value of."""
        return self.detail.rpartition(" ")[0]

    @property
    def value(self) -> str:
        """A number's level, or a choice's hash."""
        return self.detail.rpartition(" ")[2]


ANY_INTENT = "any intent"  # the basis of a new tool that is counted across intents
NOVEL = Feature("novel")
UNPAIRED = Feature("unpaired", basis="both sides")
INCOMPLETE = Feature("incomplete", basis="runs")


@dataclass(frozen=True)
class Shift:
    """How the share of runs with one feature differs between the baseline and the window."""

    feature: Feature
    runs: int  # of the window, in which the feature could have been seen
    seen: int
    expected: float  # from the baseline's shares, at the window's mix of strata
    z: float
    elsewhere: bool = False  # the side that lacks the feature has it in groups of questions that were not compared
    is_skip: bool = False  # `expected` is from the baseline's runs that use the same other tools

    @classmethod
    def of(cls, feature: Feature, tables: Sequence[Table], runs: int) -> "Shift":
        expected = sum(table.n1 * table.x0 / table.n0 for table in tables)
        return cls(feature, runs, sum(table.x1 for table in tables), expected, score(tables))

    @property
    def comes_or_goes(self) -> bool:
        """Whether it is of a tool that one side never uses."""
        return self.feature.kind == "uses" and 0 in (self.seen, self.expected) and not self.elsewhere

    @property
    def before(self) -> float:
        return self.expected / self.runs

    @property
    def after(self) -> float:
        return self.seen / self.runs

    @property
    def size(self) -> float:
        """How many more, or fewer, runs have the feature than expected."""
        return round(abs(self.seen - self.expected), 6)

    @property
    def rose(self) -> bool:
        return self.seen > self.expected


@dataclass(frozen=True)
class Cause:
    """A model, release, prompt or tool that changed together with a finding."""

    attribute: str  # model, service.version, system prompt, definition, function, or an attribute's name
    tool: str | None  # whose definition or function
    before: str
    after: str
    message: str


@dataclass
class Finding:
    """One regression. The first shift is its headline, and the rest are its evidence."""

    look: "Look" = field(repr=False, compare=False)
    kind: str
    shifts: list[Shift]
    tools: list[str]
    message: str
    evidence: list[str]
    onset: datetime | None = None
    causes: list[Cause] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)
    baseline_examples: list[str] = field(default_factory=list)
    values: list[str] = field(default_factory=list)  # sentences with arguments' values, which no alert may hold

    @property
    def strongest(self) -> Shift:
        """The shift with the largest z, which best separates the affected runs from the others."""
        return max(self.shifts, key=lambda shift: round(abs(shift.z), 6))

    @property
    def is_diffuse(self) -> bool:
        """Whether it is a change of paths that no one tool accounts for."""
        feature = self.shifts[0].feature
        return feature.basis == "paths" and not feature.tools

    @property
    def is_a_saving(self) -> bool:
        """Whether runs became cheaper or faster, and nothing else."""
        return all(shift.feature.kind in USAGE and not shift.rose for shift in self.shifts)

    @property
    def share(self) -> float:
        """The headline's size, as a share of the window's runs."""
        headline = self.shifts[0]
        of_all = headline.feature == INCOMPLETE or headline.feature.basis == ANY_INTENT
        return headline.size / (headline.runs if of_all else self.look.window_runs or headline.runs)


@dataclass(frozen=True)
class NewQuestions:
    """Runs of the window whose questions are unlike any in the baseline. They are news, and no finding."""

    runs: int
    tools: list[str]
    message: str
    examples: list[str]
    questions: list[str]  # of the examples


class Side(NamedTuple):
    """What was observed on one side of `--compare`."""

    runs: int
    found: int | None  # those that have the feature; None for a mean
    estimate: Estimate | None  # None with no runs
    unknown: int = 0  # further runs that a contract could not judge


@dataclass
class Measure:
    """A row of the side-by-side table: a share of runs, or the mean of a number."""

    kind: str  # as in Feature
    tool: str
    name: str  # of the contract or the argument
    old: Side
    new: Side
    change: Estimate | None  # between like runs; None if there are none
    missable: float | None  # a smaller change would often not show
    is_finding: bool = False
    value: str | None = None  # of a choice

    @property
    def differs(self) -> bool:
        """Whether the change's interval leaves out zero."""
        _, low, high = self.change or (0, None, None)
        return low is not None and high is not None and not low <= 0 <= high

    @property
    def is_of_another_mix(self) -> bool:
        """Whether the two sides as observed are further apart, or nearer, than the change between like runs allows."""
        _, low, high = self.change or (0, None, None)
        if low is None or high is None or not (self.old.estimate and self.new.estimate):
            return False
        old, new = self.old.estimate.value, self.new.estimate.value
        rounding = 1e-6 * max(abs(old), abs(new))
        return not low - rounding <= new - old <= high + rounding


@dataclass(frozen=True)
class Comparison:
    """A row of drift_comparisons. An empty service, agent or environment is one that the spans do not name."""

    look: int
    service: str
    agent: str
    environment: str
    baseline_start: datetime
    window_start: datetime
    window_end: datetime
    alpha: float
    pinned: bool = False
    season: float | None = None
    step: float | None = None
    origin: datetime | None = None
    adopts: bool = False  # the service's incomplete runs that name no agent count for this one
    day: float = 86_400  # seconds in each of the parts of the baseline whose swing is measured
    accumulated: bool = False  # many windows together, for a change too small to show in one

    @property
    def whose(self) -> Agent:
        return Agent(self.service, self.agent, self.environment)


@dataclass
class Look:
    """One test of an agent's window against its baseline, and its result. A conversation counts as one run."""

    comparison: Comparison
    baseline_end: datetime
    min_runs: int
    source: str = "calls"
    baseline_runs: int = 0  # those that were compared
    window_runs: int = 0
    baseline_incomplete: int = 0
    window_incomplete: int = 0
    # For the baseline and the window: runs left out because another run of their conversation was counted.
    same_conversation: list[int] = field(default_factory=lambda: [0, 0])
    window_unmatched: int = 0  # whole runs of an intent, or an hour, that the baseline lacks
    unseen_tools: dict[str, int] = field(default_factory=dict)  # tools new to the baseline: unmatched runs of each
    only_in_baseline: list[str] = field(default_factory=list)
    only_in_window: list[str] = field(default_factory=list)
    absent_attributes: list[str] = field(default_factory=list)
    uncompared_contracts: list[str] = field(default_factory=list)  # that a pinned baseline has no verdict of
    baseline_environment: str | None = None  # if it has runs of another than the window's; empty for those of none
    labelled: bool = False  # most of the window's runs have the attribute that strata are made from
    grouping: Literal["words", "embeddings"] | None = None  # how runs were grouped by their questions
    ungrouped: Literal["baseline", "window", "unread"] | None = None  # if they were not: what lacks questions
    same_question: int = 0  # the window's runs left out because their question was counted that day already
    window_days: int = 1
    new_questions: NewQuestions | None = None
    incomplete: Shift | None = None
    # The agent's accumulated look, or for that one, its ordinary look.
    counterpart: "Look | None" = field(default=None, repr=False, compare=False)
    findings: list[Finding] = field(default_factory=list)
    savings: list[str] = field(default_factory=list)  # falls in tokens, cost or time, which are no finding
    measures: list[Measure] = field(default_factory=list)  # with `--compare`

    @property
    def service(self) -> str | None:
        return self.comparison.service or None

    @property
    def agent(self) -> str | None:
        return self.comparison.agent or None

    @property
    def environment(self) -> str | None:
        return self.comparison.environment or None

    @property
    def season(self) -> timedelta | None:
        return timedelta(seconds=self.comparison.season) if self.comparison.season else None

    @property
    def has_enough_runs(self) -> bool:
        return min(self.baseline_runs, self.window_runs) >= self.min_runs

    @property
    def status(self) -> Literal["drift", "steady", "too_few"]:
        return "drift" if self.findings else "steady" if self.has_enough_runs else "too_few"


@dataclass
class Report:
    plan: Plan
    looks: list[Look]
    not_judged: str | None = None  # what the looks lacked: spans that did not land, or a contract's verdicts

    @property
    def findings(self) -> list[Finding]:
        """Largest first."""
        return sorted((finding for look in self.looks for finding in look.findings), key=lambda found: -found.share)

    @property
    def exit_status(self) -> Exit:
        if self.not_judged:
            return Exit.NOT_JUDGED
        statuses = {look.status for look in self.looks}
        return Exit.VIOLATION if "drift" in statuses else Exit.PASSED if "steady" in statuses else Exit.NOT_JUDGED
