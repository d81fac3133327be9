"""The shell commands that pages show. Each names the server's own files, so it works in any folder."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from otel_toolcheck.pages.scope import Scope
from otel_toolcheck.times import iso


@dataclass(frozen=True)
class Commands:
    db: Path
    contracts: tuple[str | Path, ...] = ()
    config: Path | None = None

    def __call__(self, *words: object) -> str:
        """`toolcheck WORDS... --db FILE`, quoted for a POSIX shell."""
        return shlex.join(["toolcheck", *map(str, words), "--db", str(self.db.absolute())])

    def judging(self, *words: object) -> str:
        """A command that takes contracts, with those of the server."""
        return self(*words, *(Path(source).expanduser().absolute() for source in self.contracts))

    def watch(self, config: str | Path) -> str:
        """One round of the watch."""
        return self("watch", "--once", "--config", Path(config).absolute())

    def flags(self, scope: Scope, *, times: bool = True) -> list[str]:
        """The options that select the scope's runs."""
        given = [("service", scope.service), ("agent", scope.agent), ("intent", scope.intent)]
        given += [("where", pair) for pair in scope.pairs]
        given += [("since", iso(scope.since)), ("until", iso(scope.until))] if times else []
        return [f"--{key}={value}" for key, value in given if value]

    def within(self, sentence: str) -> list[str]:
        """A sentence of the store's or the watch's, split at the commands that it advises: every second part is one."""
        parts = re.split(r"`toolcheck (doctor|retry)`", sentence)
        return [self(part) if place % 2 else part for place, part in enumerate(parts)]
