"""The look that all plots share. No figure touches pyplot or matplotlib's global settings."""

import io
import reprlib
import textwrap
from collections.abc import Iterable
from typing import Any

import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter
from numpy.typing import ArrayLike

from rmab_fast.errors import InputError
from rmab_fast.report.charts import COLOURS, Z_95
from rmab_fast.tabular import text_of

REFERENCE: dict[str, Any] = {
    "color": "0.35",
    "linewidth": 0.9,
    "linestyle": (0, (4, 3)),
    "zorder": 3,
}
"""For a line that results are judged against: zero, a nominal level, a bound."""
_DASHES = ("-", "--", ":", "-.")
_MARKERS = "osD^vPX*"


class Figure(matplotlib.figure.Figure):
    """A matplotlib figure that a notebook can show although pyplot does not know it."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def literal(text: object, width: int = 0) -> str:
    """Users' text, with no `$` left to start a formula, in up to four lines of `width`."""
    plain = text_of(text)
    if width:
        plain = textwrap.fill(plain, width, max_lines=4, placeholder=" …")
    return plain.replace("$", r"\$")


def new_figure(
    rows: int = 1,
    columns: int = 1,
    *,
    title: str = "",
    panel: tuple[float, float] = (4.2, 3.1),
    layout: Any = "constrained",
    **sharing: Any,
) -> tuple[Figure, Any]:
    """A figure and its rows × columns array of axes. `panel` is the size of each, in inches."""
    figure = Figure(figsize=(panel[0] * columns, panel[1] * rows + 0.5), dpi=110, layout=layout)
    grid = figure.subplots(rows, columns, squeeze=False, **sharing)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8, grid_color="0.92", gridOn=True)
        axes.set_axisbelow(True)
    if title:
        figure.suptitle(literal(title, int(11 * figure.get_figwidth())), fontsize=11)
    return figure, grid


def new_panels(count: int, columns: int = 3, **options: Any) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels, in rows of at most `columns`. One alone is drawn wide."""
    if count == 1:
        width, height = options.get("panel", (7, 3.6))
        options["panel"] = max(width, 7), height
    figure, grid = new_figure(-(-count // columns), min(count, columns), **options)
    for axes in grid.flat[count:]:
        axes.set_visible(False)
    return figure, list(grid.flat[:count])


def given_panels(ax: Any, count: int, columns: int) -> list[Axes]:
    """The user's axes for `count` panels. If one is given for several, they divide its place."""
    given = list(np.ravel(ax))
    if not given or not all(isinstance(axes, Axes) for axes in given):
        raise InputError(f"ax = {reprlib.repr(ax)}: should be matplotlib axes, or a list of them")
    if len(given) == count:
        return given
    if len(given) > 1 or not (place := given[0].get_subplotspec()):
        raise InputError(
            f"this plot has {count} panels, and ax has {len(given)}: give one for each"
        )
    grid = place.subgridspec(-(-count // columns), columns)
    given[0].set_subplotspec(grid[0])
    return given + [given[0].figure.add_subplot(grid[index]) for index in range(1, count)]


def label(axes: Axes, title: str = "", x: str = "", y: str = "", y_width: int = 40) -> None:
    """Name a panel and its axes. What is not given stays as it is."""
    if title:
        width = max(int(14 * axes.bbox.width / axes.figure.dpi), 30)
        axes.set_title(
            literal(title, width), fontsize=9, y=1
        )  # a fixed y saves measuring the ticks
    if x:
        axes.set_xlabel(literal(x), fontsize=9)
    if y:
        axes.set_ylabel(literal(y, y_width), fontsize=9)


def log_scale(axes: Axes, which: str) -> None:
    """A log axis for data already drawn. Minor ticks and typeset powers would triple its cost."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    narrow = axis.get_data_interval()[1] < 60 * axis.get_minpos()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if narrow else (1,)))
    axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    axis.set_minor_locator(NullLocator())


def line_style(index: int) -> dict[str, Any]:
    """The colour and dashes of a series. The first 28 all differ."""
    lap, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": _DASHES[lap % len(_DASHES)]}


def point_style(index: int) -> dict[str, Any]:
    """The colour and marker of a series. The first 56 all differ."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def band(
    axes: Axes, x: ArrayLike, estimate: ArrayLike, error: ArrayLike, name: str = "", **style: Any
) -> None:
    """A curve inside its pointwise 95% Monte Carlo band."""
    middle, half = np.asarray(estimate, float), Z_95 * np.asarray(error, float)
    style.setdefault("linewidth", 1.4)
    (line,) = axes.plot(x, middle, label=literal(name), **style)
    axes.fill_between(x, middle - half, middle + half, color=line.get_color(), alpha=0.18, lw=0)


def legend(figure: Figure | Axes, panels: Iterable[Any], **options: Any) -> None:
    """One legend below a figure or inside axes, with each named line or set of error bars once."""
    named = {
        str(artist.get_label()): artist
        for axes in panels
        for artist in (*axes.containers, *axes.lines)
        # Matplotlib's own search would also drop a user's name that starts with "_".
        if not str(artist.get_label() or "_child").startswith(("_child", "_container", "_nolegend"))
    }
    if named and isinstance(figure, Axes):
        figure.legend(named.values(), named.keys(), fontsize=8, **options)
    elif named and isinstance(figure, Figure):
        columns = int(figure.get_figwidth() / (0.7 + 0.07 * max(map(len, named))))
        place = "outside lower center" if figure.get_layout_engine() else "lower center"
        defaults: dict[str, Any] = {"loc": place, "ncols": max(columns, 1), "fontsize": 8}
        figure.legend(named.values(), named.keys(), frameon=False, **defaults | options)
        figure.set_figheight(figure.get_figheight() + 0.18 * (len(named) // defaults["ncols"]))
