"""What `toolcheck forget` leaves in the tables of the watch."""

import zlib

import msgspec
import pytest

from otel_toolcheck.drift.counts import Counts
from tests.drift.traffic import START, spread
from tests.keeping.test_forget import files_with, tables_with
from tests.traces import START_NS, Call, agent_run
from tests.watch.rounds import GOOD, REFUNDS, config, lately, rows, work

QUOTING = "contracts: [{name: quoting, sql: [quoting.sql]}]"
QUERY = "SELECT run_id, args ->> 'method' AS cause FROM tool_calls WHERE (args ->> 'method') <> 'card'"


@pytest.mark.slow
def test_nothing_that_an_erased_run_asked_or_gave_stays_in_what_the_watch_keeps(db, cli, hook):
    secret = "very-private"  # with no digit, so that drift takes it for a choice

    def make(at, number):
        user = secret if number >= 80 and number % 2 else "card"
        start_ns = START_NS + int((at - START).total_seconds()) * 10**9
        call = Call("pay", {"method": user} | ({secret: 1} if number == 81 else {}))
        question = f"I am {secret}" if number % 8 == 1 and user == secret else "pay my bill"
        return agent_run(call, question=question, start_ns=start_ns, resource={"user.id": user})

    db.with_name("quoting.sql").write_text(QUERY)
    keys = {"drift": {"baseline": "2d", "min_runs": 20}, "notify": [{"webhook": hook.url}]}
    outcome = work(db, config(db, QUOTING, **keys), 3, spread(0, 3, 120, make))
    assert {(alert.source, alert.kind) for alert in outcome.open_alerts} >= {("contract", "sql"), ("drift", "value")}
    cli("baseline", "save", "pinned", "--suspect", "user.id")

    def in_baselines():
        blobs = [msgspec.msgpack.decode(blob, type=Counts) for (blob,) in rows(db, "SELECT counts FROM baselines")]
        return {table for counts in blobs for table, part in counts.parts if secret.encode() in zlib.decompress(part)}

    assert {"alerts", "outbox"} < tables_with(db, secret)
    assert in_baselines() == {"drift_profiles", "drift_conditions"}
    cli("forget", "--where", f"user.id={secret}", "--yes")
    assert (tables_with(db, secret), in_baselines(), files_with(db, secret)) == (set(), set(), [])
    assert "the contract quoting failed in" in cli("alerts").stdout
    assert cli("drift", "--baseline", "pinned", "--min-runs", 10).returncode == 0


@pytest.mark.slow
def test_erasing_an_alerts_failing_runs_closes_it_and_is_no_recovery(db, cli):
    settings = config(db, REFUNDS, drift={"enabled": False})
    spans = lately(1, "prod", GOOD, 3) + lately(1, "prod", ["debug_dump"], 4)
    (alert,) = work(db, settings, 1, spans).open_alerts
    cli("forget", *(f"--run={run}" for run in alert.examples), "--yes")
    assert work(db, settings, 1.001).events == []
    ((last,),) = rows(db, "SELECT run_id FROM findings WHERE verdict = 'fail'")
    cli("forget", "--run", last, "--yes")
    (event,) = work(db, settings, 1.002).events
    assert (event.alert.state, event.alert.closed_reason) == ("closed", "its failing runs were erased")
