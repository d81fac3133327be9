"""The entries of `conditions`, `order`, `limits` and `provenance` as rows of check_rules, and as compiled SQL."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

from otel_toolcheck.rules import compiling
from otel_toolcheck.rules.compiling import Compiled
from otel_toolcheck.rules.documents import Location
from otel_toolcheck.rules.entries import Condition, Limit, Order, Provenance
from otel_toolcheck.rules.language import Contract
from otel_toolcheck.rules.patterns import like, pointer
from otel_toolcheck.rules.provenance import JOINED_AFTER, JOINED_BEFORE
from otel_toolcheck.text import count

Entry = Condition | Order | Limit | Provenance
_Row = dict[str, Any]


def compiled(entry: Entry) -> Compiled:
    """The SQL and the parameters with which the rule's file judges this entry."""
    more: dict[str, Any]
    match entry:
        case Condition():
            return compiling.condition(entry.if_, entry.must)
        case Order():
            base = compiling.order(entry.if_, entry.where)
            more = {
                "latest": entry.latest,
                "if": entry.if_ and entry.if_.text,
                "where": entry.where and entry.where.text,
            }
        case Limit():
            base = compiling.limit(entry.if_, entry.sum, entry.per)
            within = entry.window // timedelta(microseconds=1) if entry.window else None
            more = {
                "within": within,
                # In the `position` of limits.sql: back to just after the microsecond that is `within` earlier.
                "reach": str(((within or 1) << 64) - (1 << 63)),
                "sums": entry.sum is not None,
                "per_attributes": [pointer(key) for key in entry.per_attributes],
            }
        case Provenance():
            fields = {field for source in entry.tool_sources for field in source.fields}
            base = compiling.provenance(tuple(sorted(fields)))
            more = {"joined_before": JOINED_BEFORE, "joined_after": JOINED_AFTER}
    return Compiled(base.parts, base.parameters | more)


def entry_rows(contract: Contract, key: str) -> Iterator[_Row]:
    """The head of each rule's file says what its columns hold."""
    for place, entry in enumerate(getattr(contract, key)):
        sql = compiled(entry)
        shared = {"place": place, "variant": sql.variant, "reads_result": sql.parameters.get("reads_result")}
        yield from (shared | row for row in _rows(entry))


def entry_tools(contract: Contract, key: str) -> Iterator[tuple[Location, str]]:
    for index, entry in enumerate(getattr(contract, key)):
        yield from (((key, index, "tool"), tool) for tool in entry.tool)
        if isinstance(entry, Order):
            relation, others = entry.relation
            yield from (((key, index, relation), tool) for tool in others)
        if isinstance(entry, Provenance):
            yield from (((key, index, "from"), tool) for source in entry.tool_sources for tool in source.tool)


def _rows(entry: Entry) -> Iterator[_Row]:
    match entry:
        case Condition():
            words = f"{entry.must} if {entry.if_}" if entry.if_ else entry.must.text
            yield _row(entry.tool, setting=words, other=entry.message)
        case Order():
            relation, others = entry.relation
            pointers = [pointer(name) for name in entry.same]
            yield _row(entry.tool, setting=relation, other=_either(others), names=entry.same, pointers=pointers)
            yield _row(others, setting="other", pointers=pointers)
        case Limit():
            yield _row(entry.tool, setting=_limit_in_words(entry), amount=entry.max)
        case Provenance():
            sources = _sources_in_words(entry)
            yield _row(entry.tool, setting="own", other=sources, names=[entry.arg], pointers=[pointer(entry.arg)])
            for source in entry.tool_sources:
                yield _row(source.tool, setting="source", names=source.fields, reads_result=True)
            yield from [{"setting": "user"}] if entry.trusts_user else ()


def _row(tools: Sequence[str], **columns: Any) -> _Row:
    first, *more = map(like, tools)
    return {"tool": _either(tools), "pattern": first, "more_patterns": more or None, **columns}


def _either(words: Sequence[str]) -> str:
    return " or ".join(words)


def _limit_in_words(entry: Limit) -> str:
    """Like "3 calls of refund for each args.order within 1d"."""
    amount = f"{entry.max:.15g} in {entry.sum} over the calls" if entry.sum else count(int(entry.max), "call")
    clauses = {"if": entry.if_, "for each": entry.per, "within": entry.within}
    return f"{amount} of {_either(entry.tool)}" + "".join(f" {word} {text}" for word, text in clauses.items() if text)


def _sources_in_words(entry: Provenance) -> str:
    """Like "the user or history's payee"."""
    tools = [
        _either(source.tool) + (f"'s {_either(source.fields)}" if source.fields else "")
        for source in entry.tool_sources
    ]
    return _either(["the user", *tools] if entry.trusts_user else tools)
