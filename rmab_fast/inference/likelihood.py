"""Likelihood ratios for rewards whose variance follows from their mean."""

import math
from functools import cache
from typing import Any

import numba
import numpy as np

from rmab_fast.native.routine import inline, jit

BERNOULLI, POISSON, EXPONENTIAL = range(3)
_BISECTIONS = 44


@inline
def variance(family: int, mean: Any) -> Any:
    return mean * (1 - mean) if family == BERNOULLI else mean if family == POISSON else mean * mean


@inline
def _x_log_ratio(x: float, y: float) -> float:
    return x * np.log(x / y) if x > 0 else 0.0


@inline
def _divergence(family: int, m: float, mean: float) -> float:
    """Kullback-Leibler, of the law with this `mean` from the one with mean `m`."""
    if family == BERNOULLI:
        return _x_log_ratio(m, mean) + _x_log_ratio(1 - m, 1 - mean)
    if family == POISSON:
        return _x_log_ratio(m, mean) - m + mean
    return m / mean - 1 - np.log(m / mean)


def _test(family: int, null: float, n: np.ndarray, m: np.ndarray, out: np.ndarray) -> None:
    top = 1.0 if family == BERNOULLI else np.inf
    for i in range(len(n)):
        excess, fit, other, deviance = m[i, 0] - null, null, 0.0, 0.0
        if np.isnan(m[i].sum()):
            out[:, i] = np.nan
            continue
        if n.shape[1] == 2:
            # The second arm's fit lies between its own mean and the one that the first implies.
            least, most = max(0.0, -null), min(top, top - null)
            low = min(max(min(m[i, 1], excess), least), most)
            high = min(max(m[i, 1], excess, least), most)
            for _ in range(_BISECTIONS):
                other = (low + high) / 2
                slope = n[i, 0] * (excess - other) * variance(family, other)
                slope += n[i, 1] * (m[i, 1] - other) * variance(family, other + null)
                low, high = (other, high) if slope > 0 else (low, other)
            excess, fit = excess - m[i, 1], min(max(other + null, 0.0), top)
            deviance = n[i, 1] * _divergence(family, m[i, 1], other)
        deviance += n[i, 0] * _divergence(family, m[i, 0], fit)
        out[0, i] = math.copysign(math.sqrt(2 * max(deviance, 0.0)), excess)
        out[1, i], out[2, i] = fit, other


@cache
def _kernel() -> Any:
    table = numba.float64[:, :]
    return jit(_test, numba.void(numba.int64, numba.float64, table, table, table))


def likelihood_ratio(family: int, null: float, n: np.ndarray, m: np.ndarray) -> tuple[Any, Any]:
    """The signed root of the deviance, and the means fitted under the null, for each row.

    `n` and `m` have a column for one arm, whose mean is `null`, or for two, whose difference is.
    """
    out = np.empty((3, len(n)))
    _kernel()(family, null, n.astype(float), m.astype(float), out)
    return out[0], out[1 : 1 + n.shape[1]].T
