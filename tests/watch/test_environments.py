"""Alerts keep environments apart, cover only the causes that they showed, and go on from a store of schema 2."""

import json
import tarfile
from datetime import timedelta
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry

from otel_toolcheck import alerts, times
from otel_toolcheck.store.access import reading, writing
from otel_toolcheck.watch.metrics import WatchCollector
from tests.drift.traffic import DAY, START, run, steady
from tests.watch.rounds import GOOD, REFUNDS, config, lately, news, rows, work

NO_DRIFT = {"enabled": False}
DUMP, UNVERIFIED = "forbidden tool debug_dump was called", "expected verify_identity before issue_refund, got none"


def accept(db, number):
    with writing(db) as connection:
        alerts.accept(connection, number, START)


def test_accepting_staging_hides_nothing_else(db):
    settings = config(db, REFUNDS, drift=NO_DRIFT)
    first = work(db, settings, 1, lately(1, "staging", ["debug_dump"], 3) + lately(1, "production", GOOD, 5))
    assert (news(first), first.events[0].alert.message) == (
        [("fired", "staging")],
        f"the contract refunds failed in 3 of 3 runs: {DUMP}",
    )
    accept(db, 1)
    again = lately(2, "staging", ["debug_dump"], 3) + lately(2, "staging", ["debug_dump", "issue_refund"])
    outcome = work(db, settings, 2, again + lately(2, "production", ["issue_refund"]) + lately(2, None, ["debug_dump"]))
    assert [(event.alert.environment, event.alert.message, event.alert.evidence) for event in outcome.events] == [
        ("production", f"the contract refunds failed in 1 of 1 run: {UNVERIFIED}", []),
        ("staging", f"the contract refunds failed in 1 of 4 runs: {UNVERIFIED}", []),
        (None, f"the contract refunds failed in 1 of 1 run: {DUMP}", []),
    ]
    with reading(db) as connection:
        [accepted] = alerts.accepted(alerts.read_alerts(connection))
    asked = [("staging", DUMP), ("staging", UNVERIFIED), ("production", DUMP)]
    assert [accepted.accepts("shop", "desk", where, "refunds", cause) for where, cause in asked] == [True, False, False]


@pytest.mark.slow
def test_staging_neither_dilutes_nor_holds_open_nor_resolves_production(db, hook):
    targets = [{"webhook": hook.url}, {"slack": hook.url}]
    settings = config(db, REFUNDS, drift=NO_DRIFT, failures={"tolerate": 0.3}, notify=targets, silence=NO_DRIFT)
    spans = lately(1, "production", ["issue_refund"]) + lately(1, "staging", GOOD, 20)
    assert news(work(db, settings, 1, spans)) == [("fired", "production")]
    assert hook.taken[0]["alert"]["environment"] == "production"
    assert hook.taken[1]["text"].startswith("Alert 1 fired: failures of shop / desk (production)")
    assert news(work(db, settings, 2, lately(2, "staging", GOOD, 5))) == []
    spans = lately(3, "production", GOOD) + lately(3, "staging", ["issue_refund"], 5)
    assert news(work(db, settings, 3, spans)) == [("resolved", "production"), ("fired", "staging")]

    registry, labels = CollectorRegistry(), {"service": "shop", "agent": "desk", "contract": "refunds"}
    registry.register(WatchCollector(db))
    assert registry.get_sample_value("toolcheck_verdicts", labels | {"verdict": "fail"}) == 6
    assert registry.get_sample_value("toolcheck_alerts_open", labels | {"source": "contract"}) == 1
    labels |= {"source": "contract", "environment": "production"}
    assert registry.get_sample_value("toolcheck_environment_alerts_open", labels) == 0


@pytest.mark.slow
def test_environments_can_be_pooled_and_parted_again(db):
    pooled, apart = (config(db, REFUNDS, drift=NO_DRIFT, by_environment=each) for each in (False, True))

    def both(day, production, staging):
        return lately(day, "production", production) + lately(day, "staging", staging)

    bad = ["issue_refund"]
    assert news(work(db, pooled, 1, both(1, bad, bad))) == [("fired", None)]
    assert news(work(db, apart, 2, both(2, GOOD, bad))) == []
    assert news(work(db, apart, 3, both(3, bad, bad))) == [("fired", "production")]
    assert news(work(db, pooled, 4, both(4, GOOD, GOOD))) == [("resolved", None), ("resolved", "production")]


@pytest.mark.slow
def test_causes_that_an_alert_never_showed_alert_once_it_is_accepted(db):
    tools = [f"tool_{number}" for number in range(7)]
    settings = config(db, f"contracts: [{{name: safe, forbidden: {[*tools, 'later']}}}]", drift=NO_DRIFT)

    def shown(outcome):
        return [text for event in outcome.events for text in (event.alert.message, *event.alert.evidence)]

    assert len(shown(work(db, settings, 1, lately(1, "production", tools)))) == 5
    assert news(work(db, settings, 2, lately(2, "production", ["later"]))) == []
    assert news(work(db, settings, 3, lately(3, "production", ["tool_6"]))) == []
    accept(db, 1)
    second = shown(work(db, settings, 4))
    assert [text.split("forbidden tool ")[1].split()[0] for text in second] == ["tool_1", "tool_0", "later"]
    accept(db, 2)
    assert news(work(db, settings, 5, lately(5, "production", ["later", *tools]))) == []


