"""What a plot shows, apart from how it is drawn.

A `Chart` covers many cells, and every list and array in it has a row for each. `drawing.py` draws
it with matplotlib, and `web/plots.js` in the page, for whichever cells pass the page's filters.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

from rmab_fast.report.estimates import Array, Values
from rmab_fast.report.selection import grouped

Z_95 = 1.959964
MOST_BARS = 40
"""A line through more points has a band instead of bars. A frontier has bars on twice as many."""
LEAST_LOG_RATIO = 5
"""An axis whose values span less than this factor is linear, whatever its layout says."""
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


class Layout(NamedTuple):
    """Where each cell goes in a chart.

    `form` is a banded curve for each cell, a line through the cells of each series, a named row
    for each series, or a dot for each cell with a frontier. Cells of different `settings` or
    `facets` never share a panel. Past the `most` series, those of lowest rank are drawn, and every
    one of rank 0. `names` identify single cells.
    """

    form: Literal["curves", "lines", "rows", "frontier"]
    settings: Sequence[str]
    facets: Sequence[str]
    series: Sequence[str]
    names: Sequence[str]
    ranks: Sequence[int]
    most: int
    x_label: str = ""
    x: Array | None = None
    x_mcse: Array | None = None
    log_x: bool = False


class Panel(NamedTuple):
    """One quantity. `level` is what it is judged against, and `bound` a named curve above it."""

    title: str
    label: str
    values: Values
    metric: str
    method: str | None = None
    level: Array | None = None
    bound: Array | None = None
    bound_names: Sequence[str] = ()
    log_y: bool = False


class Chart(NamedTuple):
    title: str
    layout: Layout
    panels: Sequence[Panel]


def _coarse_to_fine(count: int) -> list[int]:
    """A rank for each of `count` things in a line: the ends, the middle, the quarters, ..."""
    order, gaps = [0, count - 1][:count], [(0, count - 1)]
    for low, high in gaps:
        if high - low > 1:
            order.append(middle := (low + high) // 2)
            gaps += [(low, middle), (middle, high)]
    return sorted(range(count), key=order.__getitem__)


def ranked(series: Sequence[str], *groups: Sequence[Hashable]) -> list[int]:
    """Ranks under which a sample spans each group of cells evenly, and leaves out no group."""
    ranks, keys = [0] * len(series), list(zip(*groups, strict=True))
    for rows in grouped(range(len(series)), keys.__getitem__).values():
        names = dict.fromkeys(series[row] for row in rows)
        rank = dict(zip(names, _coarse_to_fine(len(names)), strict=True))
        for row in rows:
            ranks[row] = rank[series[row]]
    return ranks


def most_in_a_group(values: Sequence[Hashable], *groups: Sequence[Hashable]) -> int:
    """The largest number of different values among cells that agree in all the `groups`."""
    return max(Counter(row[1:] for row in set(zip(values, *groups, strict=True))).values())


def sampled(layout: Layout, rows: Sequence[int]) -> dict[str, list[int]]:
    """The series to draw of these cells, each with its cells."""
    series = grouped(rows, layout.series.__getitem__)
    ranks = {name: layout.ranks[members[0]] for name, members in series.items()}
    lowest = set(sorted(ranks, key=ranks.__getitem__)[: layout.most])
    return {name: members for name, members in series.items() if name in lowest or not ranks[name]}


def frontier(x: Array, y: Array, rows: Sequence[int]) -> list[int]:
    """The cells that no other beats in both, from the least x."""
    front: list[int] = []
    for row in sorted(rows, key=lambda row: (x[row, 0], y[row, 0])):
        if not front or y[row, 0] < y[front[-1], 0]:
            front.append(row)
    return front
