"""`/readyz` and the metrics tell whether spans reach the store."""

import re

import pytest
import yaml

from otel_toolcheck.server import backlog as backlog_module
from otel_toolcheck.server.backlog import Backlog
from otel_toolcheck.store.access import land
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.set_aside import SetAside
from tests.server.support import Receiver, runs, until
from tests.watch.test_config import SCHEDULE


@pytest.mark.slow
def test_not_ready_while_landing_fails_though_spans_are_still_taken(db):
    with Receiver(db) as receiver:
        away = db.rename(db.with_name("away"))
        db.mkdir()
        assert receiver.send(runs(1)).status == 200
        until(lambda: receiver.get("/readyz").status == 503, receiver.log)
        assert receiver.get("/readyz").body.startswith(b"landing fails")
        assert (receiver.send(runs(1)).status, receiver.metric("toolcheck_ready")) == (200, 0)
        db.rmdir()
        away.rename(db)
        until(lambda: receiver.get("/readyz").status == 200, receiver.log)

        SetAside(db).add("a" * 32, "it is too large")
        until(lambda: receiver.metric("toolcheck_set_aside_traces") == 1)
        assert receiver.get("/readyz").status == 200
        rules = yaml.safe_load((SCHEDULE / "prometheus-rules.yaml").read_text())["groups"][1]["rules"]
        real = set(re.findall(r"(?m)^toolcheck_\w+", receiver.get("/metrics").body.decode()))
        assert set() < {name for rule in rules for name in re.findall(r"toolcheck_\w+", rule["expr"])} <= real


def test_landing_is_stuck_while_the_oldest_file_stays(db, monkeypatch):
    backlog = Backlog(Inbox(db), SetAside(db), 1 << 30)
    Inbox(db).add(runs(1))
    backlog.measure()
    assert backlog.why_stuck() is None
    monkeypatch.setattr(backlog_module, "_STUCK_AFTER_SECONDS", -1)
    assert backlog.why_stuck().startswith("landing has been stuck for")
    land(db)
    backlog.measure()
    assert backlog.why_stuck() is None
