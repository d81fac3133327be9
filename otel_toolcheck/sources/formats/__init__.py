"""The kinds of JSON document that a trace file may hold, told apart by their shape."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from otel_toolcheck.otlp.values import Decoded


class Format(NamedTuple):
    name: str
    # Given any parsed JSON. If it accepts a list of one item, an array that starts with such an item is one document.
    matches: Callable[[Any], bool]
    # Appends a document's records to the batch, or rejects them one by one. DecodeError rejects the whole document.
    add: Callable[[Any, Decoded], None]
    # It is printed to standard output, so other text between its records is no fault.
    amid_text: bool = False


# The modules of this package. Each defines FORMAT, and the first that matches a document reads it.
_MODULES = (
    "otlp_json",
    "jaeger",
    "console",
    "history",
    "agentsnap",
)
FORMATS: tuple[Format, ...] = tuple(import_module(f"{__name__}.{module}").FORMAT for module in _MODULES)


def format_of(document: Any) -> Format | None:
    return next((known for known in FORMATS if known.matches(document)), None)
