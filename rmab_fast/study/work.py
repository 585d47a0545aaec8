"""What a thread or a Dask worker does: turn a batch of tasks into the bytes of Parquet parts."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple

import rmab_fast
from rmab_fast import random
from rmab_fast.engine.replications import Replications
from rmab_fast.engine.threads import on_one_thread
from rmab_fast.errors import InputError
from rmab_fast.inference import metrics
from rmab_fast.inference.tally import Measure, paired
from rmab_fast.study.cell import HISTOGRAMS, Cell
from rmab_fast.study.parquet import Piece
from rmab_fast.study.rows import ReplicationRows, TraceRows
from rmab_fast.study.tallies import TallyRows

_SLICE_SECONDS = 0.3

Tick = Callable[[float], None]
"""Called with the work of a batch that is done. It raises to abandon the batch."""


def version() -> str:
    """What a worker must share with its caller to give the same results."""
    streams, measures = random.STREAM_VERSION, metrics.METRICS_VERSION
    return f"{rmab_fast.__version__} (streams {streams}, metrics {measures})"


class Task(NamedTuple):
    """Some replications of a cell, and the tables that lack them. `work` is about their pulls.

    `made_by` is the version of the process that made the task.
    """

    cell: Cell
    rows: range
    tables: frozenset[str]
    work: float
    made_by: str = version()


def play(cell: Cell, rows: range, **options: Any) -> Replications:
    arms, design = cell.arms, cell.design
    return Replications.play(arms, design, len(rows), cell.seed, rows.start, **options)


def _baseline_measures(cell: Cell, rows: range) -> list[Measure]:
    return list(cell.analysis.measures(play(cell, rows)))


def _sliced(task: Task) -> Iterator[Task]:
    """Slow methods get a few replications at a time, so that Ctrl-C and progress keep working."""
    rows, size = task.rows, 1 if task.cell.slow_methods else len(task.rows)
    while rows:
        began, part, rows = time.perf_counter(), rows[:size], rows[size:]
        yield task._replace(rows=part, work=task.work * len(part) / len(task.rows))
        size = max(int(size * min(_SLICE_SECONDS / (time.perf_counter() - began + 1e-9), 8)), 1)


@on_one_thread()
def run_batch(tasks: Sequence[Task], tick: Tick | None = None) -> dict[str, bytes]:
    """The parts that hold these tasks' results, by folder. It touches no file."""
    replications, traces, tallies = ReplicationRows(), TraceRows(), TallyRows()
    baseline_measures, done = lru_cache(maxsize=2)(_baseline_measures), 0.0
    for cell, rows, tables, work, wanted in chain.from_iterable(map(_sliced, tasks)):
        if wanted != version():
            raise InputError(
                f"a worker has another version of rmab_fast, {version()}: install {wanted} on all"
            )
        try:
            data = play(
                cell,
                rows,
                checkpoints=cell.checkpoints if tables & {"curves", HISTOGRAMS} else (),
                traces="traces" in tables,
                progress=tick and partial(_report, tick, done, work),
            )
            analysis = cell.analysis
            measures = {"curves": analysis.curve_measures(data), "summary": analysis.measures(data)}
            if cell.baseline_cell and "comparisons" in tables:
                own = list(measures["summary"])
                other = baseline_measures(cell.baseline_cell, rows)
                measures |= {"summary": iter(own), "comparisons": paired(own, other)}
            for table in sorted(tables & set(measures)):
                piece = Piece(table, cell.id, cell.views[table], rows.start, rows.stop, 1)
                tallies.add(piece, measures[table])
            if HISTOGRAMS in tables:
                piece = Piece(HISTOGRAMS, cell.id, cell.views[HISTOGRAMS], rows.start, rows.stop, 1)
                tallies.add_histograms(piece, data)
        except InputError as error:
            raise InputError(f"{cell}: {error}") from None
        if "replications" in tables:
            replications.add(cell.id, data)
        if "traces" in tables:
            traces.add(cell.id, data)
        done += work
    parts: dict[str, Any] = {"replications": replications, "traces": traces, "tallies": tallies}
    return {folder: part.encode() for folder, part in parts.items() if part.pieces}


def _report(tick: Tick, before: float, work: float, share: float) -> None:
    tick(before + work * share)
