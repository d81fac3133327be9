"""Traffic for drift and watch tests: runs spread evenly over a span of time."""

from datetime import datetime, timedelta

from tests.traces import START_NS, Call, Trace

START = datetime(2026, 9, 1)  # noqa: DTZ001
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
BOOKING = ("list_rooms", "get_quote", "book_room")
SKIPPED = ("list_rooms", "book_room")


def run(at, path, service="shop", agent="desk", intent=None, conversation=None, version=None, attributes=None):
    """An agent span and its tool spans. A step is a name, or a Call."""
    start_ns = START_NS + (at - START) // timedelta(microseconds=1) * 1000
    trace = Trace(service, start_ns, {"service.version": version} if version else None)
    own = {"toolcheck.intent": intent, "gen_ai.conversation.id": conversation} | (attributes or {})
    root = trace.agent(agent, attributes=own)
    for step in path:
        trace.tool(root, Call(step) if isinstance(step, str) else step)
    return trace.spans


def spread(first_day, days, runs, make):
    """The spans of `make(time, number)` for evenly spaced runs."""
    step = days * DAY / runs
    return [span for number in range(runs) for span in make(START + first_day * DAY + number * step, number)]


def steady(first_day, days, runs, path=BOOKING, **options):
    return spread(first_day, days, runs, lambda at, _: run(at, path, **options))


def mixed(first_day, days, runs, every, changed, usual=BOOKING, **options):
    """Every `every`-th run takes the changed path."""
    return spread(first_day, days, runs, lambda at, n: run(at, usual if n % every else changed, **options))


def in_environment(name):
    """The options of `run` for an environment, or for none."""
    return {"attributes": {"deployment.environment.name": name}}
