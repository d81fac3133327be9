"""Grouping shifts into findings: one regression moves many features, and is reported once."""

from otel_toolcheck.drift.results import ANY_INTENT, INCOMPLETE, NOVEL, UNPAIRED, USAGE, Feature, Finding, Look, Shift
from otel_toolcheck.drift.sentences import NAME_WIDTH, sentence
from otel_toolcheck.text import shorten

# Of shifts that are about as large, the plainest to read heads the finding.
_PLAINEST_FIRST = (
    "refusal",
    "error",
    "uses",
    "repeat",
    "next",
    "argument",
    "number",
    "choice",
    "contract",
    "length",
    "novel",
    *USAGE,
)
_ABOUT_AS_LARGE = 0.6
_KINDS = {"uses": "share", "next": "order", "novel": "new_behaviour", "number": "value", "choice": "value"}
_MOST_TOOLS = 6
_MOST_EVIDENCE = 8

Group = list[Shift]


def group_findings(look: Look, shifts: list[Shift]) -> list[Finding]:
    """The look's significant shifts as findings, largest first."""
    in_new_intents = [shift for shift in shifts if shift.feature.basis == ANY_INTENT]
    shifts = sorted((shift for shift in shifts if shift not in in_new_intents), key=_largest_first)

    def with_tools(*kinds: str) -> Group:
        return [shift for shift in shifts if shift.feature.kind in kinds and shift.feature.tools]

    groups = _with_replaced(_linked(with_tools("uses", "next", "repeat")))
    for errors in _linked(with_tools("error", "refusal")):
        # Retries and detours follow from errors and refusals.
        followed = [group for group in groups if _tools(group) & _tools(errors) and _size(group) <= 2 * _size(errors)]
        groups = [group for group in groups if group not in followed]
        groups.append(errors + [shift for group in followed for shift in group])

    if novel := [shift for shift in shifts if shift.feature == NOVEL]:
        # Changes much smaller than the rise in new behaviour are parts of one diffuse change, as an injection is.
        parts = [group for group in groups if 2 * _size(group) < _size(novel)]
        groups = [group for group in groups if group not in parts]
        _attach(groups, novel + [shift for group in parts for shift in group])
    if usage := [shift for shift in shifts if shift.feature.kind in USAGE]:
        _attach(groups, usage)  # more calls take more tokens and time
    groups += _linked(with_tools("argument", "number", "choice"))

    for shift in shifts:
        if not shift.feature.tools and shift not in usage and shift.feature not in (NOVEL, UNPAIRED, INCOMPLETE):
            _attach(groups, [shift])
    for unpaired in (shift for shift in shifts if shift.feature == UNPAIRED):
        lost = [group for group in groups if _could_be_lost_spans(group, unpaired)]
        groups = [group for group in groups if group not in lost]
        if lost:
            groups.append([unpaired, *(shift for group in lost for shift in group)])
        else:
            _attach(groups, [unpaired])
    groups += [[shift] for shift in shifts if shift.feature == INCOMPLETE]
    if in_new_intents:
        # The steps to and from a new tool are part of its finding.
        steps = [
            group
            for group in groups
            if _tools(group) & _tools(in_new_intents) or any(shift.feature == NOVEL for shift in group)
            if _size(group) <= sum(shift.size for shift in in_new_intents)
        ]
        groups = [group for group in groups if group not in steps]
        groups.append(in_new_intents + [shift for group in steps for shift in group])
    return sorted((_finding(look, group) for group in groups), key=lambda finding: -finding.share)


def name_tools(finding: Finding, involved: list[str]) -> None:
    """Give a diffuse finding the tools that it most involves."""
    if involved:
        finding.tools = list(dict.fromkeys(involved + finding.tools))[:_MOST_TOOLS]
        finding.message += f"; most involved: {', '.join(shorten(tool, NAME_WIDTH) for tool in involved)}"


def _tools(group: Group) -> set[str]:
    return {tool for shift in group for tool in shift.feature.tools}


def _size(group: Group) -> float:
    return max(shift.size for shift in group)


def _linked(shifts: Group) -> list[Group]:
    """Groups of shifts that are connected by the tools they name."""
    groups: list[Group] = []
    for shift in shifts:
        touching = [group for group in groups if _tools(group) & _tools([shift])]
        groups = [group for group in groups if group not in touching]
        groups.append([*(other for group in touching for other in group), shift])
    return groups


