"""Guessing which tools change something. A tool is taken to do so unless there is a reason to think otherwise."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.rules.documents import suggest
from otel_toolcheck.rules.patterns import matches

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_READS = re.compile(
    "get|list|search|read|find|fetch|query|lookup|look|check|describe|show|view|retrieve|count|browse|inspect|grep|glob"
    "|ls|calculate|calculator|compute|estimate|compare|summari[sz]e|analy[sz]e|classify|translate|validate|think|preview"
)
# These are seldom nouns, so they also count at the end of a name, as in list_add.
_PLAIN_WRITES = re.compile("add|append|cancel|clear|create|delete|insert|pay|purge|remove|replace|reset|send|write")
_WRITES = re.compile(
    f"{_PLAIN_WRITES.pattern}|update|set|put|post|patch|edit|modify|change|save|book|reserve|transfer|refund|charge"
    "|buy|sell|run|exec|execute|move|rename|upload|share|invite|submit|publish|deploy|mark|drop|approve|issue|make"
    "|start|stop|grant|revoke|schedule|apply|close|archive|deposit|print|void|block"
)


class Guess(NamedTuple):
    has_effects: bool
    reason: str


def name_reads_only(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    verb = next((word for word in words if _READS.fullmatch(word) or _WRITES.fullmatch(word)), None)
    if verb is None or not _READS.fullmatch(verb) or _PLAIN_WRITES.fullmatch(words[-1]):
        return False
    return not any(
        (word in ("and", "or", "then") and not _READS.fullmatch(following))
        or (word == "check" and following in ("in", "out"))
        for word, following in pairwise(words)
    )


def guess_effects(
    tools: Collection[str], hints: Mapping[str, bool], side_effect: Sequence[str], read_only: Sequence[str]
) -> dict[str, Guess]:
    """What the user says comes first, a whole name before a pattern; then MCP's annotations; then the name."""
    for flag, patterns in (("--side-effect", side_effect), ("--read-only", read_only)):
        for pattern in patterns:
            if not any(matches(pattern, tool) for tool in tools):
                raise ToolcheckError(f"{flag} {pattern!r} matches no tool of these runs{suggest(pattern, tools)}")
    if both := sorted(set(side_effect) & set(read_only)):
        raise ToolcheckError(f"{both[0]!r} is given both as --side-effect and as --read-only")

    def guess(tool: str) -> Guess:
        if tool not in read_only and any(matches(pattern, tool) for pattern in side_effect):
            return Guess(True, "--side-effect")
        if any(matches(pattern, tool) for pattern in read_only):
            return Guess(False, "--read-only")
        if tool in hints:
            return Guess(hints[tool], "its MCP annotations")
        return Guess(not name_reads_only(tool), "its name")

    return {tool: guess(tool) for tool in sorted(tools)}
