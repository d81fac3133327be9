"""A generated week of the room-booking desk, whose last release quietly skips the quote, and the alert on it."""

import json
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from otel_toolcheck import times
from otel_toolcheck.demo.questions import ask
from otel_toolcheck.drift.plan import DAY
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.otlp.records import STATUS_ERROR, Span
from otel_toolcheck.report.alerts import print_alert
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.terminal import console, plain
from otel_toolcheck.watch.config import Config
from otel_toolcheck.watch.loop import tick

SERVICE = "reservo-prod"
_DAYS, _RUNS_A_DAY, _SKIPPING = 7, 250, 0.08
# The first is harmless, and is there to be told apart from the second.
_RELEASES = {0: "1.3.2", 3: "1.4.0", 6: "1.5.0"}
_PATHS = {
    "browse": ["list_rooms"],
    "quote": ["list_rooms", "get_quote"],
    "book": ["list_rooms", "get_quote", "book_room"],
    "cancel": ["cancel_booking"],
}
_MIX, _SWING = [25, 20, 45, 10], 0.3  # each task's weight, and the spread of its logarithm from day to day
_ROOMS = ["Aurora", "Birch", "Cedar"]
_MODEL = "scripted-model"


def tell(db: Path) -> None:
    rng = random.Random(7)
    start = times.now().replace(hour=0, minute=0, second=0, microsecond=0) - _DAYS * DAY
    Inbox(db).add([span for day in range(_DAYS) for span in _day(rng, start, day)])
    console().print(
        plain(
            f"Generated {_DAYS * _RUNS_A_DAY:,} runs over the last {_DAYS} days for the service {SERVICE}. Yesterday's "
            f"release skips the quote in {_SKIPPING:.0%} of runs. `toolcheck watch` needs no contract or label:"
        )
    )
    here = Path(__file__).parent
    contracts = [here / "contracts.yaml", here / "week.yaml"]
    silence = {"enabled": False}  # the generated traffic ends
    outcome = tick(db, Config.model_validate({"contracts": contracts, "settle": "0", "silence": silence}))
    if outcome.problems:
        raise ToolcheckError("\n".join(outcome.problems))
    for alert in outcome.open_alerts:
        if (alert.service, alert.source) == (SERVICE, "drift"):
            console().print()
            print_alert("fired", alert)


def _day(rng: random.Random, start: datetime, day: int) -> Iterator[Span]:
    version = _RELEASES[max(since for since in _RELEASES if since <= day)]
    tasks = rng.choices(list(_PATHS), [weight * rng.lognormvariate(0, _SWING) for weight in _MIX], k=_RUNS_A_DAY)
    bookings = [number for number, task in enumerate(tasks) if task == "book"]
    skipping = rng.sample(bookings, round(_SKIPPING * _RUNS_A_DAY)) if day == max(_RELEASES) else []
    for number, task in enumerate(tasks):
        path = [tool for tool in _PATHS[task] if tool != "get_quote" or number not in skipping]
        if task == "quote" and rng.random() < 0.2:
            path.append("get_quote")  # a second room, for comparison
        at = start + day * DAY + timedelta(hours=rng.triangular(6, 22, 11))
        yield from _run(rng, at, version, task, path)


def _run(rng: random.Random, at: datetime, version: str, task: str, path: list[str]) -> list[Span]:
    trace_id, root_id = rng.randbytes(16).hex(), rng.randbytes(8).hex()
    resource = {"service.name": SERVICE, "service.version": version}
    began = clock = int(at.replace(tzinfo=UTC).timestamp() * 1000) * 10**6
    spans = []

    def add(operation: str, subject: str, milliseconds: int, attributes: dict[str, Any], status: int = 0) -> None:
        nonlocal clock
        span = Span(trace_id, rng.randbytes(8).hex(), root_id, f"{operation} {subject}", resource=resource)
        span.attributes, span.status_code = {"gen_ai.operation.name": operation, **attributes}, status
        span.start_ns, span.end_ns = clock, clock + milliseconds * 10**6
        clock = span.end_ns + 10**6
        spans.append(span)

    def reply(part: dict[str, Any]) -> None:
        usage = {"gen_ai.usage.input_tokens": 180 + 30 * len(spans), "gen_ai.usage.output_tokens": rng.randint(15, 40)}
        output = json.dumps([{"role": "assistant", "parts": [part]}])
        add(
            "chat",
            _MODEL,
            rng.randint(400, 1200),
            {"gen_ai.request.model": _MODEL, "gen_ai.output.messages": output, **usage},
        )

    room, hours = rng.choice(_ROOMS), rng.randint(1, 4)
    stay = {"room": room, "hours": hours}
    booking = f"B-{rng.randint(100, 999)}"
    question = [{"role": "user", "parts": [{"type": "text", "content": ask(rng, task, room, hours, booking)}]}]
    arguments = {
        "get_quote": stay | {"tier": "pro"},
        "book_room": stay,
        "cancel_booking": {"booking": booking},
    }
    for turn, tool in enumerate(path):
        call_id, args = f"call_{trace_id[:8]}_{turn}", arguments.get(tool, {})
        reply({"type": "tool_call", "id": call_id, "name": tool, "arguments": args})
        call = {
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.call.arguments": json.dumps(args),
        }
        failed = tool == "cancel_booking" and rng.random() < 0.05
        add("execute_tool", tool, rng.randint(20, 150), call, STATUS_ERROR if failed else 0)
    reply({"type": "text", "content": "Done."})
    add("invoke_agent", "desk", 0, {"gen_ai.agent.name": "desk", "gen_ai.input.messages": json.dumps(question)})
    root = spans[-1]
    root.span_id, root.parent_span_id, root.start_ns = root_id, None, began
    return spans
