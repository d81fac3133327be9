"""What a changed config, a waiver, or no config at all does to stored verdicts and alerts."""

import json
import re
import shlex
from datetime import timedelta

import pytest

from otel_toolcheck import times
from otel_toolcheck.alerts import Alert, Tracking, fire
from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.store.access import reading, writing
from otel_toolcheck.store.set_aside import SetAside
from otel_toolcheck.watch import checkpoints, progress
from otel_toolcheck.watch.config import load_config
from tests.drift.traffic import START, steady
from tests.traces import Call
from tests.watch.rounds import GOOD, REFUNDS, config, lately, news, rows, work

OFF = {"enabled": False}
VERDICTS = "SELECT contract, verdict, count(*) FROM verdicts WHERE contract <> 'health' GROUP BY ALL ORDER BY ALL"


def endings(outcome):
    return [(event.name, event.alert.source, event.alert.closed_reason) for event in outcome.events]


def written(db, text):
    db.with_name("watch.yaml").write_text(text)
    return load_config(db.with_name("watch.yaml"))


@pytest.mark.slow
def test_a_watch_with_no_config_leaves_the_contracts_alone(db):
    config(db, REFUNDS)
    settings = written(db, "contracts: contracts.yaml\ndrift: {enabled: false, season: none}\nsettle: 0\n")
    assert news(work(db, settings, 1, lately(1, None, ["issue_refund"]))) == [("fired", None)]
    bare = work(db, None, 2, lately(2, None, GOOD))
    assert (bare.judged, news(bare), bare.looks, rows(db, VERDICTS)) == (1, [], [], [("refunds", "fail", 1)])
    [warning] = bare.warnings
    assert "the contract refunds" in warning
    assert warning.endswith(shlex.join(["toolcheck", "watch", "--config", str(settings.file), "--db", str(db)]))
    assert news(work(db, settings, 2)) == [("resolved", None)]


@pytest.mark.slow
def test_a_watch_with_no_config_goes_by_the_last_ones_settings(db, hook):
    levels = "health: {tool_error: error, loop: ignore}\n"
    settings = config(db, levels, silence=OFF, where={"tier": ["a", 1]}, notify=[{"webhook": hook.url}], keep="365d")

    def runs(day, step, count=1, tier="a", **options):
        return steady(day, 0.9, count, [step], attributes={"tier": tier}, **options)

    broken = Call("pay", error=True)
    assert news(work(db, settings, 1, runs(0, "pay", 48) + runs(0.99, broken))) == [("fired", None)]
    late = runs(1.99, broken, service="bank") + runs(1.99, broken, tier="b", service="other")
    [event] = work(db, None, 2, late).events  # no silence, no recovery, and nothing outside the filter
    assert (event.name, event.alert.service, len(hook.taken)) == ("fired", "bank", 1)
    again = work(db, settings, 2)
    assert (again.judged, again.events, again.warnings) == (0, [], [])
    assert [body["alert"]["service"] for body in hook.taken] == ["shop", "bank"]

    config(db, levels + "waivers: [{contract: health, cause: 'book failed', reason: known}]")
    work(db, settings, 2)
    bare = work(db, None, 3, runs(2.99, Call("book", error=True), service="inn"))
    assert (bare.judged, bare.events, "the health checks" in bare.warnings[0]) == (0, [], True)


@pytest.mark.slow
def test_what_is_taken_out_of_the_config_closes_saying_so(db, hook, cli):
    targets = [{"webhook": hook.url}, {"slack": hook.url}]
    spans = steady(0, 0.8, 48, service="gone") + lately(1, None, ["debug_dump"])
    assert len(work(db, config(db, REFUNDS, drift=OFF, notify=targets), 1, spans).events) == 2
    hook.taken.clear()
    reason = "the contract refunds was taken out of the config"
    assert endings(work(db, config(db, drift=OFF, silence=OFF, notify=targets), 1)) == [
        ("closed", "contract", reason),
        ("closed", "traffic", "silence alerts were switched off in the config"),
    ]
    webhook, slack = hook.taken[:2]
    assert (webhook["event"], webhook["alert"]["state"], webhook["alert"]["closed_reason"]) == (
        "resolved",
        "closed",
        reason,
    )
    assert slack["text"] == f"Alert 1 closed: failures of shop / desk: {reason}"
    listed = cli("alerts", "--all").stdout
    assert (reason in listed, "resolved" in listed + json.dumps(slack), rows(db, VERDICTS)) == (True, False, [])
    assert len(work(db, config(db, REFUNDS, drift=OFF), 1).events) == 2  # and both fire again when they are put back


