"""`rmab next`."""

from pathlib import Path
from typing import Annotated

import typer

from rmab_fast.cli import log_options as options


def command(
    context: typer.Context,
    log: options.LogFile,
    design: Annotated[Path, typer.Option(help=options.DESIGN_HELP)],
    seed: Annotated[
        int | None,
        typer.Option(
            envvar="RMAB_SEED", help="The experiment's secret. Leave it out to be offered one."
        ),
    ] = None,
    arms: options.Arms = None,
    count: Annotated[
        list[str] | None,
        typer.Option(
            help="A number: the rounds to assign, by default one or the rest of the batch. A "
            "title: the column of subjects in each row, or none. Repeat it to give both."
        ),
    ] = None,
    sd: Annotated[
        str | None, typer.Option(help="The sd that the policy assumes, or one an arm.")
    ] = None,
    family: options.Family = None,
    out: Annotated[Path | None, typer.Option(help="A .csv or .json file for the new rows.")] = None,
    record: options.Record = None,
    final: Annotated[
        bool, typer.Option("--final", help="At the horizon, take the pending outcomes as lost.")
    ] = False,
    arm: options.ArmColumn = None,
    reward: options.RewardColumn = None,
    time: options.TimeColumn = None,
    batch: options.BatchColumn = None,
    propensity: options.PropensityColumn = None,
    sd_column: options.SdColumn = None,
    feedback: options.FeedbackColumn = None,
    subject: options.SubjectColumn = None,
    where: options.Where = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
) -> None:
    """The next assignment or batch, with its probabilities, from the log so far."""
    from rmab_fast.cli.progress import progress
    from rmab_fast.logs import allocate
    from rmab_fast.report.saving import TABLE_FORMATS, checked_path

    path = out and checked_path(out, TABLE_FORMATS, log, design)
    with progress("assigning"):
        given = [int(text) if text.lstrip("-").isdecimal() else text for text in count or ()]
        assignment = allocate(log, design, count=given, final=final, **options.shared(context))
    print(assignment)
    if path:
        assignment.save(path)
