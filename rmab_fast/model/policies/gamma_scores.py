"""Scores from one gamma draw G(a): b·G for a Poisson mean, b/G for an exponential one.

The sign of b is that of the goal.
"""

import math

import numpy as np

from rmab_fast.model.policies.base import Rule, Terms
from rmab_fast.model.posterior import Density
from rmab_fast.native.routine import inline, routine
from rmab_fast.native.state import NOISE, Block, Parameters, arms_of
from rmab_fast.random.gamma import lane_gammas


@routine(NOISE)
def _noise(block: Block, lo: int, hi: int, k: int, position: int) -> None:
    arm = arms_of(block)[k]
    for lane in range(lo, hi):
        block.a[lane] = arm.a[lane]
    lane_gammas(block, lo, hi, position)


@inline
def _poisson_terms(sd: float, mean: float, n: float, p: Parameters) -> Terms:
    prior_total, sign = p[0], p[-1]
    return max(sign * mean * n, prior_total), sign / n


@inline
def _exponential_terms(sd: float, mean: float, n: float, p: Parameters) -> Terms:
    prior_total, sign = p[1], p[-1]
    return n, sign * max(sign * mean * n, prior_total)


@inline
def _product(a: float, b: float, pace: float, draw: float) -> float:
    return b * draw


@inline
def _quotient(a: float, b: float, pace: float, draw: float) -> float:
    return b / draw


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


GAMMA = Rule(_poisson_terms, _product, noise=_noise, density=_density(1.0))
INVERSE_GAMMA = Rule(_exponential_terms, _quotient, noise=_noise, density=_density(-1.0))
