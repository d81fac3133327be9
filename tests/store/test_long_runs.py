"""Long runs land in bounded memory, and a trace that cannot land stops no other."""

import base64
import json
import random

import msgspec
import pytest

from benchmarks.long_runs import lines
from otel_toolcheck.dialects import Reader
from otel_toolcheck.otlp.records import LogEvent
from otel_toolcheck.store import landing, model, schema
from otel_toolcheck.store.access import in_memory, land, reading, writing
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.limits import Limits
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.store.set_aside import SetAside
from tests.traces import agent_run


def lower_limits(monkeypatch):
    monkeypatch.setattr(Limits, "of", lambda _: Limits(record_bytes=3_000_000, trace_bytes=1_000_000))


def rows(db, sql):
    with reading(db) as connection:
        return connection.execute(sql).fetchall()


def tool_span(spans):
    return next(span for span in spans if "gen_ai.tool.name" in span.attributes)


def with_large_span(name="a"):
    spans = agent_run(name)
    tool_span(spans).attributes["note"] = "x " * 2_500_000
    return spans


def with_large_results():
    spans = agent_run("a")
    call = tool_span(spans)
    call.attributes["gen_ai.tool.call.result"] = "x " * 5_000
    return [*(msgspec.structs.replace(call, span_id=f"f{number:015x}") for number in range(1, 120)), *spans]


@pytest.mark.slow
def test_each_span_is_read_once_however_its_trace_arrives(db, monkeypatch):
    read, real = [], Reader.read_all
    monkeypatch.setattr(Reader, "read_all", lambda self, spans: read.extend(spans) or real(self, spans))
    spans = agent_run("a", "b")
    for part in (spans[:2], spans[2:4], spans[4:]):
        Inbox(db).add(part)
        land(db)
    assert read == spans
    assert rows(db, "SELECT executed, complete FROM runs") == [(["a", "b"], True)]


def test_large_records_are_padded_and_the_padding_never_shows(db, cli, tmp_path):
    spans = agent_run("a")
    spans[0].attributes["note"] = "é" * 50_000
    log = LogEvent(spans[0].trace_id, spans[0].span_id, "gen_ai.user.message", 5, {"content": "y" * 50_000})
    Inbox(db).add(spans, [log, log])
    counts = "SELECT (SELECT count(*) FROM {0}spans), (SELECT count(*) FROM {0}log_events)"
    assert rows(db, counts.format("")) == [(4, 1)]
    assert rows(db, counts.format("padded_")) == [(4 + 24, 1 + 12)]
    assert rows(db, "SELECT max(length(attributes ->> 'note')) FROM spans") == [(50_000,)]
    assert "4 spans and 1 log event" in cli("export", "--out", tmp_path / "out").stdout
    assert "5 were already there" in cli("export", "--out", tmp_path / "out").stdout


def test_large_spans_of_runs_that_take_turns_are_stored_by_trace(db):
    first, second = sorted([agent_run("a"), agent_run("b")], key=lambda spans: spans[0].trace_id)
    for span in first + second:
        span.attributes["note"] = span.span_id * 10_000
    Inbox(db).add([span for pair in zip(second, first, strict=True) for span in pair])
    stored = rows(db, "SELECT span_id, attributes ->> 'note' FROM spans")
    assert stored == [(span.span_id, span.attributes["note"]) for span in first + second]


def test_the_limits_follow_the_memory_limit(monkeypatch):
    with in_memory() as connection:
        assert Limits.of(connection) == (100_000_000, 200_000_000)
    monkeypatch.setenv("TOOLCHECK_MEMORY", "15GB")
    with in_memory() as connection:
        assert Limits.of(connection).record_bytes > 1_000_000_000


def test_an_image_in_a_result_is_cut_from_the_call_and_kept_in_the_span():
    spans, image = agent_run("screenshot"), base64.b64encode(random.Random(1).randbytes(750_000)).decode()
    result = json.dumps({"ok": True, "png": image, "log": "word " * 10_000})
    tool_span(spans).attributes |= {"gen_ai.tool.call.result": result, "gen_ai.tool.call.arguments": result}
    with in_memory(spans) as connection:
        ((kept, state),) = connection.execute("SELECT result, args_state FROM tool_calls").fetchall()
        assert json.loads(kept) == {"ok": True, "png": image[:128] + "…[cut]", "log": "word " * 10_000}
        assert state == "partial"
        assert scalar(connection, "SELECT max(attributes ->> 'gen_ai.tool.call.result') FROM spans") == result


