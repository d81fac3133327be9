import pytest

from tests.drift.traffic import SKIPPED, mixed, steady
from tests.watch.rounds import config, events, work


@pytest.mark.slow
def test_a_skip_too_rare_for_one_window_fires_once_and_resolves(db):
    """One run of each day's 30 skips the quote. Each round starts afresh, as after a restart."""
    settings = config(db, drift={"min_runs": 30}, silence={"enabled": False})
    assert events(work(db, settings, 29, steady(0, 28, 28 * 30) + mixed(28, 1, 30, 30, SKIPPED))) == []
    [event] = work(db, settings, 42, mixed(29, 13, 13 * 30, 30, SKIPPED)).events
    assert (event.name, event.alert.tools[0], event.alert.tracking.accumulated) == ("fired", "get_quote", True)
    assert events(work(db, settings, 56, steady(42, 14, 14 * 30))) == [("resolved", 1)]
