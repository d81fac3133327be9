"""The steps of "Adding a rule" in docs/development.md, followed on a copy of the package."""

import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
SCRIPT = """
from otel_toolcheck.store.access import in_memory
from tests.contracts.support import judged, written

runs = [written(text) for text in ("a → b", "a", "a → …")]
with in_memory([span for run in runs for span in run]) as connection:
    found = {result.trace_id: result.verdict for result in judged(connection, {"name": "c", "min_tool_calls": 2})}
print(*(found[run[0].trace_id] for run in runs))
"""


def insert_before(path, anchor, line):
    path.write_text(path.read_text(encoding="utf-8").replace(anchor, f"    {line}\n{anchor}", 1), encoding="utf-8")


def test_a_rule_can_be_added_as_the_docs_say(tmp_path):
    section = (ROOT / "docs/development.md").read_text(encoding="utf-8").partition("# Adding a rule\n")[2]
    key, entry, sql = [textwrap.dedent(block).strip() for block in re.findall(r"```\w+\n(.*?)```", section, re.S)[:3]]
    for folder in ("otel_toolcheck", "queries"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "tests").symlink_to(ROOT / "tests")

    def judge():
        return subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True, check=False)

    insert_before(tmp_path / "otel_toolcheck/rules/language.py", "    max_tool_calls:", key)
    assert "min_tool_calls must be both in rules/language.py and in CONTRACT_RULES" in judge().stderr

    insert_before(tmp_path / "otel_toolcheck/rules/table.py", '    Rule("max_tool_calls"', f"{entry},")
    (tmp_path / "queries/rules/min_tool_calls.sql").write_text(sql)
    done = judge()
    assert done.stdout == "pass fail unknown\n", done.stderr
