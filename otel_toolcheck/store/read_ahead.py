"""Making the next batch while DuckDB, which lets other threads run, works on the last."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Batch = TypeVar("_Batch")


def read_ahead(batches: Iterator[_Batch]) -> Generator[_Batch, None, None]:
    """Yields `batches`, while a thread fetches the next one. Close it when done."""
    with ThreadPoolExecutor(1) as reader:
        batch = next(batches, None)
        while batch is not None:
            try:
                following = reader.submit(next, batches, None)
            except RuntimeError:  # no new thread while Python exits
                yield batch
                yield from batches
                return
            yield batch
            batch = following.result()
