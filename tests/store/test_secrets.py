"""Other emitters' secrets are judged but not shown, can be masked before they are stored, and are kept private."""

import json
import os
import stat

import pytest

from otel_toolcheck.otlp.records import Event, LogEvent
from otel_toolcheck.store import access, reserve
from otel_toolcheck.store.inbox import Inbox
from tests.traces import Call, Trace

SCHEMA = {"type": "object", "properties": {"password": {"type": "string"}}}
CONTRACT = {
    "name": "careful",
    "args": {"reset_password": {"properties": {"password": {"maxLength": 3}, "dsn": {"maxLength": 3}}}},
    "sequence": [{"tool": "reset_password", "args": {"password": "other"}}],
    "conditions": [{"tool": "*", "must": "args.password == 'a' or args.dsn == 'a' or result.token == 'a'"}],
    "provenance": [{"tool": "*", "arg": "password", "from": ["lookup"]}],
}


def leaking(secret):
    trace = Trace()
    arguments = {"dsn": f"postgres://app:{secret}@db", "password": secret}
    call = Call("reset_password", arguments, {"token": secret})
    agent = trace.agent(attributes={"toolcheck.input": f"use API_KEY={secret}", "app.api_key": secret})
    definitions = json.dumps([{"type": "function", "name": call.name, "parameters": SCHEMA}])
    trace.chat(agent, [call], attributes={"gen_ai.tool.definitions": definitions, "time_to_first_token": 0.5})
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id}
    tool |= {"gen_ai.tool.call.arguments": json.dumps(arguments), "gen_ai.tool.call.result": json.dumps(call.result)}
    failure = {"status_code": 2, "status_message": f"refused, password: {secret}"}
    events = [Event("exception", attributes={"exception.message": f"GET /?api_key={secret}"})]
    trace.span("execute_tool", tool, agent, events=events, **failure)
    trace.chat(agent, [])
    return trace


def stored(db, sql):
    with access.reading(db) as connection:
        return connection.execute(sql).fetchall()


@pytest.mark.slow
def test_secrets_are_judged_and_never_shown(db, cli):
    first, second = leaking("HUSH1"), leaking("HUSH2")
    Inbox(db).add(first.spans + second.spans)
    contracts = db.with_name("contracts.yaml")
    contracts.write_text(json.dumps({"contracts": [CONTRACT]}))
    assert "HUSH1" in cli("sql", "FROM tool_calls").stdout
    checked = cli("check", contracts, "--format", "json")
    messages = {
        finding["message"] for result in json.loads(checked.stdout)["results"] for finding in result["findings"]
    }
    assert checked.returncode == 1
    assert "reset_password failed: GET /?api_key=[masked]" in messages
    assert any(message.startswith("the arguments of reset_password: ") for message in messages)
    page = db.with_name("report.html")
    shown = [
        checked,
        cli("check", contracts),
        cli("runs", "--format", "json"),
        cli("show", first.trace_id),
        cli("show", first.trace_id, "--format", "json"),
        compared := cli("diff", first.trace_id, second.trace_id),
        cli("diff", first.trace_id, second.trace_id, "--format", "json"),
    ]
    assert compared.returncode == 1
    assert {"conditions", "provenance", "args", "sequence"} <= {
        finding["rule"]
        for finding in json.loads(checked.stdout)["results"][0]["findings"]
        if finding["verdict"] == "fail"
    }
    cli("report", contracts, "--out", page)
    for text in [*(command.stdout for command in shown), page.read_text()]:
        assert "reset_password" in text
        assert "HUSH" not in text


@pytest.mark.slow
def test_the_setting_masks_what_lands_in_that_store_alone(db, cli):
    assert cli("settings", "mask_secrets=yes").returncode == 2
    assert "mask_secrets=true" in cli("settings", "mask_secrets=true").stdout
    trace, other = leaking("HUSH"), db.with_name("other.duckdb")
    for store in (db, other):
        Inbox(store).add(trace.spans, [LogEvent(trace.trace_id, trace.spans[1].span_id, "x", body={"token": "HUSH"})])
        access.land(store)
    everything = "SELECT s::VARCHAR FROM spans s UNION ALL SELECT l::VARCHAR FROM log_events l"
    assert "HUSH" not in str(stored(db, everything))
    assert '"time_to_first_token":0.5' in str(stored(db, everything))
    assert stored(db, "SELECT name, args_state, error FROM tool_calls") == [("reset_password", "partial", True)]
    assert json.loads(stored(db, "SELECT parameters FROM tool_definitions")[0][0]) == SCHEMA
    assert stored(other, "SELECT args->>'password' FROM tool_calls") == [("HUSH",)]


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize(
    ("shared", "modes"), [(False, [0o600, 0o700, 0o600, 0o600]), (True, [0o640, 0o750, 0o640, 0o640])]
)
def test_a_new_store_is_private_and_its_files_follow_it(db, usual_umask, monkeypatch, shared, modes):
    if shared:
        with access.writing(db):
            db.chmod(0o640)
    inbox = Inbox(db)
    inbox.add(leaking("HUSH").spans)
    monkeypatch.setattr(reserve, "missing_bytes", lambda _: 10)
    with access.writing(db):
        files = [db, inbox.folder, inbox.files()[0].path, reserve.reserve_path(db)]
    assert [stat.S_IMODE(file.stat().st_mode) for file in files] == modes
