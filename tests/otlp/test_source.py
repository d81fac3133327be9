from otel_toolcheck.otlp.values import Decoded
from otel_toolcheck.store.access import reading
from otel_toolcheck.store.importing import import_files
from tests.otlp.samples import meant_span


class Backend:
    """A source that is no file: it gives two pages, one with a bad record, and then loses its connection."""

    name, size = "backend", None

    def batches(self, report):
        yield Decoded([meant_span(1)])
        report.problems.add("backend: page 2: a span has no id")
        yield Decoded([meant_span(2)])
        raise ConnectionResetError("connection reset")


def test_any_source_can_be_imported_and_what_it_gave_before_failing_is_kept(db):
    imported = import_files(db, [Backend()])
    assert imported.problems.first == ["backend: page 2: a span has no id", "backend: connection reset"]
    with reading(db) as connection:
        assert connection.execute("SELECT count(*) FROM spans").fetchone() == (2,)
