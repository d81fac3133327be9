"""Text from files however they were saved: UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""

import json
from pathlib import Path

from otel_toolcheck.errors import ToolcheckError


def read_text(path: Path | str) -> str:
    """A file's text, with every line ending as a line feed."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise ToolcheckError(f"Cannot read {path}: {error.strerror or error}.") from error
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        name = encoding.removesuffix("-sig").upper()
        raise ToolcheckError(f"{path}:{line}: this is not valid {name} text. Save the file as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")
