from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    study: Annotated[Path, Argument(help="A study file, with any settings in its plan table.")],
    out: Annotated[
        Path | None,
        Option(
            help="Folder for the design files and the report.", show_default="results/STUDY-plan"
        ),
    ] = None,
) -> None:
    """Calibrate each design, find its sample size, and write its design file and a report."""
    from rmab_fast.cli.progress import progress
    from rmab_fast.planning.plan import Planner

    planner = Planner.from_file(study)
    folder = out or Path("results", f"{study.stem}-plan")
    folder.mkdir(parents=True, exist_ok=True)
    with progress("searching") as update:
        planned = planner.run(update)
    print(planned, flush=True)
    with progress("power curves") as update:
        paths = planned.save(folder, update)
    print("\nWritten:", *paths, sep="\n  ")
