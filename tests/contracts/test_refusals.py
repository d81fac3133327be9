"""What a guard refused is a request, and never a call."""

import pytest

from otel_toolcheck.drift import engine
from otel_toolcheck.drift.plan import Plan
from otel_toolcheck.names import REFUSAL, REFUSED
from otel_toolcheck.watch import metrics
from tests.contracts.support import judged, without
from tests.drift.traffic import DAY, START, mixed, steady
from tests.traces import Call, Trace, agent_run

TOLD = f"{REFUSAL}: flag was not run."
BY_SPAN = {"attributes": {REFUSED: True}, "result": None}
CONTRACTS = [
    {"name": "after", "order": [{"tool": "pay", "after": "flag"}]},
    {"name": "never", "order": [{"tool": "pay", "never_after": "flag", "same": ["id"]}]},
    {"name": "forbidden", "forbidden": ["flag"]},
    {"name": "count", "max_calls": {"flag": 0}},
]


def service_of(connection, result):
    return connection.execute("SELECT service FROM runs WHERE run_id = ?", [result.run_id]).fetchone()[0]


def test_a_refusal_is_no_call_however_it_was_recorded(store):
    def run(service, **how):
        return agent_run("look", Call("flag", {"id": 1}, **how), Call("pay", {"id": 1}), service=service)

    connection = store(
        run("text", result=TOLD, traced=False),
        run("block", result=[{"type": "text", "text": TOLD}], traced=False),
        run("map", result={"error": TOLD}, traced=False),
        without(run("span's result", result=TOLD), "gen_ai.input.messages"),
        run("span", **BY_SPAN),
    )
    sql = "SELECT service, outcome, refusal, executed FROM runs JOIN tool_requests USING (run_id) WHERE name = 'flag'"
    rows = connection.execute(sql).fetchall()
    assert len(rows) == 5
    for service, *rest in rows:
        assert rest == ["refused", "span" if service == "span" else "text", ["look", "pay"]], service
    told = {}
    for result in judged(connection, *CONTRACTS, health=True):
        told.setdefault(service_of(connection, result), {})[result.contract] = [
            finding.message for finding in result.findings
        ]
    for service, messages in told.items():
        assert messages == {
            "after": ["expected flag before pay, got none (call 2)"],
            "never": [] if service == "span" else ["pay ran after flag with the same id, which it never may (call 2)"],
            "forbidden": ["forbidden tool flag was asked for"],
            "count": [],
            "health": ["a guard refused flag"],
        }


def test_a_refusal_bars_only_the_calls_after_it(store):
    flag, pay = Call("flag", result=TOLD, traced=False), Call("pay")
    connection = store(agent_run([flag, pay], service="before"), agent_run([pay, flag], service="after"))
    verdicts = {service_of(connection, result): result.verdict for result in judged(connection, CONTRACTS[1])}
    assert verdicts == {"before": "fail", "after": "pass"}


@pytest.mark.parametrize("with_model", [False, True])
def test_a_refused_call_that_no_model_asked_for_is_kept(store, with_model):
    trace = Trace()
    root = trace.agent()
    trace.tool(root, Call("flag", **BY_SPAN))
    connection = store(trace.loop(root, "look") if with_model else trace.spans)
    rows = connection.execute("SELECT step, outcome, refusal FROM tool_requests WHERE name = 'flag'").fetchall()
    assert rows == [(1 + with_model, "refused", "unrequested")]
    [gauge] = [family for family in metrics._read(connection) if family.name == "toolcheck_refused_requests"]
    assert [(sample.labels["service"], sample.value) for sample in gauge.samples] == [("shop", 1)]
    [health] = judged(connection, health=True)
    assert [finding.rule for finding in health.findings] == ["refused"]


def test_a_rise_in_refusals_is_drift(store):
    stopped = ["look", Call("flag", **BY_SPAN)]
    connection = store(steady(0, 4, 100, ["look"]), mixed(4, 1, 80, 2, stopped, ["look"]))
    [look] = engine.drift(connection, Plan(START + 5 * DAY, DAY, 4 * DAY)).looks
    assert [(finding.kind, finding.tools) for finding in look.findings] == [("refusal", ["flag"])]
    assert look.findings[0].message.startswith("a guard refuses flag in 50% of runs, up from 0%")
