"""Exact laws of the totals of n independent rewards, and of those rewards given their totals.

Totals are a row of numbers that add up: n, and then the law's own. An *item* stands for one
reward. A `column` holds what a law needs to know of one arm: two numbers for each of its totals.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from rmab_fast.native.compiler import interleaved_lanes, lanes
from rmab_fast.native.routine import inline, routine
from rmab_fast.random.binomial import heads, lane_binomials
from rmab_fast.random.gamma import lane_gammas, try_gamma
from rmab_fast.random.philox import philox
from rmab_fast.random.streams import TOTALS, Streams, label, padded, signature
from rmab_fast.random.variates import normal

_GAMMA_POSITIONS = 1 << 61  # beyond those of any policy's draws
VALUE, CHANCE = 0, 1  # the rows of a tally's column


class TotalsLaw(NamedTuple):
    """The `inline` functions of one kind of totals."""

    draw: Callable[..., None]
    """`(streams, count, t, k, column, out)` fills `out[1:, lane]`, for arm k's rewards from round
    t on. Their number is in `streams.trials`, and the arm's level in `streams.chance`."""
    split: Callable[..., None]
    """`(key, start, end, middle, words, items)` takes the running totals at the two ends of a
    stretch, and draws those at a place near its middle. The last two are scratch."""
    spell: Callable[..., None]
    """`(start, end, words, items)` draws all the items of a stretch, from a word for each."""
    add: Callable[..., None]
    """`(totals, item)` counts an item in, but for n."""
    reward: Callable[..., float]
    """`(item, column, level)` is an item's reward, as an offset from the arm's origin."""
    sums: Callable[..., tuple[float, float]]
    """`(totals, column, level)` is the sum of such offsets, and the sum of their squares."""


@routine(signature(types.int64, types.int64, types.int64, types.int64), "interleaved")
def batch_words(streams: Streams, count: int, tag: int, t: int, index: int) -> None:
    """Fill `word` with each lane's word for one of the totals that start in round t."""
    seed = streams.seed
    for lane in interleaved_lanes(padded(count)):
        streams.word[lane] = philox(seed, t, tag, streams.replication[lane], index)[0]


# A tally counts how often each of a few values came up. Its item is the index of a value.


def _tally_drawer(by_level: bool) -> Any:
    @inline
    def draw(streams: Streams, count: int, t: int, k: int, column: Any, out: Any) -> None:
        for j in range(1, len(out) - 1):
            chance = column[CHANCE, j - 1]
            for lane in lanes(0 if by_level else count):
                streams.chance[lane] = chance
            batch_words(streams, count, label(TOTALS, k), t, j)
            lane_binomials(streams, count)
            for lane in lanes(count):
                out[j, lane] = streams.successes[lane]
                streams.trials[lane] -= streams.successes[lane]
        for lane in lanes(count):
            out[len(out) - 1, lane] = streams.trials[lane]

    return draw


@inline
def _split_tally(key: Any, start: Any, end: Any, middle: Any, words: Any, items: Any) -> None:
    """Items in random order are items sorted by uniform times. Each is in the first half of the
    time by the toss of a coin, so no hypergeometric draw is needed."""
    middle[0] = start[0]
    four = philox(key, int(start[0]), int(end[0]), 0, 1)
    for j in range(len(start) - 1):
        if j and not j & 3:
            four = philox(key, int(start[0]), int(end[0]), j, 1)
        early = heads(end[j + 1] - start[j + 1], four[j & 3])
        middle[j + 1], middle[0] = start[j + 1] + early, middle[0] + early


@inline
def _shuffle(start: Any, end: Any, words: Any, items: Any) -> None:
    place = np.uint64(0)
    for j in range(1, len(start)):
        for _ in range(np.int64(end[j] - start[j])):
            later = place + np.uint64(1)
            other = (np.uint64(words[place]) * later) >> np.uint64(32)
            items[place] = items[other]
            items[other], place = j - 1, later


@inline
def _add_to_tally(totals: Any, item: float) -> None:
    totals[np.uint64(np.int64(item) + 1)] += 1


@inline
def _value(item: float, column: Any, level: float) -> float:
    return column[VALUE, np.uint64(np.int64(item))]


