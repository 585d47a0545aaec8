from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    study: Annotated[Path, Argument(help="A study file, with any settings in its plan table.")],
    out: Annotated[
        Path | None, Option(help="Folder for the plot.", show_default="results/STUDY-plan")
    ] = None,
) -> None:
    """Calibrate each design, find its sample size, and plot power against horizon."""
    from rmab_fast.cli.progress import progress
    from rmab_fast.planning.plan import Planner
    from rmab_fast.report.planning import describe_plan, plot_power

    planner = Planner.from_file(study)
    folder = out or Path("results", f"{study.stem}-plan")
    folder.mkdir(parents=True, exist_ok=True)
    with progress("searching") as update:
        planned = planner.run(update)
    print(describe_plan(planned), flush=True)
    with progress("power curves") as update:
        plot_power([each.size for each in planned], update).savefig(folder / "power.png")
    print(f"\nPower against horizon: {folder / 'power.png'}")
