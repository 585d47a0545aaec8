from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rmab_fast.errors import InputError


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run folder.")],
    out: Annotated[
        Path | None, Option(help="The page to write.", show_default="DIR/report.html")
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Keep the cells with this parameter. Repeatable."),
    ] = None,
) -> None:
    """Write a run's tables and plots as one self-contained HTML page."""
    from rmab_fast.report.page import write_report

    wanted: dict[str, list[str]] = {}
    for text in where or ():
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"--where {text}: should be NAME=VALUE, such as horizon=500")
        wanted.setdefault(name.strip(), []).append(value)
    print(write_report(folder, out, **wanted))
