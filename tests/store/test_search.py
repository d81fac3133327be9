"""The search behind `runs --search` and the search page."""

import json
import shlex
import time
import unicodedata
from pathlib import Path

import pytest

from otel_toolcheck import names
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.store import search as searching
from otel_toolcheck.store.access import in_memory
from otel_toolcheck.store.search import search
from otel_toolcheck.store.selection import Selection
from tests.pages.support import MINUTE, land
from tests.traces import START_NS, Call, Trace, agent_run, reply, result, user

SECRET = "sk-proj-" + "Zq8" * 12


def scenes():
    def asks(question, **options):
        return agent_run("look", question=question, **options)

    def passes(value):
        return agent_run(Call("send", {"to": [value]}))

    later, call = Trace(), Call("look")
    root = later.agent()
    later.chat(root, [call], [user("hello")])
    later.tool(root, call)
    later.chat(root, [], [user("hello"), reply([call]), result(call), user("make it a suite")])

    def replays(conversation, earlier):
        trace = Trace(start_ns=START_NS + MINUTE)
        root = trace.agent(attributes={"gen_ai.conversation.id": conversation})
        trace.chat(root, [], [user(earlier), reply(), user("thanks")])
        return trace.spans

    two = Trace()
    batch = two.span("batch")
    for _ in range(2):
        two.loop(two.agent(parent=batch), "look")

    imported = agent_run("look")
    imported[0].attributes[names.ORIGINAL_TRACE_ID] = "Legacy/77"
    return {
        "first": asks("Where is my parcel?", conversation="chat-1"),
        "second": replays("chat-1", "Where is my parcel?"),
        "tenth": asks("about chat-1", conversation="chat-10", service="bank"),
        "orphan": replays("lost", "a turn that was never stored"),
        "later": later.spans,
        "two": two.spans,
        "imported": imported,
        "greek": asks("Η ΟΔΟΣ μας"),  # noqa: RUF001
        "german": asks("Große Straße\n  12"),
        "turkish": passes("İSTANBUL, Iğdır"),  # noqa: RUF001
        "russian": passes("Москва 東京 🏨"),
        "decomposed": passes(unicodedata.normalize("NFD", "Café")),
        "inner_json": passes(json.dumps({"city": "Zürich 🚆"})),
        "percent": passes("50% off_peak"),
        "quoted": passes('say "it\'s" C:\\new'),
        "lines": passes("one\nother"),
        "refused": agent_run(Call("wipe", {"disk": "sdb9"}, traced=False), offered=["look"]),
        "secret": passes(SECRET),
    }


@pytest.fixture(scope="module")
def store():
    runs = scenes()
    with in_memory([span for spans in runs.values() for span in spans]) as connection:
        yield connection, {spans[0].trace_id: name for name, spans in runs.items()}


def found(store, text, selection=Selection(), **options):  # noqa: B008
    connection, by_trace = store
    done = search(connection, text, selection, **options)
    ids = [row[0] for row in connection.execute("SELECT run_id FROM search_matches").fetchall()]
    return sorted((by_trace[key[:32]], match.label, match.found) for key, match in done.matches(ids).items())


SENT = "arguments of send"
CASES = {
    " PARCEL? ": [("first", "question", "parcel?")],
    "a Suite": [("later", "question", "a suite")],
    "never stored": [("orphan", "earlier question", "never stored")],
    "οδος": [("greek", "question", "ΟΔΟΣ")],
    "GROSSE strasse 12": [("german", "question", "Große Straße\n  12")],
    "istanbul, iğdir": [("turkish", SENT, "İSTANBUL, Iğdır")],  # noqa: RUF001
    "мОСКВА 東京 🏨": [("russian", SENT, "Москва 東京 🏨")],
    "CAFÉ": [("decomposed", SENT, "Cafe\u0301")],
    "ZÜRICH 🚆": [("inner_json", SENT, r"Z\\u00fcrich \\ud83d\\ude86")],
    "%": [("percent", SENT, "%")],
    "_": [("percent", SENT, "_")],
    '"it\'s"': [("quoted", SENT, '\\"it\'s\\"')],
    "\\n": [("quoted", SENT, "\\\\n")],
    "one other": [("lines", SENT, "one\\nother")],
    "nother": [],
    ".*": [],
    "' OR true --\0": [],
    "sdb9": [("refused", "arguments of wipe", "sdb9")],
    "zq8zq8": [("secret", SENT, "")],
    "legacy/77": [("imported", "original trace id", "Legacy/77")],
    "CHAT-1": [*((name, "conversation id", "chat-1") for name in ("first", "second")), ("tenth", "question", "chat-1")],
    "chat-": [(name, "conversation id", "chat-") for name in ("first", "second", "tenth")],
}


