"""The pages in headless Chromium. Without it, or without Playwright, these fail."""

import contextlib
import shutil
from urllib.parse import urlencode

import pytest

from tests.pages.support import HOSTILE, SHORT_HOSTILE
from tests.server.support import TOKEN, Receiver

pytestmark = pytest.mark.browser

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PHONE = {"width": 375, "height": 700}
# The mix of tasks swings too, so other steps have also risen.
SKIP = 'a.edge.up[href*="list_rooms"][href*="book_room"]'


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "these tests need `chromium` on PATH; on Debian, apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET)


@pytest.fixture(scope="module")
def week(watched):
    with Receiver(watched, env={"TOOLCHECK_TOKEN": TOKEN}) as receiver:
        yield receiver.url


@pytest.fixture(scope="module")
def scenes(shop):
    with Receiver(shop.db, "--contracts", shop.contracts) as receiver:
        yield receiver.url


@contextlib.contextmanager
def tab(browser, origin, **options):
    """Any console message (a blocked style or script is one), dialog or request to elsewhere fails the test."""
    trouble = []
    with browser.new_context(http_credentials={"username": "", "password": TOKEN}, **options) as context:
        page = context.new_page()
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error.message))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith((origin, "data:")) or trouble.append(sent.url))
        yield page
    assert trouble == []


def tab_to(page, selector):
    for _ in range(80):
        page.keyboard.press("Tab")
        if page.locator(f"{selector}:focus").count():
            with page.expect_navigation():
                page.keyboard.press("Enter")
            return
    pytest.fail(f"the keyboard never reached {selector}")


def test_alert_to_path_to_run(browser, week):
    with tab(browser, week) as page:
        page.goto(f"{week}/alerts/1")
        assert "1.5.0" in page.inner_text(".cause")
        page.locator(".actions").get_by_role("link", name="Paths").click()
        page.locator(f"{SKIP} text").click()
        page.locator("a.id").first.click()
        page.wait_for_selector(".timeline")
        assert "expected get_quote" in page.inner_text(".verdicts")
        assert page.locator(".exchange > :first-child .tool").all_inner_texts() == ["list_rooms", "book_room"]


def test_the_same_by_keyboard(browser, week):
    with tab(browser, week) as page:
        page.goto(week)
        for selector in (".alerts a", SKIP, "a.id"):
            tab_to(page, selector)
        assert "expected get_quote" in page.inner_text(".verdicts")


def test_the_filter_goes_into_the_address(browser, week):
    with tab(browser, week) as page:
        page.goto(f"{week}/runs")
        page.select_option("[name=verdict]", "fail")
        page.fill("[name=tool]", "book_room")
        page.get_by_role("button", name="Apply").click()
        page.wait_for_url("**verdict=fail&tool=book_room")
        assert page.inner_text("h2") == "20 runs"


def test_hostile_names_and_arguments_stay_text(browser, scenes, shop):
    with tab(browser, scenes) as page:
        for address in ("", "runs", "contract", f"compare?a={shop.ids['hostile']}&b={shop.ids['good']}"):
            page.goto(f"{scenes}/{address}")
            assert "</title></text></svg>" in page.inner_text("main")
            assert page.locator("img, script").count() == 0
        page.goto(f"{scenes}/paths?{urlencode({'service': HOSTILE, 'last': '1h'})}")
        assert SHORT_HOSTILE in page.locator(".node .name").all_text_contents()
        assert page.locator("img, script").count() == 0
        page.locator("a.edge text").first.click()
        page.locator("a.id").click()
        assert page.locator(".tool").first.inner_text() == HOSTILE
        assert page.locator(".exchange .fields dd").first.inner_text() == '"' + HOSTILE.replace('"', '\\"') + '"'
        assert page.locator("img, script").count() == 0


def test_no_page_is_wider_than_a_phone(browser, week, scenes, shop):
    of_runs = [f"runs/{shop.ids[name]}" for name in ("skipped", "hostile")]
    of_scenes = ["", "runs", "contract?name=booking", f"compare?a={shop.ids['hostile']}&b={shop.ids['good']}", *of_runs]
    for origin, addresses in [(week, ["", "alerts", "alerts/1", "paths", "contracts"]), (scenes, of_scenes)]:
        with tab(browser, origin, viewport=PHONE) as page:
            for address in addresses:
                page.goto(f"{origin}/{address}")
                cut = "[document.documentElement, ...document.querySelectorAll('.card')]"
                assert page.evaluate(f"{cut}.every(box => box.scrollWidth <= box.clientWidth)"), address


def test_the_report_is_styled_in_light_and_dark_with_no_server(browser, cli, db, shop, tmp_path):
    shutil.copy(shop.db, db)
    out, backgrounds = tmp_path / "report.html", set()
    cli("report", shop.contracts, "--out", out)
    for scheme in ("light", "dark"):
        with tab(browser, out.as_uri(), color_scheme=scheme) as page:
            page.goto(out.as_uri())
            page.locator("#findings a.id").first.click()
            assert page.locator(".card:target .verdicts").is_visible()
            assert page.locator("img, script").count() == 0
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds - {"rgba(0, 0, 0, 0)"}) == 2


def test_an_upgrade_an_outlier_and_new_questions_on_a_phone(browser, upgraded):
    fits = (
        "[document.documentElement, ...document.querySelectorAll('.card')].every(b => b.scrollWidth <= b.clientWidth)"
    )
    with (
        Receiver(upgraded, "--contracts", upgraded.with_name("contracts.yaml")) as receiver,
        tab(browser, receiver.url, viewport=PHONE) as page,
    ):
        page.goto(f"{receiver.url}/upgrade")
        assert page.locator(".environment").all_inner_texts() == ["production", "staging"]
        page.select_option("select[name=where]", label="production")
        page.get_by_role("button", name="Apply").click()
        page.wait_for_url("**production**")
        assert page.locator(".environment").all_inner_texts() == ["production"]
        assert "contract never wipe fails" in page.locator("tr.differs").first.inner_text()
        assert page.evaluate(fits)

        page.get_by_role("link", name="Outliers").click()
        page.wait_for_selector(".outliers")
        assert page.locator(".environment").all_inner_texts() == ["production"]
        assert page.locator("code.marked").all_inner_texts() == ["wipe_account"]
        assert page.evaluate(fits)
        page.locator(".outliers [data-label] a").first.click()
        page.wait_for_url("**/compare?**")
        assert "wipe_account" in page.inner_text("main")

        page.goto(receiver.url)
        assert "Could <b>you</b> translate" in page.inner_text("#new-questions")
        assert page.evaluate(fits)
