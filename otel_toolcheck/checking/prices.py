"""What model calls cost, from the prices bundled with genai-prices and the user's own."""

import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.rules.language import Price
from otel_toolcheck.rules.patterns import matches
from otel_toolcheck.sql import query
from otel_toolcheck.store.rows import dicts, load_rows, run
from otel_toolcheck.text import shorten

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, Provider

_KINDS = ("input", "output", "cache_read", "cache_write")
# Tokens that are counted in one of those kinds, and have a price of their own.
_PARTS = {"cache_write_1h": "cache_write", "input_audio": "input", "output_audio": "output"}
_SEARCHES = {"web_searches": "web_searches_kcount", "file_searches": "storage_searches_kcount"}
_COLUMNS = {"provider": "VARCHAR", "model": "VARCHAR", "period": "TIMESTAMP", "from_tokens": "BIGINT"}
_COLUMNS |= {"to_tokens": "BIGINT", "request_price": "DOUBLE", **{f"{kind}_price": "DOUBLE" for kind in _KINDS}}
_COST_COLUMNS = {"run_id": "VARCHAR", "span_id": "VARCHAR", "cost": "DOUBLE", "doubt": "VARCHAR"}
_ENDLESS = 2**63 - 1
# These never cost less than the standard price.
_PREMIUM = {"priority", "fast", "ultrafast"}
_NAME_WIDTH = 100

_Levels = tuple[tuple[str, str], ...]  # such as (("service_tier", "flex"),)


class Cost(NamedTuple):
    dollars: float
    doubt: str | None = None  # what could not be priced; `dollars` is then the least that it cost


def load_prices(connection: Connection, overrides: Mapping[str, Price]) -> None:
    """Fill check_prices, with which SQL prices most calls, and check_costs, for those that have `billing`."""
    rows = [
        {"provider": provider, "model": model, "period": period, **tier}
        for provider, model, period in run(connection, query("check/ask_max_cost_usd")).fetchall()
        for tier in price_tiers(provider, model, period, overrides)
    ]
    load_rows(connection, "check_prices", _COLUMNS, rows)
    pricer = Pricer(overrides)
    costs = [
        dict(zip(_COST_COLUMNS, (call["run_id"], call["span_id"], *pricer.cost(call)), strict=True))
        for call in dicts(connection, query("check/ask_costs"))
    ]
    load_rows(connection, "check_costs", _COST_COLUMNS, costs)


