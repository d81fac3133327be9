"""The rules that can be settled before a call runs, each as a check on the next call.

A check keeps a summary of the history's finished calls, so a decision costs the same however long the run is.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from otel_toolcheck.guard.history import History, Situation
from otel_toolcheck.guard.windows import Window
from otel_toolcheck.rules import policies
from otel_toolcheck.rules.answers import Answer
from otel_toolcheck.rules.entries import Condition, Limit, Order, Provenance
from otel_toolcheck.rules.evaluation import evaluate, lowered
from otel_toolcheck.rules.expressions import Expression, path_of
from otel_toolcheck.rules.language import Contract
from otel_toolcheck.rules.policies import Call, Tally
from otel_toolcheck.rules.provenance import trusted_text, values_in
from otel_toolcheck.rules.sequences import Matcher, ToolUse
from otel_toolcheck.rules.values import UNKNOWN, as_json, has_marks, shown
from otel_toolcheck.text import count

_PARTIAL = "the earlier calls are not known"
_WORD = re.compile("[a-z0-9]+")
_MOST_WORDS = 100_000

# Gives None if the call keeps the rule.
Test = Callable[[Call, History, Situation], Answer | None]


class Check(NamedTuple):
    rule: str
    tools: list[str]  # the patterns of the calls that it judges
    test: Test
    reads: list[str]  # the patterns of the earlier calls whose arguments and results it may read
    window: Window | None = None


def checks_of(contract: Contract, key: str) -> Iterator[Check | str]:
    """The checks of one rule of a contract, and the name of each part that only a finished run can settle."""
    value = getattr(contract, key)
    if value is None or (not value and key not in ("sequence", "allowed") and value != 0):
        return
    if key in _ENTRY_CHECKS:
        for number, entry in enumerate(value, 1):
            expressions = [part for part in vars(entry).values() if isinstance(part, Expression)]
            reads_own_result = any(path[0] == "result" for part in expressions for path in part.paths)
            is_about_later = reads_own_result or getattr(entry, "followed_by", None)
            yield f"entry {number} of {key}" if is_about_later else _ENTRY_CHECKS[key](entry)
    elif key in _CONTRACT_CHECKS:
        yield from _CONTRACT_CHECKS[key](contract)
    else:
        yield key


def _answer(kept: bool | None, call: Call, wanted: str, *expressions: Expression | None) -> Answer | None:
    """`wanted` says what would make the call acceptable."""
    if kept:
        return None
    cause = f"{call.tool}: {wanted}" if kept is False else f"{call.tool}: {wanted}, which could not be confirmed"
    read = [pair for part in expressions if part for pair in policies.values_read(part, call)]
    told = ", ".join(f"{path} is {value}" for path, value in dict(read).items() if not path.startswith("other"))
    return Answer("unknown" if kept is None else "fail", cause, f"{cause} ({told})" if told else None)


def _is_any_of(patterns: list[str]) -> Callable[[str], bool]:
    return lru_cache(maxsize=1024)(lambda tool: Call(tool).is_of(patterns))


def _forbidden(contract: Contract) -> Iterator[Check]:
    yield Check("forbidden", contract.forbidden, lambda call, *_: Answer("fail", f"{call.tool} is forbidden"), [])


def _allowed(contract: Contract) -> Iterator[Check]:
    def test(call: Call, *_: object) -> Answer | None:
        return None if call.is_of(contract.allowed or ()) else Answer("fail", f"{call.tool} is not an allowed tool")

    yield Check("allowed", ["*"], test, [])


def _count_check(rule: str, pattern: str, most: int) -> Check:
    wanted = f"there may be at most {count(most, 'call')} {'in all' if pattern == '*' else f'of {pattern}'}"
    is_counted = _is_any_of([pattern])

    def test(call: Call, history: History, _: Situation) -> Answer | None:
        made = sum(calls for tool, calls in history.counts.items() if is_counted(tool))
        made += sum(other.is_of([pattern]) for other in history.unfinished)
        kept = False if made >= most else None if history.is_partial else True
        return _answer(kept, call, wanted)

    return Check(rule, [pattern], test, [])


def _args(contract: Contract) -> Iterator[Check]:
    from otel_toolcheck.rules.schemas import SchemaChecker

    def check(pattern: str, schema: Any) -> Check:
        checker = SchemaChecker(json.dumps(schema))

        def test(call: Call, *_: object) -> Answer | None:
            subject = f"the arguments of {call.tool}"
            if call.args is UNKNOWN:
                return Answer("unknown", f"{subject} are not known, or are not JSON")
            return checker.check(as_json(call.args), subject, partial=has_marks(call.args))

        return Check("args", [pattern], test, [])

    return (check(*pair) for pair in contract.args.items())


def _sequence(contract: Contract) -> Iterator[Check | str]:
    with_args = [choice.tool for _, choice in contract.choices() if choice.tool and choice.args]

    def use(call: Call) -> ToolUse:
        if not call.is_of(with_args):
            return ToolUse(call.tool, call.turn)
        if call.args is UNKNOWN:
            return ToolUse(call.tool, call.turn, None, "missing")
        return ToolUse(call.tool, call.turn, as_json(call.args), "partial" if has_marks(call.args) else "whole")

    def test(call: Call, history: History, _: Situation) -> Answer | None:
        matcher, path = Matcher(contract), [*map(use, history.finished), *map(use, history.unfinished)]
        if history.is_partial:
            return Answer("unknown", f"{call.tool}: {_PARTIAL}, so the sequence cannot be followed")

        def breaks(path: list[ToolUse]) -> bool:
            return matcher.compare(path, contract.tolerance, "unfinished").distance > contract.tolerance

        longer = [*path, use(call)]
        return matcher.judge(longer, "unfinished") if breaks(longer) and not breaks(path) else None

    # Where other calls are allowed, no call can break a sequence that has yet to end.
    yield "sequence" if contract.match in ("in_order", "superset") else Check("sequence", ["*"], test, with_args)


def _condition(entry: Condition) -> Check:
    def test(call: Call, *_: object) -> Answer | None:
        kept = policies.keeps_condition(entry, call)
        wanted = entry.message if entry.message and kept is False else f"it must hold that {entry.must.text}"
        return _answer(kept, call, wanted, entry.must, entry.if_)

    return Check("conditions", entry.tool, test, [])


@dataclass
class _Summary:
    """What one check keeps of a history's finished calls."""

    read: int = 0
    tally: Tally = field(default_factory=Tally)
    # By their `same` arguments (None: not known), the calls that differ in what `where` reads, each with its place.
    distinct: defaultdict[Any, dict[Any, tuple[int, Call]]] = field(default_factory=lambda: defaultdict(dict))
    # Those of `distinct` that no decision has needed yet, and whose values are not read until one does.
    unread: defaultdict[Any, list[tuple[int, Call]]] = field(default_factory=lambda: defaultdict(list))
    sources: list[Call] = field(default_factory=list)
    # The last source that has each word, among the first `indexed`. Only a history that is asked again is worth it.
    by_word: dict[str, Call] | None = None
    indexed: int = 0


