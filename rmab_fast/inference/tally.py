"""Estimates and their Monte Carlo errors, from sums that can be merged across chunks.

Every metric is a smooth function of the means of a few variables that each replication has, so
its standard error follows by the delta method.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


class Key(NamedTuple):
    """Names one row of a summary or a curve."""

    method: str | None
    metric: str
    arm: int | None = None
    versus: int | None = None
    round: int | None = None


Form = Callable[[Array], tuple[Array, Array, Array | float]]
"""From the variables' means (variables × keys): the estimate, its gradient, the share counted."""


def mean(m: Array) -> tuple[Array, Array, float]:
    return m[0], np.ones_like(m), 1.0


def conditional_mean(m: Array) -> tuple[Array, Array, Array]:
    """Of variables (x where it counts and else 0, whether it counts)."""
    return m[0] / m[1], np.array([1 / m[1], -m[0] / m[1] ** 2]), m[1]


def _root(form: Form, m: Array) -> tuple[Array, Array, Array | float]:
    square, gradient, share = form(m)
    return np.sqrt(square), np.where(square > 0, gradient / (2 * np.sqrt(square)), 0.0), share


def root_mean(m: Array) -> tuple[Array, Array, Array | float]:
    return _root(mean, m)


def root_conditional_mean(m: Array) -> tuple[Array, Array, Array | float]:
    return _root(conditional_mean, m)


def covariance_ratio(m: Array) -> tuple[Array, Array, float]:
    """-Cov(x, n) / E[n], of variables (x, x·n, n)."""
    return m[0] - m[1] / m[2], np.array([np.ones_like(m[0]), -1 / m[2], m[1] / m[2] ** 2]), 1.0


class Measure(NamedTuple):
    """Metrics of one form. `values` is variables × keys × replications."""

    keys: list[Key]
    form: Form
    values: Array


class Tally(NamedTuple):
    """What is kept of a `Measure`: the variables' means, and their sums of centred products."""

    keys: list[Key]
    form: Form
    replications: int
    means: Array
    products: Array

    @classmethod
    def of(cls, measure: Measure) -> "Tally":
        with np.errstate(invalid="ignore"):  # an unbounded interval has an infinite width
            means = measure.values.mean(axis=-1)
            centred = measure.values - means[..., None]
            products = np.vecdot(centred[:, None], centred[None, :])
        return cls(measure.keys, measure.form, measure.values.shape[-1], means, products)

    def merged(self, other: "Tally") -> "Tally":
        """Chan's update, which stays accurate for large means."""
        total = self.replications + other.replications
        share = other.replications / total
        with np.errstate(invalid="ignore"):
            step = other.means - self.means
            between = step[:, None] * step[None, :] * (self.replications * share)
            means = (1 - share) * self.means + share * other.means
        return Tally(self.keys, self.form, total, means, self.products + other.products + between)

    def finished(self) -> tuple[Array, Array, NDArray[np.int64]]:
        """The estimate, its standard error and the number of replications behind it."""
        with np.errstate(divide="ignore", invalid="ignore"):
            estimate, gradient, share = self.form(self.means)
            n = np.rint(np.broadcast_to(share * self.replications, estimate.shape))
            spread = np.einsum("ik,ijk,jk->k", gradient, self.products, gradient)
            variance = np.where(n > 1, np.maximum(spread, 0) * n / (n - 1), np.nan)
        return estimate, np.sqrt(variance) / self.replications, n.astype(np.int64)
