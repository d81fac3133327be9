import json
import random
import re
import shlex
from pathlib import Path

import pytest

from benchmarks.outliers import measure
from benchmarks.question_traffic import Pool
from otel_toolcheck.drift.outliers import find_outliers
from otel_toolcheck.pages.site import Site
from otel_toolcheck.report.outliers import print_reviews
from otel_toolcheck.store.access import reading
from otel_toolcheck.store.selection import Selection
from tests.drift.traffic import DAY, START, spread
from tests.pages.support import land, visit
from tests.traces import START_NS, Trace

TASKS = {"find_flight": "I need a flight to", "get_weather": "Will it rain in", "find_hotel": "请帮我订酒店"}
CITIES = ("Oslo", "Lima", "Rome", "Kyiv", "Pune")
HOSTILE = "Will it rain <script>\x1b[2J at https://u:hunter2hunter2@example.com"
ODD = [(HOSTILE, "find_flight"), ("请帮我订酒店", "get_weather"), ("I need a flight", "wipe"), ("xyzzy", "find_hotel")]
CONTRACTS = "contracts: [{name: no wipe, forbidden: [wipe]}]"


def asked(at, question, tool, service="trips"):
    trace = Trace(service, START_NS + int((at - START).total_seconds()) * 10**9)
    root = trace.agent()
    model = "gpt-4.1" if at >= START + 7 * DAY else "gpt-4o"
    unrecorded = {} if question else {"gen_ai.input.messages": None}
    trace.loop(root, tool, question=question or "", attributes={"gen_ai.request.model": model} | unrecorded)
    return trace.spans


def usual(at, number):
    tool = list(TASKS)[number % 3]
    return asked(at, f"{TASKS[tool]} {CITIES[number % 5]}", tool)


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    path = tmp_path_factory.mktemp("outliers") / "traces.duckdb"
    land(
        path,
        spread(0, 8, 80, usual),
        spread(7, 0.5, len(ODD), lambda at, number: asked(at, *ODD[number])),
        spread(6, 2, 4, lambda at, number: asked(at, "hello" if number % 2 else None, "greet", "young")),
    )
    path.with_name("contracts.yaml").write_text(CONTRACTS)
    return path


@pytest.fixture(scope="module")
def reviews(db):
    with reading(db) as connection:
        return {review.service: review for review in find_outliers(connection, Selection(), START + 7 * DAY)}


def test_a_wrong_or_new_tool_is_listed_beside_what_similar_runs_did(reviews):
    found = {outlier.tool: outlier for outlier in reviews["trips"].outliers}
    assert (len(reviews["trips"].outliers), set(found)) == (3, {"find_flight", "get_weather", "wipe"})
    assert found["get_weather"].message == (
        "get_weather is in under 0.1% of the runs with similar questions, which use find_hotel (100%)"
    )
    assert found["wipe"].message.startswith("wipe is in no run of the baseline; runs with similar questions use find_f")
    assert [run.tools for run in found["find_flight"].similar] == [["get_weather"]] * 3


def test_what_could_not_be_compared_is_said_and_questions_stay_text(reviews, capsys):
    print_reviews(list(reviews.values()), 20)
    printed = capsys.readouterr().out
    assert "trips / " in printed
    assert "too few runs: the baseline has 1 complete run with a question, and needs 20" in printed
    assert "left out for having no question: 1 run; toolcheck.instrument(questions=True)" in printed
    assert "\x1b" not in printed
    assert "hunter2" not in printed


def test_the_command_fails_no_gate(cli, db):
    done = cli("outliers", "--window", "1d", "--baseline", "7d", "--db", db, "--format", "json")
    listed = json.loads(done.stdout)
    assert (done.returncode, sorted(one["tool"] for one in listed)) == (0, ["find_flight", "get_weather", "wipe"])
    assert all(one["run_id"] == one["trace_id"] and one["tool"] in one["message"] for one in listed)
    assert "young" in done.stderr


def test_the_pages_show_outliers_and_the_upgrade(db):
    site = Site(db, [db.with_name("contracts.yaml")])
    page = visit(site, "/outliers?service=trips")
    assert "3 outliers in" in page.text
    assert "<script>" in page.text
    assert not page.all("script")
    upgrade = visit(site, "/upgrade?last=all&service=trips")
    assert "the contract no wipe fails in 1 of 14 runs on the new side, and in none of 70 on the old" in upgrade.text
    assert "7.1% (1 of 14)" in upgrade.text
    assert "two different values" in visit(site, "/upgrade?attribute=service.version").text
    assert visit(site, "/upgrade?attribute=x").status == 400


@pytest.mark.slow
def test_the_commands_of_the_manual_run(cli, db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (Path(__file__).parents[2] / "docs" / "upgrades.md").read_text()
    commands = re.findall(r"^toolcheck (.*?)(?: +#.*)?$", text, re.MULTILINE)
    (tmp_path / "contracts.yaml").write_text(CONTRACTS)
    statuses = [cli(*shlex.split(command), "--db", db).returncode for command in commands]
    assert statuses == [1, 1, 3, 0, 0]
    assert "`contract no wipe fails` | 0% (0 of 70) | 7.1% (1 of 14)" in (tmp_path / "upgrade.md").read_text()


def test_the_benchmark_lists_most_wrong_tools_and_few_clean_runs():
    rng, words = random.Random(1), [first + second for first in "abcdefghij" for second in "klmnopqrst"]
    runs = [
        {"intent": tool, "question": " ".join([start, *rng.sample(words, 4)]), "calls": [{"name": tool, "args": {}}]}
        for tool, start in TASKS.items()
        for _ in range(2400)
    ]
    totals = measure(Pool(runs), "mild", "1", 1, None)
    assert totals[True, True] > 4 * totals[True, False]
    assert totals[False, True] < 0.03 * totals[False, False]
