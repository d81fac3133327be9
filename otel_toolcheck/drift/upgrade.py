"""`drift --compare`: the two sides measured side by side, and the contracts that fail only on the new one."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.drift import intervals
from otel_toolcheck.drift.intervals import Stratum, Sums
from otel_toolcheck.drift.results import USAGE, Agent, Feature, Finding, Look, Measure, Report, Shift, Side
from otel_toolcheck.drift.sentences import NAME_WIDTH, percent
from otel_toolcheck.drift.statistics import Table, score
from otel_toolcheck.masking import is_secret_path, mask_text
from otel_toolcheck.sql import query
from otel_toolcheck.text import count, shorten

_ORDER = ("contract", *USAGE, "uses", "error", "number", "choice", "argument")
_MOST_EXAMPLES = 3
_VISIBLE = 0.01  # a difference between two shares


@dataclass
class _Verdicts:
    """One contract's verdicts on one side."""

    runs: Counter[str] = field(default_factory=Counter)  # by verdict
    errors: Counter[str] = field(default_factory=Counter)  # those of severity error
    examples: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    @property
    def judged(self) -> Sums:
        return Sums(self.runs["pass"] + self.runs["fail"], self.runs["fail"], self.runs["fail"])


def compare_sides(connection: Connection, report: Report) -> None:
    """Fill in each look's `measures`, and add a finding for each contract that has begun to fail."""
    strata = _strata(connection)
    choices = dict(connection.execute("SELECT digest, choice FROM drift_choices").fetchall())
    verdicts, unjudged = _verdicts(connection), set()
    for look in report.looks:
        # Being cheaper or faster is what an upgrade is for, however few runs are. The table still shows it.
        look.findings = [finding for finding in look.findings if not finding.is_a_saving]
        own = strata[look.comparison.look]
        for name, (old, new) in sorted(verdicts[look.comparison.whose].items()):
            feature = Feature("contract", "", name, f"verdicts of {name}")
            look.measures.append(_contract(look, feature, own.get(feature, []), old, new))
            if new.errors["unknown"] and old.judged.runs and not new.judged.runs:
                unjudged.add(name)
        usage: dict[Feature, list[Stratum]] = {Feature(kind): [] for kind in USAGE}
        for feature, tables in (usage | own).items():
            measure = _measure(look, feature, tables)
            if feature.kind == "choice":
                measure.value = mask_text(choices[feature.value])
            if _is_worth_a_row(measure):
                look.measures.append(measure)
        look.measures.sort(key=lambda one: _ORDER.index(one.kind))
        for finding in look.findings:
            _add_observed_shares(finding, own)
    if unjudged and not report.findings:
        report.not_judged = f"every verdict on the new side is unknown for {', '.join(sorted(unjudged))}"


def _add_observed_shares(finding: Finding, strata: dict[Feature, list[Stratum]]) -> None:
    """A message's shares are of like runs, and the table's are of all. Where those differ, the message gives both."""
    headline = finding.shifts[0]
    if headline.feature.kind == "contract" or headline.feature not in strata:
        return
    old, new = (intervals.summed([both[side] for both in strata[headline.feature]]) for side in (0, 1))
    if old.runs and new.runs and max(abs(old.mean - headline.before), abs(new.mean - headline.after)) >= _VISIBLE:
        observed = f"{percent(old.mean)} on the old side and {percent(new.mean)} on the new"
        first, semicolon, rest = finding.message.partition("; ")
        finding.message = f"{first} among like runs (as observed, {observed}){semicolon}{rest}"


def _strata(connection: Connection) -> dict[int, dict[Feature, list[Stratum]]]:
    """By look. A number's feature has a key and no level."""
    found: dict[int, dict[Feature, list[Stratum]]] = defaultdict(dict)
    for number, *named, tables in connection.execute(query("drift/side_shares")).fetchall():
        found[number][Feature(*named)] = [(Sums(n0, x0, x0), Sums(n1, x1, x1)) for n0, n1, x0, x1 in tables]
    for number, kind, tool, key, sums in connection.execute(query("drift/side_means")).fetchall():
        found[number][Feature(kind, tool, key and f"{key} ")] = [(Sums(*old), Sums(*new)) for old, new in sums]
    return found


