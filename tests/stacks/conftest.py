import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from otel_toolcheck.store.access import reading
from tests.stacks.model_server import serving

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs")
# No telemetry, no downloads at start-up, and no search for real credentials.
OFFLINE = {
    "ANONYMIZED_TELEMETRY": "false",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "NO_GCE_CHECK": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
} | {f"{provider}_API_KEY": "dummy" for provider in ("ANTHROPIC", "GEMINI", "OPENAI")}


@pytest.fixture
def execute(db):
    """Run a program under `toolcheck exec`, against the scripted model at $MODEL_URL.

    `environment` is a name in environments/, or None for that of the tests.
    """

    def run(program, environment, *arguments, **variables):
        python = ROOT / ".cache" / "environments" / environment / "bin" / "python" if environment else sys.executable
        with serving() as server:
            proxies = {"HTTP_PROXY": server.url, "HTTPS_PROXY": server.url, "NO_PROXY": "127.0.0.1"}
            own = {"PATH": os.environ["PATH"], "HOME": str(db.parent), "PYTHONPATH": str(ROOT), "MODEL_URL": server.url}
            own |= {"TOOLCHECK_STRICT": "1", "TOOLCHECK_LAND": "0"}
            command = [sys.executable, "-m", "otel_toolcheck", "exec", "--db", db, "--", python, PROGRAMS / program]
            ended = subprocess.run(
                [*command, *arguments],
                env=OFFLINE | proxies | own | variables,
                cwd=db.parent,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=280,
            )
        assert ended.returncode == 0, ended.stderr[-3000:]
        assert not server.outbound, server.outbound

        def query(sql):
            with reading(db) as connection:
                return connection.execute(sql).fetchall()

        return SimpleNamespace(stdout=ended.stdout, stderr=ended.stderr, model_calls=server.model_calls, query=query)

    return run
