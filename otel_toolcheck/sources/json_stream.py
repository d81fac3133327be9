"""A stream of JSON text as its documents: lines, pretty-printed ones end to end, or the items of an array.

After a damaged document it goes on at the next line that begins one, so in JSON lines one fault costs one record.
It does not look for a way back into indented JSON.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from otel_toolcheck.otlp.json_messages import strict_request
from otel_toolcheck.otlp.limits import MAX_RECORD_BYTES, MAX_RECORD_PARTS, MIB, DecodeError, TooLargeError, too_deep
from otel_toolcheck.otlp.parts import check_json_parts
from otel_toolcheck.otlp.values import parse_json

_OTLP_LISTS = "resourceSpans|resource_spans|resourceLogs|resource_logs|batches"
# The items of these lists stand alone, so a document that is huge or damaged can be read item by item.
_LIST_START = re.compile(rf'\s*("(?:{_OTLP_LISTS}|data)")\s*:\s*\[')
_REQUEST_START = re.compile(rf'\{{\s*"(?:{_OTLP_LISTS})"\s*:')
_ARRAY_START = re.compile(r"\[\s*(?:[\[{\]]|\Z)")
_OBJECT_START = re.compile(r'\{\s*(?:["}{]|\Z)')
# A key or a lone bracket is the rest of a record that lost its start.
_FRAGMENT = re.compile(r'"[^"\n]*"\s*:|[}\]]')
# Where reading goes on after a fault. Each branch starts with a fixed character, to pass over a huge line quickly.
_NEXT_RECORD = re.compile(
    r"\n(?:\{|\[\s*\{)|\r(?:\{|\[\s*\{)"
    rf'|\{{ ?"(?:{_OTLP_LISTS})"\s*:'  # a Collector that was killed in mid-line appends to that line
    r'|\{\r?\n {4}"(?:name|body)":'  # the console exporter starts wherever the program's own output stopped
)
_MAX_OPEN_ARRAYS = 8
_SPACE = re.compile(r"[ \t\r\n]*")
# Between documents: commas, the separator of RFC 7464, DOS's end mark, and the BOM of a file that was appended.
_GAP = re.compile("(?:[ \t\r\n,\x1e\x1a]++|\xef\xbb\xbf)*+")
_READ_AHEAD = MIB
_WHOLE_DOCUMENT_BYTES = 16 * MIB
_LONGEST_MARKER = 256

# Only a value's end is wanted from this parser, so it builds as little as it can.
_scan = json.JSONDecoder(object_pairs_hook=len, parse_int=len, parse_float=len).raw_decode


class StrayTextError(DecodeError):
    """Text that does not even begin as JSON."""


class _InterruptedError(DecodeError):
    """A record stops short, and the stream stands at whatever follows it."""


class Document(NamedTuple):
    line: int
    content: Any  # a json_messages.OtlpRequest, parsed JSON of any other shape, or the error found there


class JsonStream:
    """`is_one_document` is shown an array's first item, and says whether the array is one document and not many."""

    def __init__(self, chunks: Iterator[bytes], is_one_document: Callable[[Any], bool]) -> None:
        self._chunks = chunks
        self._is_one_document = is_one_document
        # Read as Latin-1, one character to a byte: every fault in the UTF-8 then belongs to one document.
        self._text = ""
        self._at = 0
        self._dropped = 0  # how much text came before what is held
        self._line = 1
        self._ended = False
        self._open_arrays = 0
        self._damaged = False  # the last document was, so an array's end may have been skipped with it

    @property
    def position(self) -> int:
        """How many bytes of UTF-8 the documents so far took up."""
        return self._dropped + self._at

    def __iter__(self) -> Iterator[Document]:
        yield from self._leading_lines()
        while first := self._next_character(_GAP):
            self._damaged = False
            if first == "{" and (request := self._request_line()):
                yield Document(self._line, request)
            elif first == "]" and self._open_arrays:
                self._open_arrays -= 1
                self._advance(self._at + 1)
            else:
                try:
                    yield from self._document()
                except (DecodeError, TooLargeError) as error:
                    yield self._skip_damage(error)
                    self._damaged = True
        if self._open_arrays and not self._damaged:
            yield Document(self._line, DecodeError("the JSON is cut off: its array never ends"))

    def _leading_lines(self) -> Iterator[Document]:
        """Fast path for the leading lines that are each a strict OTLP request. What follows them is left in `_text`."""
        begun: list[bytes] = []  # the start of a line, from earlier chunks
        taken = 0
        for chunk in self._chunks:
            view, start = memoryview(chunk), 0
            taken += len(chunk)
            while (end := chunk.find(b"\n", start)) >= 0:
                line = b"".join([*begun, view[start:end]]) if begun else view[start:end]
                if len(line) > _WHOLE_DOCUMENT_BYTES or (request := strict_request(line)) is None:
                    break
                begun, start = [], end + 1
                self._dropped += len(line) + 1
                yield Document(self._line, request)
                self._line += 1
            if start < len(chunk):
                begun.append(chunk[start:])
                if end >= 0 or not begun[0].startswith(b"{") or taken - self._dropped > _WHOLE_DOCUMENT_BYTES:
                    break
        self._text = b"".join(begun).decode("latin-1")

    def _request_line(self) -> Any:
        """Fast path for later lines: the strict OTLP request that fills this line, or None."""
        if self._at and self._text[self._at - 1] != "\n":
            return None
        if (end := self._text.find("\n", self._at)) < 0:
            end = self._read_to_line_end()
        if not 0 < end - self._at <= _WHOLE_DOCUMENT_BYTES:
            return None
        if request := strict_request(self._text[self._at : end].encode("latin-1")):
            self._at = end
        return request

    def _read_to_line_end(self) -> int:
        """Where the present line ends, or -1 if it is too long to be read as a whole."""
        while (held := len(self._text) - self._at) <= _WHOLE_DOCUMENT_BYTES:
            if self._ended:
                return len(self._text)
            self._fill(max(2 * held, _READ_AHEAD))
            if (end := self._text.find("\n", self._at + held)) >= 0:
                return end
        return -1

    def _document(self) -> Iterator[Document]:
        if _ARRAY_START.match(self._text, self._at):
            if self._open_arrays == _MAX_OPEN_ARRAYS:
                self._open_arrays = 0
                raise DecodeError(f"nested too deep: more than {_MAX_OPEN_ARRAYS} arrays around a record")
            if not self._array_is_one_document():
                self._open_arrays += 1
                self._advance(self._at + 1)
                return
        elif _FRAGMENT.match(self._text, self._at):
            raise DecodeError("not the start of a JSON record")
        elif not _OBJECT_START.match(self._text, self._at):
            raise StrayTextError("not JSON")
        has_list = _LIST_START.match(self._text, self._at + 1)
        try:
            length = self._value_length(_WHOLE_DOCUMENT_BYTES if has_list else MAX_RECORD_BYTES)
        except (DecodeError, TooLargeError):
            if not has_list:
                raise
            yield from self._item_by_item()
        else:
            yield _parsed(self._line, self._take(length))

    def _array_is_one_document(self) -> bool:
        try:
            offset = self._text.index("{", self._at, self._at + _LONGEST_MARKER) - self._at
            if self._text[self._at + 1 : self._at + offset].strip():
                return False
            length = self._value_length(_WHOLE_DOCUMENT_BYTES, offset)
            return self._is_one_document(
                parse_json(self._text[self._at + offset : self._at + length].encode("latin-1"))
            )
        except (ValueError, DecodeError, TooLargeError):
            return False

    def _item_by_item(self) -> Iterator[Document]:
        """Each item of an object's lists of traces, as a document of its own."""
        self._advance(self._at + 1)
        separator = ","
        while separator != "}":
            self._stop_at_next_record(self._line)
            if named := _LIST_START.match(self._text, self._at):
                self._advance(named.end())
                yield from self._items(named[1].encode())
            else:
                self._take(self._value_length(MAX_RECORD_BYTES))
                self._expect(":")
                self._stop_at_next_record(self._line)
                self._take(self._value_length(MAX_RECORD_BYTES))
            separator = self._expect(",}")

    def _items(self, key: bytes) -> Iterator[Document]:
        line = self._line
        separator = self._expect("]") if self._next_character(_SPACE) == "]" else ","
        while separator == ",":
            self._stop_at_next_record(line)
            yield _parsed(self._line, b"{%b:[%b]}" % (key, self._take(self._value_length(MAX_RECORD_BYTES))))
            line = self._line
            separator = self._expect(",]")

    def _expect(self, allowed: str) -> str:
        self._stop_at_next_record(self._line)
        found = self._text[self._at]
        if found not in allowed:
            raise DecodeError(f"not valid JSON: expecting {' or '.join(map(repr, allowed))}")
        self._advance(self._at + 1)
        return found

    def _stop_at_next_record(self, line: int) -> None:
        if not self._next_character(_SPACE) or _REQUEST_START.match(self._text, self._at):
            raise _InterruptedError("the JSON is cut off", line - self._line)

    def _value_length(self, limit: int, offset: int = 0) -> int:
        """How far from here the value that starts at `offset` ends, reading on as far as it takes."""
        while True:
            try:
                length = _scan(self._text, self._at + offset)[1] - self._at
            except RecursionError:
                raise too_deep() from None
            except json.JSONDecodeError as error:
                held = len(self._text) - self._at
                # The fault is placed at the start of a token that was cut short, and this is the longest token.
                at_end = error.msg.startswith("Unterminated") or error.pos >= len(self._text) - len("-Infinity")
                if not at_end or self._ended:
                    raise self._syntax_error(error, at_end) from None
                if held > limit:
                    raise TooLargeError(limit) from None
                self._fill(min(4 * held, limit + 1))
            else:
                if length > limit:
                    raise TooLargeError(limit)
                return length

    def _syntax_error(self, error: json.JSONDecodeError, at_end: bool) -> DecodeError:
        before = self._text[self._at : error.pos]
        # Where a record stops short, the parser takes the next for its continuation, and fails in that or after it.
        following = _REQUEST_START.search(self._text, self._at + 1, error.pos + _LONGEST_MARKER)
        if following and following.start() <= error.pos:
            return DecodeError("the JSON is cut off", before[: following.start() - self._at].rstrip().count("\n"))
        if error.msg.startswith("Unterminated"):
            return DecodeError("the JSON is cut off", before.count("\n"))
        line_break_in_string = self._text[error.pos : error.pos + 1] in ("\r", "\n")
        if line_break_in_string or (at_end and self._text[error.pos :].strip()[-1:] not in ("}", "]")):
            return DecodeError("the JSON is cut off", before.rstrip().count("\n"))
        cause = error.msg.removesuffix(" at")
        return DecodeError(f"not valid JSON: {cause[0].lower()}{cause[1:]}", before.count("\n"))

    def _skip_damage(self, error: DecodeError | TooLargeError) -> Document:
        """Move to the next record. Returns the error, which also names any further lines that were skipped."""
        line, lines_in = self._line, getattr(error, "lines_in", 0)
        if isinstance(error, _InterruptedError):
            return Document(line, error)
        while not (found := _NEXT_RECORD.search(self._text, self._at + 1)) and not self._ended:
            self._advance(max(self._at, len(self._text) - _LONGEST_MARKER))
            self._fill(_READ_AHEAD)
        self._advance(found.start() + (found[0][0] != "{") if found else len(self._text))
        last = self._line - 1 if found or self._text.endswith("\n") else self._line
        if last <= line + lines_in:
            return Document(line, error)
        if isinstance(error, StrayTextError):
            return Document(line, StrayTextError(f"not JSON, up to line {last}"))
        return Document(line, DecodeError(f"{error}; skipped up to line {last}", lines_in))

    def _next_character(self, gap: re.Pattern[str]) -> str:
        """Skip a gap. The character after it, or "" at the end."""
        while True:
            if len(self._text) - self._at < _READ_AHEAD // 4:
                self._fill(_READ_AHEAD)
            skipped = gap.match(self._text, self._at)
            self._advance(skipped.end() if skipped else self._at)
            if self._ended or len(self._text) - self._at > _LONGEST_MARKER:
                return self._text[self._at : self._at + 1]

    def _take(self, length: int) -> bytes:
        taken = self._text[self._at : self._at + length].encode("latin-1")
        self._advance(self._at + length)
        return taken

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _fill(self, wanted: int) -> None:
        if self._ended:
            return
        kept = min(self._at, 1)  # to tell whether the position is at the start of a line
        parts = [self._text[self._at - kept :]]
        held = len(parts[0]) - kept
        while held < wanted and not self._ended:
            chunk = next(self._chunks, None)
            self._ended = chunk is None
            parts.append((chunk or b"").decode("latin-1"))
            held += len(parts[-1])
        self._dropped += self._at - kept
        self._text, self._at = "".join(parts), kept


def read_document(document: bytes) -> Any:
    """A json_messages.OtlpRequest, or parsed JSON of any other shape."""
    check_json_parts(document, MAX_RECORD_PARTS)
    return strict_request(document) or parse_json(document)


def _parsed(line: int, document: bytes) -> Document:
    try:
        return Document(line, read_document(document))
    except DecodeError as error:
        return Document(line, error)
