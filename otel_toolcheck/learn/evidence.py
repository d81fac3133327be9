"""What the stored runs show, counted by the files of queries/learn."""

from dataclasses import dataclass, field

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck import names
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts
from otel_toolcheck.store.selection import SELECTED, Selection

# Beyond these, a list is more than a person will review.
_MOST_ENTRIES = 50
_MOST_PATHS = 50


@dataclass(frozen=True)
class ToolUsage:
    """How the runs of a group use one tool."""

    name: str
    runs: int  # that asked for it or called it
    calling_runs: int
    most_calls: int  # in one run
    runs_at_most: int  # the runs that called it that often
    functions: list[str] | None


@dataclass(frozen=True)
class AddressArgument:
    """An argument that holds addresses (mail, web or account), and the values that it took."""

    name: str
    key: str
    runs: int
    novel_runs: int  # that gave a value which no other run gave
    in_lists: bool
    alone: bool
    mostly_web: bool
    entries: list[list[str]]  # pairs of a form (text, web or mail) and the text, host or domain


@dataclass
class Group:
    """The runs that one `when` selects."""

    service: str | None
    agent: str | None
    intent: str | None
    runs: int
    own_runs: int  # of those, the runs with exactly these labels; `when` cannot ask for a label to be absent
    calls_whole: bool
    uses: dict[str, ToolUsage] = field(default_factory=dict)
    offered: list[str] = field(default_factory=list)
    addresses: list[AddressArgument] = field(default_factory=list)  # for each argument, the narrowest set first
    earlier: dict[str, list[str]] = field(default_factory=dict)  # the tools that always succeeded before each tool
    paths: list[list[str]] | None = None
    longest_path: int = 0


@dataclass(frozen=True)
class Evidence:
    groups: dict[tuple[str | None, str | None, str | None], Group]  # by service, agent and intent
    hints: dict[str, bool]  # whether a tool has effects, where its annotations say
    left_out: dict[str, int]  # runs, by a phrase that says why

    @property
    def runs(self) -> int:
        return sum(group.own_runs for group in self.groups.values())


def gather(connection: Connection, selection: Selection, *, paths: bool) -> Evidence:
    """Count what the selected runs did, by group. `paths` adds the whole paths that they took."""
    connection.execute(query("learn/runs").replace("{selected}", SELECTED), selection.parameters())
    left_out = connection.execute(
        "SELECT left_out, count(*) FROM learn_candidates WHERE left_out IS NOT NULL GROUP BY ALL ORDER BY ALL"
    ).fetchall()
    groups = {row.pop("id"): Group(**row) for row in dicts(connection, query("learn/groups"))}
    for row in dicts(connection, query("learn/tools")):
        group = groups[row.pop("id")]
        group.uses[row["name"]] = ToolUsage(**row)
    hints: dict[str, bool] = {}
    for number, name, has_effects in connection.execute(query("learn/offered")).fetchall():
        groups[number].offered.append(name)
        if has_effects is not None:
            hints[name] = has_effects or hints.get(name, False)
    parameters = {"masked": names.MASKED, "cut": names.CUT, "most_entries": _MOST_ENTRIES}
    for row in dicts(connection, query("learn/addresses"), parameters):
        groups[row.pop("id")].addresses.append(AddressArgument(**row))
    for number, name, earlier in connection.execute(query("learn/order")).fetchall():
        groups[number].earlier.setdefault(name, []).append(earlier)
    if paths:
        for number, longest, taken in connection.execute(query("learn/paths"), {"most_paths": _MOST_PATHS}).fetchall():
            groups[number].longest_path, groups[number].paths = longest, taken
    return Evidence({(g.service, g.agent, g.intent): g for g in groups.values()}, hints, dict(left_out))
