"""A contrast as a ratio of means or of odds, taken within periods as its difference is.

The estimates are Mantel and Haenszel's, and the intervals are symmetric on the log scale.
"""

from typing import Any

import numpy as np

from rmab_fast.inference.comparison import Comparison
from rmab_fast.inference.method import Vector
from rmab_fast.inference.periods import Periods


def ratio_interval(
    periods: Periods, arm: Any, versus: Any, found: Comparison, critical: Any, odds: bool
) -> tuple[Vector, Vector, Vector]:
    """The estimate and its bounds, from a `critical` value for each. 0 and ∞ give NaN."""
    (n0, m0), (n1, m1) = ((periods.n[..., k], periods.mean[..., k]) for k in (arm, versus))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        weight = n0 * n1 / np.maximum(n0 + n1, 1) / found.information
        first, second = (weight * m0).sum(axis=0), (weight * m1).sum(axis=0)
        top, bottom = first, second
        if odds:
            top, bottom = (weight * m0 * (1 - m1)).sum(axis=0), (weight * m1 * (1 - m0)).sum(axis=0)
            first, second = first * (1 - first), second * (1 - second)
        ratio = np.where((top > 0) & (bottom > 0), top / bottom, np.nan)
        error = np.sqrt(found.own / first**2 + found.other / second**2)
        return ratio, ratio * np.exp(-critical[0] * error), ratio * np.exp(critical[1] * error)
