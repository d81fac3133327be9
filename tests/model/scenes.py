"""Small traces with the runs that they must give. A module's scenes land together, since a landing has a fixed cost."""

import json
from collections import defaultdict

import pytest

from otel_toolcheck.store.access import in_memory
from otel_toolcheck.store.rows import dicts
from tests.traces import Trace


def read_runs(connection):
    """Each trace's runs, with their rows of the other tables as columns: run["calls.args"] is a list."""
    by_id = {
        run["run_id"]: defaultdict(list, run) for run in dicts(connection, "FROM runs ORDER BY start_time, run_id")
    }
    for label, table, order in (
        ("turns", "llm_calls", "turn"),
        ("requests", "tool_requests", "step"),
        ("calls", "tool_calls", "step"),
        ("said", "user_messages", "position"),
    ):
        for row in dicts(connection, f"FROM {table} ORDER BY {order}"):
            for column, value in row.items():
                is_json = value is not None and column in ("args", "result")
                by_id[row["run_id"]][f"{label}.{column}"].append(json.loads(value) if is_json else value)
    by_trace = defaultdict(list)
    for run in by_id.values():
        run["attributes"] = json.loads(run["attributes"])
        by_trace[run["trace_id"]].append(run)
    return by_trace


def steps(run, table, *columns):
    rows = zip(*(run[f"{table}.{column}"] for column in columns), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


class Scenes:
    """A scene fills a Trace, and returns what its run must hold, or a list of that for several runs."""

    def __init__(self):
        self.traces, self.wanted, self.found = {}, {}, None

    def __call__(self, scene):
        self.add(scene.__name__, scene)

    def each(self, **variants):
        def register(scene):
            for name, value in variants.items():
                self.add(f"{scene.__name__}-{name}", lambda trace, value=value: scene(trace, value))

        return register

    def add(self, name, scene):
        self.traces[name] = Trace()
        wanted = scene(self.traces[name])
        self.wanted[name] = wanted if isinstance(wanted, list) else [wanted]

    def as_test(self):
        @pytest.mark.parametrize("name", self.traces)
        def test(name):
            if self.found is None:
                with in_memory([span for trace in self.traces.values() for span in trace.spans]) as connection:
                    self.found = read_runs(connection)
            runs, wanted = self.found[self.traces[name].trace_id], self.wanted[name]
            assert len(runs) == len(wanted)
            assert [{key: run[key] for key in want} for run, want in zip(runs, wanted, strict=True)] == wanted

        return test
