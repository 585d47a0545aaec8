"""Binomial draws by the inverse distribution function, at a cost that does not grow with n.

A Cornish-Fisher expansion in the normal quantile gives a real number whose floor is the draw. If
it is nearer to a whole number than its error may be, the probabilities are summed instead.
"""

import math
from typing import Any

import numpy as np
from numba import types

from rmab_fast.native.compiler import interleaved_lanes, lanes
from rmab_fast.native.intrinsics import count_bits, where
from rmab_fast.native.routine import inline, routine
from rmab_fast.random.elementary import exp, log
from rmab_fast.random.streams import Streams, padded, signature
from rmab_fast.random.variates import normal, uniform

_REAL = types.float64
_UNSURE = -1.0
_REACH = 8.0  # under 1e-13 of the probability lies this many sds below the mean, if p ≤ ½


@inline
def expansion(n: Any, p: Any, z: Any) -> tuple[Any, Any]:
    """The real number, and a bound on its error. The tests check the bound against SciPy."""
    pq, square = p * (1 - p), z * z
    sd = np.sqrt(n * pq)
    inverse = 1 / sd
    skew = (2 + 2 * p + (1 - 2 * p) * square) * (1 / 6)
    rest = z * (14 * pq - 2 - (1 + 2 * pq) * square) * (1 / 72) * inverse
    return n * p + sd * z + skew + rest, (4 + square * (2 + square)) * (1 / 80) * inverse * inverse


@inline
def _guess(n: float, p: float, u: float, z: float) -> float:
    """The draw, or `_UNSURE`. The chance of any success is at most n·p, and likewise of failure."""
    value, error = expansion(n, p, z)
    draw = np.floor(value + error)
    sure = (n * p * (1 - p) >= 1) & (draw <= value - error) & (draw >= 0) & (draw <= n)
    return where(u <= 1 - n * p, 0.0, where(u > n * (1 - p), n, where(sure, draw, _UNSURE)))


@routine(_REAL(_REAL, _REAL, _REAL))
def _search(n: float, chance: float, draw: float) -> float:
    """The quantile at `draw`, by adding up the probabilities of the rarer outcome's counts."""
    p, u = (1 - chance, 1 - draw) if chance > 0.5 else (chance, draw)
    odds, k = p / (1 - p), max(np.floor(n * p - _REACH * math.sqrt(n * p * (1 - p))), 0.0)
    if k == 0:
        mass = exp(n * (log(1 - p) if p > 1e-4 else -p * (1 + p * (1 / 2 + p / 3))))
    else:  # ratios and their sum lose no digits, as the logarithms of huge factorials would
        term, total, later = 1.0, 1.0, k
        while term > 1e-17 * total:
            term *= odds * (n - later) / (later + 1)
            total, later = total + term, later + 1
        mass = 1 / total
    while u > mass > 0 and k < n:
        u, mass, k = u - mass, mass * (odds * (n - k) / (k + 1)), k + 1
    return n - k if chance > 0.5 else k


@routine(signature(types.int64), "interleaved")
def lane_binomials(streams: Streams, count: int) -> None:
    """Fill `successes` from each lane's `trials`, `chance` and `word`."""
    for lane in interleaved_lanes(padded(count)):
        streams.variate[lane] = normal(streams.word[lane])
    for lane in lanes(padded(count)):
        u, z = uniform(streams.word[lane]), np.float64(streams.variate[lane])
        streams.successes[lane] = _guess(streams.trials[lane], streams.chance[lane], u, z)
    for lane in range(np.uint64(count)):
        if streams.successes[lane] == _UNSURE:
            u = uniform(streams.word[lane])
            streams.successes[lane] = _search(streams.trials[lane], streams.chance[lane], u)


@routine(_REAL(_REAL, types.uint32))
def heads(n: float, word: Any) -> float:
    """How many of n fair coins fall heads."""
    if n <= 32:
        return count_bits(np.int64(word) >> (32 - np.int64(n)))
    draw = _guess(n, 0.5, uniform(word), np.float64(normal(word)))
    return _search(n, 0.5, uniform(word)) if draw == _UNSURE else draw
