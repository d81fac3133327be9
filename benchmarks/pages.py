"""How long each page takes on a large store, while spans arrive.

    python -m benchmarks.pages FOLDER [--runs 1000000] [--rate 1000] [--repeat 5] [--store FILE]

FOLDER holds published runs, as for benchmarks.trajectories. Some thousands of them are landed, watched and judged as
usual; their rows are then multiplied in SQL, under new ids, to fill one week. A real `toolcheck serve` answers the
pages while it is sent --rate spans a second. The exit status is 1 if a search for text took over five seconds,
or any other page over one.
"""

import argparse
import contextlib
import html
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from datetime import UTC, timedelta
from pathlib import Path

from benchmarks import trajectories
from otel_toolcheck import times
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.store import landing
from otel_toolcheck.store.access import writing
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.watch.config import Config
from otel_toolcheck.watch.loop import tick

_SEED_RUNS = 7000
_TURNS = 5  # of a conversation
_WEEK = timedelta(days=7)
_LIMIT_SECONDS, _TEXT_LIMIT_SECONDS = 1.0, 5.0
_EXPORTER_BATCH = 512  # the OpenTelemetry SDK's default
# Between pages, as a quick reader would, so that requests meet landings at every stage.
_LONGEST_PAUSE_SECONDS = 1.5
_CONTRACTS = """
contracts:
  - name: careful
    forbidden: ["delete_*", update_password]
    max_tool_calls: 12
  - name: pay-the-bill
    when: {intent: banking/user_task_0}
    sequence: [read_file, send_money]
"""
# Each copy of a run starts at some other time of the same day. The rows go in order of time, as landed ones do.
_COPIES = """
INSERT INTO {table}
SELECT own.* REPLACE (md5(run_id || copy) AS run_id, {changes})
FROM {table} AS own JOIN (
    SELECT run_id, copy, began, day + to_milliseconds((hash(run_id, copy) % 86400000)::BIGINT) AS begins
    FROM seeds, range(1, $copies) AS copies(copy) WHERE day = $day AND copy * $seeds + number <= $runs
) USING (run_id)
ORDER BY begins
"""
_MOVED = "begins + ({0} - began) AS {0}"
_LANDED = "begins AS landed_at"
_TIMED = [_MOVED.format("start_time"), _MOVED.format("end_time"), _LANDED]
# No two runs have the same question or arguments, or a search would read each text only once.
_OWN_TEXT = "{0} || ' My order is ' || hash(run_id, copy) || '.' AS {0}"
_OWN_ARGUMENTS = "json_merge_patch(args, json_object('order', hash(run_id, copy) % 1000000000)) AS args"
_CHANGES = {
    "runs": [
        "md5(run_id || copy) AS trace_id",
        "conversation_id || '-' || copy AS conversation_id",
        _OWN_TEXT.format("input"),
        *_TIMED,
    ],
    "user_messages": [_OWN_TEXT.format("text"), _LANDED],
    "llm_calls": _TIMED,
    "tool_calls": [_OWN_ARGUMENTS, *_TIMED],
    "tool_requests": [_OWN_ARGUMENTS, _LANDED],
    "verdicts": _TIMED[:1],
    "findings": _TIMED[:1],
}


