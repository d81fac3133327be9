"""Driving the watch through made-up days."""

from datetime import timedelta

from otel_toolcheck.store.access import reading
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.watch.config import Config
from otel_toolcheck.watch.loop import tick
from tests.drift.traffic import DAY, START, steady

QUOTED = "contracts:\n  - {name: quoted, order: [{tool: book_room, after: get_quote}]}\n"
REFUNDS = """contracts:
  - {name: refunds, forbidden: [debug_dump], order: [{tool: issue_refund, after: verify_identity}]}
"""
GOOD = ["verify_identity", "issue_refund"]


def config(db, contracts=None, **keys):
    if contracts:
        (db.parent / "contracts.yaml").write_text(contracts)
        keys["contracts"] = [db.parent / "contracts.yaml"]
    return Config.model_validate(keys)


def work(db, settings, day, spans=()):
    """Add the spans, then do a round ten minutes after `day`. Nothing but the store is kept between rounds."""
    if spans:
        Inbox(db).add(spans)
    outcome = tick(db, settings, START + day * DAY + timedelta(minutes=10))
    assert outcome.problems == []
    return outcome


def events(outcome):
    return [(event.name, event.alert.id) for event in outcome.events]


def news(outcome):
    return [(event.name, event.alert.environment) for event in outcome.events]


def lately(day, environment, path, runs=1, **options):
    """Runs in the half hour before `day`."""
    return steady(day - 0.02, 0.02, runs, path, attributes={"deployment.environment.name": environment}, **options)


def rows(db, sql):
    with reading(db) as connection:
        return connection.execute(sql).fetchall()
