"""A page's verdicts, which are those of `toolcheck check`: stored ones where they still hold, else judged just now."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import times
from otel_toolcheck.checking.judging import judge, stopped_queries
from otel_toolcheck.drift.plan import EPOCH
from otel_toolcheck.pages import accepted
from otel_toolcheck.pages.scope import EARLIEST, LATEST, Row, Scope
from otel_toolcheck.rules.language import HEALTH, ContractSet
from otel_toolcheck.sql import query
from otel_toolcheck.store import settings
from otel_toolcheck.store.rows import dicts, run, scalar
from otel_toolcheck.store.selection import SELECTED, Selection
from otel_toolcheck.watch import checkpoints, progress
from otel_toolcheck.watch.checkpoints import Checkpoint

# By rank, as in queries/pages/scope.sql. A warning is a failure that leaves the exit status of `toolcheck check` alone.
STATUSES = ("unjudged", "pass", "waived", "unknown", "warning", "fail")
# No span lands while a page reads the store, so this bounds its work.
JUDGED_ON_THE_SPOT = 50_000
_TICK = timedelta(microseconds=1)
_RETRY_SECONDS = 900.0
# The contracts whose own SQL held a page for its whole time limit: by fingerprint, the reason and when.
_too_slow: dict[str, tuple[str, float]] = {}


@dataclass
class Source:
    """Where the verdicts in the views page_verdicts and page_findings came from. Contracts go by name."""

    scope: Scope  # with judged_since, if there were too many runs to judge them all
    loaded: dict[str, str]  # the contracts that the page can judge, and their fingerprints
    stored: dict[str, Checkpoint]  # those whose stored verdicts it shows, for the runs that have not changed since
    about: str | None = None  # the one that the page is about
    is_watched: bool = False
    config: str | None = None  # the file of the last watch, if it is known
    of_conversations: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # by use(watched=True)
    judged: int = 0  # runs judged just now
    changed: int = 0  # runs that the stored verdicts do not cover
    changed_judged: int = 0
    unjudged: int = 0  # runs that lack some verdict
    waiting: int = 0  # failing runs that the watch has yet to judge as they now stand
    outside: int = 0  # conversations that have a verdict, on a last run that is not in the scope

    @property
    def unstored(self) -> list[str]:
        """Loaded contracts that the watch has not judged as they now stand."""
        return [name for name in self.loaded if name not in self.stored]

    @property
    def unloaded(self) -> list[str]:
        """Contracts that are shown as they were stored, as the page lacks their files."""
        return [name for name in self.stored if name not in self.loaded]

    def is_partial(self, contract: str | None = None) -> bool:
        """Whether counts of that contract's verdicts, or of runs at their worst, are only lower bounds."""
        if contract in self.stored:
            return self.changed > (self.changed_judged if contract in self.loaded else 0)
        return self.unjudged > 0


def use(
    connection: Connection, contracts: ContractSet, scope: Scope, about: str | None = None, *, watched: bool = False
) -> Source:
    """Enter the scope, and fill the views of queries/pages/verdict_views.sql with its verdicts.

    `about` is the contract that the page is about, which is shown as stored if it is not loaded. With `watched`, the
    contracts that the watch has not judged are left out, which is quicker where only Source.waiting is wanted.
    """
    source = _plan(connection, contracts, scope, about)
    if watched:
        source.left_out = source.unstored
        source.loaded = {name: own for name, own in source.loaded.items() if name in source.stored}
    _fill(connection, contracts, source)
    if source.judged and source.stored:
        source.waiting = _runs_in(connection, source, "page_waiting")
    return source


def during(connection: Connection, contracts: ContractSet, source: Source, since: datetime, until: datetime) -> Source:
    """As use(), for a part of the time of the last use(). Runs are judged again only if conversations need it."""
    if source.of_conversations:
        return use(connection, contracts, source.scope.during(since, until), source.about)
    narrowed = replace(source, scope=source.scope.during(since, until))
    narrowed.scope.apply(connection)
    return narrowed


def of_runs(
    connection: Connection, contracts: ContractSet, runs: Sequence[Row], about: str | None = None
) -> dict[str, list[Row]]:
    """As listed(), for any rows of `runs`. It leaves the scope as it was, but not the views of verdicts."""
    if not runs:
        return {}
    starts = [each["start_time"] for each in runs]
    run(connection, "SET VARIABLE entered = (getvariable('page'), getvariable('traffic'))")
    source = _plan(connection, contracts, Scope(since=min(starts), until=max(starts) + _TICK), about)
    _fill(connection, contracts, source, [each["run_id"] for each in runs])
    found = listed(connection, source, runs)
    run(connection, "SET VARIABLE page = getvariable('entered')[1]; SET VARIABLE traffic = getvariable('entered')[2]")
    return found


