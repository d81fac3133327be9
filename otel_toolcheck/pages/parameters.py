"""An address's parameters: which ones each page takes, and what is wrong with a mistaken one."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.rules.documents import suggest

# Each value is text, but that of `where` is a list of texts.
Query = Mapping[str, Any]

FILTER_KEYS = ("service", "agent", "intent", "where", "last", "since", "until")
# What each page takes besides the filter. A page that is not here has no filter.
PARAMETERS = {
    "": (),
    "alerts": (),
    "contracts": (),
    "contract": ("name",),
    "paths": ("baseline_since", "baseline_until", "tool"),
    "outliers": (),
    "upgrade": ("attribute", "old", "new"),
    "runs": (
        *("verdict", "tool", "contract", "cause", "conversation", "step", "from", "to", "waiting"),
        *("inside", "judged_since", "before"),  # set by links only
    ),
}


class FilterError(ToolcheckError):
    """The parameter `key` is mistaken. The page then shows its form, with the message beside that field."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


@contextlib.contextmanager
def field(key: str) -> Iterator[None]:
    """Blame the parameter `key` for any ToolcheckError."""
    try:
        yield
    except ToolcheckError as error:
        raise FilterError(key, str(error)) from None


def read(pairs: Iterable[tuple[str, str]]) -> Query:
    """The parameters that have a value. One that was given several different values has a list of them."""
    given: dict[str, dict[str, None]] = {}
    for key, value in pairs:
        if value:
            given.setdefault(key, {})[value] = None
    return {
        key: list(values) if key == "where" or len(values) > 1 else next(iter(values)) for key, values in given.items()
    }


def check(page: str, asked: Query) -> None:
    """Raises FilterError for a parameter that the page would ignore."""
    known = (*FILTER_KEYS, *PARAMETERS[page]) if page in PARAMETERS else tuple(asked)
    for key, value in asked.items():
        if key not in known:
            raise FilterError(key, f"this page has no filter {key!r}{suggest(key, known)}")
        if key != "where" and isinstance(value, list):
            raise FilterError(key, f"{key}: it takes one value, and was given {len(value)}")