class Pricer:
    """Prices single calls. It looks up each model's prices once for each half hour, as some change that often."""

    def __init__(self, overrides: Mapping[str, Price]) -> None:
        self._tiers = cache(
            lambda provider, model, time, levels: [*price_tiers(provider, model, time, overrides, levels)]
        )

    def cost(self, call: Mapping[str, Any]) -> Cost:
        """`call` is a row of llm_calls."""
        billing = json.loads(call["billing"]) if call["billing"] else {}
        costs = [self._of_model({**billing, **call})]
        shared = {key: call[key] for key in ("provider", "start_time", "error")}
        shared["service_tier"] = billing.get("service_tier")
        costs += [self._of_model(advisor | shared) for advisor in billing.get("advisors", ())]
        if billing.get("asked_advisor") and "advisors" not in billing:
            costs.append(Cost(0, "the tokens of an advisor were not recorded"))
        if tool := billing.get("unpriced_tool"):
            costs.append(Cost(0, f"the price of the hosted tool {tool} is not known"))
        return Cost(sum(cost.dollars for cost in costs), next((cost.doubt for cost in costs if cost.doubt), None))

    def _of_model(self, used: Mapping[str, Any]) -> Cost:
        if used["model"] is None or used["input_tokens"] is None or used["output_tokens"] is None:
            return Cost(
                0, "a model call has no token counts" if used["model"] else "a model call does not name its model"
            )
        time = used["start_time"].replace(minute=used["start_time"].minute // 30 * 30, second=0, microsecond=0)
        levels = tuple((key, used[key]) for key in ("service_tier", "speed") if used.get(key))
        tiers, unknown = self._tiers(used["provider"], used["model"], time, levels), used["model"]
        if tiers:
            dollars, missing = _reckon(used, tiers)
            if not missing:
                return Cost(dollars)
            return Cost(dollars, f"the price of {missing} is not known for {shorten(unknown, _NAME_WIDTH)}")
        standard = self._tiers(used["provider"], used["model"], time, ())
        least = _reckon(used, standard)[0] if standard and {level for _, level in levels} <= _PREMIUM else 0
        if standard:
            unknown += " with " + " and ".join(f"{key} {level}" for key, level in levels)
        return Cost(least, f"the price of {shorten(unknown, _NAME_WIDTH)} is not known; give it under prices:")


def _reckon(used: Mapping[str, Any], tiers: list[dict[str, Any]]) -> tuple[float, str | None]:
    """Dollars, and the name of a count that has no price."""
    tier = next(tier for tier in tiers if used["input_tokens"] <= tier["to_tokens"])
    tokens = {kind: used.get(f"{kind}_tokens") or 0 for kind in (*_KINDS, *_PARTS)}
    tokens["input"] = max(tokens["input"] - tokens["cache_read"] - tokens["cache_write"], 0)
    missing = None
    for part, whole in _PARTS.items():
        if tokens[part] and tier[f"{part}_price"] is None:
            missing, tokens[part] = f"{part}_tokens", 0
        tokens[whole] = max(tokens[whole] - tokens[part], 0)
    dollars = sum(number * tier[f"{kind}_price"] for kind, number in tokens.items() if number) / 1e6
    for kind in _SEARCHES:
        if used.get(kind) and tier[f"{kind}_price"] is None:
            missing = kind
        elif used.get(kind):
            dollars += used[kind] * tier[f"{kind}_price"] / 1000
    return dollars + (0 if used["error"] else tier["request_price"]), missing


def price_tiers(
    provider: str | None, model: str, time: datetime, overrides: Mapping[str, Price], levels: _Levels = ()
) -> Iterator[dict[str, Any]]:
    """One row of check_prices for each tier of input size; none if the price is not known at these `levels`."""
    own = overrides.get(model) or next((price for name, price in overrides.items() if matches(name, model)), None)
    listed = _listed(provider, model, time.replace(tzinfo=UTC), () if own else levels)
    if own:
        prices = {kind: getattr(own, _PARTS.get(kind, kind)) for kind in (*_KINDS, *_PARTS)}
    else:
        prices = {kind: getattr(listed, f"{kind}_mtok", None) for kind in (*_KINDS, *_PARTS)}
    if prices["input"] is None or prices["output"] is None:
        return
    prices |= {kind: prices["input"] for kind in (prices if own else _KINDS) if prices[kind] is None}
    prices |= {kind: getattr(listed, key, None) for kind, key in _SEARCHES.items()}
    per_request = 0.0 if own else _at(listed.requests_kcount or 0, 0) / 1000
    starts = sorted({0, *(tier.start + 1 for price in prices.values() for tier in getattr(price, "tiers", ()))})
    for start, stop in zip(starts, [*starts[1:], _ENDLESS + 1], strict=True):
        row = {f"{kind}_price": None if price is None else _at(price, start) for kind, price in prices.items()}
        yield {"from_tokens": start, "to_tokens": stop - 1, "request_price": per_request, **row}


def _listed(provider: str | None, model: str, time: datetime, levels: _Levels) -> Any:
    """The library's prices, or None. Asked for a level that it does not list, it would give the standard ones."""
    if not (found := _find(provider, model)):
        return None
    seller, known = found
    context = dict(("processing", level) if level == "batch" else (key, level) for key, level in levels)
    # A reseller's model has its maker's standard prices, but not the others.
    variants = (known.price_variants or ()) if context and any(known is each for each in seller.models) else ()
    covered = {
        key
        for variant in variants
        if variant.when.items() <= context.items() and (variant.constraint is None or variant.constraint.active(time))
        for key in variant.when
    }
    return known.get_prices(time, context) if covered == context.keys() else None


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
def _find(provider: str | None, model: str) -> "tuple[Provider, ModelInfo] | None":
    # An OpenAI client may be talking to anyone, so the model's name alone is tried too.
    for provider_id in dict.fromkeys((provider, None)):
        try:
            return _bundled().find_provider_model(model, None, provider_id, None)
        except LookupError:
            continue
    return None
