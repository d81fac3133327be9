"""The side-by-side table of `drift --compare`, as cells, JSON and a table for the terminal."""

from typing import Any, NamedTuple

from rich import box
from rich.table import Table

from otel_toolcheck.drift.intervals import Estimate
from otel_toolcheck.drift.plan import Compare
from otel_toolcheck.drift.results import USAGE, Look, Measure, Side
from otel_toolcheck.drift.sentences import percent
from otel_toolcheck.terminal import plain
from otel_toolcheck.text import count, shorten

_LEGEND = (
    "Each side is as observed. The change is between like runs, with its 95% interval. "
    'A change under "could miss" would go unmarked more than one time in five.'
)
_MIX = "other mix"
_OF_MIX = f'"{_MIX}": the sides were asked different things, so their gap is not the change.'
_OF_FINDING = "A finding has a test of its own, so its interval may include zero."
_MOST_UNMARKED = 12  # rows about tools, and rows about arguments
_MOST_MARKED = 30
_NAME_WIDTH = 40
_LABELS = {
    "contract": "contract {name} fails",
    "tokens": "tokens a run",
    "cost": "cost a run",
    "time": "latency of a run",
    "uses": "{tool} is used",
    "error": "{tool} fails",
    "number": "{tool}: mean {name}",
    "choice": '{tool}: {name} is "{value}"',
    "argument": "{tool}: {name} is given",
}


class Row(NamedTuple):
    """Only `label` holds text from spans or contracts."""

    label: str
    old: str
    new: str
    change: str
    missable: str
    mark: str


def heading(compare: Compare) -> Row:
    old, new = (shorten(value, _NAME_WIDTH) for value in (compare.baseline, compare.window))
    return Row("", old, new, "change", "could miss", "")


def rows(look: Look) -> list[Row]:
    """The rows to show: every contract, tokens, cost and latency, then the tools and arguments that moved most."""
    if not any(measure.new.runs for measure in look.measures) or not any(one.old.runs for one in look.measures):
        return []
    shown = [measure for measure in look.measures if measure.kind in ("contract", *USAGE)]
    for kinds in (("uses", "error"), ("number", "choice", "argument")):
        ranked = sorted((measure for measure in look.measures if measure.kind in kinds), key=_most_moved_first)
        shown += ranked[: min(_MOST_MARKED, max(_MOST_UNMARKED, sum(one.is_finding or one.differs for one in ranked)))]
    return [_row(measure) for measure in shown]


def legend(look: Look) -> str:
    """How to read the look's rows, and how many are left out."""
    shown, sentences = rows(look), [_LEGEND]
    if any(_MIX in row.mark for row in shown):
        sentences.append(_OF_MIX)
    if any(measure.is_finding and not measure.differs for measure in look.measures):
        sentences.append(_OF_FINDING)
    if rest := len(look.measures) - len(shown):
        sentences.append(f"{count(rest, 'more row')} moved less; --format json has them all.")
    return " ".join(sentences)


def terminal_table(look: Look, compare: Compare) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for place, title in enumerate(heading(compare)):
        table.add_column(plain(title), justify="right" if 0 < place < 5 else "left", overflow="fold")
    for row in rows(look):
        table.add_row(
            *map(plain, row), style={"finding": "bold red", "differs": "yellow"}.get(row.mark.partition(",")[0])
        )
    return table


def measure_json(measure: Measure) -> dict[str, Any]:
    def estimate(own: Estimate | None) -> dict[str, float | None]:
        return dict(zip(Estimate._fields, map(_rounded, own or (None, None, None)), strict=True))

    def side(own: Side) -> dict[str, Any]:
        return {"runs": own.runs, "count": own.found, "unknown": own.unknown} | estimate(own.estimate)

    return {
        "kind": measure.kind,
        "label": _label(measure),
        "tool": measure.tool or None,
        "name": measure.name or None,
        "choice": measure.value,
        "old": side(measure.old),
        "new": side(measure.new),
        "change": estimate(measure.change),
        "could_miss": _rounded(measure.missable),
        "differs": measure.differs,
        "finding": measure.is_finding,
    }


def _rounded(number: float | None) -> float | None:
    return None if number is None else float(f"{number:.6g}")


def _most_moved_first(measure: Measure) -> tuple[bool, bool, float]:
    moved = abs(measure.change.value) / measure.missable if measure.change and measure.missable else 0
    return not measure.is_finding, not measure.differs, -round(moved, 4)


def _mark(measure: Measure) -> str:
    own = "finding" if measure.is_finding else "differs" if measure.differs else ""
    return ", ".join(filter(None, (own, _MIX if measure.is_of_another_mix else "")))


def _label(measure: Measure) -> str:
    names = {"tool": measure.tool or "some call", "name": measure.name, "value": measure.value or ""}
    return _LABELS[measure.kind].format_map({key: shorten(text, _NAME_WIDTH) for key, text in names.items()})


def _row(measure: Measure) -> Row:
    points = " pt" if measure.old.found is not None else ""
    change = "-"
    if own := measure.change:
        change = _number(measure, own.value, "+") + points
        if own.low is not None and own.high is not None:
            change += f" ({_number(measure, own.low, '+')} to {_number(measure, own.high, '+')})"
    missable = "-" if measure.missable is None else _number(measure, measure.missable) + points
    return Row(
        _label(measure), _side(measure, measure.old), _side(measure, measure.new), change, missable, _mark(measure)
    )


def _side(measure: Measure, side: Side) -> str:
    unknown = f", {side.unknown:,} unknown" if side.unknown else ""
    if side.estimate is None:
        return {"contract": f"no verdict{unknown}", "cost": "not priced"}.get(measure.kind, "not recorded")
    if side.found is None:
        return _number(measure, side.estimate.value)
    return f"{percent(side.estimate.value)} ({side.found:,} of {side.runs:,}{unknown})"


def _number(measure: Measure, value: float, plus: str = "") -> str:
    """Three digits, or two for a share, which is in percent."""
    is_share = measure.old.found is not None
    size, digits = (abs(value) * 100, 2) if is_share else (abs(value), 3)
    if size >= 10 ** (digits - 1):
        text = f"{size:,.0f}"
    else:
        text = f"{float(f'{size:.{digits}g}'):.8f}".rstrip("0").rstrip(".")
    sign = "" if text == "0" else "-" if value < 0 else plus
    return sign + {"cost": "${}", "time": "{} s"}.get(measure.kind, "{}").format(text)
