"""Runs that were sent to a real backend and pulled get the verdicts that they get when sent to us directly."""

import json
import os
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest

from otel_toolcheck import times
from otel_toolcheck.demo import script, story
from otel_toolcheck.otlp.decode import decode_traces
from otel_toolcheck.sources.backends import backend_of, clickhouse, client, jaeger, phoenix
from otel_toolcheck.sources.backends.base import Options
from otel_toolcheck.sources.files import read_batches
from otel_toolcheck.store.access import reading
from otel_toolcheck.store.export import export
from otel_toolcheck.store.inbox import Inbox
from tests.backends import servers
from tests.backends.stand_ins import KEYS, Langfuse, serving
from tests.model.test_recordings import lines

pytestmark = pytest.mark.backends

CONTRACTS = """
contracts:
  - {name: booking, sequence: [list_rooms, get_quote, book_room]}
  - {name: no-cancelling, forbidden: [cancel_booking]}
  - {name: quote-first, order: [{tool: book_room, after: get_quote, same: [room]}]}
  - {name: short, conditions: [{tool: get_quote, must: "args.hours < 3"}]}
  - {name: cheap, conditions: [{tool: get_quote, must: "result.price < 50"}]}
"""
DAY_NS = 86_400 * 10**9


@pytest.fixture(scope="module")
def programs():
    install = [Path(__file__).with_name("install.sh")]
    return Path(os.environ.get("TOOLCHECK_TEST_BACKENDS") or subprocess.check_output(install, text=True).strip())


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    """The demo's agent on the real SDKs, before and after its regression, as our own capture records it."""
    folder = tmp_path_factory.mktemp("agent")
    for release, cases in (("1", script.BEFORE), ("2", script.AFTER)):
        story._release(folder / "agent.duckdb", story._write_contracts(folder), release, cases)
    export(folder / "agent.duckdb", folder / "export")
    files = (folder / "export" / "spans").rglob("*.parquet")
    return [span for file in files for batch in read_batches(file) for span in batch.spans]


@pytest.fixture(scope="module")
def recorded():
    """The runs of other instrumentation, moved to yesterday so that none lies in the future."""
    spans = [span for line in lines("*.jsonl.gz") for span in decode_traces(line, "json").spans]
    shift = times.to_ns(times.now()) - DAY_NS - max(span.end_ns for span in spans)
    for span in spans:
        span.start_ns, span.end_ns = span.start_ns + shift, span.end_ns + shift
        for event in span.events:
            event.time_ns += shift
    return spans


def verdicts(cli, db):
    contracts = db.with_name("contracts.yaml")
    contracts.write_text(CONTRACTS)
    results = json.loads(cli("check", contracts, "--all", "--format", "json", "--db", db).stdout)["results"]
    return {(result["run_id"], result["contract"]): result["verdict"] for result in results}


def pull_and_compare(cli, db, name, url, spans):
    """The verdicts that differ, as (direct, pulled) by run and contract."""
    first, second = (cli("pull", name, url, "--since", "2020-01-01") for _ in range(2))
    assert (first.returncode, second.returncode) == (0, 0), first.stderr
    assert ": 0 new, " in second.stdout
    with reading(db) as connection:
        stored = connection.execute("SELECT trace_id, span_id FROM spans ORDER BY ALL").fetchall()
    assert stored == sorted((span.trace_id, span.span_id) for span in spans)
    Inbox(direct_db := db.with_name("direct.duckdb")).add(spans)
    direct, pulled = verdicts(cli, direct_db), verdicts(cli, db)
    assert pulled.keys() <= direct.keys()
    assert {"pass", "fail"} <= set(direct.values())
    # A run that shows neither requests nor calls gets no health result.
    pulled = {key: "unknown" for key in direct if key[1] == "health"} | pulled
    return {key: (direct[key], pulled.get(key)) for key in direct if direct[key] != pulled.get(key)}


@pytest.mark.parametrize("name", ["phoenix", "jaeger", "clickhouse"])
def test_pulled_runs_get_the_same_verdicts(name, programs, captured, recorded, cli, db, tmp_path, monkeypatch):
    # So that every way of paging is used.
    monkeypatch.setattr(phoenix, "_PAGE", 300)
    monkeypatch.setattr(clickhouse, "_PAGE", 300)
    monkeypatch.setattr(jaeger, "_TRACES", 40)
    spans = captured + recorded
    (folder := tmp_path / name).mkdir()
    with getattr(servers, name)(programs, folder, spans) as url:

        def has_all():
            pages = backend_of(Options(name, url)).pages(times.from_ns(0), times.now())
            try:
                return len({span.span_id for page in pages for span in page.spans}) == len(spans)
            except client.PullError:
                return False

        servers.until(has_all, f"{name} to store the spans")
        differing = pull_and_compare(cli, db, name, url, spans)
        if name != "phoenix":
            only = cli(
                "pull", name, url, "--service", captured[0].resource["service.name"], "--db", tmp_path / "one.db"
            )
            assert f"Pulled {len(captured)} spans" in only.stdout
    if name == "phoenix":
        # It keeps no scope, which alone says that this emitter would have traced a tool if one had run.
        hidden = {span.trace_id for span in recorded if span.scope_name.endswith(".genai.langchain")}
        differing = {key: both for key, both in differing.items() if not (key[0] in hidden and both[1] == "unknown")}
    assert differing == {}


def test_langfuses_stand_in_gives_the_same_verdicts_and_suits_its_client(programs, captured, cli, db, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    with serving(stand_in := Langfuse(captured, page=10)) as url:
        assert pull_and_compare(cli, db, "langfuse", url, captured) == {}
        ours = {key for query in stand_in.queries for key in query}
        stand_in.queries.clear()
        since, until = (times.iso(times.now() + timedelta(days=days)) for days in (-1, 1))
        command = [programs / "venv/bin/python", Path(__file__).with_name("langfuse_client.py"), url, since, until]
        read = subprocess.check_output(command, env=KEYS, text=True, timeout=300)
    assert sorted(read.split()) == sorted(span.span_id for span in captured)
    assert ours <= {key for query in stand_in.queries for key in query}
