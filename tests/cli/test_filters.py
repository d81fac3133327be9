"""--agent, --intent and --where choose the same runs on every command."""

import json

import pytest

import otel_toolcheck as toolcheck
from otel_toolcheck.store.access import land
from otel_toolcheck.store.inbox import Inbox
from tests.traces import agent_run

ENV = "deployment.environment.name"
RUNS = {
    "book": agent_run("book", intent="stay", resource={ENV: "prod", "a/b~c": "x=y'", "tier": 2, "beta": True}),
    "wipe": agent_run("wipe", agent="janitor", resource={ENV: "staging", "tier": 2}),
    "old": agent_run("old", intent="stay", resource={"deployment.environment": "prod"}),
    "bare": agent_run("bare"),
}
HEADLESS = agent_run("lost", agent="janitor", service="other")[1:]


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "traces.duckdb"
    Inbox(path).add([span for spans in (*RUNS.values(), HEADLESS) for span in spans])
    land(path)
    return path


@pytest.mark.parametrize(
    ("given", "tools"),
    [
        ("--agent janitor", "wipe"),
        ("--intent stay", "book old"),
        ("--intent (none) --agent desk", "bare"),
        (f"--where {ENV}=prod", "book old"),
        (f"--where {ENV}=(none)", "bare"),
        (f"--where {ENV}=prod --where {ENV}=staging --where tier=2", "book wipe"),
        ("--where a/b~c=x=y' --where beta=true", "book"),
        ("--where tier=2 --where beta=(none)", "wipe"),
        ("--where tier=3", ""),
    ],
)
def test_runs_are_chosen(cli, given, tools):
    listed = json.loads(cli("runs", "--service", "shop", *given.split(), "--format", "json").stdout)
    assert sorted(run["executed"][0]["name"] for run in listed) == tools.split()


@pytest.mark.slow
def test_every_command_keeps_to_the_filter(cli, tmp_path):
    (contracts := tmp_path / "c.yaml").write_text("contracts: [{name: safe, forbidden: [wipe]}]")
    for given, wipes in ((["--agent", "janitor"], 1), (["--intent", "stay"], 0), (["--where", f"{ENV}=prod"], 0)):
        assert [cli(command, contracts, *given).returncode for command in ("check", "replay")] == [wipes] * 2
        assert ("wipe" in cli("learn", *given).stdout) == bool(wipes)
        assert ("wipe" in cli("sql", "SELECT name FROM tool_calls", *given).stdout) == bool(wipes)
        assert json.loads(cli("doctor", *given, "--format", "json").stdout)["runs"] == 2 - wipes
        exported = cli("export", "--out", tmp_path / given[0], *given).stdout
        assert f"Exported {(2 - wipes) * len(RUNS['wipe'])} spans" in exported


def test_results_have_their_intent_and_a_run_that_may_belong_is_noted(db):
    report = toolcheck.check(db, {"name": "none", "max_tool_calls": 0}, where={ENV: ["prod", "staging"]})
    assert sorted(str(result.intent) for result in report.results) == ["None", "stay", "stay"]
    assert report.notes[0].startswith("the filter left out 1 run that may belong")
    assert toolcheck.check(db, service="shop", where={"beta": True}).notes == []


@pytest.mark.parametrize("given", ["prod", "=prod", "tier="])
def test_a_where_that_is_no_pair_is_refused(cli, given):
    refused = cli("runs", "--where", given)
    assert refused.returncode == 2
    assert "--where" in refused.stderr
    assert "needs a key and a value" in refused.stderr


def test_a_run_with_no_service_may_belong_too(tmp_path):
    Inbox(tmp_path / "own.duckdb").add(agent_run("lost", service=None)[1:])
    report = toolcheck.check(tmp_path / "own.duckdb", service="(none)", agent="desk")
    assert report.notes[0].startswith("the filter left out 1 run that may belong")


def test_a_mistyped_filter_is_named(cli):
    assert "no run has the attribute 'teir'" in cli("runs", "--where", "teir=2").stderr
    checked = cli("check", "--where", f"{ENV}=production")
    assert checked.returncode == 3
    assert "no run has the environment 'production'; there are: (none), prod, staging" in checked.stdout
