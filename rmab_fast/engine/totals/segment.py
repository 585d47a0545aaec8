"""A *segment* is a run of rounds in which neither the way of giving arms nor any mean changes.

Looks, the end of the opening, steps of drift and the last round that a delayed look sees all end
one. This is what a group knows of the segment in play.
"""

from typing import Any, TypeAlias

import numpy as np
from numba import from_dtype, types

from rmab_fast.engine.group import GROUP_TYPE, LEVEL, PULLS, Group, rows_of, traits_of, view
from rmab_fast.native.records import HEADER_WORDS, fields, viewer
from rmab_fast.native.routine import inline
from rmab_fast.random.sequences import READER

# How a segment's arms are given: independently, by the row `PROBABILITY`, with fixed chances or
# with those of a random opening; in turn; or in random order from what is left of each arm's quota.
WEIGHTED, FIXED, AT_RANDOM, TURNS, SHUFFLED = range(5)

_ARRAYS: dict[str, tuple[Any, int]] = {
    "totals": ("f8", 3),  # arm × (n, and the law's own totals) × lane
    "columns": ("f8", 3),  # what the law knows of each arm
    "chances": ("f8", 1),  # the fixed ones
    "gaps": ("f8", 1),  # under drift, what each arm's mean lacks of the best
    "in_transit": ("f8", 3),  # (look, statistic) × arm × slot: what later looks will see
    "reward_readers": (READER, 1),
    "arm_readers": (READER, 1),  # just one
    "counts": ("f8", 1),  # scratch for one lane: a number of rounds, then each arm's share
    "saved": ("f8", 2),
}
Segment: TypeAlias = Any
SEGMENT = np.dtype(
    [
        *fields("i8", "first last order quota"),  # `last` is 0 between segments
        # The lanes whose checkpoints and whose traces are written, and how far the next one has
        # got, so that a pause can come in between.
        *fields("i8", "marked traced step"),
        *fields("i8", "next_seen sent received"),  # the next look to keep totals for, and counts
        *fields("i8", "opening_order later_order delay ends_at_checkpoints"),
        *fields("i8", " ".join(_ARRAYS), HEADER_WORDS),
    ]
)
_SEGMENT = from_dtype(SEGMENT)
_segments = viewer(GROUP_TYPE, "segment_array", _SEGMENT[::1])
_levels = view("levels")


def array_of(name: str) -> Any:
    """Make the function by which compiled code reaches one of a segment's arrays."""
    kind, dimensions = _ARRAYS[name]
    return viewer(_SEGMENT, name, types.Array(from_dtype(np.dtype(kind)), dimensions, "C"))


totals_of, columns_of, gaps_of = map(array_of, ("totals", "columns", "gaps"))


@inline
def segment_of(group: Group) -> Segment:
    return _segments(group)[0]


@inline
def level_of(group: Group, k: int, lane: int) -> float:
    levels = _levels(group)
    if len(levels):
        return levels[group.streams.replication[lane] - group.start, k]
    return traits_of(group)[LEVEL, k]


@inline
def add_totals(group: Group, k: int, lane: int, n: float, sums: tuple[float, float]) -> None:
    rows, row = rows_of(group), np.uint64(group.arrived)
    rows[row, k, lane] += n
    rows[row + np.uint64(1), k, lane] += sums[0]
    rows[row + np.uint64(2), k, lane] += sums[1]
    rows[PULLS, k, lane] = rows[row, k, lane]  # no outcome is missing
    group.cost[lane] += n * gaps_of(segment_of(group))[k]
