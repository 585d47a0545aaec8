"""Draw a `Chart` with matplotlib."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes

from rmab_fast.report.charts import (
    LEAST_LOG_RATIO,
    MOST_BARS,
    Z_95,
    Chart,
    Layout,
    Panel,
    frontier,
    sampled,
)
from rmab_fast.report.estimates import Array
from rmab_fast.report.selection import grouped, spread
from rmab_fast.report.style import (
    REFERENCE,
    Figure,
    band,
    given_panels,
    label,
    legend,
    line_style,
    literal,
    log_scale,
    new_figure,
    point_style,
)

_MOST_GROUPS, _MOST_NAMED = 12, 7
_ROW_WIDTH = 60  # characters in a line of a row's name


class Plot(NamedTuple):
    """One panel of the cells of one setting and facet. `styles` numbers the chart's series."""

    layout: Layout
    panel: Panel
    series: dict[str, list[int]]
    styles: dict[str, int]

    @property
    def rows(self) -> list[int]:
        return [row for members in self.series.values() for row in members]

    def points(self, rows: Sequence[int]) -> tuple[Array, Array]:
        """Estimates and half-widths. What is infinite cannot be drawn."""
        estimate, mcse = (
            np.where(np.isinf(a[rows, 0]), np.nan, a[rows, 0]) for a in self.panel.values
        )
        return estimate, Z_95 * mcse


def _curves(axes: Axes, plot: Plot, x: Array) -> None:
    panel, (estimate, mcse) = plot.panel, plot.panel.values
    bounds: dict[tuple[str, tuple], list[str]] = {}
    for name, rows in plot.series.items():
        style = line_style(plot.styles[name]) if name else {"color": "black"}
        for row in rows:
            known = ~np.isnan(x[row])
            band(axes, x[row, known], estimate[row, known], mcse[row, known], name, **style)
            if panel.bound is not None and panel.bound_names[row]:
                curve = tuple(x[row, known]), tuple(panel.bound[row, known])
                bounds.setdefault((panel.bound_names[row], curve), []).append(name)
    for name, curve in bounds:
        style = dict(REFERENCE, linestyle=":" if "3.2" in name else "--")
        axes.plot(*curve, label=name, **style)
    if bounds or panel.log_y:  # bounds lie far above regret
        log_scale(axes, "y")
    if 0 < len(bounded := [name for names in bounds.values() for name in names]) < len(plot.series):
        note = literal(f"bound only for: {'; '.join(bounded)}", width=42)
        axes.text(0.02, 0.99, note, transform=axes.transAxes, va="top", fontsize=7)


def _lines(axes: Axes, plot: Plot, x: Array) -> None:
    """A cell without the parameter is a level line, with its bar at the left."""
    for name, rows in plot.series.items():
        index = plot.styles[name]
        style: dict[str, Any] = line_style(index) | point_style(index) | {"ms": 3.5, "lw": 1}
        style["label"] = literal(name)
        along = sorted((row for row in rows if not np.isnan(x[row, 0])), key=lambda row: x[row, 0])
        if len(along) > MOST_BARS:
            estimate, half = plot.points(along)
            band(axes, x[along, 0], estimate, half / Z_95, name, **line_style(index))
        elif along:
            axes.errorbar(x[along, 0], *plot.points(along), elinewidth=0.4, **style)
        for value, half in zip(*plot.points([r for r in rows if np.isnan(x[r, 0])]), strict=True):
            axes.axhline(value, **style).set_marker("")
            edge: Any = {"transform": axes.get_yaxis_transform(), "color": style["color"]}
            axes.plot([0.004 * index] * 2, [value - half, value + half], lw=0.6, **edge)


def _frontier(axes: Axes, plot: Plot, x: Array) -> None:
    layout, y = plot.layout, plot.panel.values.estimate
    barred = len(plot.rows) <= 2 * MOST_BARS
    for name, rows in plot.series.items():
        style: dict[str, Any] = point_style(plot.styles[name]) | {"ls": "", "ms": 4, "lw": 0.5}
        values, halves = plot.points(rows)
        if barred and layout.x_mcse is not None:
            style |= {"xerr": Z_95 * layout.x_mcse[rows, 0], "yerr": halves}
        axes.errorbar(x[rows, 0], values, label=literal(name), **style)
    front = frontier(x, y, plot.rows)
    axes.step(x[front, 0], y[front, 0], where="post", label="frontier", **REFERENCE)
    # The frontier falls from left to right, so names stacked in its order cannot overlap.
    named = spread(front, _MOST_NAMED)
    for place, row in enumerate(named):
        axes.annotate(
            literal(layout.names[row], 34),
            (x[row, 0], y[row, 0]),
            (1.03, 1 - (place + 0.5) / len(named)),
            textcoords="axes fraction",
            va="center",
            fontsize=7,
            arrowprops={"arrowstyle": "-", "color": "0.75", "lw": 0.5, "relpos": (0, 0.5)},
        )


