"""Metrics compared across cells, with 95% Monte Carlo intervals."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rmab_fast.inference.metrics import SAMPLE_MEAN
from rmab_fast.report.selection import Entry, Key, Names, grouped, scenarios, spread
from rmab_fast.report.style import (
    REFERENCE,
    Z_95,
    Figure,
    label,
    legend,
    line_style,
    literal,
    log_scale,
    new_panels,
    point_style,
)
from rmab_fast.report.tables import Estimate, estimate_of, target_of

_MOST_PANELS, _MOST_SERIES, _MOST_NAMED = 12, 14, 30
_REGRET = (None, "pseudo_regret", None, None)
Points = dict[Entry, Estimate]


def tracks(entries: Sequence[Entry], metric: str, paired: bool = False) -> list[Key]:
    """The rows that have this metric: only the contrasts', if every method has some."""
    rows = (entry.comparisons if paired else entry.summary for entry in entries)
    keys = list(dict.fromkeys(key for keys in rows for key in keys if key[1] == metric))
    contrasts = [key for key in keys if key[3] is not None]
    return contrasts if {key[0] for key in contrasts} == {key[0] for key in keys} else keys


def target_name(entries: Sequence[Entry], key: Key) -> str:
    """The arm or contrast by name, or by index if the cells name their arms differently."""
    arms = [arm for arm in key[2:] if arm is not None]
    labels = {entry.cell.arms.labels for entry in entries}
    shared = labels.pop() if len(labels) == 1 else [*map(str, range(max(arms, default=0) + 1))]
    return target_of({"arm": key[2], "versus": key[3]}, shared)


def worst_bias(entry: Entry) -> Estimate:
    """The sample mean's bias in the arm where it is furthest from zero."""
    rows = (entry.summary[SAMPLE_MEAN, "bias", k, None] for k in range(len(entry.cell.arms)))
    return estimate_of(max(rows, key=lambda row: abs(row["estimate"])))


def _nominal(metric: str, alpha: float, paired: bool) -> float | None:
    if paired or "bias" in metric:
        return 0.0
    return {"coverage": 1 - alpha, "type1_error": alpha, "familywise_error": alpha}.get(metric)


def _bars(estimates: Sequence[Estimate]) -> tuple[Any, Any]:
    """Values and half-widths. What is infinite cannot be drawn."""
    values, errors = np.where(np.isfinite(array := np.array(estimates, float).T), array, np.nan)
    return values, Z_95 * errors


def _series(names: Names, x: str | None) -> dict[str, list[Entry]]:
    """Cells that differ only in `x`, or if that makes too many sets, that share a first part."""
    series = grouped(names.entries, lambda entry: names(entry, without=x))
    for column in names.varying if len(series) > _MOST_SERIES else ():
        if len(names.values(column)) < _MOST_SERIES:
            return grouped(names.entries, names.keeping({column}))
    return series if len(series) <= _MOST_SERIES else {"": list(names.entries)}


def _against(
    axes: Axes, points: Points, series: dict[str, list[Entry]], x: dict[Entry, Any]
) -> None:
    """A line for each series. A cell without the parameter is level, with its bar at the left."""
    for index, (name, entries) in enumerate(series.items()):
        style = line_style(index) | point_style(index)
        style.update(label=literal(name), ms=3.5, lw=1)
        along = [e for e in entries if e in points and x[e] is not None]
        if along := sorted(along, key=x.__getitem__):
            places = [x[entry] for entry in along]
            axes.errorbar(
                places, *_bars([points[entry] for entry in along]), elinewidth=0.4, **style
            )
        for entry in entries:
            if entry in points and x[entry] is None:
                (value,), (half,) = _bars([points[entry]])
                axes.axhline(value, **style).set_marker("")
                edge: Any = {"transform": axes.get_yaxis_transform(), "color": style["color"]}
                axes.plot([0.004 * index] * 2, [value - half, value + half], lw=0.6, **edge)
    _fit_scale(axes, "x", [x[e] for e in points if x[e] is not None])


def _fit_scale(axes: Axes, which: str, values: Sequence[float]) -> None:
    if values and 0 < 15 * min(values) < max(values):
        log_scale(axes, which)


def _by_number(axes: Axes, points: Points, series: dict[str, list[Entry]]) -> None:
    for index, (name, entries) in enumerate(series.items()):
        if entries := [entry for entry in entries if entry in points]:
            bars, style = _bars([points[entry] for entry in entries]), point_style(index)
            numbers = [entry.number for entry in entries]
            axes.errorbar(numbers, *bars, ls="", ms=2.5, lw=0.5, label=literal(name), **style)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def _row_labels(names: Names) -> list[str]:
    return [literal(f"{entry.number}. {names(entry)}", width=60) for entry in names.entries]


def _by_name(axes: Axes, points: Points, names: Names) -> None:
    rows = [row for row, entry in enumerate(names.entries) if entry in points]
    values, halves = _bars([points[names.entries[row]] for row in rows])
    axes.errorbar(values, rows, xerr=halves, ls="", ms=4, lw=1.2, **point_style(0))
    texts = _row_labels(names)
    axes.set_yticks(range(len(texts)), texts)
    axes.set_ylim(len(texts) - 0.5, -0.5)