@inline
def _tally_sums(totals: Any, column: Any, level: float) -> tuple[float, float]:
    total = squares = 0.0
    for j in range(1, len(totals)):
        part = totals[j] * column[VALUE, j - 1]
        total, squares = total + part, squares + part * column[VALUE, j - 1]
    return total, squares


TALLY = TotalsLaw(_tally_drawer(False), _split_tally, _shuffle, _add_to_tally, _value, _tally_sums)
"""Its column holds the values, and the chance of each given that it is none of those before."""
SUCCESSES = TALLY._replace(draw=_tally_drawer(True))
"""A tally of two values, where the chance of the first is the arm's level."""


# Normal totals are the sum and the sum of squares of standard normal items. The sum is independent
# of the scatter round the mean, which is chi-square on n - 1 degrees of freedom.


@inline
def _draw_normal(streams: Streams, count: int, t: int, k: int, column: Any, out: Any) -> None:
    for lane in lanes(padded(count)):
        n = streams.trials[lane]
        streams.shape[lane] = (n - 1) / 2 if n > 1 else 100.0  # unused, and quick to draw
    lane_gammas(streams, count, 1, _GAMMA_POSITIONS + (t << 24 | k))
    batch_words(streams, count, label(TOTALS, k), t, 0)
    for lane in lanes(count):
        n, z = streams.trials[lane], np.float64(normal(streams.word[lane]))
        out[1, lane] = np.sqrt(n) * z
        out[2, lane] = (n > 0) * z * z + (n > 1) * 2 * streams.gamma[lane]


@inline
def _stretch(start: Any, end: Any) -> tuple[float, float, float]:
    """Its count, mean and scatter."""
    n, total = end[0] - start[0], end[1] - start[1]
    return n, total / n, max(end[2] - start[2] - total * total / n, 0.0)


@inline
def _split_normal(key: Any, start: Any, end: Any, middle: Any, words: Any, items: Any) -> None:
    """The scatter is shared out as three chi-squares are: within each half, and between them."""
    n, mean, scatter = _stretch(start, end)
    early, first, last = np.floor(n / 2), int(start[0]), int(end[0])
    within_early, within_late, attempt = -1.0, -1.0, 0
    while min(within_early, within_late) < 0:  # a rejection is rare, so all three are drawn again
        for i in lanes(2):
            four = philox(key, first, last, i, attempt + 1)
            words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3] = four
        for i in lanes(8):  # a whole vector
            items[i] = normal(words[i])
        within_early = 2 * try_gamma((early - 1) / 2, items[1], words[3])
        within_late = 2 * try_gamma((n - early - 1) / 2, items[2], words[4])
        z, attempt = items[0], attempt + 1
    unit = scatter / (within_early + within_late + z * z)
    total = early * mean + z * math.sqrt(unit * early * (n - early) / n)
    middle[0], middle[1] = start[0] + early, start[1] + total
    middle[2] = start[2] + total * total / early + within_early * unit


@inline
def _spell_normal(start: Any, end: Any, words: Any, items: Any) -> None:
    """Fresh normal draws, shifted and scaled to have the stretch's mean and scatter."""
    n, mean, scatter = _stretch(start, end)
    for i in lanes(padded(int(n))):
        items[i] = normal(words[i])
    first, total, squares = items[0], 0.0, 0.0
    for i in range(np.uint64(int(n))):
        total, squares = total + (items[i] - first), squares + (items[i] - first) ** 2
    own = squares - total * total / n
    scale, centre = math.sqrt(scatter / own) if own > 0 else 0.0, first + total / n
    for i in lanes(int(n)):
        items[i] = mean + scale * (items[i] - centre)


@inline
def _add_normal(totals: Any, item: float) -> None:
    totals[1] += item
    totals[2] += item * item


@inline
def _shift_and_scale(item: float, column: Any, level: float) -> float:
    return level + column[0, 0] * item


@inline
def _normal_sums(totals: Any, column: Any, level: float) -> tuple[float, float]:
    sd = column[0, 0]
    shift, noise = totals[0] * level, sd * totals[1]
    return shift + noise, level * (shift + 2 * noise) + sd * sd * totals[2]


NORMAL = TotalsLaw(
    _draw_normal, _split_normal, _spell_normal, _add_normal, _shift_and_scale, _normal_sums
)
"""Its column starts with the arm's sd."""
