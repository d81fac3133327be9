"""Waiving a finding with the lines that its page shows."""

from urllib.parse import urlencode

import pytest

from otel_toolcheck.pages.site import Site
from tests.pages.support import HOSTILE, MINUTE, Document, land, visit
from tests.pages.test_browser import browser, tab  # noqa: F401
from tests.server.support import Receiver
from tests.traces import START_NS, Call, agent_run

CONTRACTS = """
contracts:
  - {name: known, allowed: [look, pay]}
  - {name: once, scope: conversation, max_calls: {pay: 1}}
"""
ODD = ["a*", 'it\'s "so"\n  odd\\*\xa0', HOSTILE[:60], "sk-" + "aB3" * 12]


@pytest.fixture
def desk(tmp_path):
    """Its runs: two with odd tools, one that `a*` must not cover, and a conversation whose second run offends."""
    turns = [[list(map(Call, ODD))], [list(map(Call, ODD))], ["ab"], ["pay"], ["pay"], ["look"]]
    runs = [
        agent_run(*own, start_ns=START_NS + at * MINUTE, conversation="talk" if at > 2 else None)
        for at, own in enumerate(turns)
    ]
    land(tmp_path / "traces.duckdb", *runs)
    (folder := tmp_path / "contracts").mkdir()
    (folder / "contracts.yaml").write_text(CONTRACTS)
    return tmp_path / "traces.duckdb", folder, [run[0].trace_id for run in runs]


def paste(folder, blocks):
    lines = [line for block in blocks for line in block.splitlines() if line != "waivers:"]
    (folder / "waivers.yaml").write_text("\n".join(["waivers:", *lines]))


@pytest.mark.slow
def test_the_lines_of_a_run_waive_that_run_alone(desk, cli, tmp_path):
    db, folder, ids = desk
    site = Site(db, [folder], None)
    pages = [visit(site, f"/runs/{ids[at]}") for at in (0, 5)]
    blocks = [each.find("pre").text for page in pages for each in page.all("details.waive")]
    assert len(blocks) == len(ODD) + 1
    assert ids[4] in blocks[-1]
    paste(folder, [*blocks, "  - {cause: gone, reason: old, until: 2020-01-01}"])

    site = Site(db, [folder], None)
    pages = [visit(site, f"/runs/{ids[at]}") for at in (0, 1, 5)]
    assert [page.all("span.badge")[0].get("class") for page in pages] == ["badge waived", "badge fail", "badge waived"]
    assert pages[0].texts("p.reason") == ["Reason: say why this is accepted"] * len(ODD)
    contract = visit(site, "/contract?name=known")
    assert "Expired 2020-01-01" in contract.text
    assert "Reason: say why this is accepted" in contract.text
    for page in (*pages, contract):
        page.assert_inert()

    assert cli("report", folder, "--db", db, "--out", tmp_path / "r.html").returncode == 1
    report = Document((tmp_path / "r.html").read_text()).text
    assert "2 waived failures" in report
    assert "the waiver expired after 2020-01-01" in report


@pytest.mark.browser
def test_the_lines_of_a_cause_waive_it_everywhere(browser, desk):  # noqa: F811
    db, folder, ids = desk
    with Receiver(db, "--contracts", folder) as receiver, tab(browser, receiver.url) as page:
        page.goto(f"{receiver.url}/contract?{urlencode({'name': 'known'})}")
        causes = [link.evaluate("a => a.href") for link in page.locator("td.wide a").all()]
        blocks = []
        for address in [each for each in causes if "cause=ab" not in each]:
            page.goto(address)
            page.get_by_text("Waive this cause").click()
            page.locator(".waive pre").click()
            blocks.append(page.evaluate("getSelection().toString()"))
        assert len(blocks) == len(ODD)
        paste(folder, blocks)

        for _ in range(100):  # the server reads the files again every few seconds
            page.goto(f"{receiver.url}/runs/{ids[1]}")
            if page.locator("h1 .badge.waived").count():
                break
            page.wait_for_timeout(200)
        assert page.locator("h1 .badge").get_attribute("class") == "badge waived"
        assert page.locator("p.reason").count() == len(ODD)
        page.goto(f"{receiver.url}/runs/{ids[2]}")
        assert page.locator("h1 .badge").get_attribute("class") == "badge fail"
