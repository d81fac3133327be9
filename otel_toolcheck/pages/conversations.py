"""Several runs read in order: a conversation, or a trace."""

from collections.abc import Sequence

from otel_toolcheck.dialects.remedies import LANGUAGE, remedy
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.pages import details, missing, verdicts
from otel_toolcheck.pages.scope import NotFoundError
from otel_toolcheck.pages.timeline import Mark
from otel_toolcheck.pages.visit import Page, Visit
from otel_toolcheck.store.runs import Row, details_of, runs_of_conversation, runs_of_trace
from otel_toolcheck.store.selection import NO_NAME

RUNS_ON_A_PAGE = 100
_MOST_STEPS = 60  # of each run, whose own page has more
_FAILED = ("warning", "fail")
_SERVICES = "SELECT service, count(*) FROM runs WHERE conversation_id = ? GROUP BY 1 ORDER BY 1"


def conversation(visit: Visit) -> Page:
    connection, asked = visit.connection, visit.asked
    if not (wanted := asked.get("conversation")):
        raise ToolcheckError("name a conversation, as in /conversation?service=NAME&conversation=ID")
    counts = dict(connection.execute(_SERVICES, [wanted]).fetchall())
    services = [service for service in counts if asked.get("service") in (None, service or NO_NAME)]
    if not services:
        of_service = f" of {asked['service']}" if "service" in asked else ""
        raise NotFoundError(f"no conversation{of_service} has the id {wanted!r}. {details.WHY_NOT_FOUND}")
    if len(services) > 1:
        return Page("conversations", {"conversation": wanted, "counts": counts})
    [service] = services
    runs = runs_of_conversation(connection, service, wanted)
    # `forget --conversation` erases it in every service, and a shell would not get an id back from its escapes.
    by_id = len(counts) == 1 and wanted.isprintable()
    erase = [f"--conversation={wanted}"] if by_id else [f"--run={trace}" for trace in _traces(runs)]
    context = {"conversation": wanted, "service": service, "total": counts[service], "others": len(counts) - 1}
    return Page("conversation", context | {"erase": erase} | _reading(visit, runs, is_conversation=True))


def trace(visit: Visit) -> Page:
    trace_id = details.find(visit, visit.asked["id"]).partition("-")[0]
    runs = runs_of_trace(visit.connection, trace_id)
    context = {"trace_id": trace_id, "total": len(runs), "erase": [f"--run={trace_id}"]}
    return Page("trace", context | _reading(visit, runs, is_conversation=False))


def _traces(runs: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(run["trace_id"] for run in runs))


def _reading(visit: Visit, runs: list[Row], *, is_conversation: bool) -> Row:
    """The verdicts of all the runs, and in full those on the page that holds the run in the address."""
    connection, contracts = visit.connection, visit.contracts
    judged = verdicts.of_runs(connection, contracts, runs)
    place = next((place for place, run in enumerate(runs) if run["run_id"] == visit.asked.get("run")), 0)
    first = place - place % RUNS_ON_A_PAGE
    own, whole = {run["run_id"]: judged.get(run["run_id"], []) for run in runs}, None
    marks: dict[str, list[Mark]] = {}
    if is_conversation:
        whole = details.of_conversation(connection, contracts, runs[-1], own[runs[-1]["run_id"]])
        own[runs[-1]["run_id"]] = [verdict for verdict in own[runs[-1]["run_id"]] if verdict not in whole.verdicts]
        marks = missing.lost_runs(runs)
        for run_id, expected in whole.marks.items():
            marks.setdefault(run_id, []).extend(expected)
    shown = []
    for place, run in enumerate(details_of(connection, runs[first : first + RUNS_ON_A_PAGE]), first):
        run_id, follows_pause = run.run["run_id"], place > 0 and runs[place - 1]["paused"]
        shown.append(
            details.read(
                connection,
                contracts,
                run,
                own[run_id],
                marks=marks.get(run_id, ()),
                follows_pause=follows_pause,
                most_steps=_MOST_STEPS,
            )
        )
    unheard = next((run for run in shown if run.lacks_question), None)
    return {
        "runs": runs,
        "shown": shown,
        "first": first,
        "page_size": RUNS_ON_A_PAGE,
        "status": _status(judged, runs),
        "failing": [
            (place, run_id, listed[0])
            for place, (run_id, listed) in enumerate(own.items())
            if listed and verdicts.STATUSES[listed[0]["rank"]] in _FAILED
        ],
        "whole": whole,
        "remedy": unheard and remedy("questions", unheard.row["emitters"], unheard.attributes.get(LANGUAGE)),
    }


def _status(judged: dict[str, list[Row]], runs: Sequence[Row]) -> int:
    """The worst rank. While a run is not judged, only a failure is certain."""
    ranks = {own[0]["rank"] if (own := judged.get(run["run_id"])) else 0 for run in runs}
    return int(max(ranks) if verdicts.STATUSES[max(ranks)] in _FAILED or 0 not in ranks else 0)
