"""The plots of a run. Each takes a `Run` or its folder, and parameters that pick some cells."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any

from rmab_fast.errors import InputError, unknown
from rmab_fast.model.spec import validated
from rmab_fast.report.metric_plots import draw_frontier, draw_metrics
from rmab_fast.report.plots import Groups, Line, curves_of, draw_bias, draw_regret
from rmab_fast.report.selection import Entry, Names, Selection, grouped, scenarios, spread
from rmab_fast.report.style import COLOURS, Figure
from rmab_fast.study import Run

Source = Run | str | PathLike[str]
MOST_GROUPS = 12


def _split(entries: list[Entry], reference: Sequence[Entry] = ()) -> list[list[Entry]]:
    """Sets with a colour for each cell. Only the values of one parameter are ever thinned."""
    names, room = Names(entries), len(COLOURS) - len(reference)
    column = next((name for name in names.varying if name != names.axis), None)
    if len(entries) <= room or column is None or len(names.varying) == 1:
        return [[*reference, *spread(entries, room)]]
    parts = grouped(entries, lambda entry: entry.parameters[column])
    if len(parts.get("none", ())) == 1 and not reference:
        reference = parts.pop("none")  # the plain design is worth seeing beside each variant
    return [group for part in parts.values() for group in _split(part, reference)]


def curve_groups(
    selection: Selection, entries: Sequence[Entry], most: int = MOST_GROUPS
) -> tuple[Groups, str]:
    """Cells in sets that are readable together, and a note if any had to be left out."""
    names, groups = Names(entries), []
    sets = spread([group for cells in scenarios(entries) for group in _split(cells)], most)
    inner = {column for cells in sets for column in Names(cells).varying}
    own, shared = names.keeping(inner), names.keeping(set(names.varying) - inner)
    curves = {entry: curves_of(selection.curves(entry)) for cells in sets for entry in cells}
    for cells in sets:
        # An incomplete run may lack some curves.
        if lines := [
            Line(own(e), e.cell.arms, e.cell.design, curves[e]) for e in cells if curves[e]
        ]:
            groups.append((shared(cells[0]) if shared.parts else "", lines))
    shown = sum(map(bool, curves.values()))
    note = f" ({shown} of {len(entries):,} cells, evenly spaced)" * (shown < len(entries))
    return groups, note


def _plot_curves(draw: Callable[[Groups, str], Figure], title: str, cells: Selection) -> Figure:
    groups, note = curve_groups(cells, cells.entries)
    if not groups:
        raise InputError("these cells have no curves yet: run their sweep again")
    return draw(groups, title + note)


def plot_bias(run: Source, /, **where: Any) -> Figure:
    """Each arm's bias by round, with 95% Monte Carlo bands."""
    return _plot_curves(draw_bias, "Bias of the sample mean", Selection(run, **where))


def plot_regret(run: Source, /, **where: Any) -> Figure:
    """Pseudo-regret by round, under the bound of Theorem 3.1 or 3.2 where one applies."""
    return _plot_curves(draw_regret, "Regret", Selection(run, **where))


def plot_metric(
    run: Source,
    metric: str | Sequence[str],
    /,
    *,
    x: str | None = None,
    method: str | None = None,
    paired: bool = False,
    **where: Any,
) -> Figure:
    """One or more metrics of every cell, with 95% Monte Carlo intervals and any nominal level.

    `x` is a numeric parameter to plot against, by default the one with the most values. `paired`
    plots each cell's difference from its baseline.
    """
    entries = Selection(run, **where).entries
    metrics = validated("metric", [metric] if isinstance(metric, str) else metric, tuple[str, ...])
    keys = {key for entry in entries for key in (entry.comparisons if paired else entry.summary)}
    if not keys:
        raise InputError("these cells have no paired differences: give the study a baseline")
    methods = {key[0] for key in keys if key[0]}
    if method is not None and method not in methods:
        raise unknown("method", method, methods)
    known = {key[1] for key in keys if method in (None, key[0])}
    for name in metrics or [""]:
        if name not in known:
            raise unknown("metric", name, known)
    names = Names(entries)
    axes = [column for column in names.varying if names.is_numeric(column)]
    if x is not None and x not in axes:
        raise unknown("numeric parameter that varies", x, axes)
    return draw_metrics(entries, metrics, x=x, method=method, paired=paired)


def plot_frontier(run: Source, /, **where: Any) -> Figure:
    """Each design's largest absolute bias against its regret, and the designs that none beats."""
    return draw_frontier(Selection(run, **where).entries)
