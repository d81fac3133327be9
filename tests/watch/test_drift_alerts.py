import json
import shutil
from pathlib import Path

import pytest

from otel_toolcheck.alerts import accept
from otel_toolcheck.store.access import writing
from otel_toolcheck.store.connections import transaction
from otel_toolcheck.store.prune import prune
from otel_toolcheck.store.rebuild import rebuild
from otel_toolcheck.store.set_aside import SetAside
from tests.drift.traffic import BOOKING, DAY, SKIPPED, START, mixed, steady
from tests.watch.rounds import config, events, rows, work

DRIFT = {"baseline": "2d", "min_runs": 50}
RUNS = 90


def skipping(first_day, days=1, every=3):
    return mixed(first_day, days, RUNS * days, every, SKIPPED, version="1.5")


def sound(first_day, days=1):
    return steady(first_day, days, RUNS * days, version="1.4")


@pytest.fixture(scope="module")
def fired(tmp_path_factory):
    db = tmp_path_factory.mktemp("watch") / "traces.duckdb"
    assert events(work(db, config(db, drift=DRIFT), 3, sound(0, 2) + skipping(2))) == [("fired", 1)]
    return db


@pytest.fixture
def db(tmp_path, fired):
    """A store whose third day fired alert 1."""
    return Path(shutil.copy(fired, tmp_path))


@pytest.fixture
def settings(db):
    return config(db, drift=DRIFT, silence={"enabled": False})  # traffic here stops between rounds


def test_the_alert_and_the_look_are_stored(db, cli):
    [alert] = json.loads(cli("alerts", "--format", "json").stdout)
    assert {key: alert[key] for key in ("service", "agent", "state", "window_start", "baseline_start")} == {
        "service": "shop",
        "agent": "desk",
        "state": "open",
        "window_start": "2026-09-03T00:00:00Z",
        "baseline_start": "2026-09-01T00:00:00Z",
    }
    assert (alert["tools"][0], alert["causes"][0]["after"], len(alert["examples"])) == ("get_quote", "1.5", 3)
    assert rows(db, "SELECT status, window_runs, findings->>'$[0].kind' FROM drift_looks") == [("drift", RUNS, "share")]


@pytest.mark.slow
def test_a_lasting_regression_fires_once_and_does_not_resolve_itself(db, settings):
    assert work(db, settings, 3.5).looks == []
    prune(db, START + 2 * DAY)
    with writing(db) as connection:
        rebuild(connection, db)
    outcome = work(db, settings, 7, skipping(3, 4))
    assert (events(outcome), [look.status for look in outcome.looks]) == ([], ["drift"] * 4)
    assert [(alert.id, alert.last_seen) for alert in outcome.open_alerts] == [(1, START + 7 * DAY)]


@pytest.mark.slow
def test_recovery_resolves_and_is_not_drift_itself_and_a_relapse_fires_again(db, settings):
    outcome = work(db, settings, 8, skipping(3) + sound(4, 4))
    assert (events(outcome), [look.status for look in outcome.looks]) == ([("resolved", 1)], ["drift", *["steady"] * 4])
    assert rows(db, "SELECT name FROM baselines") == []
    assert events(work(db, settings, 9, skipping(8))) == [("fired", 2)]


@pytest.mark.slow
def test_a_window_that_lacks_spans_does_not_resolve_it(db, settings):
    spans = steady(3.5, 0.1, 1, SKIPPED)
    SetAside(db).add(spans[0].trace_id, "it is too large", spans)
    assert events(work(db, settings, 4, sound(3))) == [("fired", 2)]
    assert events(work(db, settings, 5, sound(4))) == [("resolved", 1)]


def test_too_few_runs_do_not_resolve_it(db, settings):
    outcome = work(db, settings, 5, steady(3, 1, 5))
    assert (events(outcome), len(outcome.open_alerts)) == ([], 1)


@pytest.mark.slow
def test_an_accepted_change_is_the_new_normal(db, settings, cli):
    assert cli("accept", 1).stdout.startswith("Alert 1 accepted")
    assert "alert 1 is accepted already" in cli("accept", 1).stderr
    assert "there is no alert 9" in cli("accept", 9).stderr
    outcome = work(db, settings, 5, skipping(3, 2))
    assert (events(outcome), [look.status for look in outcome.looks]) == ([], ["steady"] * 2)
    assert events(work(db, settings, 6, skipping(5, every=1))) == [("fired", 2)]


