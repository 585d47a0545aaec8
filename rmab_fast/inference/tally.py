"""Estimates and their Monte Carlo errors, from sums that can be merged across chunks.

Every metric is a smooth function of the means of a few variables that each replication has, so
its standard error follows by the delta method.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rmab_fast.inference.sums import Array, accumulated, added, centred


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


def conditional_covariance_ratio(m: Array) -> tuple[Array, Array, Array]:
    """The same given n > 0, of variables (x, x·n, n, whether n > 0) that are 0 otherwise."""
    gradient = np.array([1 / m[3], -1 / m[2], m[1] / m[2] ** 2, -m[0] / m[3] ** 2])
    return m[0] / m[3] - m[1] / m[2], gradient, m[3]


@dataclass(frozen=True)
class Difference:
    """A form of the first half of the variables, minus the same form of the second half."""

    form: Form

    def __call__(self, m: Array) -> tuple[Array, Array, Array | float]:
        (own, up, share), (other, down, other_share) = map(self.form, np.split(m, 2))
        return own - other, np.concatenate([up, -down]), np.minimum(share, other_share)


class Measure(NamedTuple):
    """Metrics of one form. `values` is variables × keys × replications."""

    keys: Sequence[Key]
    form: Form
    values: Array


def paired(measures: Iterable[Measure], baselines: Iterable[Measure]) -> Iterator[Measure]:
    """The metrics that both have, as differences on the same replications."""
    others = {baseline.keys[0]: baseline for baseline in baselines}
    for own in measures:
        if other := others.get(own.keys[0]):
            # If only one is conditional, the other's last variable says that every run counts.
            fuller = max(own, other, key=lambda measure: len(measure.values))
            halves = np.ones((2, *fuller.values.shape))
            halves[0, : len(own.values)], halves[1, : len(other.values)] = own.values, other.values
            yield Measure(own.keys, Difference(fuller.form), halves.reshape(-1, *halves.shape[2:]))


class Tally(NamedTuple):
    """What is kept of a `Measure`: the sums of its variables and of their products."""

    keys: Sequence[Key]
    form: Form
    replications: int | NDArray[np.int64]
    sums: Array

    @classmethod
    def of(cls, measure: Measure) -> "Tally":
        keys, form, values = measure
        return cls(keys, form, values.shape[-1], accumulated(values))

    def merged(self, other: "Tally") -> "Tally":
        total = self.replications + other.replications
        return Tally(self.keys, self.form, total, added(self.sums, other.sums))

    def finished(self) -> tuple[Array, Array, NDArray[np.int64]]:
        """The estimate, its standard error and the number of replications behind it."""
        means, products = centred(self.sums, self.replications)
        with np.errstate(divide="ignore", invalid="ignore"):
            estimate, gradient, share = self.form(means)
            n = np.rint(np.broadcast_to(share * self.replications, estimate.shape))
            pairs = np.ndindex(products.shape[:2])
            spread = sum(gradient[i] * products[i, j] * gradient[j] for i, j in pairs)
            variance = np.where(n > 1, np.maximum(spread, 0) * n / (n - 1), np.nan)
        return estimate, np.sqrt(variance) / self.replications, n.astype(np.int64)


def tally_chunks(chunks: Iterable[Iterable[Measure]]) -> list[Tally]:
    """The tallies of measures that come a chunk of replications at a time."""
    tallies: list[Tally] = []
    for measures in chunks:
        new = list(map(Tally.of, measures))
        tallies = list(map(Tally.merged, tallies, new)) or new
    return tallies
