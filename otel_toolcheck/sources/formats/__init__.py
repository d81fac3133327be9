"""The kinds of JSON document that a trace file may hold, told apart by their shape."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from otel_toolcheck.otlp.values import Decoded


class Joiner(Protocol):
    """Reads the documents of one file, for a format in which a span takes several."""

    def add(self, document: Any, decoded: Decoded) -> None: ...

    def finish(self, decoded: Decoded) -> None:
        """At the file's end: add or reject what still waits."""


class Format(NamedTuple):
    name: str
    # Given any parsed JSON. If it accepts a list of one item, an array that starts with such an item is one document.
    matches: Callable[[Any], bool]
    # Appends a document's records to the batch, or rejects them one by one. DecodeError rejects the whole document.
    add: Callable[[Any, Decoded], None] | type[Joiner]
    # It is printed to standard output, so other text between its records is no fault.
    amid_text: bool = False
    # Its documents are also looked for inside others, such as an API's reply, and as the rows of CSV and Parquet.
    wrapped: bool = False


# The modules of this package. Each defines FORMAT, and the first that matches a document reads it.
_MODULES = (
    "otlp_json",
    "jaeger",
    "langfuse",
    "langsmith",
    "mlflow",
    "console",
    "span_dump",
    "log_dump",
    "history",
    "agentsnap",
)
FORMATS: tuple[Format, ...] = tuple(import_module(f"{__name__}.{module}").FORMAT for module in _MODULES)


def format_of(document: Any) -> Format | None:
    return next((known for known in FORMATS if known.matches(document)), None)
