"""The pages that are read in order, and search. Most of these tests are slow, as each page judges its runs."""

import json
import shlex
from pathlib import Path
from urllib.parse import urlencode

import pytest

from otel_toolcheck.pages import conversations
from otel_toolcheck.pages.site import Site
from otel_toolcheck.watch.config import Config
from otel_toolcheck.watch.loop import tick
from tests.pages import talks
from tests.pages.support import HOSTILE, land, text, visit
from tests.pages.talks import ODD_ID

FRAMEWORKS = Path(__file__).parents[1] / "data" / "frameworks"


def outline(page, within=None):
    """A page's transcripts as one list: what was said, tools and marks, with a list for what ran inside a call."""
    lines = []
    for transcript in page.all("ol.transcript.body") if within is None else [within]:
        for item in transcript:
            kinds = item.get("class", "").split()
            if "gap" in kinds:
                lines.append(text(item))
            elif "call" in kinds:
                lines.append(text(page.all(".tool", item)[0]))
                lines += [outline(page, inner) for inner in page.all("ol.inner", item)[:1]]
            else:
                lines.append(text(item))
    return lines


def talk(desk, conversation, **more):
    return visit(desk.site, f"/conversation?{urlencode({'conversation': conversation, **more})}")


def test_a_conversation_reads_in_order_with_its_missing_step_and_its_verdict(desk):
    page = desk.get("/search?q=REFUND+IT").follow("conversation chat-7")
    assert outline(page) == [
        *("User Where is order 1182?", "get_order", "Answer answer 1"),
        *("User Then refund it", "get_policy"),
        "Missing: verify_identity or verify_code expected here by refunds (after)",
        *("issue_refund", "Answer answer 2", "User Thanks", "Answer answer 3"),
    ]
    assert page.texts("h1") == ["Conversation chat-7 ✕ fail"]
    assert page.texts("ul.verdicts")[-1].startswith("✕ fail refunds order expected verify_identity or verify_code")


@pytest.mark.slow
def test_an_earlier_run_shows_the_step_that_its_conversation_lacks(desk):
    page = talk(desk, "chat-7")
    run = page.follow(page.all("a.id")[1])
    assert run.texts("h1")[0].endswith("✓ pass")
    assert "Verdicts on its conversation" in run.texts("h2")
    items = [text(item)[:24] for item in run.all("ol.timeline")[0]]
    assert items[1:4] == ["1 Turn 1 gpt-4o · 100 in", "Missing: verify_identity", "2 Turn 2 gpt-4o · 100 in"]
    assert run.follow("chat-7").texts("h1") == page.texts("h1")


HELLO, DONE = "User hello", "Answer done"
NO_QUOTE = "Missing: get_quote expected here by booking (sequence)"
OUTLINES = {
    "three": [
        *(HELLO, "list_rooms", "get_quote", "book_room", DONE),
        *(HELLO, "list_rooms", NO_QUOTE, "book_room", DONE),
        *(HELLO, "list_rooms", NO_QUOTE, "haggle", "book_room", DONE),
    ],
    "paid": [
        *(HELLO, "charge", "Missing: log_payment expected here by receipts (followed_by)", "thank"),
        *("Missing: send_receipt expected before the end by receipts (required)", DONE),
    ],
    "team": [
        *("User Plan my trip", "ask", ["Sub-agent expert", "weather", "Reply the weather is fine"]),
        *("ask", ["Sub-agent expert", "timetable", "Reply the timetable is fine"], "Answer Take the train"),
    ],
    "spanless": [HELLO, "ask_expert", ["Sub-agent expert", "weather", "Reply done"], DONE],
    "handed": [HELLO, "transfer_to_expert", "Agent expert", "weather", "Reply done", "Agent boss", DONE],
    "coded": [HELLO, "checkout", ["charge_card"], DONE],
    "no_middle": [HELLO, "list_rooms", "Lost: the model call that asked for get_quote", "get_quote", "book_room", DONE],
    "no_tool_span": [HELLO, "look", "Lost: perhaps the span of pay", "pay", DONE],
    "no_answer": [HELLO, "look", "pay", "Lost: perhaps its last model call"],
    "no_end": [HELLO, "list_rooms", "Lost: its end, unless the agent ends on that tool"],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OUTLINES)
def test_nesting_and_marks_on_the_pages_of_a_trace_and_of_its_runs(desk, name):
    page = desk.get(f"/traces/{{{name}}}")
    assert outline(page) == OUTLINES[name]
    runs = [page.follow(link) for link in page.all("a.id")]
    assert [mark for run in runs for mark in run.texts(".gap")] == page.texts(".gap")
    inside = [[text(page.all(".tool", inner)[0]) for inner in each.all(".inner")] for each in (page, runs[0])]
    assert inside[0] == inside[1]


@pytest.mark.slow
def test_the_page_of_a_traces_first_run_shows_that_the_others_failed(desk):
    page = desk.get("/runs/{three}")
    assert [row[0] for row in page.rows("table.runs")] == ["✓ pass", "✕ fail", "✕ fail"]
    assert len(set(page.texts("a.id"))) == 3
    assert page.follow("Read them in order").texts("h1")[0].endswith("✕ fail")


