"""Where a command finds its runs: in the store, in files, or in files that Spark splits into shards."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.store import settings
from otel_toolcheck.store.access import reading
from otel_toolcheck.store.selection import Selection
from otel_toolcheck.store.unlanded import Unlanded, landed_reading
from otel_toolcheck.terminal import note
from otel_toolcheck.text import count, shorten

if TYPE_CHECKING:
    from otel_toolcheck.rules.language import ContractSet
    from otel_toolcheck.scale.shards import Shards
    from otel_toolcheck.sources.source import ReadReport


@dataclass
class Source:
    db: Path | None
    spans: Sequence[str] | None = None
    master: str | None = None
    unlanded: Unlanded = field(default_factory=Unlanded, init=False)  # of the store, once it is opened
    _faulty: "dict[str, ReadReport]" = field(default_factory=dict, init=False)

    @contextlib.contextmanager
    def opened(
        self, selection: Selection, *, files: bool = False, conversations: bool = True, baseline: object = None
    ) -> Iterator[tuple[Connection, "Shards | None"]]:
        """A connection to the runs. On Spark the runs are in the shards, and the connection has only the rest.

        `conversations` asks for each to be whole in one shard. A `baseline` that is a name is taken from the store.
        """
        if not self.spans:
            if self.master is not None:
                raise ToolcheckError("--spark needs --spans: Spark reads files, such as those of `toolcheck export`")
            with landed_reading(self.db, selection, files=files) as (connection, self.unlanded):
                yield connection, None
            return
        with _ending_on_sigterm(), contextlib.ExitStack() as stack:
            path, shards = self._load(stack, self.spans, conversations, baseline)
            yield stack.enter_context(reading(path, land_first=False, files=files)), shards

    def _load(
        self, stack: contextlib.ExitStack, paths: Sequence[str], conversations: bool, baseline: object
    ) -> tuple[Path, "Shards | None"]:
        from otel_toolcheck.scale import inputs, scratch

        found = inputs.find_files(paths)
        exports = inputs.exports_of(found)
        if self.db:
            with reading(self.db, land_first=False) as store:
                chosen = {key: value for key, value in settings.read(store).items() if key in settings.DEFAULTS}
        else:
            chosen = inputs.agreed_settings(exports)
        if pruned := [saved.pruned_until for _, saved in exports if saved.pruned_until]:
            chosen[settings.PRUNED_UNTIL] = max(pruned).isoformat()
        path, shards = stack.enter_context(scratch.scratch_path()), None
        with scratch.new_store(path, chosen) as connection:
            if isinstance(baseline, str):
                from otel_toolcheck.drift import baselines

                with reading(self.db, land_first=False) as store:
                    baselines.save(connection, baselines.load(store, baseline))
            if self.master is None:
                scratch.land_all(
                    connection, (piece for file in found for piece in inputs.read_file(file, self._faulty))
                )
                any_record = bool(connection.execute("FROM traces LIMIT 1").fetchall())
        if self.master is not None:
            from otel_toolcheck.scale.session import spark_session

            if pipe := next((file for file in found if file.size is None), None):
                raise ToolcheckError(f"{pipe}: Spark can read only files")
            spark = stack.enter_context(spark_session(self.master))
            from otel_toolcheck.scale.shards import land_shards

            shards, self._faulty = land_shards(spark, found, chosen, conversations=conversations)
            any_record = bool(shards.numbers)
        self._note_faults()
        if not any_record:
            raise ToolcheckError("--spans: no span was found")
        return path, shards

    def _note_faults(self) -> None:
        from otel_toolcheck.sources.source import Problems

        problems = Problems()
        reports = sorted(self._faulty.values(), key=lambda report: report.name)
        for report in reports:
            if not report.skipped:
                problems.extend(report.problems)
        for line in problems.first:
            note(line)
        if skipped := [report.name for report in reports if report.skipped]:
            note(f"Skipped {count(len(skipped), 'file')} in no trace format: {shorten(', '.join(skipped), 400)}")

    def require_whole(self) -> None:
        """Call once the result is printed: it must not pass for the result of all the files."""
        if unread := sum(report.problems.count for report in self._faulty.values() if not report.skipped):
            raise ToolcheckError(f"{count(unread, 'record')} could not be read; the result covers only the rest")


def needs_conversations(contracts: "ContractSet") -> bool:
    """Gathering them costs Spark a second shuffle."""
    return any(contract.scope == "conversation" or contract.sql for contract in contracts.contracts)


@contextlib.contextmanager
def _ending_on_sigterm() -> Iterator[None]:
    """So that a scheduler that stops the command leaves no copy of the spans behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
