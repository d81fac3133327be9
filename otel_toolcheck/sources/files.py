"""Trace files of every format, as batches of records. The format is found from the content."""

import contextlib
import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.otlp.compression import compression_of, decompress
from otel_toolcheck.otlp.decode import add_json_request
from otel_toolcheck.otlp.json_messages import OtlpRequest
from otel_toolcheck.otlp.limits import MAX_BAD_IN_A_ROW, MAX_RECORD_BYTES, DecodeError, TooLargeError
from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.sources import framing, parquet, tables, wrappers
from otel_toolcheck.sources.batches import bounded, is_full, size_of
from otel_toolcheck.sources.byte_stream import ByteStream
from otel_toolcheck.sources.formats import FORMATS, Format, Joiner, format_of, otlp_json
from otel_toolcheck.sources.json_stream import JsonStream, StrayTextError, read_document
from otel_toolcheck.sources.source import Problems, ReadReport
from otel_toolcheck.text import shorten

_HEAD_BYTES = 4096
_KEYS_SHOWN = 12
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")

# Where in the file a document or message was, and how many bytes long, uncompressed.
_Step = tuple[str, int]


class _UnknownFormatError(DecodeError):
    def __init__(self, seen: str) -> None:
        super().__init__(f"not in a format that toolcheck reads: found {seen}")


def _described(document: Any) -> str:
    if not isinstance(document, dict) or not document:
        return "JSON with no fields"
    more = ", …" if len(document) > _KEYS_SHOWN else ""
    return f"the fields {', '.join(shorten(key, 40) for key in [*document][:_KEYS_SHOWN])}{more}"


def read_batches(
    source: str | os.PathLike[str] | BinaryIO, report: ReadReport | None = None, *, named: bool = True
) -> Iterator[Decoded]:
    """Every usable record of a path or a binary stream, in batches of one record or at most MAX_BATCH_BYTES.

    Bad records are added to `report`. Without one, ToolcheckError names them after the last batch.
    A file in no known format is marked as skipped, unless the user `named` it.
    """
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(open(source, "rb")) if isinstance(source, str | os.PathLike) else source
        reader = _FileReader(file, report or ReadReport(str(getattr(file, "name", "the stream"))))
        yield from reader.batches()
    reader.report.skipped = not named and reader.starts_unknown and not reader.formats
    if report is None and reader.report.problems.count:
        raise ToolcheckError("\n".join(reader.report.problems.first))


