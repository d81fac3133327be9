import gzip
import io
import itertools
import json
import tracemalloc
import zlib

import pytest
import zstandard

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.otlp.limits import MIB
from otel_toolcheck.sources import byte_stream, files, formats, json_stream
from otel_toolcheck.sources.files import read_batches
from tests.otlp.samples import (
    MEANT_LOG,
    TRACE,
    as_json,
    as_protobuf,
    log_request,
    meant_span,
    prefixed,
    read,
    request,
    text_pair,
    written_span,
)

REQUESTS = [request(written_span(number)) for number in (1, 2, 3)]
SPANS = [meant_span(number) for number in (1, 2, 3)]
LINES = [as_json(document, ensure_ascii=False) for document in REQUESTS]
MESSAGES = [as_protobuf(document) for document in REQUESTS]
ONE_REQUEST = {"resourceSpans": [document["resourceSpans"][0] for document in REQUESTS]}
JSONL = b"\n".join(LINES) + b"\n"

TEXTS = {
    "lines": JSONL,
    "no last line break": JSONL[:-1],
    "CRLF and blank lines": b"\r\n" + b"\r\n \r\n".join(LINES),
    "CR": b"\r".join(LINES),
    "all on one line": b"".join(LINES),
    "files with a BOM, joined": b"".join(b"\xef\xbb\xbf" + line + b"\n" for line in LINES),
    "pretty-printed": b"\n".join(as_json(document, indent=2) for document in REQUESTS),
    "pretty-printed without indent": b"\n".join(as_json(document, indent=0) for document in REQUESTS),
    "array": as_json(REQUESTS),
    "pretty array": as_json(REQUESTS, indent=4),
    "array of lines": b"[\n" + b",\n".join(LINES) + b"\n]\n",
    "one request": as_json(ONE_REQUEST),
    "one pretty request": as_json(ONE_REQUEST, indent=2),
    "Tempo": as_json({"batches": ONE_REQUEST["resourceSpans"]})
    .replace(b"scopeSpans", b"instrumentationLibrarySpans")
    .replace(b'"scope"', b'"instrumentationLibrary"'),
    "Tempo v2": as_json({"trace": ONE_REQUEST, "metrics": {}}),
    "Jaeger v3": b"\n".join(as_json({"result": document}) for document in REQUESTS),
    "with metrics": b'{"resourceMetrics": [{}]}\n' + JSONL,
}
BINARIES = {
    "protobuf": as_protobuf(ONE_REQUEST),
    "protobuf end to end": b"".join(MESSAGES),
    "prefixed protobuf": prefixed(MESSAGES),
    "prefixed, an empty message first": prefixed([b"", *MESSAGES]),
    "prefixed zstd protobuf": prefixed(map(zstandard.compress, MESSAGES)),
    "prefixed zstd JSON": prefixed(map(zstandard.compress, LINES)),
    "gzip members": b"".join(gzip.compress(line + b"\n") for line in LINES) + bytes(8),
}


@pytest.fixture
def small_buffers(monkeypatch):
    """Every document then lies across the end of a buffer, and one with a list of traces counts as huge."""
    monkeypatch.setattr(byte_stream, "_CHUNK_BYTES", 37)
    monkeypatch.setattr(json_stream, "_READ_AHEAD", 1100)
    monkeypatch.setattr(json_stream, "_WHOLE_DOCUMENT_BYTES", 1200)


@pytest.mark.parametrize("packing", [bytes, gzip.compress, zstandard.compress])
@pytest.mark.parametrize("name", TEXTS | BINARIES)
def test_every_layout_gives_the_same_spans(name, packing):
    assert read(packing((TEXTS | BINARIES)[name])) == (SPANS, [], [])


