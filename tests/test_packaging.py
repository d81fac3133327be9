"""The package as users get it."""

import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.oldest import lowest_versions

ROOT = Path(__file__).parent.parent
CAUGHT = "expected tool get_quote, got book_room"


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def new_environment(folder):
    venv.create(folder, symlinks=os.name != "nt")
    return folder / "bin" / "python"


@pytest.mark.slow
def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, cwd=ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    python = new_environment(tmp_path / "env")
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel, cwd=tmp_path)
    # The dependencies are borrowed, so that this needs no network. A plain path leaves the checkout's .pth unread.
    (packages,) = (tmp_path / "env" / "lib").glob("*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    where = run(python, "-c", "from otel_toolcheck.sql import QUERIES; print(QUERIES)", cwd=tmp_path)
    assert Path(where.strip()) == packages / "otel_toolcheck" / "queries"
    assert CAUGHT in run(python.with_name("toolcheck"), "demo", cwd=tmp_path)


@pytest.mark.slow
def test_a_git_url_installs_with_no_extras_at_the_lowest_versions_that_we_claim(tmp_path):
    python = new_environment(tmp_path / "env")
    install = (sys.executable, "-m", "pip", "--python", python, "install", "--no-compile")
    run(*install, f"git+{ROOT.as_uri()}", *lowest_versions(), cwd=tmp_path)
    assert CAUGHT in run(python.with_name("toolcheck"), "demo", cwd=tmp_path)
    shutil.rmtree(tmp_path / "env")


@pytest.mark.parametrize(
    "code", ["import otel_toolcheck", "from otel_toolcheck.cli.main import build_app; build_app()"]
)
def test_importing_loads_nothing_heavy(code, tmp_path):
    loaded = run(sys.executable, "-c", f"{code}; import sys; print(*sys.modules)", cwd=tmp_path).split()
    assert {"duckdb", "openai", "anthropic", "starlette", "uvicorn", "grpc", "pydantic"}.isdisjoint(loaded)
