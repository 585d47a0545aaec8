"""`rmab analyze`."""

from pathlib import Path
from typing import Annotated

import typer

from rmab_fast.cli import log_options as options


def command(
    context: typer.Context,
    log: options.LogFile,
    design: Annotated[Path | None, typer.Option(help=options.DESIGN_HELP)] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            help="replay (the default once a design has ended), concurrent (otherwise), sequence, "
            "aw_aipw, batched_ols, rerandomization or bootstrap, with any settings, as "
            "replay:replays=199. Repeat it for several."
        ),
    ] = None,
    contrast: Annotated[
        list[str] | None,
        typer.Option(
            help="B,A for B minus A; repeat it for more. By default each arm minus the control."
        ),
    ] = None,
    correction: Annotated[
        str | None, typer.Option(help="none, or holm to adjust the contrasts' p-values.")
    ] = None,
    alpha: Annotated[
        float | None,
        typer.Option(help="One minus the intervals' level: the design file's, or else 0.05."),
    ] = None,
    alternative: Annotated[
        str | None,
        typer.Option(help="greater or less. By default the design file's, or else two-sided."),
    ] = None,
    null: Annotated[
        float | None, typer.Option(help="The difference that contrasts are tested against.")
    ] = None,
    arm_null: Annotated[float | None, typer.Option(help="A mean to test each arm against.")] = None,
    sd: Annotated[
        str | None, typer.Option(help="The rewards' known sd, one an arm, or equal.")
    ] = None,
    family: options.Family = None,
    arms: options.Arms = None,
    seed: options.Seed = None,
    record: options.Record = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(
            help="A .csv or .json file, or a forest plot as .png, .svg or .pdf; repeat it for more."
        ),
    ] = None,
    arm: options.ArmColumn = None,
    reward: options.RewardColumn = None,
    time: options.TimeColumn = None,
    batch: options.BatchColumn = None,
    propensity: options.PropensityColumn = None,
    count: options.CountColumn = None,
    sd_column: options.SdColumn = None,
    feedback: options.FeedbackColumn = None,
    subject: options.SubjectColumn = None,
    where: options.Where = None,
    by: options.By = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
) -> None:
    """Valid intervals and p-values from the log of an adaptive experiment."""
    from rmab_fast.cli.progress import progress
    from rmab_fast.cli.spelling import spelled
    from rmab_fast.inference.method import Method
    from rmab_fast.logs import analyze
    from rmab_fast.report.saving import FINDINGS_FORMATS, checked_path

    paths = [checked_path(path, FINDINGS_FORMATS, log, design) for path in out or ()]
    with progress("analysing") as report:
        findings = analyze(
            log,
            design,
            methods=[spelled("--method", text, Method) for text in method or ()],
            alpha=alpha,
            alternative=alternative,
            contrasts=list(map(options.split, contrast)) if contrast else None,
            correction=correction,
            null=null,
            arm_null=arm_null,
            count=count,
            by=by or None,
            progress=report,
            **options.shared(context),
        )
    print(findings)
    for path in paths:
        findings.save(path)
