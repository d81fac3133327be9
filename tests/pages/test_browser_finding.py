"""The jobs of whoever is on call, in headless Chromium: find it, read it, erase it."""

import os
import shlex
import subprocess
import sys

import pytest

from otel_toolcheck.store.selection import ENVIRONMENT
from tests.pages import talks
from tests.pages.support import HOSTILE, land
from tests.pages.test_browser import PHONE, browser, tab  # noqa: F401
from tests.server.support import Receiver
from tests.traces import agent_run

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def served(tmp_path_factory, desk):
    """A server with a store of its own, as one test erases from it."""
    db, runs = tmp_path_factory.mktemp("on call") / "traces.duckdb", talks.scenes()
    land(db, *runs.values())
    with Receiver(db, "--contracts", desk.contracts) as receiver:
        yield receiver.url, {name: spans[0].trace_id for name, spans in runs.items()}


@pytest.fixture
def page(browser, served):  # noqa: F811
    with tab(browser, served[0], viewport=PHONE) as page:
        page.goto(f"{served[0]}/alerts")
        yield page


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert_fits(page)


def follow(page, link):
    with page.expect_navigation():
        link.click()
    assert_fits(page)


def assert_fits(page):
    boxes = "[document.documentElement, ...document.querySelectorAll('.card')]"
    assert page.evaluate(f"{boxes}.every(box => box.scrollWidth <= box.clientWidth)"), page.url


def test_from_an_order_number_to_the_step_that_the_conversation_lacks(page):
    search(page, "1182")
    assert [line.partition(":")[0] for line in page.locator(".match").all_inner_texts()] == [
        "arguments of issue_refund",
        "question",
    ]
    follow(page, page.locator("a.talk").first)
    assert page.locator(".user .said").all_inner_texts() == ["Where is order 1182?", "Then refund it", "Thanks"]
    assert "verify_identity" in page.inner_text(".card:target .gap")
    assert page.inner_text(".gap + .call .tool") == "issue_refund"
    assert "fail" in page.inner_text("#verdicts .badge")


def test_from_a_traces_id_to_its_run_that_failed(page, served):
    search(page, served[1]["three"][:8])
    printed = page.locator("a.id").all_inner_texts()
    assert len(set(printed)) == 3
    follow(page, page.locator("a.id").last)
    assert "pass" in page.inner_text("h1")
    follow(page, page.locator(".of-trace tr:has(.badge.fail) a.id").first)
    assert page.inner_text("h1 code") == printed[1]
    assert page.inner_text(".timeline > .gap + li .tool") == "book_room"
    follow(page, page.get_by_role("link", name="Read them in order"))
    assert page.locator(".transcript").count() == 3


def test_a_sub_agent_is_inside_its_call_and_long_ids_and_odd_text_fit(page):
    search(page, "plan MY trip")
    follow(page, page.locator("a.id"))
    assert page.locator(".exchange .inner .exchange > :first-child .tool").all_inner_texts() == ["weather", "timetable"]
    search(page, "padded")
    follow(page, page.locator("a.id").first)
    follow(page, page.get_by_role("link", name="Read them in order"))
    search(page, HOSTILE)
    follow(page, page.locator("a.talk"))
    assert page.inner_text(".user .said") == HOSTILE
    assert page.locator("img, script").count() == 0


def test_erasing_a_conversation_while_the_server_runs(page, served, tmp_path):
    search(page, "ZÜRICH")
    run = page.locator("a.id").evaluate("link => link.href")
    follow(page, page.locator("a.talk"))
    conversation, command = page.url, page.inner_text("#erase .command")
    assert "--db" in shlex.split(command)

    keyboard, terminal = os.openpty()
    os.write(keyboard, b"y\n")
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "stdin": terminal, "timeout": 120}
    done = subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=False, **options)
    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, done.stdout.strip()) == (0, "Erased 2 traces with 2 runs."), done.stderr

    for text in ("Zürich", talks.ODD_ID):
        search(page, text)
        assert "No run matches" in page.inner_text("main")
    assert [page.request.get(address).status for address in (run, conversation)] == [404, 404]
    page.goto(f"{served[0]}/runs?service=shop")
    assert page.locator("a.talk").all_inner_texts() == ["conversation chat-7"] * 3


def test_long_names_leave_room_for_the_tools_in_a_list(browser, db):  # noqa: F811
    name = "a_name_of_forty_characters_with_no_space"
    land(db, agent_run("look", agent=name, intent=name, question="hello", resource={ENVIRONMENT: name}))
    with Receiver(db) as receiver, tab(browser, receiver.url, viewport={"width": 1024, "height": 700}) as page:
        for address in ("runs", "search?q=hello"):
            page.goto(f"{receiver.url}/{address}")
            assert page.locator("td.wide").bounding_box()["width"] > 120
            assert page.locator("table.runs").evaluate("table => table.offsetWidth <= table.parentNode.clientWidth")
