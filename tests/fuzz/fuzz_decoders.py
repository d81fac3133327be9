"""Fuzz the request decoders and the file readers. pytest does not collect this file.

pip install atheris
python -m tests.fuzz.fuzz_decoders CORPUS_FOLDER -max_total_time=120

An empty folder is first filled with a sample of each format. Add any input that fails to tests/otlp/test_fuzzed.py.
"""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["otel_toolcheck.otlp", "otel_toolcheck.sources"]):
    from tests.fuzz.properties import SEEDS, check, mutated_json


def mutate(data, max_size, seed):
    """Changing bytes seldom leaves valid JSON, so half of the changes are made to its values."""
    changed = mutated_json(data, seed) if seed % 2 else None
    return changed if changed and len(changed) <= max_size else atheris.Mutate(data, max_size)


if __name__ == "__main__":
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    if not any(corpus.iterdir()):
        for number, seed in enumerate(SEEDS):
            (corpus / f"seed-{number}").write_bytes(seed)
    atheris.Setup(sys.argv, check, custom_mutator=mutate)
    atheris.Fuzz()
