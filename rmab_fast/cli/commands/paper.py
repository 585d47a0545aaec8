from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rmab_fast.papers import NAMES, reproduce


def command(
    name: Annotated[str, Argument(help=f"One of {', '.join(NAMES)}.")] = NAMES[0],
    out: Annotated[
        Path | None, Option(help="Folder for Parquet and figures.", show_default="results/NAME")
    ] = None,
    replications: Annotated[
        str | None, Option(metavar="N", help="For each cell.", show_default="the paper's")
    ] = None,
    long: Annotated[bool, Option("--long", help="Extend cmle to T = 10,000.")] = False,
) -> None:
    """Reproduce a published study, and print its figures beside ours."""
    from rmab_fast.cli.progress import progress
    from rmab_fast.model.spec import Count, validated

    options = {"long": True} if long else {}
    if replications is not None:
        options["replications"] = validated("replications", replications, Count)
    with progress(f"paper {name}") as update:
        text = reproduce(name, out or Path("results", name.lower()), progress=update, **options)
    print(text)
