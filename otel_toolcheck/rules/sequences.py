"""One path of calls against a contract's sequence: the verdict, and the words for the first difference."""

import json
from collections.abc import Hashable, Sequence
from typing import Any, Literal

import msgspec

from otel_toolcheck.names import CUT
from otel_toolcheck.rules.answers import Answer
from otel_toolcheck.rules.language import Choice, Contract, Member
from otel_toolcheck.rules.matching import InOrder, MatchResult, StepShape, TooLargeError, in_any_order
from otel_toolcheck.rules.patterns import matches
from otel_toolcheck.rules.values import ABSENT, all_of, equal, shown
from otel_toolcheck.text import count, shorten

# whole: these are all the calls. unfinished: more may follow. gaps: some may be missing anywhere.
Extent = Literal["whole", "unfinished", "gaps"]

_MAX_NAMES = 6


class ToolUse(msgspec.Struct, frozen=True):
    """A request or a call, as a sequence is compared with it. A list of them in order is a path."""

    name: str
    turn: int | None = None  # None when no model call was recorded for it
    args: str | None = None  # as JSON; it may leave out the arguments that no step names
    state: str | None = None  # its args_state; None when no step names an argument of this tool

    def arguments(self) -> tuple[dict[str, Any], bool]:
        """The recorded arguments, and whether others may have been given that were cut off or not recorded."""
        args = json.loads(self.args) if self.args else None
        is_cut = self.state == "partial" and (not isinstance(args, dict) or CUT in args)
        return args if isinstance(args, dict) else {}, is_cut or self.state == "missing"


def argument_keys(contract: Contract) -> list[str]:
    """The names of the arguments that any step of the sequence asks for."""
    return sorted({key for _, choice in contract.choices() for key in choice.args})


def is_literal(contract: Contract) -> bool:
    """Whether the sequence is plain names in order, which rules/sequence.sql compares by itself."""
    plain = all(step.tool and not (step.args or step.optional or step.repeat) for step in contract.sequence or ())
    wild = any("*" in (choice.tool or "") for _, choice in contract.choices())
    return plain and not wild and contract.match == "exact" and contract.tolerance == 0


def _listed(names: Sequence[str], last: str) -> str:
    if len(names) > _MAX_NAMES:
        names = [*names[: _MAX_NAMES - 1], f"{len(names) - _MAX_NAMES + 1} more"]
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else names[0]


