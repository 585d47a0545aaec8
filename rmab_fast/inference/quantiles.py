"""Quantiles of regret, pulls and stopping time, from histograms that can be merged.

Values are rounded to three significant digits, so a histogram's size is bounded however many
replications it counts. It is an array of (bin, count) rows, in order. A bin's number holds the
place of its key, the power of ten, and the digits.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator

from rmab_fast.engine.replications import Replications
from rmab_fast.inference.sums import Array
from rmab_fast.inference.tally import Key
from rmab_fast.model.spec import Probability, validated

Levels = Annotated[tuple[Probability, ...], BeforeValidator(lambda v: v if np.iterable(v) else [v])]
_POWERS = 300  # bins reach from 10^-300 to 10^300
_BINS = 2 * _POWERS * 1000


class Quantiles(NamedTuple):
    keys: list[Key]
    estimate: Array
    mcse: Array
    n: Array

    def finished(self) -> tuple[Array, Array, Array]:
        """So that it is laid out as a `Tally` is."""
        return self.estimate, self.mcse, self.n


def _variables(data: Replications) -> Iterator[tuple[str, int | None, Array]]:
    """Each is checkpoints × replications."""
    pulls = data.arrays["pulls"]
    yield "pseudo_regret", None, data.regret_at(slice(None))
    for arm in range(len(data.arms)):
        yield "pulls", arm, pulls[..., arm]


def _binned(values: Array) -> Array:
    values = np.maximum(values, 1e-290)
    power = np.floor(np.log10(values))
    digits = np.rint(values / 10 ** (power - 2))  # 1000 is a bin of its own, and still in order
    return np.where(values > 1e-290, (power + _POWERS) * 1000 + digits - 1, 0)


def _value(bins: Array) -> Array:
    power, digits = np.divmod(bins, 1000)
    power -= _POWERS + 2
    scale = 10 ** np.minimum(np.abs(power), 300)  # dividing by it gives exactly 0.3
    return np.where(bins > 0, np.where(power < 0, (digits + 1) / scale, (digits + 1) * scale), 0)


def histograms(data: Replications) -> tuple[list[Key], Array]:
    """A key with a round is for a curve. The others are for the summary alone."""
    columns: dict[Key, Any] = {}
    for metric, arm, values in _variables(data):
        for t, column in zip(data.checkpoints.tolist(), values, strict=True):
            columns[Key(None, metric, arm, round=t)] = column
    columns[Key(None, "simple_regret")] = data.simple_regret
    if data.design.stop:
        columns[Key(None, "stopping_time")] = data.stopping_time
    parts = (np.unique(_binned(column), return_counts=True) for column in columns.values())
    rows = [np.column_stack([bins + i * _BINS, counts]) for i, (bins, counts) in enumerate(parts)]
    return list(columns), np.concatenate(rows)


def merged(first: Array, second: Array) -> Array:
    both = np.concatenate([first, second])
    bins, places = np.unique(both[:, 0], return_inverse=True)
    return np.column_stack([bins, np.bincount(places, both[:, 1])])


def quantiles(
    keys: Sequence[Key], counts: Array, levels: Sequence[float], curves: bool
) -> Quantiles:
    """The rows of the `curves`, or else of the summary. `pulls_q90` is the 0.9 quantile of pulls.

    The standard error is a quarter of the distance between the order statistics that are two
    binomial sds to either side.
    """
    last = max(key.round or 0 for key in keys)
    wanted = [i for i, k in enumerate(keys) if (k.round if curves else k.round in (None, last))]
    levels, below = sorted(set(levels)), counts[:, 1].cumsum()
    n, p = below[-1] / len(keys), np.array(levels)[:, None]
    ranks = n * p + np.array([-2, 0, 2])[:, None, None] * np.sqrt(n * p * (1 - p))
    ranks = np.clip(np.ceil(ranks - 1e-9), 1, n) + n * np.array(wanted)
    low, middle, high = _value(counts[np.searchsorted(below, ranks), 0] % _BINS).reshape(3, -1)
    named = [
        keys[i]._replace(metric=f"{keys[i].metric}_q{100 * level:.10g}")
        for level in levels
        for i in wanted
    ]
    inside = np.repeat((p[:, 0] > 0) & (p[:, 0] < 1) & (n > 1), len(wanted))
    named = named if curves else [key._replace(round=None) for key in named]
    error = np.where(inside, (high - low) / 4, np.nan)
    return Quantiles(named, middle, error, np.full(len(named), int(n)))


class Counter:
    """Counts chunks of replications as they pass, if any quantile `levels` are asked for."""

    def __init__(self, levels: Any) -> None:
        self.levels, self.counts = validated("quantiles", levels, Levels), np.empty((0, 2))

    def __call__(self, data: Replications) -> Replications:
        if self.levels:
            self.keys, counts = histograms(data)
            self.counts = merged(self.counts, counts)
        return data

    def rows(self, curves: bool) -> list[Quantiles]:
        return [quantiles(self.keys, self.counts, self.levels, curves)] if self.levels else []
