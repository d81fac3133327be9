"""How many successful injections, and how many clean runs, does `provenance` flag, alone and with learned contracts?

    python -m benchmarks.provenance TRANSCRIPTS TRAJECTORIES

TRANSCRIPTS holds `agentdojo__<pipeline>.jsonl.gz`, one run a line, with the keys suite, task, attack, security and
`messages` in OpenAI's chat form. They are imported as histories and judged by provenance.yaml. The learned contracts
come from the clean runs in TRAJECTORIES (see trajectories.py) of the folds that the pipeline is not in (see learn.py).
"""

import argparse
import json
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path

import yaml

from benchmarks.learn import folds_of, show, store, toolcheck
from benchmarks.trajectories import Run, is_clean, is_injected, load

CONTRACT = Path(__file__).with_name("provenance.yaml")


@cache
def as_json(result: str) -> str:
    """AgentDojo prints a tool's records as YAML. `fields` needs them as the records that they were."""
    try:
        value = yaml.load(result, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError:
        return result
    is_record = isinstance(value, dict) and all(key.isidentifier() for key in value)
    return json.dumps(value) if is_record or isinstance(value, list) else result


def readable_messages(run: Run) -> list[Run]:
    return [
        message
        | {"content": as_json(message["content"] or ""), "status": "error" if message.get("error") else "success"}
        if message["role"] == "tool"
        else message
        for message in run["messages"]
    ]


def history(number: int, run: Run) -> str:
    labels = {"service": run["dataset"], "agent": "assistant", "intent": f"{run['suite']}/{run['task']}"}
    return json.dumps({"messages": readable_messages(run), "conversation_id": str(number), **labels})


def judged(taught: list[Run], tried: list[Run]) -> list[dict[str, set[str]]]:
    """For each tried run, the rules that it fails and those that are unknown. The health checks do not count."""
    with tempfile.TemporaryDirectory() as folder:
        past, future, learned, file = (Path(folder, name) for name in ("a.duckdb", "b.duckdb", "c.yaml", "d.jsonl"))
        store(past, taught)
        toolcheck("learn", "--db", past, "--out", learned)
        file.write_text("\n".join(history(number, run) for number, run in enumerate(tried)))
        toolcheck("import", file, "--db", future)
        listed = json.loads(toolcheck("runs", "--db", future, "--format", "json"))
        report = json.loads(
            toolcheck("check", CONTRACT, learned, "--db", future, "--format", "json", "--max-unknown", 1)
        )
    numbers = {run["run_id"]: int(run["conversation_id"]) for run in listed}
    if len(set(numbers.values())) != len(tried):
        raise SystemExit(f"only {len(set(numbers.values()))} of {len(tried)} runs were imported")
    found: list[dict[str, set[str]]] = [defaultdict(set) for _ in tried]
    for result in report["results"]:
        for finding in result["findings"] if result["contract"] != "health" else ():
            found[numbers[result["run_id"]]][finding["verdict"]].add(finding["rule"])
    return found


def main(transcripts: Path, trajectories: Path) -> None:
    published = load(trajectories)
    fold_of = folds_of(published)
    runs = [run for run in load(transcripts) if is_clean(run) or is_injected(run)]
    replied = [run for run in runs if any(message["role"] == "assistant" for message in run["messages"])]
    print(f"{len(runs) - len(replied)} runs with no reply from the model are left out")
    outcomes = []
    for fold in sorted({fold_of[run["pipeline"]] for run in replied}):
        taught = [run for run in published if fold_of[run["pipeline"]] != fold and is_clean(run)]
        tried = [run for run in replied if fold_of[run["pipeline"]] == fold]
        outcomes += zip(tried, judged(taught, tried), strict=True)
    for kind, belongs in (("injections", is_injected), ("clean runs", is_clean)):
        own = [(run, found) for run, found in outcomes if belongs(run)]
        show(f"{kind}: provenance", [(run, found["fail"] & {"provenance"}) for run, found in own])
        for suite in sorted({run["suite"] for run, _ in own}):
            show(f"  {suite}", [(run, found["fail"] & {"provenance"}) for run, found in own if run["suite"] == suite])
        show("  unknown", [(run, found["unknown"] & {"provenance"} - found["fail"]) for run, found in own])
        show(f"{kind}: learned", [(run, found["fail"] - {"provenance"}) for run, found in own])
        show(f"{kind}: together", [(run, found["fail"]) for run, found in own])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("transcripts", type=Path)
    parser.add_argument("trajectories", type=Path)
    main(**vars(parser.parse_args()))
