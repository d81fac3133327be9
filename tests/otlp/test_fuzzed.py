"""The fuzzer's own properties over a fixed sample of inputs."""

import random

import pytest

from otel_toolcheck.store.access import in_memory
from tests.fuzz.properties import JSON_SEEDS, SEEDS, check, mutated_json


@pytest.mark.slow
def test_whatever_is_decoded_from_awkward_json_can_be_stored():
    spans, logs = [], []
    for seed in range(1500):
        some_spans, some_logs = check(mutated_json(JSON_SEEDS[seed % len(JSON_SEEDS)], seed))
        spans += some_spans
        logs += some_logs
    for number, span in enumerate(spans, 1):
        span.span_id = f"{number:016x}"
    with in_memory(spans, logs) as connection:
        assert connection.execute("SELECT count(*) FROM spans").fetchone()[0] == len(spans) > 200


@pytest.mark.parametrize("seed", range(len(SEEDS)))
def test_changed_bytes_raise_only_the_stated_errors(seed):
    chance = random.Random(seed)
    assert any(check(SEEDS[seed]))
    for _ in range(60):
        data = bytearray(SEEDS[seed])
        at = chance.randrange(len(data))
        data[at : at + chance.randrange(4)] = chance.randbytes(chance.randrange(4))
        check(bytes(data))
