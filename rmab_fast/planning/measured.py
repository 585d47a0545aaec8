"""The one type in which planning gives an estimate."""

import math
from typing import Any, NamedTuple, Self

import numpy as np


class Measured(NamedTuple):
    """An estimate from simulation, and its Monte Carlo standard error."""

    estimate: float
    mcse: float

    @classmethod
    def of(cls, values: Any) -> Self:
        """The mean over replications."""
        spread = np.std(np.subtract(values, values[0], dtype=float), ddof=1)  # 0 for a constant
        return cls(float(np.mean(values)), float(spread) / math.sqrt(len(values)))

    @classmethod
    def share(cls, count: int, replications: int) -> Self:
        share = int(count) / replications
        return cls(share, math.sqrt(share * (1 - share) / (replications - 1)))

    @classmethod
    def quantile(cls, values: Any, level: float) -> Self:
        """Its error is half the distance between the quantiles one binomial error either side."""
        step = math.sqrt(level * (1 - level) / len(values))
        levels = np.clip([level - step, level, level + step], 0, 1)
        low, middle, high = np.quantile(values, levels, method="inverted_cdf")
        return cls(float(middle), float(high - low) / 2)