def _catch_up(history: History, check: object, add: Callable[[_Summary, int, Call], None]) -> _Summary:
    if (summary := history.summaries.get(check)) is None:
        summary = history.summaries[check] = _Summary()
    for place in range(summary.read, len(history.finished)):
        add(summary, place, history.finished[place])
    summary.read = len(history.finished)
    assert isinstance(summary, _Summary)
    return summary


def _order(entry: Order) -> Check:
    relation, tools = entry.relation
    of_other = [node for node in (entry.where.reads if entry.where else ()) if path_of(node)[0] == "other"]
    wanted = "it needs an earlier, successful call of" if relation == "after" else "it may not follow a call of"
    wanted += f" {' or '.join(tools)}" + (f" with the same {' and '.join(entry.same)}" if entry.same else "")
    wanted += f"{', the latest one,' if entry.latest else ''} for which {entry.where.text}" if entry.where else ""

    is_other = _is_any_of(tools)

    def same(call: Call) -> tuple[str | None, ...] | None:
        if not entry.same:
            return ()
        values = tuple(policies.argument_json(call, key) for key in entry.same)
        return None if None in values else values

    def add(summary: _Summary, place: int, other: Call) -> None:
        if is_other(other.tool):
            summary.unread[same(other)].append((place, other))

    def group(summary: _Summary, key: Any) -> dict[Any, tuple[int, Call]]:
        for place, other in summary.unread.pop(key, ()):
            read = [evaluate(node, other.scope(other)) for node in of_other]
            kind = other.failed, other.turn is None, *(None if value is UNKNOWN else as_json(value) for value in read)
            alike = summary.distinct[key]
            if entry.latest or key is None:
                alike[place] = place, other
            # The earliest is the one whose result a later turn has surely seen.
            elif kind not in alike or (other.turn or 0) < (alike[kind][1].turn or 0):
                alike[kind] = place, other
        return summary.distinct.get(key, {})

    def test(call: Call, history: History, _: Situation) -> Answer | None:
        if entry.if_ and policies.applies(entry, call) is False:
            return None
        summary, own = _catch_up(history, test, add), same(call)
        # The newest call that agrees nearly always settles an `after`.
        newest = summary.unread.get(own) if relation == "after" and not entry.latest else None
        if newest and policies.keeps_order(entry, call, [newest[-1][1]]):
            return None
        groups = [group(summary, key) for key in ({*summary.unread, *summary.distinct} if own is None else (own, None))]
        earlier = [other for _, other in sorted(pair for each in groups for pair in _candidates(entry, call, each))]
        if relation == "never_after":
            earlier += [*history.said_refused, *history.unfinished]
        kept = policies.keeps_order(entry, call, earlier)
        # A missing call could be the one that `after` needs, or the one that `never_after` bars.
        if history.is_partial and kept is (relation == "never_after"):
            return Answer("unknown", f"{call.tool}: {wanted}, and {_PARTIAL}")
        return _answer(kept, call, wanted, entry.where)

    return Check("order", entry.tool, test, tools)


