"""`toolcheck replay`, and the examples of docs/guard.md."""

import doctest
import json
import re
from pathlib import Path

import pytest

from otel_toolcheck.names import REFUSAL
from otel_toolcheck.store import landing
from otel_toolcheck.store.access import writing
from tests.contracts.support import without
from tests.traces import START_NS, Call, agent_run

DOC = Path(__file__).parents[2] / "docs/guard.md"
HOUR_NS = 3600 * 10**9


@pytest.fixture
def contracts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("contracts.yaml").write_text(re.search(r"```yaml\n(.*?)```", DOC.read_text(), re.DOTALL)[1])


def store(db, *runs):
    with writing(db) as connection:
        landing.add(connection, [span for spans in runs for span in spans], [])


def test_the_page_s_python(contracts):
    text = "\n".join(re.findall(r"```pycon\n(.*?)```", DOC.read_text(), re.DOTALL))
    failed, tried = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, "guard.md", None, 0))
    assert (failed, tried > 5) == (0, True)


def test_the_page_s_replay(contracts, db, cli):
    verified, refund = Call("verify_identity", result={"verified": True}), Call("issue_refund", {"amount": 50})
    unrecorded = without(agent_run(verified, refund), "gen_ai.tool.call.result", "gen_ai.input.messages")
    store(
        db,
        agent_run(verified, refund),
        agent_run(refund),
        agent_run(verified, Call(refund.name, {"amount": 900})),
        unrecorded,
    )
    done = cli("replay", "contracts.yaml")
    printed = re.search(r"\$ toolcheck replay contracts.yaml\n(.*?)```", DOC.read_text(), re.DOTALL)[1]
    assert (done.returncode, re.sub("[0-9a-f]{32}", "RUN", done.stdout)) == (1, printed)
    report = json.loads(cli("replay", "contracts.yaml", "--format", "json").stdout)
    assert [report[key] for key in ("calls", "blocked", "asked", "unknown")] == [7, 1, 1, 1]
    assert [cause["action"] for cause in report["causes"]] == ["ask", "block", "unknown"]
    assert cli("replay", "contracts.yaml", "--service", "other").returncode == 3


def test_runs_before_the_selection_count_and_time_is_the_runs_own(db, cli, tmp_path):
    rules = [
        {"name": "hourly", "limits": [{"tool": "pay", "max": 1, "within": "90m"}]},
        {"name": "known", "scope": "conversation", "order": [{"tool": "pay", "after": "verify"}]},
        {"name": "flagged", "order": [{"tool": "pay", "never_after": "flag"}]},
    ]
    (file := tmp_path / "c.yaml").write_text(json.dumps({"contracts": rules}))
    refused = Call("flag", result=REFUSAL, traced=False)
    paths = {0: ["verify"], 4: ["pay"], 5: ["pay", refused], 8: [refused, "pay"]}
    store(db, *(agent_run(*path, conversation="c", start_ns=START_NS + at * HOUR_NS) for at, path in paths.items()))
    report = json.loads(cli("replay", file, "--since", "2026-09-01T05:00:00Z", "--format", "json").stdout)
    assert (report["runs"], report["calls"]) == (2, 2)
    assert [(cause["contract"], cause["calls"]) for cause in report["causes"]] == [("flagged", 1), ("hourly", 1)]
    assert cli("replay", file, "--until", "2026-09-01T05:00:00Z").returncode == 0


def test_show_and_the_report_name_a_refusal(db, cli, tmp_path):
    store(db, spans := agent_run(Call("drop_table", result=REFUSAL, traced=False)))
    assert "refused by a guard" in cli("show", spans[0].trace_id).stdout
    cli("report", "--out", tmp_path / "report.html")
    assert "Refused by a guard" in (tmp_path / "report.html").read_text()