@pytest.mark.slow
def test_a_late_span_that_adds_a_cause_to_an_accepted_failure_alerts(db):
    settings = config(db, "contracts: [{name: safe, forbidden: [debug_dump, drop_table]}]", drift=NO_DRIFT)
    *early, late = lately(1, None, ["debug_dump", "drop_table"])
    work(db, settings, 1, early)
    accept(db, 1)
    assert news(work(db, settings, 2)) == []
    [event] = work(db, settings, 3, [late]).events
    assert event.alert.message.endswith("forbidden tool drop_table was called")


@pytest.mark.slow
def test_a_run_dated_in_the_future_alerts_once_and_holds_nothing_open(db):
    settings = config(db, REFUNDS, drift=NO_DRIFT)
    today = (times.now() - START) / DAY
    spans = (
        lately(1, None, ["issue_refund"]) + lately(today + 50, None, ["issue_refund"]) + lately(today + 60, None, GOOD)
    )
    assert news(work(db, settings, 1, spans)) == [("fired", None)]
    assert news(work(db, settings, today)) == []
    assert rows(db, "SELECT count(*) FROM verdicts WHERE contract = 'refunds'") == [(3,)]
    assert news(work(db, settings, today + 0.1, lately(today + 0.1, None, GOOD))) == [("resolved", None)]
    outcome = work(db, settings, today + 0.2, lately(today + 900, None, ["debug_dump"]))
    assert [event.alert.message for event in outcome.events] == [
        f"the contract refunds failed in 1 of 1 run dated in the future: {DUMP}"
    ]
    assert news(work(db, settings, today + 0.3, lately(today + 0.3, None, GOOD))) == [("resolved", None)]
    assert news(work(db, settings, today + 0.4)) == []


def traffic(first_day, days, environment, runs=48):
    return steady(first_day, days, runs, ["a"], attributes={"deployment.environment.name": environment})


@pytest.mark.slow
def test_neither_staging_nor_a_time_in_the_future_hides_a_silence(db):
    settings = config(db, drift=NO_DRIFT)
    production = {"deployment.environment.name": "production"}
    endless, ahead = (run(START + day * DAY, ["a"], attributes=production) for day in (0.5, 900))
    endless[0].end_ns += 900 * 86400 * 10**9
    spans = traffic(0, 1, "production") + traffic(0, 1.2, "staging", 60) + endless + ahead
    assert news(work(db, settings, 1.1, spans)) == [("fired", "production")]
    assert news(work(db, settings, 1.2)) == []
    assert news(work(db, settings, 1.21, lately(1.21, "production", ["a"]))) == [("resolved", "production")]


@pytest.mark.slow
def test_an_agent_that_begins_to_name_its_environment_is_not_silent(db):
    assert (
        news(work(db, config(db, drift=NO_DRIFT), 1.2, traffic(0, 1, None) + traffic(1, 0.2, "production", 10))) == []
    )


@pytest.mark.slow
def test_a_silence_alert_with_no_environment_lasts_until_each_is_back(db):
    apart = config(db, drift=NO_DRIFT)
    spans = traffic(0, 1, "production") + traffic(0, 1, "staging") + traffic(0, 1, "laptop", 2)
    assert news(work(db, config(db, drift=NO_DRIFT, by_environment=False), 1.1, spans)) == [("fired", None)]
    assert news(work(db, apart, 1.2)) == []
    assert news(work(db, apart, 1.3, lately(1.3, "staging", ["a"]))) == []
    assert news(work(db, apart, 1.31, lately(1.31, "production", ["a"]))) == [("resolved", None)]


@pytest.mark.slow
def test_alerts_of_schema_2_go_on(db, cli):
    """Alert 1 is open on bank's refunds in production. Alert 2, on shop's debug_dump in staging, was accepted."""
    with tarfile.open(Path(__file__).parent.parent / "data" / "stores" / "alerts-2.tar.gz") as archive:
        archive.extractall(db.parent, filter="data")
    stored = rows(db, "FROM verdicts ORDER BY ALL")
    bare = cli("watch", "--once", "--format", "json")
    assert (json.loads(bare.stdout)["events"], "the contract refunds" in bare.stderr) == ([], True)
    assert rows(db, "FROM verdicts ORDER BY ALL") == stored

    settings = config(db, REFUNDS, drift=NO_DRIFT)
    assert news(work(db, settings, 1 + timedelta(minutes=2) / DAY)) == []
    staging = lately(2, "staging", GOOD, 5, service="bank") + lately(2, "staging", ["debug_dump"], 3)
    assert news(work(db, settings, 2, staging)) == []
    spans = lately(3, "production", ["debug_dump"]) + lately(3, "staging", ["issue_refund"])
    spans += lately(3, "production", ["issue_refund"], service="bank")
    assert news(work(db, settings, 3, spans)) == [("fired", "production"), ("fired", "staging")]
    [event] = work(db, settings, 4, lately(4, "production", GOOD, service="bank")).events
    assert (event.name, event.alert.id) == ("resolved", 1)
