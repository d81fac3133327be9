"""Writing to the terminal: results to stdout, notes to stderr, and span text never as markup or control codes."""

import contextlib
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any, cast

import msgspec
from rich.console import Console
from rich.text import Text

from otel_toolcheck.advice import with_db
from otel_toolcheck.text import printable

# Wide enough that a pipe or a log gets each line whole.
_PIPE_WIDTH = 200
_SPOOL_BYTES = 16 << 20
# JSON escapes C0 controls by itself, but lets these through.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


class _Unpadded:
    """A stream that drops the spaces with which rich pads each line of a table."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        *whole, rest = text.split("\n")
        return self._stream.write("\n".join([*(line.rstrip(" ") for line in whole), rest]))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if stream.isatty():
        return Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    return Console(file=cast(IO[str], _Unpadded(stream)), width=_PIPE_WIDTH, markup=False, highlight=False, emoji=False)


def plain(text: object, style: str = "") -> Text:
    """Anything that came from a span goes through this on its way to a console."""
    return Text(printable(str(text)), style=style)


def note(message: str) -> None:
    print(printable(with_db(message), lines=True), file=sys.stderr)


def json_text(value: Any) -> str:
    return safe_json(msgspec.json.encode(value, enc_hook=str).decode())


def safe_json(text: str) -> str:
    if text.isascii() and "\x7f" not in text:
        return text
    return _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def write_json(text: str) -> None:
    """JSON is UTF-8 whatever the locale says."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


@contextlib.contextmanager
def spooled_json() -> Iterator[Callable[[str], object]]:
    """Gather JSON text of any size, and print it only when the block has ended well.

    Enter it before opening the store, so that a pager that stops reading does not keep the store locked.
    """
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as spool:
        yield lambda text: spool.write(text.encode())
        spool.seek(0)
        sys.stdout.flush()
        shutil.copyfileobj(spool, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def print_json(value: Any) -> None:
    write_json(f"{json_text(value)}\n")
