"""The interface between whatever holds spans, such as a file or an object in a bucket, and the code that loads them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from otel_toolcheck.otlp.values import Decoded

_PROBLEMS_KEPT = 20


@dataclass
class Problems:
    """How many records could not be read, and the messages for the first of them."""

    count: int = 0
    first: list[str] = field(default_factory=list)
    left_out: bool = False  # there were more messages than `first` holds

    def add(self, message: str, count: int = 1) -> None:
        self.count += count
        if len(self.first) < _PROBLEMS_KEPT:
            self.first.append(message)
        else:
            self.left_out = True

    def extend(self, other: "Problems") -> None:
        for message in other.first:
            self.add(message, 0)
        self.count += other.count
        self.left_out |= other.left_out


@dataclass
class ReadReport:
    """What reading a source found besides its records. It is complete once the last batch has been taken."""

    name: str  # the source's, to begin messages with
    problems: Problems = field(default_factory=Problems)
    skipped: bool = False  # it was only found in a folder and is in no trace format, so its problems do not count
    bytes_read: int = 0  # of the source's `size`, so far


class Source(Protocol):
    @property
    def name(self) -> str:
        """What messages call it. It must hold no credentials."""

    @property
    def size(self) -> int | None:
        """In bytes. None if unknown: reading may then stall, so the store is not held in the meantime."""

    def batches(self, report: ReadReport) -> Iterator[Decoded]:
        """Its records, in batches within the limits of batches.py.

        A bad record is added to `report` and reading goes on. Raises OSError if the source itself cannot be read.
        """
