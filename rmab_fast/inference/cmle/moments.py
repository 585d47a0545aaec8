"""The likelihood equation on weighted samples: the tilt under which their mean is zero."""

import math
from functools import cache
from typing import Any

import numba
import numpy as np

from rmab_fast.inference.cmle.history import MATRIX, VECTOR
from rmab_fast.native.routine import inline, jit

_MOST_STEPS = 100
_CLOSE = 1e-9  # squared, in standard errors


@inline
def _tilt(points: Any, weights: Any, tilt: Any, both: Any, net: Any) -> float:
    """The log of the total tilted weight. Fill in each pair's share, and its halves' difference."""
    net[:] = 0.0
    for j in range(len(tilt)):
        for i in range(len(net)):
            net[i] += tilt[j] * points[j, i]
    top, total = -np.inf, 0.0
    for i in range(len(net)):
        top = max(top, weights[0, i] + net[i], weights[1, i] - net[i])
    for i in range(len(net)):
        plus, minus = math.exp(weights[0, i] + net[i] - top), math.exp(weights[1, i] - net[i] - top)
        both[i], net[i] = plus + minus, plus - minus
        total += both[i]
    for i in range(len(net)):
        both[i], net[i] = both[i] / total, net[i] / total
    return top + math.log(total)


@inline
def _moments(points: Any, weight: Any, out: Any) -> None:
    for j in range(len(out)):
        for k in range(j + 1):
            total = 0.0
            for i in range(len(weight)):
                total += weight[i] * points[j, i] * points[k, i]
            out[j, k] = out[k, j] = total


def _solve(points: Any, weights: Any, tilt: Any, covariance: Any, noise: Any) -> float:
    free, pairs = points.shape
    both, net, mean, step = np.empty(pairs), np.empty(pairs), np.empty(free), np.zeros(free)
    best, length = np.inf, np.inf
    for _ in range(_MOST_STEPS):
        value = _tilt(points, weights, tilt, both, net)
        if not value <= best:
            for j in range(free):
                step[j] /= 2
                tilt[j] -= step[j]
            continue
        best, length = value, 0.0
        _moments(points, both, covariance)
        for j in range(free):
            total = 0.0
            for i in range(pairs):
                total += net[i] * points[j, i]
            mean[j] = total
            covariance[j, j] += 1e-9  # one sample may hold all the weight
        # Without the mean's square the Hessian is exact at the solution, and cautious before.
        inverse = np.linalg.inv(covariance)
        for j in range(free):
            step[j] = 0.0
            for k in range(free):
                covariance[j, k] = inverse[j, k]
                step[j] -= inverse[j, k] * mean[k]
            tilt[j] += step[j]
            length -= step[j] * mean[j]
        if length < _CLOSE:
            break
    concentration = 0.0
    for i in range(pairs):
        concentration += both[i] ** 2
        net[i] *= net[i]
    _moments(points, net, noise)
    return 1 / concentration if length < _CLOSE else 0.0


@cache
def solver() -> Any:
    """`solve(points, weights, tilt, covariance, noise)` moves `tilt` to the solution.

    It fills in the inverse of the samples' covariance, and the Monte Carlo covariance of their
    mean. It returns the effective number of pairs, or 0 if it found no solution.
    """
    signature = numba.float64(numba.float32[:, ::1], MATRIX, VECTOR, MATRIX, MATRIX)
    return jit(_solve, signature, fastmath={"reassoc"})  # lets the sums vectorise
