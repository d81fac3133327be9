"""The examples of the docs, and the recorded cases, give the verdicts that are written beside them."""

import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.rules.editor_schema import editor_schema
from otel_toolcheck.rules.language import Contract, Health
from otel_toolcheck.rules.table import NOT_RULES
from otel_toolcheck.sources.files import read_batches
from otel_toolcheck.sql import QUERIES
from otel_toolcheck.store.access import in_memory
from tests.contracts.support import judged, written

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/contracts.md").read_text(encoding="utf-8")
POLICIES = (ROOT / "docs/policies.md").read_text(encoding="utf-8")
WHOLE_FILES = [re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1] for page in (PAGE, POLICIES)]
EXAMPLES = [
    (contract, re.findall(r"\| `(.*)` \| (\w+) \| ?(.*?) ?\|\n", table))
    for contract, table in re.findall(r"```yaml\n([^`]*)```\n\n(\| run .*\n(?:\|.*\n)+)", PAGE + POLICIES)
]
RULES = Contract.model_fields.keys() - NOT_RULES | {"when"}


def spans_in(*paths):
    return [span for path in paths for batch in read_batches(path) for span in batch.spans]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contracts")
    (folder / "checks").mkdir()
    (folder / "checks/no_double_booking.sql").write_text(re.search(r"```sql\n(.*?)```", PAGE, re.DOTALL)[1])
    contracts, spans, rows = [], [], {}
    for number, (text, table) in enumerate(EXAMPLES):
        contract = {"name": str(number), "when": {}} | yaml.safe_load(text)
        contract["when"]["service"] = str(number)
        contracts.append(contract)
        for run, _, _ in table:
            spans += written(run, str(number))
            rows[spans[-1].trace_id] = number, run
    (folder / "contracts.yaml").write_text(json.dumps({"contracts": contracts}))
    with in_memory(spans) as connection:
        return {rows.get(result.trace_id): result for result in judged(connection, folder / "contracts.yaml")}


@pytest.mark.parametrize(
    ("number", "run", "verdict", "message"),
    [(number, *row) for number, (_, table) in enumerate(EXAMPLES) for row in table],
)
def test_example(outcomes, number, run, verdict, message):
    result = outcomes.get((number, run))
    assert (result.verdict if result else "unmatched") == verdict
    messages = {finding.message for finding in result.findings if finding.verdict == verdict} if result else set()
    assert messages == ({message} if message else set())


def test_every_rule_has_a_file_and_an_example_that_passes_and_one_that_fails():
    assert {path.stem for path in (QUERIES / "rules").iterdir()} == RULES | set(Health.model_fields)
    for verdict in ("pass", "fail"):
        shown = {
            key for text, table in EXAMPLES for key in yaml.safe_load(text) if verdict in [row[1] for row in table]
        }
        assert shown >= RULES


def test_the_health_page_gives_each_default():
    page = (ROOT / "docs/health.md").read_text(encoding="utf-8")
    assert dict(re.findall(r"\| `(\w+)` \|.*\| (\w+) \|", page)) == dict(Health())


def test_the_editor_schema_is_current():
    stored = (ROOT / "docs/contracts.schema.json").read_text(encoding="utf-8")
    assert stored == editor_schema(), "run: toolcheck lint --schema > docs/contracts.schema.json"


def test_the_editor_schema_agrees_with_the_loader():
    validator = Draft202012Validator(json.loads(editor_schema()))
    for document in [
        *WHOLE_FILES,
        *(path.read_text() for path in (ROOT / "tests/data/cases").glob("*/contracts.yaml")),
    ]:
        assert load_contracts(yaml.safe_load(document)).contracts
        validator.validate(yaml.safe_load(document))
    for wrong in ({"forbiden": []}, {"required": "a"}, {"sequence": None}, {"sequence": [{"tol": "a"}]}):
        assert not validator.is_valid({"contracts": [{"name": "c", **wrong}]})


@pytest.mark.parametrize("folder", ["basic", "full", "policy"])
def test_recorded_cases(store, folder):
    folder = ROOT / "tests/data/cases" / folder
    found = judged(store(spans_in(folder / "traces.jsonl")), folder / "contracts.yaml", health=True)
    for case in json.loads((folder / "expected.json").read_text()):
        by_contract = {result.contract: result for result in found if result.trace_id in case["trace_ids"]}
        if isinstance(case["verdict"], dict):  # several runs
            assert Counter(result.verdict for result in found if result.contract == case["case"]) == case["verdict"]
            continue
        own = by_contract.get(case["case"])
        assert (own.verdict if own else "unmatched") == case["verdict"], case
        if "rule" in case:
            assert any(each.rule == case["rule"] and case.get("says", "") in each.message for each in own.findings), (
                case
            )
        if "health" in case:
            assert [each.rule for each in by_contract["health"].findings] == [case["health"]] * bool(case["health"]), (
                case
            )


def test_health_checks_are_quiet_on_the_recorded_emitters(store):
    connection = store(spans_in(*(ROOT / "tests/data/emitters").glob("*.jsonl.gz")))
    causes = {finding.cause for result in judged(connection, health=True) for finding in result.findings}
    assert causes == {"get_quote failed", "get_quote was used in more than three turns running"}


@pytest.mark.slow
def test_the_arithmetic_example(tmp_path, db, cli):
    example = ROOT / "examples/arithmetic"
    subprocess.run([sys.executable, example / "agent.py"], cwd=tmp_path, check=True, capture_output=True)
    done = cli("check", example / "contracts.yaml")
    assert done.returncode == 1
    printed = re.search(r"```text\n(.*?)```", (example / "README.md").read_text(), re.DOTALL)[1]
    assert re.sub("[0-9a-f]{12}", "RUN", done.stdout) == re.sub("[0-9a-f]{12}", "RUN", printed)
