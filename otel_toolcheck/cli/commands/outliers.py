"""toolcheck outliers."""

from typing import Annotated

import typer

from otel_toolcheck.cli.commands.drift import Embeddings
from otel_toolcheck.cli.options import Agent, Db, Format, Intent, OutputFormat, Service, Since, Until, Where

_SHOWN = 20


def outliers(
    window: Annotated[
        str | None, typer.Option("--window", metavar="LENGTH", help="The period to review. Default: 1d.")
    ] = None,
    baseline: Annotated[str, typer.Option("--baseline", metavar="LENGTH", help="The period before it.")] = "7d",
    embeddings: Embeddings = None,
    limit: Annotated[
        int | None,
        typer.Option("--limit", metavar="N", min=1, help=f"The most to list per agent. Default: {_SHOWN}; JSON, all."),
    ] = None,
    db: Db = None,
    service: Service = None,
    agent: Agent = None,
    intent: Intent = None,
    where: Where = None,
    since: Since = None,
    until: Until = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """List runs whose tools are unusual for their question.

    The window ends at --until, or else with the newest run. This is a list to review: the exit status is 0
    whatever it holds.
    """
    from dataclasses import replace

    from otel_toolcheck.drift import ranges
    from otel_toolcheck.drift.outliers import find_outliers
    from otel_toolcheck.drift.plan import DAY, Plan, parse_length
    from otel_toolcheck.report.drift import agent_name, clock
    from otel_toolcheck.report.outliers import as_json, print_reviews
    from otel_toolcheck.store.selection import Selection
    from otel_toolcheck.store.unlanded import landed_reading
    from otel_toolcheck.terminal import note, print_json

    selection = Selection.parse(service, since, until, agent, intent, where)
    length = parse_length(window, "--window") if window is not None else None if since else DAY
    before = parse_length(baseline, "--baseline")
    with landed_reading(db, replace(selection, since=None)) as (connection, unlanded):
        plan = Plan(*ranges.window_of(connection, selection, length), before)
        covered = replace(selection, since=plan.since, until=plan.until)
        reviews = find_outliers(connection, covered, plan.window_start, embeddings)
    if output is Format.JSON:
        print_json(as_json(reviews, limit))
        for review in reviews:
            for text in review.notes:
                note(f"{agent_name(review.service, review.agent, review.environment)}: {text}")
    else:
        print(f"{clock(plan.window_start)} to {clock(plan.until)} UTC, against the time from {clock(plan.since)}")
        print_reviews(reviews, limit or _SHOWN)
    if not reviews:
        note("No run is in the window.")
    if lacking := unlanded.affecting(covered):
        note(f"Runs may be missing: {lacking}.")


def register(app: typer.Typer) -> None:
    app.command("outliers")(outliers)