@pytest.mark.slow
def test_the_filter_chooses_the_runs_and_closes_what_it_leaves_out(db):
    spans = lately(1, "staging", ["debug_dump"]) + lately(1, "production", ["debug_dump"], intent="debug")
    spans += lately(1, "production", GOOD, intent="refund") + steady(0, 0.8, 48, GOOD, agent="gone")
    assert len(work(db, config(db, REFUNDS, drift=OFF), 1, spans).events) == 3
    where = "where: deployment.environment.name=production\ncontracts: contracts.yaml\ndrift: {enabled: false}\n"
    reason = "the config's filter no longer covers its runs"
    assert endings(work(db, written(db, where), 1)) == [("closed", "contract", reason), ("closed", "traffic", reason)]
    assert rows(db, VERDICTS) == [("refunds", "fail", 1), ("refunds", "pass", 1)]
    narrower = written(db, where + "intent: refund\nservice: shop\nagent: desk")
    assert endings(work(db, narrower, 1)) == [("closed", "contract", reason)]
    assert rows(db, VERDICTS) == [("refunds", "pass", 1)]


@pytest.mark.slow
def test_a_run_outside_the_filter_still_changes_its_conversation(db):
    contracts = "contracts: [{name: c, scope: conversation, forbidden: [debug_dump]}]"
    settings = config(db, contracts, drift=OFF, intent="refund")
    work(db, settings, 1, lately(1, None, GOOD, intent="refund", conversation="c"))
    assert news(work(db, settings, 2, lately(2, None, ["debug_dump"], conversation="c"))) == [("fired", None)]
    assert rows(db, VERDICTS) == [("c", "fail", 1)]


@pytest.mark.parametrize(
    "text", ["where: tier", "where: {tier: }", "where: {tier: {a: b}}", "where: 5", "where: [[a]]"]
)
def test_a_mistaken_filter_is_refused_with_its_place(db, text):
    with pytest.raises(ToolcheckError, match=r"watch\.yaml:1:.*where"):
        written(db, text)


@pytest.mark.slow
def test_only_an_edited_contract_is_judged_anew_and_its_alert_does_not_recover(db):
    other = "  - {name: other, required: [issue_refund], severity: %s, description: %s}\n"
    settings = config(db, REFUNDS + other % ("error", "one"), drift=OFF)
    work(db, settings, 1, lately(1, None, ["verify_identity"]))

    def current():
        with reading(db) as connection:
            stored = progress.read(connection).checkpoints
            loaded = checkpoints.fingerprints(connection, load_contracts(settings.contracts))
        return {name for name, fingerprint in loaded.items() if stored[name].fingerprint == fingerprint}

    config(db, REFUNDS + other % ("error", "two"))
    assert current() == {"health", "refunds", "other"}
    config(db, REFUNDS + other % ("warning", "two"))
    assert current() == {"health", "refunds"}
    [(name, _, reason)] = endings(work(db, settings, 1))
    assert (name, reason.startswith("the contract other or a setting changed")) == ("closed", True)
    assert current() == {"health", "refunds", "other"}


