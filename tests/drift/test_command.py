import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from otel_toolcheck.store.access import land
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.prune import prune
from tests.drift.traffic import BOOKING, DAY, SKIPPED, START, mixed, steady

HOSTILE = "[red]x\x1b[2J'); DROP TABLE runs; --"
CONTRACTS = "contracts:\n  - {name: quoted, when: {service: shop}, order: [{tool: book_room, after: get_quote}]}\n"


@pytest.fixture(scope="module")
def landed(tmp_path_factory):
    path = tmp_path_factory.mktemp("drift") / "traces.duckdb"
    Inbox(path).add(
        steady(0, 7, 700, version="1.4")
        + mixed(7, 1, 120, 4, SKIPPED, version="1.5")
        + steady(0, 7, 140, service="odd")
        + steady(7, 1, 20, (*BOOKING, HOSTILE), service="odd")
        + steady(0, 8, 40, service="tiny")
    )
    land(path)
    return path


@pytest.fixture
def db(tmp_path, landed):
    return Path(shutil.copy(landed, tmp_path))


def test_drift_exits_1_and_names_the_step_and_the_release(cli):
    done = cli("drift", "--window", "1d", "--baseline", "7d", "--until", "2026-09-09", "--service", "shop")
    assert done.returncode == 1
    assert "shop / desk: DRIFT (120 runs against 700)" in done.stdout
    assert "book_room follows list_rooms directly in 25% of runs, up from 0%" in done.stdout
    assert "service.version went from 1.4 to 1.5" in done.stdout


def test_no_drift_exits_0(cli):
    done = cli("drift", "--until", "2026-09-07", "--format", "json")
    assert (done.returncode, json.loads(done.stdout)["drift"], json.loads(done.stdout)["findings"]) == (0, False, [])


def test_the_window_ends_with_the_newest_run_and_says_so(cli):
    done = cli("drift", "--service", "shop")
    assert done.returncode == 1
    assert "ends with the newest run, at 2026-09-08T23:48" in done.stderr


def test_too_few_runs_exit_3_with_the_size_that_could_have_been_seen(cli):
    done = cli("drift", "--service", "tiny", "--until", "2026-09-09")
    assert done.returncode == 3
    assert re.search(r"too few runs \(each side needs 100\): .*(from about \d+%|no change of any size)", done.stdout)
    assert cli("drift", "--until", "2020-01-01").returncode == 3


def test_span_text_stays_text(cli):
    done = cli("drift", "--service", "odd", "--until", "2026-09-09")
    assert r"[red]x\x1b[2J'); DROP TABLE runs; -- is new" in done.stdout
    assert "\x1b" not in done.stdout


def test_a_contracts_failure_rate_is_evidence(cli, tmp_path):
    (tmp_path / "c.yaml").write_text(CONTRACTS)
    done = cli("drift", tmp_path / "c.yaml", "--service", "shop", "--until", "2026-09-09", "--format", "json")
    [finding] = json.loads(done.stdout)["findings"]
    assert "the contract quoted fails in 25% of the runs that it judges, up from 0%" in finding["evidence"]


@pytest.mark.slow
@pytest.mark.parametrize("saved_with_it", [True, False])
def test_a_contract_that_a_pinned_baseline_lacks_is_named(cli, tmp_path, saved_with_it):
    (contracts := tmp_path / "c.yaml").write_text(CONTRACTS)
    cli("baseline", "save", "good", *[contracts] * saved_with_it, "--until", "2026-09-08")
    done = cli("drift", contracts, "--baseline", "good", "--service", "shop", "--until", "2026-09-09")
    assert ("no verdict of theirs: quoted" in " ".join(done.stdout.split())) != saved_with_it


@pytest.mark.slow
def test_compare_lists_the_values_when_one_is_not_there(cli):
    assert cli("drift", "--compare", "service.version=1.4,1.5").returncode == 1
    done = cli("drift", "--compare", "service.version=1.4,1.6")
    assert done.returncode == 3
    assert "The values of service.version are: 1.4, 1.5" in done.stderr