@pytest.mark.parametrize("text", CASES)
def test_text_is_found_as_it_stands_in_any_case(store, text):
    assert found(store, text) == CASES[text]


def test_a_trace_id_finds_all_its_runs_and_a_run_id_one(store):
    first, second = (
        row[0] for row in store[0].execute("FROM runs ORDER BY run_id").fetchall() if store[1][row[1]] == "two"
    )
    assert found(store, f"0x{first[:6].upper()}") == [("two", "run id", first[:6]), ("two", "trace id", first[:6])]
    assert found(store, first[:12] + second[32:]) == [("two", "run id", second)]


def test_an_id_among_many_runs_is_not_looked_for_as_text(store, monkeypatch):
    monkeypatch.setattr(searching, "MANY_RUNS", 3)
    assert [name for name, _, _ in found(store, "chat-1")] == ["first", "second"]
    assert found(store, "chat-1", always_text=True) == CASES["CHAT-1"]
    assert found(store, "chat-1", Selection("bank")) == [("tenth", "conversation id", "chat-1")]


@pytest.mark.parametrize(
    ("text", "said"), [(" ", "no text"), ("é" * 1001, "the most is 1,000"), ("\udcff", "not UTF-8")]
)
def test_a_text_that_cannot_be_searched_for(store, text, said):
    with pytest.raises(ToolcheckError, match=said):
        found(store, text)


@pytest.mark.slow
def test_the_longest_text_can_be_searched_for(store):
    assert found(store, "É🏨 e\u0301" * 200) == []


@pytest.mark.slow
def test_the_command_says_where_it_matched_and_what_is_not_recorded(cli, db):
    runs = scenes()
    land(db, *runs.values())
    assert "arguments of send: " + '{"to":["Москва 東京 🏨"]}' in cli("runs", "--search", "москва").stdout
    [run] = json.loads(cli("runs", "--search", "chat-1", "--limit", 1, "--format", "json").stdout)
    assert (run["run_id"], run["match"]) == (
        runs["second"][0].trace_id,
        {"in": "conversation id", "tool": None, "excerpt": "chat-1"},
    )
    assert SECRET not in cli("runs", "--search", SECRET[:10], "--format", "json").stdout
    assert cli("runs", "--search", "absent").stderr == "no runs match, of 19 in the store\n"

    blind = Trace("quiet")
    root = blind.agent(scope=names.SCOPE)
    blind.chat(root, None, scope=names.SCOPE)
    blind.tool(root, Call("look", attributes={"gen_ai.tool.call.arguments": None}), scope=names.SCOPE)
    land(db, blind.spans)
    done = cli("runs", "--search", "absent", "--format", "json")
    assert (done.returncode, json.loads(done.stdout)) == (0, [])
    assert done.stderr.splitlines() == [
        "The questions of 1 run were not recorded. To record them: toolcheck.instrument(questions=True)",
        'The arguments of 1 run were not recorded. To record them: toolcheck.instrument(capture="args")',
    ]
    assert "recorded" not in cli("runs", "--search", "absent", "--service", "shop").stderr


@pytest.mark.slow
def test_the_documented_commands(cli, db):
    land(db, agent_run("look", conversation="chat-17", question="Where is order 1182?", start_ns=time.time_ns()))
    page = (Path(__file__).parents[2] / "docs" / "search.md").read_text()
    commands = [shlex.split(line, comments=True)[1:] for line in page.splitlines() if line.startswith("toolcheck ")]
    assert [cli(*command).stderr for command in commands] == ["1 run\n"] * 2
