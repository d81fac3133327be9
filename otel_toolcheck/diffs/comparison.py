"""Two runs side by side: the fewest edits between their steps, and what changed in the steps that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from otel_toolcheck.diffs.arguments import Change, Ignored, changes
from otel_toolcheck.diffs.steps import SIDES, Side, Step, Steps
from otel_toolcheck.messages.values import canonical
from otel_toolcheck.rules.values import has_marks

Kind = Literal["match", "replaced", "missing", "extra"]
_Pair = tuple[int | None, int | None]
_BOTH, _OLD, _NEW = range(3)


@dataclass(frozen=True)
class Row:
    """A step of the old run beside its counterpart in the new one. One of them is None if it has none."""

    old: Step | None
    new: Step | None
    arguments: list[Change] = field(default_factory=list)

    @property
    def kind(self) -> Kind:
        if self.old and self.new:
            return "match" if self.old.tool == self.new.tool else "replaced"
        return "missing" if self.old else "extra"

    @property
    def binding(self) -> Change | None:
        if self.old and self.new and self.kind == "match" and self.old.function and self.new.function:
            return None if self.old.function == self.new.function else Change("", self.old.function, self.new.function)
        return None

    @property
    def error_changed(self) -> bool:
        """Whether the same tool failed in only one of the runs."""
        return bool(self.old and self.new and self.kind == "match" and self.old.failed != self.new.failed)

    @property
    def changed(self) -> bool:
        return bool(self.arguments or self.binding or self.error_changed)


@dataclass(frozen=True)
class SideComparison:
    side: Side
    rows: list[Row]

    @property
    def distance(self) -> int:
        return sum(row.kind != "match" for row in self.rows)

    def differs(self, tolerance: int) -> bool:
        return self.distance > tolerance or any(row.changed for row in self.rows)


@dataclass(frozen=True)
class Gap:
    """Something that could not be compared."""

    what: str
    old_has: bool
    new_has: bool


@dataclass(frozen=True)
class Comparison:
    sides: list[SideComparison]
    gaps: list[Gap]
    tolerance: int
    abridged: bool  # some arguments were masked or cut

    @property
    def differs(self) -> bool:
        return any(side.differs(self.tolerance) for side in self.sides)


def without_ignored(run: Steps, ignored: Ignored) -> Steps:
    def cleaned(steps: list[Step] | None) -> list[Step] | None:
        if steps is None:
            return None
        return [replace(step, args=ignored.removed_from(step.tool, step.args)) for step in steps]

    return Steps(run.input, cleaned(run.requests), cleaned(run.calls))


def compare(old: Steps, new: Steps, ignored: Ignored, tolerance: int = 0) -> Comparison:
    """`tolerance` forgives steps that were inserted, deleted or replaced, and never a change in a step that stayed."""
    old, new = without_ignored(old, ignored), without_ignored(new, ignored)
    sides, gaps, abridged = [], [], False
    for side in SIDES:
        before, after = old.side(side), new.side(side)
        if before is None or after is None:
            gaps.append(Gap(f"the {side}", before is not None, after is not None))
            continue
        rows = compare_steps(before, after)
        for row in rows:
            if row.old and row.new and row.kind == "match":
                gaps += _gaps(row.old, row.new)
                if row.old.args is not None and row.new.args is not None:
                    abridged = abridged or has_marks(row.old.args) or has_marks(row.new.args)
        sides.append(SideComparison(side, rows))
    return Comparison(sides, list(dict.fromkeys(gaps)), tolerance, abridged)


def compare_steps(old: Sequence[Step], new: Sequence[Step]) -> list[Row]:
    """The two lists aligned by the fewest edits. The rows hold each step once, in order."""
    rows = []
    for left, right in _align(old, new):
        row = Row(None if left is None else old[left], None if right is None else new[right])
        if row.old and row.new and row.kind == "match" and None not in (row.old.args, row.new.args):
            row.arguments.extend(changes(row.old.args, row.new.args))
        rows.append(row)
    return rows


def _gaps(old: Step, new: Step) -> list[Gap]:
    gaps = []
    if old.args is None or new.args is None:
        gaps.append(Gap(f"the arguments of {old.tool}", old.args is not None, new.args is not None))
    if (old.function is None) != (new.function is None):
        gaps.append(Gap(f"the function behind {old.tool}", old.function is not None, new.function is not None))
    return gaps


def _align(old: Sequence[Step], new: Sequence[Step]) -> list[_Pair]:
    """Index pairs for the fewest edits of tool names. Ties go to the alignment with the fewest changed arguments."""
    left, right = ([(step.tool, canonical(step.args)) for step in steps] for steps in (old, new))
    shorter = min(len(left), len(right))
    head = next((index for index in range(shorter) if left[index] != right[index]), shorter)
    tail = next((index for index in range(shorter - head) if left[-1 - index] != right[-1 - index]), shorter - head)
    middle = _levenshtein_path(left[head : len(left) - tail], right[head : len(right) - tail], head)
    ends = zip(range(len(left) - tail, len(left)), range(len(right) - tail, len(right)), strict=True)
    return [*((index, index) for index in range(head)), *middle, *ends]


def _levenshtein_path(left: list[tuple[str, str]], right: list[tuple[str, str]], offset: int) -> list[_Pair]:
    edit = len(left) + 1  # more than all changes of arguments together
    costs = [edit * column for column in range(len(right) + 1)]
    moves = [bytearray([_NEW] * len(costs))]
    for tool, args in left:
        above, costs, row = costs, [costs[0] + edit], bytearray([_OLD])
        for column, (other_tool, other_args) in enumerate(right):
            paired = above[column] + (edit if tool != other_tool else args != other_args)
            cost, move = min((paired, _BOTH), (above[column + 1] + edit, _OLD), (costs[column] + edit, _NEW))
            costs.append(cost)
            row.append(move)
        moves.append(row)
    path: list[_Pair] = []
    line, column = len(left), len(right)
    while line or column:
        move = moves[line][column]
        line, column = line - (move != _NEW), column - (move != _OLD)
        path.append((None if move == _NEW else offset + line, None if move == _OLD else offset + column))
    return path[::-1]
