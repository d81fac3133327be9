"""Running pytest on a project of its own, and a model behind the real clients."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import httpx2

from tests.capture import wire

ROOT = Path(__file__).parents[2]


def run_pytest(folder, *arguments, plugins=(), **variables):
    """The finished process, with `.failures`: each test's name, and its failure's text or None."""
    report = Path(folder, "report.xml")
    loaded = [word for name in ("otel_toolcheck.testing.plugin", *plugins) for word in ("-p", name)]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(ROOT)} | variables
    command = [sys.executable, "-m", "pytest", "-q", "--strict-markers", f"--junitxml={report}", *loaded, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    assert report.exists(), done.stdout + done.stderr
    done.failures = {
        case.get("name"): next((each.text for each in case if each.tag in ("failure", "error")), None)
        for case in ElementTree.parse(report).iter("testcase")
    }
    return done


def code_blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def client_options(turns, *, asynchronous=False):
    """For a real client whose model gives these turns, one after another."""
    script = iter(turns)
    transport = httpx2.MockTransport(lambda request: wire.reply_to(request, next(script)))
    http_client = (httpx2.AsyncClient if asynchronous else httpx2.Client)(transport=transport, trust_env=False)
    return {"api_key": "none", "base_url": "http://scripted.invalid", "http_client": http_client}


def write_lines(path, *values):
    path.write_text("".join(f"{json.dumps(value)}\n" for value in values))
    return path


def golden(requests=("find",), calls=("find",), question="Who wrote Emma?", **changes):
    """An agentsnap golden. With requests=None it is of version 1.0."""
    args = {"title": "Emma", "limit": 1}
    asking = {"type": "llm_call", "step": 0, "messages": [{"role": "user", "content": question}], "response": ""}
    if requests is not None:
        asking["tool_requests"] = [{"name": name, "args": args} for name in requests]
    ran = [{"type": "tool_call", "step": 1, "name": name, "args": args, "result": "Austen"} for name in calls]
    return {
        "version": "1.0" if requests is None else "1.1",
        "model": "unknown",
        "output": "Jane Austen",
        "recorded_at": "2026-09-01T10:00:00.250000+00:00",
        "trace": [asking, *ran],
    } | changes