class _FileReader:
    def __init__(self, file: BinaryIO, report: ReadReport) -> None:
        self.stream = ByteStream.unpacking(file)
        self.report = report
        self.file = file
        self.batch = Decoded()
        self.formats: set[str] = set()  # the names of those found so far
        self.starts_unknown = False  # the first problem was text in no known format
        self.first_line = ""
        self.joiners: dict[str, Joiner] = {}
        self.bad_in_a_row = 0
        self.record_problems = Problems()  # the report's problems, less those about such text

    def batches(self) -> Iterator[Decoded]:
        size = 0
        for place, length in self.steps():
            # The size is that of the input, unless the decoder found its records to be larger.
            size = self.batch.size = max(self.batch.size, size + length)
            if is_full(self.batch):
                yield from bounded(self.batch)
                self.batch, size = Decoded(), 0
            if self.bad_in_a_row >= MAX_BAD_IN_A_ROW:
                self.note(place, DecodeError(f"gave up here, after {MAX_BAD_IN_A_ROW:,} bad records in a row"))
                break
        for joiner in self.joiners.values():
            joiner.finish(rest := Decoded())
            rest.size = sum(map(size_of, rest.spans))
            self.batch.extend(rest)
            self.note_rejected("")
        if self.starts_unknown and not self.formats:
            self.note_unknown_file()
        if self.stream.fault:
            self.note("", self.stream.fault)
        if any(known.amid_text and known.name in self.formats for known in FORMATS):
            self.report.problems = self.record_problems
        yield from bounded(self.batch)

    def note_unknown_file(self) -> None:
        """One message for the file, in place of one for each record."""
        problems = self.report.problems
        message = problems.first[0]
        if ": not JSON" in message:
            message += f", nor CSV with a header that toolcheck knows: it begins {shorten(self.first_line, 120)!r}"
        names = ", ".join(known.name for known in FORMATS)
        self.report.problems = Problems(problems.count, [f"{message}. Known: {names}, OTLP protobuf, toolcheck export"])

    def steps(self) -> Iterator[_Step]:
        """Add to the batch one document or message at a time."""
        head = self.stream.peek(_HEAD_BYTES)
        text = head.decode(json.detect_encoding(head), "replace").lstrip()
        self.first_line = "".join(text.splitlines()[:1])
        if head.startswith(parquet.MAGIC):
            yield from self.parquet_steps()
        elif framing.is_length_prefixed(head):
            yield from self.message_steps(framing.prefixed_messages(self.stream))
        elif head[1:2] != b"\0" and framing.is_protobuf(head):
            yield from self.message_steps(framing.bare_messages(self.stream))
        elif b"\0" in head and json.detect_encoding(head) == "utf-8" and not _JSON_START.match(head):
            self.note("", _UnknownFormatError("binary data"))
        elif not text.startswith(("{", "[")) and (delimiter := tables.delimiter_of(self.first_line)):
            for (line, row), length in tables.rows(self.stream.rest_as_utf8(), delimiter):
                self.try_document(row, line)
                yield f":{line}", length
        else:
            yield from self.json_steps(JsonStream(self.stream.rest_as_utf8(), lambda first: bool(format_of([first]))))

    def json_steps(self, documents: JsonStream) -> Iterator[_Step]:
        position = 0
        for line, content in documents:
            self.try_document(content, line)
            start, position = position, documents.position
            yield f":{line}", position - start

    def try_document(self, content: Any, line: int) -> None:
        """Add the document at this line or row, or report what is wrong with it."""
        try:
            if isinstance(content, Exception):
                raise content
            self.add_document(content)
        except (DecodeError, TooLargeError) as error:
            self.note(f":{line + getattr(error, 'lines_in', 0)}", error)
        if self.batch.rejected:
            self.note_rejected(f":{line}")

    def add_document(self, document: Any) -> None:
        # Apart from the batch, so that a document that fails halfway leaves no part of a run behind.
        decoded = Decoded()
        if type(document) is OtlpRequest:
            self.formats.add(otlp_json.FORMAT.name)
            add_json_request(document, decoded)
        elif known := format_of(document):
            self.add_in_format(known, document, decoded)
            if known is not otlp_json.FORMAT:  # its records can be far larger than its text
                decoded.size = sum(map(size_of, decoded.spans))
        elif records := [*wrappers.records_in(document, {})]:
            for known, record in records:
                try:
                    if known is None:
                        raise _UnknownFormatError(_described(record))
                    self.add_in_format(known, record, decoded)
                except DecodeError as error:
                    decoded.reject(error)
            decoded.size = sum(map(size_of, decoded.spans))
        elif not wrappers.is_empty_reply(document):
            raise _UnknownFormatError(_described(document))
        self.batch.extend(decoded)
        self.bad_in_a_row = self.bad_in_a_row + 1 if decoded.rejected == 1 and not decoded.spans else 0

    def add_in_format(self, known: Format, document: Any, decoded: Decoded) -> None:
        self.formats.add(known.name)
        if isinstance(known.add, type):
            self.joiners.setdefault(known.name, known.add()).add(document, decoded)
        else:
            known.add(document, decoded)

    def message_steps(self, messages: Iterator[bytes]) -> Iterator[_Step]:
        number = 1
        try:
            for message in messages:
                place, body = f": message {number}", message
                try:
                    if name := compression_of(message):
                        body = decompress(message, name, MAX_RECORD_BYTES)
                    self.add_message(body)
                except (DecodeError, TooLargeError) as error:
                    self.note(place, error)
                self.note_rejected(place)
                yield place, len(body)
                number += 1
        except (DecodeError, TooLargeError) as error:  # without a valid length, nothing after it can be found
            self.note(f": message {number}", error)

    def add_message(self, message: bytes) -> None:
        if message.startswith(b"{"):
            self.add_document(read_document(message))
        elif message:
            self.batch.extend(framing.decode_protobuf(message))
            self.formats.add("OTLP protobuf")
            self.bad_in_a_row = 0

    def parquet_steps(self) -> Iterator[_Step]:
        name = self.file.name if isinstance(self.file, io.BufferedReader) else None
        path = name if isinstance(name, str) and os.path.isfile(name) and not self.stream.compressed else None
        number = 0
        try:
            for decoded in parquet.read_export(Path(path) if path else self.stream.rest()):
                if isinstance(decoded, list):
                    for row in decoded:
                        self.try_document(read_document(row), number := number + 1)
                        yield f":{number}", len(row)
                    continue
                self.formats.add("Parquet")
                self.batch.extend(decoded)
                self.note_rejected("")
                yield "", decoded.size
        except (DecodeError, TooLargeError) as error:
            self.note("", error)

    def note_rejected(self, place: str) -> None:
        if rejected := self.batch.rejected:
            more = f" (and {rejected - 1:,} more there)" if rejected > 1 else ""
            for problems in (self.report.problems, self.record_problems):
                problems.add(f"{self.report.name}{place}: {self.batch.reason}{more}", rejected)
            self.batch.rejected, self.batch.reason = 0, ""

    def note(self, place: str, error: Exception) -> None:
        other_text = isinstance(error, StrayTextError | _UnknownFormatError)
        if not self.report.problems.count:
            self.starts_unknown = other_text
        for problems in [self.report.problems] + ([] if other_text else [self.record_problems]):
            problems.add(f"{self.report.name}{place}: {error}")
        self.bad_in_a_row += 1