def _verdicts(connection: Connection) -> dict[Agent, dict[str, tuple[_Verdicts, _Verdicts]]]:
    """By agent, then by contract."""
    found: dict[Agent, dict[str, tuple[_Verdicts, _Verdicts]]] = defaultdict(dict)
    rows = connection.execute("FROM drift_judged").fetchall()
    for service, agent, environment, side, contract, verdict, severity, runs, examples in rows:
        own = found[Agent(service, agent, environment)].setdefault(contract, (_Verdicts(), _Verdicts()))[side]
        own.runs[verdict] += runs
        own.errors[verdict] += runs * (severity == "error")
        if verdict == "pass" or severity == "error":
            own.examples[verdict] = sorted(own.examples[verdict] + examples)[:_MOST_EXAMPLES]
    return found


def _side(sums: Sums, *, of_share: bool, unknown: int = 0) -> Side:
    estimate = (intervals.share if of_share else intervals.mean)(sums) if sums.runs else None
    return Side(round(sums.runs), round(sums.total) if of_share else None, estimate, unknown)


def _measure(look: Look, feature: Feature, strata: Sequence[Stratum]) -> Measure:
    of_share = feature.kind not in ("number", *USAGE)
    old, new = (_side(intervals.summed([both[side] for both in strata]), of_share=of_share) for side in (0, 1))
    change, missable = intervals.change(strata, of_share=of_share, grouped=bool(look.grouping)) or (None, None)
    name = feature.key if feature.is_value else feature.detail
    is_finding = any(_is_about(feature, shift.feature) for shift in _shifts(look))
    return Measure(feature.kind, feature.tool, name, old, new, change, missable, is_finding)


def _shifts(look: Look) -> Iterator[Shift]:
    return (shift for finding in look.findings for shift in finding.shifts)


def _is_about(row: Feature, found: Feature) -> bool:
    if (row.kind, row.tool) != (found.kind, found.tool):
        return False
    return row.key == found.key if row.kind in ("number", *USAGE) else row.detail == found.detail


def _contract(look: Look, feature: Feature, strata: Sequence[Stratum], old: _Verdicts, new: _Verdicts) -> Measure:
    # A contract that judged no old run has not been kept there: the old side was never asked such questions.
    was_kept = bool(old.judged.runs) and not old.errors["fail"]
    if was_kept and new.errors["fail"] and all(finding.shifts[0].feature != feature for finding in look.findings):
        look.findings.insert(0, _began_to_fail(look, feature, old, new))
    measure = _measure(look, feature, strata)
    measure.old, measure.new = (_side(own.judged, of_share=True, unknown=own.runs["unknown"]) for own in (old, new))
    if was_kept and new.judged.runs and (old.errors["pass"] or new.errors["fail"]):
        measure.missable = 1 - (1 - intervals.POWER) ** (1 / new.judged.runs)  # one failure would show
    return measure


def _began_to_fail(look: Look, feature: Feature, old: _Verdicts, new: _Verdicts) -> Finding:
    table = Table(round(old.judged.runs), round(new.judged.runs), 0, new.errors["fail"])
    message = (
        f"the contract {shorten(feature.detail, NAME_WIDTH)} fails in {table.x1:,} of {count(table.n1, 'run')} "
        f"on the new side, and in none of {table.n0:,} on the old"
    )
    finding = Finding(look, "contract", [Shift(feature, table.n1, table.x1, 0, score([table]))], [], message, [])
    finding.examples, finding.baseline_examples = new.examples["fail"], old.examples["pass"]
    return finding


def _is_worth_a_row(measure: Measure) -> bool:
    if measure.kind in ("uses", *USAGE):
        return True
    if measure.kind == "contract" or not (measure.old.runs and measure.new.runs):
        return False
    if measure.kind == "argument":
        return any(side.found != side.runs for side in (measure.old, measure.new))
    return not is_secret_path(measure.name)
