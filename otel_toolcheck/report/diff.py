"""How a run differs from another, or from a sequence: the model's choice and the code's calls apart."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace
from rich.text import Text

from otel_toolcheck.checking.alignment import Alignment
from otel_toolcheck.diffs.arguments import Change
from otel_toolcheck.diffs.comparison import Comparison, Row, SideComparison
from otel_toolcheck.diffs.steps import Step
from otel_toolcheck.masking import mask_value
from otel_toolcheck.rules.values import ABSENT
from otel_toolcheck.terminal import plain
from otel_toolcheck.text import count, printable, shorten

_TITLES = {"requests": "The model's choice (requests)", "calls": "The code's calls"}
_MARKS = {"replaced": "≠", "missing": "-", "extra": "+", "changed": "~"}
_CONTEXT_ROWS = 3
_STEP_WIDTH = 56
_VALUE_WIDTH = 100


class _Line(NamedTuple):
    kind: str
    left: str
    right: str
    details: tuple[str, ...] = ()


def comparison_lines(comparison: Comparison, old: str, new: str) -> Iterator[Text]:
    """`old` and `new` are what to call the two runs."""
    for side in comparison.sides:
        yield plain(f"{_TITLES[side.side]}: {_headline(side, comparison.tolerance)}", "bold")
        yield from _table([_line(row) for row in side.rows], old, new)
    for gap in comparison.gaps:
        lacking = new if gap.old_has else old if gap.new_has else "either run"
        yield plain(f"Not compared: {gap.what}, not recorded whole in {lacking}.", "cyan")
    if comparison.abridged:
        yield Text("Not compared: the parts of arguments that were masked or cut.", "cyan")


def alignment_lines(alignments: list[Alignment]) -> Iterator[Text]:
    for alignment in alignments:
        headline = f"edit distance {alignment.distance}" if alignment.distance else "as expected"
        yield Text(f"{_TITLES[alignment.side]}: {headline}", "bold")
        lines = [_Line(row.kind, row.expected or "", row.actual or "") for row in alignment.rows]
        yield from _table(lines, "expected", "actual")


def _headline(side: SideComparison, tolerance: int) -> str:
    arguments, bindings = sum(len(row.arguments) for row in side.rows), sum(bool(row.binding) for row in side.rows)
    errors = sum(row.error_changed for row in side.rows)
    if not (side.distance or arguments or bindings or errors):
        return "unchanged" if side.rows else "unchanged, no tool"
    parts = [f"edit distance {side.distance}" + (f" (tolerance {tolerance})" if tolerance else "")]
    parts += [count(arguments, "changed argument")] if arguments else []
    parts += [count(bindings, "changed binding")] if bindings else []
    parts += [count(errors, "changed error")] if errors else []
    return ", ".join(parts)


def _line(row: Row) -> _Line:
    details = [f"{shorten(change.path, _VALUE_WIDTH)}: {' → '.join(_values(change))}" for change in row.arguments]
    if row.binding:
        details.append(f"ran {row.binding.new}, where it ran {row.binding.old}")
    if row.new and row.error_changed:
        details.append("failed, where it did not" if row.new.failed else "did not fail, where it did")
    return _Line("changed" if row.changed else row.kind, _step(row.old), _step(row.new), tuple(details))


def _json(value: Any, path: str = "") -> str:
    return "(absent)" if value is ABSENT else json.dumps(mask_value(value, path), ensure_ascii=False)


def _values(change: Change) -> list[str]:
    """Long values are shown from a little before their first difference."""
    texts = [_json(change.old, change.path), _json(change.new, change.path)]
    shared = next((index for index, (old, new) in enumerate(zip(*texts, strict=False)) if old != new), 0)
    start = shared - _VALUE_WIDTH // 4 if max(map(len, texts)) > _VALUE_WIDTH else 0
    return [shorten(f"…{text[start:]}" if start > 0 else text, _VALUE_WIDTH) for text in texts]


def _step(step: Step | None) -> str:
    if step is None or step.args is None:
        return step.tool if step else ""
    if not isinstance(step.args, dict):
        return f"{step.tool}({_json(step.args)})"
    return f"{step.tool}({', '.join(f'{key}={_json(value)}' for key, value in mask_value(step.args).items())})"


def _table(lines: list[_Line], left: str, right: str) -> Iterator[Text]:
    """Every row that differs, with a few around it."""
    if not lines:
        return
    centres = [index for index, line in enumerate(lines) if line.kind in _MARKS] or [0]
    shown = {index + offset for index in centres for offset in range(-_CONTEXT_ROWS, _CONTEXT_ROWS + 1)}
    lefts = [shorten(printable(line.left), _STEP_WIDTH) for line in lines]
    width = max(map(len, [left, *lefts]))
    yield plain(f"    {left:{width}}  {right}", "dim")
    hidden = 0
    for index, line in enumerate(lines):
        if index in shown:
            text = f"  {_MARKS.get(line.kind, ' ')} {lefts[index]:{width}}  {shorten(line.right, _STEP_WIDTH)}"
            yield plain(text.rstrip(), "red" if line.kind in _MARKS else "")
            yield from (plain(f"        {detail}", "red") for detail in line.details)
            continue
        hidden += 1
        if index + 1 in shown or index + 1 == len(lines):
            yield Text(f"    … {count(hidden, 'step')} alike", "dim")
            hidden = 0


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    def argument(change: Change) -> dict[str, Any]:
        sides = {"old": change.old, "new": change.new}
        return {"path": change.path} | {key: mask_value(v, change.path) for key, v in sides.items() if v is not ABSENT}

    def step(row: Row) -> dict[str, Any]:
        old, new = (side and replace(side, args=mask_value(side.args)) for side in (row.old, row.new))
        return {"kind": row.kind, "old": old, "new": new, "arguments": list(map(argument, row.arguments))}

    sides = {side.side: {"distance": side.distance, "steps": list(map(step, side.rows))} for side in comparison.sides}
    return dict.fromkeys(_TITLES) | sides | {"not_compared": [gap.what for gap in comparison.gaps]}
