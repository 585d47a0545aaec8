"""Sums kept to twice double precision, as (high, low) pairs along the last axis.

Rounded to one double, such a sum does not depend on the order of its terms. So a table is the
same however its replications were split among chunks, threads, workers and reruns.
"""

import math
from functools import cache
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from rmab_fast.native.intrinsics import multiply_add
from rmab_fast.native.routine import inline, jit

Array = NDArray[np.float64]
_LANES = 32
_NOISE = 2.0**-80  # a scatter this small beside its sum of products is rounding error


@inline
def _two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """Knuth's: the rounded sum, and exactly what the rounding lost."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@inline
def _gather(high: Array, low: Array, out: Array) -> None:
    total, rest = 0.0, 0.0
    for lane in range(_LANES):
        total, lost = _two_sum(total, high[lane])
        rest += lost + low[lane]
        high[lane] = low[lane] = 0.0
    out[0], out[1] = total, rest


def _accumulate(values: Array, sums: Array) -> None:
    variables, keys, count = values.shape
    high, low = np.zeros(_LANES), np.zeros(_LANES)
    for key in range(keys):
        term = 0
        for i in range(variables):
            for j in range(-1, i + 1):
                for first in range(0, count, _LANES):
                    x = values[i, key, first : first + _LANES]
                    y = values[j, key, first : first + _LANES]
                    for lane in range(len(x)):
                        factor = 1.0 if j < 0 else y[lane]
                        product = x[lane] * factor
                        high[lane], lost = _two_sum(high[lane], product)
                        low[lane] += lost + multiply_add(x[lane], factor, -product)
                _gather(high, low, sums[term, key])
                term += 1


def _centre(sums: Array, counts: Array, means: Array, products: Array) -> None:
    for i in range(len(means)):
        row = i * (i + 3) // 2
        for key in range(len(counts)):
            n, x, x_low = counts[key], sums[row, key, 0], sums[row, key, 1]
            means[i, key] = (x + x_low if np.isfinite(x) else x) / n
            for j in range(i + 1):
                y, y_low = sums[j * (j + 3) // 2, key, 0], sums[j * (j + 3) // 2, key, 1]
                xy, xy_low = sums[row + 1 + j, key, 0], sums[row + 1 + j, key, 1]
                # n·Σxy - Σx·Σy, whose leading digits cancel.
                left, right = n * xy, x * y
                lost = multiply_add(n, xy, -left) - multiply_add(x, y, -right)
                scatter, rest = _two_sum(left, -right)
                scatter += rest + lost + n * xy_low - x * y_low - x_low * y
                scatter = 0.0 if abs(scatter) < _NOISE * abs(left) else scatter / n
                products[i, j, key] = products[j, i, key] = scatter


@cache
def _compiled(function: Any, *dimensions: int) -> Any:
    return jit(
        function, numba.void(*(numba.types.Array(numba.float64, d, "C") for d in dimensions))
    )


def terms(variables: int) -> int:
    """Each variable has its own sum, then its products with the variables up to itself."""
    return variables * (variables + 3) // 2


def accumulated(values: Array) -> Array:
    """From variables × keys × replications, the sums as terms × keys × 2."""
    sums = np.empty((terms(len(values)), values.shape[1], 2))
    _compiled(_accumulate, 3, 3)(np.ascontiguousarray(values, float), sums)
    return sums


def added(a: Array, b: Array) -> Array:
    with np.errstate(invalid="ignore"):  # an unbounded interval has an infinite width
        high, lost = _two_sum(a[..., 0], b[..., 0])
        return np.stack([high, lost + a[..., 1] + b[..., 1]], axis=-1)


def centred(sums: Array, counts: Any) -> tuple[Array, Array]:
    """The means (variables × keys), and the sums of products about them."""
    variables, keys = (math.isqrt(9 + 8 * len(sums)) - 3) // 2, sums.shape[1]
    means, products = np.empty((variables, keys)), np.empty((variables, variables, keys))
    counts = np.full(keys, counts, float)
    _compiled(_centre, 3, 1, 2, 3)(np.array(sums, order="C"), counts, means, products)
    return means, products
