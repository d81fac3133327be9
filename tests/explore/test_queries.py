"""The files of queries/explore, each held to its result on one small store."""

import json
from pathlib import Path

import duckdb
import pytest

from otel_toolcheck.sql import QUERIES
from otel_toolcheck.store import landing
from otel_toolcheck.store.access import writing
from tests.traces import MS, START_NS, Call, Trace, agent_run

FILES = sorted((QUERIES / "explore").glob("*.sql"))
OFFERED = ["get_quote", "book_room", "cancel_room"]


def scenes():
    def run(minute, *turns, intent="book", **more):
        return agent_run(*turns, intent=intent, start_ns=START_NS + minute * 60_000 * MS, offered=OFFERED, **more)

    def full():
        return Call("book_room", error=True, attributes={"error.type": "RoomFull"})

    mini = {"gen_ai.response.model": "gpt-4o-mini-2024-07-18", "gen_ai.usage.cache_read.input_tokens": 80}
    slow = Trace()
    root = slow.agent(attributes={"toolcheck.intent": "slow"})
    slow.tool(root, Call("get_quote"), start_ns=START_NS + 20 * MS, end_ns=START_NS + 2020 * MS)
    return {
        "first": run(0, "get_quote", "book_room"),
        "second": run(1, "get_quote", "book_room"),
        "retried": run(2, full(), full(), "book_room"),
        "incomplete": run(3, "get_quote", Call("book_room", traced=False, answered=False), intent="cut")[1:-1],
        "chat": run(4, intent="chat", attributes=mini),
        "ignored": run(5, "get_quote", Call("book_room", traced=False, answered=False), intent="odd"),
        "invented": run(6, "get_quote", Call("teleport", traced=False), intent="odd"),
        "polling": run(
            7, *(Call("get_quote", {"room": room}) for room in "aaab"), intent="own", attributes=own_model()
        ),
        "slow": slow.spans,
    }


def own_model():
    return {"gen_ai.request.model": "our-own-model"}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path, made = tmp_path_factory.mktemp("explore") / "traces.duckdb", scenes()
    with writing(path) as connection:
        landing.add(connection, [span for spans in made.values() for span in spans])
    return path, {spans[0].trace_id: name for name, spans in made.items()}


@pytest.fixture
def rows(store, cli):
    """A file's rows through `toolcheck sql`, with each run id replaced by the name of its scene."""
    path, names = store

    def read(name, *columns, flags=()):
        done = cli("sql", QUERIES / "explore" / f"{name}.sql", "--db", path, "--format", "json", *flags)
        assert done.returncode == 0, done.stderr
        return [tuple(names.get(str(row[key]), row[key]) for key in columns) for row in json.loads(done.stdout)]

    return read


def test_commonest_paths(rows):
    assert rows("commonest_paths", "intent", "path", "runs", "percent", "latest_run") == [
        ("book", "get_quote > book_room", 2, 66.7, "second"),
        ("book", "book_room > book_room > book_room", 1, 33.3, "retried"),
        ("chat", "(no tool)", 1, 100, "chat"),
        ("odd", "get_quote", 2, 100, "invented"),
        ("own", "get_quote > get_quote > get_quote > get_quote", 1, 100, "polling"),
        ("slow", "get_quote", 1, 100, "slow"),
    ]


def test_failing_tools(rows):
    columns = "tool", "calls", "failures", "unknown", "percent", "commonest_error", "latest_run"
    assert rows("failing_tools", *columns) == [("book_room", 5, 2, 0, 40, "RoomFull", "retried")]


def test_cost_by_intent(rows):
    columns = "runs", "input_tokens", "output_tokens", "usd", "usd_per_run", "unpriced_calls", "unpriced_models"
    found = {row[0]: row[1:] for row in rows("cost_by_intent", "intent", *columns)}
    assert next(iter(found)) == "book"
    assert found["book"] == (3, 1000, 200, 0.0045, 0.0015, 0, None)
    assert found["chat"][3] == pytest.approx((20 * 0.15 + 80 * 0.075 + 20 * 0.6) / 1e6)
    assert found["own"] == (1, 500, 100, None, None, 5, ["our-own-model"])


def test_requests_never_run(rows):
    assert rows("requests_never_run", "tool", "outcome", "requests", "latest_run") == [
        ("book_room", "unanswered", 1, "ignored"),
        ("teleport", "refused", 1, "invented"),
    ]


def test_slow_tools(rows):
    assert rows("slow_tools", "tool", "calls", "total", "median", "p95", "slowest_run")[0] == (
        ("get_quote", 10, 2.045, 0.005, 2, "slow")
    )


def test_unused_tools(rows):
    assert rows("unused_tools", "agent", "tool", "offered_in_model_calls") == [("desk", "cancel_room", 22)]


def test_repeated_calls(rows):
    assert rows("repeated_calls", "tool", "runs", "repeats", "worst_run") == [("get_quote", 1, 2, "polling")]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_each_needs_nothing_but_the_store(store, rows, file):
    """As in the DuckDB shell: no macro, parameter or setting of ours."""
    with duckdb.connect(store[0], read_only=True) as plain:
        found = plain.execute(file.read_text()).fetchall()
    assert len(found) == len(rows(file.stem)) > 0
    assert rows(file.stem, flags=["--service", "another"]) == []
    assert f"`{file.name}`" in (Path(__file__).parents[2] / "docs" / "explore.md").read_text()
