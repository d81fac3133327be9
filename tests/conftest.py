import os
import subprocess
import sys

import pytest

pytest.register_assert_rewrite("tests.model.scenes")

# Frameworks under test must not phone home.
os.environ.update(
    OPENAI_AGENTS_DISABLE_TRACING="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
    PYDANTIC_AI_NO_BANNER="1",
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    TOOLCHECK_STRICT="1",  # a fault in our own capture code is raised, not logged
)
for name in ("TOOLCHECK_DB", "TOOLCHECK_ENDPOINT"):
    os.environ.pop(name, None)


@pytest.fixture(autouse=True)
def _no_tool_is_decorated_yet():
    """Tests share tools' names, and one test's @tool must not speak for another's plain function."""
    if decorated := sys.modules.get("otel_toolcheck.capture.decorated"):
        decorated._last_unmatched.clear()


@pytest.fixture
def db(tmp_path):
    return tmp_path / "traces.duckdb"


@pytest.fixture
def cli(db, monkeypatch, capsys):
    """Run a command on `db` through the real entry point, in this process, which saves starting Python."""
    import logging

    from otel_toolcheck.cli.main import main

    def run(*arguments):
        logger = logging.getLogger("otel_toolcheck")
        status = 0
        capsys.readouterr()
        with monkeypatch.context() as patch:
            patch.setenv("TOOLCHECK_DB", str(db))
            patch.setattr(sys, "argv", ["toolcheck", *map(str, arguments)])
            patch.setattr(logger, "handlers", [])
            patch.setattr(logger, "propagate", True)
            try:
                main()
            except SystemExit as stop:
                status = int(stop.code or 0)
        return subprocess.CompletedProcess(arguments, status, *capsys.readouterr())

    return run
