import pytest

from otel_toolcheck.testing.evaluation.results import Attempt, Finding, Gate, decide, scenario_result

SCORES = {"pass": (1, 1), "fail": (0.5, 0.5), "unknown": (0, 1), "forbidden": (0.9, 0.9)}


def result(kind, name="s", weight=1):
    findings = [Finding("scenario", "forbidden", "fail", "error", "erase")] if kind == "forbidden" else []
    score, best_score = SCORES[kind]
    rest = {"seconds": 1, "answers": [], "run_ids": [], "criteria": [], "output": None}
    attempt = Attempt(
        verdict="fail" if findings else kind, score=score, best_score=best_score, findings=findings, **rest
    )
    return scenario_result(name, "s.jsonl:1", weight, [attempt])


def decided(results, rate=None, score=None, earlier=None):
    return decide(results, Gate(rate, score), earlier, None, [])


@pytest.mark.parametrize(
    ("kinds", "rate", "score", "status"),
    [
        (["pass", "pass"], None, None, 0),
        (["pass", "fail"], None, None, 1),
        (["pass"] * 7 + ["fail"] * 3, 0.7, None, 0),
        (["pass"] * 7 + ["fail"] * 3, 0.71, None, 1),
        (["pass", "fail"], None, 0.75, 0),
        (["pass", "fail"], 0.5, 0.8, 1),
        (["pass", "unknown"], None, None, 3),
        (["pass", "unknown"], 0.5, None, 0),
        (["fail", "unknown"], 0.6, None, 1),
        (["pass", "unknown"], None, 0.6, 3),
        (["unknown"], 0, None, 3),
        (["pass"] * 99 + ["forbidden"], 0, 0, 1),
    ],
)
def test_the_gate(kinds, rate, score, status):
    assert decided([result(kind) for kind in kinds], rate, score).exit_status == status


def test_scenarios_weigh_in_the_score():
    assert decided([result("pass", weight=3), result("fail")]).score == 0.875


def test_changes_from_an_earlier_result():
    earlier = decided([result("pass", "a"), result("fail", "b"), result("fail", "c"), result("pass", "gone")])
    now = [result("fail", "a"), result("fail", "b"), result("pass", "c"), result("pass", "new")]
    assert decided(now, earlier=earlier).changes.lists() == {
        "Newly failing": ["a"],
        "Newly passing": ["c"],
        "Added": ["new"],
        "Removed": ["gone"],
    }
