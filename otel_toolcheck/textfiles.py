"""Text from files however they were saved: UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""

import codecs
from pathlib import Path

from otel_toolcheck.errors import ToolcheckError

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
# Without a mark, the zero bytes around a leading ASCII character give the encoding away.
_ZEROS = (
    ((True, True, True, False), "utf-32-be"),
    ((False, True, True, True), "utf-32-le"),
    ((True, False), "utf-16-be"),
    ((False, True), "utf-16-le"),
)


def detect_encoding(head: bytes) -> str:
    """The codec for a text that starts with these bytes. It drops the byte order mark, if there is one."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    zeros = tuple(byte == 0 for byte in head[:4])
    return next((encoding for pattern, encoding in _ZEROS if zeros[: len(pattern)] == pattern), "utf-8")


def read_text(path: Path | str) -> str:
    """A file's text, with every line ending as a line feed."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise ToolcheckError(f"Cannot read {path}: {error.strerror or error}.") from error
    encoding = detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        name = encoding.removesuffix("-sig").upper()
        raise ToolcheckError(f"{path}:{line}: this is not valid {name} text. Save the file as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")
