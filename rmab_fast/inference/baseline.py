"""The baseline that all arms share: whether it moves from period to period, and by how much."""

from typing import NamedTuple

import numpy as np

from rmab_fast.inference.comparison import Spread, arm_means
from rmab_fast.inference.method import Vector
from rmab_fast.inference.periods import Periods


class Baseline(NamedTuple):
    """Each period's `level` about the average, and the p-value of a baseline that never moves."""

    level: Vector
    p_value: float

    @classmethod
    def of(cls, periods: Periods, spread: Spread) -> "Baseline":
        """Fit mean = arm + period to one experiment, by weighted least squares.

        The levels are shrunk as random effects, so that noise alone leaves them near 0.
        """
        from scipy.special import chdtrc

        arms = arm_means(periods, spread)
        used = arms.own[0] > 0
        weight = periods.n[:, 0, used] / (arms.own * arms.information)[0, used]
        score = (weight * (periods.mean[:, 0] - arms.estimate)[:, used]).sum(axis=1)
        total = weight.sum(axis=1)
        values, axes = np.linalg.eigh(np.diag(total) - (weight / weight.sum(axis=0)) @ weight.T)
        known = values > 1e-9 * total.max()  # the rest cannot be told from the arms' own means
        if not known.any():
            return cls(np.zeros(len(total)), 1.0)
        values, axes = values[known], axes[:, known]
        score = score @ axes
        square = (score**2 / values).sum()
        variance = max(square - len(values), 0.0) / values.sum()
        level = axes @ (score * variance / (1 + values * variance))
        return cls(level - np.average(level, weights=total), float(chdtrc(len(values), square)))
