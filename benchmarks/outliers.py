"""How many clean runs `toolcheck outliers` lists, and how many runs in which one call went to a wrong tool.

    python -m benchmarks.outliers FILE... [--seed 2] [--repetitions 200] [--weather mild] [--embeddings MODEL]

Each FILE holds dialogues (see benchmarks/question_traffic.py). Each repetition is one service: seven days of baseline,
then a day on which about a tenth of the runs have one call replaced by any tool that they did not use.
"""

import random
import sys
from collections import Counter
from functools import partial
from unittest.mock import patch

from benchmarks.drift_unlabelled import START, fill, option_parser, pool_for
from benchmarks.question_traffic import WEATHERS, Pool
from otel_toolcheck.drift import outliers, vectors
from otel_toolcheck.drift.plan import WEEK
from otel_toolcheck.store import access
from otel_toolcheck.store.selection import Selection

_DAYS, _RUNS, _WRONG = 8, 300, 0.1
_SERVICES_AT_ONCE = 20


def measure(
    pool: Pool, weather: str, seed: str, repetitions: int, embeddings: str | None
) -> Counter[tuple[bool, bool]]:
    """The last days' runs, counted by whether they were changed and whether they were listed."""
    totals: Counter[tuple[bool, bool]] = Counter()
    with access.in_memory() as connection:
        for first in range(0, repetitions, _SERVICES_AT_ONCE):
            histories = []
            for number in range(first, min(repetitions, first + _SERVICES_AT_ONCE)):
                rng = random.Random(f"{seed} {weather} {number}")
                *baseline, last = pool.history(rng, _DAYS, _RUNS, WEATHERS[weather])
                histories.append([*baseline, pool.plant(rng, last, "wrong", _WRONG)])
            fill(connection, histories)
            reviews = outliers.find_outliers(connection, Selection(), START + WEEK, embeddings)
            listed = {outlier.run.run_id for review in reviews for outlier in review.outliers}
            totals.update(
                ("changed" in run, f"{service}:{place}" in listed)
                for service, history in enumerate(histories)
                for place, run in enumerate(history[-1], (_DAYS - 1) * _RUNS)
            )
            print(f"{seed}, after {first + len(histories)} repetitions: {_cells(totals)}", file=sys.stderr)
    return totals


def _cells(totals: Counter[tuple[bool, bool]]) -> str:
    runs = [(totals[changed, True], totals[changed, True] + totals[changed, False]) for changed in (False, True)]
    return " | ".join(f"{100 * listed / every:.2f} of {every:,}" for listed, every in runs)


def _sketch_once(known: dict[str, bytes], questions: list[str], embeddings: str | None) -> list[bytes]:
    """Repetitions share questions, and embedding them is most of the work."""
    lacking = [question for question in questions if question not in known]
    known.update(zip(lacking, vectors.sketch(lacking, embeddings), strict=True))
    return [known[question] for question in questions]


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--weather", choices=WEATHERS, default="mild")
    options = parser.parse_args()
    print(f"Seed {options.seed}; {options.repetitions} repetitions; percent of runs listed\n")
    print("| questions | clean | with a wrong tool |\n|---|--:|--:|")
    for file in options.files:
        name, pool = file.name.partition(".")[0], pool_for(file, f"{options.weather}:wrong")
        with patch.object(outliers, "sketch", partial(_sketch_once, {})):
            totals = measure(pool, options.weather, f"{options.seed} {name}", options.repetitions, options.embeddings)
        print(f"| {name} | {_cells(totals)} |", flush=True)


if __name__ == "__main__":
    main()
