from pathlib import Path
from typing import NamedTuple

import pytest

from otel_toolcheck.demo import week
from otel_toolcheck.pages.site import Site
from tests.pages import reviewed, talks
from tests.pages.support import CONTRACTS, land, scenes, visit


class Shop(NamedTuple):
    db: Path
    contracts: Path
    ids: dict[str, str]
    site: Site

    def get(self, address):
        return visit(self.site, address.format(**self.ids))

    def names(self, page):
        by_id = {run_id: name for name, run_id in self.ids.items()}
        return [by_id[run_id] for run_id in page.run_ids()]


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A few hand-made runs that no watch has judged."""
    folder, runs = tmp_path_factory.mktemp("shop"), scenes()
    db, contracts = folder / "traces.duckdb", folder / "contracts.yaml"
    land(db, *runs.values())
    contracts.write_text(CONTRACTS)
    site = Site(db, [contracts], 'https://traces.example/?q={"id":"{trace_id}"}&from={start_ms}&to={end_ms}')
    return Shop(db, contracts, {name: spans[0].trace_id for name, spans in runs.items()}, site)


@pytest.fixture(scope="session")
def watched(tmp_path_factory):
    """The demo's week: 1,750 runs with stored verdicts, and the alert on the 20 that skip the quote."""
    db = tmp_path_factory.mktemp("week") / "traces.duckdb"
    week.tell(db)
    return db


@pytest.fixture(scope="session")
def desk(tmp_path_factory):
    """The runs of talks.py, which no watch has judged."""
    folder, runs = tmp_path_factory.mktemp("desk"), talks.scenes()
    db, contracts = folder / "traces.duckdb", folder / "contracts.yaml"
    land(db, *runs.values())
    contracts.write_text(talks.CONTRACTS)
    return Shop(db, contracts, {name: spans[0].trace_id for name, spans in runs.items()}, Site(db, [contracts]))


@pytest.fixture(scope="session")
def upgraded(tmp_path_factory):
    """The store of tests/pages/reviewed.py, beside its contracts.yaml."""
    db = tmp_path_factory.mktemp("upgraded") / "traces.duckdb"
    reviewed.fill(db)
    return db
