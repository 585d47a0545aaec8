"""Scores from one gamma draw G(a): b·G for a Poisson mean, b/G for an exponential one.

The sign of b is that of the goal.
"""

import math

import numpy as np

from rmab_fast.model.laws.base import Density, ScoreLaw
from rmab_fast.native.routine import inline
from rmab_fast.random.gamma import lane_gammas
from rmab_fast.random.streams import Streams


@inline
def _prepare(streams: Streams, lane: int, a: float, b: float) -> None:
    streams.shape[lane] = a


@inline
def _fill(streams: Streams, count: int, position: int) -> None:
    lane_gammas(streams, count, 1, position)


@inline
def _product(streams: Streams, lane: int, a: float, b: float) -> float:
    return b * streams.gamma[lane]


@inline
def _quotient(streams: Streams, lane: int, a: float, b: float) -> float:
    return b / streams.gamma[lane]


def _density(power: float) -> Density:
    """Of sign(b)·ln|score|, for a score of b·G^power."""

    @inline
    def frame(a: float, b: float) -> tuple[float, float, float]:
        mode = np.sign(b) * (math.log(abs(b)) + power * math.log(a))
        return mode, min(1 / np.sqrt(a), 0.8), -math.lgamma(a)

    @inline
    def log_density(y: float, a: float, b: float) -> float:
        log_draw = power * (np.sign(b) * y - math.log(abs(b)))
        return a * log_draw - math.exp(log_draw)

    return Density(frame, log_density)


GAMMA = ScoreLaw(_fill, _product, _prepare, density=_density(1.0))
INVERSE_GAMMA = ScoreLaw(_fill, _quotient, _prepare, density=_density(-1.0))
