"""What the papers share: running a shipped study file, and judging it against printed values."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from importlib.resources import as_file, files
from pathlib import Path
from statistics import NormalDist
from typing import Any, NamedTuple

from rmab_fast.engine.run import Progress
from rmab_fast.report.selection import Selection
from rmab_fast.report.tables import Row, estimate_of
from rmab_fast.study import Study, sweep
from rmab_fast.tabular import Table

FAMILY_ERROR = 0.001


def shipped_study(name: str, replications: int | None = None) -> Study:
    with as_file(files(__package__) / f"{name}.toml") as path:
        study = Study.from_file(path)
    return study if replications is None else study.replace(replications=replications)


def swept(study: Study, out: Path, progress: Progress | None) -> Selection:
    """The study's own cells, whatever else the folder holds."""
    run = sweep(study, out, progress=progress)
    return Selection(run, cell=[cell.id for cell in study.cells()])


def threshold(comparisons: int) -> float:
    """The |z| that any of so many true values passes with chance at most `FAMILY_ERROR`."""
    return -NormalDist().inv_cdf(FAMILY_ERROR / (2 * comparisons))


class Comparison(NamedTuple):
    """Our estimate beside a value printed from so many `replications`, if there is one."""

    names: tuple[Any, ...]
    ours: Row
    printed: float | None
    replications: int

    @property
    def z(self) -> float | None:
        """Ours minus the printed value, in standard errors that count both studies' noise."""
        if self.printed is None or not self.ours["mcse"] > 0:
            return None
        error = self.ours["mcse"] * math.sqrt(1 + self.ours["n"] / self.replications)
        return (self.ours["estimate"] - self.printed) / error


def compared(title: str, header: Sequence[str], comparisons: Iterable[Comparison]) -> Table:
    rows = [
        (
            *each.names,
            estimate_of(each.ours),
            _rounded(each.printed, 3),
            _rounded(each.z, 1),
        )
        for each in comparisons
    ]
    return Table([*header, "ours", "printed", "z"], rows, title)


def _rounded(value: float | None, decimals: int) -> Decimal | None:
    return None if value is None else Decimal(f"{value:z.{decimals}f}")