def _with_replaced(groups: list[Group]) -> list[Group]:
    """Merge the group of a path that vanished into that of its replacement, though the two share no tool."""
    replacement = max(groups, key=lambda group: _at_both_ends(group, rose=True), default=[])
    gained = _at_both_ends(replacement, rose=True)
    replaced = [
        group
        for group in groups
        if not any(shift.rose for shift in group) and 0 < _ABOUT_AS_LARGE * _at_both_ends(group, rose=False) <= gained
    ]
    replacement += [shift for group in replaced for shift in group]
    return [group for group in groups if group not in replaced]


def _at_both_ends(group: Group, *, rose: bool) -> float:
    """How many more runs, or fewer, both begin and end with the group's tools."""
    steps = [shift for shift in group if shift.feature.kind == "next" and shift.rose == rose]
    first = sum(shift.size for shift in steps if not shift.feature.tool)
    return min(first, sum(shift.size for shift in steps if not shift.feature.detail))


def _attach(groups: list[Group], shifts: Group) -> None:
    """Add shifts that name no tool to the largest group, if that could account for them."""
    largest = max(groups, key=_size, default=None)
    if largest and 3 * _size(largest) >= _size(shifts):
        largest += shifts
    else:
        groups.append(shifts)


def _could_be_lost_spans(group: Group, unpaired: Shift) -> bool:
    """Spans lost without a mark leave requests and calls unpaired. Loss can take calls away, but never adds any."""
    adds = any(shift.rose and shift.feature.kind in ("uses", "error", "refusal", "length") for shift in group)
    adds |= any(shift.rose and shift.feature.kind == "repeat" and shift.feature.tool for shift in group)
    of_paths = any(shift.feature.basis == "paths" for shift in group)
    return unpaired.rose and of_paths and not adds and _ABOUT_AS_LARGE * _size(group) <= unpaired.size


def _headline(group: Group) -> Shift:
    if group[0].feature in (UNPAIRED, INCOMPLETE):
        return group[0]
    ranked = sorted((shift for shift in group if shift.feature != UNPAIRED), key=_largest_first)
    specific = [shift for shift in ranked if shift.feature.tools]
    pool = specific if specific and 2 * _size(specific) >= _size(ranked) else ranked
    return min((shift for shift in pool if shift.size >= _ABOUT_AS_LARGE * _size(pool)), key=_plainness)


def _largest_first(shift: Shift) -> tuple[float, Feature]:
    return -shift.size, shift.feature


def _finding(look: Look, group: Group) -> Finding:
    headline = _headline(group)
    rest = sorted((shift for shift in group if shift is not headline), key=_largest_first)

    stated = [headline]
    if headline.feature.kind in ("uses", "next", "novel"):
        # The step that took the old one's place says what happens now.
        steps = [shift for shift in rest if shift.feature.kind == "next" and shift.feature.tools and shift.rose]
        if not (headline.feature.kind == "next" and headline.rose):
            stated += sorted(steps, key=lambda shift: -round(shift.z, 6))[:1]
    rest = [shift for shift in rest if shift not in stated]

    named = stated + [shift for shift in rest if shift.feature.kind != "next" or not headline.feature.tools]
    tools = list(dict.fromkeys(tool for shift in named for tool in shift.feature.tools))
    clauses = [sentence(shift, look.source) for shift in stated]
    is_new = any(not shift.expected or shift.feature == NOVEL for shift in group)
    if headline.feature.basis == "paths" and not (look.labelled or look.grouping or is_new):
        clauses.append(
            "with nothing to tell kinds of run apart, such as questions, this may be a change in the traffic mix"
        )
    if headline.feature == UNPAIRED and headline.rose:
        clauses.append("spans are being lost, or requests are not being run as asked")
    return Finding(
        look=look,
        kind=_kind(headline),
        shifts=stated + rest,
        tools=tools[:_MOST_TOOLS],
        message="; ".join(clauses),
        evidence=[sentence(shift, look.source) for shift in rest[:_MOST_EVIDENCE]],
    )


def _plainness(shift: Shift) -> tuple[bool, int, bool]:
    is_new_or_gone = _kind(shift) in ("new_tool", "vanished_tool")
    return (
        not is_new_or_gone,
        _PLAINEST_FIRST.index(shift.feature.kind),
        shift.feature.kind == "next" and not shift.rose,
    )


def _kind(shift: Shift) -> str:
    if shift.comes_or_goes:
        return "new_tool" if shift.seen else "vanished_tool"
    return _KINDS.get(shift.feature.kind, shift.feature.kind)
