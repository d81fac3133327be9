"""The fewest edits that make a list of calls fit a list of steps, in order or in any order.

Nothing here knows about names or arguments. Each call that a step expects is a slot, and each actual call comes as a
bit mask of the slots that it fits.
"""

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

# A few seconds' work, and far more than 5,000 calls against 50 optional steps need.
_MAX_WORK = 2_000_000

Kind = Literal["match", "replaced", "missing", "extra", "ignored", "skipped"]


class TooLargeError(Exception):
    """The comparison was given up."""


class StepShape(NamedTuple):
    """One step of a sequence: its slots (several if it is parallel), and how often it may occur."""

    slots: range
    optional: bool
    repeat: bool

    @property
    def mask(self) -> int:
        return (1 << self.slots.stop) - (1 << self.slots.start)


class Edit(NamedTuple):
    """An ignored call is an extra one that the mode allows; a skipped slot is a missing one that it allows."""

    kind: Kind
    slot: int | None
    call: int | None


@dataclass
class MatchResult:
    distance: float  # infinite when above the limit
    edits: list[Edit] = field(default_factory=list)
    # In order only: how far steps and calls agree without any edit, as the next step and the next call.
    frontier: tuple[int, int] = (0, 0)


class _Budget:
    def __init__(self) -> None:
        self._left = _MAX_WORK

    def spend(self, work: int) -> None:
        self._left -= work
        if self._left < 0:
            raise TooLargeError


def _bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


class _Pairing:
    """A maximum bipartite matching of calls with slots, kept up by augmenting paths as calls are added."""

    def __init__(self, fits: Sequence[int], allowed: int, budget: _Budget) -> None:
        self._fits, self._budget = fits, budget
        self.slot_of: dict[int, int] = {}
        self._call_in: dict[int, int] = {}
        self._taken = 0
        self.allow(allowed)

    def allow(self, slots: int, repeatable: int = 0) -> None:
        """Set the slots that calls may fill. A repeatable slot takes any number of calls, and a filled one stays so."""
        self._allowed, self._repeatable, self._dead_ends = slots, repeatable, 0

    def add(self, call: int) -> bool:
        seen = self._dead_ends
        displaced_by: dict[int, int] = {}
        queue = [call]
        for current in queue:
            options = self._fits[current] & self._allowed & ~seen
            if free := (options & ~self._taken or options & self._repeatable):
                slot = next(_bits(free))
                self._taken |= 1 << slot
                while True:
                    left = self.slot_of.get(current, -1)
                    self.slot_of[current], self._call_in[slot] = slot, current
                    if current == call:
                        return True
                    slot, current = left, displaced_by[current]
            seen |= options
            self._budget.spend(1 + options.bit_count())
            for slot in _bits(options):
                displaced_by[self._call_in[slot]] = current
                queue.append(self._call_in[slot])
        self._dead_ends = seen
        return False


# An alignment up to one position in the calls: its cost, and its edits as a linked list of (earlier, last ones).
_Candidate = tuple[int, Any]


