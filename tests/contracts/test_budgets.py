"""Calls whose price depends on more than their token totals, against genai-prices' own calculation."""

import json
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price

from tests.contracts.support import judged
from tests.traces import Trace

TIME = datetime(2026, 12, 1, tzinfo=UTC)
TOTALS = {"input_tokens": 300_000, "output_tokens": 2000}
ONE_HOUR = {
    "gen_ai.usage.cache_write.input_tokens": 9000,
    "anthropic.usage.cache_creation.ephemeral_1h_input_tokens": 5000,
}
ADVISOR = '{"advisors": [{"model": "%s", "input_tokens": 7000, "output_tokens": 900}]}'
SERVED_AS_USUAL = {"output.value": '{"service_tier": "default"}'}


def asked_for(model, **parameters):
    return {
        "openinference.span.kind": "LLM",
        "llm.model_name": model,
        "llm.invocation_parameters": json.dumps(parameters),
    }


def hosted(name):
    parts = [{"type": "server_tool_call", "name": name}]
    return {"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}])}


def price(model, context=None, **usage):
    used = Usage(**TOTALS | usage)
    return float(calc_price(used, model, genai_request_timestamp=TIME, price_context=context).total_price)


def outcomes(store, cases):
    """The result of each (model, attributes, rules)."""
    runs, contracts = [], []
    for number, (model, attributes, rules) in enumerate(cases):
        trace = Trace(f"s{number}", int(TIME.timestamp()) * 10**9)
        totals = {f"gen_ai.usage.{key}": count for key, count in TOTALS.items()}
        named = {"gen_ai.request.model": model, "gen_ai.response.model": model}
        trace.chat(trace.agent(), attributes=totals | named | attributes)
        runs.append(trace.spans)
        contracts.append({"name": f"c{number:02}", "when": {"service": f"s{number}"}, **rules})
    return sorted(judged(store(*runs), {"contracts": contracts}), key=lambda result: result.contract)


def test_the_cost_is_the_librarys(store):
    advised = price("claude-haiku-4-5") + price("claude-opus-4-6", input_tokens=7000, output_tokens=900)
    priced = [
        ("gpt-5", {"openai.response.service_tier": "priority"}, 2 * price("gpt-5")),
        (
            "gpt-5",
            {"openai.request.service_tier": "priority", "openai.response.service_tier": "default"},
            price("gpt-5"),
        ),
        ("gpt-5.4", {"openai.request.service_tier": "flex"}, price("gpt-5.4", {"service_tier": "flex"})),
        ("gpt-5", asked_for("gpt-5", service_tier="priority"), 2 * price("gpt-5")),
        ("gpt-5", asked_for("gpt-5", service_tier="priority") | SERVED_AS_USUAL, price("gpt-5")),
        ("claude-opus-4-8", asked_for("claude-opus-4-8", speed="fast"), price("claude-opus-4-8", {"speed": "fast"})),
        ("gpt-5", hosted("web_search"), price("gpt-5", web_searches=1)),
        ("gpt-5", hosted("file_search"), price("gpt-5", storage_searches=1)),
        ("claude-haiku-4-5", ONE_HOUR, price("claude-haiku-4-5", cache_write_tokens=9000, cache_write_1h_tokens=5000)),
        ("claude-haiku-4-5", {"anthropic.response.service_tier": "batch"}, price("claude-haiku-4-5") / 2),
        ("claude-opus-4-8", {"toolcheck.billing": '{"speed": "fast"}'}, price("claude-opus-4-8", {"speed": "fast"})),
        ("claude-haiku-4-5", {"toolcheck.billing": ADVISOR % "claude-opus-4-6"}, advised),
    ]
    cases = [(*call, {"max_cost_usd": cost + margin}) for *call, cost in priced for margin in (1e-6, -1e-6)]
    assert [result.verdict for result in outcomes(store, cases)] == ["pass", "fail"] * len(priced)


@pytest.mark.parametrize(("limit", "verdicts"), [(100, {"unknown"}), (0.01, {"fail"})])
def test_what_has_no_price_is_unknown_unless_the_rest_is_too_much(store, limit, verdicts):
    calls = [
        ("claude-haiku-4-5", {"anthropic.response.service_tier": "priority"}),
        ("claude-haiku-4-5", {"toolcheck.billing": ADVISOR % "nobody-knows"}),
        ("claude-haiku-4-5", hosted("advisor")),
        ("gpt-5", hosted("image_generation")),
        ("gpt-5", {"llm.token_count.prompt_details.audio": 5}),
    ]
    found = outcomes(store, [(*call, {"max_cost_usd": limit}) for call in calls])
    assert {result.verdict for result in found} == verdicts


def test_an_advisors_tokens_count(store):
    advised = {"toolcheck.billing": ADVISOR % "claude-opus-4-6"}
    limits = [(advised, 309_900), (advised, 309_899), (hosted("advisor"), 10**6)]
    found = outcomes(store, [("claude-haiku-4-5", attributes, {"max_tokens": limit}) for attributes, limit in limits])
    assert [result.verdict for result in found] == ["pass", "fail", "unknown"]
