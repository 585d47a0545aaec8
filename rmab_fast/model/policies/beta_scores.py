"""Scores that are Beta(a, b): the ratio G(a) / (G(a) + G(b)) of two gamma draws."""

import math

import numpy as np

from rmab_fast.model.policies.base import Rule, Tails, Terms
from rmab_fast.model.posterior import Density
from rmab_fast.native.routine import inline, routine
from rmab_fast.native.state import NOISE, Block, Parameters, arms_of
from rmab_fast.random.draws import draw_exponential
from rmab_fast.random.elementary import coefficients, horner
from rmab_fast.random.gamma import draw_gamma, lane_gammas

_STIRLING = coefficients([1 / 12, -1 / 360, 1 / 1260, -1 / 1680], np.float64)


@inline
def _oriented(successes: float, failures: float, sign: float) -> Terms:
    return (successes, failures) if sign > 0 else (failures, successes)


@inline
def _terms(sd: float, mean: float, n: float, p: Parameters) -> Terms:
    # mean × n is rounded, so an untouched prior of 1 would come out just under it.
    prior_successes, prior_failures, sign = p[0], p[1], p[-1]
    successes = sign * mean * n
    return _oriented(max(successes, prior_successes), max(n - successes, prior_failures), sign)


@inline
def _noisy_terms(sd: float, mean: float, n: float, p: Parameters, shift: float) -> Terms:
    """As in the rMAB paper: noise moves the successes alone, and Beta(1, 1) replaces a negative."""
    a, b = _terms(sd, mean, n, p)
    successes, failures = _oriented(a, b, p[-1])
    successes += shift * n
    return _oriented(successes, failures, p[-1]) if successes > 0 else (1.0, 1.0)


@routine(NOISE)
def _noise(block: Block, lo: int, hi: int, k: int, position: int) -> None:
    arm = arms_of(block)[k]
    for lane in range(lo, hi):
        block.a[lane] = arm.b[lane]
    lane_gammas(block, lo, hi, 2 * position)
    for lane in range(lo, hi):
        block.a[lane], block.spare[lane] = arm.a[lane], block.noise[lane]
    lane_gammas(block, lo, hi, 2 * position + 1)
    for lane in range(lo, hi):
        block.noise[lane] /= block.noise[lane] + block.spare[lane]


@inline
def _score(a: float, b: float, pace: float, draw: float) -> float:
    return draw


@inline
def _moments(a: float, b: float) -> Terms:
    mean = a / (a + b)
    return mean, np.sqrt(mean * (1 - mean) / (a + b + 1))


@inline
def _draw(block: Block, a: float, b: float) -> float:
    first = draw_gamma(block, a)
    return first / (first + draw_gamma(block, b))


@inline
def _stirling_error(x: float) -> float:
    """ln Γ(x) less Stirling's formula; the series is good to 1e-12 from 10 on."""
    if x < 10:
        return math.lgamma(x) - (x - 0.5) * math.log(x) + x - math.log(2 * math.pi) / 2
    return horner(_STIRLING, 1 / (x * x)) / x


@inline
def _bound(a: float, b: float, c: float) -> float:
    """exp(-(a+b)·KL(mean ‖ c)) / (z·√(2π)), where z is the distance to c in sds.

    It is the mass under the tangent to the logit's log density at c, with Stirling's formula for
    the beta function, which only raises it.
    """
    n, mean = a + b, a / (a + b)
    chernoff = math.exp(a * math.log(c / mean) + b * math.log((1 - c) / (1 - mean)))
    return chernoff * np.sqrt(a * b / (2 * math.pi * n)) / abs(a - n * c)


@inline
def _overshoot(block: Block, a: float, b: float, c: float) -> float:
    """Draw from under the tangent, and accept by the ratio of the density to it."""
    n = a + b
    step = draw_exponential(block) / (n * c - a)
    growth = math.expm1(step)
    shortfall = n * (math.log1p(c * growth) - c * step)
    shortfall += _stirling_error(a) + _stirling_error(b) - _stirling_error(n)
    return c * (1 + growth) / (1 + c * growth) if shortfall < draw_exponential(block) else np.nan


@inline
def _frame(a: float, b: float) -> tuple[float, float, float]:
    log_scale = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    return math.log(a / b), min(np.sqrt(1 / a + 1 / b), 0.8), log_scale


@inline
def _log_density(y: float, a: float, b: float) -> float:
    """Of the logit, which is smooth for all a and b."""
    return a * y - (a + b) * (max(y, 0.0) + math.log1p(math.exp(-abs(y))))


BETA = Rule(
    _terms,
    _score,
    noise=_noise,
    tails=Tails(_moments, _draw, _bound, _overshoot),
    density=Density(_frame, _log_density),
    noisy_terms=_noisy_terms,
)
