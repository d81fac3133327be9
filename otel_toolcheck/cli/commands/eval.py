"""`toolcheck eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from otel_toolcheck.cli.options import Format, OutputFormat
from otel_toolcheck.cli.outputs import Junit, Markdown, writable, write_file

if TYPE_CHECKING:
    from otel_toolcheck.testing.evaluation.results import Attempt, ScenarioResult
    from otel_toolcheck.testing.evaluation.runner import Runner
    from otel_toolcheck.testing.evaluation.scenarios import Scenario


def register(app: typer.Typer) -> None:
    app.command("eval")(evaluate)


def _share(value: float | None) -> float | None:
    if value is not None and not 0 <= value <= 1:
        raise typer.BadParameter("it is a share from 0 to 1, such as 0.9")
    return value


def evaluate(
    scenarios: Annotated[Path, typer.Argument(metavar="SCENARIOS", help="JSON lines, as llmci's, or YAML.")],
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND", help="Runs the agent for one turn.")],
    contracts: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="A contract file, folder or glob. May be repeated.")
    ] = None,
    repeat: Annotated[int, typer.Option(metavar="N", min=1, help="Attempts at each scenario.")] = 1,
    jobs: Annotated[int, typer.Option(metavar="N", min=1, help="How many commands run at once.")] = 4,
    timeout: Annotated[str, typer.Option(metavar="TIME", help="For each turn, such as 30s or 5m.")] = "2m",
    only: Annotated[str | None, typer.Option(metavar="TEXT", help="Only scenarios with this in their name.")] = None,
    min_pass_rate: Annotated[
        float | None,
        typer.Option(metavar="SHARE", callback=_share, help="Lowest pass rate. Default: 1, unless --min-score is set."),
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(metavar="SHARE", callback=_share, help="Lowest weighted score that passes.")
    ] = None,
    judge: Annotated[
        str | None,
        typer.Option(metavar="PROVIDER:MODEL", help="Have this openai: or anthropic: model score outcomes and paths."),
    ] = None,
    weight: Annotated[
        list[str] | None, typer.Option(metavar="NAME=N", help="The weight of constraints, outcome or path. Default: 1.")
    ] = None,
    compare_to: Annotated[Path | None, typer.Option(metavar="FILE", help="Compare with an earlier --out.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", callback=writable, help="Keep the result, as JSON.")
    ] = None,
    junit: Junit = None,
    markdown: Markdown = None,
    db: Annotated[
        Path | None, typer.Option(metavar="FILE", callback=writable, help="Keep the runs in this store.")
    ] = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Run your agent on scenarios, and check each run.

    The agent is instrumented, and checked against each scenario's constraints and any contracts.
    The command is given each turn as JSON, on stdin and in {input_file}. It answers on stdout, or in {output_file}.
    """
    from otel_toolcheck import terminal
    from otel_toolcheck.checking.loading import load_contracts
    from otel_toolcheck.errors import ToolcheckError
    from otel_toolcheck.testing.evaluation.agent import Agent
    from otel_toolcheck.testing.evaluation.model_judge import ModelJudge
    from otel_toolcheck.testing.evaluation.rendering import evaluation_junit, evaluation_markdown, print_evaluation
    from otel_toolcheck.testing.evaluation.results import Gate, decide, read_evaluation, restricted
    from otel_toolcheck.testing.evaluation.runner import Runner, read_weights
    from otel_toolcheck.testing.evaluation.scenarios import read_scenarios
    from otel_toolcheck.times import parse_duration

    def wanted(name: str) -> bool:
        return (only or "").lower() in name.lower()

    chosen = [each for each in read_scenarios(scenarios) if wanted(each.name)]
    if not chosen:
        raise ToolcheckError(f"--only: no scenario has {only!r} in its name")
    seconds = parse_duration(
        f"{timeout}s" if timeout.replace(".", "").isdigit() else timeout, "--timeout"
    ).total_seconds()
    if not seconds:
        raise ToolcheckError("--timeout must be more than 0")
    earlier = restricted(read_evaluation(compare_to), wanted) if compare_to else None
    if compare_to and not earlier:
        terminal.note(f"{compare_to} has none of these scenarios, so there is nothing to compare.")
    weights = read_weights(weight or (), judged=bool(judge))
    runner = Runner(
        Agent(command, seconds), load_contracts(contracts or ()), ModelJudge(judge) if judge else None, weights, db
    )

    results = _run(runner, chosen, repeat, jobs)
    gate = Gate(min_pass_rate, min_score, runner.contracts_idle)
    evaluation = decide(results, gate, earlier, judge, runner.notes(chosen))
    if out:
        write_file(out, f"{terminal.json_text(evaluation)}\n")
    if junit:
        write_file(junit, evaluation_junit(evaluation))
    if markdown:
        write_file(markdown, evaluation_markdown(evaluation))
    if output is Format.JSON:
        terminal.print_json(evaluation)
    else:
        print_evaluation(evaluation)
    raise typer.Exit(evaluation.exit_status)


def _run(runner: "Runner", scenarios: list["Scenario"], repeat: int, jobs: int) -> list["ScenarioResult"]:
    import itertools
    import signal

    from otel_toolcheck.terminal import note
    from otel_toolcheck.text import count, printable

    total, finished = len(scenarios) * repeat, itertools.count(1)

    def done(scenario: "Scenario", attempt: "Attempt") -> None:
        note(printable(f"[{next(finished)}/{total}] {attempt.verdict} {scenario.name} ({attempt.seconds:.1f} s)"))

    note(f"Running {count(total, 'attempt')}, {min(jobs, total)} at a time.")
    # The commands have process groups of their own, so a cancelled CI job would leave them running.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return runner.run(scenarios, repeat, jobs, done)
    finally:
        signal.signal(signal.SIGTERM, before)