def _with_args(name: str | None, args: dict[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={shown(value, key)}' for key, value in args.items())})" if args else str(name)


def describe(member: Member) -> str:
    return _listed([_with_args(choice.tool, choice.args) for choice in member.choices], "or")


class Matcher:
    """Compares paths with one contract's sequence, and caches the comparisons."""

    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.steps = contract.sequence or []
        self.slots = [(index, member) for index, step in enumerate(self.steps) for member in step.members]
        self._shapes: list[StepShape] = []
        for step in self.steps:
            start = self._shapes[-1].slots.stop if self._shapes else 0
            self._shapes.append(StepShape(range(start, start + len(step.members)), step.optional, step.repeat))
        self._has_parallel = any(step.parallel for step in self.steps)
        self._fits: dict[Hashable, tuple[int, int]] = {}
        self._results: dict[Hashable, MatchResult] = {}

    def judge(self, path: Sequence[ToolUse], extent: Extent, why_unfinished: str | None = None) -> Answer | None:
        """Why the path fails or is unknown. None if it fits or, with gaps, if missing calls could make it fit."""
        tolerance = self.contract.tolerance
        try:
            best_case = self.compare(path, tolerance, "gaps" if extent == "gaps" else "whole")
            if best_case.distance > tolerance:
                if extent == "unfinished" and self.compare(path, tolerance, extent).distance <= tolerance:
                    return Answer("unknown", f"the sequence is not finished, and {why_unfinished}")
                return self._failure(path, best_case, extent)
            if extent == "gaps" or self.compare(path, tolerance, "whole", optimistic=False).distance <= tolerance:
                return None
        except TooLargeError:
            return Answer("unknown", "there are too many ways to pair these calls with the steps")
        if doubtful := {use.state for use in path if len(set(self._fit(use))) > 1}:
            if "missing" in doubtful:
                return Answer("unknown", "arguments that a step names were not recorded", unrecorded="arguments")
            return Answer("unknown", "arguments that a step names were masked or cut")
        return Answer("unknown", "no model call was recorded, so it is not known which calls shared a turn")

    def compare(self, path: Sequence[ToolUse], limit: float, extent: Extent, *, optimistic: bool = True) -> MatchResult:
        """The edits from the path to the sequence. What is not known matches if `optimistic`, and else does not."""
        fits = tuple(self._fit(use)[optimistic] for use in path)
        turns: tuple[Hashable, ...] = (0,) * len(path)
        if self._has_parallel and extent != "gaps":
            turns = tuple(use.turn or (0 if optimistic else -place) for place, use in enumerate(path, 1))
        key = fits, turns, limit, extent
        if key not in self._results:
            self._results[key] = self._compare(fits, turns, limit, extent)
        return self._results[key]

    def _compare(self, fits: Sequence[int], turns: Sequence[Hashable], limit: float, extent: Extent) -> MatchResult:
        mode, shapes = self.contract.match, self._shapes
        extras_allowed = mode in ("in_order", "superset")
        if self.contract.is_ordered and extent != "gaps":
            return InOrder(shapes, fits, turns, limit, extras_allowed, extent == "unfinished").result()
        if extent == "gaps":  # a lost model call can change turns and order, so only a call with no step can fail
            shapes = [StepShape(range(slot, slot + 1), True, shape.repeat) for shape in shapes for slot in shape.slots]
        missing_allowed = mode == "subset" or extent != "whole"
        enough = limit if limit <= self.contract.tolerance else 0
        return in_any_order(shapes, fits, turns, enough, missing_allowed=missing_allowed, extras_allowed=extras_allowed)

    def _fit(self, use: ToolUse) -> tuple[int, int]:
        """The slots that a call surely fits, and those that it may fit."""
        key = use.name, use.args, use.state
        if key not in self._fits:
            sure = possible = 0
            for slot, (_, member) in enumerate(self.slots):
                answers = {self._matches(choice, use) for choice in member.choices}
                sure |= (True in answers) << slot
                possible |= (answers != {False}) << slot
            self._fits[key] = sure, possible
        return self._fits[key]

    def _matches(self, choice: Choice, use: ToolUse) -> bool | None:
        if not matches(choice.tool or "", use.name):
            return False
        if not choice.args:
            return True
        (actual, may_lack_keys), partial = use.arguments(), use.state != "whole"
        if_absent = None if may_lack_keys else False
        return all_of(
            equal(value, actual[key], partial=partial) if key in actual else if_absent
            for key, value in choice.args.items()
        )

    def describe_use(self, use: ToolUse) -> str:
        """Its name, with the arguments that steps of that name ask about."""
        choices = (choice for _, choice in self.contract.choices() if matches(choice.tool or "", use.name))
        keys = [key for choice in choices for key in choice.args] if use.state not in (None, "missing") else []
        actual = use.arguments()[0] if keys else {}
        return _with_args(shorten(use.name, 100), {key: actual.get(key, ABSENT) for key in keys})

    def _failure(self, path: Sequence[ToolUse], result: MatchResult, extent: Extent) -> Answer:
        if self.contract.is_ordered and extent != "gaps":
            step, position = result.frontier
            expected, got = self._in_order(path, step, position)
        else:
            missing = next((edit.slot for edit in result.edits if edit.kind == "missing"), None)
            extra = next((edit.call for edit in result.edits if edit.kind == "extra"), None)
            step = len(self.steps) if missing is None else self.slots[missing][0]
            expected = "no step for this call" if missing is None else self._expected(step)
            got = "no such call" if extra is None else [path[extra]]
        over = f"more than {count(self.contract.tolerance, 'difference')}; " if self.contract.tolerance else ""
        texts = []
        for name in (self._brief, self.describe_use):
            actual = got if isinstance(got, str) else _listed([name(use) for use in got], "and")
            if not isinstance(got, str) and step < len(self.steps) and self.steps[step].parallel and len(got) == 1:
                actual += " alone" if self.contract.match == "exact" else ""
            if step < len(self.steps):
                texts.append(f"{over}expected {expected}, got {actual}")
            elif self.contract.match == "exact" and extent != "gaps":
                texts.append(f"{over}expected no more tools, got {actual}")
            else:
                texts.append(f"{over}the sequence has no step left for {actual}")
        place = f" (step {step + 1})" if step < len(self.steps) else ""
        return Answer("fail", texts[0] + place, texts[1] + place)

    def _brief(self, use: ToolUse) -> str:
        name = shorten(use.name, 100)
        unfit = use.state is not None and not self._fit(use)[1] and self.describe_use(use) != name
        return f"{name} with other arguments" if unfit else name

    def _in_order(self, path: Sequence[ToolUse], step: int, position: int) -> tuple[str, str | list[ToolUse]]:
        expected = self._expected(step) if step < len(self.steps) else ""
        if self.contract.match == "in_order":
            before = [earlier for earlier in self.steps[:step] if not earlier.optional]
            after = f" after {describe(before[-1].members[-1])}" if before else ""
            return expected + after, "no such call"
        if position == len(path):
            return expected, "no more calls" if path else "no call"
        size = len(self._shapes[step].slots) if step < len(self.steps) else 1
        return expected, [use for use in path[position : position + size] if use.turn == path[position].turn]

    def _expected(self, step: int) -> str:
        members = self.steps[step].members
        if len(members) == 1:
            return f"tool {describe(members[0])}"
        return f"tools {_listed([describe(member) for member in members], 'and')} in one turn"
