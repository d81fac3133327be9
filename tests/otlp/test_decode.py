import gzip
import tracemalloc
import zlib

import pytest
import zstandard
from google.protobuf import json_format

from otel_toolcheck.otlp.compression import decompress
from otel_toolcheck.otlp.decode import Decoded, DecodeError, TooLargeError, decode_logs, decode_traces
from otel_toolcheck.otlp.limits import MAX_NESTING, MAX_TIME_NS, MIB
from otel_toolcheck.store.access import in_memory
from tests.otlp.samples import (
    MEANT_LOG,
    START,
    TRACE,
    as_json,
    as_message,
    as_protobuf,
    log_request,
    meant_span,
    request,
    text_pair,
    written_log,
    written_span,
)

WRITERS = {"json": as_json, "protobuf": as_protobuf}
both_encodings = pytest.mark.parametrize("encoding", WRITERS)


def decoded(document, encoding="json"):
    return (decode_logs if "resourceLogs" in document else decode_traces)(WRITERS[encoding](document), encoding)


def nested(levels):
    value = {"intValue": "1"}
    for _ in range(levels):
        value = {"kvlistValue": {"values": [{"key": "k", "value": value}]}}
    return request(written_span(attributes=[{"key": "k", "value": value}]))


@both_encodings
def test_every_field_and_kind_of_value_is_kept(encoding):
    assert decoded(request(), encoding) == Decoded(spans=[meant_span()])
    assert decoded(log_request(), encoding) == Decoded(logs=[MEANT_LOG])


@pytest.mark.parametrize("snake_case", [False, True])
def test_protobufs_own_json_with_base64_ids_and_enum_names(snake_case):
    for document, meant in ((request(), Decoded(spans=[meant_span()])), (log_request(), Decoded(logs=[MEANT_LOG]))):
        written = json_format.MessageToJson(as_message(document), preserving_proto_field_name=snake_case).encode()
        assert (decode_traces if meant.spans else decode_logs)(written, "json") == meant


@pytest.mark.parametrize(
    "changes",
    [
        {"traceId": TRACE.upper(), "spanId": "ABCDEF0000000001"},
        {"traceId": f"0x{TRACE}"},
        {"startTimeUnixNano": START},
        {"startTimeUnixNano": "1.788220800000000001e18"},
        {"kind": "3", "droppedLinksCount": "6"},
        {"kind": "Client", "status": {"code": "Error", "message": "boom", "deprecatedCode": 2}},
        {"fieldOfTheFuture": {"a": [1]}},
    ],
)
def test_other_spellings_mean_the_same(changes):
    assert decoded(request(written_span(**changes))) == Decoded(spans=[meant_span()])


def test_a_time_written_as_a_float_keeps_its_last_digit():
    body = as_json(request()).replace(b'"%d"' % START, b"%d.0" % START)
    assert decode_traces(body, "json").spans == [meant_span()]


@pytest.mark.parametrize("parent", ["", None, "0" * 16])
def test_a_root_has_no_parent(parent):
    assert decoded(request(written_span(parentSpanId=parent))).spans[0].parent_span_id is None


@both_encodings
@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"traceId": "0" * 32}, "the trace id is missing or all zero"),
        ({"spanId": ""}, "the span id is missing or all zero"),
        ({"traceId": "abcd"}, "the trace id 'abcd' is not 16 bytes"),
        ({"parentSpanId": "abcd"}, "the parent span id 'abcd' is not 8 bytes"),
        ({"endTimeUnixNano": str(2**64 - 1)}, "is not between the years 1970 and 2255"),
    ],
)
def test_an_invalid_span_costs_no_other(encoding, changes, reason):
    result = decoded(request(written_span(1), written_span(2, **changes), written_span(3)), encoding)
    assert (result.spans, result.rejected) == ([meant_span(1), meant_span(3)], 1)
    assert reason in result.reason


@pytest.mark.parametrize(
    "bad", [7, None, {"name": 5}, {"flags": 2**40}, {"attributes": "x"}, {"startTimeUnixNano": "1e999999999"}]
)
def test_a_span_of_the_wrong_shape_costs_no_other(bad):
    result = decoded(request(written_span(2, **bad) if isinstance(bad, dict) else bad, written_span()))
    assert (result.spans, result.rejected) == ([meant_span()], 1)


def test_awkward_values_reach_the_store():
    values = {"cut": {"stringValue": "a\ud83d"}, "big": {"intValue": 10**30}, "nan": {"doubleValue": float("nan")}}
    attributes = [{"key": key, "value": value} for key, value in values.items()]
    latest = written_span(attributes=attributes, name="\udc00", endTimeUnixNano=MAX_TIME_NS)
    spans = decoded(request(latest)).spans
    assert spans[0].attributes == {"cut": "a\ufffd", "big": str(10**30), "nan": "NaN"}
    with in_memory(spans) as connection:
        assert connection.execute("SELECT name, year(end_time) FROM spans").fetchall() == [("\ufffd", 2255)]