@pytest.mark.parametrize(
    ("make", "reason"),
    [(with_large_span, "one of its spans or log events takes 5.0 MB"), (with_large_results, "its calls, arguments")],
)
@pytest.mark.slow
def test_a_trace_past_a_limit_is_set_aside_whole_until_there_is_room(db, cli, monkeypatch, make, reason):
    large, other = make(), agent_run("b")
    with monkeypatch.context() as patch:
        lower_limits(patch)
        Inbox(db).add(large[:-1] + other)
        assert land(db) == landing.Landed(spans=4, set_aside=len(large) - 1)
        Inbox(db).add(large[-1:])
        assert land(db) == landing.Landed(set_aside=1)
        (aside,) = SetAside(db).traces()
        assert (aside.trace_id, aside.services) == (large[0].trace_id, ("shop",))
        assert reason in aside.reason
        assert (cli("check").returncode, cli("retry").returncode) == (3, 3)
    assert cli("retry", "f" * 32).returncode == 2
    assert cli("retry", large[0].trace_id[:12]).stdout == "Landed 1 of 1 trace.\n"
    assert SetAside(db).traces() == []
    assert rows(db, "SELECT (SELECT count(*) FROM spans), count(*) FROM runs WHERE complete") == [(len(large) + 4, 2)]


@pytest.mark.slow
def test_a_stored_run_is_incomplete_while_a_part_of_its_trace_is_set_aside(db, cli, monkeypatch):
    spans = with_large_span()
    late = tool_span(spans)
    Inbox(db).add([span for span in spans if span is not late])
    assert rows(db, "SELECT complete FROM runs") == [(True,)]
    with monkeypatch.context() as patch:
        lower_limits(patch)
        Inbox(db).add([late])
        assert rows(db, "SELECT complete FROM runs") == [(False,)]
        cli("rebuild")
        assert rows(db, "SELECT complete FROM runs") == [(False,)]
    cli("retry")
    assert rows(db, "SELECT complete, executed FROM runs") == [(True, ["a"])]


@pytest.fixture
def poisoned(monkeypatch):
    """While this holds True, deriving a trace that calls the tool "poison" fails."""
    switch, real = [True], model.derive

    def derive(connection, *given):
        found = "SELECT count(*) FROM span_facts SEMI JOIN arrivals USING (trace_id) WHERE name = 'poison'"
        if switch[0] and scalar(connection, found):
            connection.execute("SELECT error('secret argument')")
        real(connection, *given)

    monkeypatch.setattr(model, "derive", derive)
    return switch


@pytest.mark.slow
def test_a_batch_that_fails_is_split(db, cli, poisoned):
    poison = agent_run("poison")
    Inbox(db).add(agent_run("a") + poison + agent_run("b"))
    assert land(db) == landing.Landed(spans=8, set_aside=4)
    (aside,) = SetAside(db).traces()
    assert aside.trace_id == poison[0].trace_id
    assert "secret" not in aside.reason
    poisoned[0] = False
    assert cli("retry").returncode == 0
    assert rows(db, "SELECT count(*) FROM runs WHERE complete") == [(3,)]


@pytest.mark.slow
def test_a_rebuild_sets_aside_only_the_trace_that_fails(db, cli, poisoned):
    poisoned[0] = False
    Inbox(db).add(agent_run("poison") + agent_run("b"))
    land(db)
    poisoned[0] = True
    assert cli("rebuild").stdout == "rebuilt 1 run\n"
    assert [trace.services for trace in SetAside(db).traces()] == [("shop",)]
    poisoned[0] = False
    cli("retry")
    assert rows(db, "SELECT count(*) FROM runs WHERE complete") == [(2,)]


@pytest.mark.slow
def test_a_rebuild_that_is_cut_short_is_done_by_the_next_user(db, monkeypatch):
    Inbox(db).add(agent_run("a"))
    land(db)
    with monkeypatch.context() as patch, writing(db) as connection:
        patch.setattr(model, "derive", lambda *_: exit())
        with pytest.raises(SystemExit):
            schema.rebuild(connection, db)
    assert rows(db, "SELECT executed FROM runs") == [(["a"],)]


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["genai", "openinference"])
def test_a_run_much_larger_than_the_memory_limit_lands_rebuilds_and_exports(db, cli, tmp_path, monkeypatch, dialect):
    monkeypatch.setenv("TOOLCHECK_MEMORY", "400MB")
    with (tmp_path / "run.jsonl").open("w") as file:
        file.writelines(lines(dialect, 1, 450))
    assert cli("import", tmp_path / "run.jsonl").returncode == 0
    assert cli("rebuild").returncode == 0
    assert rows(db, "SELECT complete, len(executed), executed[-1] FROM runs") == [(True, 449, "submit")]
    assert "Exported 900 spans" in cli("export", "--out", tmp_path / "out").stdout


@pytest.mark.slow
def test_spans_just_under_the_limit_land_rebuild_and_export(db, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLCHECK_MEMORY", "400MB")
    spans, rng = agent_run("a"), random.Random(2)
    for span in spans:
        span.attributes["image"] = base64.b64encode(rng.randbytes(19_000_000)).decode()
    Inbox(db).add(spans)
    assert land(db).set_aside == 0
    assert cli("rebuild").stdout == "rebuilt 1 run\n"
    assert "Exported 4 spans" in cli("export", "--out", tmp_path / "out").stdout
