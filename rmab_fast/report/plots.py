"""Curves of one cell."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rmab_fast.report.style import REFERENCE, Figure, band, label, legend, line_style, new_figure
from rmab_fast.report.tables import Row

if TYPE_CHECKING:
    from rmab_fast.simulation import Result

MOST_ARMS = 12
Vector = NDArray[np.float64]
Curves = dict[tuple[str, int | None], tuple[Vector, Vector, Vector]]
"""For each metric and arm: the rounds, the estimates and their errors."""


def curves_of(rows: Iterable[Row]) -> Curves:
    points: dict[tuple[str, int | None], list[tuple]] = {}
    for row in rows:
        point = row["round"], row["estimate"], row["mcse"]
        points.setdefault((row["metric"], row["arm"]), []).append(point)
    return {key: tuple(np.array(sorted(curve), float).T) for key, curve in points.items()}


def plot_result(result: "Result") -> Figure:
    """Bias, share of pulls and regret by round, with 95% Monte Carlo bands."""
    curves, labels = curves_of(result.curves().to_pylist()), result.arms.labels
    stops = ("stopped", None) in curves
    figure, (panels,) = new_figure(1, 3 + stops, title=repr(result.design), sharex=True)
    for arm, name in enumerate(labels[:MOST_ARMS]):
        band(panels[0], *curves["bias", arm], f"arm {name}", **line_style(arm))
        band(panels[1], *curves["pulls", arm], **line_style(arm))
    shown = f", first {MOST_ARMS} of {len(labels):,} arms" if len(labels) > MOST_ARMS else ""
    panels[0].axhline(0, **REFERENCE)
    panels[0].set_xscale("log")
    panels[1].set_yscale("log")
    label(panels[0], f"Bias of the sample mean{shown}", "round")
    label(panels[1], f"Pulls{shown}", "round")
    band(panels[2], *curves["pseudo_regret", None], color="black")
    label(panels[2], "Pseudo-regret", "round")
    if stops:
        band(panels[3], *curves["stopped", None], color="black")
        label(panels[3], "Share stopped", "round (a stopped run keeps its final values)")
    legend(figure, panels)
    return figure
