"""Alerts on spans that do not land, on SQL that does not finish and on agents that go silent."""

from datetime import timedelta

import pytest

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.pages.site import Site
from otel_toolcheck.store import access, unlanded
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.set_aside import SetAside
from otel_toolcheck.watch.loop import tick
from tests.contracts.test_time_limit import ENDLESS
from tests.drift.traffic import BOOKING, DAY, HOUR, SKIPPED, START, run, steady
from tests.watch.rounds import QUOTED, config, rows, work

NO_DRIFT = {"enabled": False}


def news(outcome):
    return [(event.name, event.alert.source, event.alert.service) for event in outcome.events]


def lately(day, path=BOOKING, **options):
    return run(START + day * DAY - timedelta(minutes=10), path, **options)


@pytest.mark.slow
def test_a_backlog_alerts_and_neither_stores_its_verdicts_nor_resolves(db, monkeypatch):
    def refuse(*_, **__):
        raise ToolcheckError("Out of Memory")

    settings, cut = config(db, QUOTED, drift=NO_DRIFT), lately(2)
    assert news(work(db, settings, 1, lately(1, SKIPPED))) == [("fired", "contract", "shop")]
    Inbox(db).add(cut + lately(2) + lately(2, SKIPPED, service="bank"))
    access.land(db)
    verdict = f"SELECT verdict FROM verdicts WHERE contract = 'quoted' AND run_id = '{cut[0].trace_id}'"
    with monkeypatch.context() as patch:
        patch.setattr(unlanded, "land", refuse)
        outcome = work(db, settings, 2, cut[-1:])  # sent twice, so that landing it will not touch the run
        assert (news(outcome), outcome.exit_status) == ([("fired", "landing", None), ("fired", "contract", "bank")], 3)
        assert outcome.events[0].alert.message == "landing is stuck: 1 span could not be landed (Out of Memory)"
        assert news(work(db, settings, 2)) == []
    assert rows(db, verdict) == []
    assert news(work(db, settings, 2)) == [("resolved", "landing", None), ("resolved", "contract", "shop")]
    assert rows(db, verdict) == [("pass",)]


@pytest.mark.parametrize("hold", [access.reading, access.writing])
@pytest.mark.slow
def test_the_alert_gets_out_when_the_store_cannot_be_written(db, hook, monkeypatch, hold):
    monkeypatch.setenv("TOOLCHECK_WAIT", "0.01s")
    settings = config(db, drift=NO_DRIFT, notify=[{"webhook": hook.url}], base_url="https://checks.example")
    work(db, settings, 1, lately(1))
    with hold(db):
        Inbox(db).add(lately(1))
        hook.statuses = [400]
        assert [tick(db, settings).exit_status for _ in range(3)] == [3, 3, 3]
    assert [work(db, settings, 1).exit_status for _ in range(2)] == [0, 0]
    told = [(body["version"], body["event"], body["alert"]["id"], body["alert"]["kind"]) for body in hook.taken]
    assert told == [(1, "fired", 0, "stuck"), (1, "resolved", 0, "stuck")]
    assert hook.taken[0]["alert"]["url"] == "https://checks.example/alerts/"


@pytest.mark.slow
def test_a_trace_set_aside_alerts_until_it_is_gone(db, hook, cli):
    settings = config(db, QUOTED, drift=NO_DRIFT, notify=[{"webhook": hook.url}, {"slack": hook.url}])
    work(db, settings, 1, lately(1, SKIPPED) + lately(1, SKIPPED, service="bank"))
    spans = lately(2)
    SetAside(db).add(spans[0].trace_id, "it is too large", spans)
    outcome = work(db, settings, 2, lately(2) + lately(2, service="bank"))
    assert (news(outcome), outcome.exit_status) == ([("fired", "landing", "shop"), ("resolved", "contract", "bank")], 3)
    assert any("spans of shop are missing" in body.get("text", "") for body in hook.taken)
    status, page = Site(db).get("/alerts/3", {})
    assert (status, f"{spans[0].trace_id}: it is too large" in page) == (200, True)
    SetAside(db).remove(spans[0].trace_id)
    outcome = work(db, settings, 2)
    assert (news(outcome), outcome.exit_status) == (
        [("resolved", "landing", "shop"), ("resolved", "contract", "shop")],
        0,
    )


