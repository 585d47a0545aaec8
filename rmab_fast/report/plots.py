"""Curves by round, with 95% Monte Carlo bands: of one result, or of a run's cells."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.planning.bounds import applicable_theorem
from rmab_fast.report.style import (
    REFERENCE,
    Figure,
    band,
    label,
    legend,
    line_style,
    literal,
    log_scale,
    new_figure,
    new_panels,
)
from rmab_fast.report.tables import Row

if TYPE_CHECKING:
    from rmab_fast.simulation import Result

_MOST_ARMS, _MOST_COLUMNS = 12, 5
_AFTER_A_STOP = "round (a stopped run keeps its final values)"
Vector = NDArray[np.float64]
Curves = dict[tuple[str, int | None], tuple[Vector, Vector, Vector]]
"""For each metric and arm: the rounds, the estimates and their errors."""


class Line(NamedTuple):
    """One cell in a plot. Cells of the same `name` share a style across panels."""

    name: str
    arms: Arms
    design: Design
    curves: Curves


Groups = Sequence[tuple[str, Sequence[Line]]]
"""Lines that are drawn together, each set with its title."""


def curves_of(rows: Iterable[Row]) -> Curves:
    points: dict[tuple[str, int | None], list[tuple]] = {}
    for row in rows:
        point = row["round"], row["estimate"], row["mcse"]
        points.setdefault((row["metric"], row["arm"]), []).append(point)
    return {key: tuple(np.array(sorted(curve), float).T) for key, curve in points.items()}


def _styles(groups: Groups) -> dict[str, dict[str, Any]]:
    names = dict.fromkeys(line.name for _, lines in groups for line in lines)
    return {name: line_style(index) for index, name in enumerate(names)}


def _round_label(lines: Iterable[Line]) -> str:
    return _AFTER_A_STOP if any(line.design.stop for line in lines) else "round"


def _draw_bounds(axes: Axes, lines: Sequence[Line]) -> None:
    """Each theorem that applies, once. Bounds lie far above regret, hence the log scale."""
    bounds, bounded = {}, []
    for line in lines:
        if theorem := applicable_theorem(line.arms, line.design):
            rounds = line.curves["pseudo_regret", None][0]
            if (bound := theorem.bound(rounds)).any():
                bounds[theorem.label, bound.tobytes()] = rounds, bound
                bounded.append(line.name)
    for (name, _), (rounds, bound) in bounds.items():
        style: dict[str, Any] = REFERENCE | {"linestyle": ":" if "3.2" in name else "--"}
        axes.plot(rounds, bound, label=f"bound: {name}", **style)
    if bounds:
        log_scale(axes, "y")
    if 0 < len(bounded) < len(lines):
        note = literal(f"bound only for: {'; '.join(bounded)}", width=42)
        axes.text(0.99, 0.02, note, transform=axes.transAxes, ha="right", fontsize=7)


def draw_bias(groups: Groups, title: str = "") -> Figure:
    """A row for each group, and a column for each of the first arms."""
    styles, every = _styles(groups), [line for _, lines in groups for line in lines]
    count = max(len(line.arms) for line in every)
    if count > _MOST_COLUMNS:
        title += f" (first {_MOST_COLUMNS} of {count:,} arms)"
    columns = min(count, _MOST_COLUMNS)
    size = max(2.6, 8 / columns), 2.2
    figure, grid = new_figure(len(groups), columns, title=title, panel=size, sharey="row")
    for row, (name, lines) in zip(grid, groups, strict=True):
        arms = lines[0].arms
        for arm, axes in enumerate(row[: len(arms)]):
            axes.axhline(0, **REFERENCE)
            for line in lines:
                band(axes, *line.curves["bias", arm], line.name, **styles[line.name])
            log_scale(axes, "x")
            heading = f"arm {arms.labels[arm]:.20}, mean {arms.means[arm]:.4g}"
            label(axes, heading, y="" if arm else name or "bias", y_width=28)
        for axes in row[len(arms) :]:
            axes.set_visible(False)
    label(grid[-1, 0], x=_round_label(every))
    legend(figure, grid.flat)
    return figure


def draw_regret(groups: Groups, title: str = "", metric: str = "pseudo_regret") -> Figure:
    """A panel for each group."""
    styles = _styles(groups)
    figure, panels = new_panels(len(groups), title=title, columns=2 if len(groups) == 4 else 3)
    for axes, (name, lines) in zip(panels, groups, strict=True):
        for line in lines:
            band(axes, *line.curves[metric, None], line.name, **styles[line.name])
        log_scale(axes, "x")
        if metric == "pseudo_regret":
            _draw_bounds(axes, lines)
        label(axes, name, _round_label(lines), metric)
    legend(figure, panels)
    return figure


def plot_result(result: "Result") -> Figure:
    """Bias, pulls and regret by round, and the share of runs that have stopped."""
    curves, labels = curves_of(result.curves().to_pylist()), result.arms.labels
    line, stops = Line("", result.arms, result.design, curves), ("stopped", None) in curves
    figure, (panels,) = new_figure(1, 3 + stops, title=repr(result.design), sharex=True)
    for arm, name in enumerate(labels[:_MOST_ARMS]):
        band(panels[0], *curves["bias", arm], f"arm {name}", **line_style(arm))
        band(panels[1], *curves["pulls", arm], **line_style(arm))
    panels[0].axhline(0, **REFERENCE)
    log_scale(panels[0], "x")
    log_scale(panels[1], "y")
    band(panels[2], *curves["pseudo_regret", None], color="black")
    _draw_bounds(panels[2], [line])
    if stops:
        band(panels[3], *curves["stopped", None], color="black")
    some = f", first {_MOST_ARMS} of {len(labels):,} arms" * (len(labels) > _MOST_ARMS)
    titles = (f"Bias of the sample mean{some}", f"Pulls{some}", "Pseudo-regret", "Share stopped")
    for axes, title in zip(panels, titles, strict=False):
        label(axes, title, _round_label([line]))
    legend(figure, panels)
    return figure
