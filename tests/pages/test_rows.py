"""What the pages say of a run beside its verdict: its environment, and the finding that it is listed for."""

import shutil
import time

import pytest

from otel_toolcheck import alerts, times
from otel_toolcheck.pages.site import Site
from otel_toolcheck.store.access import writing
from otel_toolcheck.store.selection import ENVIRONMENT
from tests.pages.support import HOSTILE, MINUTE, land, visit, watch
from tests.traces import agent_run

pytestmark = pytest.mark.slow
CONTRACTS = """
contracts:
  - {name: careful, forbidden: [drop, wipe]}
  - {name: checked, required: [verify]}
  - {name: short, severity: warning, max_tool_calls: 1}
"""
DROP, WIPE = (f"careful: forbidden tool {tool} was called" for tool in ("drop", "wipe"))
UNCHECKED = "checked: required tool verify was never called"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The last run, in prod, fails every contract. The runs just before it are of other environments."""
    folder, start = tmp_path_factory.mktemp("rows"), time.time_ns() - 30 * MINUTE
    scenes = [("prod", ["verify"]), (HOSTILE, ["verify"]), ("staging", ["verify"]), ("prod", ["drop", "wipe"])]
    runs = [
        agent_run(*tools, conversation=f"chat-{n}", resource={ENVIRONMENT: name}, start_ns=start + n * MINUTE)
        for n, (name, tools) in enumerate(scenes)
    ]
    (folder / "contracts.yaml").write_text(CONTRACTS)
    land(folder / "traces.duckdb", *runs)
    watch(folder / "traces.duckdb", folder / "contracts.yaml")
    return folder


@pytest.fixture(scope="module")
def site(folder):
    return Site(folder / "traces.duckdb", [folder / "contracts.yaml"])


def findings(page):
    """Those in the first row of the page's first list of runs."""
    row = page.all("table.runs")[0].find("tbody")[0]
    return [" ".join("".join(line.itertext()).split()) for line in page.all("p.quiet", row)]


def test_every_page_of_runs_names_their_environment(site):
    listed = visit(site, "/runs")
    listed.assert_inert()
    assert [row[3][:7] for row in listed.rows()] == ["prod", "staging", HOSTILE[:7], "prod"]
    failing, staged = listed.run_ids()[:2]
    assert "Environment staging" in visit(site, f"/runs/{staged}").texts(".facts")[0]
    for address in ("/search?q=chat-2", "/conversation?service=shop&conversation=chat-2", f"/traces/{staged}"):
        assert visit(site, address).texts(".environment") == ["staging"]
    compared = visit(site, f"/compare?a={failing}&b={staged}")
    assert [row for row in compared.rows() if "staging" in row] == [["Environment ≠", "prod", "staging"]]


def test_the_usual_run_is_of_the_same_environment(site):
    failing, *_, first = visit(site, "/runs").run_ids()
    assert visit(site, f"/runs/{failing}").follow("Compare with a usual run").run_ids()[:2] == [first, failing]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", [DROP]),
        ("contract=checked", [UNCHECKED]),
        ("cause=forbidden+tool+wipe+was+called", [WIPE]),
        ("contract=short", ["short: expected at most 1 tool call, got 2", DROP]),
        ("contract=health", [DROP]),
    ],
)
def test_a_list_shows_the_finding_that_it_is_about(site, query, expected):
    assert findings(visit(site, f"/runs?{query}")) == expected


def test_an_alert_shows_its_own_finding_and_an_accepted_one_hides_no_other(folder, db):
    shutil.copy(folder / "traces.duckdb", db)
    with writing(db) as connection:
        numbers = {alert.contract: alert.id for alert in alerts.read_alerts(connection)}
    site = Site(db, [folder / "contracts.yaml"])
    assert findings(visit(site, f"/alerts/{numbers['checked']}")) == [UNCHECKED]
    with writing(db) as connection:
        alerts.accept(connection, numbers["careful"], times.now())
    assert findings(visit(site, "/runs")) == [UNCHECKED]
    assert findings(visit(site, "/runs?contract=careful")) == [f"{DROP} accepted", UNCHECKED]


def test_an_alert_says_what_its_other_causes_are(site):
    page = visit(site, "/alerts").follow("the contract careful failed")
    assert "The contract also failed with: forbidden tool " in page.text


def test_the_lines_for_a_cause_say_that_they_ignore_the_filter(site):
    page = visit(site, f"/runs?cause=forbidden+tool+wipe+was+called&where={ENVIRONMENT}=prod")
    assert "in every run, whatever its agent or environment" in page.text
