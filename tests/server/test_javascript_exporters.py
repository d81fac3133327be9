"""OpenTelemetry's own exporters for JavaScript. Needs Node.js and npm."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.server.support import TOKEN, query

pytestmark = pytest.mark.collector

SOURCE = Path(__file__).with_name("js")


@pytest.fixture(scope="module")
def project():
    key = hashlib.sha256((SOURCE / "package.json").read_bytes()).hexdigest()[:12]
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "otel_toolcheck", f"js-{key}")
    shutil.copytree(SOURCE, folder, dirs_exist_ok=True)
    if not (folder / "installed").exists():
        subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=folder, check=True)
        (folder / "installed").touch()
    return folder


@pytest.mark.parametrize(("flavour", "compression"), [("http", "none"), ("proto", "gzip"), ("grpc", "gzip")])
def test_a_run_arrives_whole(project, guarded, flavour, compression):
    settings = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": guarded.grpc_url if flavour == "grpc" else guarded.url,
        "OTEL_EXPORTER_OTLP_HEADERS": f"authorization=Bearer%20{TOKEN}",
        "OTEL_EXPORTER_OTLP_COMPRESSION": compression,
    }
    subprocess.run(["node", "agent.js", flavour], cwd=project, env={"PATH": os.environ["PATH"]} | settings, check=True)
    guarded.landed()
    calls = """SELECT complete, name, args->>'room', spans.attributes->'retry.count' FROM runs
        JOIN tool_calls USING (run_id) JOIN (SELECT span_id, attributes FROM spans) AS spans USING (span_id)
        WHERE service = ? ORDER BY step"""
    assert query(guarded.db, calls, [f"js-{flavour}"]) == [
        (True, "get_quote", "Zürich 🏔", "2"),
        (True, "book_room", "Zürich 🏔", "2"),
    ]
