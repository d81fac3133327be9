"""Stored runs written as one entry of a contract's `examples`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.learn.yaml_text import Line, block
from otel_toolcheck.names import MASKED
from otel_toolcheck.store.runs import Row, run_details, run_json

_UNKNOWN_MESSAGE = {"user": MASKED}


def example_text(connection: Connection, run_id: str, *, conversation: bool) -> str:
    """The run as YAML, under `fails`. With `conversation`, the other runs of its conversation too."""
    members = connection.execute(
        """SELECT runs.run_id FROM runs, (FROM runs WHERE run_id = $run_id) AS own
        WHERE runs.run_id = $run_id
            OR ($whole AND runs.conversation_id = own.conversation_id AND runs.service IS NOT DISTINCT FROM own.service)
        ORDER BY runs.start_time, runs.run_id""",
        {"run_id": run_id, "whole": conversation},
    ).fetchall()
    runs = {member: _run(connection, member) for (member,) in members}
    own = runs[run_id]
    if own["requested"] is None and own["executed"] is None:
        raise ToolcheckError("this run records neither requests nor calls, so it makes no example")
    steps: list[Any] = []
    for place, run in enumerate(runs.values()):
        said = connection.execute(
            "SELECT turn, text FROM user_messages WHERE run_id = ? AND (? OR NOT replayed) ORDER BY position",
            [run["run_id"], place == 0],
        ).fetchall()
        for step in _steps(run, said, own["agent"]):
            if step != _UNKNOWN_MESSAGE or steps[-1:] != [step]:
                steps.append(step)
    lines = [Line("fails", [], inner=[Line(None, step) for step in steps])]
    lines += [Line(key, own[key]) for key in ("agent", "intent", "model", "attributes") if own[key]]
    return "- " + "\n".join(block(lines, "  ")).lstrip() + "\n"


def _run(connection: Connection, run_id: str) -> Row:
    details = run_details(connection, run_id)
    for call in details.calls:
        call["has_result"] = call["result"] is not None  # once decoded, a result of null would look the same
    return run_json(details)


def _steps(run: Row, said: list[tuple[int, str | None]], agent: str | None) -> Iterator[Any]:
    """Turn by turn: what the user said, what the model asked for, and then the calls that code made."""
    messages, asked, unasked = defaultdict(list), defaultdict(list), defaultdict(list)
    for turn, text in said:
        messages[turn].append({"user": text} if text else _UNKNOWN_MESSAGE)
    answering = {call["request_step"]: call for call in run["calls"]}
    for request in run["requests"]:
        if call := answering.get(request["step"]):
            asked[request["turn"]].append(_call(call, agent))
        elif request["outcome"] != "paused":
            asked[request["turn"]].append({"tool": request["name"], **_arguments(request), "ran": False})
    for call in run["calls"]:
        if call["request_step"] is None:
            unasked[call["turn"]].append(_call(call, agent))
    for turn in sorted({*messages, *asked, *unasked}):
        yield from messages[turn]
        yield from [{"parallel": asked[turn]}] if len(asked[turn]) > 1 else asked[turn]
        yield from unasked[turn]


def _arguments(use: Row) -> Row:
    return {} if use["args"] == {} else {"args": MASKED if use["args"] is None else use["args"]}


def _call(call: Row, agent: str | None) -> Any:
    step = {"tool": call["name"], **_arguments(call)}
    if call["has_result"]:
        step["result"] = call["result"]
    if call["error"]:
        step["failed"] = True
    if call["agent"] not in (None, agent):
        step["agent"] = call["agent"]
    return step if len(step) > 1 else call["name"]
