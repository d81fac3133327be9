"""Starting the command, and importing the package."""

import sys

from benchmarks.speed.bench import Bench, Figures
from benchmarks.speed.processes import TOOLCHECK, median_of, run


def measure(bench: Bench) -> Figures:
    def seconds(*command: str) -> float:
        return median_of(3 * bench.scale.repeats, lambda: run(*command)).seconds

    return {
        "help": seconds(str(TOOLCHECK), "--help"),
        "import": seconds(sys.executable, "-c", "import otel_toolcheck"),
        "python": seconds(sys.executable, "-c", "pass"),
    }
