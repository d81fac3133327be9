"""The derived tables change only together with MODEL_VERSION, or existing stores would keep stale rows.

digests.txt holds a digest of each derived table's columns, and of the rows that each recording gives.
To record it anew, also after a merge conflict in it: python -m tests.model.test_version
"""

import gzip
import hashlib
import json
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from otel_toolcheck.otlp.decode import decode_logs, decode_traces
from otel_toolcheck.store import model
from otel_toolcheck.store.access import in_memory
from otel_toolcheck.store.rebuild import MODEL_VERSION

# The highest MODEL_VERSION that users have. A release sets it to MODEL_VERSION.
RELEASED_MODEL_VERSION = 3

DIGESTS = Path(__file__).with_name("digests.txt")
DATA = Path(__file__).parent.parent / "data"
RECORD = "python -m tests.model.test_version"
SHARED_TABLES = ("tool_definitions", "resources")  # their rows belong to no one trace


def digest(rows):
    return hashlib.sha256("\n".join(sorted(rows)).encode()).hexdigest()[:16]


def read(path, decode):
    content = gzip.decompress(path.read_bytes())
    if path.name.endswith(".pb.gz"):
        return [decode(content, "protobuf")]
    return [decode(line, "json") for line in content.splitlines()]


def rows_of(connection, table):
    """Each row's trace id and text. NULLs are left out, so a new column changes only the rows that fill it."""
    columns = "COLUMNS(lambda c: c NOT IN ('landed_at', 'size'))"
    for (text,) in connection.execute(f"SELECT to_json(t) FROM (SELECT {columns} FROM {table}) AS t").fetchall():
        row = {key: value for key, value in json.loads(text).items() if value is not None}
        yield row.get("trace_id") or row.get("run_id", "")[:32], table + json.dumps(row, sort_keys=True)


def current_digests():
    spans, recording_of = [], {}
    for path in sorted([*DATA.glob("emitters/*.jsonl.gz"), *DATA.glob("frameworks/*.pb.gz")]):
        own = [span for batch in read(path, decode_traces) for span in batch.spans]
        spans += own
        recording_of |= {span.trace_id: path.relative_to(DATA).as_posix() for span in own}
    log_files = sorted(DATA.glob("emitters/logs/*.jsonl.gz"))
    logs = [log for path in log_files for batch in read(path, decode_logs) for log in batch.logs]
    parts = defaultdict(list)
    with in_memory(spans, logs) as connection:
        for table in (*model.TABLES, "span_facts", *SHARED_TABLES):
            parts[f"columns:{table}"] = [repr(column) for column in connection.execute(f"DESCRIBE {table}").fetchall()]
            for trace_id, row in rows_of(connection, table):
                parts[f"rows:{recording_of.get(trace_id, table)}"].append(row)
    return {"MODEL_VERSION": str(MODEL_VERSION)} | {name: digest(parts[name]) for name in sorted(parts)}


def record(path, digests, released):
    if int(digests["MODEL_VERSION"]) <= released:
        sys.exit(f"MODEL_VERSION {digests['MODEL_VERSION']} is released: raise it in store/rebuild.py first")
    # The blank lines let git merge changes to neighbouring entries.
    path.write_text("\n".join(f"{name} {value}\n" for name, value in digests.items()))


def test_derived_tables_are_as_recorded_for_this_version():
    found = current_digests()
    recorded = dict(line.partition(" ")[::2] for line in DIGESTS.read_text().splitlines() if line)
    changed = sorted(name for name in found | recorded if found.get(name) != recorded.get(name))
    first = "raise MODEL_VERSION in store/rebuild.py and " if MODEL_VERSION <= RELEASED_MODEL_VERSION else ""
    assert not changed, f"The derived tables changed. If you meant that, {first}run: {RECORD}\n{', '.join(changed)}"


def test_a_released_version_cannot_be_recorded_anew(tmp_path):
    path = tmp_path / "digests.txt"
    record(path, {"MODEL_VERSION": "7", "columns:runs": "old"}, released=6)
    with pytest.raises(SystemExit, match="7 is released"):
        record(path, {"MODEL_VERSION": "7", "columns:runs": "new"}, released=7)
    assert path.read_text().split() == ["MODEL_VERSION", "7", "columns:runs", "old"]


if __name__ == "__main__":
    record(DIGESTS, current_digests(), RELEASED_MODEL_VERSION)
