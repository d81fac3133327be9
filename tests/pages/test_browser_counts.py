"""In Chromium: the counts that whoever is on call must be able to trust, and the filter."""

import shlex
import time

import pytest

from otel_toolcheck.store.selection import ENVIRONMENT
from tests.pages.support import MINUTE, land
from tests.pages.test_browser import browser, tab  # noqa: F401
from tests.server.support import Receiver
from tests.traces import agent_run

pytestmark = pytest.mark.browser


def test_counts_hold_through_watches_and_filters(browser, cli, db):  # noqa: F811
    def run(minutes, tool, environment, **labels):
        return agent_run(
            tool, start_ns=time.time_ns() - minutes * MINUTE, resource={ENVIRONMENT: environment}, **labels
        )

    land(db, run(20, "look", "prod"), run(19, "wipe", "prod"), run(18, "wipe", "staging"), run(0, "wipe", "prod"))
    land(db, run(3000, "pay", "prod", agent="clerk", intent="refund"))
    contracts, config = db.with_name("contracts.yaml"), db.with_name("watch.yaml")
    contracts.write_text("contracts: [{name: safe, when: {agent: desk}, forbidden: [wipe]}]")
    config.write_text("{contracts: [contracts.yaml], silence: {enabled: false}}")
    with Receiver(db, "--contracts", contracts) as server, tab(browser, server.url) as page:
        failures = page.locator(".totals .fail a")
        for flags in ([], ["--config", config]):
            cli("watch", "--once", *flags)
            page.goto(server.url)
            assert failures.inner_text() == "3"
        assert "1 failing run is waiting" in page.inner_text(".notice")

        page.get_by_label("Environment").select_option(label="prod")
        page.get_by_role("button", name="Apply").click()
        page.wait_for_url("**prod**")
        assert failures.inner_text() == "2"
        failures.click()
        assert page.inner_text("h2") == "2 runs"

        page.get_by_role("link", name="Alerts").click()
        page.locator(".alerts a").click()
        assert page.inner_text(".environment") == "prod"
        assert cli(*shlex.split(page.inner_text(".command"))[1:]).returncode == 0
        page.reload()
        assert page.inner_text("table .accepted >> nth=0") == "accepted"

        page.goto(f"{server.url}/paths?intent=refund")
        assert "clerk" in page.inner_text("h1")
        assert page.locator("a.edge").count() == 2

        with browser.new_page() as mistaken:  # its status of 400 is a message in the console
            mistaken.goto(f"{server.url}/runs?verdict=fail")
            mistaken.fill("[name=since]", "1 hr")
            mistaken.get_by_role("button", name="Apply").click()
            assert "'1 hr' is not a time" in mistaken.get_by_role("alert").inner_text()
            assert mistaken.input_value("[name=since]") == "1 hr"
            mistaken.fill("[name=since]", "1h")
            mistaken.get_by_role("button", name="Apply").click()
            assert mistaken.inner_text("h2") == "3 runs"

    out = db.with_name("report.html")
    assert cli("report", "--out", out, "--where", f"{ENVIRONMENT}=staging").returncode == 0
    with tab(browser, out.as_uri()) as page:
        page.goto(out.as_uri())
        assert page.inner_text("h1").split() == ["Report", "▲", "1", "open", "alert"]
        assert page.inner_text(".totals dd >> nth=0") == "1"
