import json
import signal
import subprocess
import sys
import threading
import time
from datetime import timedelta

import pytest

from otel_toolcheck import alerts, times
from otel_toolcheck.alerts import Alert, Tracking
from otel_toolcheck.store.access import writing
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.watch import delivery
from tests.drift.traffic import HOUR, SKIPPED, START, run
from tests.watch.rounds import QUOTED, config, rows, work

HOSTILE = "<!channel> <https://example.invalid|click> *bold* & \x1b[2J\u202e"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(delivery, "_PAUSES_SECONDS", (0, 0))


def fire(db, settings, message="it changed", *, resolve=False):
    when = dict.fromkeys(
        ("window_start", "window_end", "baseline_start", "baseline_end", "opened_at", "last_seen"), START
    )
    alert = Alert(
        source="drift", service="shop", agent="desk", kind="share", message=message, tracking=Tracking(0, 1), **when
    )
    with writing(db) as connection:
        alerts.fire(connection, alert, [target.label for target in settings.notify])
        if resolve:
            alerts.close(connection, alert, "resolved", START, START)


def deliver(db, settings, after=timedelta(0)):
    return delivery.deliver(db, settings, START + after, threading.Event())


def test_a_webhook_gets_the_alert_once_with_its_link_and_headers(db, hook):
    target = {"webhook": hook.url, "headers": {"Authorization": "Bearer t"}}
    settings = config(db, notify=[target], base_url="https://toolcheck.example/")
    fire(db, settings, HOSTILE)
    hook.statuses = [503, 500]
    assert (deliver(db, settings), deliver(db, settings, HOUR)) == (0, 0)
    [body] = hook.taken
    assert (body["version"], body["event"], body["alert"]["message"]) == (1, "fired", HOSTILE)
    assert (body["alert"]["url"], hook.tries[-1][1]["Authorization"]) == (
        "https://toolcheck.example/alerts/1",
        "Bearer t",
    )


def test_nothing_is_lost_or_reordered_while_the_target_is_down(db, hook, caplog):
    settings = config(db, notify=[{"webhook": hook.url}])
    fire(db, settings, resolve=True)
    hook.status = 503
    assert (deliver(db, settings), len(hook.tries)) == (2, 3)
    hook.status = 200
    assert (deliver(db, settings, timedelta(seconds=5)), hook.taken) == (2, [])
    assert deliver(db, settings, HOUR) == 0
    assert [(body["event"], body["alert"]["state"]) for body in hook.taken] == [
        ("fired", "open"),
        ("resolved", "resolved"),
    ]
    assert "HTTP 503" in caplog.text
    assert "secret-path" not in caplog.text + str(rows(db, "FROM outbox"))


def test_a_refused_message_holds_up_no_other_and_a_redirect_is_no_delivery(db, hook):
    settings = config(db, notify=[{"webhook": hook.url}])
    for _ in range(3):
        fire(db, settings)
    hook.statuses, hook.reply_headers = [400, 302], {"Location": hook.url}
    assert (deliver(db, settings), [body["alert"]["id"] for body in hook.taken]) == (2, [3])


def test_retry_after_is_honoured(db, hook):
    settings = config(db, notify=[{"slack": hook.url}])
    fire(db, settings)
    hook.statuses, hook.reply_headers = [429], {"Retry-After": "120"}
    assert [deliver(db, settings, timedelta(seconds=seconds)) for seconds in (0, 100, 120)] == [1, 1, 0]
    assert len(hook.tries) == 2


def test_span_text_cannot_ping_or_link_in_slack(db, hook):
    settings = config(db, notify=[{"slack": hook.url}])
    fire(db, settings, HOSTILE + "<" * 5000)
    deliver(db, settings)
    [body] = hook.taken
    [block] = body["blocks"]
    assert (body["mrkdwn"], block["text"]["type"]) == (False, "plain_text")
    assert r"&lt;!channel&gt; &lt;https://example.invalid|click&gt; *bold* &amp; \x1b[2J\u202e" in block["text"]["text"]
    assert "<" not in json.dumps(body)
    assert len(block["text"]["text"]) <= 3000


