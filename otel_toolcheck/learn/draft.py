"""A file of contracts, from evidence."""

import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.errors import Exit, ToolcheckError
from otel_toolcheck.learn.effects import Guess, guess_effects
from otel_toolcheck.learn.evidence import Evidence, Group
from otel_toolcheck.learn.rules import Rules
from otel_toolcheck.learn.yaml_text import Line, block, comment, flow
from otel_toolcheck.rules.language import HEALTH
from otel_toolcheck.text import count, shorten

_FEW_RUNS = 20
_LABELS = ("service", "agent", "intent")


class NothingToLearnError(ToolcheckError):
    exit_status = Exit.NOT_JUDGED


@dataclass(frozen=True)
class Draft:
    text: str
    summary: str  # such as "2 contracts from 40 runs"
    notes: list[str]


def draft(
    evidence: Evidence,
    *,
    strict: bool = False,
    side_effect: Sequence[str] = (),
    read_only: Sequence[str] = (),
    min_runs: int = 1,
) -> Draft:
    """A contract for each group with at least `min_runs` runs. Raises NothingToLearnError if there is none."""
    groups = [group for group in evidence.groups.values() if group.own_runs >= min_runs]
    learned = sum(group.own_runs for group in groups)
    left_out = evidence.left_out | {"below --min-runs for their agent and intent": evidence.runs - learned}
    notes = [f"Left out, {why}: {count(runs, 'run')}." for why, runs in left_out.items() if runs]
    if not groups:
        raise NothingToLearnError(" ".join(["there is no run to learn from.", *notes]).removesuffix("."))
    tools = {name for group in evidence.groups.values() for name in (*group.uses, *group.offered)}
    effects = guess_effects(tools, evidence.hints, side_effect, read_only)
    if thin := sum(group.runs < _FEW_RUNS for group in groups):
        notes.append(f"Expect false alarms from {count(thin, 'contract')} learned from fewer than {_FEW_RUNS} runs.")
    if any("*" in name for group in groups for name in group.uses):
        notes.append("A tool's name holds *, which in a contract stands for any text: see the lines marked BEWARE.")
    summary = f"{count(len(groups), 'contract')} from {count(learned, 'run')}"
    lines = [*map(comment, _heading(summary, notes, effects)), "version: 1", "contracts:"]
    taken = {HEALTH}
    for group in groups:
        rules = Rules(group, evidence.groups[group.service, group.agent, None], effects, strict)
        lines += _contract(group, rules, taken)
    return Draft("\n".join(lines) + "\n", summary, notes)


def _heading(summary: str, notes: list[str], effects: Mapping[str, Guess]) -> Iterator[str]:
    yield f"{summary}, drafted by `toolcheck learn`."
    yield "Read them before you rely on them: whatever those runs did is allowed here, mistakes included."
    yield from notes
    for has_effects, title in (
        (True, "Taken to have side effects (correct with --read-only TOOL):"),
        (False, "Taken to be read-only (correct with --side-effect TOOL):"),
    ):
        if tools := [
            f"  {shorten(name, 100)}, by {guess.reason}"
            for name, guess in effects.items()
            if guess.has_effects == has_effects
        ]:
            yield from ("", title, *tools)


def _contract(group: Group, rules: Rules, taken: set[str]) -> Iterator[str]:
    when = {label: value for label in _LABELS if (value := getattr(group, label))}
    name = stem = "/".join(shorten(value, 80) for value in when.values()) or "all"
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    taken.add(name)
    about = f"Learned from {count(group.runs, 'run')}."
    if group.runs > group.own_runs:
        absent = " or ".join(label for label in _LABELS if label not in when)
        about += f" It is for the {group.own_runs:,} with no {absent}, but `when` cannot tell them from the rest."
    if not group.calls_whole:
        about += " Some record only their requests, so there is no rule about calls."
    yield from ("", f"  {comment(about)}", f"  - name: {flow(name)}")
    yield from block([*([Line("when", when)] if when else []), *rules.lines()], "    ")


def refuse_to_replace(out: Path, *, force: bool) -> None:
    if out.is_dir():
        raise ToolcheckError(f"{out} is a folder; give --out the name of a file")
    if out.exists() and not out.is_file():
        raise ToolcheckError(f"{out} is not an ordinary file; leave out --out to print the contracts")
    if out.exists() and not force:
        raise ToolcheckError(f"{out} exists; choose another name, or pass --force to replace it")


def save(text: str, out: Path, *, force: bool) -> None:
    """Write the contracts to `out` atomically, after checking that they load."""
    target = out.resolve()
    unfinished = target.with_name(f".{secrets.token_hex(6)}.new")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            unfinished.write_text(text, encoding="utf-8")
            try:
                load_contracts(unfinished)
            except ToolcheckError as error:
                reason = str(error).replace(str(unfinished), str(out))
                raise ToolcheckError(f"{reason}; draft fewer contracts, with --service or --min-runs") from None
            refuse_to_replace(out, force=force)
            os.replace(unfinished, target)
        finally:
            unfinished.unlink(missing_ok=True)
    except OSError as error:
        raise ToolcheckError(f"cannot write {out}: {error.strerror or error}") from None
