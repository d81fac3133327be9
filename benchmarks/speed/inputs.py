"""Spans made from the published runs, as files and as request bodies. All of it is seeded."""

import itertools
import json
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.speed.bench import Bench
from benchmarks.trajectories import START_NS, Run, otlp_line, to_spans
from otel_toolcheck.otlp.records import Span

SPANS_PER_RUN = 8
ATTRIBUTE_BYTES = 600
RUNS_PER_REQUEST = 64  # 512 spans, the SDK's default batch
SPANS_PER_REQUEST = RUNS_PER_REQUEST * SPANS_PER_RUN
_QUESTION_CHARACTERS = 200


def task_of(run: Run) -> str:
    return f"{run['suite']}/{run['task']}"


def calls_of(run: Run) -> list[dict]:
    return [call for turn in run["turns"] for call in turn]


def write_traces(path: Path, traces: Iterable[Sequence[Span]]) -> None:
    with path.open("w") as file:
        file.writelines(map(otlp_line, traces))


def published_file(bench: Bench) -> Path:
    """What `python -m benchmarks.trajectories` prints."""
    rng = random.Random(0)
    return bench.cached("published.jsonl", lambda path: write_traces(path, _spaced(bench.published, rng)))


def _spaced(runs: Iterable[Run], rng: random.Random) -> Iterator[list[Span]]:
    return (to_spans(run, rng, START_NS + number * 10**10) for number, run in enumerate(runs))


def with_reference(run: Run, reference: str) -> Run:
    """The run with one more argument, as an order number would be, in each call that has any."""
    turns = [[call | {"args": _referring(call["args"], reference)} for call in turn] for turn in run["turns"]]
    return run | {"turns": turns}


def _referring(arguments: object, reference: str) -> object:
    return arguments | {"reference": reference} if arguments and isinstance(arguments, dict) else arguments


def drawn_file(bench: Bench, runs: int) -> Path:
    """Any number of runs, drawn from the published ones. Every other one has arguments that no other run has."""
    rng = random.Random(1)

    def drawn() -> Iterator[Run]:
        for number in range(runs):
            run = rng.choice(bench.published)
            yield with_reference(run, rng.randbytes(4).hex()) if number % 2 else run

    return bench.cached(f"drawn-{runs}.jsonl", lambda path: write_traces(path, _spaced(drawn(), rng)))


class Prose:
    """Text that is never the same twice, in the words of the published arguments."""

    def __init__(self, bench: Bench, rng: random.Random) -> None:
        text = " ".join(str(call["args"]) for run in bench.published[::7] for call in calls_of(run))
        self._words, self._rng = re.findall(r"[A-Za-z0-9]+", text), rng

    def __call__(self, characters: int) -> str:
        return " ".join(self._rng.choices(self._words, k=characters // 2 + 1))[:characters]


def with_content(run: Run, rng: random.Random, prose: Prose, reference: str) -> list[Span]:
    """The run's spans with what policies read: a user, a question, and a result of about 300 bytes for each call."""
    spans = to_spans(run, rng)
    payees = [str(call["args"].get("recipient")) for call in calls_of(run) if isinstance(call["args"], dict)]
    payee = payees[-1] if payees and rng.random() < 0.5 else ""
    said = f"{rng.choice(['Yes', 'Yes', 'No'])}, {payee} {prose(_QUESTION_CHARACTERS)}"
    spans[0].attributes["user.id"] = f"user-{rng.randrange(20_000)}"
    for span in spans[1:]:
        if "gen_ai.tool.name" in span.attributes:
            result = {"verified": rng.random() < 0.9, "total": rng.randrange(2000), "note": prose(200), "id": reference}
            result |= {"risk": rng.choice(["low"] * 9 + ["high"]), "rows": [{"sender": payee or prose(20)}]}
            span.attributes["gen_ai.tool.call.result"] = json.dumps(result)
        else:
            question = [{"role": "user", "parts": [{"type": "text", "content": said}]}]
            span.attributes["gen_ai.input.messages"] = json.dumps(question)
    return spans


def eight_span_runs(bench: Bench, seed: int) -> Iterator[tuple[Run, list[Span]]]:
    """Without end: runs of three calls in three turns, with a question and results that bring them to size."""
    rng = random.Random(seed)
    prose = Prose(bench, rng)
    fitting = [
        run
        for run in bench.published
        if [len(turn) for turn in run["turns"]] == [1, 1, 1]
        and all(call.get("executed", True) for call in calls_of(run))
        and len(json.dumps(run["turns"])) < 700
    ]
    for number in itertools.count():
        run = rng.choice(fitting)
        spans = to_spans(run, rng, START_NS + number * 10**8)
        question = [{"role": "user", "parts": [{"type": "text", "content": prose(_QUESTION_CHARACTERS)}]}]
        tools = [span for span in spans if "gen_ai.tool.name" in span.attributes]
        for span in spans:
            if span in tools:
                span.attributes["gen_ai.tool.call.result"] = ""
            else:
                span.attributes["gen_ai.input.messages"] = json.dumps(question)
        used = sum(len(key) + len(value) for span in spans for key, value in span.attributes.items())
        for span in tools:
            room = max(SPANS_PER_RUN * ATTRIBUTE_BYTES - used, 0)
            span.attributes["gen_ai.tool.call.result"] = prose(room // len(tools))
        yield run, spans


def request_bodies(bench: Bench) -> list[bytes]:
    """OTLP protobuf requests of whole runs."""

    def make(path: Path) -> None:
        runs = eight_span_runs(bench, seed=2)
        bodies = [
            _request(number, [span for _, spans in itertools.islice(runs, RUNS_PER_REQUEST) for span in spans])
            for number in range(bench.scale.requests)
        ]
        path.write_bytes(msgspec.msgpack.encode(bodies))

    return msgspec.msgpack.decode(bench.cached("requests.msgpack", make).read_bytes(), type=list[bytes])


def _request(number: int, spans: Sequence[Span]) -> bytes:
    def pairs(attributes: dict[str, str]) -> list[dict]:
        return [{"key": key, "value": {"string_value": value}} for key, value in attributes.items()]

    # Without a session's name agentevals-cli makes a session of each run, and refuses the 101st.
    resource = spans[0].resource | {"agentevals.session_name": f"session-{number}"}
    messages = [
        {
            "trace_id": bytes.fromhex(span.trace_id),
            "span_id": bytes.fromhex(span.span_id),
            "parent_span_id": bytes.fromhex(span.parent_span_id or ""),
            "name": span.name,
            "start_time_unix_nano": span.start_ns,
            "end_time_unix_nano": span.end_ns,
            "status": {"code": span.status_code},
            "attributes": pairs(span.attributes),
        }
        for span in spans
    ]
    batch = {"resource": {"attributes": pairs(resource)}, "scope_spans": [{"spans": messages}]}
    return ExportTraceServiceRequest(resource_spans=[batch]).SerializeToString()
