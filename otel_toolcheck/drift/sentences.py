"""Shifts and causes in words."""

from otel_toolcheck.drift.results import Shift
from otel_toolcheck.text import shorten

NAME_WIDTH = 80
_FINGERPRINT_WIDTH = 12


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
        case "uses" if not shift.expected:
            return f"{tool} is new: it is {called} in {runs}, and in none of the baseline"
        case "uses" if not shift.seen:
            return f"{tool} has vanished: it was {called} in {before} of runs, and is now in none"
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
        case "error":
            fact = f"{tool} fails in {after} of the runs that call it" if tool else f"a call fails in {runs} with calls"
        case "contract":
            fact = f"the contract {detail} fails in {after} of the runs that it judges"
        case "unpaired":
            fact = f"requests and calls do not pair up in {runs}"
        case "novel":
            fact = f"{runs} take a step that the baseline does not know"
        case _:
            fact = f"{runs} are incomplete or have no record of their {noun}"
    return f"{fact}, {'up' if shift.rose else 'down'} from {before}"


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
