"""Pulling, against stand-ins. test_real.py has the real servers."""

import json
import os
import subprocess
import sys
import threading
from datetime import timedelta

import pytest

from otel_toolcheck import names, times
from otel_toolcheck.pages.site import Site
from otel_toolcheck.sources.backends import backend_of, client, jaeger, langfuse
from otel_toolcheck.sources.backends.base import Options
from otel_toolcheck.store import pulling
from otel_toolcheck.store.access import reading
from tests.backends.stand_ins import KEYS, TOKEN, Langfuse, serving
from tests.otlp.samples import request, written_span
from tests.pages.support import visit
from tests.traces import MS, START_NS, Call, agent_run

MINUTE = 60_000 * MS
START = times.from_ns(START_NS)


def minutes_ago(minutes):
    return (times.to_ns(times.now()) - minutes * MINUTE) // MS * MS


def rows(db, sql):
    with reading(db) as connection:
        return connection.execute(sql).fetchall()


def stored(db):
    return [span_id for (span_id,) in rows(db, "SELECT span_id FROM spans ORDER BY span_id")]


def ids(*runs):
    return sorted(span.span_id for spans in runs for span in spans)


@pytest.fixture
def backend(monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(client, "_PAUSES_SECONDS", (0.001,))
    with serving(stand_in := Langfuse(page=3)) as stand_in.url:
        yield stand_in


@pytest.fixture
def pull(cli, backend):
    return lambda *more: cli("pull", "langfuse", backend.url, *more)


@pytest.mark.slow
def test_a_pull_goes_on_from_its_place_and_finds_late_spans(pull, backend, db):
    old = agent_run(Call("find", {"q": "x" * 300}), start_ns=minutes_ago(600), offered=["find" * 60, "find"])
    root, *children = recent = agent_run("pay", start_ns=minutes_ago(10))
    backend.add(old + children)
    assert pull().stdout.endswith(": 7 new, 0 already known.\n")
    backend.add([root])
    backend.queries.clear()
    assert pull().stdout.endswith(": 1 new, 3 already known.\n")
    assert times.parse_time(backend.queries[0]["fromStartTime"], "") > times.now() - timedelta(minutes=31)
    assert pull().stdout.endswith(": 0 new, 4 already known.\n")
    assert stored(db) == ids(old, recent)
    assert rows(db, "SELECT executed, complete FROM runs ORDER BY start_time") == [(["find"], True), (["pay"], True)]
    assert rows(db, f"FROM spans WHERE contains(attributes, '{names.CUT}')") == []
    assert not [secret for secret in (TOKEN, *KEYS.values()) if secret.encode() in db.read_bytes()]
    page = visit(Site(db, [], None), f"runs/{root.trace_id}")
    assert f"{backend.url}/project/p1/traces/{root.trace_id}" in [link.get("href") for link in page.all("a")]


def test_a_value_that_cannot_be_had_in_full_is_marked_as_cut(backend, monkeypatch):
    monkeypatch.setattr(langfuse, "_EXPANDED_LENGTH", 0)
    backend.add(agent_run(Call("a", attributes={"note": "x" * 300})))
    pages = backend_of(Options("langfuse", backend.url)).pages(START, times.now())
    notes = [span.attributes["note"] for page in pages for span in page.spans if "note" in span.attributes]
    assert notes == ["x" * 200 + names.CUT]


@pytest.mark.slow
def test_a_window_that_fails_is_read_again_and_its_runs_are_not_judged_meanwhile(pull, backend, db):
    early = agent_run("a", start_ns=START_NS)
    astride = agent_run("a", "b", start_ns=START_NS + 60 * MINUTE - 35 * MS)
    backend.add(early + astride)
    backend.interfere = lambda query: query["fromStartTime"] >= "2026-09-01T01" and (503, b"down")
    failed = pull("--since", "2026-09-01")
    assert failed.returncode == 3
    assert "could not read on from 2026-09-01T01:00:00Z: HTTP 503: down" in failed.stderr
    assert rows(db, "SELECT complete FROM runs ORDER BY start_time") == [(True,), (False,)]
    backend.interfere = lambda query: None
    assert pull("--overlap", "0").returncode == 0
    assert stored(db) == ids(early, astride)


@pytest.mark.slow
def test_until_takes_whole_runs_and_a_later_since_leaves_no_gap(pull, backend, db):
    runs = [agent_run("a", start_ns=START_NS + hours * 60 * MINUTE) for hours in (0, 2, 4)]
    backend.add(span for spans in runs for span in spans)
    pull("--since", "2026-09-01", "--until", "2026-09-01T00:00:00.025")
    assert stored(db) == ids(runs[0])
    assert "to leave no gap" in pull("--since", "2026-09-01T03:00").stderr
    assert stored(db) == ids(runs[0], runs[2])
    pull()
    assert stored(db) == ids(*runs)


def test_a_record_that_cannot_be_read_holds_the_place(pull, backend, db):
    backend.add(agent_run("a", start_ns=minutes_ago(600)))
    backend.observations[0]["endTime"] = "noon"
    for _ in range(2):
        failed = pull()
        assert failed.returncode == 3
        assert "the time 'noon'" in failed.stderr
    assert len(stored(db)) == 3


@pytest.mark.slow
def test_an_open_observation_waits_for_its_end(pull, backend, db):
    root, *children = agent_run("a", start_ns=minutes_ago(5))
    backend.add([root, *children])
    end, backend.observations[-1]["endTime"] = backend.observations[-1]["endTime"], None
    pull()
    assert stored(db) == ids(children)
    backend.observations[-1]["endTime"] = end
    pull()
    assert rows(db, "SELECT complete FROM runs") == [(True,)]


def test_rate_limits_and_large_replies(pull, backend, db):
    backend.add(spans := agent_run("a", start_ns=minutes_ago(5)))
    answers = iter([(429, b"slow down", {"Retry-After": "0.05"}), (422, b"payload too large")])
    backend.interfere = lambda query: next(answers, None)
    assert pull("--since", "1h").stderr == "Trying again in 0.05 s: HTTP 429: slow down\n"
    assert [query["limit"] for query in backend.queries[:3]] == ["1000", "1000", "250"]
    assert stored(db) == ids(spans)


def test_a_long_pull_shows_progress_without_a_terminal(pull, backend, monkeypatch):
    monkeypatch.setattr("otel_toolcheck.cli.commands.pull._LINE_SECONDS", 0)
    backend.add(agent_run("a"))
    said = pull("--since", "2026-09-01", "--until", "2026-09-01T01:00").stderr
    assert said.endswith("Pulling: 4 spans, up to 2026-09-01 01:00\n")


@pytest.mark.slow
def test_a_crowded_window_is_split(backend, db, monkeypatch):
    monkeypatch.setattr(pulling, "_WINDOW_SPANS", 2)
    runs = [agent_run("a", start_ns=START_NS + minutes * MINUTE) for minutes in (1, 20, 40)]
    backend.add(span for spans in runs for span in spans)
    wanted = pulling.Range(START, START + timedelta(hours=1))
    assert pulling.pull(db, backend_of(Options("langfuse", backend.url)), wanted).error is None
    assert "2026-09-01T00:07:30Z" in [query["toStartTime"] for query in backend.queries]
    assert stored(db) == ids(*runs)


def test_credentials_stay_out_of_messages_and_redirects(pull, backend, monkeypatch):
    reached = []
    with serving(lambda *asked: reached.append(asked) or (200, {})) as other:
        backend.interfere = lambda query: (302, b"", {"Location": f"{other}/login?token=t"})
        redirected = pull()
    assert (redirected.returncode, reached) == (3, [])
    assert f"HTTP 302 to {other}/login: a redirect is not followed" in redirected.stderr
    backend.interfere = lambda query: None
    assert "those of another project" in pull("--project", "other").stderr
    assert pull("--project", "shop", "--since", "1h").returncode == 0
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", "wrong")
    assert 'credentials: Basic ***"}; check LANGFUSE_PUBLIC_KEY' in pull().stderr


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("tempo http://127.0.0.1:1", "'tempo' is no backend"),
        ("jaeger 127.0.0.1:1", "must look like https://host"),
        ("clickhouse http://me:hunter2@127.0.0.1:1", "credentials go in CLICKHOUSE_USER"),
        ("jaeger http://127.0.0.1:1 --project a", "jaeger has no project"),
        ("clickhouse http://127.0.0.1:1 --table a;b", "not a table's name"),
        ("langfuse http://127.0.0.1:1", "needs LANGFUSE_PUBLIC_KEY"),
        ("jaeger http://127.0.0.1:1 --since 1h --until 2h", "is not before"),
    ],
)
def test_wrong_arguments(cli, db, monkeypatch, arguments, problem):
    monkeypatch.delenv("LANGFUSE_SECRET_KEY", raising=False)
    result = cli("pull", *arguments.split())
    assert (result.returncode, db.exists()) == (2, False)
    assert problem in result.stderr
    assert "hunter2" not in result.stderr


