"""Lost spans seldom reverse a verdict, and that is not bought by leaving whole runs undecided."""

import pytest

from benchmarks.losses import measure


@pytest.mark.slow
def test_lost_spans_seldom_reverse_a_verdict():
    rates = {row: count / total for row, (count, total) in measure().items()}
    assert rates["reversed, content on"] <= 0.005
    assert rates["reversed, content off"] <= 0.07
    assert rates["reversed, token budget"] <= 0.05
    assert rates["whole runs decided"] >= 0.9
