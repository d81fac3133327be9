"""Drift alerts for each environment, and those that a release with no environments stored."""

import gzip
import json
from pathlib import Path

import pytest

from otel_toolcheck.pages.site import Site
from otel_toolcheck.store.prune import prune
from tests.drift.traffic import BOOKING, DAY, SKIPPED, START, in_environment, mixed, steady
from tests.pages.support import visit
from tests.watch.rounds import config, events, rows, work

pytestmark = pytest.mark.slow
RUNS = 60


def settings(db, baseline="2d", **keys):
    return config(db, drift={"baseline": baseline, "min_runs": 50}, silence={"enabled": False}, **keys)


def sound(environment, first_day, days=1):
    return steady(first_day, days, round(RUNS * days), **in_environment(environment))


def skipping(environment, first_day, days=1):
    return mixed(first_day, days, round(RUNS * days), 2, SKIPPED, **in_environment(environment))


def statuses(outcome):
    return [(look.environment, look.status) for look in outcome.looks]


def test_each_environment_fires_and_resolves_its_own(db, cli):
    each = settings(db)
    staged = work(db, each, 3, sound("prod", 0, 3) + sound("staging", 0, 2) + skipping("staging", 2))
    assert [(event.name, event.alert.environment) for event in staged.events] == [("fired", "staging")]
    assert "drift in shop / desk (staging)" in cli("alerts").stdout
    assert events(work(db, each, 4, skipping("prod", 3) + skipping("staging", 3))) == [("fired", 2)]
    assert events(work(db, each, 5, skipping("prod", 4) + sound("staging", 4))) == [("resolved", 1)]
    assert events(work(db, each, 6, sound("staging", 5))) == []
    assert rows(db, "SELECT environment, status FROM drift_looks WHERE window_end = '2026-09-06' ORDER BY 1") == [
        ("prod", "drift"),
        ("staging", "steady"),
    ]


def test_a_small_shift_resolves_once_several_sound_windows_show_it_gone(db):
    each, rare = settings(db, baseline="14d"), mixed(14, 1, RUNS, 20, (*BOOKING, "wire_money"))
    assert events(work(db, each, 15, steady(0, 14, 1400) + rare)) == [("fired", 1)]
    # Three runs in sixty: one day with none is chance, and so is another after a day with three.
    assert events(work(db, each, 16, sound(None, 15))) == []
    assert events(work(db, each, 17, mixed(16, 1, RUNS, 20, (*BOOKING, "wire_money")))) == []
    assert events(work(db, each, 18, sound(None, 17))) == []
    assert events(work(db, each, 19, sound(None, 18))) == [("resolved", 1)]


def test_an_environment_that_never_has_enough_runs_for_a_look_still_resolves(db):
    each, staging = settings(db), in_environment("staging")
    fired = work(db, each, 3, steady(0, 2, 40, **staging) + steady(2, 1, 20, SKIPPED, **staging))
    assert events(fired) == [("fired", 1)]
    assert events(work(db, each, 5, steady(3, 2, 40, **staging))) == []
    assert events(work(db, each, 12, steady(5, 7, 140, **staging))) == [("resolved", 1)]


def test_what_is_accepted_in_staging_still_fires_in_production(db, cli):
    work(db, settings(db), 3, sound("prod", 0, 3) + sound("staging", 0, 2) + skipping("staging", 2))
    cli("accept", 1)
    outcome = work(db, settings(db), 4, skipping("prod", 3) + skipping("staging", 3))
    assert (events(outcome), statuses(outcome)) == ([("fired", 2)], [("prod", "drift"), ("staging", "steady")])


@pytest.mark.parametrize(("old", "new"), [(None, "prod"), ("prod", None)])
def test_an_open_alert_follows_an_agent_that_starts_or_stops_naming_it(db, old, new):
    each = settings(db)
    assert events(work(db, each, 3, sound(old, 0, 2) + skipping(old, 2))) == [("fired", 1)]
    outcome = work(db, each, 4, skipping(old, 3, 0.5) + skipping(new, 3.5, 0.5))
    assert (events(outcome), statuses(outcome)) == ([], [(new, "drift")])
    assert visit(Site(db), "/alerts/1").all("a.edge.up")
    prune(db, START + 4 * DAY)
    assert events(work(db, each, 6, skipping(new, 4) + sound(new, 5))) == [("resolved", 1)]


def test_the_configs_filter_applies_and_environments_can_be_taken_together(db):
    spans = sound("prod", 0, 3) + sound("staging", 0, 2) + skipping("staging", 2)
    only = settings(db, where={"deployment.environment.name": "prod"})
    assert statuses(work(db, only, 3, spans)) == [("prod", "steady")]
    merged = work(db, settings(db, by_environment=False), 4, skipping("prod", 3) + skipping("staging", 3))
    assert [(event.name, event.alert.environment) for event in merged.events] == [("fired", None)]


@pytest.fixture
def released(db):
    """Schema 2. Production skipped on the third day, which fired alert 1; `good` is both environments before it."""
    db.write_bytes(gzip.decompress((Path(__file__).parents[1] / "data/stores/drift-2.duckdb.gz").read_bytes()))
    return db


def test_an_older_alert_is_continued_and_resolved_by_its_own_environment_alone(released):
    db, each = released, settings(released)
    busy = steady(3, 1, 4 * RUNS, **in_environment("staging"))
    outcome = work(db, each, 4, skipping("prod", 3) + busy)
    assert (events(outcome), statuses(outcome)[0]) == ([], ("prod", "drift"))
    prune(db, START + 4 * DAY)
    assert events(work(db, each, 5, sound("staging", 4))) == []
    assert events(work(db, each, 6, sound("prod", 5))) == [("resolved", 1)]


def test_an_older_alert_can_be_accepted(released, cli):
    assert cli("accept", 1).returncode == 0
    outcome = work(released, settings(released), 4, skipping("prod", 3) + sound("staging", 3))
    assert (events(outcome), statuses(outcome)[0]) == ([], ("prod", "steady"))


def test_an_older_baseline_serves_every_environment(released, cli):
    done = cli("drift", "--baseline", "good", "--until", "2026-09-04", "--min-runs", 10, "--format", "json")
    found = [(one["environment"], one["status"], one["baseline"]["runs"]) for one in json.loads(done.stdout)["agents"]]
    assert found == [("prod", "drift", 150), ("staging", "steady", 150)]
    assert "saved with no environment" in done.stdout
    assert [row["where"] for row in json.loads(cli("baseline", "list", "--format", "json").stdout)] == [{}, {}]
    pinned = settings(released, "good")
    assert events(work(released, pinned, 4, skipping("prod", 3) + sound("staging", 3))) == []
    assert events(work(released, pinned, 5, steady(4, 1, RUNS, BOOKING, **in_environment("prod")))) == [("resolved", 1)]
