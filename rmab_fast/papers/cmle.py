"""Table 1 of Zhao, Wang and Ji with cMLE fitted to convergence, and at longer horizons."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rmab_fast.engine.run import Progress
from rmab_fast.inference.cmle import Cmle
from rmab_fast.inference.metrics import SAMPLE_MEAN
from rmab_fast.papers import rmab_printed as printed
from rmab_fast.papers.compare import shipped_study, swept
from rmab_fast.papers.rmab_figures import REGRET, Setting, settings_of
from rmab_fast.papers.saving import save_figures
from rmab_fast.report.style import (
    REFERENCE,
    Z_95,
    Figure,
    label,
    legend,
    log_scale,
    new_figure,
    point_style,
)
from rmab_fast.report.tables import Row
from rmab_fast.study import Study
from rmab_fast.tabular import MISSING, Table

_LONG_HORIZON = 10_000
_PRINTED_HORIZON = 100
_ARMS = range(5)
_POLICIES = tuple(dict.fromkeys(policy for policy, _ in printed.TABLE_1))
_COLUMNS = {
    **{name: (name, SAMPLE_MEAN) for name in printed.COLUMNS.values() if name != "cMLE"},
    "cMLE published": ("cMLE", SAMPLE_MEAN),
    "cMLE converged": ("cMLE", Cmle.kind),
}
"""Each of our columns, as the paper's column whose cells it reads, and an estimator."""

_NOTES = """\
Entries are bias (RMSE), and realised regret per round, over {replications:,} replications.
A bias has a Monte Carlo standard error of about RMSE/{root:.0f}.
Both cMLE columns come from the same runs under GumbelNoise: "published" is their sample means,
which is what the paper printed, and "converged" is the fitted estimate.
The printed value for Greedy's arm 4 repeats TS's. Every horizon keeps the noise of T = 100.
Fits that ran out of samples are left out: {unconverged:,} of {fits:,}."""


def _row(cells: Setting, policy: str, column: str, metric: str, arm: int) -> Row:
    source, method = _COLUMNS[column]
    return cells[policy, source].summary[method, metric, arm, None]


def _entry(cells: Setting, policy: str, column: str, arm: int | None) -> str:
    """An arm's bias and RMSE, or else the regret."""
    if arm is None:
        regret = cells[policy, _COLUMNS[column][0]].summary[None, REGRET, None, None]
        return f"{regret['estimate']: z.3f}"
    bias, rmse = (_row(cells, policy, column, name, arm)["estimate"] for name in ("bias", "rmse"))
    return f"{bias: z.3f} ({rmse:.2f})"


def _table(cells: Setting, horizon: int) -> Table:
    is_printed, rows = horizon == _PRINTED_HORIZON, []
    for policy in _POLICIES:
        values = printed.TABLE_1.get((policy, "cMLE"))
        for place, arm in enumerate([*_ARMS, None]):
            row: list[Any] = [policy, "regret" if arm is None else str(arm)]
            row += [_entry(cells, policy, column, arm) for column in _COLUMNS]
            if is_printed:
                row.append(f"{values[place]: .3f}" if values else MISSING)
            rows.append(row)
    title = f"{'Table 1: five' if is_printed else 'Five'} Gaussian arms, T = {horizon:,}"
    return Table(["policy", "arm", *_COLUMNS, *["printed"] * is_printed], rows, title)


def _draw(cells: Setting, horizon: int) -> Figure:
    title = f"Five Gaussian arms, T = {horizon:,}, with 95% Monte Carlo intervals"
    figure, grid = new_figure(2, len(_POLICIES), title=title, panel=(3.2, 2.8), sharey="row")
    for panels, metric in zip(grid, ("bias", "rmse"), strict=True):
        for axes, policy in zip(panels, _POLICIES, strict=True):
            for index, column in enumerate(_COLUMNS):
                rows = [_row(cells, policy, column, metric, arm) for arm in _ARMS]
                estimate, mcse = np.array([(r["estimate"], r["mcse"]) for r in rows], float).T
                places = np.array(_ARMS) + 0.11 * (index - (len(_COLUMNS) - 1) / 2)
                style = {"linestyle": "none", "markersize": 4, "linewidth": 1, **point_style(index)}
                axes.errorbar(places, estimate, Z_95 * mcse, label=column, **style)
            axes.set_xticks(_ARMS)
            if metric == "bias":
                axes.axhline(0, **REFERENCE)
                label(axes, policy)
            else:
                label(axes, x="arm")
        label(panels[0], y=metric)
    log_scale(grid[1, 0], "y")
    legend(figure, grid.flat)
    return figure


def _study(replications: int | None, long: bool) -> Study:
    study = shipped_study("cmle", replications)
    return study.replace(horizon=[*study.settings["horizon"], _LONG_HORIZON]) if long else study


def reproduce(
    out: Path,
    *,
    replications: int | None = None,
    long: bool = False,
    progress: Progress | None = None,
) -> str:
    selection = swept(_study(replications, long), out, progress)
    settings = {horizon: cells for (*_, horizon), cells in sorted(settings_of(selection).items())}
    jobs = {f"cmle-{t}": partial(_draw, cells, t) for t, cells in settings.items()}
    save_figures(jobs, out / "figures")
    failures = [
        _row(cells, policy, "cMLE converged", "undefined", 0)
        for cells in settings.values()
        for policy in _POLICIES
    ]
    notes = _NOTES.format(
        replications=failures[0]["n"],
        root=failures[0]["n"] ** 0.5,
        unconverged=round(sum(row["estimate"] * row["n"] for row in failures)),
        fits=sum(row["n"] for row in failures),
    )
    written = f"{len(selection)} cells are in {out}, and {len(jobs)} figures in {out / 'figures'}."
    tables = [str(_table(cells, horizon)) for horizon, cells in settings.items()]
    return "\n\n".join([*tables, f"{notes}\n{written}"])
