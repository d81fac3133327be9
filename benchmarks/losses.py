"""When other emitters' spans are lost, how often does a pass become a failure, or a failure a pass?

    python -m benchmarks.losses [FOLDER] [--seed N]

Each recorded run with two or more calls is judged whole, without each one of its spans, and three times without a
random quarter of them. A copy is reversed if any verdict on it is the opposite of the whole run's; unknown is not.
"""

import argparse
import gzip
import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from otel_toolcheck.checking.judging import judge
from otel_toolcheck.checking.loading import load_contracts
from otel_toolcheck.checking.results import results
from otel_toolcheck.otlp.decode import decode_traces
from otel_toolcheck.otlp.records import Span
from otel_toolcheck.store.access import in_memory

RECORDINGS = Path(__file__).parent.parent / "tests" / "data" / "emitters"
_MOST_SPANS = 30


class Recorded(NamedTuple):
    spans: list[Span]
    tools: list[str]
    has_content: bool


def recorded_runs(folder: Path) -> Iterator[Recorded]:
    """Leaves out the 30-turn runs, and emitters whose content is in log records."""
    for file in sorted(folder.glob("*.jsonl.gz")):
        emitter = file.name.removesuffix(".jsonl.gz")
        if "long" in emitter or (folder / "logs" / f"{emitter}.logs.jsonl.gz").exists():
            continue
        traces = defaultdict(list)
        for line in gzip.decompress(file.read_bytes()).splitlines():
            for span in decode_traces(line, "json").spans:
                traces[span.trace_id].append(span)
        for run in json.loads((folder / f"{emitter}.expected.json").read_text())["runs"]:
            spans = traces[run["trace_id"]]
            if "orphan" not in run["scenario"] and len(run["truth"]) > 1 and len(spans) <= _MOST_SPANS:
                yield Recorded(spans, [call["name"] for call in run["truth"]], bool(run["requested"]))


def copies(spans: list[Span], rng: random.Random) -> list[list[Span]]:
    """The whole run, and then the copies that lack spans."""
    lossy = [spans[:place] + spans[place + 1 :] for place in range(len(spans))]
    lossy += [[span for span in spans if rng.random() >= 0.25] for _ in range(3)]
    return [spans, *(copy for copy in lossy if 0 < len(copy) < len(spans))]


def rules(tools: list[str], tokens: int | None) -> dict[str, dict[str, Any]]:
    """Each is only just kept, or only just broken, by the whole run."""
    return {
        "sequence": {"sequence": tools},
        "shorter": {"sequence": tools[:-1]},
        "required": {"required": tools},
        "forbidden": {"forbidden": tools[-1:]},
        "most": {"max_tool_calls": len(tools) - 1},
        "after": {"order": [{"tool": tools[-1], "after": tools[0]}]},
        **({"budget": {"max_tokens": tokens - 1}} if tokens else {}),
    }


def measure(folder: Path = RECORDINGS, seed: int = 0) -> dict[str, tuple[int, int]]:
    """For each row of the result: how many, and of how many."""
    rng, runs = random.Random(seed), list(recorded_runs(folder))
    spans: list[Span] = []
    trace_ids: list[list[str]] = []
    for number, run in enumerate(runs, 1):
        trace_ids.append([])
        for place, copy in enumerate(copies(run.spans, rng)):
            trace_ids[-1].append(trace_id := f"{number:016x}{place:016x}")
            spans += [replace(span, trace_id=trace_id, resource={"service.name": f"run{number}"}) for span in copy]
    verdicts: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    with in_memory(spans) as connection:
        tokens = dict(connection.execute("SELECT trace_id, input_tokens + output_tokens FROM runs").fetchall())
        contracts = [
            {"name": f"{kind} {number}", "when": {"service": f"run{number}"}, **rule}
            for number, (run, ids) in enumerate(zip(runs, trace_ids, strict=True), 1)
            for kind, rule in rules(run.tools, tokens.get(ids[0])).items()
        ]
        judge(connection, load_contracts({"contracts": contracts}), health=False)
        for result in results(connection, passes=True):
            verdicts[result.trace_id][result.contract.split()[0]].add(result.verdict)
    found, tried = Counter[str](), Counter[str]()
    for run, (whole, *lossy) in zip(runs, trace_ids, strict=True):
        outcomes = [("whole runs decided", verdicts[whole]["sequence"] in ({"pass"}, {"fail"}))]
        for copy in lossy:
            kinds = {kind for kind, now in verdicts[copy].items() if now | verdicts[whole][kind] >= {"pass", "fail"}}
            outcomes.append((f"reversed, content {'on' if run.has_content else 'off'}", bool(kinds - {"budget"})))
            outcomes.append(("reversed, token budget", "budget" in kinds))
        tried.update(row for row, _ in outcomes)
        found.update(row for row, holds in outcomes if holds)
    return {row: (found[row], tried[row]) for row in sorted(tried)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=RECORDINGS)
    parser.add_argument("--seed", type=int, default=0)
    for name, (count, total) in measure(**vars(parser.parse_args())).items():
        print(f"{name}: {count:,} of {total:,} ({count / total:.2%})")
