"""A test's golden runs, in a file with one line for each step."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from otel_toolcheck.diffs.arguments import Ignored
from otel_toolcheck.diffs.comparison import compare, without_ignored
from otel_toolcheck.diffs.steps import SIDES, Run, Steps
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.report.diff import comparison_lines
from otel_toolcheck.terminal import safe_json
from otel_toolcheck.testing.documents import read_versioned
from otel_toolcheck.text import count, printable, shorten

VERSION = 1
_INPUT_WIDTH = 100


class _Snapshot(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    runs: list[Steps]


def _label(run: Steps) -> str | None:
    return run.input and shorten(run.input, _INPUT_WIDTH)


def _require_whole(runs: Sequence[Run]) -> None:
    for number, run in enumerate(runs, 1):
        if run.incomplete_reason:
            raise ToolcheckError(f"UNKNOWN snapshot: run {number} is incomplete: {run.incomplete_reason}")
        if run.requests is None and run.calls is None:
            raise ToolcheckError(
                f"UNKNOWN snapshot: run {number} has neither its requests nor its calls recorded whole"
            )


def write(path: Path, runs: Sequence[Run], ignored: Ignored) -> bool:
    """Write the runs as a snapshot. Returns whether the file changed."""
    _require_whole(runs)
    blocks = []
    for run in runs:
        cleaned = without_ignored(run, ignored)
        # The question only tells several runs apart.
        entries = [f'"input": {_json(_label(run))}'] if len(runs) > 1 and run.input else []
        for side in SIDES:
            if (steps := cleaned.side(side)) is not None:
                lines = ",".join(f"\n        {_json(msgspec.to_builtins(step))}" for step in steps)
                entries.append(f'"{side}": [{lines}\n      ]' if steps else f'"{side}": []')
        blocks.append("    {\n      " + ",\n      ".join(entries) + "\n    }")
    content = (f'{{\n  "version": {VERSION},\n  "runs": [\n' + ",\n".join(blocks) + "\n  ]\n}\n").encode()
    if path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") == content:
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.getpid()}.new")
    draft.write_bytes(content)
    draft.replace(path)
    return True


def _json(value: object) -> str:
    return safe_json(json.dumps(value, ensure_ascii=False))


def differences(path: Path, runs: Sequence[Run], ignored: Ignored, tolerance: int) -> list[str]:
    """The lines of a report; none if the runs are as in the file."""
    _require_whole(runs)
    if not path.exists():
        raise ToolcheckError(f"there is no snapshot at {path}; write it with pytest --toolcheck-update, and review it")
    golden = read_versioned(path, _Snapshot, VERSION, "a snapshot").runs
    lines = []
    if len(golden) != len(runs):
        lines.append(f"The snapshot has {count(len(golden), 'run')}, and the test made {len(runs)}.")
    nothing = Steps(requests=[], calls=[])
    for number, (old, new) in enumerate(_paired(golden, runs), 1):
        comparison = compare(old or nothing, new or nothing, ignored, tolerance)
        # What only one of them records would go unchecked.
        if comparison.differs or any(gap.old_has != gap.new_has for gap in comparison.gaps) or not (old and new):
            if max(len(golden), len(runs)) > 1:
                lines.append(printable(f"Run {number}: {_label(new or old or nothing) or ''}".rstrip(": ")))
            lines += [line.plain for line in comparison_lines(comparison, "snapshot", "this run")]
    return lines


def _paired(golden: Sequence[Steps], runs: Sequence[Run]) -> Iterator[tuple[Steps | None, Steps | None]]:
    """Snapshot runs paired with new ones: by question, since concurrent runs start in any order, then in order."""
    free = list(runs)

    def take(label: str | None) -> Run | None:
        index = next((index for index, run in enumerate(free) if label and _label(run) == label), None)
        return None if index is None else free.pop(index)

    for old, new in [(old, take(old.input)) for old in golden]:
        yield old, new or (free.pop(0) if free else None)
    yield from ((None, run) for run in free)