@pytest.mark.slow
def test_once_accepted_only_a_further_trace_is_news(db, cli):
    settings = config(db, drift=NO_DRIFT)
    Inbox(db).add(lately(1))
    for number in (1, 2):
        SetAside(db).add(f"{number:032x}", "it is too large")
        assert news(tick(db, settings)) == [("fired", "landing", None)]
        assert cli("accept", number).returncode == 0
        assert news(tick(db, settings)) == []


@pytest.mark.slow
def test_endless_sql_stops_no_other_alert_and_is_tried_again_later(db, cli):
    db.with_name("own.sql").write_text(ENDLESS[0])
    settings = config(db, QUOTED + "  - {name: slow, sql: [own.sql]}\n", drift=NO_DRIFT)
    cli("settings", "sql_timeout=0.2s")
    outcome = work(db, settings, 1, lately(1, SKIPPED))
    assert (news(outcome), outcome.exit_status) == ([("fired", "contract", "shop"), ("fired", "query", None)], 3)
    assert outcome.not_judged[0].startswith("the contract slow is unknown: own: the query did not finish")
    assert rows(db, "SELECT verdict FROM verdicts WHERE contract = 'slow'") == [("unknown",)]
    soon, later = work(db, settings, 1.001), work(db, settings, 1.02)
    assert [(each.judged, each.exit_status, news(each)) for each in (soon, later)] == [(0, 3, []), (1, 3, [])]
    db.with_name("own.sql").write_text("SELECT run_id FROM runs WHERE false")
    assert news(work(db, settings, 1.021)) == [("resolved", "query", None)]
    assert rows(db, "SELECT verdict FROM verdicts WHERE contract = 'slow'") == [("pass",)]


def test_sql_that_fails_on_real_rows_stops_no_other_alert(db, cli):
    db.with_name("own.sql").write_text("SELECT run_id FROM tool_calls WHERE name::INTEGER > 0")
    settings = config(db, QUOTED + "  - {name: broken, sql: [own.sql]}\n", drift=NO_DRIFT)
    outcome = work(db, settings, 1, lately(1, SKIPPED))
    assert (news(outcome), outcome.exit_status) == ([("fired", "contract", "shop"), ("fired", "query", None)], 3)
    assert outcome.not_judged[0].startswith("the contract broken is unknown: own: the query failed: Conversion Error")
    db.with_name("alone.yaml").write_text("contracts: [{name: broken, sql: [own.sql]}]")
    done = cli("check", db.with_name("alone.yaml"), "--max-unknown", 1)
    assert (done.returncode, "broken is unknown: own: the query failed" in done.stdout) == (3, True)


@pytest.mark.slow
def test_a_steady_agent_that_goes_silent_alerts_until_it_is_back(db):
    settings = config(db, drift=NO_DRIFT)
    others = (
        steady(0, 1, 5, service="rare") + steady(0.9, 0.001, 30, service="burst") + steady(-9, 1, 30, service="old")
    )
    assert news(work(db, settings, 1, steady(0, 1, 48) + others)) == []
    outcome = work(db, settings, 1.1)
    assert (news(outcome), outcome.exit_status) == ([("fired", "traffic", "shop")], 1)
    assert outcome.events[0].alert.message == "no run since 2026-09-01 23:30 UTC, after 48 runs in the week before"
    assert news(work(db, settings, 40)) == []
    assert news(work(db, settings, 41, lately(41))) == [("resolved", "traffic", "shop")]


def test_a_usual_night_is_no_silence_but_a_missing_morning_is(db):
    settings = config(db, drift=NO_DRIFT, silence={"min_runs": 3})
    days = [span for day in range(8) for hour in range(9, 17) for span in run(START + day * DAY + hour * HOUR, ["a"])]
    assert news(work(db, settings, 8 + 8 / 24, days)) == []
    assert news(work(db, settings, 8 + 12 / 24)) == [("fired", "traffic", "shop")]


def test_an_agent_whose_spans_did_not_land_is_not_called_silent(db):
    spans = lately(1.1)
    SetAside(db).add(spans[0].trace_id, "it is too large", spans)
    assert news(work(db, config(db, drift=NO_DRIFT), 1.1, steady(0, 1, 48))) == [("fired", "landing", "shop")]
