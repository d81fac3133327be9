import gzip
import json
import random
import sys

import pytest

from benchmarks import drift, drift_unlabelled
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


@pytest.mark.slow
def test_the_unlabelled_benchmark_runs_and_finds_a_changed_amount(tmp_path, monkeypatch, capsys):
    rng = random.Random(0)

    def dialogue(number):
        task = number % 4
        question = " ".join(f"{'wxyz'[task]}{letter}" for letter in rng.sample("abcdefghij", 4))
        return json.dumps({"intent": f"t{task}", "question": question, "turns": [[{"name": f"t{task}", "args": {}}]]})

    file = tmp_path / "made-up.jsonl.gz"
    file.write_bytes(gzip.compress("\n".join(map(dialogue, range(3000))).encode()))
    cells = "strong,mild:amount,mild:small-skip"
    monkeypatch.setattr(sys, "argv", ["drift", str(file), "--repetitions", "2", "--only", cells])
    drift_unlabelled.main()
    table = capsys.readouterr().out
    for row in ("| strong | 0.0 |", "| mild:amount | 100.0 |", "| mild:small-skip | 100.0 |"):
        assert row in table