@pytest.mark.parametrize("name", TEXTS | BINARIES)
def test_the_size_of_buffers_changes_nothing(name, small_buffers):
    assert read((TEXTS | BINARIES)[name]) == (SPANS, [], [])


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("start", ["", "\n\n\n", "\r\n"])
def test_every_encoding_gives_the_same_spans(encoding, mark, start, small_buffers):
    assert read((mark + start + JSONL.decode()).encode(encoding)) == (SPANS, [], [])


@pytest.mark.parametrize(
    "data",
    [
        as_json(log_request()) + b"\n" + LINES[0],
        as_protobuf(log_request()) + MESSAGES[0],
        prefixed([as_protobuf(log_request()), MESSAGES[0]]),
    ],
    ids=["JSON", "bare", "prefixed"],
)
def test_logs_are_told_from_spans(data):
    assert read(data) == (SPANS[:1], [MEANT_LOG], [])


@pytest.mark.slow
def test_a_line_cut_anywhere_costs_only_itself():
    for length, line_break in itertools.product(range(1, len(LINES[1])), [b"\n", b""]):
        spans, _, problems = read(LINES[0] + b"\n" + LINES[1][:length] + line_break + LINES[2] + b"\n")
        assert spans in (SPANS[::2], SPANS), length
        assert [problem[:5] for problem in problems] == ["f:2: "], (length, problems)


@pytest.mark.parametrize("name", ["lines", "pretty-printed", "array", "pretty array", "one request", "Tempo"])
def test_a_file_cut_anywhere_keeps_what_came_before_and_says_so(name):
    data, kept = TEXTS[name], []
    for length in range(1, len(data.rstrip()), 11):
        spans, _, problems = read(data[:length])
        assert spans == SPANS[: len(spans)]
        assert len(problems) == 1 or data[:length].rstrip().endswith((b"]}]}]}", b"\n}")), (length, problems)
        kept.append(len(spans))
    assert kept == sorted(kept)
    assert {0, 1, 2} <= set(kept)


def damaged(name):
    """A layout whose second record is broken, and the line of the fault."""
    data = TEXTS[name].replace(b'"abcdef0000000002"', b"oops")
    return data, data[: data.index(b"oops")].count(b"\n") + 1


@pytest.mark.parametrize("name", ["lines", "array", "array of lines"])
def test_a_damaged_record_is_named_by_its_line(name):
    data, line = damaged(name)
    assert read(data) == (SPANS[::2], [], [f"f:{line}: not valid JSON: expecting value"])


def test_reading_goes_on_at_the_next_line_that_begins_a_document():
    data, line = damaged("pretty-printed")
    last = data[: data.rindex(b"\n{")].count(b"\n") + 1
    assert read(data) == (SPANS[::2], [], [f"f:{line}: not valid JSON: expecting value; skipped up to line {last}"])


@pytest.mark.parametrize("ending", [b"", b"\n"])
@pytest.mark.parametrize("name", ["pretty array", "one pretty request"])
def test_damaged_indented_json_keeps_what_came_before_and_names_what_was_skipped(name, ending):
    data, line = damaged(name)
    problem = f"f:{line}: not valid JSON: expecting value; skipped up to line {len(data.splitlines())}"
    assert read(data + ending) == (SPANS[:1], [], [problem])


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        (b"Connection reset", "not JSON"),
        (b"[INFO] started\nand went on", "not JSON, up to line 4"),
        (LINES[1][40:], "not"),
        (LINES[1][:200], "the JSON is cut off"),
        (LINES[1].replace("é".encode(), b"\xe9"), "not valid UTF-8 text"),
        (LINES[1].replace(TRACE.encode(), b"xyz"), "the id 'xyz' is not 16 bytes of hex"),
        (b'{"level": "info"}', "not in a format that toolcheck reads"),
        (b'{"a": ' + b"[" * 100_000, "nested too deep"),
        (b"[" * 100_000, "nested too deep"),
        (bytes(300), "not JSON"),
    ],
    ids=range(10),
)
def test_a_bad_line_is_reported(bad, problem):
    spans, _, problems = read(b"\n".join([LINES[0], b"", bad, LINES[2]]))
    assert spans == SPANS[::2]
    assert len(problems) == 1
    assert problems[0].startswith(f"f:3: {problem}")