@dataclass
class InOrder:
    """Edit distance, a step at a time. With `unfinished`, steps that the calls have not reached cost nothing.

    The edits themselves are kept only when there is no limit.
    """

    shapes: Sequence[StepShape]
    fits: Sequence[int]
    turns: Sequence[Hashable]
    limit: float
    extras_allowed: bool
    unfinished: bool = False
    _budget: _Budget = field(default_factory=_Budget)

    def result(self) -> MatchResult:
        candidates = self._advance(None, {0: (0, None)})
        frontier = (0, 0)
        for index, shape in enumerate(self.shapes, 1):
            if not (candidates := self._advance(shape, candidates)):
                break
            reached = max((position for position, candidate in candidates.items() if candidate[0] == 0), default=-1)
            if reached >= frontier[1]:
                frontier = (index, reached)
        if len(self.fits) not in candidates:
            return MatchResult(math.inf, [], frontier)
        distance, trail = candidates[len(self.fits)]
        edits: list[Edit] = []
        while trail:
            trail, last = trail
            edits.extend(Edit(*edit) for edit in reversed(last))
        return MatchResult(distance, edits[::-1], frontier)

    def _advance(self, shape: StepShape | None, before: dict[int, _Candidate]) -> dict[int, _Candidate]:
        """Extend the cheapest candidate for each position by one step, and by any extra calls after it."""
        after: dict[int, _Candidate] = {} if shape else dict(before)
        end, last = len(self.fits), max(before)
        extra, extra_cost = ("ignored", 0) if self.extras_allowed else ("extra", 1)
        cheapest, keeps_edits = math.inf, self.limit == math.inf

        def offer(position: int, candidate: _Candidate, cost: int, edits: Any) -> None:
            nonlocal last
            # Of equal candidates, take the one that leaves a missing or extra call for last, as a reader would.
            wins_tie = keeps_edits and cost > 0 and edits[0][0] in ("missing", "extra")
            cost += candidate[0]
            if cost <= self.limit and (position not in after or cost < after[position][0] + wins_tie):
                after[position] = cost, (candidate[1], edits) if keeps_edits else None
                if position > last:
                    last = position

        slots = shape.slots if shape else range(0)
        skipped, missing = ([(kind, slot, None) for slot in slots] for kind in ("skipped", "missing"))
        position = first = min(before)
        while position <= last:
            if shape:
                if candidate := before.get(position):
                    excused = shape.optional or (self.unfinished and position == end)
                    offer(position, candidate, 0 if excused else len(slots), skipped if excused else missing)
                if shape.repeat and position in after and (not candidate or after[position][0] < candidate[0]):
                    candidate = after[position]
                # Where extras are free, a later start at no lower cost can do nothing that an earlier one cannot.
                if candidate and position < end and candidate[0] < cheapest:
                    if len(slots) > 1:
                        cheapest = candidate[0] if self.extras_allowed else math.inf
                        for stop, cost, edits in self._parallel_options(shape, position, self.limit - candidate[0]):
                            offer(stop, candidate, cost, edits)
                    elif self.fits[position] >> slots[0] & 1:
                        offer(position + 1, candidate, 0, [("match", slots[0], position)])
                    elif not self.extras_allowed:
                        offer(position + 1, candidate, 1, [("replaced", slots[0], position)])
            if position in after and position < end and after[position][0] + extra_cost <= self.limit:
                offer(position + 1, after[position], extra_cost, [(extra, None, position)])
            position += 1
        self._budget.spend(position - first)
        return after

    def _parallel_options(self, shape: StepShape, start: int, room: float) -> Iterator[tuple[int, int, Any]]:
        """Each way to fill a parallel step with the calls from `start` on, as (next position, cost, edits)."""
        size, end = len(shape.slots), len(self.fits)
        by_turn: dict[Hashable, _Pairing] = {}
        paired: dict[int, int] = {}
        for call in range(start, end):
            self._budget.spend(1)
            grown = False
            if self.fits[call] & shape.mask:
                pairing = by_turn.setdefault(self.turns[call], _Pairing(self.fits, shape.mask, self._budget))
                if grown := pairing.add(call) and len(pairing.slot_of) > len(paired):
                    paired = dict(pairing.slot_of)
            used = call + 1 - start
            extras = 0 if self.extras_allowed else used - len(paired)
            if not self.extras_allowed and used - size > room:
                return
            cost = extras if self.unfinished and call + 1 == end else max(size - len(paired), extras)
            if cost <= room and (grown or (used <= size and not self.extras_allowed)):
                self._budget.spend(used + size)
                yield call + 1, cost, self._group_edits(shape, range(start, call + 1), paired)
            if len(paired) == size:
                return

    def _group_edits(self, shape: StepShape, calls: range, paired: dict[int, int]) -> list[Any]:
        filled = set(paired.values())
        unfilled = [slot for slot in reversed(shape.slots) if slot not in filled]
        edits: list[Any] = []
        for call in calls:
            if call in paired:
                edits.append(("match", paired[call], call))
            elif self.extras_allowed:
                edits.append(("ignored", None, call))
            else:
                edits.append(("replaced", unfilled.pop(), call) if unfilled else ("extra", None, call))
        return edits + [("missing", slot, None) for slot in reversed(unfilled)]


def in_any_order(
    shapes: Sequence[StepShape],
    fits: Sequence[int],
    turns: Sequence[Hashable],
    limit: float,
    *,
    missing_allowed: bool,
    extras_allowed: bool,
) -> MatchResult:
    """The best pairing over every choice of a turn for each parallel step, or the first that is within `limit`."""
    budget = _Budget()
    groups = [shape for shape in shapes if len(shape.slots) > 1]
    single = [shape for shape in shapes if len(shape.slots) == 1]
    single_slots = sum(shape.mask for shape in single)
    repeatable = sum(shape.mask for shape in single if shape.repeat)
    needed = sum(shape.mask for shape in single if not shape.optional)
    best = MatchResult(math.inf)
    for chosen in itertools.product(*(_turns_for(group, fits, turns) for group in groups)):
        budget.spend(len(fits) + len(shapes))
        in_turn: dict[Hashable, int] = {}
        required = needed
        for group, turn in zip(groups, chosen, strict=True):
            in_turn[turn] = in_turn.get(turn, 0) | group.mask
            required |= 0 if turn is None and group.optional else group.mask
        open_to = [fit & (single_slots | in_turn.get(turn, 0)) for fit, turn in zip(fits, turns, strict=True)]
        pairing = _Pairing(open_to, required, budget)
        waiting = [call for call in range(len(fits)) if not pairing.add(call)]
        pairing.allow(-1, repeatable)
        extras = sum(not pairing.add(call) for call in waiting)
        filled = set(pairing.slot_of.values())
        missing = [slot for slot in _bits(required) if slot not in filled]
        # A missing call and an extra one together are one replacement.
        distance = max(0 if missing_allowed else len(missing), 0 if extras_allowed else extras)
        if distance < best.distance:
            unpaired: Kind = "ignored" if extras_allowed else "extra"
            slots = map(pairing.slot_of.get, range(len(fits)))
            edits = [Edit(unpaired if slot is None else "match", slot, call) for call, slot in enumerate(slots)]
            edits += [Edit("skipped" if missing_allowed else "missing", slot, None) for slot in missing]
            best = MatchResult(distance, edits)
        if distance <= limit:
            break
    return best


def _turns_for(group: StepShape, fits: Sequence[int], turns: Sequence[Hashable]) -> list[Hashable]:
    """The turns that hold a call for a parallel step, the fullest first; None stands for no turn at all."""
    covered: dict[Hashable, int] = {}
    for fit, turn in zip(fits, turns, strict=True):
        if fit & group.mask:
            covered[turn] = covered.get(turn, 0) | fit & group.mask
    found = sorted(covered, key=lambda turn: -covered[turn].bit_count())
    return [*found, None] if group.optional or not found else found
