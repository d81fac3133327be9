"""A check as a gate: judging a selection with regard to the spans that are not in the store."""

from dataclasses import replace

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.checking.judging import judge
from otel_toolcheck.checking.results import Report, summarise
from otel_toolcheck.checking.windows import longest_window
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.sql import query
from otel_toolcheck.store import settings
from otel_toolcheck.store.filter_hints import unknown_names
from otel_toolcheck.store.lost_traces import lost_traces
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.store.selection import IN_SERVICE_AND_TIME, SELECTED, Selection
from otel_toolcheck.store.unlanded import Unlanded
from otel_toolcheck.text import count


def judge_gate(
    connection: Connection, contracts: ContractSet, selection: Selection, max_unknown: float, unlanded: Unlanded
) -> Report:
    """judge() and summarise(). The report does not pass if any of `unlanded` bears on what was judged."""
    judge(connection, contracts, selection, unlanded=unlanded.of_kind("waiting").trace_ids)
    report = summarise(connection, contracts, max_unknown)
    if unlanded and (relevant := _relevant(connection, _with_windows(selection, contracts), unlanded)):
        report.unlanded = str(relevant)
    if (lost := lost_traces(connection, selection)).traces:
        report.notes.append(str(lost))
    if doubtful := _may_belong(connection, selection):
        lack = "the agent, intent or attribute that the filter asks for was lost or masked"
        report.notes.append(f"the filter left out {count(doubtful, 'run')} that may belong: {lack}")
    if not report.runs:
        report.notes += unknown_names(connection, selection)
    return report


def _may_belong(connection: Connection, selection: Selection) -> int:
    if not (selection.agent or selection.intent or selection.where):
        return 0
    statement = query("check/may_belong").format(selected=SELECTED, in_service_and_time=IN_SERVICE_AND_TIME)
    return int(scalar(connection, statement, selection.parameters()))


def _with_windows(selection: Selection, contracts: ContractSet) -> Selection:
    """A limit across runs also counts those before the selection."""
    if selection.since and (window := longest_window(contracts)):
        return replace(selection, since=selection.since - min(window, selection.since - selection.since.min))
    return selection


def _relevant(connection: Connection, selection: Selection, unlanded: Unlanded) -> Unlanded:
    """The unlanded spans that could change a verdict: those in the selection, or near a judged conversation in time.

    A conversation is judged whole, so it can reach past the selection, and a run just before or after may belong to it.
    """
    idle = settings.conversation_idle(connection)
    rows = connection.execute(query("check/conversation_times")).fetchall()
    reached = [selection, *(Selection(service, first - idle, last + idle) for service, first, last in rows)]
    return replace(unlanded, parts=tuple(part for part in unlanded.parts if any(map(part.affects, reached))))