@pytest.mark.parametrize("name", ["protobuf", "prefixed protobuf", "prefixed zstd JSON"])
def test_a_cut_off_binary_file(name):
    spans, _, (problem,) = read(BINARIES[name][:-9])
    assert spans == SPANS[:2]
    assert problem.startswith("f: message 3: the message is cut off")


def test_a_damaged_message_costs_only_itself():
    spans, _, (problem,) = read(prefixed([MESSAGES[0], MESSAGES[1][:-5], MESSAGES[2]]))
    assert spans == SPANS[::2]
    assert problem.startswith("f: message 2: not valid OTLP protobuf")


def test_a_gzip_cut_between_lines_is_still_reported():
    packer = zlib.compressobj(wbits=31)
    assert read(packer.compress(JSONL) + packer.flush(zlib.Z_SYNC_FLUSH)) == (
        SPANS,
        [],
        ["f: the gzip data is cut off"],
    )


def test_rubbish_after_a_gzip_costs_nothing():
    spans, _, (problem,) = read(gzip.compress(JSONL) + b"rubbish")
    assert spans == SPANS
    assert "the gzip data is damaged" in problem


def test_a_record_past_the_limit_is_skipped(monkeypatch, small_buffers):
    monkeypatch.setattr(json_stream, "MAX_RECORD_BYTES", 5000)
    huge = as_json(request(written_span(attributes=text_pair("k", "x" * 50_000))))
    assert read(b"\n".join([LINES[0], huge, LINES[2]])) == (
        SPANS[::2],
        [],
        ["f:2: larger than the limit of 5,000 bytes"],
    )


def test_a_length_past_the_limit_is_refused_unread():
    assert read(prefixed(MESSAGES) + b"\x7f\xff\xff\xff") == (
        SPANS,
        [],
        ["f: message 4: larger than the limit of 256 MiB"],
    )


def test_endless_rubbish_is_given_up(monkeypatch):
    monkeypatch.setattr(files, "MAX_BAD_IN_A_ROW", 3)
    spans, _, problems = read(LINES[0] + b"\n" + b'{"a": 1}\n' * 9 + LINES[1])
    assert (spans, problems[3:]) == (SPANS[:1], ["f:4: gave up here, after 3 bad records in a row"])


@pytest.mark.parametrize("layout", [(b"", b"%b\n", b""), (b"[", b"%b,", b"{}]")], ids=["lines", "array"])
def test_memory_does_not_grow_with_the_file(layout):
    start, item, end = layout
    file = io.BytesIO(start + item % as_json(request(written_span(name="x" * 50_000))) * 800 + end)
    tracemalloc.start()
    try:
        assert sum(len(batch.spans) for batch in read_batches(file)) == 800
        assert tracemalloc.get_traced_memory()[1] < 15 * MIB
    finally:
        tracemalloc.stop()


def test_without_a_report_bad_records_are_raised_after_the_good(tmp_path):
    path = tmp_path / "t.jsonl"
    path.write_bytes(b"oops\n" + JSONL)
    batches = read_batches(path)
    assert next(batches).spans == SPANS
    with pytest.raises(ToolcheckError, match=r"t\.jsonl:1: not JSON"):
        next(batches)


def test_a_format_can_claim_a_whole_array(monkeypatch):
    seen = []
    whole = formats.Format("notes", lambda d: isinstance(d, list) and "note" in d[0], lambda d, _: seen.append(d))
    monkeypatch.setattr(formats, "FORMATS", (*formats.FORMATS, whole))
    notes = [{"note": 1}, {"note": 2}]
    assert read(json.dumps(notes, indent=2).encode() + as_json(REQUESTS) + as_json([notes, notes])) == (SPANS, [], [])
    assert seen == [notes] * 3
