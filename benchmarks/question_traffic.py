"""Published dialogues dealt out as the days of a service whose mix of questions swings.

Questions and calls are the published ones, and the mix is made up. A run's task (`intent`) is hidden from the product.
"""

import gzip
import json
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, sqrt
from pathlib import Path
from typing import Any

Run = dict[str, Any]

_POPULARITY = 0.7  # standard deviation of the logarithm of a task's lasting weight
_BURST_SHARE = (0.05, 0.2)
_COMMON = 0.05


@dataclass(frozen=True)
class Weather:
    """What changes from day to day while the agent does not."""

    swing: float = 0  # standard deviation of the logarithm of a task's daily weight
    memory: float = 0  # its correlation with that of the day before
    bursts: float = 0  # the chance that one customer's one question is 5 to 20% of a day
    newcomers: float = 0  # the share of tasks first asked on some day after the first


WEATHERS = {
    "mild": Weather(swing=0.3),
    "strong": Weather(swing=1),
    "gusty": Weather(swing=0.6, memory=0.5, bursts=0.3),
    "rough": Weather(swing=0.6, memory=0.5, bursts=0.3, newcomers=0.3),
}


def load(file: Path) -> list[Run]:
    """The runs of a file of gzipped JSON lines with `intent`, `question` and `turns`, each with its `calls`."""
    runs = map(json.loads, gzip.decompress(file.read_bytes()).splitlines())
    return [run | {"calls": [call for turn in run["turns"] for call in turn]} for run in runs]


class Pool:
    def __init__(self, runs: Sequence[Run]) -> None:
        self.by_task: dict[str, list[Run]] = defaultdict(list)
        self.by_question: dict[tuple[str, str], list[Run]] = defaultdict(list)
        for run in runs:
            self.by_task[run["intent"]].append(run)
            self.by_question[run["intent"], run["question"]].append(run)
        self.tools = sorted({call["name"] for run in runs for call in run["calls"]})
        # A repeated question is too easy to match, so where wordings vary, none returns until all have been asked.
        self.varied = len(self.by_question) > len(runs) / 2

    def history(self, rng: random.Random, days: int, runs: int, weather: Weather) -> list[list[Run]]:
        """One service's days, each of `runs` runs."""
        tasks = sorted(self.by_task)
        weights = [len(self.by_task[task]) * rng.lognormvariate(0, _POPULARITY) for task in tasks]
        arrivals = [rng.randrange(1, days) if rng.random() < weather.newcomers else 0 for _ in tasks]
        moods = [rng.gauss(0, 1) for _ in tasks]
        unasked = {task: list(own) if self.varied else [] for task, own in self.by_task.items()}

        def draw(task: str) -> Run:
            if not (deck := unasked[task]):
                return rng.choice(self.by_task[task])
            place = rng.randrange(len(deck))
            deck[place], deck[-1] = deck[-1], deck[place]
            return deck.pop()

        history = []
        for day in range(days):
            moods = [weather.memory * mood + sqrt(1 - weather.memory**2) * rng.gauss(0, 1) for mood in moods]
            mix = [
                weight * exp(weather.swing * mood) * (day >= arrival)
                for weight, mood, arrival in zip(weights, moods, arrivals, strict=True)
            ]
            today = [draw(task) for task in rng.choices(tasks, mix, k=runs)]
            if rng.random() < weather.bursts:
                size = round(runs * rng.uniform(*_BURST_SHARE))
                first = rng.randrange(runs - size)
                alike = self.by_question[today[first]["intent"], today[first]["question"]]
                today[first : first + size] = rng.choices(alike, k=size)
            history.append(today)
        return history

    def plant(self, rng: random.Random, runs: Sequence[Run], change: str, share: float) -> list[Run]:
        """The runs, about `share` of them changed.

        `skip` and `repeat` touch one common tool. `wrong` replaces one call of any run by any tool that it did not use.
        """
        users = Counter(name for run in runs for name in dict.fromkeys(call["name"] for call in run["calls"]))
        common = [name for name, count in users.items() if count >= max(share, _COMMON) * len(runs)]
        tool = rng.choice(common or [max(users, key=users.__getitem__)])
        chance = share * len(runs) / (sum(bool(run["calls"]) for run in runs) if change == "wrong" else users[tool])

        def changed(run: Run) -> Run:
            calls = run["calls"]
            names = [call["name"] for call in calls]
            if change == "wrong" and calls:
                at, other = rng.randrange(len(calls)), rng.choice([name for name in self.tools if name not in names])
                return run | {"calls": [*calls[:at], {"name": other, "args": None}, *calls[at + 1 :]], "changed": True}
            if tool not in names:
                return run
            at = names.index(tool)
            kept = (
                [call for call in calls if call["name"] != tool] if change == "skip" else calls[: at + 1] + calls[at:]
            )
            return run | {"calls": kept, "changed": True}

        return [changed(run) if rng.random() < chance else run for run in runs]
