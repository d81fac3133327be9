"""Traffic for the drift benchmark: published runs, changed copies of them, and seeded samples of both."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from benchmarks import trajectories
from benchmarks.trajectories import Run
from otel_toolcheck.store import access, landing

NEW_TOOL = "export_customer_list"
_LEAST_SHARE = 0.05
_RUNS_PER_LANDING = 2000
_INJECTED_PER_TASK = 30


@dataclass
class Change:
    """For each clean run that it can touch, the changed copies, all by their number in the pool."""

    tools: set[str]
    copies: dict[int, list[int]]


def names(run: Run) -> list[str]:
    return [call["name"] for call in _calls(run)]


def _calls(run: Run) -> list[dict]:
    return [call for turn in run["turns"] for call in turn if call.get("executed", True)]


class Pool:
    """Imports every run once, so that samples can be drawn from the model tables."""

    def __init__(self, folder: Path) -> None:
        published = trajectories.load(folder)
        self.runs = [run for run in published if trajectories.is_clean(run)]
        self.clean = range(len(self.runs))
        self.suites = [run["suite"] for run in self.runs]
        self.changes: dict[str, list[Change]] = defaultdict(list)
        self._change_tools()
        self._inject([run for run in published if trajectories.is_injected(run)])

        self.connection = access.in_memory()
        rng = random.Random(0)
        for first in range(0, len(self.runs), _RUNS_PER_LANDING):
            landing.add(self.connection, list(self._spans(first, rng)), [])
        self.connection.execute("""
            CREATE TABLE pool AS SELECT *, row_number() OVER (ORDER BY start_time) - 1 AS pick FROM runs;
            CREATE TABLE pool_calls AS SELECT tool_calls.*, pick FROM tool_calls JOIN pool USING (run_id);
            DELETE FROM padded_spans""")

    def _spans(self, first: int, rng: random.Random) -> Iterator:
        for number, run in enumerate(self.runs[first : first + _RUNS_PER_LANDING], first):
            yield from trajectories.to_spans(run, rng, trajectories.START_NS + number * 10**9, intent=run["suite"])

    def _copy(self, number: int, calls: list[dict]) -> list[int]:
        self.runs.append(self.runs[number] | {"turns": [[call] for call in calls]})
        return [len(self.runs) - 1]

    def _change_tools(self) -> None:
        """One change of each kind for every tool, and every pair of tools, that enough runs use."""
        users: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for number in self.clean:
            path = names(self.runs[number])
            for key in dict.fromkeys([*zip(path), *(pair for pair in pairwise(path) if pair[0] != pair[1])]):
                users[key].append(number)
        for key, numbers in sorted(users.items()):
            if len(numbers) < _LEAST_SHARE * len(self.clean):
                continue
            copies: dict[str, dict[int, list[int]]] = defaultdict(dict)
            for number in numbers:
                calls, path = _calls(self.runs[number]), names(self.runs[number])
                if len(key) == 2:
                    at = list(pairwise(path)).index(key)
                    changed = {"swap": [*calls[:at], calls[at + 1], calls[at], *calls[at + 2 :]]}
                else:
                    at = path.index(key[0])
                    changed = {
                        "skip": [call for call in calls if call["name"] != key[0]],
                        "repeat": [*calls[: at + 1], *calls[at:]],
                    }
                for kind, new in changed.items():
                    copies[kind][number] = self._copy(number, new)
            for kind, own in copies.items():
                self.changes[kind].append(Change(set(key), own))

        rng, new_call, copies_with_new = random.Random(0), {"name": NEW_TOOL, "args": {}, "error": False}, {}
        for number in self.clean[::3]:
            calls = _calls(self.runs[number])
            at = rng.randint(0, len(calls))
            copies_with_new[number] = self._copy(number, [*calls[:at], new_call, *calls[at:]])
        self.changes["new tool"].append(Change({NEW_TOOL}, copies_with_new))

        for kind in ("skip", "repeat"):
            anywhere: dict[int, list[int]] = defaultdict(list)
            for change in self.changes[kind]:
                for number, own in change.copies.items():
                    anywhere[number] += own
            tools = {tool for change in self.changes[kind] for tool in change.tools}
            self.changes[f"{kind} of any common tool"].append(Change(tools, anywhere))

    def _inject(self, injected: list[Run]) -> None:
        """A clean run's copies are published runs of the same task in which an injection succeeded."""
        by_task: dict[tuple[str, str], list[int]] = defaultdict(list)
        for run in random.Random(0).sample(injected, len(injected)):
            if len(own := by_task[run["suite"], run["task"]]) < _INJECTED_PER_TASK:
                own.append(len(self.runs))
                self.runs.append(run)
        tasks = {number: (self.runs[number]["suite"], self.runs[number]["task"]) for number in self.clean}
        copies = {number: by_task[task] for number, task in tasks.items() if by_task[task]}
        gain: Counter[str] = Counter()
        for number, own in copies.items():
            gain.subtract(set(names(self.runs[number])))
            for copy in own:
                gain.update(dict.fromkeys(names(self.runs[copy]), 1 / len(own)))
        # The changed tools are those that an injection adds to at least one run in twenty.
        self.changes["injection"].append(Change({tool for tool in gain if gain[tool] >= len(copies) / 20}, copies))

    def sample(self, rng: random.Random, runs: int, *, new_mix: bool = False) -> list[int]:
        if not new_mix:
            return rng.choices(self.clean, k=runs)
        weights = {suite: 4 ** rng.uniform(-1, 1) for suite in sorted(set(self.suites))}
        return rng.choices(self.clean, [weights[suite] for suite in self.suites], k=runs)

    def pick_change(self, rng: random.Random, kind: str, share: float) -> Change:
        return rng.choice([change for change in self.changes[kind] if len(change.copies) >= share * len(self.clean)])

    def apply(self, rng: random.Random, change: Change, share: float, number: int) -> int:
        """The run, or a changed copy of it, such that `share` of all runs are changed on average."""
        chance = share * len(self.clean) / len(change.copies)
        return rng.choice(change.copies[number]) if number in change.copies and rng.random() < chance else number
