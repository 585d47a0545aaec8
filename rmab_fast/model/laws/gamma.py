"""Scores from one gamma draw G(a): b·G for a Poisson mean, b/G for an exponential one.

The sign of b is that of the goal.
"""

import math
from typing import Any

import numpy as np

from rmab_fast.model.laws.base import WIDEST_SPREAD, Density, ScoreLaw, Shape, Terms
from rmab_fast.native.routine import inline
from rmab_fast.random.elementary import exp, expm1mx32, log64, stirling_error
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


@inline
def _log_density(x: Any, shape: Shape) -> Any:
    return -shape[1] * expm1mx32(shape[0] * x)


def _density(power: float) -> Density:
    """Of sign(b)·ln|score|, for a score of b·G^power."""

    @inline
    def frame(a: float, b: float) -> tuple[float, float, float, Shape]:
        sign, sd = math.copysign(1.0, b), 1 / np.sqrt(a)
        spread = sd if sd < WIDEST_SPREAD else WIDEST_SPREAD
        peak = spread / (sd * math.sqrt(2 * math.pi)) * exp(-stirling_error(a))
        mode = sign * log64(abs(b) * a if power > 0 else abs(b) / a)
        return mode, spread, peak, (sign * power * spread, a, 0.0, 0.0)

    @inline
    def lead(a: float, b: float, c: float, d: float) -> Terms:
        ratio = b / d if power > 0 else d / b  # the second draw over the first, at equal scores
        draw = (a + c) / (1 + ratio)
        drop = a * log64(a / draw) + c * log64(c / (draw * ratio))
        return drop, math.copysign(1.0, b) * power * (a - draw) * np.sqrt(1 / a + 1 / c)

    return Density(frame, _log_density, lead)


GAMMA = ScoreLaw(_fill, _product, _prepare, density=_density(1.0))
INVERSE_GAMMA = ScoreLaw(_fill, _quotient, _prepare, density=_density(-1.0))
