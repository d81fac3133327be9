"""Stored verdicts beside the loaded contracts, runs that wait for the watch, and alerts of one environment."""

import shutil
import time
from urllib.parse import unquote

import pytest

from otel_toolcheck import alerts, times
from otel_toolcheck.pages import verdicts
from otel_toolcheck.pages.site import Site
from otel_toolcheck.store import settings
from otel_toolcheck.store.access import writing
from otel_toolcheck.store.selection import ENVIRONMENT
from tests.pages.support import MINUTE, land, visit, watch
from tests.traces import agent_run

pytestmark = pytest.mark.slow

SAFE = "contracts: [{name: safe, forbidden: [wipe]}]"


def ago(minutes, tool, environment="prod", **options):
    start = time.time_ns() - minutes * MINUTE
    return agent_run(tool, start_ns=start, resource={ENVIRONMENT: environment}, **options)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """Alert 1 is production's and 2 is staging's. One more failure has not settled."""
    folder = tmp_path_factory.mktemp("stored")
    db, contracts = folder / "traces.duckdb", folder / "contracts.yaml"
    land(db, ago(20, "look"), ago(19, "wipe"), *(ago(n, "wipe", "staging") for n in (18, 17)), ago(0, "wipe"))
    contracts.write_text(SAFE)
    watch(db, contracts)
    return db, contracts


@pytest.fixture
def contracts(watched, db):
    shutil.copy(watched[0], db)
    return shutil.copy(watched[1], db.with_name("contracts.yaml"))


def test_a_failure_that_waits_for_settle_is_counted_and_said_to_wait(watched):
    site = Site(watched[0], [watched[1]])
    overview = visit(site, "/")
    assert overview.texts(".totals") == ["runs 5 pass 1 20% fail 4 80% unknown 0"]
    waiting = overview.follow("1 failing run")
    assert [row[0] for row in waiting.rows()] == ["✕ fail waiting"]


def test_every_page_says_that_it_waits(watched):
    site = Site(watched[0], [watched[1]])
    for address in ("/contracts", "/contract?name=safe", "/runs", "/runs?verdict=fail", "/alerts", "/alerts/1"):
        assert "1 failing run is waiting" in visit(site, address).text, address
    assert "waiting" not in visit(site, "/contract?name=health").text
    latest = visit(site, "/runs").run_ids()[0]
    assert "safe waiting" in visit(site, f"/runs/{latest}").text


def test_with_no_contracts_a_run_that_the_watch_has_not_judged_does_not_pass(watched):
    page = visit(Site(watched[0]), "/")
    assert page.texts(".totals") == ["runs 5 pass at least 1 25% fail at least 3 75% unknown at least 0 not judged 1"]
    assert "was not given safe , so the verdicts are as the watch stored them" in page.text
    assert [row[0] for row in page.follow(page.all("a", page.all(".unjudged")[0])[0]).rows()] == ["– not judged"]  # noqa: RUF001


def test_verdicts_that_a_release_stored_without_their_contracts_never_hide_the_loaded_ones(db, contracts):
    with writing(db) as connection:
        settings.put(connection, "watch_progress_1", '{"settled": "2600-01-01T00:00:00"}')
    assert "fail 3" in visit(Site(db), "/").texts(".totals")[0]
    contracts.write_text(SAFE.replace("wipe", "look"))
    assert "fail 1" in visit(Site(db, [contracts]), "/").texts(".totals")[0]


def test_a_page_judges_nothing_that_is_stored_and_holds(db, contracts, monkeypatch):
    watch(db, contracts, settle="0")
    monkeypatch.delattr(verdicts, "judge")
    for address in ("/", "/runs", "/alerts/1"):
        assert not visit(Site(db, [contracts]), address).all(".notice")


def test_an_alert_keeps_to_its_environment(watched):
    site = Site(watched[0], [watched[1]])
    listed = visit(site, f"/alerts?where={ENVIRONMENT}=staging")
    assert listed.texts(".environment") == ["staging"]
    page = listed.follow("the contract safe failed")
    assert page.texts(".totals") == ["runs 2 pass 0 fail 2 100% unknown 0"]
    filtered = [unquote(link.get("href")) for link in page.all("a") if "since=" in link.get("href")]
    assert len(filtered) > 4
    assert all(f"where={ENVIRONMENT}=staging" in address for address in filtered)


def test_an_accepted_cause_is_marked_only_where_it_was_accepted(db, contracts):
    site = Site(db, [contracts])
    staging = next(number for number in (1, 2) if visit(site, f"/alerts/{number}").texts(".environment") == ["staging"])
    with writing(db) as connection:
        alerts.accept(connection, staging, times.now())
    marks = {name: visit(site, f"/?where={ENVIRONMENT}={name}").texts(".accepted") for name in ("staging", "prod")}
    assert marks == {"staging": ["accepted"], "prod": []}
    assert visit(site, "/contract?name=safe").texts(".accepted") == ["accepted in 2 runs"]
    listed = visit(site, "/runs?verdict=fail")
    assert ["accepted" in " ".join(row) for row in listed.rows()] == [False, True, True, False]
    assert listed.follow(listed.all("a.id")[1]).texts(".accepted") == ["accepted"]


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("contracts: [{name: other}]", "config"),
        (SAFE + "\nwaivers: [{contract: safe, cause: '*', reason: a drill}]", "waived"),
    ],
)
def test_an_alert_that_closed_without_a_recovery_says_why(db, contracts, written, said):
    contracts.write_text(written)
    watch(db, contracts)
    site = Site(db, [contracts])
    listed = visit(site, "/alerts")
    assert listed.texts(".badge") == ["– closed"] * 2  # noqa: RUF001
    assert said in listed.texts("li")[0]
    assert said in visit(site, "/alerts/1").texts(".notice")[0]


def test_a_query_without_end_holds_up_one_page_and_not_the_next(db, contracts):
    with writing(db) as connection:
        settings.put(connection, "sql_timeout", "1s")
    contracts.with_name("slow.sql").write_text(
        "SELECT run_id FROM runs WHERE (SELECT sum(hash(n)) FROM range(1000000000000) AS each(n)) = 0"
    )
    contracts.write_text("contracts: [{name: slow, sql: [slow.sql]}]")
    site = Site(db, [contracts])
    assert "sql_timeout" in visit(site, "/").text
    stopped = dict(verdicts._too_slow)
    assert "sql_timeout" in visit(site, "/").text
    assert verdicts._too_slow == stopped != {}
