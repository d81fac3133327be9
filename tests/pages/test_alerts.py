"""From an alert to its cause, on stored verdicts."""

import shutil
import time

import pytest

from otel_toolcheck import times
from otel_toolcheck.pages.site import Site
from otel_toolcheck.store.prune import prune
from otel_toolcheck.watch.config import Config
from otel_toolcheck.watch.loop import tick
from tests.pages.support import HOSTILE, MINUTE, SHORT_HOSTILE, land, text, visit
from tests.traces import Call, agent_run


@pytest.fixture(scope="module")
def site(watched):
    return Site(watched)


def test_the_overview_counts_each_run_once_and_marks_the_releases(site):
    page = visit(site, "/")
    totals = {text(row.find("dt")): text(row.find("dd")).split()[0] for row in page.all(".totals")[0]}
    assert (totals["runs"], totals["fail"], totals["unknown"]) == ("1,750", "20", "0")
    assert int(totals["pass"].replace(",", "")) + int(totals["warning"]) == 1730
    assert [text(item).split()[1:5] for item in page.all("ul.changes")[0]] == [
        ["release", "1.3.2", "→", "1.4.0"],
        ["release", "1.4.0", "→", "1.5.0"],
    ]
    assert "1 open alert" in page.text
    assert "as the watch stored them" in page.texts(".notice")[0]


def test_three_clicks_lead_from_the_alert_to_a_run_that_shows_it(site):
    alert = visit(site, "/alerts/1")
    assert alert.texts(".cause") == ["service.version 1.4.0 → 1.5.0"]
    # The mix of questions makes other steps rise, even one that the alert says fell. Its own graph marks none of them.
    assert [text(edge.find("text")) for edge in alert.all("a.edge.up")] == ["▲ 0% → 8%"]
    paths = alert.follow(next(link for link in alert.all("a.button") if text(link) == "Paths"))
    # The mix of tasks swings too, so another step has also risen.
    (edge,) = (up for up in paths.all("a.edge.up") if text(up.find("title")).startswith("list_rooms → book_room"))
    assert text(edge.find("text")) == "▲ 0% → 8%"
    runs = paths.follow(edge)
    assert "20 runs" in runs.text
    assert set(runs.texts(".path")) == {"list_rooms book_room"}
    run = runs.follow(runs.all("a.id")[0])
    assert "expected get_quote with the same room and hours before book_room" in run.text
    assert "from the scheduled check" in run.text


def test_the_alert_shows_the_steps_that_fell_and_compares_two_runs(site):
    alert = visit(site, "/alerts/1")
    assert {text(edge.find("title")).split(":")[0] for edge in alert.all("a.edge.down")} == {"list_rooms → get_quote"}
    (differing,) = alert.follow("Compare two runs").all("tr.differs")
    assert text(differing).startswith("✕ only in A first difference get_quote")


def test_a_column_of_a_chart_leads_to_the_runs_that_it_counts(site):
    page = visit(site, "/")
    column = next(link for link in page.all("a", page.all(".chart")[0]) if "fail" in text(link))
    counts = text(column).partition(": ")[2].split(", ")
    assert f"{sum(int(count.split()[0]) for count in counts)} runs" in page.follow(column).texts("h2")


def test_a_contract_without_its_file_still_shows_its_causes(site):
    page = visit(site, "/contract?name=quote-before-booking")
    assert [(row[0], row[3]) for row in page.rows()] == [("✕ fail", "20")]
    assert "--contracts FILE" in page.text
    assert len(page.follow("expected get_quote").run_ids()) == 20


def test_paging_shows_every_run_once_though_more_arrive(watched, db):
    shutil.copy(watched, db)
    page = visit(Site(db), "/runs?tool=cancel_booking&last=all")
    total, seen = int(page.texts("h2")[0].split()[0]), page.run_ids()
    land(db, agent_run("cancel_booking", start_ns=time.time_ns() - MINUTE))
    while "Older" in page.text:
        page = page.follow("Older")
        seen += page.run_ids()
    assert len(seen) == len(set(seen)) == total > 100


def test_an_alert_outlives_its_runs(watched, db):
    shutil.copy(watched, db)
    prune(db, times.now())
    page = visit(Site(db), "/alerts/1")
    assert page.status == 200
    assert "Its example runs have been pruned" in page.text


def test_a_contracts_alert_lists_its_causes_as_text(db):
    start = time.time_ns() - 10 * MINUTE
    land(db, agent_run("look", start_ns=start), agent_run(HOSTILE, agent=HOSTILE, start_ns=start + MINUTE))
    contracts = db.with_name("contracts.yaml")
    contracts.write_text("contracts: [{name: a/../b, allowed: [look]}]")
    tick(db, Config.model_validate({"contracts": [contracts], "settle": "0"}))
    listed = visit(Site(db, [contracts]), "/alerts")
    alert = listed.follow("the contract a/../b failed in 1 of 1 run")
    assert "Causes in the window" in alert.text
    assert "<img src=x" in alert.text
    assert "Contract a/../b" in alert.follow(alert.all("a.button")[0]).text
    listed.assert_inert()
    alert.assert_inert()


def test_a_policy_is_shown_as_written_and_its_values_as_text(db):
    land(db, agent_run(Call("pay", {"to": SHORT_HOSTILE}), start_ns=time.time_ns() - MINUTE))
    contracts = db.with_name("contracts.yaml")
    rules = "provenance: [{tool: pay, arg: to, from: user}], limits: [{tool: pay, if: not failed, max: 0}]"
    contracts.write_text(f"contracts: [{{name: c, {rules}}}]")
    page = visit(Site(db, [contracts]), "/contract?name=c")
    assert "if: not failed" in page.text
    assert "from: [user]" in page.text
    assert "did not come from the user" in page.text
    page.assert_inert()
