"""A guard's decision on one call."""

import sys

from benchmarks.speed import peers
from benchmarks.speed.bench import Bench, Figures
from benchmarks.speed.processes import driver, run


def measure(_: Bench) -> Figures:
    program = driver("guard_decisions")
    return {
        "ours": run(sys.executable, program, "ours", 10, 1000).json(),
        "sponsio": run(peers.program("sponsio"), program, "sponsio", 10).json(),
        "invariant": run(peers.program("invariant"), program, "invariant", 10).json(),
    }
