"""Where a step that a contract expected should have been, and where a lost span was."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.checking.alignment import Alignment
from otel_toolcheck.pages.timeline import Mark
from otel_toolcheck.pages.verdicts import STATUSES
from otel_toolcheck.rules.language import Contract
from otel_toolcheck.rules.patterns import matches
from otel_toolcheck.store.rows import dicts
from otel_toolcheck.store.runs import IN_CONVERSATION, Row, RunDetails
from otel_toolcheck.text import count

# A stored finding of `order` holds its call only in its message.
_CALL = re.compile(r" \(call (\d+)\)$")
_NAMES = {"calls": "executed", "requests": "requested"}
# By incomplete_code: what is lost, and where.
_LOST = {
    "start_missing": ("its start", "start"),
    "resumes_request": ("the request that it resumes", "start"),
    "end_missing": ("its end, unless that is yet to arrive", "end"),
    "abandoned": ("its end", "end"),
    "ends_on_tool": ("its end, unless the agent ends on that tool", "end"),
}
_NO_SPAN_LOST = (None, "attributes_dropped")


def expected_steps(
    connection: Connection, contract: Contract, verdict: Row, run: Row, sides: Sequence[Alignment]
) -> dict[str, list[Mark]]:
    """By run id, the steps for want of which `run`, or its conversation, failed a contract.

    A mark's `step` is its place among the run's `executed` or `requested`.
    """
    failed = [found for found in verdict["findings"] if STATUSES[found["rank"]] not in ("pass", "unknown")]
    if not failed:
        return {}
    runs = [run]
    if contract.scope == "conversation" and run["conversation_id"] is not None:
        columns = "run_id, executed, requested, complete, paused, incomplete_code, calls_recorded, requests_recorded"
        statement = f"SELECT {columns} FROM runs WHERE {IN_CONVERSATION} ORDER BY start_time, run_id"
        runs = list(dicts(connection, statement, {"service": run["service"], "id": run["conversation_id"]}))
    called = [name for each in runs for name in each["executed"] or ()]
    by_rule = {found["rule"]: found["rank"] for found in reversed(failed)}
    marks = [*_of_order(contract, failed, called)]
    if "sequence" in by_rule:
        marks += [mark._replace(rank=by_rule["sequence"]) for mark in _of_sequence(contract, sides, runs)]
    if "required" in by_rule:
        marks += [
            Mark(tool, "after_calls", rule="required", rank=by_rule["required"])
            for tool in contract.required
            if not any(matches(tool, name) for name in called) and tool not in [mark.what for mark in marks]
        ]
    by_run = defaultdict(list)
    for mark in marks:
        run_id, placed = _within_run(mark, runs)
        by_run[run_id].append(placed._replace(contract=contract.name))
    return by_run


def _of_order(contract: Contract, failed: Sequence[Row], called: Sequence[str]) -> Iterator[Mark]:
    for finding in failed:
        named = _CALL.search(finding["message"] or "") if finding["rule"] == "order" else None
        if not named or (step := int(named[1])) > len(called):
            continue
        for entry in contract.order:
            relation, others = entry.relation
            wanted = " or ".join(others)
            words = {"after": f"expected {wanted} ", "followed_by": f" was not followed by {wanted} "}.get(relation)
            if (
                words
                and words in f"{finding['cause']} "
                and any(matches(tool, called[step - 1]) for tool in entry.tool)
            ):
                before = relation == "after"
                yield Mark(wanted, "calls", step + (not before), before, rule=relation, rank=finding["rank"])
                break


def _of_sequence(contract: Contract, sides: Sequence[Alignment], runs: Sequence[Row]) -> Iterator[Mark]:
    # Where spans are lost, the step may be on one of them.
    if any(run["incomplete_code"] not in (None, "resumes_request") for run in runs):
        return
    whole = [side for side in sides if side.distance and all(run[f"{side.side}_recorded"] == "whole" for run in runs)]
    for side in whole[-1:]:
        last = max((place for place, row in enumerate(side.rows) if row.actual), default=-1)
        # More calls may yet follow, so what comes after the last is missing only if nothing else explains the failure.
        may_go_on = contract.scope == "conversation" or runs[-1]["paused"]
        rows = side.rows[: last + 1] if may_go_on and any(row.differs for row in side.rows[: last + 1]) else side.rows
        step = 1
        for place, row in enumerate(rows):
            if row.kind in ("missing", "replaced") and row.expected:
                is_placed = contract.is_ordered and place <= last
                yield Mark(
                    row.expected,
                    side.side if is_placed else "after_calls",
                    step if is_placed else None,
                    rule="sequence",
                )
            step += row.actual is not None


def _within_run(mark: Mark, runs: Sequence[Row]) -> tuple[str, Mark]:
    if step := mark.step:
        for run in runs:
            if step <= (length := len(run[_NAMES[mark.place]] or ())):
                return run["run_id"], mark._replace(step=step)
            step -= length
    return runs[-1]["run_id"], mark._replace(place="after_calls", step=None)


def placed(details: RunDetails, marks: Sequence[Mark]) -> list[Mark]:
    """Marks of expected_steps with the `step` that the run's rows have: `requested` leaves paused requests out."""
    steps = [request["step"] for request in details.requests if request["outcome"] != "paused"]
    return [
        mark._replace(step=steps[mark.step - 1]) if mark.place == "requests" and mark.step else mark for mark in marks
    ]


def lost_runs(runs: Sequence[Row]) -> dict[str, list[Mark]]:
    """By run id, a mark on each of a conversation's runs whose history has more turns than the runs before it."""
    marks, known = {}, 0
    for run in runs:
        if (lacking := (run["earlier_turns"] or 0) - known) > 0:
            marks[run["run_id"]] = [
                Mark(f"{count(lacking, 'earlier turn')}, which the history of this run replays", "start")
            ]
        known += max(lacking, 0) + 1
    return marks


def lost_spans(details: RunDetails, *, follows_pause: bool) -> list[Mark]:
    """Marks for what an incomplete run lacks, as nearly placed as its other spans allow."""
    run = details.run
    if (code := run["incomplete_code"]) in _NO_SPAN_LOST or (code == "resumes_request" and follows_pause):
        return []
    marks = []
    if run["requests_recorded"] == "whole" and code != "resumes_request":
        unasked = [call for call in details.calls if call["call_id"] and not (call["request_step"] or call["nested"])]
        firsts = [next(calls) for _, calls in groupby(unasked, lambda call: call["turn"])]
        marks = [Mark(f"the model call that asked for {call['name']}", "calls", call["step"]) for call in firsts]
    if code in _LOST:
        return [*marks, Mark(*_LOST[code])]
    if not marks and code in ("spans_missing", "spans_dropped"):
        marks = _of_counted_spans(details)
    return marks or [Mark(f"spans from anywhere in this run ({run['incomplete_reason']})", "end")]


def _of_counted_spans(details: RunDetails) -> list[Mark]:
    """Our capture says that spans are gone, but not which. A tool that is not decorated has no span either."""
    if details.llm_calls and details.llm_calls[-1]["requests"] and not details.run["paused"]:
        return [Mark("perhaps its last model call", "end")]
    untraced = [call for call in details.calls if call["inferred"]]
    if len(untraced) == len(details.calls) > 1:
        return []
    return [Mark(f"perhaps the span of {call['name']}", "calls", call["step"]) for call in untraced]
