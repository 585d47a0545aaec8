from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rmab_fast.errors import InputError


def command(
    study: Annotated[Path, Argument(help="A TOML study file.")],
    out: Annotated[Path | None, Option(help="The run's folder: new, empty, or a run.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    threads: Annotated[
        int | None, Option(help="The most to use on this machine.", show_default="all")
    ] = None,
    csv: Annotated[Path | None, Option(help="Also write the summary to this .csv file.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the study; print its cells, pulls and disk use.")
    ] = False,
) -> None:
    """Run a study's cells into a folder of Parquet files. A rerun computes only what is missing."""
    from rmab_fast import study as studies
    from rmab_fast.cli.progress import progress
    from rmab_fast.study.paths import output_file

    csv = csv and output_file(csv, ".csv")
    if dry_run:
        print(studies.dry_run(study, out))
        return
    if out is None:
        raise InputError("give --out DIR, the folder for the results, or --dry-run")
    with progress("sweep") as update:
        run = studies.sweep(study, out, client=scheduler, threads=threads, progress=update)
    if csv:
        run.to_csv(csv)
    print(run)
