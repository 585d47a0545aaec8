"""Each family's conjugate posterior, as the terms of a score law, and its divergence.

An arm's n and total include the prior's pseudo-rewards. Where lower is better, the total is
negated and `self.sign` is -1.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rmab_fast.model.laws import BETA, GAMMA, INVERSE_GAMMA, NORMAL, ScoreLaw, Terms
from rmab_fast.model.laws.student import STUDENT, student_terms

TINY = 1e-300
_Posterior = Callable[[Any, Any, float, float], Terms]


def _gaussian(self: Any, arm: Any, n: float, total: float) -> Terms:
    return total / n, arm.sd / np.sqrt(n)


def _bernoulli(self: Any, arm: Any, n: float, total: float) -> Terms:
    """Noisy outcomes are held to what 0s and 1s could sum to. Noise on the total is treated as in
    the rMAB paper: it moves the successes alone, and Beta(1, 1) replaces a negative count."""
    counted = max(self.sign * (total - arm.shift), arm.prior_alpha)
    failures = max(n - counted, arm.prior_beta)
    successes = min(counted, max(n - arm.prior_beta, arm.prior_alpha)) + self.sign * arm.shift
    successes, failures = (successes, failures) if successes > 0 else (1.0, 1.0)
    return (successes, failures) if self.sign > 0 else (failures, successes)


def _poisson(self: Any, arm: Any, n: float, total: float) -> Terms:
    return max(self.sign * total, arm.prior_alpha), self.sign / n


def _exponential(self: Any, arm: Any, n: float, total: float) -> Terms:
    return n, self.sign * max(self.sign * total, arm.prior_beta)


def _unknown_sd(self: Any, arm: Any) -> Terms:
    """Under the prior 1/σ. It takes two outcomes, so an arm with fewer is tried first."""
    if arm.n < 2:
        return np.inf, 0.0
    return student_terms(arm.mean, np.sqrt(arm.var / arm.n), arm.n - 1)


class Conjugate(NamedTuple):
    """`discounted` are the terms from a state that forgets, in place of all the outcomes."""

    terms: Callable[[Any, Any], Terms]
    law: ScoreLaw
    support: str  # of the mean, as `differences` names it
    discounted: Callable[[Any, Any], Terms] | None = None


def _conjugate(posterior: _Posterior, law: ScoreLaw, support: str) -> Conjugate:
    def terms(self: Any, arm: Any) -> Terms:
        return posterior(self, arm, arm.n, arm.total)

    def discounted(self: Any, arm: Any) -> Terms:
        n, total = arm.prior_count + arm.recent_count, arm.prior_sum + arm.recent_sum
        return posterior(self, arm, n, total) if n > 1e-100 else (np.inf, 0.0)

    return Conjugate(terms, law, support, discounted)


CONJUGATES = {
    "gaussian": _conjugate(_gaussian, NORMAL, "line"),
    "bernoulli": _conjugate(_bernoulli, BETA, "unit"),
    "poisson": _conjugate(_poisson, GAMMA, "half"),
    "exponential": _conjugate(_exponential, INVERSE_GAMMA, "half"),
}
UNKNOWN_SD = Conjugate(_unknown_sd, STUDENT, "line")


def divergence(family: Any, mean: float, other: float) -> float:
    """KL(mean, other) for one reward, with an sd of 1 if it is Gaussian."""
    if family == "gaussian":
        return (mean - other) ** 2 / 2
    ratio = np.log(max(mean, TINY) / max(other, TINY))
    if family == "bernoulli":
        return mean * ratio + (1 - mean) * np.log(max(1 - mean, TINY) / max(1 - other, TINY))
    return mean * ratio + other - mean if family == "poisson" else mean / other - 1 - ratio
