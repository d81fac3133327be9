"""Each form of file that the real Collector's file exporter writes."""

import pytest

from tests.otlp.samples import MEANT_LOG, as_protobuf, log_request, meant_span, read, request, written_span
from tests.server.collectors import Collector

pytestmark = pytest.mark.collector


@pytest.mark.parametrize("compression", [{}, {"compression": "zstd"}], ids=["plain", "zstd"])
@pytest.mark.parametrize("encoding", ["json", "proto"])
def test_the_file_exporters_output_is_read_whole(tmp_path, encoding, compression):
    exporters = dict.fromkeys(["file/traces", "file/logs"], {"format": encoding} | compression)
    with Collector(tmp_path, ["file.yaml"], overrides={"exporters": exporters}) as collector:
        for number in (1, 2):
            collector.post(as_protobuf(request(written_span(number))))
        collector.post(as_protobuf(log_request()), path="/v1/logs")
        collector.stop()
    assert read((tmp_path / "traces.jsonl").read_bytes()) == ([meant_span(1), meant_span(2)], [], [])
    assert read((tmp_path / "logs.jsonl").read_bytes()) == ([], [MEANT_LOG], [])
