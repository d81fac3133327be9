"""The files under queries/."""

from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel carries the folder inside the package; a checkout has it beside the package.
QUERIES = _PACKAGE / "queries" if (_PACKAGE / "queries").is_dir() else _PACKAGE.parent / "queries"


@cache
def query(name: str) -> str:
    """The text of one file, named like "rules/forbidden"."""
    return (QUERIES / f"{name}.sql").read_text(encoding="utf-8")
