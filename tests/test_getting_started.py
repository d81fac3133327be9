"""Follows docs/getting-started.md as a reader would: in a shell, with a webhook on loopback in place of Slack."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.test_docs import ROOT, blocks, text_of
from tests.watch.conftest import hook  # noqa: F401 (a fixture)

PAGE = "docs/getting-started.md"


def without_ids_and_times(text):
    return re.sub(r"\b[0-9a-f]{12,}\b|\d{4}-\d\d-\d\d [\d:]+", "*", text)


@pytest.mark.slow
def test_the_page_leads_from_the_first_span_to_the_first_alert(tmp_path, hook):  # noqa: F811
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "SLACK_WEBHOOK_URL": hook.url}

    def shell(command, folder):
        return subprocess.run(["sh", "-ec", command], cwd=folder, env=environment, capture_output=True, text=True)

    (tmp_path / "examples").symlink_to(ROOT / "examples")
    [setup] = blocks(PAGE, "sh")
    folder = Path(shell(re.sub(r"^pip install .*", "", setup) + "pwd", tmp_path).stdout.strip())
    assert folder.is_relative_to(tmp_path.resolve())
    names = re.findall(r"Save this (?:beside it )?as `(.+?)`", text_of(PAGE))
    for name, content in zip(names, blocks(PAGE, "python|yaml"), strict=True):
        (folder / name).write_text(content)

    statuses = []
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(PAGE, "console")), re.MULTILINE):
        done = shell(command, folder)
        assert without_ids_and_times(done.stdout) == without_ids_and_times(shown), (command, done.stderr)
        statuses.append(done.returncode)
    assert statuses == [0, 0, 0, 0, 1, 1]
    assert sorted(message["text"].split(":")[0] for message in hook.taken) == ["Alert 1 fired", "Alert 2 fired"]