def listed(connection: Connection, source: Source, runs: Sequence[Row]) -> dict[str, list[Row]]:
    """The verdicts that the views hold for these runs, by run id; the first of each is the run's status.

    A verdict has contract, rank, findings, and whether it is stored or waiting. One that is lacking has the rank 0.
    """
    by_run: dict[str, list[Row]] = defaultdict(list)
    if runs:
        starts = [each["start_time"] for each in runs]
        wanted = {"run_ids": [each["run_id"] for each in runs], "first": min(starts), "last": max(starts)}
        names = {"unloaded": source.unloaded, "unstored": source.unstored, "stored": list(source.stored)}
        rows = list(dicts(connection, query("pages/run_verdicts"), wanted | names))
        accepted.mark_findings(connection, rows)
        for row in rows:
            by_run[row["run_id"]].append(row)
    return by_run


def of_conversations(connection: Connection, contracts: ContractSet) -> set[str]:
    """The contracts whose scope is a conversation: as they are loaded, or else as the watch judged them."""
    stored = {name: own.of_conversations for name, own in progress.read(connection).checkpoints.items()}
    loaded = {own.name: own.scope == "conversation" for own in contracts.contracts}
    return {name for name, is_one in (stored | loaded).items() if is_one}


def use_last_check(connection: Connection, contracts: ContractSet, scope: Scope) -> Source:
    """As use(), with the outcome of a judge() of exactly the scope's runs."""
    source = Source(scope, checkpoints.fingerprints(connection, contracts), {})
    source.of_conversations = [own.name for own in contracts.contracts if own.scope == "conversation"]
    _find_changed(connection, source)
    run(connection, query("pages/keep_judged"))
    _make_views(connection, source)
    return source


def _plan(connection: Connection, contracts: ContractSet, scope: Scope, about: str | None) -> Source:
    state, loaded = progress.read(connection), checkpoints.fingerprints(connection, contracts)
    reached = state.checkpoints or _without_checkpoints(connection, state.settled)
    begun = {name: own for name, own in reached.items() if own.settled > EPOCH}  # the rest are being judged anew
    stored = {name: own for name, own in begun.items() if own.fingerprint == loaded.get(name)}
    if (reached and contracts == ContractSet()) or (about in reached and about not in loaded):
        loaded, stored = {name: loaded[name] for name in stored}, reached
    source = Source(scope, loaded, stored, about, bool(reached), state.last_config.file if state.last_config else None)
    source.of_conversations = [name for name, own in stored.items() if own.of_conversations]
    source.of_conversations += [
        own.name for own in contracts.contracts if own.scope == "conversation" and own.name in source.unstored
    ]
    return source


def _without_checkpoints(connection: Connection, settled: datetime) -> dict[str, Checkpoint]:
    """For verdicts from a store of schema 2, which does not say what contracts they came from."""
    judged = connection.execute("SELECT contract, max(max(judged_at)) OVER () FROM verdicts GROUP BY 1").fetchall()
    return {name: Checkpoint("", Selection(), landed=latest, settled=settled) for name, latest in sorted(judged)}


def _fill(connection: Connection, contracts: ContractSet, source: Source, run_ids: list[str] | None = None) -> None:
    """Judge the scope's runs that the stored verdicts do not cover, or only those of them in `run_ids`."""
    _find_changed(connection, source, whole_conversations=run_ids is None)
    earliest = EARLIEST if source.unstored else scalar(connection, "SELECT min(start_time) FROM page_changed")
    given = {"run_ids": run_ids, "every": bool(source.unstored), "earliest": earliest or LATEST}
    due = query("pages/due_runs")
    [(total, source.changed)] = run(
        connection, f"SELECT count(*), count(*) FILTER (changed) FROM ({due})", given
    ).fetchall()
    since = source.scope.judged_since or EARLIEST
    if total > JUDGED_ON_THE_SPOT:
        beyond = f"SELECT start_time FROM ({due}) ORDER BY start_time DESC LIMIT 1 OFFSET {JUDGED_ON_THE_SPOT}"
        since = max(since, scalar(connection, beyond, given) + _TICK)
    if total and source.loaded:
        chosen = f"SELECT list(run_id), count(*) FILTER (changed), min(start_time), min(landed_at) FROM ({due})"
        [(ids, source.changed_judged, first, landed)] = run(
            connection, f"{chosen} WHERE start_time >= $since", given | {"since": since}
        ).fetchall()
        source.judged = len(ids or ())
        if ids:
            _judge(connection, contracts, source, ids, first, landed, remember=run_ids is None)
    source.unjudged = total if source.unloaded else total - source.judged
    source.scope = replace(source.scope, judged_since=since if source.loaded and source.judged < total else None)
    _make_views(connection, source)


