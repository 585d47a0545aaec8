"""Shin, Ramdas and Rinaldo (2019): sampling biases means down, stopping and choosing up."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from rmab_fast.engine.run import Progress
from rmab_fast.inference.metrics import SAMPLE_MEAN
from rmab_fast.papers.compare import Comparison, compared, shipped_study, swept
from rmab_fast.papers.saving import save_figures
from rmab_fast.report.selection import Entry, Selection, grouped
from rmab_fast.report.style import COLOURS, REFERENCE, Figure, label, new_panels
from rmab_fast.report.tables import estimate_of
from rmab_fast.tabular import Estimate, Table

REPLICATIONS = 10_000
FIGURE_6 = {"greedy": (-0.095, -0.292, -0.149)}
"""Each arm's printed bias in appendix C.1."""
FIGURE_7 = {1: 0.253, 3: 0.106, 5: 0.068}
"""The chosen arm's printed bias in appendix C.2, by the gap g."""

_CHOSEN_BIAS = SAMPLE_MEAN, "chosen_bias", None, None
_ENDING = ("stopping_time", "hit_cap", "best_chosen")
_NOTES = """\
Ours is ± one Monte Carlo standard error. z is ours minus the printed value, in standard errors
of that difference. Equation 25, followed to the letter, gives C.2's sign but a larger bias."""
Errors = dict[str, NDArray[np.float64]]


def _gap(entry: Entry) -> int:
    return round(entry.cell.arms.means[0])


def _sampling(entries: Sequence[Entry]) -> Table:
    rows = [
        Comparison((policy, arm), entry.summary[SAMPLE_MEAN, "bias", arm, None], bias, REPLICATIONS)
        for entry in entries
        for policy in [entry.parameters["policy"]]
        for arm, bias in enumerate(FIGURE_6.get(policy, (None,) * 3))
    ]
    return compared("C.1: each arm's bias, means 1, 2, 3, T = 200", ["policy", "arm"], rows)


def _stopping(title: str, entries: Sequence[Entry], printed: dict[int, float]) -> Table:
    rows = []
    for entry in entries:
        ending = (estimate_of(entry.summary[None, metric, None, None]) for metric in _ENDING)
        ours, g = entry.summary[_CHOSEN_BIAS], _gap(entry)
        rows.append(Comparison((g, *ending), ours, printed.get(g), REPLICATIONS))
    return compared(f"{title}: the chosen arm's bias, means g, 0, -g", ["g", *_ENDING], rows)


def _errors(selection: Selection, entry: Entry) -> Errors:
    """Sample mean minus true mean in each replication: of the chosen arm if the design stops."""
    rows, truth = selection.run.read("replications", entry.cell), entry.cell.arms.means
    errors = rows["means"].combine_chunks().flatten().to_numpy().reshape(-1, len(truth)) - truth
    if entry.cell.design.stop:
        return {"chosen arm": errors[np.arange(len(errors)), rows["chosen"].to_numpy()]}
    return {f"arm {arm}": column for arm, column in enumerate(errors.T)}


def _histogram(axes: Axes, errors: Errors) -> None:
    # A few far values would otherwise squeeze the rest into one bin.
    low, high = np.quantile(list(errors.values()), [0.001, 0.999])
    edges = np.linspace(low, high, 61)
    for colour, (name, values) in zip(COLOURS, errors.items(), strict=False):
        bias = Estimate(values.mean(), values.std() / np.sqrt(len(values)))
        shares = np.histogram(values, edges)[0] / len(values)
        axes.stairs(shares, edges, fill=True, alpha=0.45, color=colour, label=f"{name}: {bias}")
        axes.axvline(values.mean(), color=colour, lw=1.4)
    axes.axvline(0, **REFERENCE)
    axes.margins(y=0.3)
    axes.legend(title="bias", fontsize=8, title_fontsize=8, loc="upper left", edgecolor="none")


def _draw(selection: Selection, entries: Sequence[Entry], title: str) -> Figure:
    figure, panels = new_panels(len(entries), title=title)
    for axes, entry in zip(panels, entries, strict=True):
        _histogram(axes, _errors(selection, entry))
        name = f"g = {_gap(entry)}" if entry.cell.design.stop else entry.parameters["policy"]
        label(axes, name, "sample mean minus true mean", "share of replications")
    return figure


def reproduce(
    out: Path, *, replications: int | None = None, progress: Progress | None = None
) -> str:
    selection = swept(shipped_study("shin", replications), out, progress)
    by_stop = grouped(selection, lambda entry: entry.parameters["stop"])
    sampling, gap, lil = by_stop["none"], by_stop["gap_stop"], by_stop["lil_stop"]
    jobs = {
        "sampling": partial(_draw, selection, sampling, "C.1: optimistic sampling"),
        "gap-stop": partial(_draw, selection, gap, "C.2: optimistic stopping and choosing"),
        "lil-ucb": partial(_draw, selection, lil, "Best-arm identification by lil'UCB"),
    }
    save_figures(jobs, out / "figures")
    tables = _sampling(sampling), _stopping("C.2", gap, FIGURE_7), _stopping("lil'UCB", lil, {})
    written = f"{len(selection)} cells are in {out}, and their histograms in {out / 'figures'}."
    return "\n\n".join([*map(str, tables), f"{_NOTES}\n{written}"])