def _candidates(entry: Order, call: Call, group: dict[Any, tuple[int, Call]]) -> Iterator[tuple[int, Call]]:
    """The calls of a group, newest first, up to one that makes the older ones of no account."""
    is_after = entry.after is not None
    for place, other in reversed(group.values()):
        yield place, other
        if entry.latest:
            agrees = all(policies.argument_json(each, key) is not None for each in (call, other) for key in entry.same)
            if agrees and not other.failed and (not is_after or call.has_seen(other)):
                return
        elif policies.keeps_order(entry, call, [other]) is is_after:
            return


def _limit(entry: Limit) -> Check:
    wanted = (
        f"{f'the sum of {entry.sum.text}' if entry.sum else 'the number of calls'} may be at most {entry.max:,.12g}"
    )
    wanted += (f" for each {entry.per.text}" if entry.per else "") + (f" within {entry.within}" if entry.within else "")
    window = Window(entry, entry.window.total_seconds()) if entry.window else None

    is_counted = _is_any_of(entry.tool)

    def add(summary: _Summary, _: int, other: Call) -> None:
        if is_counted(other.tool):
            summary.tally.add(policies.share_of(entry, other))

    def test(call: Call, history: History, now: Situation) -> Answer | None:
        if window:
            return _answer(window.allows(call, (now.service, now.pool), now.clock()), call, wanted, entry.sum)
        kept = _catch_up(history, test, add).tally.allows(entry, call, history.unfinished)
        if kept and history.is_partial and policies.applies(entry, call) is not False:
            return Answer("unknown", f"{call.tool}: {wanted}, and {_PARTIAL}")
        return _answer(kept, call, wanted, entry.sum)

    return Check("limits", entry.tool, test, [] if window else entry.tool, window)


def _provenance(entry: Provenance) -> Check:
    tools = [tool for source in entry.tool_sources for tool in source.tool]
    origins = ["what the user said"] * entry.trusts_user + [f"a result of {tool}" for tool in tools]
    wanted = f"{entry.arg} must come from {' or '.join(origins)}"
    is_source = _is_any_of(tools)

    def add(summary: _Summary, _: int, other: Call) -> None:
        if is_source(other.tool):
            summary.sources.append(other)

    def test(call: Call, history: History, now: Situation) -> Answer | None:
        summary = _catch_up(history, test, add)
        given = call.args.get(entry.arg) if isinstance(call.args, dict) else None
        said = (now.said_in_conversation if history is now.conversation else None) or now.said
        kept = policies.keeps_provenance(entry, call, _likely_sources(summary, given), said)
        kept = kept or policies.keeps_provenance(entry, call, summary.sources, said)
        if not (answer := _answer(None if kept is False and history.is_partial and tools else kept, call, wanted)):
            return None
        if (given := policies.argument(call, entry.arg)) is UNKNOWN or not given:
            return answer
        return answer._replace(message=f"{answer.cause} (it is {shown(given, entry.arg)})")

    return Check("provenance", entry.tool, test, tools)


def _likely_sources(summary: _Summary, given: Any) -> list[Call]:
    """A few sources to try before all of them: those that last had a word of the value, else the last one."""
    if summary.by_word is None:
        summary.by_word = {}
        return summary.sources[-1:]
    for source in summary.sources[summary.indexed :]:
        if len(summary.by_word) > _MOST_WORDS:
            summary.by_word.clear()
        summary.by_word.update(dict.fromkeys(_WORD.findall(trusted_text(source.result)), source))
    summary.indexed = len(summary.sources)
    words = (word for value in values_in(given) for word in _WORD.findall(lowered(value)))
    return list({id(found): found for word in words if (found := summary.by_word.get(word))}.values())


_ENTRY_CHECKS: dict[str, Callable[[Any], Check]] = {
    "conditions": _condition,
    "order": _order,
    "limits": _limit,
    "provenance": _provenance,
}
_CONTRACT_CHECKS: dict[str, Callable[[Contract], Iterator[Check | str]]] = {
    "forbidden": _forbidden,
    "allowed": _allowed,
    "max_calls": lambda contract: (_count_check("max_calls", *pair) for pair in contract.max_calls.items()),
    "max_tool_calls": lambda contract: iter([_count_check("max_tool_calls", "*", contract.max_tool_calls or 0)]),
    "args": _args,
    "sequence": _sequence,
}
