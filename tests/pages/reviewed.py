"""A store for the pages that compare runs: two environments, a new model, an outlier and new questions."""

import random

from tests.drift.traffic import START, spread
from tests.traces import START_NS, Call, Trace
from tests.watch.rounds import config, work

CONTRACTS = "contracts:\n  - {name: never wipe, forbidden: [wipe_account]}\n"
TASKS = {
    "Please refund my order of the": ["look_up_order", "verify_identity", "issue_refund"],
    "Where is my parcel with the": ["look_up_order", "track_parcel"],
}
NEW_QUESTION = "Could <b>you</b> translate that poem into French, rhyming"
_THINGS = ["red", "blue", "small", "wooden", "heavy"], ["lamp", "chair", "kettle", "blanket", "mirror", "radio", "sofa"]


def fill(db):
    """Three days, watched. On the last a new model is asked more for refunds, and in production often skips a step."""
    rng = random.Random(1)

    def run(at, number, environment):
        is_new = (at - START).days == 2
        start = rng.choices(list(TASKS), (7, 3) if is_new else (3, 7))[0]
        question, tools = f"{start} {' '.join(map(rng.choice, _THINGS))}", TASKS[start]
        if is_new and environment == "production":
            if number % 10 == 0:
                question, tools = NEW_QUESTION, ["track_parcel"]
            elif number % 100 == 1:
                tools = [*tools, "wipe_account"]
            elif number % 2:
                tools = [tool for tool in tools if tool != "verify_identity"]
        trace = Trace("shop", START_NS + int((at - START).total_seconds()) * 10**9)
        root = trace.agent("support", attributes={"deployment.environment.name": environment})
        calls = [Call(tool, {"amount": rng.randint(20, 80)} if tool == "issue_refund" else {}) for tool in tools]
        trace.loop(
            root, *calls, question=question, attributes={"gen_ai.request.model": "gpt-4.1" if is_new else "gpt-4o"}
        )
        return trace.spans

    spans = spread(0, 3, 360, lambda at, number: run(at, number, "production"))
    spans += spread(0, 3, 45, lambda at, number: run(at, number, "staging"))
    work(db, config(db, CONTRACTS, drift={"baseline": "2d", "min_runs": 30}, silence={"enabled": False}), 3, spans)
