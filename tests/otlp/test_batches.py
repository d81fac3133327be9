"""Batches are bounded in bytes, and know their size, in every format."""

import gzip
import io

import pytest
import zstandard

from otel_toolcheck.otlp.limits import MIB
from otel_toolcheck.sources import json_stream, parquet
from otel_toolcheck.sources.batches import MAX_BATCH_BYTES, size_of
from otel_toolcheck.sources.files import read_batches
from otel_toolcheck.store import access, landing
from otel_toolcheck.store.export import export
from tests.otlp.samples import as_json, as_protobuf, prefixed, read, request, text_pair, written_span

COUNT = 40


def large_span(number, size=MIB // 2):
    return written_span(number, attributes=text_pair("history", f"{number:04}" * (size // 4)))


def apart():
    return [request(large_span(number)) for number in range(1, COUNT + 1)]


def at_once():
    return request(*(large_span(number) for number in range(1, COUNT + 1)))


def shared_resource():
    document = request(*map(written_span, range(1, COUNT + 1)))
    document["resourceSpans"][0]["resource"] = {"attributes": text_pair("large", "x" * (MIB // 2))}
    return document


LAYOUTS = {
    "lines": lambda: b"\n".join(map(as_json, apart())),
    "gzipped lines": lambda: gzip.compress(b"\n".join(map(as_json, apart())), 1),
    "array": lambda: as_json(apart(), indent=1),
    "one line": lambda: as_json(at_once()),
    "many resources": lambda: as_json({"resourceSpans": [each["resourceSpans"][0] for each in apart()]}),
    "shared resource": lambda: as_json(shared_resource()),
    "one message": lambda: as_protobuf(at_once()),
    "compressed messages": lambda: prefixed(zstandard.compress(as_protobuf(each)) for each in apart()),
}


def assert_bounded_and_truthful(batches):
    numbers = [int(span.span_id, 16) for batch in batches for span in batch.spans]
    assert numbers == [int(written_span(number)["spanId"], 16) for number in range(1, COUNT + 1)]
    for batch in batches:
        assert batch.size <= MAX_BATCH_BYTES
        assert batch.size == pytest.approx(sum(map(size_of, batch.spans)), rel=0.05)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_large_spans_come_in_bounded_batches(layout):
    assert_bounded_and_truthful(list(read_batches(io.BytesIO(LAYOUTS[layout]()))))


def test_an_export_of_large_spans_is_read_in_slices(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_SLICE_BYTES", 7 * MIB)
    with access.writing(tmp_path / "s.duckdb") as connection:
        landing.add(connection, read(LAYOUTS["lines"]())[0])
    export(tmp_path / "s.duckdb", tmp_path / "out")
    (file,) = (tmp_path / "out" / "spans").glob("*/*.parquet")
    assert_bounded_and_truthful(list(read_batches(file)))


def test_a_span_past_the_bound_is_a_batch_of_its_own():
    document = request(written_span(1), large_span(2, MAX_BATCH_BYTES + MIB), written_span(3))
    assert [len(batch.spans) for batch in read_batches(io.BytesIO(as_json(document))) if batch.spans] == [1, 1, 1]


def test_long_lines_are_parsed_once_and_counted(monkeypatch):
    lines = [as_json(request(large_span(number, 3 * MIB))) for number in (1, 2)]
    assert read(b"\n".join([*lines, b"{oops"]))[2][0].startswith("f:3: ")
    monkeypatch.delattr(json_stream, "_scan")
    assert len(read(b"\r\n".join(lines))[0]) == len(read(b"\n\n".join([b"", *lines]))[0]) == 2
