"""The CPU time that the pytest plugin adds to a test: python -m benchmarks.plugin [ROUNDS]

Each test runs the snapshot example's agent: two model calls on the real openai client, and one tool call. The kinds of
test take turns, so that a busy machine slows them alike. The figures are medians, after the first round.
"""

import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import pytest

MARKERS = {
    "unmarked": None,
    "snapshot": "snapshot=True",
    "sequence": "sequence=['search']",
    "four_rules": "sequence=['search'], required=['search'], forbidden=['delete_*'], max_tool_calls=3",
}


class Meter:
    def __init__(self):
        self.tests = defaultdict(list)
        self.spent = defaultdict(float)

    def watch(self, owner, name, part):
        original = getattr(owner, name)

        def timed(*args, **kwargs):
            start = time.process_time()
            try:
                return original(*args, **kwargs)
            finally:
                self.spent[part] += time.process_time() - start

        setattr(owner, name, timed)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        self.spent.clear()
        start = time.process_time()
        outcome = yield
        self.tests[item.name.split("_", 2)[2]].append({**self.spent, "all": time.process_time() - start})
        return outcome


def main():
    from otel_toolcheck.testing import recorder, scratch

    rounds = int(sys.argv[1]) if sys.argv[1:] else 20
    meter = Meter()
    meter.watch(scratch.ScratchStore, "holding", "landing")
    meter.watch(recorder, "judge", "rules")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        example = Path(__file__).parent.parent / "examples" / "snapshot"
        shutil.copy(example / "files_agent.py", folder)
        snapshots = folder / "__toolcheck__" / "test_all"
        snapshots.mkdir(parents=True)
        lines = ["import pytest", "from files_agent import ask"]
        for number in range(rounds + 1):
            shutil.copy(next(example.glob("__toolcheck__/*/*.json")), snapshots / f"test_{number}_snapshot.json")
            for kind, keys in MARKERS.items():
                lines += [f"@pytest.mark.toolcheck({keys})"] if keys else []
                lines.append(f"def test_{number}_{kind}(): ask('Where is the budget?')")
        (folder / "test_all.py").write_text("\n".join(lines))
        if pytest.main(["-q", "--rootdir", name, "-p", "no:asyncio", "-p", "no:cacheprovider", name], [meter]):
            sys.exit(1)

    def median(kind, measure):
        return 1000 * statistics.median(map(measure, meter.tests[kind][1:]))

    base = median("unmarked", lambda spent: spent["all"])
    print(f"unmarked: {base:.1f} ms. Added, in ms:\n{'':12}{'in all':>8}{'landing':>9}{'rules':>7}{'the rest':>10}")
    for kind in list(MARKERS)[1:]:
        total = median(kind, lambda spent: spent["all"]) - base
        landing, rules = (median(kind, lambda spent, part=part: spent.get(part, 0)) for part in ("landing", "rules"))
        print(f"{kind:12}{total:8.1f}{landing:9.1f}{rules:7.1f}{total - landing - rules:10.1f}")


if __name__ == "__main__":
    main()
