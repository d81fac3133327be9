import time

import pytest

from tests.server.support import Receiver, runs, until
from tests.traces import agent_run


@pytest.mark.slow
def test_spans_that_arrive_are_judged_and_show_in_the_metrics(db, contracts):
    config = contracts.with_name("watch.yaml")
    config.write_text(f"contracts: [{contracts.name}]\nevery: 1s\nsettle: 0\nbase_url: https://checks.example:8443/\n")
    start_ns = time.time_ns() - 600 * 10**9
    with Receiver(db, "--config", config) as receiver:
        receiver.send(runs(2, start_ns=start_ns) + agent_run("book_room", start_ns=start_ns))
        until(lambda: receiver.metric("toolcheck_alerts_open", contract="booking") == 1, receiver.log, step=0.3)
        verdicts = [receiver.metric("toolcheck_verdicts", contract="booking", verdict=v) for v in ("pass", "fail")]
        assert verdicts == [2, 1]
        until(lambda: "expected tool get_quote, got book_room" in receiver.log(), receiver.log)
        # An alert links to base_url, so the Host check lets that name through.
        assert receiver.get("/no-such-page", {"Host": "checks.example:8443"}).status == 404
        assert len(receiver.children()) == 2
        assert receiver.stop() == 0
