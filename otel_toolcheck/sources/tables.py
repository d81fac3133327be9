"""CSV with a header, as one object for each row."""

import codecs
import csv
import io
from collections.abc import Iterator

from otel_toolcheck.otlp.limits import MAX_RECORD_BYTES, DecodeError
from otel_toolcheck.sources.formats import format_of
from otel_toolcheck.sources.json_stream import Document


def delimiter_of(head: str) -> str | None:
    """The delimiter with which the first line names the fields of a format that we read, if there is one."""
    header = head.lstrip().splitlines()[:1]
    for delimiter in ",;\t":
        known = format_of({name.strip(): "" for row in csv.reader(header, delimiter=delimiter) for name in row})
        if known and known.wrapped:
            return delimiter
    return None


def rows(chunks: Iterator[bytes], delimiter: str) -> Iterator[tuple[Document, int]]:
    """Each row, or the error found there, with its length."""
    csv.field_size_limit(MAX_RECORD_BYTES)
    reader = csv.reader(_lines(chunks), delimiter=delimiter, strict=True, skipinitialspace=True)
    header: list[str] = []
    line = 1
    try:
        for cells in reader:
            if not any(cell.strip() for cell in cells):
                pass
            elif not header:
                header = [name.strip() for name in cells]
            elif len(cells) == len(header):
                yield Document(line, dict(zip(header, cells, strict=True))), sum(map(len, cells))
            else:
                yield Document(line, DecodeError(f"the row has {len(cells)} cells, and the header {len(header)}")), 0
            line = reader.line_num + 1
    except csv.Error as error:
        yield Document(line, DecodeError(f"not valid CSV: {error}; the rest of the file was skipped")), 0
    except UnicodeDecodeError:
        yield Document(line, DecodeError("not valid UTF-8 text from about here on; save the file as UTF-8")), 0


def _lines(chunks: Iterator[bytes]) -> Iterator[str]:
    begun: list[str] = []
    for text in codecs.iterdecode(chunks, "utf-8-sig"):
        for piece in io.StringIO(text, newline=""):
            begun.append(piece)
            if piece.endswith(("\n", "\r")):
                yield "".join(begun)
                begun = []
        if sum(map(len, begun)) > MAX_RECORD_BYTES:
            raise csv.Error(f"a line is longer than {MAX_RECORD_BYTES:,} characters")
    yield "".join(begun)
