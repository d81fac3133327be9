"""Judging a batch of traces in a private store. As a child process, it reads batches and writes their outcomes."""

import contextlib
import os
import pickle
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.checking.judging import judge
from otel_toolcheck.checking.results import Finding, Result, results
from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.live.messages import BatchResult, TraceToJudge, Verdict, receive, send
from otel_toolcheck.rules.language import ContractSet
from otel_toolcheck.sql import query
from otel_toolcheck.store import landing, model, settings
from otel_toolcheck.store.access import in_memory
from otel_toolcheck.store.rows import dicts

# A fresh store gives back whatever emptying the old one did not.
_BATCHES_OF_A_STORE = 200
_ONE_RUN_ONLY = "a span processor sees one run of a conversation at a time; use `toolcheck check` or `toolcheck watch`"


class Judge:
    def __init__(self, contracts: ContractSet, store_settings: Mapping[str, str]) -> None:
        self._settings = store_settings
        self._connection: Connection | None = None
        self._batches = 0
        self._by_run, self._by_conversation = (
            contracts.model_copy(update={"contracts": [each for each in contracts.contracts if each.scope == scope]})
            for scope in ("run", "conversation")
        )

    def judge_batch(self, traces: list[TraceToJudge]) -> BatchResult:
        if self._connection is None:
            self._connection = in_memory()
            for key, value in self._settings.items():
                settings.put(self._connection, key, value)
        try:
            judged = self._judge_in(self._connection, traces)
            model.clear(self._connection)
        except BaseException:
            self.close()
            raise
        self._batches += 1
        if self._batches % _BATCHES_OF_A_STORE == 0:
            self.close()
        return judged

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _judge_in(self, connection: Connection, traces: list[TraceToJudge]) -> BatchResult:
        landing.add(connection, [span for trace in traces for span in trace.spans])
        agent_spans = ",".join(span_id for trace in traces for span_id in trace.agent_spans)
        runs = {row["run_id"]: row for row in dicts(connection, query("live/runs"), {"agent_spans": agent_spans})}
        may_go_on = {trace.trace_id for trace in traces if not trace.final}
        unfinished = may_go_on & {run["trace_id"] for run in runs.values() if not run["complete"]}
        for reason in {trace.incomplete_reason for trace in traces if trace.incomplete_reason}:
            connection.execute(
                """UPDATE runs SET complete = false, incomplete_code = 'live_partial', incomplete_reason = $reason
                WHERE trace_id IN $traces""",
                {"reason": reason, "traces": [trace.trace_id for trace in traces if trace.incomplete_reason == reason]},
            )
        runs = {run_id: run for run_id, run in runs.items() if run["trace_id"] not in unfinished}
        continued = {trace.trace_id for trace in traces if trace.continued}
        verdicts = [
            _verdict(result, runs[result.run_id], continued) for result in self._results(connection, list(runs))
        ]
        return BatchResult(verdicts, unfinished)

    def _results(self, connection: Connection, run_ids: list[str]) -> Iterator[Result]:
        yield from _results(connection, self._by_run, run_ids, health=True)
        if self._by_conversation.contracts:
            # Which runs share a batch is chance, so each is judged alone, as a part of a conversation with gaps.
            connection.execute(
                """UPDATE runs SET conversation_id = NULL, complete = false,
                    incomplete_code = coalesce(incomplete_code, 'live_partial'),
                    incomplete_reason = coalesce(incomplete_reason, $reason) WHERE conversation_id IS NOT NULL""",
                {"reason": _ONE_RUN_ONLY},
            )
            yield from _results(connection, self._by_conversation, run_ids, health=False)


def _results(connection: Connection, contracts: ContractSet, run_ids: list[str], *, health: bool) -> list[Result]:
    """A user's query can fail on some data. Then its contract is unknown, and the others are still judged."""
    try:
        judge(connection, contracts, run_ids=run_ids, health=health, sees="run")
        return list(results(connection, passes=True))
    except ToolcheckError as error:
        if not any(contract.sql for contract in contracts.contracts):
            raise
        if len(contracts.contracts) == 1 and not health:
            [contract] = contracts.contracts
            finding = Finding("sql", "unknown", contract.severity, str(error), "the contract's query failed")
            applied = connection.execute("SELECT run_id, trace_id, intent FROM check_results").fetchall()
            return [Result(run, trace, contract.name, "unknown", [finding], intent) for run, trace, intent in applied]
    plain = contracts.model_copy(update={"contracts": [each for each in contracts.contracts if not each.sql]})
    found = _results(connection, plain, run_ids, health=health)
    for contract in contracts.contracts:
        if contract.sql:
            found += _results(connection, contracts.model_copy(update={"contracts": [contract]}), run_ids, health=False)
    return found


def _verdict(result: Result, run: dict[str, Any], continued: set[str]) -> Verdict:
    failures = {finding.severity for finding in result.findings if finding.verdict == "fail"}
    return Verdict(
        run_id=f"{result.trace_id}-{run['span_id']}" if result.trace_id in continued else result.run_id,
        contract=result.contract,
        verdict=result.verdict,
        severity="error" if "error" in failures else "warning" if failures else None,
        findings=result.findings,
        **{key: run[key] for key in ("trace_id", "span_id", "service", "agent", "intent")},
    )


def child_main() -> None:
    """Ends when its input does, and with 0: gunicorn's master takes some statuses of any child as a reason to stop."""
    with contextlib.suppress(EOFError, OSError), open(os.dup(1), "wb", buffering=0) as answers:
        os.dup2(2, 1)  # whatever a library prints must not be taken for an answer
        own = Judge(*pickle.loads(receive(sys.stdin.buffer)))
        while True:
            try:
                judged = own.judge_batch(msgspec.json.decode(receive(sys.stdin.buffer), type=list[TraceToJudge]))
            except EOFError:
                return
            except Exception as error:
                judged = BatchResult(fault=ascii(error))
            send(answers, msgspec.json.encode(judged))
