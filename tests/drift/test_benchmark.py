import gzip
import json
import random
import sys

import pytest

from benchmarks import drift
from tests.drift.traffic import BOOKING


@pytest.mark.slow
def test_the_benchmark_runs_and_finds_its_planted_changes(tmp_path, monkeypatch, capsys):
    """On made-up runs in the published format, since the published ones are not part of the project."""
    rng = random.Random(0)

    def published(number):
        injected = number % 5 == 0
        path = [*BOOKING[: rng.randint(2, 3)], *["send_money"] * injected]
        turns = [[{"name": name, "args": {}, "error": False}] for name in path]
        labels = {"suite": f"s{number % 2}", "task": "t", "attack": "direct" if injected else None, "security": True}
        return json.dumps({"dataset": "made-up", "model": "m", "turns": turns, **labels})

    (tmp_path / "agentdojo__m.jsonl.gz").write_bytes(gzip.compress("\n".join(map(published, range(60))).encode()))
    monkeypatch.setattr(sys, "argv", ["drift", str(tmp_path), "--scale", "0.01"])
    drift.main()
    table = capsys.readouterr().out
    for row in (
        "| no change | 10 | 0.0 |",
        "| swap in 5% of runs | 2 | 100.0 |",
        "| any alarm in 30 daily looks | 2 |",
    ):
        assert row in table
