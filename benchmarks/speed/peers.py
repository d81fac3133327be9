"""The peers, each pinned and in an environment of its own."""

import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.speed.bench import CACHE, say

PINS = {
    "official": "opentelemetry-instrumentation-genai-openai==1.3b0",
    "openinference": "openinference-instrumentation-openai==0.1.81",
    "agentevals-cli": "agentevals-cli==0.11.0",
    "langchain-agentevals": "agentevals==0.0.9",
    "sponsio": "sponsio==0.1.1",
    "invariant": "invariant-ai==0.3.5",
    "phoenix": "arize-phoenix==20.26.1",
}
# The instrumentors wrap the same client, and feed the same SDK, as we do.
_INSTRUMENTORS = ("official", "openinference")
_SHARED = ("openai", "opentelemetry-sdk", "opentelemetry-exporter-otlp-proto-common")
# Phoenix does not start with the old instrumentation package that a resolver may pick, nor with the newest SDK.
_ALSO = {"phoenix": ["opentelemetry-instrumentation>=0.60b0", "opentelemetry-sdk<1.45"]}


def program(peer: str, name: str = "python") -> Path:
    """A program of the peer's environment, which is made on first use."""
    wanted = [PINS[peer], *(f"{package}=={version(package)}" for package in _SHARED if peer in _INSTRUMENTORS)]
    wanted += _ALSO.get(peer, [])
    folder = CACHE / "peers" / peer
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.exists() or installed.read_text().split() != wanted:
        say(f"installing {' '.join(wanted)}")
        uv = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
        subprocess.run(
            [sys.executable, "-m", "venv", "--clear", *(["--without-pip"] if uv else []), folder], check=True
        )
        install = [uv, "pip", "install", "--python", python] if uv else [python, "-m", "pip", "install"]
        subprocess.run([*install, "--quiet", *wanted], check=True, stdout=sys.stderr)
        installed.write_text("\n".join(wanted))
    return python.with_name(name)
