"""Draw a paper's figures into a folder, with spare cores put to use."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from multiprocessing.pool import Pool
from pathlib import Path

import numpy as np

from rmab_fast.engine.job import build_job
from rmab_fast.engine.run import Progress, load
from rmab_fast.engine.threads import available_threads
from rmab_fast.report.style import Figure
from rmab_fast.study import Cell

Jobs = Mapping[str, Callable[[], Figure]]
_MOST_WORKERS = 6  # each one holds Numba and matplotlib in memory


def _compile(cells: Sequence[Cell]) -> None:
    for cell in cells:
        load(build_job(cell.arms, cell.design, np.array(cell.checkpoints)))


@contextmanager
def workers(cells: Sequence[Cell]) -> Iterator[Pool]:
    """Processes for `save_figures`, since compiling and drawing both hold the GIL.

    Until then they fill the kernel cache from the last cell back, to meet the sweep halfway.
    """
    count = min(available_threads(), _MOST_WORKERS)
    ignore_interrupts = signal.signal, (signal.SIGINT, signal.SIG_IGN)  # leaving here ends them
    with multiprocessing.get_context("spawn").Pool(count, *ignore_interrupts) as pool:
        for spare in range(1, count):
            pool.apply_async(_compile, [cells[: len(cells) * spare // (count - 1)][::-1]])
        yield pool


def _save(job: tuple[Callable[[], Figure], Path]) -> None:
    draw, path = job
    draw().savefig(path)


def save_figures(
    jobs: Jobs, folder: Path, progress: Progress | None = None, pool: Pool | None = None
) -> None:
    """Save each job's figure as a PNG of its name."""
    folder.mkdir(exist_ok=True)
    work = [(draw, folder / f"{name}.png") for name, draw in jobs.items()]
    for done, _ in enumerate(pool.imap_unordered(_save, work) if pool else map(_save, work), 1):
        if progress:
            progress(done / len(jobs))
