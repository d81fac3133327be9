import json
from datetime import timedelta

import pytest
from prometheus_client import CollectorRegistry

from otel_toolcheck.store.access import writing
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.watch import progress
from otel_toolcheck.watch.loop import tick
from otel_toolcheck.watch.metrics import WatchCollector
from tests.drift.traffic import BOOKING, DAY, SKIPPED, START, mixed, run, steady
from tests.watch.rounds import QUOTED, config, events, rows, work

NO_DRIFT = {"enabled": False}
VERDICTS = "SELECT verdict, count(*) FROM verdicts WHERE contract = 'quoted' GROUP BY ALL ORDER BY ALL"


def before(day, runs, every=None):
    """Runs in the half hour before `day`, of which every `every`-th skips the quote."""
    return mixed(day - 0.02, 0.02, runs, every, SKIPPED) if every else steady(day - 0.02, 0.02, runs)


@pytest.mark.slow
def test_failures_fire_once_and_resolve_only_on_passes(db):
    settings = config(db, QUOTED, drift=NO_DRIFT)
    outcome = work(db, settings, 1, before(1, 10, every=5))
    assert (outcome.judged, events(outcome), outcome.exit_status) == (10, [("fired", 1)], 1)
    assert outcome.events[0].alert.message.startswith("the contract quoted failed in 2 of 10 runs: ")
    assert rows(db, VERDICTS) == [("fail", 2), ("pass", 8)]
    assert rows(db, "SELECT DISTINCT rule, severity FROM findings WHERE contract = 'quoted'") == [("order", "error")]

    registry = CollectorRegistry()
    registry.register(WatchCollector(db))
    labels = {"service": "shop", "agent": "desk", "contract": "quoted"}
    assert registry.get_sample_value("toolcheck_verdicts", labels | {"verdict": "fail"}) == 2
    assert registry.get_sample_value("toolcheck_verdicts_last_hour", labels | {"verdict": "unknown"}) == 0
    assert registry.get_sample_value("toolcheck_alerts_open", labels | {"source": "contract"}) == 1

    quiet = work(db, settings, 2)
    assert (quiet.judged, events(quiet), len(quiet.open_alerts)) == (0, [], 1)
    assert events(work(db, settings, 3, before(3, 5))) == [("resolved", 1)]


def test_a_first_alert_is_dated_from_the_last_quiet_window(db):
    history = before(1, 4, every=2) + before(2, 4) + before(3, 4, every=1) + before(4, 4, every=2)
    [event] = work(db, config(db, QUOTED, drift=NO_DRIFT), 5, history + before(5, 4, every=2)).events
    assert abs(event.alert.onset - (START + 2.98 * DAY)) < timedelta(minutes=10)
    assert event.alert.baseline_end == event.alert.onset


@pytest.mark.slow
def test_runs_settle_first_and_late_spans_revise_verdicts(db):
    settings = config(db, QUOTED, drift=NO_DRIFT)
    root, *tools = run(START + DAY + timedelta(minutes=8), BOOKING)
    assert work(db, settings, 1, tools).judged == 0
    assert work(db, settings, 1.01).judged == 1
    assert rows(db, VERDICTS) == [("unknown", 1)]
    assert work(db, settings, 1.02, [root]).judged == 1
    assert (rows(db, VERDICTS), rows(db, "FROM findings")) == ([("pass", 1)], [])


@pytest.mark.slow
def test_failures_during_downtime_fire_but_history_before_the_first_round_does_not(db):
    settings = config(db, QUOTED, drift=NO_DRIFT)
    assert events(work(db, settings, 2, before(1, 4, every=2))) == []
    outcome = work(db, settings, 5, before(3, 4, every=2) + before(5, 4))
    assert (events(outcome), outcome.events[0].alert.window_end.day) == ([("fired", 1)], 3)
    assert events(work(db, settings, 5.01)) == [("resolved", 1)]


@pytest.mark.slow
def test_edited_contracts_judge_every_run_again(db):
    assert events(work(db, config(db, QUOTED, drift=NO_DRIFT), 1, before(1, 4, every=2))) == [("fired", 1)]
    outcome = work(db, config(db, "contracts: [{name: other, required: [book_room]}]", drift=NO_DRIFT), 1)
    assert (outcome.judged, events(outcome)) == (4, [("closed", 1)])
    assert rows(db, "SELECT DISTINCT contract, verdict FROM verdicts WHERE contract <> 'health'") == [("other", "pass")]


@pytest.mark.slow
def test_a_conversations_verdict_moves_to_its_last_run(db):
    settings = config(db, "contracts: [{name: quoted, scope: conversation, required: [book_room]}]", drift=NO_DRIFT)
    work(db, settings, 1, run(START, ["get_quote"], conversation="c"))
    last = run(START + DAY, ["book_room"], conversation="c")
    work(db, settings, 2, last)
    assert rows(db, "SELECT run_id, verdict FROM verdicts WHERE contract = 'quoted'") == [(last[0].trace_id, "pass")]


@pytest.mark.slow
def test_tolerated_and_accepted_failures_are_quiet_until_they_grow(db, cli):
    settings = config(db, QUOTED, drift=NO_DRIFT, failures={"tolerate": 0.1})
    assert events(work(db, settings, 1, before(1, 20, every=10))) == []
    assert events(work(db, settings, 2, before(2, 20, every=5))) == [("fired", 1)]
    cli("accept", 1)
    assert events(work(db, settings, 3, before(3, 20, every=4))) == []
    assert events(work(db, settings, 4, before(4, 20, every=1))) == [("fired", 2)]


def test_a_broken_contract_file_does_not_stop_drift(db):
    settings = config(db, "contracts: [{name: quoted, requird: [a]}]")
    Inbox(db).add(steady(0, 2, 10))
    outcome = tick(db, settings, START + 2.5 * DAY)
    assert (len(outcome.looks), outcome.exit_status) == (1, 3)
    assert "did you mean 'required'" in outcome.problems[0]


def test_once_from_the_command_line(db, cli):
    assert "there is no store" in cli("watch", "--once").stderr
    Inbox(db).add(steady(0, 1, 3))
    done = cli("watch", "--once", "--format", "json")
    assert (done.returncode, json.loads(done.stdout)["judged"]) == (0, 3)
    with progress.only_watch(db):
        done = cli("watch", "--once")
    assert (done.returncode, "another watch is at work" in done.stderr) == (3, True)


@pytest.mark.slow
def test_old_verdicts_are_forgotten(db):
    settings = config(db, QUOTED, drift=NO_DRIFT, keep="1d")
    work(db, settings, 1, before(1, 2))
    with writing(db) as connection:
        connection.execute("UPDATE verdicts SET judged_at = start_time")
    work(db, settings, 3, before(3, 3))
    assert rows(db, VERDICTS) == [("pass", 3)]


@pytest.mark.slow
def test_an_alert_follows_runs_whose_agent_is_named_later(db):
    settings = config(db, "contracts: [{name: safe, forbidden: [wipe]}]", drift=NO_DRIFT)
    agent_span, *rest = run(START + DAY - timedelta(minutes=20), ["wipe"])
    [fired] = work(db, settings, 1, rest).events
    closed, taken_over = work(db, settings, 1.01, [agent_span]).events
    assert (fired.alert.agent, closed.alert.id, closed.alert.state) == (None, fired.alert.id, "closed")
    assert closed.alert.closed_reason.startswith("late spans showed")
    assert (taken_over.name, taken_over.alert.agent) == ("fired", "desk")
