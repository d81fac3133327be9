"""The filter of the pages and of a report, and the commands that pages show."""

import os
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from otel_toolcheck.pages import report
from otel_toolcheck.pages.site import Site
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.store.selection import ENVIRONMENT, Selection
from tests.pages.support import MINUTE, Document, land, visit, watch
from tests.traces import START_NS, agent_run

DAY = 24 * 60 * MINUTE


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    """The busiest agent stopped three days before the other began."""
    path = tmp_path_factory.mktemp("two") / "traces.duckdb"
    labels = [{ENVIRONMENT: "prod", "tier": "a"}, {ENVIRONMENT: "prod", "tier": "b"}, {ENVIRONMENT: "staging"}, {}]
    land(
        path,
        *(agent_run("look", start_ns=START_NS + n * MINUTE, resource=own) for n, own in enumerate(labels)),
        agent_run("pay", agent="clerk", intent="refund", start_ns=START_NS + 3 * DAY, resource={"tier": "c"}),
    )
    return path


@pytest.mark.parametrize(
    ("query", "agent"),
    [("", "desk"), ("intent=refund", "clerk"), ("where=tier=c", "clerk"), ("since=2026-09-03", "clerk")],
)
@pytest.mark.slow
def test_paths_opens_on_the_busiest_agent_that_fits(db, query, agent):
    page = visit(Site(db), f"/paths?{query}")
    assert page.texts("h1") == [f"Paths of shop / {agent}"]
    assert page.all("a.edge")


@pytest.mark.slow
def test_where_is_kept_by_the_form_and_by_every_link(db):
    pairs = [f"{ENVIRONMENT}=prod", f"{ENVIRONMENT}=staging", "tier=a"]
    page = visit(Site(db), "/?" + "&".join(f"where={pair}" for pair in pairs))
    assert page.texts(".totals")[0].startswith("runs 1 pass 1")
    environments = next(select for select in page.all("select") if select.get("name") == "where")
    assert [option.text for option in environments] == ["All", "(none)", "prod", "staging"]
    assert page.form()["where"] == pairs
    filtered = [link.get("href") for link in page.all("a") if "?" in link.get("href")]
    assert len(filtered) > 10
    assert all(parse_qs(urlsplit(address).query)["where"] == pairs for address in filtered)


@pytest.mark.parametrize(
    ("address", "said", "kept"),
    [
        ("/?since=yesterdy&agent=desk", "'yesterdy' is not a time", {"since": ["yesterdy"], "agent": ["desk"]}),
        ("/runs?verdict=failed&tool=pay", "'failed' is not one of", {"verdict": ["failed"], "tool": ["pay"]}),
        ("/runs?agnet=desk&last=1h", "no filter 'agnet'; did you mean 'agent'?", {"last": ["1h"]}),
        ("/contracts?verdict=fail", "no filter 'verdict'", {}),
        ("/alerts?where=prod", "'prod' needs a key and a value", {"where": ["prod"]}),
        ("/?agent=desk&agent=clerk", "it takes one value", {"agent": ["desk", "clerk"]}),
        ("/?since=2h&last=soon", "'soon' is not a duration", {"since": ["2h"], "last": ["soon"]}),
        ("/runs?contract=helth", "did you mean 'health'?", {"contract": ["helth"]}),
        ("/paths?baseline_until=x", "'x' is not a time", {"baseline_until": ["x"]}),
    ],
)
def test_a_mistake_is_shown_with_the_form_and_what_was_typed(db, address, said, kept):
    page = visit(Site(db), address)
    assert page.status == 400
    assert said in page.text
    assert page.form() == kept


@pytest.mark.slow
def test_a_report_keeps_to_its_selection_also_when_that_is_empty(db):
    def written(**chosen):
        return Document(report.build(db, ContractSet(), Selection(**chosen), 0.5, None)[1])

    page = written(agent="desk", intent="(none)", where=((ENVIRONMENT, "prod"),))
    assert [totals.split()[1] for totals in page.texts(".totals")] == ["2"]
    assert f"2 runs, agent desk, intent (none), {ENVIRONMENT}=prod" in page.text
    empty = written(until=Selection.parse(None, None, "2020-01-01").until)
    assert "0 runs until Jan 1 2020" in empty.text
    assert not empty.all(".chart") + empty.all(".totals") + empty.all(".spark")


@pytest.mark.slow
def test_the_commands_that_pages_show_run_as_they_stand_from_another_folder(tmp_path, monkeypatch):
    folder = tmp_path / "Ann's $HOME files"
    folder.mkdir()
    monkeypatch.chdir(folder)
    db, contracts, config = Path("my traces.duckdb"), Path("c.yaml"), Path("w.yaml")
    land(db, agent_run("wipe", start_ns=time.time_ns() - 10 * MINUTE))
    contracts.write_text("contracts: [{name: safe, forbidden: [wipe]}]")
    config.write_text("contracts: [c.yaml]")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(site, address, word):
        (line,) = (code.text for code in visit(site, address).all(".command") if code.text.split()[1] == word)
        return subprocess.run(
            ["sh", "-c", line], cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )

    assert "wipe" in run(Site(db), "/contracts?agent=desk", "learn").stdout
    assert not visit(Site(db, [contracts]), "/").all(".command")  # a watch with no config would not judge them
    site = Site(db, [contracts], config=config)
    assert "the contract safe failed" in run(site, "/", "watch").stdout
    assert run(site, "/alerts/1", "accept").returncode == 0
    assert visit(site, "/alerts").texts(".badge") == ["✓ accepted"]
    assert [own.name for own in tmp_path.iterdir()] == [folder.name]


def test_no_template_writes_a_command_without_its_store():
    templates = Path(report.__file__).with_name("templates").glob("*.html")
    assert [own.name for own in templates if "<code>toolcheck " in own.read_text(encoding="utf-8")] == []


@pytest.mark.slow
def test_a_report_with_an_open_alert_is_not_headed_pass(tmp_path):
    db, contracts = tmp_path / "traces.duckdb", tmp_path / "c.yaml"
    land(db, agent_run("wipe", start_ns=time.time_ns() - 10 * MINUTE))
    contracts.write_text("contracts: [{name: safe, forbidden: [wipe]}]")
    watch(db, contracts)
    outcome, html = report.build(db, ContractSet(), Selection(), 0.5, None)
    assert outcome.exit_status == 0
    assert Document(html).texts("h1") == ["Report ▲ 1 open alert"]
    assert "1 open alert" in Document(html).texts("title")[0]