@pytest.mark.slow
def test_a_new_tool_beside_an_open_alert_is_another_alert(db, settings):
    outcome = work(db, settings, 5, mixed(3, 2, 2 * RUNS, 3, SKIPPED, (*BOOKING, "send_email")))
    assert (events(outcome), outcome.events[0].alert.kind) == ([("fired", 2)], "new_tool")


@pytest.mark.slow
def test_a_window_is_looked_at_again_when_its_runs_arrive_late(db, settings):
    assert [look.status for look in work(db, settings, 4).looks] == ["too_few"]
    assert events(work(db, settings, 4.5, sound(3))) == [("resolved", 1)]
    assert work(db, settings, 4.6, steady(3.5, 0.1, 2)).looks == []


@pytest.mark.slow
def test_against_a_pinned_baseline_accepting_silences_until_it_doubles(db, cli):
    cli("baseline", "save", "good", "--until", "2026-09-03")
    cli("accept", 1)
    pinned = config(db, drift=DRIFT | {"baseline": "good"})
    outcome = work(db, pinned, 4, skipping(3))
    assert (events(outcome), [look.status for look in outcome.looks]) == ([], ["drift"])
    assert events(work(db, pinned, 5, skipping(4, every=1))) == [("fired", 2)]


def test_the_budget_is_spread_over_the_looks(db):
    hourly = config(db, drift={"window": "1h", "budget": 0.072}).drift.plan(START)
    assert hourly.alpha == pytest.approx(1e-4)


@pytest.mark.slow
def test_the_demo_names_the_step_and_the_release(tmp_path, capsys):
    from otel_toolcheck.demo import week

    week.tell(tmp_path / "demo.duckdb")
    told = capsys.readouterr().out
    assert told.count("fired") == 1
    assert "book_room follows list_rooms directly in 7.8% of runs, up from 0%" in told  # of like questions
    assert "service.version went from 1.4.0 to 1.5.0" in told
    failed = "SELECT count(*) FROM verdicts WHERE contract = 'quote-before-booking' AND verdict = 'fail'"
    assert rows(tmp_path / "demo.duckdb", failed) == [(20,)]


@pytest.mark.slow
def test_the_window_after_an_accept_faces_the_accepted_runs(tmp_path):
    """The onset lies inside a slot, and the hour after it is worse for one service."""
    db, hour = tmp_path / "hourly.duckdb", 1 / 24
    hourly = config(db, drift={"window": "1h", "baseline": "4h", "min_runs": 30})

    def hours(first, length, every):
        return [
            span
            for service, nth in every.items()
            for span in mixed(first * hour, length * hour, 60, nth, SKIPPED, service=service)
        ]

    before = steady(0, 4.3 * hour, RUNS, service="same") + steady(0, 4.3 * hour, RUNS, service="worse")
    opened = work(db, hourly, 5 * hour, before + hours(4.31, 0.69, {"same": 2, "worse": 2})).open_alerts
    assert len(opened) == 2
    with writing(db) as connection, transaction(connection):
        for alert in opened:
            accept(connection, alert.id, START + 5.2 * hour * DAY)
    outcome = work(db, hourly, 6 * hour, hours(5, 1, {"same": 2, "worse": 1}))
    assert [(look.service, look.status, look.baseline_runs) for look in outcome.looks] == [
        ("same", "steady", 60),
        ("worse", "drift", 60),
    ]
    assert events(outcome) == [("fired", 3)]


@pytest.mark.slow
def test_a_new_tool_in_a_new_intent_stays_open_until_it_is_gone(tmp_path):
    db = tmp_path / "intents.duckdb"
    settings = config(db, drift=DRIFT)
    wiping = steady(2, 1, 30, ["wipe"], intent="other")
    assert events(work(db, settings, 3, sound(0, 3) + wiping)) == [("fired", 1)]
    assert events(work(db, settings, 4, sound(3) + steady(3, 1, 12, ["wipe"], intent="other"))) == []
    assert events(work(db, settings, 5, sound(4))) == [("resolved", 1)]
