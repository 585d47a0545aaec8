"""Scores that are normal, with terms (mean, sd)."""

import math

import numpy as np

from rmab_fast.model.policies.base import Rule, Tails, Terms
from rmab_fast.model.posterior import Density
from rmab_fast.native.routine import inline, routine
from rmab_fast.native.state import NOISE, Block, Parameters
from rmab_fast.random.draws import draw_exponential, draw_normal
from rmab_fast.random.streams import POLICY, lane_normals

_ROOT_TWO_PI = math.sqrt(2 * math.pi)


@routine(NOISE)
def normal_noise(block: Block, lo: int, hi: int, k: int, position: int) -> None:
    lane_normals(block, lo, hi, POLICY, position)
    for lane in range(lo, hi):
        block.noise[lane] = block.variate[lane]


@inline
def _posterior_terms(sd: float, mean: float, n: float, p: Parameters) -> Terms:
    return mean, sd / np.sqrt(n)


@inline
def _narrow_terms(sd: float, mean: float, n: float, p: Parameters) -> Terms:
    return mean, sd / (n + 1)


@inline
def _score(mean: float, sd: float, pace: float, z: float) -> float:
    return mean + sd * z


@inline
def _moments(mean: float, sd: float) -> Terms:
    return mean, sd


@inline
def _draw(block: Block, mean: float, sd: float) -> float:
    return _score(mean, sd, 0.0, draw_normal(block))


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
def _overshoot(block: Block, mean: float, sd: float, c: float) -> float:
    """Robert's (1995) rejection step for a normal tail."""
    z, rate = _envelope(mean, sd, c)
    excess = draw_exponential(block) / rate
    accepted = draw_exponential(block) > (z + excess - rate) ** 2 / 2
    return c + math.copysign(sd * excess, c - mean) if accepted else np.nan


@inline
def _frame(mean: float, sd: float) -> tuple[float, float, float]:
    return mean, sd, -math.log(sd * _ROOT_TWO_PI)


@inline
def _log_density(y: float, mean: float, sd: float) -> float:
    return -0.5 * ((y - mean) / sd) ** 2


NORMAL = Rule(
    _posterior_terms,
    _score,
    noise=normal_noise,
    tails=Tails(_moments, _draw, _bound, _overshoot),
    density=Density(_frame, _log_density),
)
NARROW_NORMAL = NORMAL._replace(terms=_narrow_terms)
