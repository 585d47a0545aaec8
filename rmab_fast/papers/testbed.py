"""Sutton and Barto (2018), figure 2.2: greedy and ε-greedy on the ten-armed testbed."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rmab_fast.chunks import chunks
from rmab_fast.engine.run import Progress
from rmab_fast.papers.compare import shipped_study, swept
from rmab_fast.papers.saving import save_figures
from rmab_fast.report.style import Figure, label, legend, line_style, new_figure
from rmab_fast.report.tables import estimate_of
from rmab_fast.study import Cell
from rmab_fast.study.work import play
from rmab_fast.tabular import Table

_METRICS = ("pseudo_regret", "pseudo_regret_q10", "pseudo_regret_q90", "simple_regret")
_LAST = 100
Curves = dict[str, NDArray[np.float64]]


def by_round(cell: Cell) -> NDArray[np.float64]:
    """Each round's average reward, and the share of replications that pulled their best arm."""
    sums, rows = np.zeros((2, cell.design.horizon)), range(cell.replications)
    for some in chunks(rows, 2 * cell.design.horizon):
        data = play(cell, some, traces=True)
        best = data.arrays["arm_trace"] == data.true_means.argmax(axis=1)[:, None]
        sums += data.arrays["reward_trace"].sum(axis=0), best.sum(axis=0)
    return sums / len(rows)


def _draw(curves: Curves) -> Figure:
    title = "The ten-armed testbed"
    figure, grid = new_figure(2, 1, title=title, panel=(7, 2.7), sharex=True)
    for index, (name, (reward, best)) in enumerate(curves.items()):
        for axes, values in zip(grid.flat, (reward, 100 * best), strict=True):
            rounds = np.arange(len(values)) + 1
            axes.plot(rounds, values, label=name, linewidth=0.9, **line_style(index))
    label(grid[0, 0], y="average reward")
    label(grid[1, 0], x="round", y="best arm pulled (%)")
    grid[1, 0].set_ylim(0, 100)
    legend(figure, grid.flat)
    return figure


def reproduce(
    out: Path, *, replications: int | None = None, progress: Progress | None = None
) -> str:
    curves, rows = {}, []
    for entry in swept(shipped_study("testbed", replications), out, progress):
        name = f"ε = {entry.parameters['policy_epsilon']:g}"
        curves[name] = by_round(entry.cell)
        estimates = (estimate_of(entry.summary[None, metric, None, None]) for metric in _METRICS)
        rows.append((name, *estimates, *(f"{x:.2f}" for x in curves[name][:, -_LAST:].mean(1))))
    save_figures({"testbed": lambda: _draw(curves)}, out / "figures")
    header = ["policy", *_METRICS, "late reward", "late share of best arm"]
    table = Table(header, rows, "Ten arms with means from N(0, 1), T = 1,000, no opening")
    notes = f"Estimates are ± one Monte Carlo standard error. Late is the last {_LAST} rounds."
    return f"{table}\n\n{notes}\nThe cells are in {out}, and the figure in {out / 'figures'}."