@pytest.mark.slow
def test_a_conversation_says_what_was_not_recorded_or_is_not_stored(desk):
    assert outline(talk(desk, "late"))[:2] == [
        "Lost: 2 earlier turns, which the history of this run replays",
        "User three",
    ]
    blind = talk(desk, "blind")
    assert outline(blind) == ["User not recorded", "Answer not recorded"]
    assert blind.texts(".notice")[0].startswith("What the user said was not recorded. To record it: turn on")


@pytest.mark.slow
def test_services_that_share_an_id_have_a_conversation_each(desk):
    choice = talk(desk, "visit-1")
    assert outline(choice.follow("bank")) == ["User my balance", "get_balance", "Answer answer 1"]
    assert outline(choice.follow("clinic"))[3:6] == [
        "User it hurts",
        "Missing: triage expected here by visit (sequence)",
        "treat",
    ]
    assert talk(desk, "visit-1", service="shop").status == 404


@pytest.mark.slow
@pytest.mark.parametrize(
    ("service", "conversation", "runs"), [("shop", ODD_ID, 2), ("bank", "visit-1", 1), (HOSTILE, HOSTILE + "\u202e", 1)]
)
def test_the_command_on_a_conversations_page_erases_that_one_alone(cli, db, service, conversation, runs):
    land(db, *talks.scenes().values())
    site, before = Site(db), len(json.loads(cli("runs", "--format", "json").stdout))
    found = visit(site, f"/search?{urlencode({'q': conversation})}")
    page = next(
        page for page in map(found.follow, found.all("a.talk")) if urlencode({"service": service}) in page.address
    )
    for each in (found, page):
        each.assert_inert()
    [command] = ["".join(code.itertext()) for code in page.all("code.command")]
    assert cli(*shlex.split(command)[1:], "--yes").returncode == 0
    assert visit(site, page.address).status == 404
    assert len(json.loads(cli("runs", "--format", "json").stdout)) == before - runs


@pytest.mark.slow
def test_a_server_without_the_contracts_shows_the_watchs_verdict_on_the_conversation(db, desk):
    land(db, talks.scenes()["refund"])
    tick(db, Config.model_validate({"contracts": [desk.contracts], "settle": "0"}))
    page = visit(Site(db), "/conversation?conversation=chat-7")
    assert page.texts(".summary")[0].startswith("✕ fail The whole conversation refunds: expected")
    assert "Verdicts on its conversation" in page.follow(page.all("a.id")[0]).texts("h2")


@pytest.mark.slow
def test_five_hundred_turns_are_paged_and_the_failure_is_one_click_away(db, desk):
    turns = [(f"question {number}", "issue_refund" if number == 321 else "look") for number in range(1, 501)]
    land(db, talks.talk("long", *turns))
    site = Site(db, [desk.contracts])
    page, said = visit(site, "/conversation?conversation=long"), []
    assert page.follow("Show where").texts(".gap") == [
        "Missing: verify_identity or verify_code expected here by refunds (after)"
    ]
    for _ in range(500 // conversations.RUNS_ON_A_PAGE - 1):
        said += page.texts("li.user")
        page = page.follow("Later")
    assert said + page.texts("li.user") == [f"User {question}" for question, _ in turns]

    found = visit(site, "/search?q=question+4")
    assert (found.texts("h2"), len(found.follow("Older").follow("Older").run_ids())) == (["111 runs"], 11)
    assert "User question 499" in found.follow(found.all("a.talk")[0]).texts("li.user")


@pytest.mark.slow
def test_each_frameworks_sub_agent_is_under_its_call(cli, db):
    cli("import", *FRAMEWORKS.glob("*.pb.gz"))
    site, expected = Site(db), json.loads((FRAMEWORKS / "expected.json").read_text())
    cases = {name: case["traces"] for name, case in expected.items() if name.endswith("/sub")}
    assert len(cases) > 10
    for name, traces in cases.items():
        pages = [visit(site, f"/traces/{trace}") for trace in traces]
        inside = [text(tool) for page in pages for inner in page.all("ol.inner") for tool in page.all(".tool", inner)]
        assert inside == ["weather"], name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("address", "status", "said"),
    [
        ("/search", 200, "Type an id"),
        ("/search?q=nowhere", 200, "No run matches. The questions of 1 run were not recorded. To record them: turn"),
        ("/search?q=1182", 200, 'arguments of issue_refund: {"amount":64,"order": 1182 }'),
        ("/search?q=1182&page=9", 200, "There is no page 9"),
        ("/search?q=1182&page=0", 400, "is not a page's number"),
        ("/search?q=a&q=b", 400, "it takes one value"),
        ("/search?q=" + "x" * 1001, 400, "the most is 1,000"),
        ("/conversation", 400, "name a conversation"),
        ("/conversation?conversation=nope", 404, "no conversation has the id 'nope'"),
        ("/traces/ffffffffffff", 404, "no run has an id"),
        ("/nowhere/at/all", 404, "there is no page"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_every_page_has_the_search_box(desk, address, status, said):
    page = visit(desk.site, address)
    assert (page.status, said in page.text) == (status, True)
    [form] = page.all("form.search")
    assert page.follow(form.makeelement("a", {"href": form.get("action") + "?q=chat-7"})).texts("h2") == ["3 runs"]


@pytest.mark.slow
def test_an_empty_store_can_be_searched(db):
    land(db)
    assert visit(Site(db), "/").all("form.search")
    assert "No run matches" in visit(Site(db), "/search?q=x").text
