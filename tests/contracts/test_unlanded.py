"""No gate passes while spans that bear on its selection are not in the store."""

import contextlib
import json
from datetime import timedelta

import pytest

import otel_toolcheck as toolcheck
from otel_toolcheck.otlp.records import LogEvent
from otel_toolcheck.pages.site import Site
from otel_toolcheck.store import access, unlanded
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.set_aside import SetAside
from tests.drift.traffic import BOOKING, DAY, HOUR, START, run, steady

SAFE = {"name": "safe", "forbidden": ["wipe"]}


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setenv("TOOLCHECK_WAIT", "0.01s")


def land(db, spans):
    Inbox(db).add(spans)
    access.land(db)


@contextlib.contextmanager
def waiting(db, spans, logs=()):
    """A reader that stays keeps them from landing."""
    with access.reading(db):
        Inbox(db).add(spans, logs)
        yield


@contextlib.contextmanager
def set_aside(db, spans):
    SetAside(db).add(spans[0].trace_id, "it is too large", spans)
    yield


@pytest.mark.parametrize(("stuck", "says"), [(waiting, "2 spans could not be landed"), (set_aside, "toolcheck retry")])
@pytest.mark.slow
def test_every_gate_exits_with_3_and_says_why(db, cli, stuck, says):
    land(db, steady(0, 2, 8))
    contracts, html, junit, markdown = (db.with_name(name) for name in ("c.yaml", "r.html", "j.xml", "m.md"))
    contracts.write_text(json.dumps({"contracts": [SAFE]}))
    gates = [
        ("check", contracts, "--junit", junit, "--markdown", markdown),
        ("report", contracts, "--out", html),
        ("drift", "--min-runs", 2),
        ("watch", "--once"),
    ]
    assert [cli(*gate).returncode for gate in gates] == [0] * 4
    with stuck(db, run(START + 3 * DAY, ["wipe"])):
        for gate in gates:
            done = cli(*gate)
            assert (done.returncode, says in done.stdout + done.stderr) == (3, True), gate
        assert all(says in file.read_text() for file in (html, junit, markdown))
        assert says in json.loads(cli("check", "--format", "json").stdout)["unlanded"]
        report = toolcheck.check(db, SAFE)
        assert (bool(report), report.exit_status, says in str(report)) == (False, 3, True)


@pytest.mark.slow
@pytest.mark.parametrize("stuck", [waiting, set_aside])
def test_only_a_selection_that_includes_them_is_blocked(db, cli, stuck):
    land(db, steady(0, 2, 8) + steady(5, 1, 1) + steady(0, 1, 1, service="bank"))
    with stuck(db, run(START + 3 * DAY, ["wipe"])):
        chosen = [{"service": "bank"}, {"until": START + 3 * DAY}, {"since": START + 4 * DAY}, {"service": "shop"}]
        assert [toolcheck.check(db, SAFE, **each).exit_status for each in chosen] == [0, 0, 0, 3]
        assert cli("drift", "--min-runs", 2, "--until", (START + 2 * DAY).isoformat()).returncode == 0


@pytest.mark.parametrize("late", ["span of another service", "log event"])
def test_a_stored_run_with_records_waiting_is_unknown(db, late):
    spans = run(START, BOOKING)
    land(db, spans + run(START, BOOKING))
    other = run(START + DAY, ["wipe"], service="tools")[1]
    other.trace_id = spans[0].trace_id
    event = LogEvent(other.trace_id, spans[0].span_id, "gen_ai.choice", other.end_ns)
    with waiting(db, *(([], [event]) if late == "log event" else ([other],))):
        report = toolcheck.check(db, SAFE, service="shop", until=START + HOUR)
    assert (report.exit_status, report.contracts[0].passed, report.contracts[0].unknown) == (3, 1, 1)


def test_a_conversation_reaches_past_the_selected_times(db):
    land(db, run(START, BOOKING, conversation="c"))
    until = START + timedelta(minutes=1)
    with waiting(db, run(until + timedelta(minutes=1), ["wipe"], conversation="c")):
        statuses = [toolcheck.check(db, SAFE | {"scope": s}, until=until).exit_status for s in ("run", "conversation")]
    assert statuses == [0, 3]


def test_violations_among_the_rest_are_still_shown(db):
    land(db, run(START, ["wipe"]))
    with set_aside(db, run(START, BOOKING)):
        report = toolcheck.check(db, SAFE)
    assert (report.exit_status, [result.verdict for result in report.results]) == (3, ["fail"])
    assert str(report).endswith("The spans that did land show 1 violation.")


def test_spans_that_arrive_meanwhile_do_not_count(db, monkeypatch):
    def land_then_more_arrive(*arguments, **options):
        access.land(*arguments, **options)
        Inbox(db).add(run(START, ["wipe"]))

    Inbox(db).add(run(START, BOOKING))
    monkeypatch.setattr(unlanded, "land", land_then_more_arrive)
    assert (toolcheck.check(db, SAFE).exit_status, Inbox(db).waiting()) == (0, 2)


@pytest.mark.slow
def test_a_damaged_file_blocks_what_began_before_it_until_it_is_deleted(db, cli):
    land(db, run(START, BOOKING) + run(START + 36_500 * DAY, BOOKING))
    Inbox(db).add_lines("spans", b'{"trace_id": "cut sh', 1)
    assert "1 damaged inbox file" in toolcheck.check(db, SAFE, service="shop").reason
    assert toolcheck.check(db, SAFE, since=START + 36_499 * DAY).ok
    assert "delete the file" in " ".join(cli("doctor").stdout.split())
    Inbox(db).damaged()[0].unlink()
    assert toolcheck.check(db, SAFE).ok


def test_spans_that_cannot_even_get_a_store_are_not_bad_usage(db, cli):
    Inbox(db).add(run(START, ["wipe"]))
    db.mkdir()
    assert [cli(*gate).returncode for gate in (["check"], ["drift"], ["watch", "--once"])] == [3, 3, 3]


@pytest.mark.slow
def test_the_pages_and_doctor_say_what_is_missing(db, cli):
    land(db, run(START, BOOKING))
    site, spans = Site(db), run(START, ["wipe"], service="bank")
    Inbox(db).add(run(START, BOOKING))
    assert "Spans are missing" not in site.get("/", {})[1]
    [file] = Inbox(db).files()
    file.path.rename(file.path.with_name(f"{spans[0].start_ns % 10**18}-{file.path.name.partition('-')[2]}"))
    with set_aside(db, spans):
        for page in ("/", "/runs", "/alerts", "/contracts"):
            assert all(text in site.get(page, {})[1] for text in ("4 spans could not be landed", "1 trace set aside"))
        [trace] = json.loads(cli("doctor", "--format", "json").stdout)["set_aside"]
        assert (trace["trace_id"], trace["services"], trace["records"]) == (spans[0].trace_id, ["bank"], 2)
        assert "with 2 spans: it is too large" in " ".join(cli("doctor").stdout.split())
