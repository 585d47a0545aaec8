"""The time-uniform boundary that sequential tests and confidence sequences share."""

import math
from typing import Any

import numpy as np


def mixture_precision(tightest: float, alpha: float) -> float:
    """The ρ that makes `normal_mixture` tightest at v = `tightest`."""
    level = -2 * math.log(alpha)
    return tightest / (level + math.log1p(level))


def normal_mixture(v: Any, rho: Any, alpha: Any) -> Any:
    """A bound that a centred sub-Gaussian sum ever exceeds in size with probability at most α.

    `v` is n·σ² (Howard, Ramdas, McAuliffe and Sekhon 2021, the two-sided normal mixture).
    """
    return np.sqrt((v + rho) * np.log((1 + v / rho) / alpha**2))