def _judge(
    connection: Connection,
    contracts: ContractSet,
    source: Source,
    run_ids: list[str],
    first: datetime,
    landed: datetime,
    *,
    remember: bool,
) -> None:
    """`first` and `landed` are the runs' earliest times, and only lessen how much of the store is read."""
    began = time.monotonic()
    stopped = {name: own.stopped for name, own in source.stored.items() if own.stopped}
    for name, fingerprint in source.loaded.items():
        if remember and (slow := _too_slow.get(fingerprint)) and began - slow[1] < _RETRY_SECONDS:
            stopped[name] = slow[0]
    own, health = checkpoints.only(contracts, source.loaded), HEALTH in source.loaded
    judge(connection, own, Selection(since=first), landed_since=landed, run_ids=run_ids, health=health, stopped=stopped)
    if remember and time.monotonic() - began > settings.sql_timeout(connection).total_seconds():
        for name, reason in stopped_queries(connection).items() - stopped.items():
            _too_slow[source.loaded[name]] = reason, time.monotonic()
    run(connection, query("pages/keep_judged"))


def _find_changed(connection: Connection, source: Source, *, whole_conversations: bool = True) -> None:
    """Enter the scope, and fill page_changed and page_outside."""
    source.scope.apply(connection)
    run(connection, query("pages/verdict_tables"))
    if source.of_conversations and whole_conversations:
        run(connection, query("pages/outside_runs"))
    if not (reached := list(source.stored.values())):
        return
    # A conversation that has since gone quiet is judged again, if its contract is at hand.
    quiet = EARLIEST if source.unloaded else times.now() - settings.conversation_idle(connection)
    changed, marks = checkpoints.changed_runs(reached, quiet)
    keep = "INSERT INTO page_changed SELECT run_id, service, conversation_id, start_time"
    # A run that is judged by itself has changed only if it landed lately, so the older ones need not be read.
    by_itself = not any(own.of_conversations or own.window for own in reached)
    lately = min(min(own.landed, own.settled) for own in reached) if by_itself else EARLIEST
    run(connection, f"{keep}, true FROM ({changed}) WHERE landed_at >= $lately", marks | {"lately": lately})
    run(connection, query("pages/merged_runs"))
    in_reach = "true" if source.of_conversations else "in_range(start_time)"
    for selection in {own.selection for own in reached} - {Selection()}:
        left_out = f"FROM runs WHERE {in_reach} AND NOT ({SELECTED})"
        run(connection, f"DELETE FROM page_changed WHERE run_id IN (SELECT run_id {left_out})", selection.parameters())
        run(connection, f"{keep}, false {left_out}", selection.parameters())
    if expired := max((own.expired for own in reached if own.expired), default=None):
        run(connection, f"{keep}, false FROM runs WHERE {in_reach} AND start_time <= ?", [expired])
    if any(own.of_conversations for own in reached):
        run(connection, query("pages/changed_conversations"))


def _make_views(connection: Connection, source: Source) -> None:
    shown = {
        "stored": list(source.stored),
        "conversations": source.of_conversations,
        "judged_since": source.scope.judged_since or EARLIEST,
        "unstored": bool(source.unstored),
        "unloaded": bool(source.unloaded),
    }
    run(connection, query("pages/shown"), shown)
    # Each of these joins costs a tenth of a second on a million runs, so it is made only where it can matter.
    has_changed = scalar(connection, "SELECT true FROM page_changed LIMIT 1")
    unchanged = "(hash(run_id) NOT IN (SELECT hash(run_id) FROM page_changed))" if has_changed else "true"
    where = "hash(run_id) IN (SELECT hash(run_id) FROM page_runs)" if source.scope.where else "true"
    run(connection, query("pages/verdict_views").format(unchanged=unchanged, where=where))
    if source.of_conversations:
        source.outside = _runs_in(connection, source, "(FROM page_verdicts WHERE NOT inside)")


def _runs_in(connection: Connection, source: Source, verdicts: str) -> int:
    """How many runs these verdicts stand on, of the contract that the page is about if there is one."""
    counted = f"SELECT count(DISTINCT run_id) FROM {verdicts} WHERE fits(contract, $about::VARCHAR)"
    return int(scalar(connection, counted, {"about": source.about}))
