"""The concurrent statistic: a difference of two arms that is taken within periods.

With h = n₀n₁/(n₀ + n₁) and d the difference of means in a period, the estimate is Σhd/Σh. A
baseline that all arms share cancels in each d, however it moves from one period to the next.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from rmab_fast.inference.method import Vector
from rmab_fast.inference.periods import Periods

# The degrees of freedom for which the variance of all the arms counts in the variance of each.
_PRIOR_DF, _LEAST_PRIOR_DF = 10.0, 0.25


class Spread(NamedTuple):
    """What is known of the rewards: their `bounds`, and given `variances` or that all are equal."""

    bounds: tuple[float, float]
    variances: Vector | None = None
    equal: bool = False


class Comparison(NamedTuple):
    """An estimate, with its `information` Σh and the variance that each arm adds to it."""

    estimate: Vector
    information: Vector
    own: Vector
    other: Vector
    df: Vector
    """The fewest degrees of freedom that either arm has for a variance of its own."""

    @property
    def error(self) -> Vector:
        return np.sqrt(self.own + self.other)

    @classmethod
    def joined(cls, chunks: Iterable["Comparison"]) -> "Comparison":
        return cls(*map(np.concatenate, zip(*chunks, strict=True)))

    def at(self, place: Any) -> "Comparison":
        """Some of the targets, which are the last axis."""
        return Comparison(*(column[..., place] for column in self))


def _prior(periods: Periods, bounds: tuple[float, float]) -> tuple[Vector, Vector]:
    """The variance of all the arms' rewards, and how many degrees of freedom it counts for.

    Rewards that are mostly at a bound, like rare events, take many more outcomes to show their
    variance: in proportion to the squared coefficient of variation, measured from that bound.
    """
    n, mean, scatter = periods
    count = n.sum(axis=(0, 2))
    df = count - np.count_nonzero(n, axis=(0, 2))
    variance, level = scatter.sum(axis=(0, 2)) / df, np.einsum("prk,prk->r", n, mean) / count
    low, high = bounds
    if np.isfinite(high):  # 0/1 rewards may all be alike, so half an event is added each way
        level = (count * level + 0.5) / (count + 1)
        variance = np.where(variance > 1e-12, variance, level * (1 - level))
    room = np.minimum(level - low, high - level)
    return variance[:, None], np.fmax(_PRIOR_DF * variance / room**2, _LEAST_PRIOR_DF)[:, None]


def _variances(parts: list[Any], arms: Any, periods: Periods, spread: Spread) -> Any:
    """Each arm's share of the estimate's variance, from (factor, own variance, df) for each."""
    if spread.variances is not None:
        return [factor * spread.variances[k] for (factor, _, _), k in zip(parts, arms, strict=True)]
    pooled, prior = _prior(periods, spread.bounds)
    if spread.equal:
        return [factor * pooled for factor, _, _ in parts]
    # An arm that looked poor was seldom pulled again, so a small variance of its own is suspect.
    own = [factor * np.where(df > 0, variance, 0.0) for factor, variance, df in parts]
    shrunk = [
        (df * variance + prior * factor * pooled) / (df + prior)
        for (factor, _, df), variance in zip(parts, own, strict=True)
    ]
    larger = sum(own) > sum(shrunk)
    return [np.where(larger, *pair) for pair in zip(own, shrunk, strict=True)]


def compare(periods: Periods, pairs: Any, spread: Spread) -> Comparison:
    """Experiments × contrasts, for `Question.pairs`. It is NaN where no period holds both arms."""
    (n0, m0, s0), (n1, m1, s1) = ([a[..., k] for a in periods] for k in pairs)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = n0 / np.maximum(n0 + n1, 1)
        h, difference = share * n1, m0 - m1
        information = h.sum(axis=0)
        estimate = (h * difference).sum(axis=0) / information
        # A period's departure from the common difference is a residual too, and is all that an
        # arm with one outcome a period has.
        misfit, free = h * (difference - estimate) ** 2, 1 - h / information
        parts = []
        for n, scatter, weight in (n0, s0, 1 - share), (n1, s1, share):
            weight = np.where(h > 0, weight, 0.0)  # of each of the arm's outcomes in Σhd
            square, df = weight**2, n - 1 + weight * free
            variance = (square * (scatter + weight * misfit)).sum(axis=0) / (square * df).sum(
                axis=0
            )
            factor = (square * n).sum(axis=0) / information**2
            parts.append((factor, variance, df.sum(axis=0, where=h > 0).round(9)))
        own, other = _variances(parts, pairs, periods, spread)
    return Comparison(estimate, information, own, other, np.minimum(parts[0][2], parts[1][2]))


def arm_means(periods: Periods, spread: Spread) -> Comparison:
    """Each arm's mean over the rounds in which it was pulled, as experiments × K."""
    n, mean, scatter = (column[0] for column in periods.pooled())
    with np.errstate(divide="ignore", invalid="ignore"):
        part = 1 / n, scatter / (n - 1), np.maximum(n - 1, 0)
        (variance,) = _variances([part], [slice(None)], periods, spread)
    return Comparison(np.where(n > 0, mean, np.nan), n, variance, np.zeros_like(n), part[2])


def matched_means(periods: Periods, pair: Any) -> tuple[Vector, Vector]:
    """Two arms' means with the periods weighted by h, and the counts that they are as precise as.

    Each has a column for the two arms. The means' difference is the concurrent estimate.
    """
    n, mean = periods.n[..., pair], periods.mean[..., pair]
    h = n.prod(axis=-1, keepdims=True) / np.maximum(n.sum(axis=-1, keepdims=True), 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        weight = h / h.sum(axis=0)
        return 1 / (weight**2 / np.maximum(n, 1)).sum(axis=0), (weight * mean).sum(axis=0)
