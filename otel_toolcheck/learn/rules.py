"""The rules of one contract. Every run of the group passes them, and each says how many runs it rests on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from otel_toolcheck.learn import addresses
from otel_toolcheck.learn.effects import Guess
from otel_toolcheck.learn.evidence import Group, ToolUsage
from otel_toolcheck.learn.sequences import common_sequence
from otel_toolcheck.learn.yaml_text import Line
from otel_toolcheck.text import count

# The largest count seen is a limit if it is the usual one, or if there are so many runs that it is seldom beaten.
_USUAL_SHARE = 0.5
_MANY_RUNS = 100
# An order that held in fewer runs is too often a habit of those runs, and not a rule.
_RUNS_FOR_ORDER = 25


@dataclass(frozen=True)
class Rules:
    group: Group
    agent: Group  # the same agent over all its intents
    effects: Mapping[str, Guess]
    strict: bool

    def lines(self) -> list[Line]:
        allowed = list(self._allowed())
        lines = [Line("allowed", [], "" if allowed else f"{count(self.group.runs, 'run')} used no tool", allowed)]
        if not self.group.calls_whole:
            return lines
        listed = {"max_calls": self._max_calls(), "args": self._args(), "bindings": self._bindings()}
        if self.strict:
            listed["required"] = self._required()
        listed["order"] = self._order()
        lines += [Line(rule, inner=inner) for rule, entries in listed.items() if (inner := list(entries))]
        return lines + list(self._whole_path() if self.strict else ())

    @property
    def _called(self) -> dict[str, ToolUsage]:
        """A name with * would stand for other tools too, so it gets no rule of its own."""
        return {name: use for name, use in self.group.uses.items() if use.calling_runs and "*" not in name}

    def _of_all(self, runs: int) -> str:
        return f"{runs:,} of {count(self.group.runs, 'run')}"

    def _allowed(self) -> Iterator[Line]:
        for use in sorted(self.group.uses.values(), key=lambda use: not self.effects[use.name].has_effects):
            kind = "side effect" if self.effects[use.name].has_effects else "read-only"
            note = f"{kind}; {'used' if use.calling_runs else 'asked for'} in {self._of_all(use.runs)}"
            yield Line(None, use.name, note + ("; BEWARE: its * stands for any text" if "*" in use.name else ""))
        if self.strict:
            return
        for name in sorted({*self.agent.uses, *self.agent.offered} - self.group.uses.keys()):
            if not self.effects[name].has_effects and "*" not in name:
                elsewhere = self.agent.uses.get(name)
                where = (
                    f"used in {count(elsewhere.runs, 'run')} of other intents"
                    if elsewhere
                    else "offered, and used in no run"
                )
                yield Line(None, name, f"read-only; {where}")

    def _max_calls(self) -> Iterator[Line]:
        for name, use in self._called.items():
            steady = use.runs_at_most >= _USUAL_SHARE * use.calling_runs or use.calling_runs >= _MANY_RUNS
            if self.strict or (steady and self.effects[name].has_effects):
                note = f"called in {count(use.calling_runs, 'run')}, this often in {use.runs_at_most:,}"
                yield Line(name, use.most_calls, note)

    def _args(self) -> Iterator[Line]:
        tools: dict[str, dict[str, Line]] = {}
        called = self._called
        for group, whose in ((self.group, ""), (self.agent, " of any intent")):
            for arg in group.addresses:
                # Fetching a page tells its host whatever the address holds, so there a read has effects too.
                matters = arg.name in called and (self.effects[arg.name].has_effects or arg.mostly_web)
                if matters and addresses.is_closed(arg):
                    note = f"given in {count(arg.runs, 'run')}{whose}, {arg.novel_runs:,} with a one-off value"
                    tools.setdefault(arg.name, {}).setdefault(arg.key, Line(arg.key, addresses.schema(arg), note))
        for name, keys in sorted(tools.items()):
            yield Line(name, inner=[Line("properties", inner=list(keys.values()))])

    def _bindings(self) -> Iterator[Line]:
        for name, use in self._called.items():
            if use.functions:
                functions = use.functions if len(use.functions) > 1 else use.functions[0]
                yield Line(name, functions, f"every call in {count(use.calling_runs, 'run')}")

    def _required(self) -> Iterator[Line]:
        for name, use in self._called.items():
            if use.calling_runs == self.group.runs:
                yield Line(None, name, f"called in {self._of_all(use.calling_runs)}")

    def _order(self) -> Iterator[Line]:
        called = self._called
        held = {
            name: use
            for name, use in called.items()
            if self.strict or (self.effects[name].has_effects and use.calling_runs >= _RUNS_FOR_ORDER)
        }
        for name, use in held.items():
            earlier = [other for other in self.group.earlier.get(name, ()) if other in called]
            implied = {first for other in earlier if other in held for first in self.group.earlier.get(other, ())}
            for other in earlier:
                if other not in implied:
                    note = f"held in the {count(use.calling_runs, 'run')} that called it"
                    yield Line(None, {"tool": name, "after": other}, note)

    def _whole_path(self) -> Iterator[Line]:
        group = self.group
        yield Line("max_tool_calls", group.longest_path, f"the most in {count(group.runs, 'run')}")
        if group.paths and (steps := common_sequence(group.paths)) is not None:
            note = f"fits {self._of_all(group.runs)}, which took {count(len(group.paths), 'path')}"
            yield Line("sequence", [], note, [Line(None, step) for step in steps])