@pytest.mark.parametrize("name", ["langfuse", "phoenix", "jaeger", "clickhouse"])
@pytest.mark.parametrize(
    "answer",
    [
        (200, b"<html>Sign in</html>"),
        (200, {"exception": "out of memory"}),
        (404, b"no"),
        (200, b"", {"Content-Length": 9}),
    ],
)
def test_a_wrong_reply_is_never_an_empty_window(backend, name, answer):
    with serving(lambda *_: answer) as url, pytest.raises(client.PullError):
        list(backend_of(Options(name, url, service="shop")).pages(START, START + timedelta(hours=1)))


def test_a_full_reply_of_jaegers_is_asked_for_in_halves(monkeypatch):
    monkeypatch.setattr(jaeger, "_TRACES", 2)
    starts = {f"{number:032x}": START + timedelta(minutes=min(number, 3)) for number in range(1, 7)}

    def answer(path, query, headers):
        low, high = (times.parse_time(query[f"query.start_time_{side}"], "") for side in ("min", "max"))
        found = [written_span(traceId=trace) for trace, time in starts.items() if low <= time <= high]
        limited = found[: int(query["query.num_traces"])]
        return (200, {"result": request(*limited)}) if found else (404, {"error": {"message": "No traces found"}})

    with serving(answer) as url:
        pages = backend_of(Options("jaeger", url, service="shop")).pages(START, START + timedelta(hours=1))
        assert {span.trace_id for page in pages for span in page.spans} == set(starts)


