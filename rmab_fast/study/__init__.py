"""Studies: grids of cells, run on threads or on Dask into a folder of Parquet files."""

from rmab_fast.study.cell import Cell
from rmab_fast.study.grid import Study
from rmab_fast.study.run import IncompleteRunWarning, Run, load
from rmab_fast.study.sweeping import dry_run, save_result, sweep

__all__ = [
    "Cell",
    "IncompleteRunWarning",
    "Run",
    "Study",
    "dry_run",
    "load",
    "save_result",
    "sweep",
]
