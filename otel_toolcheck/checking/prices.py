"""Prices for the models that were used, as rows for rules/max_cost_usd.sql."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.rules.language import Price
from otel_toolcheck.rules.patterns import matches
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import load_rows, run

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo

_KINDS = ("input", "output", "cache_read", "cache_write")
_COLUMNS = {"provider": "VARCHAR", "model": "VARCHAR", "period": "TIMESTAMP", "from_tokens": "BIGINT"}
_COLUMNS |= {"to_tokens": "BIGINT", "request_price": "DOUBLE", **{f"{kind}_price": "DOUBLE" for kind in _KINDS}}
_ENDLESS = 2**63 - 1


def load_prices(connection: Connection, overrides: Mapping[str, Price]) -> None:
    rows = [
        {"provider": provider, "model": model, "period": period, **tier}
        for provider, model, period in run(connection, query("check/ask_max_cost_usd")).fetchall()
        for tier in price_tiers(provider, model, period, overrides)
    ]
    load_rows(connection, "check_prices", _COLUMNS, rows)


def price_tiers(
    provider: str | None, model: str, time: datetime, overrides: Mapping[str, Price]
) -> Iterator[dict[str, Any]]:
    """One row of check_prices for each tier of input size; none if the price is not known."""
    own = overrides.get(model) or next((price for name, price in overrides.items() if matches(name, model)), None)
    if own:
        prices, per_request = {kind: getattr(own, kind) for kind in _KINDS}, 0.0
    elif known := _find(provider, model):
        listed = known.get_prices(time.replace(tzinfo=UTC))
        prices = {kind: getattr(listed, f"{kind}_mtok") for kind in _KINDS}
        per_request = _at(listed.requests_kcount or 0, 0) / 1000
    else:
        return
    if prices["input"] is None or prices["output"] is None:
        return
    starts = sorted({0, *(tier.start + 1 for price in prices.values() for tier in getattr(price, "tiers", ()))})
    for start, stop in zip(starts, [*starts[1:], _ENDLESS + 1], strict=True):
        row = {
            f"{kind}_price": _at(prices["input"] if price is None else price, start) for kind, price in prices.items()
        }
        yield {"from_tokens": start, "to_tokens": stop - 1, "request_price": per_request, **row}


def _at(price: Any, input_tokens: int) -> float:
    """A tier's price applies to all of a call's tokens."""
    if not hasattr(price, "tiers"):
        return float(price)
    return float(next((tier.price for tier in reversed(price.tiers) if input_tokens > tier.start), price.base))


@cache
def _bundled() -> "DataSnapshot":
    """Not the library's current snapshot, which the host application may have told it to download."""
    from genai_prices.data import providers
    from genai_prices.data_snapshot import DataSnapshot

    return DataSnapshot(providers=providers, from_auto_update=False)


@lru_cache(maxsize=1024)
def _find(provider: str | None, model: str) -> "ModelInfo | None":
    # An OpenAI client may be talking to anyone, so the model's name alone is tried too.
    for provider_id in dict.fromkeys((provider, None)):
        try:
            return _bundled().find_provider_model(model, None, provider_id, None)[1]
        except LookupError:
            continue
    return None
