import shlex

import pytest

from otel_toolcheck.demo import clients
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.store.inbox import Inbox


def test_the_story_and_the_commands_that_it_offers(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    told = cli("demo")
    assert told.returncode == 0
    first, second = told.stdout.split("Release 2")
    assert "The model is scripted: its replies reach the real openai and anthropic clients" in first
    assert "no violation in 5 runs" in first
    assert "expected tool get_quote, got book_room" in second
    assert "4 violations in 5 runs" in second
    refused, quoted, booked = second.split("behind a guard")[1].splitlines()[2:5]
    assert refused.split()[:2] == ["book_room", "refused."]
    assert "Error: refused by policy: book_room was not run. expected tool get_quote" in refused
    assert (quoted.split(), booked.split()) == (["get_quote", "executed"], ["book_room", "executed"])
    assert "reservo-prod" in second
    assert "service.version went from 1.4.0 to 1.5.0" in second
    assert "toolcheck drift --db toolcheck-demo/traces.duckdb --service reservo-prod" in second
    for line in second.split("Try next:\n")[1].splitlines():
        _, command, *arguments = shlex.split(line)
        tried = cli(command, *arguments)
        assert tried.returncode in ((1,) if command in ("check", "drift") else (0, 1) if command == "diff" else (0,)), (
            line
        )
        assert tried.stdout


@pytest.mark.slow
def test_with_no_sdk_and_twice_over_the_users_files(db, cli, monkeypatch):
    monkeypatch.setattr(clients, "find_spec", lambda name: None)
    Inbox(db).add([Span("a" * 32, "b" * 16, attributes={"gen_ai.operation.name": "chat"})])
    edited = db.with_name("contracts.yaml")
    edited.write_text("mine")
    for _ in range(2):
        told = cli("demo", "--db", db)
        assert "Neither openai nor anthropic is installed" in told.stdout
        assert "no violation in 5 runs" in told.stdout
        assert "4 violations in 5 runs" in told.stdout
        assert "Left out: this store holds other services' runs" in told.stdout
        assert "toolcheck drift" not in told.stdout
    assert edited.read_text() == "mine"
    assert sorted(path.name for path in db.parent.glob("*.yaml")) == ["contracts-2.yaml", "contracts.yaml"]
    assert "23" in cli("sql", "SELECT count(*) FROM runs").stdout
