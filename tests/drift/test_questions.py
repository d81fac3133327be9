"""Drift with no intent. Each scenario is a service of one store: four days of baseline, then the window's day."""

import json
import random
import zlib
from dataclasses import replace

import pytest

from otel_toolcheck.drift import baselines, counts, engine
from otel_toolcheck.drift.calibration import Swing, Swings
from otel_toolcheck.drift.plan import Plan
from otel_toolcheck.drift.results import Feature
from otel_toolcheck.report.drift import as_json
from otel_toolcheck.store.access import in_memory
from tests.drift.traffic import BOOKING, DAY, SKIPPED, START, run, spread
from tests.traces import user

PLAN = Plan(START + 5 * DAY, DAY, 4 * DAY)
TOPICS = {
    "book": ("book reserve room meeting desk hold table seats", BOOKING),
    "cancel": ("отмените бронь верните деньги отказ заказ удалите встречу", ["cancel_booking"]),
    "parking": ("停车 车位 地库 充电 出口 入口 收费 访客", ["cancel_booking", "list_rooms"]),
}


def asking(at, service, topic, path=None, question=None):
    words, usual = TOPICS[topic]
    question = question or " ".join(random.Random(f"{service}{at}").sample(words.split(), 5))
    return run(at, path or usual, service, attributes={"gen_ai.input.messages": json.dumps([user(question)])})


def scenario(service, window):
    """A baseline in which one run in four books. `window(number)` gives the topic, path and question of a later run."""
    before = spread(0, 4, 200, lambda at, n: asking(at, service, "cancel" if n % 4 else "book"))
    return before + spread(4, 1, 120, lambda at, n: asking(at, service, *window(n) or ["cancel" if n % 4 else "book"]))


@pytest.fixture(scope="module")
def store():
    spans = [
        *scenario("mix", lambda n: ["book" if n % 4 else "cancel"]),
        *scenario("skip", lambda n: n % 4 and ["book", SKIPPED if n % 3 == 0 else BOOKING]),
        *scenario("news", lambda n: n % 5 == 0 and ["parking"]),
        *scenario("tool", lambda n: n % 5 == 0 and ["parking", ["open_gate"]]),
        *scenario("burst", lambda n: n % 8 == 1 and ["book", SKIPPED, "hold room desk"]),
    ]
    with in_memory(spans) as connection:
        yield connection


@pytest.fixture(scope="module")
def report(store):
    return as_json(engine.drift(store, PLAN))


def of(report, key, service):
    return [one for one in report[key] if one["service"] == service]


@pytest.mark.parametrize("service", ["mix", "news", "burst"])
def test_other_questions_are_not_drift(report, service):
    [agent] = of(report, "agents", service)
    assert (of(report, "findings", service), agent["grouping"]) == ([], "words")


def test_a_skip_is_found_while_the_mix_swings(report, store):
    [finding] = of(report, "findings", "skip")
    assert (finding["kind"], finding["tools"][0], of(report, "new_questions", "skip")) == ("share", "get_quote", [])
    paths = store.execute("SELECT executed FROM runs WHERE list_contains(?, run_id)", [finding["examples"]]).fetchall()
    assert paths == [(list(SKIPPED),)] * 3


def test_new_questions_are_news_with_examples(report):
    [news] = of(report, "new_questions", "news")
    assert (news["runs"], news["tools"], len(news["examples"])) == (24, ["cancel_booking", "list_rooms"], 3)
    assert all(set(question.split()) <= set(TOPICS["parking"][0].split()) for question in news["questions"])
    assert of(report, "new_questions", "mix") == []


def test_a_tool_that_was_never_used_is_drift_even_with_new_questions(report):
    assert [(one["kind"], one["tools"]) for one in of(report, "findings", "tool")] == [("new_tool", ["open_gate"])]


def test_a_burst_is_noted(report):
    [agent] = of(report, "agents", "burst")
    left_out = 120 - agent["window"]["runs"]
    assert left_out >= 14
    assert f"a burst of one question counts once, so left out: {left_out} runs of the window" in agent["notes"]


def test_a_saved_baseline_groups_alike_and_keeps_no_text(store, report):
    pinned = baselines.pin(store, "good", Plan(START + 4 * DAY, 4 * DAY))
    saved = b"".join(zlib.decompress(part) for _, part in pinned.counts.parts).decode()
    assert "get_quote" in saved
    assert not any(word in saved for word in ("reserve", "meeting", "отмените"))
    baselines.save(store, pinned)
    against = as_json(engine.drift(store, replace(PLAN, baseline="good")))
    for key in ("findings", "new_questions"):
        assert [one["message"] for one in against[key]] == [one["message"] for one in report[key]]


def test_a_baseline_without_questions_is_compared_ungrouped(store):
    baselines.save(store, baselines.pin(store, "old", Plan(START + 4 * DAY, 4 * DAY, questions=False)))
    [agent] = as_json(engine.drift(store, replace(PLAN, baseline="old", service="skip")))["agents"]
    assert (agent["status"], agent["grouping"], agent["baseline"]["runs"]) == ("drift", None, 200)
    assert "runs were not grouped by their questions, as the baseline has too few; save it again" in agent["notes"]


def test_counts_for_spark_hold_no_questions(store):
    summed = counts.count(store, replace(PLAN, service="mix"))
    assert "drift_questions" not in {table for table, _ in summed.parts}
    [agent] = as_json(engine.decide(summed, PLAN))["agents"]
    assert "runs were not grouped by their questions, as Spark does not read them" in agent["notes"]


def test_without_questions_the_baselines_own_swing_sets_the_bar():
    def days(service, shares):
        return [
            span
            for day, share in enumerate(shares)
            for span in spread(day, 1, 100, lambda at, n, share=share: run(at, ["a" if n < share else "b"], service))
        ]

    with in_memory(days("calm", [40, 40, 40, 40, 80]) + days("swinging", [15, 65, 20, 60, 80])) as connection:
        agents = as_json(engine.drift(connection, PLAN))["agents"]
    assert [agent["status"] for agent in agents] == ["drift", "steady"]
    assert "toolcheck.instrument(questions=True) records them" in agents[1]["notes"][-1]


@pytest.mark.slow
def test_embeddings_group_questions_and_are_saved(store):
    pytest.importorskip("fastembed")
    plan = replace(PLAN, service="skip", embeddings="Xenova/all-MiniLM-L6-v2")
    for name, model, grouping in (("embedded", plan.embeddings, "embeddings"), ("plain", None, "words")):
        saved = Plan(START + 4 * DAY, 4 * DAY, service="skip", embeddings=model)
        baselines.save(store, baselines.pin(store, name, saved))
        [look] = engine.drift(store, replace(plan, baseline=name)).looks
        assert (look.grouping, look.findings[0].tools[0]) == (grouping, "get_quote")


def test_a_swing_within_chance_costs_labelled_traffic_no_power():
    feature = Feature("uses", "a")

    def swing(surplus, by_intent):
        return Swings({feature: Swing(surplus, 5 * 100**2, 100, 5)}, by_intent=by_intent).of(feature)

    assert swing(50, by_intent=True) == 0 < swing(50, by_intent=False)
    assert swing(500, by_intent=True) == swing(500, by_intent=False) > 0
