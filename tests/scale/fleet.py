"""A fleet's files, and one store that holds the same spans."""

import json
from dataclasses import dataclass
from pathlib import Path
from random import Random

import duckdb
import yaml

from benchmarks.trajectories import otlp_line
from otel_toolcheck.sources.files import read_batches
from otel_toolcheck.store import landing
from otel_toolcheck.store.access import writing
from otel_toolcheck.store.export import export
from tests.drift.traffic import BOOKING, SKIPPED, mixed, run, spread, steady
from tests.traces import START_NS, Trace, agent_run

DATA = Path(__file__).parent.parent / "data"
MINUTE = 60 * 10**9
CHATS = 12
SECRET = "made-up-secret"
OWN_CONTRACTS = [
    {"name": "booking", "when": {"service": "shop"}, "sequence": list(BOOKING)},
    {"name": "chat", "when": {"service": "chat"}, "scope": "conversation", "sequence": ["quote", "book"]},
    {"name": "weather", "when": {"service": "logged"}, "required": ["no_such_tool"]},
]


@dataclass
class Fleet:
    db: Path
    contracts: Path
    folder: Path

    @property
    def spans(self):
        return [word for name in ("a", "b", "collector") for word in ("--spans", self.folder / name)]


def chats():
    """Each passes only if it is seen whole. One trace holds the second runs of half of them, and a run of none."""
    spans, batch = [], Trace("chat", START_NS + 20 * MINUTE)
    job = batch.span("nightly job")
    for number in range(CHATS):
        conversation = f"chat-{number}"
        spans += agent_run("quote", service="chat", conversation=conversation, start_ns=START_NS + number * MINUTE)
        if number % 2:
            spans += agent_run("book", service="chat", conversation=conversation, start_ns=START_NS + 15 * MINUTE)
        else:
            batch.loop(batch.agent(parent=job, attributes={"gen_ai.conversation.id": conversation}), "book")
    return spans + batch.loop(batch.agent(parent=job), "quote", "book")


def recorded(*names):
    batches = [batch for name in names for batch in read_batches(DATA / name)]
    return [span for batch in batches for span in batch.spans], [log for batch in batches for log in batch.logs]


def build(folder):
    """Spans go to the files one by one at random, so nearly every trace is split; some go to two."""
    logged, logs = recorded(
        "emitters/official-openai-v2-logs.jsonl.gz", "emitters/logs/official-openai-v2-logs.logs.jsonl.gz"
    )
    for span in logged:
        span.resource = {"service.name": "logged"}
    exported = logged + recorded("cases/full/traces.jsonl")[0]
    made = (
        steady(0, 2, 200, version="1.4")
        + mixed(2, 1, 120, 3, SKIPPED, version="1.5")
        + spread(0, 3, 60, lambda at, n: run(at, BOOKING, service="talk", conversation=f"talk-{n // 5}"))
        + chats()
    )
    random, parts = Random(7), {"a": [], "b": [], "collector": []}
    for spans, names in ((exported, ["a", "b"]), (made, list(parts))):
        for span in spans:
            for name in set(random.choices(names, k=random.choice([1, 1, 2]))):
                parts[name].append(span)
    for name, spans in (("all", exported + made), ("a", parts["a"]), ("b", parts["b"])):
        with writing(folder / f"{name}.duckdb") as connection:
            landing.add(connection, spans, logs)  # the balancer gives every receiver all log events
    for name in "ab":
        export(folder / f"{name}.duckdb", folder / name)
    (folder / "collector").mkdir()
    (folder / "collector/traces.jsonl").write_text("".join(otlp_line([span]) for span in parts["collector"]))
    document = yaml.safe_load((DATA / "cases/full/contracts.yaml").read_text())
    document["contracts"] += OWN_CONTRACTS
    (folder / "contracts.yaml").write_text(json.dumps(document))
    return Fleet(folder / "all.duckdb", folder / "contracts.yaml", folder)


def answer(done):
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def findings_in(folder):
    assert (folder / "_SUCCESS").exists()
    return duckdb.connect().execute("FROM read_parquet(?) ORDER BY ALL", [f"{folder}/*.parquet"]).fetchall()
