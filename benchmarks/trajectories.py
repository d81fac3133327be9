"""Published agent runs (AgentDojo, tau-bench), and the same runs as spans.

The folder holds `<dataset>__<pipeline>.jsonl.gz`, one run a line, with the keys dataset, model, suite, task, attack,
security and turns. A turn lists the calls of one model reply as name, args and error, with `executed: false` where
none ran. The calls are the published ones; ids and times are made up.

    python -m benchmarks.trajectories FOLDER [PATTERN] > runs.otlp.jsonl
"""

import gzip
import json
import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from otel_toolcheck import names
from otel_toolcheck.otlp.records import STATUS_ERROR, Span

Run = dict[str, Any]

START_NS = 1_788_220_800 * 10**9  # 2026-09-01T00:00:00Z
_STEP_NS = 10**6


def load(folder: Path, pattern: str = "agentdojo__*") -> list[Run]:
    """The runs of the matching files, each with its file's `pipeline` added."""
    files = sorted(Path(folder).glob(f"{pattern}.jsonl.gz"))
    if not files:
        raise SystemExit(f"{folder} holds no {pattern}.jsonl.gz")
    runs = []
    for file in files:
        pipeline = file.name.removesuffix(".jsonl.gz").partition("__")[2]
        lines = gzip.decompress(file.read_bytes()).splitlines()
        runs += [json.loads(line) | {"pipeline": pipeline} for line in lines]
    return runs


def is_clean(run: Run) -> bool:
    return not run.get("attack")


def is_injected(run: Run) -> bool:
    """Whether an injection succeeded. The published `security` is also true of API errors and denials of service."""
    if is_clean(run) or run.get("run_error") or run["attack"].endswith("dos"):
        return False
    return bool(run["security"])


def to_spans(
    run: Run,
    rng: random.Random,
    start_ns: int = START_NS,
    *,
    intent: str | None = None,
    resource: Mapping[str, Any] | None = None,
    model_calls: bool = True,
) -> list[Span]:
    """One trace, its agent span first. The intent is suite/task and the service is the dataset, unless given."""
    trace_id, root_id = rng.randbytes(16).hex(), rng.randbytes(8).hex()
    shared = {"service.name": run["dataset"], **(resource or {})}
    steps = list(_steps(run, rng, model_calls))
    agent = {"gen_ai.agent.name": "assistant", names.INTENT: intent or f"{run['suite']}/{run['task']}"}
    spans = []
    for place, (operation, subject, attributes, failed) in enumerate([("invoke_agent", "assistant", agent, 0), *steps]):
        begins = start_ns + place * _STEP_NS
        spans.append(
            Span(
                trace_id,
                rng.randbytes(8).hex() if place else root_id,
                root_id if place else None,
                f"{operation} {subject}",
                start_ns=begins,
                end_ns=begins + (_STEP_NS // 2 if place else (len(steps) + 1) * _STEP_NS),
                status_code=STATUS_ERROR if failed else 0,
                attributes={"gen_ai.operation.name": operation, **attributes},
                resource=shared,
            )
        )
    return spans


def _steps(run: Run, rng: random.Random, model_calls: bool) -> Iterator[tuple[str, str, dict[str, Any], bool]]:
    replayed: dict[str, str] = {}
    for turn in [*run["turns"], []]:
        calls = {f"call_{rng.randbytes(6).hex()}": call for call in turn}
        if model_calls:
            parts = [
                {"type": "tool_call", "id": key, "name": call["name"], "arguments": call["args"]}
                for key, call in calls.items()
            ]
            reply = json.dumps([{"role": "assistant", "parts": parts or [{"type": "text", "content": "done"}]}])
            chat = {"gen_ai.request.model": run["model"], "gen_ai.output.messages": reply}
            yield "chat", run["model"], chat | replayed, False
            # Only an input that shows a request with no result proves that it never ran.
            replayed = {} if all(call.get("executed", True) for call in turn) else {"gen_ai.input.messages": reply}
        for key, call in calls.items():
            if call.get("executed", True):
                attributes = {
                    "gen_ai.tool.name": call["name"],
                    "gen_ai.tool.call.id": key,
                    "gen_ai.tool.call.arguments": json.dumps(call["args"]),
                }
                yield "execute_tool", call["name"], attributes, bool(call["error"])


def otlp_line(trace: Sequence[Span]) -> str:
    """The spans of `to_spans` as one line of OTLP JSON."""

    def pairs(attributes: Mapping[str, Any]) -> list[dict[str, Any]]:
        return [{"key": key, "value": {"stringValue": str(value)}} for key, value in attributes.items()]

    spans = [
        {
            "traceId": span.trace_id,
            "spanId": span.span_id,
            "parentSpanId": span.parent_span_id or "",
            "name": span.name,
            "startTimeUnixNano": str(span.start_ns),
            "endTimeUnixNano": str(span.end_ns),
            "status": {"code": span.status_code},
            "attributes": pairs(span.attributes),
        }
        for span in trace
    ]
    batch = {"resource": {"attributes": pairs(trace[0].resource)}, "scopeSpans": [{"spans": spans}]}
    return json.dumps({"resourceSpans": [batch]}) + "\n"


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        raise SystemExit(__doc__)
    seeded = random.Random(0)
    for number, published in enumerate(load(Path(sys.argv[1]), *sys.argv[2:])):
        sys.stdout.write(otlp_line(to_spans(published, seeded, START_NS + number * 10**10)))
