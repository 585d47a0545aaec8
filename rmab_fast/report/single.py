"""One cell, simulated in bounded memory and described as text."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from rmab_fast.engine.run import Progress
from rmab_fast.inference.quantiles import Counter, Quantiles
from rmab_fast.inference.summary import Analysis
from rmab_fast.inference.tally import Measure, Tally, tally_chunks
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.report.tables import Row, curve_tables, describe, summary_tables
from rmab_fast.simulation import simulate

_CHUNK_NUMBERS = 1 << 19


def _rows(tallies: Iterable[Tally | Quantiles]) -> Iterator[Row]:
    # Building an Arrow table imports pandas, which takes longer than a small simulation.
    for tally in tallies:
        columns = (column.tolist() for column in tally.finished())
        for key, estimate, mcse, n in zip(tally.keys, *columns, strict=True):
            yield key._asdict() | {"estimate": estimate, "mcse": mcse, "n": n}


def _streamed(
    arms: Arms, analysis: Analysis, replications: int, start: int, progress: Progress, **cell: Any
) -> tuple[list[Row], list[Row]]:
    """The summary and the curves, with nothing stored."""
    counter = Counter(cell.pop("quantiles"))
    rounds, contrasts = cell["checkpoints"] or (), analysis.question(arms).contrasts
    size = max(_CHUNK_NUMBERS // (len(arms) * (1 + len(rounds)) + len(contrasts)), 1)

    def report(done: int, count: int, share: float) -> None:
        progress((done + share * count) / replications)

    def measures(left: int) -> Iterator[Measure]:
        count = min(size, left)
        update = partial(report, replications - left, count)
        chunk = simulate(
            arms, replications=count, start=start + left - count, progress=update, **cell
        )
        yield from analysis.measures(counter(chunk))
        yield from analysis.curve_measures(chunk) if rounds else ()

    # The last replications go first, so that a count past the limit is refused at once.
    rows = list(_rows(tally_chunks(map(measures, range(replications, 0, -size)))))
    rows += _rows([*counter.rows(curves=False), *counter.rows(curves=True)])
    return [row for row in rows if not row["round"]], [row for row in rows if row["round"]]


def describe_cell(
    arms: Arms,
    design: Design,
    analysis: Analysis,
    *,
    replications: int,
    seed: int,
    start: int,
    progress: Progress,
    checkpoints: tuple[int, ...] | None = None,
    quantiles: tuple[float, ...] = (),
    out: Path | None = None,
    traces: bool = False,
    threads: int | None = None,
) -> str:
    """Simulate a cell, as a sweep into `out` if that is given, and lay out its metrics."""
    design = design.resolve(arms.known)
    cell: dict[str, Any] = {"arms": arms, "design": design, "checkpoints": checkpoints}
    cell |= {"replications": replications, "seed": seed, "start": start, "quantiles": quantiles}
    if out is None:
        summary, curves = _streamed(analysis=analysis, progress=progress, threads=threads, **cell)
    else:
        from rmab_fast.report.selection import Selection
        from rmab_fast.study import Study, sweep

        study = Study(name="simulate", traces=traces, **cell, **vars(analysis))
        run = sweep(study, out, threads=threads, progress=progress)
        (entry,) = selection = Selection(run, cell=study.cells()[0].id)
        replications = entry.cell.replications  # the folder may hold more
        summary, curves = list(entry.summary.values()), selection.curves(entry)
    by_round = curve_tables(curves, arms.labels) if checkpoints else []
    return describe(arms, design, replications, seed, summary_tables(summary, arms) + by_round)
