"""Measure each kind of work beside its peer or floor, and print a table of the results."""

import argparse
import json
import os
import platform
import re
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.speed import capture, files, guard, ingest, large, long, peers, startup, table
from benchmarks.speed.bench import CACHE, FULL, QUICK, ROOT, Bench, BenchError, Figures, say

_MEASURES: dict[str, Callable[[Bench], Figures]] = {
    "startup": startup.measure,
    "capture": capture.measure,
    "guard": guard.measure,
    "ingest": ingest.measure,
    "verdicts": files.measure_verdicts,
    "import": files.measure_import,
    "long-import": long.measure_import,
    "long-serve": long.measure_serve,
    "long-genai": partial(long.measure_one_run, dialect="genai"),
    "long-openinference": partial(long.measure_one_run, dialect="openinference"),
    "open-trace": long.measure_open_trace,
    "check": large.measure_check,
    "policies": large.measure_policies,
    "drift": large.measure_drift,
    "recent": large.measure_recent,
    "import-100k": large.measure_import_tenth,
    "phoenix": ingest.measure_phoenix,
    "import-1m": large.measure_import_whole,
    "longest-genai": partial(long.measure_one_run, dialect="genai", times_as_long=2),
    "longest-openinference": partial(long.measure_one_run, dialect="openinference", times_as_long=2),
}
_HEAVY = ("phoenix", "import-1m", "longest-genai", "longest-openinference")
# Users get our own figures, and developers the comparisons, so that each figure is on one page.
_PAGES = {"docs/performance.md": ("work", "cost"), "benchmarks/README.md": ("work", "peer or floor", "target", "met")}
_TABLE = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- /table -->)", re.DOTALL)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--trajectories", type=Path, metavar="FOLDER", help="the published runs; remembered")
    parser.add_argument(
        "--only", nargs="*", choices=_MEASURES, metavar="ROW", help=f"of {', '.join(_MEASURES)}; with none, only print"
    )
    parser.add_argument("--heavy", action="store_true", help=f"also measure {', '.join(_HEAVY)}")
    parser.add_argument("--quick", action="store_true", help="small sizes, to try the benchmark; kept apart")
    parser.add_argument("--write-docs", action="store_true", help=f"put the results in {' and '.join(_PAGES)}")
    arguments = parser.parse_args()
    if arguments.quick and arguments.write_docs:
        parser.error("the figures of --quick are not for the docs")
    return arguments


def _setting() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    ours = ", ".join(f"{name} {version(name)}" for name in ("otel_toolcheck", "duckdb", "openai", "opentelemetry-sdk"))
    return (
        f"Measured on {os.cpu_count()} cores ({named[1] if named else platform.machine()}) with "
        f"{psutil.virtual_memory().total / 1e9:.0f} GB, {platform.system()}, "
        f"Python {platform.python_version()}, {ours}.\n"
        f"Peers: {', '.join(pin.replace('==', ' ') for pin in peers.PINS.values())}."
    )


def _folder(named: Path | None) -> Path | None:
    remembered = CACHE / "trajectories.txt"
    if named:
        CACHE.mkdir(parents=True, exist_ok=True)
        remembered.write_text(str(named.resolve()))
    return Path(remembered.read_text()) if remembered.exists() else None


def _report(results: table.Results, columns: tuple[str, ...]) -> str:
    """The saved results as a Markdown table with these columns, and what they were measured on."""
    settings = sorted({result["setting"] for result in results.values()})
    figures = {name: result["figures"] for name, result in results.items()}
    return "\n\n".join([table.markdown(figures, columns), *settings])


def main() -> int:
    arguments = _arguments()
    bench = Bench(QUICK if arguments.quick else FULL, _folder(arguments.trajectories))
    chosen = [name for name in _MEASURES if name not in _HEAVY] if arguments.only is None else arguments.only
    kept, failed = bench.cache / "results", []
    kept.mkdir(parents=True, exist_ok=True)
    for name in dict.fromkeys([*chosen, *(_HEAVY if arguments.heavy else ())]):
        say(f"measuring {name}")
        file, started = kept / f"{name}.json", time.monotonic()
        try:
            figures = _MEASURES[name](bench)
        except Exception as error:  # one row's failure must not cost the others
            say(f"{name} failed: {error if isinstance(error, BenchError) else traceback.format_exc()}")
            file.unlink(missing_ok=True)
            failed.append(name)
        else:
            file.write_text(json.dumps({"figures": figures, "setting": _setting()}, indent=1))
            say(f"{name} took {time.monotonic() - started:.0f} s")
    results = {file.stem: json.loads(file.read_text()) for file in kept.glob("*.json")}
    print(_report(results, table.COLUMNS))
    if failed:
        say(f"failed: {', '.join(failed)}")
    elif arguments.write_docs:
        for page, columns in _PAGES.items():
            before, after = _TABLE.split((ROOT / page).read_text("utf-8"))
            (ROOT / page).write_text(f"{before}{_report(results, columns)}\n{after}", "utf-8")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
