"""One sequence of steps that every given path fits."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any

_MOST_STEPS = 30


@dataclass
class _Step:
    tool: str
    repeat: bool
    optional: bool = False


def common_sequence(paths: list[list[str]]) -> list[Any] | None:
    """The steps as a contract writes them, or None if the paths have too little in common to be worth it."""
    if len(paths) == 1:
        return list(paths[0]) if len(paths[0]) <= _MOST_STEPS else None
    steps, *others = ([_Step(tool, len(list(calls)) > 1) for tool, calls in groupby(path)] for path in paths)
    for other in others:
        if max(len(steps), len(other)) > _MOST_STEPS:
            return None
        steps = _merged(steps, other)
    if len(steps) > min(_MOST_STEPS, 2 * len({step.tool for step in steps})):
        return None
    return [_written(step) for step in steps]


def _merged(steps: list[_Step], other: list[_Step]) -> list[_Step]:
    matcher = SequenceMatcher(None, [step.tool for step in steps], [step.tool for step in other], autojunk=False)
    merged = []
    for change, start, stop, other_start, other_stop in matcher.get_opcodes():
        ours, theirs = steps[start:stop], other[other_start:other_stop]
        if change == "equal":
            merged += [_Step(a.tool, a.repeat or b.repeat, a.optional) for a, b in zip(ours, theirs, strict=True)]
        else:
            merged += [_Step(step.tool, step.repeat, optional=True) for step in ours + theirs]
    return merged


def _written(step: _Step) -> Any:
    marks = {mark: True for mark in ("optional", "repeat") if getattr(step, mark)}
    return {"tool": step.tool, **marks} if marks else step.tool
