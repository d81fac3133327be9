"""Shifts and causes in words."""

from otel_toolcheck.drift.results import USAGE, Feature, Shift
from otel_toolcheck.text import count, shorten

NAME_WIDTH = 80
_FINGERPRINT_WIDTH = 12
# The levels of queries/drift/values.sql: their steps, and the power of ten at which each kind's level 1 starts.
_STEPS = (1, 1.5, 2, 3, 5, 7)
_SMALLEST = {"number": -2, "tokens": 1, "time": -1, "cost": -6}


def percent(share: float) -> str:
    """As few digits as keep a small share from reading as none, and a large one from reading as all."""
    nearest_end = min(share, 1 - share)
    if nearest_end < 1e-9 or nearest_end >= 0.095:
        return f"{share:.0%}"
    return f"{100 * share:.{1 if nearest_end >= 0.001 else 3}f}".rstrip("0").rstrip(".") + "%"


def sentence(shift: Shift, source: str) -> str:
    kind, tool, detail, _ = shift.feature
    tool, detail = shorten(tool, NAME_WIDTH), shorten(detail, NAME_WIDTH)
    called, noun = ("called", "calls") if source == "calls" else ("requested", "requests")
    after, before = percent(shift.after), percent(shift.before)
    if after == before:
        after, before = f"{shift.after:.2%}", f"{shift.before:.2%}"
    runs = f"{after} of runs"
    match kind:
        case "uses" if shift.comes_or_goes and shift.rose:
            return f"{tool} is new: it is {called} in {runs}, and in none of the baseline"
        case "uses" if shift.comes_or_goes:
            return f"{tool} has vanished: it was {called} in {before} of runs, and is now in none"
        case "uses" if shift.is_skip:
            return f"{tool} is {called} in {runs}, where the other tools that they use would suggest {before}"
        case "uses":
            fact = f"{tool} is {called} in {runs}"
        case "next" if tool and detail:
            fact = f"{detail} follows {'itself' if tool == detail else tool} directly in {runs}"
        case "next" if tool or detail:
            fact = f"{tool or detail} comes {'last' if tool else 'first'} in {runs}"
        case "next":
            fact = f"no tool is {called} in {runs}"
        case "repeat" if not tool:
            fact = f"some tool is {called} twice running in {runs}"
        case "repeat":
            fact = f"{tool} is {called} {detail} or more times in {runs}"
        case "length":
            fact = f"{runs} make {detail} or more {noun}"
        case "argument":
            fact = f"{tool} is given the argument {detail} in {after} of the runs that use it"
        case "number":
            key, size = shorten(shift.feature.key, NAME_WIDTH), "high" if shift.rose else "low"
            after, before = _beyond(shift)
            return f"{tool} is given a {size} {key} in {after} of the runs that give it one, up from {before}"
        case "choice":
            key = shorten(shift.feature.key, NAME_WIDTH)
            fact = f"{tool} is given one particular {key} in {after} of the runs that give it one"
        case _ if kind in USAGE:
            amount = {"tokens": "use {} {} tokens", "cost": "cost {} ${}", "time": "take {} {} s"}[kind]
            after, before = _beyond(shift)
            return f"{after} of runs {amount.format(*_bound(shift))}, up from {before}"
        case "error":
            fact = f"{tool} fails in {after} of the runs that call it" if tool else f"a call fails in {runs} with calls"
        case "refusal":
            fact = f"a guard refuses {tool} in {runs}"
        case "contract":
            fact = f"the contract {detail} fails in {after} of the runs that it judges"
        case "unpaired":
            fact = f"requests and calls do not pair up in {runs}"
        case "novel":
            fact = f"{runs} take a step that the baseline does not know"
        case _:
            fact = f"{runs} are incomplete or have no record of their {noun}"
    return f"{fact}, {'up' if shift.rose else 'down'} from {before}"


def value_sentence(shift: Shift, choice: str | None) -> str:
    """A shift of an argument, with its value. `choice` is the text that a choice's hash stands for, if known."""
    subject = f"{shorten(shift.feature.key, NAME_WIDTH)} of {shorten(shift.feature.tool, NAME_WIDTH)}"
    if shift.feature.kind == "number":
        after, before = _beyond(shift)
        return f"{subject} is {' '.join(_bound(shift))} in {after}, up from {before}"
    value = "a value that was saved only as a hash" if choice is None else f'"{choice}"'
    return (
        f"{subject} is {value} in {percent(shift.after)}, {'up' if shift.rose else 'down'} from {percent(shift.before)}"
    )


def news_sentence(runs: int, tools: list[str]) -> str:
    used = ", ".join(shorten(tool, NAME_WIDTH) for tool in tools) or "no tool"
    return f"{count(runs, 'run')} came with new questions, unlike any in the baseline; they mostly use {used}"


def threshold(feature: Feature) -> float:
    """The least number that has the feature; for a negative one, the greatest that lacks it."""
    level = int(feature.value)
    decade, step = divmod(level - 1 if level > 0 else -level, len(_STEPS))
    return float(_STEPS[step] * 10.0 ** (decade + _SMALLEST[feature.kind]) * (1 if level > 0 else -1))


def _beyond(shift: Shift) -> tuple[str, str]:
    """The shares of the window and the baseline on the side of the threshold that grew."""
    after, before = (shift.after, shift.before) if shift.rose else (1 - shift.after, 1 - shift.before)
    return percent(after), percent(before)


def _bound(shift: Shift) -> tuple[str, str]:
    number = threshold(shift.feature)
    sides = ("under", "at least") if number > 0 else ("at most", "over")
    return sides[shift.rose], f"{number:,.8f}".rstrip("0").rstrip(".")


def cause_sentence(attribute: str, tool: str, before: str, after: str, share: float) -> str:
    """`share` is how much of the window ran with the new value."""
    tool = shorten(tool, NAME_WIDTH)
    width = _FINGERPRINT_WIDTH if attribute in ("definition", "system prompt") else NAME_WIDTH
    change = f"went from {shorten(before, width)} to {shorten(after, width)}"
    if attribute == "definition" and not (before and after):
        fact = f"{tool} is {'now' if after else 'no longer'} offered"
    elif attribute == "definition":
        fact = f"the definition of {tool} {change}"
    elif attribute == "function":
        fact = f"the function behind {tool} {change}"
    else:
        fact = f"{'the ' if attribute in ('model', 'system prompt') else ''}{attribute} {change}"
    return fact if share > 0.995 else f"{fact} (in {percent(share)} of the window's runs)"
