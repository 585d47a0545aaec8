"""Each family's conjugate posterior, as the terms of a score law.

An arm's n and total include the prior's pseudo-rewards. Where lower is better, the total is
negated and `self.sign` is -1.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rmab_fast.model.laws import BETA, GAMMA, INVERSE_GAMMA, NORMAL, ScoreLaw, Terms


def _gaussian(self: Any, arm: Any) -> Terms:
    return arm.mean, arm.sd / np.sqrt(arm.n)


def _bernoulli(self: Any, arm: Any) -> Terms:
    """Noisy outcomes are held to what 0s and 1s could sum to. Noise on the total is treated as in
    the rMAB paper: it moves the successes alone, and Beta(1, 1) replaces a negative count."""
    counted = max(self.sign * (arm.total - arm.shift), arm.prior_alpha)
    failures = max(arm.n - counted, arm.prior_beta)
    successes = min(counted, max(arm.n - arm.prior_beta, arm.prior_alpha)) + self.sign * arm.shift
    successes, failures = (successes, failures) if successes > 0 else (1.0, 1.0)
    return (successes, failures) if self.sign > 0 else (failures, successes)


def _poisson(self: Any, arm: Any) -> Terms:
    return max(self.sign * arm.total, arm.prior_alpha), self.sign / arm.n


def _exponential(self: Any, arm: Any) -> Terms:
    return arm.n, self.sign * max(self.sign * arm.total, arm.prior_beta)


class Conjugate(NamedTuple):
    terms: Callable[[Any, Any], Terms]
    law: ScoreLaw
    support: str  # of the mean, as `differences` names it


CONJUGATES = {
    "gaussian": Conjugate(_gaussian, NORMAL, "line"),
    "bernoulli": Conjugate(_bernoulli, BETA, "unit"),
    "poisson": Conjugate(_poisson, GAMMA, "half"),
    "exponential": Conjugate(_exponential, INVERSE_GAMMA, "half"),
}
