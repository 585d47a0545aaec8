"""Scores that are Beta(a, b): the ratio G(a) / (G(a) + G(b)) of two gamma draws."""

import math

import numpy as np

from rmab_fast.model.laws.base import Density, ScoreLaw, Tails, Terms
from rmab_fast.native.intrinsics import horner
from rmab_fast.native.routine import inline
from rmab_fast.random.draws import draw_exponential
from rmab_fast.random.elementary import coefficients, exp, log
from rmab_fast.random.gamma import draw_gamma, lane_gammas
from rmab_fast.random.streams import LANES, Streams

_STIRLING = coefficients([1 / 12, -1 / 360, 1 / 1260, -1 / 1680], np.float64)


@inline
def _prepare(streams: Streams, lane: int, a: float, b: float) -> None:
    streams.shape[lane], streams.shape[LANES + lane] = a, b


@inline
def _fill(streams: Streams, count: int, position: int) -> None:
    lane_gammas(streams, count, 2, position)


@inline
def _odds(streams: Streams, lane: int, a: float, b: float) -> float:
    """Under a small b many draws round to 1 and would tie, but their odds do not."""
    return streams.gamma[lane] / streams.gamma[LANES + lane]


@inline
def _from_odds(odds: float) -> float:
    return odds / (1 + odds) if odds < np.inf else 1.0


@inline
def _moments(a: float, b: float) -> Terms:
    mean = a / (a + b)
    return mean, np.sqrt(mean * (1 - mean) / (a + b + 1))


@inline
def _draw(streams: Streams, a: float, b: float) -> float:
    first = draw_gamma(streams, a)
    return first / (first + draw_gamma(streams, b))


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
def _overshoot(streams: Streams, a: float, b: float, c: float) -> float:
    """Draw from under the tangent, and accept by the ratio of the density to it."""
    n = a + b
    step = draw_exponential(streams) / (n * c - a)
    growth = math.expm1(step)
    shortfall = n * (math.log1p(c * growth) - c * step)
    shortfall += _stirling_error(a) + _stirling_error(b) - _stirling_error(n)
    return c * (1 + growth) / (1 + c * growth) if shortfall < draw_exponential(streams) else np.nan


@inline
def _frame(a: float, b: float) -> tuple[float, float, float]:
    log_scale = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    return math.log(a / b), min(np.sqrt(1 / a + 1 / b), 0.8), log_scale


@inline
def _log_density(y: float, a: float, b: float) -> float:
    """Of the logit, which is smooth for all a and b."""
    return a * y - (a + b) * (max(y, 0.0) + log(1 + exp(-abs(y))))


BETA = ScoreLaw(
    _fill,
    _odds,
    _prepare,
    _from_odds,
    Tails(_moments, _draw, _bound, _overshoot),
    Density(_frame, _log_density),
)
