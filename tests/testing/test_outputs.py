import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from otel_toolcheck.checking.results import Group, Report, Tally
from otel_toolcheck.report.junit import check_junit
from otel_toolcheck.report.markdown import check_markdown
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.testing.evaluation.rendering import evaluation_junit, evaluation_markdown
from otel_toolcheck.testing.evaluation.results import Attempt, Finding, Gate, decide, scenario_result
from tests.testing.support import ROOT
from tests.traces import agent_run

TEXTS = [
    "EVIL @octocat #12 <img src=x> [a](http://x.invalid) **b** :tada:",
    "EVIL ` `` ``` | \\| \\\\| EVIL`",
    "`EVIL\n\n```\n# EVIL\r\n]]> &amp; \x1b[2J \x00 \uffff \ud800 EVIL\\",
]


def report(*texts):
    groups = [Group(text, ["forbidden"], "fail", "error", text, text, 1, ["ab12"]) for text in texts]
    tallies = [Tally(text, "error", 0, 1, 0, 1) for text in texts]
    return Report(1, 0, tallies, groups, {"fail": len(texts)}, 0.5)


def evaluation(*texts):
    def result(text):
        findings = [Finding(text, "forbidden", "fail", "error", text)]
        rest = {"score": 0, "best_score": 0, "seconds": 1, "answers": [], "run_ids": [], "criteria": []}
        return scenario_result(text, "", 1, [Attempt(verdict="fail", findings=findings, output=text, **rest)])

    earlier = decide([result("gone")], Gate(None, None), None, None, [])
    return decide(list(map(result, texts)), Gate(None, None), earlier, texts[0], list(texts[:3]))


def tokens(markdown):
    blocks = MarkdownIt("commonmark").enable("table").parse(markdown)
    return [token for block in blocks for token in block.children or [block]]


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
@pytest.mark.parametrize(("make", "render"), [(report, check_markdown), (evaluation, evaluation_markdown)])
def test_span_text_stays_text_in_markdown(make, render, text):
    markdown = render(make(text))
    assert {token.type for token in tokens(markdown) if "EVIL" in token.content} - {"fence"} == {"code_inline"}
    harmless = tokens(render(make("plain")))
    assert [token.type for token in tokens(markdown)] == [token.type for token in harmless]
    assert "@octocat" not in markdown


@pytest.mark.parametrize(("make", "render"), [(report, check_markdown), (evaluation, evaluation_markdown)])
def test_markdown_fits_a_comment(make, render):
    assert 10_000 < len(render(make(*(f"{number} {'語' * 5000}" for number in range(300)))).encode()) < 65_536


@pytest.mark.parametrize(("make", "render"), [(report, check_junit), (evaluation, evaluation_junit)])
def test_any_text_gives_sound_xml(make, render):
    cases = ElementTree.fromstring(render(make(*TEXTS)).encode()).findall("testsuite/testcase")
    assert cases[0].get("name") == TEXTS[0]
    assert "\\x1b[2J \\x00 \\uffff" in cases[2].find("failure").text


def test_check_writes_both(cli, db, tmp_path):
    Inbox(db).add([*agent_run("quote", "book"), *agent_run("book"), *agent_run("book")])
    contracts = [
        {"name": "booking", "sequence": ["quote", "book"]},
        {"name": "brief", "max_tool_calls": 1, "severity": "warning"},
        {"name": "idle", "when": {"intent": "x"}, "max_tool_calls": 1},
    ]
    (tmp_path / "c.yaml").write_text(json.dumps({"contracts": contracts}))
    xml, markdown = tmp_path / "out" / "j.xml", tmp_path / "m.md"

    def outcomes():
        return {case.get("name"): [each.tag for each in case] for case in ElementTree.parse(xml).iter("testcase")}

    assert cli("check", tmp_path / "c.yaml", "--junit", xml, "--markdown", markdown).returncode == 1
    assert outcomes() == {
        "booking": ["failure"],
        "brief": ["system-out"],
        "idle": ["skipped"],
        "health": ["system-out"],
    }
    assert "| `booking` | 1 | 2 | 0 |" in markdown.read_text()
    assert "`expected tool quote, got book (step 1)` in 2 runs" in markdown.read_text()
    assert cli("check", tmp_path / "c.yaml", "--service", "none", "--junit", xml).returncode == 3
    assert outcomes()["enough was judged"] == ["error"]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflow_passes_actionlint():
    done = subprocess.run(["actionlint", ROOT / "examples/github/toolcheck.yml"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
