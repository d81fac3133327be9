"""The commands that messages advise. Each names the store that was given with --db, so that it works as it stands."""

import re
import shlex
from contextvars import ContextVar
from pathlib import Path

_ADVISED = re.compile(r"`toolcheck (doctor|retry|alerts|runs|import|baseline save NAME)`")
_given_db: ContextVar[Path | None] = ContextVar("given_db", default=None)


def remember_db(db: Path | None) -> Path | None:
    """The callback of the option --db."""
    _given_db.set(db)
    return db


def command(*words: object) -> str:
    """`toolcheck WORDS...`, quoted for a POSIX shell."""
    db = _given_db.get()
    return shlex.join(["toolcheck", *map(str, words), *(["--db", str(db)] if db else [])])


def with_db(message: str) -> str:
    """One of our own sentences, with --db added to the commands that it advises."""
    return _ADVISED.sub(lambda found: f"`{command(*found[1].split())}`", message)
