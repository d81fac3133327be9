"""The inbox's cap and the disk's reserve, what becomes of dropped spans, and landings that keep failing."""

import shutil
import time

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_toolcheck as toolcheck
from otel_toolcheck.capture import delivery
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.store import lander, losses, quota
from otel_toolcheck.store.access import land, reading
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.set_aside import SetAside

MB = 2**20
DROPPED = "spans of its trace were dropped before they could be stored"


@pytest.fixture(autouse=True)
def _measure_every_time(monkeypatch):
    monkeypatch.setattr(quota, "_PAUSE_FACTOR", 0)


def big(size=50_000):
    return Span("a" * 32, "b" * 16, attributes={"text": "x" * size})


def used(db):
    return sum(path.stat().st_size for path in Inbox(db).folder.rglob("*") if path.is_file())


def fill(db):
    """Leaves an inbox with a cap of 1 MB no room for spans. Returns the file that does it."""
    filler = Inbox(db).damaged_folder / "filler"
    filler.parent.mkdir(parents=True)
    filler.write_bytes(bytes(MB - MB // 16))
    return filler


def foreign_run(provider, *tools):
    tracer = provider.get_tracer("other")
    with tracer.start_as_current_span("invoke_agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
        for name in tools:
            tracer.start_span(name, attributes={"gen_ai.tool.name": name}).end()


def ended_spans(*tools):
    provider, kept = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(kept))
    foreign_run(provider, *tools)
    return kept.get_finished_spans()


def runs(db):
    with reading(db) as connection:
        return connection.execute("SELECT executed, incomplete_reason FROM runs ORDER BY start_time").fetchall()


def test_several_writers_keep_to_one_cap(db, monkeypatch):
    monkeypatch.setattr(quota, "_PAUSE_FACTOR", 1e9)  # only their own writes make them look
    writers = [quota.CappedInbox(db, quota.quota(2)) for _ in range(4)]
    with pytest.raises(quota.InboxFullError, match="cap of 2 MB"):  # noqa: PT012
        for writer in writers * 100:
            writer.add([big(20_000)])
    assert 1.8 * MB < used(db) <= 2 * MB


def test_what_is_set_aside_counts(db):
    inbox = quota.CappedInbox(db, quota.quota(1))
    SetAside(db).add("a" * 32, "too large", [big(MB)])
    with pytest.raises(quota.InboxFullError):
        inbox.add([big(1)])
    SetAside(db).remove("a" * 32)
    inbox.add([big(2 * MB)])  # an empty inbox takes any batch
    assert Inbox(db).waiting() == 1


@pytest.mark.parametrize(
    ("total", "free", "min_free_mb", "written"),
    [
        (10_000, 256, None, 0),
        (10_000, 258, None, 1),
        (100, 12, None, 1),
        (100, 10, None, 0),
        (100, 50, 60, 0),
        (0, 0, 1, 1),
    ],
)
def test_the_disk_keeps_its_reserve(db, monkeypatch, total, free, min_free_mb, written):
    usage = shutil.disk_usage(db.parent)._replace(total=total * MB, free=free * MB)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    result = toolcheck.DuckDBSpanExporter(db, land=False, min_free_mb=min_free_mb).export(ended_spans())
    assert (result is SpanExportResult.SUCCESS) == written
    assert sum(b"invoke_agent" in file.path.read_bytes() for file in Inbox(db).files()) == written


@pytest.mark.parametrize("value", ["lots", "-1", "nan", "inf", "0"])
def test_a_bad_cap_is_refused(db, monkeypatch, value):
    monkeypatch.setenv("TOOLCHECK_MAX_INBOX_MB", value)
    with pytest.raises(toolcheck.ToolcheckError, match="TOOLCHECK_MAX_INBOX_MB"):
        toolcheck.instrument(db)


def test_a_run_that_the_exporter_dropped_a_span_of_is_incomplete(db, caplog):
    exporter = toolcheck.DuckDBSpanExporter(db, land=False, max_inbox_mb=1)
    wipe, *rest = ended_spans("wipe", "read")
    filler = fill(db)
    assert exporter.export([wipe]) is SpanExportResult.FAILURE
    assert used(db) <= MB
    filler.unlink()
    assert exporter.export([*rest, *ended_spans("read")]) is SpanExportResult.SUCCESS
    assert not exporter.force_flush()
    exporter.shutdown()
    assert runs(db) == [(["read"], DROPPED), (["read"], None)]
    assert "cap of 1 MB" in caplog.text
    assert "1 span never reached" in caplog.text


def test_a_loss_too_old_to_remember_still_spoils_the_runs_that_were_open(db, monkeypatch):
    monkeypatch.setattr(losses, "MAX_NOTES", 1)
    exporter = toolcheck.DuckDBSpanExporter(db, land=False, max_inbox_mb=1)
    wipe, *rest = ended_spans("wipe", "read")
    filler = fill(db)
    filler.write_bytes(bytes(MB))  # no room for notes either
    exporter.export([wipe, *ended_spans()])
    filler.unlink()
    exporter.export([*rest, *ended_spans("read")])
    assert runs(db) == [(["read"], DROPPED), (["read"], None)]


def test_a_run_that_capture_dropped_a_copied_span_of_is_incomplete(db, monkeypatch, caplog):
    provider = TracerProvider()
    toolcheck.instrument(db, land=False, tracer_provider=provider)
    with toolcheck.run("desk"):
        with monkeypatch.context() as patch:
            patch.setattr(delivery, "MAX_QUEUE_BYTES", 0)
            provider.get_tracer("other").start_span("wipe", attributes={"gen_ai.tool.name": "wipe"}).end()
        toolcheck.tool(lambda: None, name="read")()
    assert not toolcheck.flush()
    toolcheck.uninstrument()
    assert runs(db) == [(["read"], DROPPED)]
    assert "1 span did not reach" in caplog.text


@pytest.mark.parametrize("room_returns", [True, False])
def test_capture_holds_spans_in_memory_while_the_inbox_is_full(db, caplog, room_returns):
    toolcheck.instrument(db, land=False, max_inbox_mb=1)
    with toolcheck.run("desk"):
        toolcheck.tool(lambda: None, name="read")()
        assert toolcheck.flush()
        filler = fill(db)
    assert not toolcheck.flush()
    if room_returns:
        filler.unlink()
    toolcheck.uninstrument()
    assert used(db) <= MB
    assert runs(db) == [(["read"], None if room_returns else DROPPED)]
    assert "cap of 1 MB" in caplog.text
    assert ("1 span did not reach" in caplog.text) != room_returns


def test_a_service_that_starts_on_a_full_inbox_lands_it(db):
    Inbox(db).add([big(MB)])
    toolcheck.instrument(db, max_inbox_mb=1)
    with toolcheck.run("desk"):
        pass
    toolcheck.uninstrument()
    assert runs(db) == [(None, None)]


@pytest.mark.parametrize("ending", ["print('Out of Memory')", "import os; os._exit(9)"])
def test_failing_landings_are_tried_ever_more_rarely(db, tmp_path, monkeypatch, caplog, ending):
    starts, now = tmp_path / "starts", [time.time()]
    monkeypatch.setattr(lander.process, "_CHILD", f"open({str(starts)!r}, 'a').write('x'); {ending}")
    monkeypatch.setattr(lander.time, "time", lambda: now[0])
    workers = [lander.Lander(db), lander.Lander(db)]
    Inbox(db).add([big(1)])

    def starts_after(seconds):
        now[0] += seconds
        for worker in workers:
            worker.spans_added()
            worker.land(30)
        return len(starts.read_text())

    assert [starts_after(seconds) for seconds in (0, 19, 2, 39, 2, 79, 2)] == [1, 1, 2, 2, 3, 3, 4]
    assert [starts_after(lander.MAX_PAUSE_SECONDS + 1) for _ in range(5)] == [5, 6, 7, 8, 9]
    assert len(caplog.records) == 1
    land(db)  # a reader mends it
    Inbox(db).add([big(1)])
    assert starts_after(0) == 10