@pytest.mark.slow
def test_waived_failures_close_their_alert_and_count_again_when_the_waiver_expires(db, monkeypatch):
    settings = config(db, REFUNDS, drift=OFF)
    assert news(work(db, settings, 1, lately(1, None, ["debug_dump"]) + lately(1, None, GOOD))) == [("fired", None)]
    today = times.now()
    config(
        db, REFUNDS + f"waivers: [{{cause: 'forbidden tool*', reason: a test, until: {today + timedelta(days=1):%F}}}]"
    )
    assert endings(work(db, settings, 1)) == [("closed", "contract", "its failures are waived")]
    outcome = work(db, settings, 2, lately(2, None, ["debug_dump"]))
    assert (outcome.events, outcome.warnings) == ([], [])
    assert rows(db, VERDICTS) == [("refunds", "pass", 1), ("refunds", "waived", 2)]

    monkeypatch.setattr(times, "now", lambda: today + timedelta(days=3))
    outcome = work(db, settings, 4, lately(3, None, ["debug_dump"]))
    # Of the three that now fail, only the one since the last round is news.
    assert [event.alert.message.split(":")[0] for event in outcome.events] == [
        "the contract refunds failed in 1 of 1 run"
    ]
    assert ["contracts.yaml:3:11: the waiver expired after" in warning for warning in outcome.warnings] == [True]
    assert rows(db, VERDICTS) == [("refunds", "fail", 3), ("refunds", "pass", 1)]


@pytest.mark.slow
def test_a_cause_that_a_waived_alert_never_showed_gets_its_own(db):
    settings = config(db, REFUNDS, drift=OFF)
    work(db, settings, 1, lately(1, None, ["debug_dump"]))
    work(db, settings, 2, lately(2, None, ["issue_refund"]))
    config(db, REFUNDS + "waivers: [{cause: 'forbidden tool*', reason: a test}]")
    closed, fired = work(db, settings, 3).events
    assert (closed.name, fired.name, fired.alert.kind) == ("closed", "fired", "order")


@pytest.mark.slow
def test_advised_commands_work_as_they_stand(db, cli):
    other = db.parent / "the other's" / "store.duckdb"
    other.parent.mkdir()
    work(other, config(db, REFUNDS, drift=OFF), 1, lately(1, None, ["debug_dump"]))
    SetAside(other).add(f"{1:032x}", "it is too large")

    def follow(pattern, text):
        return cli(*shlex.split(re.search(pattern, text)[1]))

    listed = follow("`toolcheck (alerts.*)`", cli("accept", 9, "--db", other).stderr)
    assert follow("if intended +toolcheck (.*)", listed.stdout).stdout.startswith("Alert 1 accepted")
    watched = cli("watch", "--once", "--db", other)
    assert "it is too large" in follow("`toolcheck (doctor.*?)`", watched.stderr).stdout
    assert f"`{shlex.join(['toolcheck', 'retry', '--db', str(other)])}`" in watched.stdout
    assert not db.exists()


@pytest.mark.slow
def test_drift_and_pull_alerts_close_with_what_they_watched(db):
    kept, left_out = (lately(1, None, GOOD, intent=intent) for intent in ("refund", "debug"))
    work(db, config(db), 1, kept + left_out)
    when = dict.fromkeys(
        ("window_start", "window_end", "baseline_start", "baseline_end", "opened_at", "last_seen"), START
    )
    with writing(db) as connection:
        for source, spans in (("drift", kept), ("drift", left_out), ("pull", [])):
            own = {"source": source, "examples": [span.trace_id for span in spans[:1]], "tracking": Tracking(0, 1)}
            fire(connection, Alert(service="shop", agent="desk", kind="share", message="", **own, **when), [])
    outcome = work(db, config(db, intent="refund"), 1)
    assert [(event.alert.id, event.alert.closed_reason) for event in outcome.events] == [
        (2, "the config's filter no longer covers its runs"),
        (3, "the sources were taken out of the config"),
    ]
    outcome = work(db, config(db, intent="refund", drift=OFF), 1)
    assert endings(outcome) == [("closed", "drift", "drift was switched off in the config")]


@pytest.mark.slow
def test_a_filter_that_keeps_no_stored_run_is_warned_of(db):
    mistyped, right = (config(db, where={"deployment.environment.name": name}) for name in ("prod", "production"))
    (warning,) = work(db, mistyped, 1, lately(1, "production", GOOD)).warnings
    assert "keeps none of the store's runs" in warning
    assert work(db, right, 1.01).warnings == []
