"""The graph of tool transitions. Graphviz places boxes of known sizes, and never sees a name."""

import threading
import unicodedata
from typing import NamedTuple

import pygraphviz

from otel_toolcheck.drift.sentences import percent
from otel_toolcheck.pages.transitions import Step, Transitions
from otel_toolcheck.text import printable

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


class _Node(NamedTuple):
    tool: str
    side: str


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
    steps = [step for step in transitions.around(focus) if step.after_runs or step.change]
    changed = [step for step in steps if step.change][:_MOST_CHANGED_STEPS]
    chosen: dict[Step, None] = {}
    nodes: set[_Node] = set()
    for step in [*changed, *sorted(steps, key=lambda step: -step.after)]:
        with_it = nodes | {node for node in _ends(step, focus) if node.tool}
        if len(with_it) <= _MOST_TOOLS and len(chosen) < _MOST_STEPS:
            chosen[step], nodes = None, with_it
    return list(chosen)


def draw(transitions: Transitions, focus: str | None = None) -> Drawing:
    steps = {step: _ends(step, focus) for step in choose(transitions, focus)}
    boxes = {node: _box(transitions, node) for ends in steps.values() for node in ends}
    with _graphviz:
        downward = _laid_out(boxes, steps, "TB")
        if downward.width <= _WIDEST:
            return downward
        return min(downward, _laid_out(boxes, steps, "LR"), key=lambda drawing: drawing.width)


def _ends(step: Step, focus: str | None) -> tuple[_Node, _Node]:
    """Around one tool, another that comes both before and after it is drawn on both sides."""

    def node(tool: str, side: str) -> _Node:
        return _Node(tool, side if not tool or focus not in (None, tool) else "")

    return node(step.source, "start"), node(step.target or "", "end")


def _box(transitions: Transitions, node: _Node) -> Box:
    if not node.tool:
        return Box(None, node.side, 0, 0, 56, 24)
    label = _short(node.tool)
    return Box(transitions.tools.get(node.tool), label, 0, 0, max(_columns(label) * _LETTER + 24, 124), 42)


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


def _laid_out(boxes: dict[_Node, Box], steps: dict[Step, tuple[_Node, _Node]], direction: str) -> Drawing:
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
            source, target = steps[step]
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
            edge = graph.get_edge(*(numbers[end] for end in steps[step])).attr
            _tip, start, *bends = (",".join(map(str, point(text))) for text in edge["pos"].split())
            thickness = round(max(1 + 3 * step.after**0.5, 2.5 if step.change else 0), 1)
            arrows.append(
                Arrow(step, f"M{start}C{' '.join(bends)}", _label(step), *point(edge["lp"]), width, thickness)
            )
        return Drawing(round(right - left) + 2 * _MARGIN, round(top - bottom) + 2 * _MARGIN, placed, arrows[::-1])
    finally:
        graph.close()
