import time

import pytest

from benchmarks.long_runs import lines
from otel_toolcheck.store.set_aside import SetAside
from tests.server.support import JSON, Receiver, query, until
from tests.traces import agent_run
from tests.watch.conftest import hook  # noqa: F401


@pytest.mark.slow
def test_a_long_run_and_one_past_the_limit_stop_no_other_services_alert(db, hook):  # noqa: F811
    db.with_name("contracts.yaml").write_text("contracts: [{name: safe, forbidden: [wipe]}]")
    config = db.with_name("watch.yaml")
    config.write_text(f"contracts: [contracts.yaml]\nevery: 1s\nsettle: 0\nnotify: [{{webhook: '{hook.url}'}}]\n")
    start_ns = time.time_ns() - 600 * 10**9
    too_large = agent_run("a", service="large", start_ns=start_ns)
    too_large[-1].attributes["note"] = "x " * 7_500_000  # with 200 MB of memory a span may take 14 MB

    def alerted():
        return {(body["alert"]["source"], body["alert"]["service"]) for body in hook.taken}

    with Receiver(db, "--config", config, env={"TOOLCHECK_MEMORY": "200MB"}) as receiver:
        for line in lines("genai", 1, 150):
            assert receiver.post(line.encode(), JSON).status == 200
        for spans in too_large, agent_run("wipe", service="second", start_ns=start_ns):
            assert receiver.send(spans).status == 200
        until(lambda: alerted() >= {("landing", "large"), ("contract", "second")}, receiver.log)
        assert receiver.stop() == 0
    assert query(db, "SELECT complete, len(executed) FROM runs WHERE service = 'coder'") == [(True, 149)]
    assert SetAside(db).trace_ids() == {too_large[0].trace_id}
