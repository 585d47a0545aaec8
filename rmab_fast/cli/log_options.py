"""The options that `rmab analyze` and `rmab next` share."""

import csv
from pathlib import Path
from typing import Annotated, Any

import typer


def _column(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Reading the log", metavar="TITLE")


LogFile = Annotated[Path, typer.Argument(help="CSV, TSV, Excel, Parquet or JSON.", metavar="LOG")]
DESIGN_HELP = "A TOML file with the design, or with a study of one cell."
Arms = Annotated[
    str | None, typer.Option(help="The arms' names in order, as A,B,C, or their number.")
]
Family = Annotated[str | None, typer.Option(help="gaussian, bernoulli, poisson or exponential.")]
Seed = Annotated[
    int | None, typer.Option(help="By default the design file's, unless that is secret; or else 0.")
]
Record = Annotated[
    str | None,
    typer.Option(
        help="The .jsonl file of what each look saw and decided, or none. By default it is "
        "LOG.record.jsonl.",
        metavar="FILE",
    ),
]
ArmColumn = Annotated[str | None, _column("The column of arms.")]
RewardColumn = Annotated[str | None, _column("The column of outcomes.")]
TimeColumn = Annotated[str | None, _column("The column that orders the rows, or none.")]
BatchColumn = Annotated[str | None, _column("The column of batches, or none.")]
PropensityColumn = Annotated[
    str | None, _column("What the propensity columns' titles start with, or none.")
]
CountColumn = Annotated[str | None, _column("The column of subjects in each row, or none.")]
SdColumn = Annotated[str | None, _column("The column of their sd, if the outcome is their mean.")]
FeedbackColumn = Annotated[
    str | None, _column("The outcome that the design allocated on, if it is not the reward.")
]
SubjectColumn = Annotated[str | None, _column("The column that identifies subjects, or none.")]
Where = Annotated[
    list[str] | None,
    typer.Option(
        help="Keep the rows with site=A, site=A,B or site!=C; repeat it for more conditions.",
        rich_help_panel="Reading the log",
        metavar="TITLE=VALUE",
    ),
]
By = Annotated[
    list[str] | None, _column("Analyse each value of this column on its own; repeat it for more.")
]
Sheet = Annotated[str | None, _column("The sheet of a workbook.")]
Decimal = Annotated[
    str | None, typer.Option(help="The decimal mark: . or ,", rich_help_panel="Reading the log")
]


def split(text: str | None) -> Any:
    """One value as it is, or the values between commas. Quotes keep a comma in a name."""
    if text is None:
        return None
    values = [value.strip() for value in next(csv.reader([text], skipinitialspace=True))]
    return values[0] if len(values) == 1 else values


def shared(context: typer.Context) -> dict[str, Any]:
    """The options above, as the arguments that `analyze` and `allocate` both take."""
    names = "arm reward time batch propensity sd_column feedback subject where sheet decimal record"
    given = {
        name: context.params[name] for name in (*names.split(), "family", "seed", "arms", "sd")
    }
    return given | {name: split(given[name]) for name in ("arms", "sd")}