def _rows(axes: Axes, plot: Plot) -> None:
    names = list(plot.styles)
    places = [plot.styles[plot.layout.series[row]] for row in plot.rows]
    values, halves = plot.points(plot.rows)
    axes.errorbar(values, places, xerr=halves, ls="", ms=4, lw=1.2, **point_style(0))
    axes.set_yticks(range(len(names)), [literal(name, _ROW_WIDTH) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)


def _draw_plot(axes: Axes, plot: Plot, heading: str) -> None:
    layout, panel = plot.layout, plot.panel
    for level in () if panel.level is None else np.unique(panel.level[plot.rows]):
        (axes.axvline if layout.x is None else axes.axhline)(level, **REFERENCE)
    title = "; ".join(filter(None, (heading, panel.title)))
    if layout.x is None:
        _rows(axes, plot)
        label(axes, title, panel.label)
        return
    {"curves": _curves, "lines": _lines, "frontier": _frontier}[layout.form](axes, plot, layout.x)
    low, high = axes.xaxis.get_minpos(), axes.xaxis.get_data_interval()[1]
    if layout.log_x and high > LEAST_LOG_RATIO * low:
        log_scale(axes, "x")
    label(axes, title, layout.x_label, panel.label)


def _groups(layout: Layout) -> tuple[dict[tuple[str, str], list[int]], str]:
    """The cells of each setting and facet, and a note if some settings had to be left out."""
    settings = grouped(range(len(layout.series)), layout.settings.__getitem__)
    facets = {name: grouped(rows, layout.facets.__getitem__) for name, rows in settings.items()}
    kept = spread(list(facets), max(_MOST_GROUPS // max(map(len, facets.values())), 1))
    groups = {(name, facet): rows for name in kept for facet, rows in facets[name].items()}
    return groups, f" ({len(kept)} of {len(settings):,} settings)" * (len(kept) < len(settings))


def _shape(chart: Chart, groups: int, names: Sequence[str]) -> tuple[int, tuple[float, float]]:
    """The number of columns, and each panel's size in inches."""
    count, form = len(chart.panels), chart.layout.form
    total = count * groups
    columns = count if form == "curves" and count > 1 else min(total, 2 if total == 4 else 3)
    if form == "rows":
        lines = max(literal(name, _ROW_WIDTH).count("\n") for name in names)
        return columns, (3.2 + 3.5 / columns, 1.2 + (0.22 + 0.13 * lines) * len(names))
    if form == "frontier":
        return min(total, 2), (8, 4.4) if total == 1 else (6.4, 3.6)
    return columns, (max(7 / columns, 4.2 if columns <= 3 else 3.1), 3.6 if total == 1 else 2.9)


def draw(chart: Chart, ax: Any = None) -> Figure:
    """`ax` is axes for each panel, or one whose place they share. By default a figure is made."""
    layout, styles = chart.layout, dict[str, int]()
    groups, note = _groups(layout)
    one_setting = len(set(layout.settings)) == 1
    plots, drawn = [], 0
    for (setting, facet), rows in groups.items():
        series = sampled(layout, rows)
        drawn += sum(map(len, series.values()))
        heading = "; ".join(filter(None, ("" if one_setting else setting, facet)))
        for name in series:
            styles.setdefault(name, len(styles))
        for panel in chart.panels:
            known: Any = ~np.isnan(panel.values.estimate).all(axis=1)
            own = {
                name: kept for name, rs in series.items() if (kept := [r for r in rs if known[r]])
            }
            plots.append((heading, Plot(layout, panel, own, styles)))
    if drawn < (every := sum(map(len, groups.values()))):
        note += f" ({drawn:,} of {every:,} cells, some of each kind)"
    columns, size = _shape(chart, len(groups), list(styles))
    if ax is None:
        title = chart.title + note + f": {layout.settings[0]}" * one_setting
        figure, grid = new_figure(-(-len(plots) // columns), columns, title=title, panel=size)
        panels = list(grid.flat)
    else:
        panels = given_panels(ax, len(plots), columns)
        figure = cast(Figure, panels[0].get_figure(root=True))
    firsts: dict[tuple[str, str], Axes] = {}
    for place, (axes, (heading, plot)) in enumerate(zip(panels, plots, strict=False)):
        if ax is None and (first := firsts.setdefault((heading, plot.panel.metric), axes)) != axes:
            (axes.sharex if layout.form == "rows" else axes.sharey)(first)
        # In the user's own figure, the first panel carries what a title would have said.
        if ax is not None and not place:
            heading = "; ".join(filter(None, (layout.settings[0] * one_setting, heading))) + note
        _draw_plot(axes, plot, heading)
        if layout.form == "rows" and place % columns:
            axes.tick_params(labelleft=False)
    if ax is None:
        for axes, (_, plot) in zip(panels, plots, strict=False):
            axes.set_visible(bool(plot.series))
        for axes in panels[len(plots) :]:
            axes.set_visible(False)
    legend(figure if ax is None else panels[0], panels)
    return figure