@pytest.mark.parametrize("ending", ['{"error": {"message": "storage is down"}}', '{"result": {"resourceSp'])
def test_nothing_lands_of_a_reply_of_jaegers_that_breaks_off(cli, db, ending):
    body = json.dumps({"result": request(written_span())}) + "\n" + ending
    with serving(lambda *_: (200, body.encode())) as url:
        failed = cli("pull", "jaeger", url, "--service", "shop", "--since", "1m")
    assert failed.returncode == 3
    assert f"broke off, and ends with: {ending}" in failed.stderr
    assert stored(db) == []


def test_a_service_that_jaeger_lacks_is_an_error_and_a_quiet_one_is_not(cli):
    def answer(path, query, headers):
        return (200, {"services": ["shop"]}) if "services" in path else (404, {"error": "No traces found"})

    with serving(answer) as url:
        assert cli("pull", "jaeger", url, "--service", "shop").returncode == 0
        failed = cli("pull", "jaeger", url, "--service", "shpo")
    assert failed.returncode == 3
    assert "it has no service 'shpo'; it has shop\n" in failed.stderr


@pytest.mark.slow
def test_an_erased_trace_is_not_pulled_again_nor_called_known(cli, pull, backend, db):
    erased, kept = (agent_run("a", start_ns=minutes_ago(minutes)) for minutes in (10, 9))
    backend.add(erased + kept)
    pull("--since", "20m")
    cli("forget", "--run", erased[0].trace_id, "--yes")
    assert pull().stdout.endswith(": 0 new, 4 already known, 4 of erased traces dropped.\n")
    assert stored(db) == ids(kept)


@pytest.mark.slow
def test_the_watch_pulls_before_each_round_and_alerts_while_it_cannot(cli, backend, tmp_path):
    backend.add(agent_run("refund", start_ns=minutes_ago(20)))
    (tmp_path / "contracts.yaml").write_text("contracts: [{name: safe, forbidden: [refund]}]")
    config = tmp_path / "watch.yaml"
    config.write_text(f"contracts: contracts.yaml\nsources: [{{backend: langfuse, url: '{backend.url}', since: 1h}}]")
    backend.interfere = lambda query: (500, b"down")
    failed = cli("watch", "--once", "--config", config)
    assert failed.returncode == 3
    assert "fired: spans cannot be pulled" in failed.stdout
    backend.interfere = lambda query: None
    judged = cli("watch", "--once", "--config", config)
    assert judged.returncode == 1
    assert "resolved: spans cannot be pulled" in judged.stdout
    assert "fired: failures of shop" in judged.stdout


@pytest.mark.slow
def test_a_killed_pull_loses_and_doubles_nothing(backend, db):
    runs = [agent_run("a", "b", start_ns=START_NS + hours * 60 * MINUTE - 35 * MS) for hours in range(1, 25)]
    backend.add(span for spans in runs for span in spans)
    backend.page = 20
    command = [
        sys.executable,
        "-m",
        "otel_toolcheck",
        "pull",
        "langfuse",
        backend.url,
        "--db",
        db,
        "--since",
        "2026-09-01",
    ]
    landed = []
    # After a request, or a moment later, when it lands what it has read.
    for requests, delay in ((4, 0), (4, 0.05), (6, 0.15), (8, 0.3)):
        backend.queries.clear()
        process = subprocess.Popen(command, env=os.environ)
        timer = threading.Timer(delay, process.kill)
        backend.interfere = lambda _, timer=timer, at=requests: timer.start() if len(backend.queries) == at else None
        process.wait(120)
        landed.append(len(stored(db)))
        assert {tuple(calls) for (calls,) in rows(db, "SELECT executed FROM runs WHERE complete")} <= {("a", "b")}
    assert 0 < landed[0] < len(ids(*runs))
    backend.interfere = lambda query: None
    subprocess.run(command, check=True, timeout=120)
    assert stored(db) == ids(*runs)
    assert rows(db, "SELECT DISTINCT executed, complete FROM runs") == [(["a", "b"], True)]
