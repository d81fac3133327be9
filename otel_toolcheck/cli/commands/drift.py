"""toolcheck drift, and toolcheck baseline."""

from typing import TYPE_CHECKING, Annotated

import typer

from otel_toolcheck.cli.options import Agent, Db, Format, Intent, OutputFormat, Service, Since, Until, Where
from otel_toolcheck.cli.outputs import Markdown, write_file
from otel_toolcheck.scale.options import Spans, Spark

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

    from otel_toolcheck.drift.plan import Plan

Contracts = Annotated[
    list[str] | None,
    typer.Argument(metavar="CONTRACTS", help="Also compare these contracts' failure rates.", show_default=False),
]
By = Annotated[
    str | None,
    typer.Option("--by", metavar="ATTRIBUTE", help="Compare runs only with those of the same value. Default: intent."),
]
Suspects = Annotated[
    list[str] | None,
    typer.Option("--suspect", metavar="ATTRIBUTE", help="Also try this attribute as a cause. May be repeated."),
]
Embeddings = Annotated[
    str | None,
    typer.Option(
        "--embeddings",
        metavar="MODEL",
        help="Group questions by this ONNX model: a hub name or a folder. Default: by words.",
    ),
]
Name = Annotated[str, typer.Argument(metavar="NAME", show_default=False)]


def drift(
    contracts: Contracts = None,
    window: Annotated[
        str | None,
        typer.Option("--window", metavar="LENGTH", help="The period to test. Default: 1d; with --compare, all."),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            "--baseline", metavar="LENGTH|NAME", help="The period before it, or a saved baseline. Default: 7d."
        ),
    ] = None,
    compare: Annotated[
        str | None,
        typer.Option("--compare", metavar="ATTRIBUTE=OLD,NEW", help="Two values side by side: is an upgrade safe?"),
    ] = None,
    by: By = None,
    season: Annotated[
        str, typer.Option("--season", metavar="1d|1w|none", help="Match by time of day or week. auto: 1d under a day.")
    ] = "auto",
    suspects: Suspects = None,
    embeddings: Embeddings = None,
    alpha: Annotated[
        float | None,
        typer.Option(
            "--alpha",
            metavar="P",
            min=1e-12,
            max=0.2,
            help="The chance of a false alarm per agent. Default: 0.05 / 30.",
        ),
    ] = None,
    min_runs: Annotated[
        int | None,
        typer.Option("--min-runs", metavar="N", min=1, help="Fewest runs on each side for a pass. Default: 100."),
    ] = None,
    by_environment: Annotated[
        bool, typer.Option("--by-environment/--no-by-environment", help="Compare each environment only with itself.")
    ] = True,
    db: Db = None,
    spans: Spans = None,
    spark: Spark = None,
    service: Service = None,
    agent: Agent = None,
    intent: Intent = None,
    where: Where = None,
    since: Since = None,
    until: Until = None,
    output: OutputFormat = Format.TEXT,
    markdown: Markdown = None,
) -> None:
    """Find changes in each agent's tool use, and their likely causes.

    The window ends at --until, or else with the newest run. Exit status: 0 no drift, 1 drift, 3 too few runs,
    or spans that could not be landed.
    """
    from otel_toolcheck.drift import baselines, engine, ranges
    from otel_toolcheck.drift import plan as plans
    from otel_toolcheck.errors import Exit, ToolcheckError
    from otel_toolcheck.report.drift import as_json, print_report
    from otel_toolcheck.report.drift_markdown import drift_markdown
    from otel_toolcheck.scale.source import Source
    from otel_toolcheck.store.rows import scalar
    from otel_toolcheck.store.selection import Selection
    from otel_toolcheck.terminal import note, print_json

    if compare and baseline:
        raise ToolcheckError("--compare takes its first value as the baseline, so it cannot go with --baseline")
    selection = Selection.parse(service, since, until, agent, intent, where)
    arms = None if compare is None else plans.parse_compare(compare)
    before = plans.WEEK if baseline is None else plans.parse_baseline(baseline, "--baseline")
    length = None if arms or since else plans.DAY
    length = length if window is None else plans.parse_length(window, "--window")
    period = plans.parse_season(season, "--season")

    source = Source(db, spans, spark)
    with source.opened(Selection(service, None, selection.until), baseline=before) as (connection, shards):
        if isinstance(before, str):
            pinned = baselines.load(connection, before)
            selection, by = baselines.with_filter_of(pinned, selection), by or pinned.stratified_by
        if shards:
            from otel_toolcheck.scale.drifting import drift_shards, load_time_ranges

            load_time_ranges(shards, connection, ranges.up_to_now(selection))
            if not scalar(connection, "SELECT count(*) FROM runs"):
                load_time_ranges(shards, connection, selection)
        timed = Selection(service, selection.since, selection.until) if shards else selection
        end, length = ranges.window_of(connection, timed, length)
        plan = plans.Plan(
            end, length, before, service, by or "intent", period, arms, tuple(dict.fromkeys(suspects or ())),
            alpha or plans.ALPHA, min_runs or plans.MIN_RUNS, embeddings,
            agent=selection.agent, intent=selection.intent, where=selection.where, by_environment=by_environment,
        )  # fmt: skip
        if shards:
            report = drift_shards(shards, connection, plan, contracts)
        else:
            report = engine.drift(connection, plan, _verdicts(connection, contracts, plan))
            lacking = _stopped(connection) if contracts else []
            if (
                arms
                and contracts
                and report.exit_status == Exit.PASSED
                and not scalar(connection, "SELECT true FROM check_results LIMIT 1")
            ):
                lacking.append("no contract matched any run")
            if unlanded := source.unlanded.affecting(ranges.covered(report, selection, window is not None)):
                lacking.insert(0, str(unlanded))
            report.not_judged = "; ".join(lacking) or report.not_judged
        if arms and not any(look.window_runs for look in report.looks):
            values = ", ".join(ranges.compared_values(connection))
            note(f"The values of {arms.attribute} are: {values}" if values else f"No run has {arms.attribute}.")
    if output is Format.JSON:
        print_json(as_json(report))
    else:
        print_report(report)
    source.require_whole()
    if markdown:
        write_file(markdown, drift_markdown(report))
    raise typer.Exit(report.exit_status)


