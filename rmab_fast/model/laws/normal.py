"""Scores that are normal, with terms (mean, sd)."""

import math
from typing import Any

import numpy as np

from rmab_fast.model.laws.base import Density, ScoreLaw, Shape, Tails, Terms
from rmab_fast.native.routine import inline
from rmab_fast.random.draws import draw_exponential, draw_normal
from rmab_fast.random.streams import LANE_NOISES, POLICY, Streams, paged_normal

_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_lane_normals = LANE_NOISES["normal"]


@inline
def _fill(streams: Streams, count: int, position: int) -> None:
    _lane_normals(streams, count, POLICY, position)


@inline
def _rank(streams: Streams, lane: int, mean: float, sd: float) -> float:
    return mean + sd * streams.variate[lane]


@inline
def _paged_rank(streams: Streams, position: int, mean: float, sd: float) -> float:
    return mean + sd * paged_normal(streams, position)


@inline
def _moments(mean: float, sd: float) -> Terms:
    return mean, sd


@inline
def _draw(streams: Streams, mean: float, sd: float) -> float:
    return mean + sd * draw_normal(streams)


@inline
def _envelope(mean: float, sd: float, c: float) -> Terms:
    """How many sds away c is, and the rate of the tightest exponential over that tail."""
    z = abs(c - mean) / sd
    return z, (z + np.sqrt(z * z + 4)) / 2


@inline
def _bound(mean: float, sd: float, c: float) -> float:
    z, rate = _envelope(mean, sd, c)
    return math.exp(rate * (rate / 2 - z)) / (rate * _ROOT_TWO_PI)


@inline
def _overshoot(streams: Streams, mean: float, sd: float, c: float) -> float:
    """Robert's (1995) rejection step for a normal tail."""
    z, rate = _envelope(mean, sd, c)
    excess = draw_exponential(streams) / rate
    accepted = draw_exponential(streams) > (z + excess - rate) ** 2 / 2
    return c + math.copysign(sd * excess, c - mean) if accepted else np.nan


@inline
def _frame(mean: float, sd: float) -> tuple[float, float, float, Shape]:
    return mean, sd, 1 / _ROOT_TWO_PI, (0.0, 0.0, 0.0, 0.0)


@inline
def _log_density(x: Any, shape: Shape) -> Any:
    return np.float32(-0.5) * x * x


@inline
def _lead(mean: float, sd: float, other_mean: float, other_sd: float) -> Terms:
    z = (mean - other_mean) / np.sqrt(sd * sd + other_sd * other_sd)
    return z * z / 2, z


NORMAL = ScoreLaw(
    _fill,
    _rank,
    tails=Tails(_moments, _draw, _bound, _overshoot),
    density=Density(_frame, _log_density, _lead),
    paged_rank=_paged_rank,
)
