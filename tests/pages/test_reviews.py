"""The pages /upgrade and /outliers, new questions on the pages, and what `forget` leaves of them."""

import shlex
import shutil

import pytest

from otel_toolcheck.pages import reviews
from otel_toolcheck.pages.site import Site
from tests.pages.reviewed import NEW_QUESTION
from tests.pages.support import MINUTE, land, visit
from tests.traces import START_NS, agent_run

pytestmark = pytest.mark.slow
STAGING = "where=deployment.environment.name%3Dstaging"


@pytest.fixture(scope="module")
def site(upgraded):
    return Site(upgraded, [upgraded.with_name("contracts.yaml")])


@pytest.mark.parametrize("page", ["/upgrade", "/outliers"])
def test_each_environment_has_a_card_and_the_filter_picks_runs(site, page):
    assert visit(site, page).texts("b.environment") == ["production", "staging"]
    assert visit(site, f"{page}?{STAGING}").texts("b.environment") == ["staging"]
    assert visit(site, f"{page}?where=tenant%3Dnobody").texts("b.environment") == []


def test_a_finding_gives_the_shares_of_its_row_too(site):
    page = visit(site, "/upgrade")
    row = next(row for row in page.rows() if row[0] == "verify_identity is used")
    old, new = (side.partition(" ")[0] for side in row[1:3])
    assert f"among like runs (as observed, {old} on the old side and {new} on the new)" in page.text
    assert row[-1] == "finding, other mix"
    assert "their gap is not the change" in page.text


@pytest.mark.parametrize(
    ("page", "printed"), [("/upgrade", "(staging): not judged (14 runs"), ("/outliers", "in 15 runs")]
)
def test_a_page_that_reads_only_the_latest_runs_shows_the_command_for_all(site, cli, monkeypatch, page, printed):
    monkeypatch.setattr(reviews, "_MOST_COMPARED", 20)
    monkeypatch.setattr(reviews, "_MOST_REVIEWED", 5)
    [command] = visit(site, f"{page}?{STAGING}").texts("code.command")
    done = cli(*shlex.split(command)[1:])
    assert printed in done.stdout
    assert "production" not in done.stdout


@pytest.mark.parametrize("page", ["/", "/alerts"])
def test_new_questions_are_news_with_their_runs(site, page):
    shown = visit(site, page)
    assert "12 runs came with new questions" in shown.text
    [example] = shown.all("p.asked")
    assert NEW_QUESTION in shown.follow(example.find("a")).text
    shown.assert_inert()
    assert "New questions" not in visit(site, f"{page}?{STAGING}").text


def test_a_forgotten_run_is_no_example_of_news(upgraded, db, cli):
    shutil.copy(upgraded, db)
    before = visit(Site(db), "/alerts")
    [run_id] = before.run_ids()
    assert NEW_QUESTION in before.text
    cli("forget", "--run", run_id, "--yes")
    after = visit(Site(db), "/alerts")
    assert ("12 runs came with new questions" in after.text, NEW_QUESTION in after.text) == (True, False)
    assert run_id not in cli("sql", "FROM drift_looks", "--format", "json").stdout


def test_upgrade_opens_on_a_change_that_one_agent_had(db):
    def run(minute, agent, model, release):
        labels = {"attributes": {"gen_ai.request.model": model}, "resource": {"service.version": release}}
        return agent_run("look", agent=agent, start_ns=START_NS + minute * MINUTE, **labels)

    land(db, run(0, "desk", "a", "1"), run(1, "desk", "a", "2"), run(2, "clerk", "b", "3"))
    assert visit(Site(db), "/upgrade").form() == {"attribute": ["service.version"], "old": ["1"], "new": ["2"]}
    assert "takes an agent with two different values" in visit(Site(db), "/upgrade?attribute=model").text
    land(db, run(3, "clerk", "c", "3"))
    assert visit(Site(db), "/upgrade").form() == {"attribute": ["model"], "old": ["b"], "new": ["c"]}