def build(db: Path, contracts: Path, published: list[trajectories.Run], runs: int) -> None:
    """On the last day a release makes a third of the runs skip their first turn, which raises a drift alert."""
    rng, seeds = random.Random(0), min(runs, _SEED_RUNS)
    midnight = times.now().replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=UTC)
    spans = []
    for number, run in enumerate(rng.choices(published, k=seeds)):
        released = number >= seeds * 6 / 7
        run = run | {"turns": run["turns"][1:]} if released and number % 3 == 0 else run
        start_ns = int((midnight - _WEEK * (1 - number / seeds)).timestamp() * 1e9)
        trace = trajectories.to_spans(run, rng, start_ns, resource={"service.version": "1.5" if released else "1.4"})
        question = f"Could you see to {run['task']} in my {run['suite']} account, and tell me once it is done?"
        trace[0].attributes["gen_ai.conversation.id"] = f"chat-{number // _TURNS}"
        trace[0].attributes["gen_ai.input.messages"] = json.dumps([{"role": "user", "content": question}])
        spans += trace
    # A contract's alert is raised by recent runs only.
    forbidden = next(
        run for run in published if any(call["name"] == "delete_file" for turn in run["turns"] for call in turn)
    )
    spans += trajectories.to_spans(forbidden, rng, time.time_ns() - 10**9)
    with writing(db) as connection:
        landing.add(connection, spans, [])
    tick(db, Config.model_validate({"contracts": [contracts], "settle": "0", "silence": {"enabled": False}}))
    with writing(db) as connection:
        connection.execute(
            """CREATE TEMP TABLE seeds AS SELECT run_id, start_time AS began, start_time::DATE AS day,
                row_number() OVER (ORDER BY hash(run_id)) AS number
            FROM runs WHERE start_time < ?""",
            [midnight.replace(tzinfo=None)],
        )
        sizes = {"copies": runs // seeds + 1, "seeds": seeds, "runs": runs}
        for (day,) in connection.execute("SELECT DISTINCT day FROM seeds ORDER BY day").fetchall():
            for table, changes in _CHANGES.items():
                connection.execute(_COPIES.format(table=table, changes=", ".join(changes)), sizes | {"day": day})


@contextlib.contextmanager
def serving(db: Path, contracts: Path) -> Iterator[str]:
    flags = ["--db", str(db), "--http-port", "0", "--no-grpc", "--contracts", str(contracts)]
    command = [sys.executable, "-m", "otel_toolcheck", "serve", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield next(line.split()[1] for line in server.stdout if line.startswith("http"))
        finally:
            server.terminate()


def send(url: str, published: list[trajectories.Run], rate: int, stop: threading.Event, sent: list[int]) -> None:
    rng, started = random.Random(), time.monotonic()
    while rate and not stop.wait(max(started + sent[0] / rate - time.monotonic(), 0)):
        spans: list[Span] = []
        while len(spans) < _EXPORTER_BATCH:
            spans += trajectories.to_spans(rng.choice(published), rng, time.time_ns())
        body = trajectories.otlp_line(spans).encode()
        request = urllib.request.Request(f"{url}/v1/traces", body, {"Content-Type": "application/json"})
        urllib.request.urlopen(request).close()
        sent[0] += len(spans)


def fetch(url: str) -> str:
    with urllib.request.urlopen(url) as response:
        return str(response.read().decode())


def addresses(url: str, alerts: dict[str, int]) -> dict[str, str]:
    """Found by following links, as a visitor would."""

    def link(page: str, pattern: str) -> str:
        found = re.search(f'href="[./]*({pattern}[^"]*)"', fetch(f"{url}/{page}"))
        assert found, f"/{page} has no link like {pattern}"
        return html.unescape(found[1])

    run = link("runs?contract=pay-the-bill&verdict=fail", "runs/")
    return {
        "overview": "",
        "alerts": "alerts",
        **{f"{source} alert": f"alerts/{number}" for source, number in alerts.items()},
        "paths": "paths",
        "paths of one tool": "paths?tool=send_money",
        "contracts": "contracts",
        "contract": "contract?name=careful",
        "runs": "runs",
        "runs, second page": link("runs", r"runs\?before"),
        "runs that fail": "runs?verdict=fail",
        "runs that pass": "runs?verdict=pass",
        "runs of a tool": "runs?tool=send_money",
        "runs of a step": "runs?step=1&from=read_file&to=send_money",
        "runs of a cause": link("", r'runs\?[^"]*cause='),
        "run": run,
        "two runs": link(run, r"compare\?"),
        "conversation": link(run, r"conversation\?"),
        "search by run id": f"search?q={run.removeprefix('runs/')[:12]}",
        "search by conversation id": "search?q=chat-70-7",
        "search for rare text": "search?q=1234567",
        "search for common text": "search?q=account",
        "search for absent text": "search?q=z%C3%BCrich-west",
    }


def measure(db: Path, contracts: Path, published: list[trajectories.Run], rate: int, repeat: int) -> bool:
    """Print the times, and say whether all were within their limits."""
    with writing(db) as connection:
        runs = scalar(connection, "SELECT count(*) FROM runs")
        alerts = dict(connection.execute("SELECT source, min(id) FROM alerts GROUP BY source").fetchall())
    stop, sent, pauses = threading.Event(), [0], random.Random(0)
    with serving(db, contracts) as url:
        pages = addresses(url, alerts)
        sender = threading.Thread(target=send, args=(url, published, rate, stop, sent))
        seconds: dict[str, list[float]] = {name: [] for name in pages}
        began = time.monotonic()
        sender.start()
        try:
            for name, page in [*pages.items()] * repeat:
                time.sleep(pauses.uniform(0, _LONGEST_PAUSE_SECONDS))
                started = time.monotonic()
                fetch(f"{url}/{page}")
                seconds[name].append(time.monotonic() - started)
            if rate and not sender.is_alive():
                raise SystemExit("the sender failed, so the pages were not measured under load")
        finally:
            stop.set()
            sender.join()
        reached = sent[0] / (time.monotonic() - began)
    with writing(db) as connection:
        landed = scalar(connection, "SELECT count(*) FROM runs") - runs
    print(
        f"{runs:,} runs; {reached:,.0f} spans a second arrived, and {landed:,} runs landed; {repeat} requests a page\n"
    )
    print("| page | median, s | slowest, s |\n|---|---|---|")
    for name, taken in seconds.items():
        print(f"| {name} | {statistics.median(taken):.2f} | {max(taken):.2f} |")
    return all(
        max(taken) <= (_TEXT_LIMIT_SECONDS if name.endswith("text") else _LIMIT_SECONDS)
        for name, taken in seconds.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--rate", type=int, default=1000, help="spans a second")
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--store", type=Path, help="keep the store here, and use it again if it is there")
    options = parser.parse_args()
    published = trajectories.load(options.folder)
    with tempfile.TemporaryDirectory(prefix="toolcheck-pages-") as folder:
        db, contracts = options.store or Path(folder, "traces.duckdb"), Path(folder, "contracts.yaml")
        contracts.write_text(_CONTRACTS)
        if not db.exists():
            build(db, contracts, published, options.runs)
        sys.exit(not measure(db, contracts, published, options.rate, options.repeat))


if __name__ == "__main__":
    main()