@pytest.mark.slow
def test_a_pinned_baseline_survives_prune(cli, db):
    assert cli("baseline", "save", "good", "--until", "2026-09-08").stdout.startswith("Saved good: 875 runs")
    assert "add --replace" in cli("baseline", "save", "good").stderr
    prune(db, START + 7 * DAY)
    arguments = ("drift", "--service", "shop", "--until", "2026-09-09", "--format", "json")
    assert cli(*arguments).returncode == 3
    [finding] = json.loads(cli(*arguments, "--baseline", "good").stdout)["findings"]
    assert (finding["tools"][0], finding["causes"][0]["after"]) == ("get_quote", "1.5")
    assert "stratified by intent" in cli(*arguments, "--baseline", "good", "--by", "tenant").stderr
    assert [row["runs"] for row in json.loads(cli("baseline", "list", "--format", "json").stdout)] == [875]
    assert cli("baseline", "delete", "good").returncode == 0
    assert "no baseline named 'good'" in cli(*arguments, "--baseline", "good").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("drift --window 0s", "--window: '0s' must be at least a second"),
        ("drift --window soon", "--window: 'soon' is not a duration"),
        ("drift --baseline 7", "--baseline: '7' is not a duration"),
        ("drift --season 3h", "--season: '3h' is not a season"),
        ("drift --compare model=a", "two different values"),
        ("drift --compare model=a,b --baseline 7d", "cannot go with --baseline"),
        ("drift --since 2026-09-01 --until 2026-09-03 --window 1d", "give two of them"),
        ("drift --until 0001-01-02", "before the year 1"),
        ("baseline save 7d", "cannot name a baseline"),
        ("baseline save none --service nobody", "no runs match"),
    ],
)
def test_bad_usage_is_named(cli, arguments, message):
    done = cli(*arguments.split())
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.slow
def test_the_commands_of_the_manual_run(cli, tmp_path, monkeypatch):
    (tmp_path / "contracts.yaml").write_text(CONTRACTS)
    monkeypatch.chdir(tmp_path)
    text = (Path(__file__).parents[2] / "docs" / "drift.md").read_text()
    commands = re.findall(r"^toolcheck (.*?)(?: +#.*)?$", text, re.MULTILINE)
    assert len(commands) > 5
    for command in commands:
        done = cli(*shlex.split(command))
        assert done.returncode in (0, 1, 3), (command, done.stderr)
        assert "Traceback" not in done.stderr


def test_the_sql_of_the_manual_runs_by_hand(db, monkeypatch):
    import duckdb

    root = Path(__file__).parents[2]
    [script] = re.findall(r"```sql\n(.*?)```", (root / "docs" / "drift.md").read_text(), re.DOTALL)
    script = re.sub(r"^\.read (.*)$", lambda read: (root / read[1]).read_text(), script, flags=re.MULTILINE)
    with duckdb.connect(db, read_only=True) as connection:
        assert ("shop", ["list_rooms", "book_room"], 30) in connection.execute(script).fetchall()


@pytest.mark.slow
def test_a_run_dated_in_the_future_does_not_move_the_window(cli, db):
    Inbox(db).add(steady(36_500, 1, 1))
    done = cli("drift", "--service", "shop")
    assert done.returncode == 1
    assert "Runs dated in the future, up to 2126-" in done.stderr


@pytest.mark.slow
def test_an_upgrade_is_not_called_safe_by_contracts_that_matched_nothing(cli, db, tmp_path):
    Inbox(db).add(steady(0, 1, 110, service="new", version="a") + steady(1, 1, 110, service="new", version="b"))
    (contracts := tmp_path / "c.yaml").write_text(CONTRACTS)
    asked = ("drift", "--compare", "service.version=a,b", "--service", "new")
    assert cli(*asked).returncode == 0
    done = cli(*asked, contracts)
    assert (done.returncode, "The contract quoted matched no run." in done.stderr) == (3, True)
