"""The manual and the deployment files agree with the server."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.server.support import TOKEN, Receiver, query

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs" / "receiver.md").read_text()


def test_the_example_request_makes_a_tool_call(receiver):
    command = re.search(r"```sh\n(curl .*?)```", MANUAL, re.DOTALL)[1].replace("http://127.0.0.1:4318", receiver.url)
    assert subprocess.run(command, shell=True, capture_output=True, check=True).stdout == b"{}"
    receiver.landed()
    calls = query(receiver.db, "SELECT name FROM tool_calls WHERE run_id = '5b8efff798038103d269b633813fc60c'")
    assert calls == [("get_quote",)]


def test_the_manual_lists_every_option_and_metric(cli, receiver):
    options = set(re.findall(r"^  (--[a-z-]+)", cli("serve", "--help").stdout, re.MULTILINE))
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", MANUAL, re.MULTILINE))
    assert set(re.findall(r"--[a-z-]+", first_cells)) == options
    metrics = set(re.findall(r"# TYPE (toolcheck_\w+)", receiver.get("/metrics").body.decode()))
    assert set(re.findall(r"toolcheck_\w+", first_cells)) == metrics


@pytest.mark.slow
def test_the_containers_arguments_and_probes_work(db):
    folder = ROOT / "collector"
    dockerfile = (folder / "Dockerfile").read_text()
    _, stateful_set = yaml.safe_load_all((folder / "kubernetes" / "toolcheck.yaml").read_text())
    (container,) = stateful_set["spec"]["template"]["spec"]["containers"]
    compose = yaml.safe_load((folder / "compose.yaml").read_text())["services"]["toolcheck"]["command"]
    default = json.loads(re.search(r"^CMD (.*)", dockerfile, re.MULTILINE)[1])
    assert compose == container["args"]
    assert default == compose[: len(default)]
    for sources in re.findall(r"^COPY ([^-].*) \S+$", dockerfile, re.MULTILINE):
        assert all((ROOT / source).exists() for source in sources.split())

    flags = [flag.replace("0.0.0.0", "127.0.0.1") for flag in compose[1:]]
    with Receiver(db, *flags, env={"TOOLCHECK_TOKEN": TOKEN}) as receiver:
        for probe in "startupProbe", "livenessProbe", "readinessProbe":
            assert receiver.get(container[probe]["httpGet"]["path"], {"Host": "pod.example:4318"}).status == 200
