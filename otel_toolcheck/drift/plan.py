"""The settings of a drift check: window, baseline, strata, season and significance level."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil, gcd
from typing import Any, Literal

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.store.selection import ENVIRONMENT, Selection, Where, values_by_key
from otel_toolcheck.times import parse_duration

HOUR, DAY, WEEK = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)
EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001

# The chance of any false alarm for one agent in BUDGET_PERIOD.
BUDGET = 0.05
BUDGET_PERIOD = timedelta(days=30)
ALPHA = BUDGET * (DAY / BUDGET_PERIOD)
MIN_RUNS = 100
MOST_POOLED = 16
# An agent with fewer runs than this in a window is small. Its last windows are also tested as one, against older ones.
SMALL = 1000
ACCUMULATED, ACCUMULATED_AGAINST = 14, 28

_LONGEST = timedelta(days=36_500)
_SLOTS_IN_WINDOW = 24
_TICK = timedelta(microseconds=1)
# A pinned baseline is kept in clock hours. Live slots this short fall into those hours nearly whole.
_SLOT_IF_PINNED = timedelta(minutes=10)

Season = timedelta | Literal["auto"] | None


@dataclass(frozen=True)
class Compare:
    """Two values of one attribute, whose runs serve as the baseline and as the window."""

    attribute: str
    baseline: str
    window: str


@dataclass(frozen=True)
class Plan:
    """The `window` that ends at `until`, against the `baseline` before it, a pinned one (by name), or `compare`."""

    until: datetime
    window: timedelta = DAY
    baseline: timedelta | str = WEEK
    service: str | None = None
    by: str = "intent"
    season: Season = "auto"
    compare: Compare | None = None
    suspects: tuple[str, ...] = ()
    alpha: float = ALPHA
    min_runs: int = MIN_RUNS
    embeddings: str | None = None  # the model that questions are grouped by, in place of their words
    questions: bool = True  # whether they are read at all
    accumulate: bool = False  # also test small agents' last windows together
    # With `service`, the filter: as in Selection.
    agent: str | None = None
    intent: str | None = None
    where: Where = ()
    by_environment: bool = True  # whether each is compared only with itself

    def __post_init__(self) -> None:
        try:
            self.reach - WEEK
        except OverflowError:
            raise ToolcheckError(
                f"the window and its baseline would begin before the year 1 (--until {self.until})"
            ) from None

    @property
    def window_start(self) -> datetime:
        return self.until - self.window

    @property
    def since(self) -> datetime:
        """The start of the runs that are read from the store."""
        if self.compare:
            return self.window_start
        if isinstance(self.baseline, str):
            return self.until - self.window * self.most_pooled
        return self.window_start - self.baseline

    @property
    def selection(self) -> Selection:
        """The filter's runs from `since` to `until`."""
        return Selection(self.service, self.since, self.until, self.agent, self.intent, self.where)

    @property
    def environments(self) -> list[str] | None:
        """Those that the filter names, if it names any."""
        return values_by_key(self.where).get(ENVIRONMENT)

    @property
    def reach(self) -> datetime:
        """The start of the runs that are read for a small agent."""
        if not self.accumulate:
            return self.since
        before = (
            timedelta(0) if isinstance(self.baseline, str) else max(self.baseline, ACCUMULATED_AGAINST * self.window)
        )
        return min(self.since, self.until - ACCUMULATED * self.window - before)

    @property
    def few_runs(self) -> int:
        """An agent is small if it has fewer runs than this from `since` on."""
        return round(SMALL * ((self.until - self.since) / self.window))

    @property
    def most_pooled(self) -> int:
        """The most windows that may be merged. They come out of the baseline, and take at most half of the time."""
        if self.compare:
            return 1
        baseline = WEEK if isinstance(self.baseline, str) else self.baseline
        return max(1, min(MOST_POOLED, (self.window + baseline) // (2 * self.window)))

    @property
    def period(self) -> timedelta | None:
        """The season that applies if there is history for it."""
        if self.season == "auto":
            return DAY if self.window < DAY and not self.compare else None
        return self.season

    @property
    def step(self) -> timedelta:
        """The length of one seasonal stratum, such as an hour of the day."""
        if self.period and self.period > DAY and self.window >= DAY:
            return DAY
        return HOUR if self.baseline_is_pinned else min(HOUR, self.window)

    @property
    def baseline_is_pinned(self) -> bool:
        return isinstance(self.baseline, str)

    def variables(self) -> dict[str, Any]:
        """The variables of queries/drift/tally.sql, and the parameters of the filter."""
        # No slot may straddle the edge of the baseline, of a pooled window or of a step of the season.
        edges = [self.window, self.window_start - self.since]
        if self.period:
            edges += [self.period, _SLOT_IF_PINNED if self.baseline_is_pinned else self.step]
        coarse = gcd(*(edge // _TICK for edge in edges)) * _TICK
        compares_environments = self.compare and self.compare.attribute in (ENVIRONMENT, "deployment.environment")
        return self.selection.parameters() | {
            "since": self.reach,
            "recent": self.since if self.accumulate else None,
            "few": self.few_runs,
            "until": self.until,
            "window_start": self.window_start,
            "coarse": coarse,
            "fine": max(_TICK, coarse / ceil(coarse * _SLOTS_IN_WINDOW / self.window)),
            "cuts": None,
            "block": self.window,
            "by_environment": self.by_environment and not compares_environments,
            "stratify_by": self.by,
            "compare": self.compare.attribute if self.compare else None,
            "arms": [self.compare.baseline, self.compare.window] if self.compare else None,
            "suspects": list(self.suspects),
            "questions": self.questions,
        }


def parse_length(text: str, place: str) -> timedelta:
    length = parse_duration(text, place)
    if not timedelta(seconds=1) <= length <= _LONGEST:
        raise ToolcheckError(f"{place}: {text!r} must be at least a second, and at most a century")
    return length


def parse_baseline(text: str, place: str) -> timedelta | str:
    """A length of time, or the name of a pinned baseline, which starts with a letter."""
    return text if text[:1].isalpha() else parse_length(text, place)


def parse_season(text: str, place: str) -> Season:
    if text in ("auto", "none"):
        return "auto" if text == "auto" else None
    if text[:1].isdigit() and (season := parse_duration(text, place)) in (DAY, WEEK):
        return season
    raise ToolcheckError(f"{place}: {text!r} is not a season; write 1d, 1w, auto or none")


def parse_compare(text: str) -> Compare:
    attribute, _, rest = text.partition("=")
    values = [value.strip() for value in rest.split(",")]
    if not attribute.strip() or len(values) != 2 or not all(values) or values[0] == values[1]:
        raise ToolcheckError(
            f"--compare: {text!r} must name an attribute and two different values, like service.version=1.4,1.5"
        )
    return Compare(attribute.strip(), *values)