@pytest.mark.slow
def test_a_running_watch_alerts_on_spans_that_arrive_and_stops_when_told(db, hook):
    config(db, QUOTED)
    file = db.parent / "watch.yaml"
    file.write_text(f"contracts: [contracts.yaml]\nevery: 1s\nsettle: 0s\nnotify: [{{webhook: '{hook.url}'}}]\n")
    command = [sys.executable, "-m", "otel_toolcheck", "watch", "--config", file, "--db", db]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().startswith("Watching")
            Inbox(db).add(run(times.now() - timedelta(minutes=1), SKIPPED))
            deadline = time.monotonic() + 60
            while not hook.taken and time.monotonic() < deadline:
                time.sleep(0.1)
        finally:
            process.send_signal(signal.SIGTERM)
        out, _ = process.communicate(timeout=60)
    assert (process.returncode, [body["event"] for body in hook.taken]) == (0, ["fired"])
    assert "Alert 1 fired: failures of shop / desk" in out


@pytest.mark.slow
def test_what_slack_refuses_for_good_is_shown_and_holds_up_nothing(db, hook, cli, caplog):
    settings = config(db, notify=[{"slack": hook.url}])
    fire(db, settings, resolve=True)
    fire(db, settings)
    hook.statuses, hook.error_text = [410, 200, 410], b"channel_is_archived\n"
    outcome = work(db, settings, 1)
    assert (outcome.exit_status, outcome.undelivered, [each.alert_id for each in outcome.refused]) == (3, 0, [1, 2])
    assert (work(db, settings, 2).refused, len(hook.tries)) == ([], 3)
    said = "will not be tried again: HTTP 410: channel_is_archived"
    assert (said in caplog.text, said in cli("alerts").stdout) == (True, True)
    [listed] = json.loads(cli("alerts", "--format", "json").stdout)
    assert [each["error"] for each in listed["undelivered"]] == ["HTTP 410: channel_is_archived"]


@pytest.mark.parametrize(
    ("kind", "status", "text", "error"),
    [
        ("slack", 500, b"rollup_error", "HTTP 500: rollup_error"),
        ("slack", 403, b"no /secret-path\n\x1b[2J\xff", "HTTP 403: no /[masked] \\x1b[2J\ufffd"),
        ("slack", 400, b"x" * 100_000, f"HTTP 400: {'x' * 199}…"),
        ("webhook", 404, b"no_service", "HTTP 404"),
    ],
    ids=["busy", "proxy", "long", "not slack"],
)
@pytest.mark.slow
def test_any_other_refusal_is_tried_again_and_its_text_is_harmless(db, hook, kind, status, text, error):
    settings = config(db, notify=[{kind: hook.url}])
    fire(db, settings)
    hook.status, hook.error_text = status, text
    assert (deliver(db, settings), rows(db, "SELECT last_error FROM outbox")) == (1, [(error,)])
    hook.status = 200
    assert (deliver(db, settings, HOUR), len(hook.taken)) == (0, 1)


@pytest.mark.slow
def test_forget_removes_a_run_that_a_refusal_quotes(db, hook, cli):
    spans, settings = run(START - HOUR / 2, SKIPPED), config(db, QUOTED, notify=[{"slack": hook.url}])
    hook.status, hook.error_text = 400, f"bad text: {spans[0].trace_id}".encode()
    work(db, settings, 0, spans)
    assert spans[0].trace_id in str(rows(db, "SELECT last_error FROM outbox"))
    assert cli("forget", "--run", spans[0].trace_id, "--yes").returncode == 0
    assert spans[0].trace_id not in str([rows(db, f"FROM {table}") for table in ("outbox", "alerts", "settings")])
