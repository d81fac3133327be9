"""Arguments' values, tokens, cost and time as features. queries/drift/values.sql reads them."""

from collections import defaultdict
from collections.abc import Sequence

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.checking.prices import price_tiers
from otel_toolcheck.drift.results import NUMERIC, Feature, Finding, Shift
from otel_toolcheck.drift.sentences import value_sentence
from otel_toolcheck.names import CUT, MASKED
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import load_rows
from otel_toolcheck.times import now

_PRICES = {"provider": "VARCHAR", "model": "VARCHAR", "from_tokens": "BIGINT", "to_tokens": "BIGINT"} | {
    f"{kind}_price": "DOUBLE" for kind in ("request", "input", "output", "cache_read", "cache_write")
}
_MODELS = """SELECT DISTINCT provider, model FROM llm_calls
    WHERE model IS NOT NULL AND input_tokens IS NOT NULL AND start_time >= getvariable('since')"""
_MOST_VALUES = 4


def read_values(connection: Connection) -> None:
    """Make drift_values, once the variables of tally.sql are set."""
    # One price for all runs, so that cost moves only with what the agent does. Some prices follow the time of day.
    noon = now().replace(hour=12, minute=0)
    prices = [
        {"provider": provider, "model": model, **tier}
        for provider, model in connection.execute(_MODELS).fetchall()
        for tier in price_tiers(provider, model, noon, {})
    ]
    load_rows(connection, "drift_prices", _PRICES, prices)
    connection.execute("SET VARIABLE unread = $marks", {"marks": [MASKED, CUT]})
    connection.execute(query("drift/values"))


def one_for_each_number(shifts: Sequence[Shift]) -> list[Shift]:
    """The shifts, with those of one number's thresholds reduced to the clearest.

    A number counts only if it shifted at two thresholds, since the least change can carry it over one.
    """
    by_number: dict[tuple[str, bool], list[Shift]] = defaultdict(list)
    for shift in shifts:
        if shift.feature.kind in NUMERIC:
            by_number[shift.feature.basis, shift.rose].append(shift)
    clearest = [
        max(own, key=lambda shift: (round(abs(shift.z), 1), int(shift.feature.value) * (1 if shift.rose else -1)))
        for own in by_number.values()
        if len(own) > 1
    ]
    return [shift for shift in shifts if shift.feature.kind not in NUMERIC] + clearest


def name_values(connection: Connection, findings: Sequence[Finding]) -> None:
    """Fill in each finding's `values`, which its message and evidence leave out."""
    for finding in findings:
        for shift in [shift for shift in finding.shifts if shift.feature.kind in ("number", "choice")][:_MOST_VALUES]:
            finding.values.append(value_sentence(shift, _choice(connection, shift.feature)))


def _choice(connection: Connection, feature: Feature) -> str | None:
    """None if only a saved baseline has the value, or the runs were counted elsewhere."""
    rows = connection.execute("SELECT choice FROM drift_choices WHERE digest = ?", [feature.value]).fetchall()
    return rows[0][0] if rows else None