def draw_metrics(
    entries: Sequence[Entry],
    metrics: Sequence[str],
    title: str = "",
    *,
    x: str | None = None,
    method: str | None = None,
    paired: bool = False,
) -> Figure:
    """A panel for each metric, method and target: lines over a parameter, or else a dot a cell."""
    keys = [[k for k in tracks(entries, m, paired) if method in (None, k[0])] for m in metrics]
    # Where panels run out, each metric and method keeps its first targets.
    sets = [ks for found in keys for ks in grouped(found, lambda key: key[0]).values()]
    count = sum(map(len, sets))
    each = count if count <= _MOST_PANELS else max(_MOST_PANELS // len(sets), 1)
    shown = [key for ks in sets for key in ks[:each]]
    if len(shown) < count:
        title += f" ({len(shown)} of {count:,} panels)"
    names = Names(entries)
    lines = grouped(entries, lambda entry: names(entry, without=x or names.axis))
    x = x or (names.axis if len(lines) <= _MOST_SERIES else None)
    named = not x and len(entries) <= _MOST_NAMED
    size: dict[str, Any] = {}
    if named:
        row = 0.22 + 0.13 * max(text.count("\n") for text in _row_labels(names))
        size = {"panel": (4.4, 1 + row * len(entries)), "sharey": True}
    columns = 2 if all(len(found) == 2 for found in keys) else 3
    figure, panels = new_panels(len(shown), columns, title=title.strip(), **size)
    first_panels: dict[str, Axes] = {}
    series = lines if x else _series(names, names.axis)
    for axes, key in zip(panels, shown, strict=True):
        rows = {e: (e.comparisons if paired else e.summary).get(key) for e in entries}
        points = {entry: estimate_of(row) for entry, row in rows.items() if row}
        for alpha in {entry.cell.analysis.alpha for entry in points}:
            if (level := _nominal(key[1], alpha, paired)) is not None:
                (axes.axvline if named else axes.axhline)(level, **REFERENCE)
        if (first := first_panels.setdefault(key[1], axes)) is not axes:
            (axes.sharex if named else axes.sharey)(first)
        quantity = key[1] + " minus the baseline's" * paired
        if named:
            _by_name(axes, points, names)
            label(axes, x=quantity)
        elif x:
            _against(axes, points, series, {entry: names.value(entry, x) for entry in points})
            arm = target_name(entries, (None, "", names.moving_arm, None))
            label(axes, x=f"mean of arm {arm}" if x == "arms_means" else x, y=quantity)
        else:
            _by_number(axes, points, series)
            label(axes, x="cell", y=quantity)
        target = target_name(list(points), key)
        label(axes, ", ".join(filter(None, (key[0], target and f"arm {target}"))))
    legend(figure, panels)
    return figure


def frontier(entries: Sequence[Entry]) -> list[Entry]:
    """The cells that no other beats in both regret and bias, from the least regret."""
    front, least = [], math.inf
    for _, bias, _, entry in sorted((*_place(entry), entry.number, entry) for entry in entries):
        if bias < least:
            front.append(entry)
            least = bias
    return front


def _place(entry: Entry) -> tuple[float, float]:
    return entry.summary[_REGRET]["estimate"], abs(worst_bias(entry).value or 0)


def draw_frontier(entries: Sequence[Entry]) -> Figure:
    """A panel for each set of arms and horizon. Cells on the frontier carry their numbers."""
    every, outer = scenarios(entries), Names(entries).of_scenarios()
    shown = spread(every, _MOST_PANELS)
    note = f" ({len(shown)} of {len(every):,} settings)" * (len(shown) < len(every))
    size = (8, 4.6) if len(shown) == 1 else (4.4, 3.3)
    figure, panels = new_panels(len(shown), title=f"Bias-regret frontier{note}", panel=size)
    styles: dict[str, dict[str, Any]] = {}
    for axes, cells in zip(panels, shown, strict=True):
        names = Names(cells)
        for name, members in _series(names, names.axis).items():
            style = styles.setdefault(name, point_style(len(styles)))
            regret, across = _bars([estimate_of(entry.summary[_REGRET]) for entry in members])
            bias, up = _bars([worst_bias(entry) for entry in members])
            axes.errorbar(
                regret, abs(bias), up, across, ls="", ms=4, lw=0.5, label=literal(name), **style
            )
        front = frontier(cells)
        places = np.array([_place(entry) for entry in front])
        axes.step(*places.T, where="post", label="frontier, with cell numbers", **REFERENCE)
        for entry in spread(front, 10):
            text: dict[str, Any] = {"textcoords": "offset points", "fontsize": 8, "ha": "right"}
            axes.annotate(str(entry.number), _place(entry), (-3, -9), **text)
        _fit_scale(axes, "x", [_place(entry)[0] for entry in cells])
        label(axes, outer(cells[0]) if outer.parts else "", "pseudo_regret", "largest |bias|")
    legend(figure, panels)
    return figure
