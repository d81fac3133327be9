"""What every measurement is given: the sizes, the published runs and the cache."""

import contextlib
import functools
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import trajectories

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
CACHE = ROOT / ".cache" / "bench"

Figures = dict[str, Any]


@dataclass(frozen=True)
class Scale:
    name: str
    published: str  # a pattern of files
    capture_rounds: int
    plain_calls: int  # in a round
    streamed_calls: int
    requests: int  # to our receiver
    agentevals_requests: int  # each is one of its sessions, of which it holds 100
    phoenix_requests: int
    file_runs: int
    langchain_runs: int
    stored_runs: int
    repeats: int
    long_runs: int = 20
    long_turns: int = 100  # of each of those
    longest_turns: int = 500  # of the run that is imported alone
    open_calls: int = 50_000


FULL = Scale("full", "agentdojo__*", 5, 100, 100, 640, 96, 6, 4096, 5000, 1_000_000, 3)
QUICK = Scale("quick", "agentdojo__gpt-4o-2024-05-13", 3, 20, 5, 16, 4, 1, 128, 200, 10_000, 1, 4, 20, 40, 500)


@dataclass(frozen=True)
class Bench:
    scale: Scale
    folder: Path | None

    @property
    def cache(self) -> Path:
        return CACHE / self.scale.name

    @functools.cached_property
    def published(self) -> list[trajectories.Run]:
        if self.folder is None:
            raise SystemExit("an input must be made: name the folder of published runs with --trajectories")
        return trajectories.load(self.folder, self.scale.published)

    def cached(self, name: str, make: Callable[[Path], object]) -> Path:
        """The file of that name, made first if need be. It takes its name only when whole."""
        path = self.cache / name
        if not path.exists():
            say(f"making {name}")
            with self.scratch() as folder:
                make(folder / name)
                (folder / name).rename(path)
        return path

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """Beside the cache, since the system's temporary folder may be memory, where fsync is free."""
        self.cache.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="scratch-", dir=self.cache))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


class BenchError(Exception):
    """A side failed, or did not do the work that it was timed for."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise BenchError(f"{what}: expected {wanted}, found {found}")


def say(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)
