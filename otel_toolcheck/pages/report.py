"""One check as one self-contained HTML file."""

import base64
import hashlib

from duckdb import DuckDBPyConnection as Connection
from markupsafe import Markup

from otel_toolcheck import times
from otel_toolcheck.checking.gate import judge_gate
from otel_toolcheck.checking.results import Report
from otel_toolcheck.pages import details, summaries, verdicts
from otel_toolcheck.pages.commands import Commands
from otel_toolcheck.pages.links import ReportLinks, check_trace_url
from otel_toolcheck.pages.rendering import STATIC, render
from otel_toolcheck.pages.scope import EARLIEST, Scope, read_agents
from otel_toolcheck.pages.visit import Page
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.store.paths import StorePath, store_path
from otel_toolcheck.store.run_ids import SharedStarts
from otel_toolcheck.store.runs import run_details
from otel_toolcheck.store.selection import SELECTED, Selection
from otel_toolcheck.store.unlanded import landed_reading

_MOST_CAUSES = 100
_MOST_EXAMPLES = 20


def build(
    db: StorePath | None, contracts: ContractSet, selection: Selection, max_unknown: float, trace_url: str | None
) -> tuple[Report, str]:
    """The outcome, as `toolcheck check` has it, and the HTML."""
    check_trace_url(trace_url)
    with landed_reading(db, selection) as (connection, unlanded):
        outcome = judge_gate(connection, contracts, selection, max_unknown, unlanded)
        read_agents(connection)
        source = verdicts.use_last_check(connection, contracts, _covered(connection, selection))
        context = summaries.summary(connection, source, _MOST_CAUSES)
        tallies = summaries.tallies(connection, source)
        wanted = list(dict.fromkeys(cause["example"] for cause in context["causes"]))[:_MOST_EXAMPLES]
        runs = [run_details(connection, run_id) for run_id in wanted]
        judged = verdicts.listed(connection, source, [run.run for run in runs])
        examples = [details.view(connection, contracts, run, judged[run.run["run_id"]]) for run in runs]
        context["shared_starts"] = SharedStarts().read(connection)
    css = (STATIC / "pages.css").read_text(encoding="utf-8")
    context |= {
        "outcome": outcome,
        "selection": selection,
        "unlanded": outcome.unlanded,
        "tallies": tallies,
        "rules": {name: summaries.rules_of(contracts, name) for name in tallies},
        "examples": examples,
        "written": times.now(),
        "css": Markup(css),
        "css_hash": base64.b64encode(hashlib.sha256(css.encode()).digest()).decode(),
    }
    return outcome, render(
        Page("report", context), ReportLinks(Commands(store_path(db)), trace_url, runs=wanted, contracts=tuple(tallies))
    )


def _covered(connection: Connection, selection: Selection) -> Scope:
    """The selection, narrowed to the times that its runs have. With no runs, it covers no time."""
    [(since, until)] = connection.execute(
        f"SELECT min(start_time), max(start_time) + INTERVAL 1 MICROSECOND FROM runs WHERE {SELECTED}",
        selection.parameters(),
    ).fetchall()
    return Scope(
        selection.service, selection.agent, selection.intent, since or EARLIEST, until or EARLIEST, selection.where
    )
