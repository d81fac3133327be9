"""The graph of tool transitions. Graphviz places boxes of known sizes, and never sees a name."""

import threading
import unicodedata
from typing import NamedTuple

import pygraphviz

from otel_toolcheck.drift.sentences import percent
from otel_toolcheck.pages.transitions import Step, Transitions
from otel_toolcheck.report.text import printable

# More than this cannot be read, so the rest are left to the table and to the view of one tool.
_MOST_TOOLS = 12
_MOST_STEPS = 24
_MOST_CHANGED_STEPS = 12
_LONGEST_NAME = 36
_WIDEST = 1200  # a drawing any wider has to shrink on a laptop's screen
_LETTER = 7.3  # the width in pixels of a letter of a name; it and the next go with the fonts in pages.css
_DIGIT = 6.8
_MARGIN = 8
_POINTS_PER_INCH = 72

_graphviz = threading.Lock()  # it keeps global state

Point = tuple[float, float]


class Box(NamedTuple):
    tool: Step | None  # None for the start and the end
    label: str
    x: float
    y: float
    width: float
    height: float


class Arrow(NamedTuple):
    step: Step
    curve: str
    label: str
    x: float
    y: float
    label_width: float
    thickness: float


class Drawing(NamedTuple):
    width: int
    height: int
    boxes: list[Box]
    arrows: list[Arrow]


def choose(transitions: Transitions, focus: str | None) -> list[Step]:
    """What changed most, then what is commonest, for as long as the drawing stays legible."""
    steps = transitions.around(focus)
    changed = [step for step in steps if step.change][:_MOST_CHANGED_STEPS]
    chosen: dict[Step, None] = {}
    tools = {""}
    for step in [*changed, *sorted(steps, key=lambda step: -step.after)]:
        with_it = tools | {step.source, step.target or ""}
        if len(with_it) <= _MOST_TOOLS + 1 and len(chosen) < _MOST_STEPS:
            chosen[step], tools = None, with_it
    return list(chosen)


def draw(transitions: Transitions, focus: str | None = None) -> Drawing:
    steps = choose(transitions, focus)
    boxes: dict[tuple[str, str], Box] = {}
    for step in steps:
        for key in _ends(step):
            name, terminal = key
            label = terminal or _short(name)
            tool = None if terminal else transitions.tools.get(name)
            size = (56, 24) if terminal else (max(_columns(label) * _LETTER + 24, 124), 42)
            boxes[key] = Box(tool, label, 0, 0, *size)
    with _graphviz:
        downward = _laid_out(boxes, steps, "TB")
        if downward.width <= _WIDEST:
            return downward
        return min(downward, _laid_out(boxes, steps, "LR"), key=lambda drawing: drawing.width)


def _ends(step: Step) -> tuple[tuple[str, str], tuple[str, str]]:
    return (step.source, "" if step.source else "start"), (step.target or "", "" if step.target else "end")


def _short(name: str) -> str:
    """Cut in the middle, as the tools of one server often share a long prefix."""
    name, half = printable(name), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def _columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def _label(step: Step) -> str:
    if not step.change:
        return percent(step.after)
    return f"{'▲' if step.z > 0 else '▼'} {percent(step.before)} → {percent(step.after)}"


def _laid_out(boxes: dict[tuple[str, str], Box], steps: list[Step], direction: str) -> Drawing:
    numbers = {key: number for number, key in enumerate(boxes)}
    widths = [round(len(_label(step)) * _DIGIT + (16 if step.change else 6)) for step in steps]
    graph = pygraphviz.AGraph(directed=True, strict=False, rankdir=direction, nodesep=0.25, ranksep=0.3)
    try:
        for key, box in boxes.items():
            inches = {"width": box.width / _POINTS_PER_INCH, "height": box.height / _POINTS_PER_INCH}
            graph.add_node(numbers[key], label="", shape="box", fixedsize=True, **inches)
        for step, width in zip(steps, widths, strict=True):
            # An empty cell makes room for the label, with no font to look for.
            room = f'<<table border="0"><tr><td width="{width}" height="16" fixedsize="true"></td></tr></table>>'
            source, target = _ends(step)
            weight = 1 + round(20 * max(step.before, step.after))
            graph.add_edge(numbers[source], numbers[target], label=room, weight=weight, arrowsize=0.8)
        graph.layout("dot")
        left, bottom, right, top = map(float, graph.graph_attr["bb"].split(","))

        def point(text: str) -> Point:
            x, y = map(float, text.split(",")[-2:])
            return round(x - left + _MARGIN, 1), round(top - y + _MARGIN, 1)

        placed = []
        for key, box in boxes.items():
            x, y = point(graph.get_node(numbers[key]).attr["pos"])
            placed.append(box._replace(x=x, y=y))
        arrows = []
        for step, width in zip(steps, widths, strict=True):
            edge = graph.get_edge(*(numbers[end] for end in _ends(step))).attr
            _tip, start, *bends = (",".join(map(str, point(text))) for text in edge["pos"].split())
            thickness = round(max(1 + 3 * step.after**0.5, 2.5 if step.change else 0), 1)
            arrows.append(
                Arrow(step, f"M{start}C{' '.join(bends)}", _label(step), *point(edge["lp"]), width, thickness)
            )
        return Drawing(round(right - left) + 2 * _MARGIN, round(top - bottom) + 2 * _MARGIN, placed, arrows[::-1])
    finally:
        graph.close()
