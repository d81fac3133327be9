import pytest

from otel_toolcheck.store import landing, model
from otel_toolcheck.store.access import in_memory
from tests.contracts.support import judged


@pytest.fixture(scope="session")
def _reused():
    with in_memory() as connection:
        yield connection


@pytest.fixture
def store(_reused):
    """Gives a connection to a store that holds just the given runs."""

    held = None

    def fill(*runs):
        nonlocal held
        if runs != held:  # landing costs more than judging
            held = runs
            model.clear(_reused)
            landing.add(_reused, [span for run in runs for span in run], [])
        return _reused

    return fill


@pytest.fixture
def verdicts(store):
    """Gives the verdict of each run under one contract, or "unmatched"."""

    def give(contract, *runs, **options):
        found = {
            result.trace_id: result.verdict for result in judged(store(*runs), {"name": "c", **contract}, **options)
        }
        return [found.get(run[-1].trace_id, "unmatched") for run in runs]

    return give
