"""One attempt's spans judged by the contract files, the health checks and the scenario's own constraints."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.checking.judging import judge
from otel_toolcheck.checking.results import results
from otel_toolcheck.checking.waiving import WaiverUse, waiver_uses
from otel_toolcheck.diffs.steps import Run, read_runs
from otel_toolcheck.rules.language import HEALTH, Contract, ContractSet
from otel_toolcheck.testing.evaluation.agent import Reply
from otel_toolcheck.testing.evaluation.results import Finding, Verdict, worst
from otel_toolcheck.testing.evaluation.scenarios import Scenario, rules_of
from otel_toolcheck.testing.scratch import ScratchStore

_NO_RUN = (
    "no run was recorded: the command must be Python with otel_toolcheck installed, and call an OpenAI or Anthropic "
    "client, an agent framework or a @toolcheck.tool, with OTEL_SDK_DISABLED not set"
)


@dataclass
class CheckResult:
    findings: list[Finding] = field(default_factory=list)
    # The verdict of each rule of each contract that applied, by the contract's place among them and the rule.
    rules: dict[tuple[str, str], Verdict] = field(default_factory=dict)
    runs: list[list[Run]] = field(default_factory=list)  # of each turn
    applied: set[str] = field(default_factory=set)  # the contracts of the files that did
    waivers: list[list[WaiverUse]] = field(default_factory=list)  # of each check

    def note(self, key: tuple[str, str], verdict: str) -> None:
        self.rules[key] = worst([self.rules.get(key, "pass"), verdict])

    def unknown(self, contract: str, message: str, turn: int | None = None) -> None:
        self.findings.append(Finding(contract, "run", "unknown", "error", message, turn))
        self.note((contract, "run"), "unknown")


def check_attempt(store: ScratchStore, scenario: Scenario, replies: Sequence[Reply], files: ContractSet) -> CheckResult:
    connection = store.holding(
        [span for reply in replies for span in reply.spans], [log for reply in replies for log in reply.logs]
    )
    runs = read_runs(connection)
    traces = [{span.trace_id for span in reply.spans} for reply in replies]
    checked = CheckResult(runs=[[run for run in runs if run.run_id.partition("-")[0] in own] for own in traces])
    if not runs:
        checked.unknown("command", _NO_RUN)
        return checked
    turns = {run.run_id: number for number, own in enumerate(checked.runs, 1) for run in own if scenario.has_history}
    # The store is ours alone, so its runs can be told what only we know: they are one conversation, with these answers.
    connection.execute("UPDATE runs SET conversation_id = 'scenario'")
    for reply, own in zip(replies, checked.runs, strict=True):
        if own and reply.answer is not None:
            connection.execute("UPDATE runs SET output = ? WHERE run_id = ?", [reply.answer, own[-1].run_id])
    checked.applied = _judge(connection, files, checked, turns, health=True)
    judged = bool(checked.applied)
    # A scenario may bring a history of its own, and its command may be several services.
    connection.execute("UPDATE runs SET earlier_turns = NULL, service = NULL")
    if scenario.constraints:
        judged |= bool(_judge(connection, _alone(scenario.constraints, files), checked, {}))
    for number, (turn, own) in enumerate(zip(scenario.turns, checked.runs, strict=False), 1):
        if turn.constraints and not own:
            checked.unknown(turn.constraints.name, "this turn made no run", number)
        elif turn.constraints:
            ids = [run.run_id for run in own]
            connection.execute("UPDATE runs SET conversation_id = ? WHERE list_contains(?, run_id)", [str(number), ids])
            judged |= bool(_judge(connection, _alone(turn.constraints, files), checked, turns, ids))
    if files.contracts and not checked.rules and checked.applied <= {HEALTH}:
        checked.unknown("scenario", "no contract applies to its runs, and it has no constraints of its own")
    elif not judged:
        checked.unknown("scenario", "it has no constraints, and too little was recorded for the health checks")
    return checked


def _alone(contract: Contract, files: ContractSet) -> ContractSet:
    return ContractSet(contracts=[contract], prices=files.prices, waivers=files.waivers)


def _judge(
    connection: Connection,
    contracts: ContractSet,
    checked: CheckResult,
    turns: dict[str, int],
    run_ids: list[str] | None = None,
    *,
    health: bool = False,
) -> set[str]:
    """Returns the names of the contracts that applied."""
    judge(connection, contracts, run_ids=run_ids, health=health, ended=True)
    by_name = {contract.name: contract for contract in contracts.contracts}
    found = list(results(connection, passes=True))
    checked.waivers.append(waiver_uses(connection, contracts))
    for result in found:
        contract = by_name.get(result.contract)
        turn = None if health and contract and contract.scope == "conversation" else turns.get(result.run_id)
        # A file's contract may have the name of a scenario's.
        key = f"{'file' if health else 'own'} {result.contract}"
        for rule in rules_of(contract) if contract else ():
            checked.note((key, rule), "pass")
        for finding in result.findings:
            message = finding.message + (f" (reason: {finding.reason})" if finding.reason else "")
            checked.findings.append(
                Finding(result.contract, finding.rule, finding.verdict, finding.severity, message, turn)
            )
            if finding.severity == "error":
                checked.note((key, finding.rule), finding.verdict)
    return {result.contract for result in found}