def test_protobuf_text_that_was_cut_inside_a_character_costs_one_character():
    body = as_protobuf(request(written_span(1, name="cutXX"), written_span(2))).replace(b"cutXX", b"cut\xe2\x82")
    first, second = decode_traces(body, "protobuf").spans
    assert (first.name, first.attributes, second) == ("cut\ufffd", second.attributes, meant_span(2))


@both_encodings
def test_only_genai_events_of_a_span_are_kept(encoding):
    by_attribute = written_log(
        eventName="", attributes=text_pair("event.name", "gen_ai.user.message"), timeUnixNano="5"
    )
    others = [written_log(eventName="click"), written_log(eventName=""), written_log(spanId="")]
    result = decoded(log_request(by_attribute, *others, written_log(traceId="abcd")), encoding)
    assert [(log.name, log.time_ns) for log in result.logs] == [("gen_ai.user.message", 5)]
    assert (result.ignored, result.rejected) == (3, 1)


@pytest.mark.parametrize(("body", "encoding"), [(b"", "protobuf"), (b"{}", "json"), (b'{"new": 1}', "json")])
def test_an_empty_request_is_no_error(body, encoding):
    assert decode_traces(body, encoding) == Decoded()


@pytest.mark.parametrize(
    ("body", "encoding"),
    [
        (as_protobuf(request())[:-3], "protobuf"),
        (as_json(request())[:-3], "json"),
        (b"[]", "json"),
        (b'{"resourceSpans": 5}', "json"),
        (b'{"a": "\xff"}', "json"),
        (b'{"a": ' + b"1" * 5000 + b"}", "json"),
        (b'{"a": ' + b"[" * 100_000, "json"),
    ],
    ids=range(7),
)
def test_an_undecodable_request(body, encoding):
    with pytest.raises(DecodeError):
        decode_traces(body, encoding)


@pytest.mark.parametrize("unknown_field", [{}, {"new": 1}])
def test_json_nesting_has_its_stated_limit(unknown_field):
    assert len(decoded(nested(MAX_NESTING) | unknown_field).spans) == 1
    with pytest.raises(DecodeError, match="nested too deep"):
        decoded(nested(MAX_NESTING + 1) | unknown_field)


def test_protobuf_nesting_has_its_stated_limit():
    assert len(decoded(nested(30), "protobuf").spans) == 1
    with pytest.raises(DecodeError, match="nested too deep"):
        decoded(nested(40), "protobuf")


def test_a_huge_resource_is_not_copied_to_every_span():
    document = request(*({"traceId": TRACE, "spanId": f"{number:016x}"} for number in range(1, 1000)))
    document["resourceSpans"][0]["resource"]["attributes"] = text_pair("big", "x" * MIB)
    with pytest.raises(DecodeError, match="counted once for each span"):
        decoded(document)


@both_encodings
@pytest.mark.parametrize("part", ["spans", "attributes", "events", "links"])
def test_a_request_of_countless_empty_parts_is_refused(encoding, part):
    body = WRITERS[encoding](request(*[{}] * 3000) if part == "spans" else request({part: [{}] * 3000}))
    decode_traces(body, encoding)
    with pytest.raises(DecodeError, match="more than the limit of 1,000 spans, attributes"):
        decode_traces(body, encoding, max_parts=1000)


@both_encodings
def test_text_is_not_counted_as_parts(encoding):
    name = '{"\\",[\n\x12\0' * 200_000
    body = WRITERS[encoding](request(written_span(1, name=name), written_span(2)))
    assert decode_traces(body, encoding, max_parts=1000).spans[1] == meant_span(2)


COMPRESSORS = [
    ("gzip", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("zstd", zstandard.compress),
]


@pytest.mark.parametrize(("name", "compress"), COMPRESSORS)
def test_decompression(name, compress):
    body = as_json(request())
    assert decompress(compress(body) * 2, name, 2 * len(body)) == body * 2
    with pytest.raises(TooLargeError):
        decompress(compress(body), name, len(body) - 1)
    with pytest.raises(DecodeError, match="cut off"):
        decompress(compress(body)[:-2], name, MIB)
    with pytest.raises(DecodeError, match="damaged"):
        decompress(b"\xff" * 20, name, MIB)


@pytest.mark.parametrize(
    ("name", "compressor"),
    [("gzip", zlib.compressobj(wbits=31)), ("zstd", zstandard.ZstdCompressor().compressobj())],
)
def test_a_bomb_is_refused_in_bounded_memory(name, compressor):
    bomb = b"".join(compressor.compress(bytes(MIB)) for _ in range(128)) + compressor.flush()
    tracemalloc.start()
    try:
        with pytest.raises(TooLargeError, match="1 MiB"):
            decompress(bomb, name, MIB)
        assert tracemalloc.get_traced_memory()[1] < 48 * MIB
    finally:
        tracemalloc.stop()
