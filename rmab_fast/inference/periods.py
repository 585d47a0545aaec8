"""Periods: the stretches of an experiment within which arms are compared."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rmab_fast.chunks import chunks
from rmab_fast.engine.replications import Replications
from rmab_fast.model.design import Design

MOST_WINDOWS = 100
_ROUNDS_AN_ARM = 4  # in shorter periods, too many comparisons lack one of their arms
_GROWTH = 8  # a trial that may stop has windows of at most this fraction of the rounds so far


class Periods(NamedTuple):
    """Each arm's count, mean and sum of squared deviations, as periods × experiments × K.

    Where an arm has no outcome in a period, its mean there is any finite number.
    """

    n: Any
    mean: Any
    scatter: Any

    @classmethod
    def between(cls, n: Any, mean: Any, variance: Any) -> "Periods":
        """From cumulative statistics at the end of each period."""
        mean = np.where(n > 0, mean, np.nan_to_num(mean[-1]))
        scatter = np.where(n > 1, variance * (n - 1), 0.0)
        count, own = n.astype(float), mean.copy()
        count[1:] -= n[:-1]
        # Working from the step in the running mean keeps the digits of a large mean.
        step = (mean[1:] - mean[:-1]) * n[1:] / np.maximum(count[1:], 1)
        own[1:] = mean[:-1] + step
        scatter[1:] -= scatter[:-1] + step**2 * count[1:] * n[:-1] / np.maximum(n[1:], 1)
        return cls(count, own, np.where(count > 1, np.maximum(scatter, 0.0), 0.0))

    def row(self, r: int) -> "Periods":
        return Periods(*(column[:, r : r + 1] for column in self))

    def pooled(self) -> "Periods":
        """The whole experiment as one period."""
        n = self.n.sum(axis=0, keepdims=True)
        origin = np.take_along_axis(self.mean, self.n.argmax(axis=0)[None], axis=0)
        mean = origin + (self.n * (self.mean - origin)).sum(axis=0) / np.maximum(n, 1)
        scatter = (self.scatter + self.n * (self.mean - mean) ** 2).sum(axis=0, keepdims=True)
        return Periods(n, mean, scatter)


def window_length(rounds: int, arms: int) -> int:
    """About √rounds, so that a longer experiment has both more and longer windows.

    It is a power of √2, so that nearby horizons share their windows.
    """
    length = max(math.sqrt(rounds), _ROUNDS_AN_ARM * arms, rounds / MOST_WINDOWS)
    return round(2 ** (math.ceil(2 * math.log2(length)) / 2))


def _windows(rounds: int, arms: int, stops: bool) -> list[int]:
    longest, ends = window_length(rounds, arms), [0]
    while ends[-1] < rounds:
        early = max(window_length(ends[-1] + 100, arms), ends[-1] // _GROWTH)
        ends.append(ends[-1] + (min(early, longest) if stops else longest))
    return ends[1:-1]


def period_ends(rounds: int, arms: int, looks: Any = None, stops: bool = False) -> tuple[int, ...]:
    """The last round of each period, given the `looks` that end any batches.

    Periods are the batches. With no batches, or tiny ones, they are windows of consecutive rounds.
    """
    if looks is None:
        return (*_windows(rounds, arms, stops), rounds)
    ends = np.array(looks[: np.searchsorted(looks, rounds)] if len(looks) else (), int)
    if len(ends) > max(rounds / (_ROUNDS_AN_ARM * arms), 20) or len(ends) > 10 * MOST_WINDOWS:
        places = np.searchsorted(ends, _windows(rounds, arms, stops))
        ends = np.unique(ends[places[places < len(ends)]])
    return (*ends.tolist(), rounds)


def design_ends(design: Design, arms: int, rounds: int) -> tuple[int, ...]:
    """The periods of the first `rounds` rounds of a design."""
    looks = design.looks(arms)[:rounds] if design.batches else None
    return period_ends(rounds, arms, looks, design.stop is not None)


def simulated_periods(data: Replications, ends: tuple[int, ...]) -> Iterator[Periods]:
    """Some replications at a time, which are simulated again unless these rounds were kept."""
    kept = np.isin(ends, data.checkpoints).all()
    for some in chunks(range(len(data)), 4 * len(ends) * len(data.arms)):
        rows = slice(some.start, some.stop)
        source = data if kept else data.again(some, checkpoints=ends)
        place = np.searchsorted(source.checkpoints, ends), rows if kept else slice(None)
        count = "outcomes" if "outcomes" in source.arrays else "pulls"
        yield Periods.between(*(source.arrays[a][place] for a in (count, "means", "variances")))
