import os

import pytest

from tests.server.support import TOKEN, Receiver

os.environ.pop("TOOLCHECK_TOKEN", None)


@pytest.fixture(scope="session")
def receiver(tmp_path_factory):
    """One server for the tests that do it no harm. Each looks only at its own traces."""
    with Receiver(tmp_path_factory.mktemp("receiver") / "traces.duckdb") as running:
        yield running


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    db = tmp_path_factory.mktemp("guarded") / "traces.duckdb"
    with Receiver(db, "--allow-host", "Checks.example:8443", env={"TOOLCHECK_TOKEN": TOKEN}) as running:
        yield running


@pytest.fixture
def contracts(tmp_path):
    path = tmp_path / "contracts.yaml"
    path.write_text("contracts:\n  - name: booking\n    sequence: [get_quote, book_room]\n")
    return path