def save(
    name: Name,
    contracts: Contracts = None,
    by: By = None,
    suspects: Suspects = None,
    embeddings: Embeddings = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a baseline of this name.")] = False,
    db: Db = None,
    service: Service = None,
    agent: Agent = None,
    intent: Intent = None,
    where: Where = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Save the selected runs as a baseline for `toolcheck drift --baseline NAME`."""
    from otel_toolcheck.drift import baselines, ranges
    from otel_toolcheck.drift.plan import Plan
    from otel_toolcheck.errors import ToolcheckError
    from otel_toolcheck.report.drift import clock
    from otel_toolcheck.store.access import reading, writing
    from otel_toolcheck.store.connections import transaction
    from otel_toolcheck.store.selection import Selection
    from otel_toolcheck.text import count

    selection = Selection.parse(service, since, until, agent, intent, where)
    with reading(db) as connection:
        end, length = ranges.window_of(connection, selection, None)
        plan = Plan(
            end,
            length,
            length,
            service,
            by or "intent",
            suspects=tuple(dict.fromkeys(suspects or ())),
            embeddings=embeddings,
            agent=agent,
            intent=intent,
            where=selection.where,
        )
        pinned = baselines.pin(connection, name, plan, _verdicts(connection, contracts, plan))
    with writing(db) as connection, transaction(connection):
        if baselines.delete(connection, name) and not replace:
            raise ToolcheckError(f"there is a baseline named {name!r} already; add --replace to overwrite it")
        baselines.save(connection, pinned)
    print(f"Saved {name}: {count(pinned.runs, 'run')} from {clock(pinned.since)} to {clock(pinned.until)} UTC.")


def list_baselines(db: Db = None, output: OutputFormat = Format.TEXT) -> None:
    """List the saved baselines."""
    from otel_toolcheck.drift.baselines import filter_text
    from otel_toolcheck.report.drift import clock
    from otel_toolcheck.store.access import reading
    from otel_toolcheck.store.rows import dicts
    from otel_toolcheck.store.selection import Selection, values_by_key
    from otel_toolcheck.terminal import note, print_json
    from otel_toolcheck.text import count, printable
    from otel_toolcheck.times import iso

    with reading(db, land_first=False) as connection:
        rows = list(dicts(connection, "SELECT * EXCLUDE (format, counts) FROM baselines ORDER BY name"))
    for row in rows:
        row["where"] = values_by_key(row.pop("attributes") or ())
    if output is Format.JSON:
        print_json([row | {key: iso(row[key]) for key in ("since", "until", "saved_at")} for row in rows])
        return
    if not rows:
        note("No baseline is saved. Save one with `toolcheck baseline save NAME`.")
    for row in rows:
        runs = f"{count(row['runs'], 'run')} of {row['service'] or 'every service'}, by {row['stratified_by']}"
        chosen = filter_text(Selection.parse(None, None, None, row["agent"], row["intent"], row["where"]))
        text = f"{row['name']}: {runs}, {clock(row['since'])} to {clock(row['until'])} UTC"
        print(printable(f"{text}, only {chosen}" if chosen else text))


def delete(name: Name, db: Db = None) -> None:
    """Delete a saved baseline."""
    from otel_toolcheck.drift import baselines
    from otel_toolcheck.store.access import reading, writing

    with reading(db, land_first=False) as connection:
        baselines.check_name(name)
        baselines.load(connection, name)
    with writing(db) as connection:
        baselines.delete(connection, name)
    print(f"Deleted {name}.")


def _verdicts(connection: "Connection", contracts: list[str] | None, plan: "Plan") -> str:
    """Check the plan's runs against the contracts, and return the relation with the verdicts."""
    from otel_toolcheck.drift.counts import CHECKED, NO_VERDICTS

    if not contracts:
        return NO_VERDICTS
    from otel_toolcheck.checking.judging import judge
    from otel_toolcheck.checking.loading import load_contracts
    from otel_toolcheck.sql import query
    from otel_toolcheck.terminal import note

    judge(connection, load_contracts(contracts), plan.selection, health=False)
    for (name,) in connection.execute(query("check/unmatched_contracts")).fetchall():
        note(f"The contract {name} matched no run.")
    return CHECKED


def _stopped(connection: "Connection") -> list[str]:
    from otel_toolcheck.checking.judging import stopped_queries, stopped_sentence

    return [stopped_sentence(*each) for each in stopped_queries(connection).items()]


def register(app: typer.Typer) -> None:
    app.command("drift")(drift)
    baseline = typer.Typer(
        no_args_is_help=True, rich_markup_mode=None, help="Save, list and delete named baselines for drift."
    )
    baseline.command("save")(save)
    baseline.command("list")(list_baselines)
    baseline.command("delete")(delete)
    app.add_typer(baseline, name="baseline")
