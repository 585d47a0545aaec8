"""Scores that are Beta(a, b): the ratio G(a) / (G(a) + G(b)) of two gamma draws."""

import math
from typing import Any

import numpy as np

from rmab_fast.model.laws.base import WIDEST_SPREAD, Density, ScoreLaw, Shape, Tails, Terms
from rmab_fast.native.routine import inline
from rmab_fast.random.draws import draw_exponential
from rmab_fast.random.elementary import (
    LARGEST_POWER,
    exp,
    expm1mx32,
    f32,
    log1p32,
    log64,
    stirling_error,
)
from rmab_fast.random.gamma import draw_gamma, lane_gammas, paged_gammas
from rmab_fast.random.streams import LANES, Streams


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
def _paged_odds(streams: Streams, position: int, a: float, b: float) -> float:
    first, second = paged_gammas(streams, position, a, b)
    return first / second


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
    shortfall += stirling_error(a) + stirling_error(b) - stirling_error(n)
    return c * (1 + growth) / (1 + c * growth) if shortfall < draw_exponential(streams) else np.nan


@inline
def _frame(a: float, b: float) -> tuple[float, float, float, Shape]:
    n = a + b
    sd = np.sqrt(n / (a * b))
    spread = sd if sd < WIDEST_SPREAD else WIDEST_SPREAD
    correction = exp(stirling_error(n) - stirling_error(a) - stirling_error(b))
    peak = spread / (sd * math.sqrt(2 * math.pi)) * correction
    return log64(a / b), spread, peak, (spread, a / n, b / n, n)


@inline
def _log_density(x: Any, shape: Shape) -> Any:
    """Of the logit, which is smooth for all a and b.

    At a distance d from the mode it is -n·ln(p·e^(qd) + q·e^(-pd)), where p = a/n = 1 - q. The
    linear terms cancel and are left out, which keeps it accurate for any n.
    """
    spread, p, q, n = shape
    up, down = q * spread * x, -p * spread * x
    beyond = (up if up > down else down) - LARGEST_POWER
    capped = log1p32(p * expm1mx32(up) + q * expm1mx32(down))
    return -n * (capped + (beyond if beyond > 0 else f32(0)))


@inline
def _lead(a: float, b: float, c: float, d: float) -> Terms:
    """The G statistic, halved, and a score statistic of the 2 × 2 table."""
    n, m = a + b, c + d
    p, q = (a + c) / (n + m), (b + d) / (n + m)
    drop = a * log64(a / (n * p)) + b * log64(b / (n * q))
    drop += c * log64(c / (m * p)) + d * log64(d / (m * q))
    return drop, (a * q - b * p) * np.sqrt((n + m) * p * q * n * m / (a * b * c * d))


BETA = ScoreLaw(
    _fill,
    _odds,
    _prepare,
    _from_odds,
    Tails(_moments, _draw, _bound, _overshoot),
    Density(_frame, _log_density, _lead),
    _paged_odds,
)
