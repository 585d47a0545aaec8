"""The law of a sum of independent Student's t variables, over the root of their number."""

from functools import cached_property
from typing import Any

import numpy as np

from rmab_fast.inference.method import Vector

# The characteristic function is inverted by the midpoint rule (Gil-Pelaez), which is good to about
# four digits even with one degree of freedom, and to far more with several.
_STEP = 0.04
_POINTS = _STEP * (np.arange(300) + 0.5)
_FARTHEST = 60.0
_GRID = np.concatenate([[0.0], np.geomspace(0.25, _FARTHEST, 160)])


def _log_characteristic(df: Vector, points: Vector) -> Vector:
    """df × points, from t = z/√w, with a trapezoid rule over ln w."""
    spread = np.sqrt(2 / df)[:, None]
    log_w = spread * np.linspace(-18, 7, 101)
    weight = np.exp(df[:, None] / 2 * (log_w - np.expm1(log_w)))
    mixed = [w @ np.exp(-np.outer(np.exp(-x), points**2) / 2) for w, x in zip(weight, log_w)]  # noqa: B905
    return np.log(np.maximum(mixed / weight.sum(axis=1, keepdims=True), 1e-300))


class TSum:
    """`df` has the terms as its first axis, with 0 for a term that is left out."""

    def __init__(self, df: Vector) -> None:
        # Beyond 100, two digits of df change nothing that is shown, and rows then repeat.
        unit = 10 ** np.maximum(np.floor(np.log10(np.maximum(df, 1))) - 1, 0)
        self.shape, self.df = df.shape[1:], (np.round(df / unit) * unit).reshape(len(df), -1)
        self.terms = np.count_nonzero(self.df, axis=0)

    @cached_property
    def _weights(self) -> Vector:
        """Rows × points: what multiplies sin(point × x) in the chance of a size up to x."""
        logs = np.zeros((len(self.terms), len(_POINTS)))
        for terms in np.unique(self.terms[self.terms > 1]):
            rows = self.terms == terms
            df, place = np.unique(np.maximum(self.df[:, rows], 0.5), return_inverse=True)
            counts = np.zeros((rows.sum(), len(df)))
            np.add.at(counts, (np.arange(len(counts)), place), self.df[:, rows] > 0)
            logs[rows] = counts @ _log_characteristic(df, _POINTS / np.sqrt(terms))
        return np.exp(logs) * (2 * _STEP / np.pi / _POINTS)

    def _one_term(self, exact: Any, others: Vector) -> Vector:
        return np.where(self.terms > 1, others, exact).reshape(self.shape)

    def tail(self, x: Vector) -> Vector:
        """The chance of more than `x`."""
        from scipy.special import ndtr, stdtr

        x = np.ravel(x)
        size = np.minimum(np.abs(x), _FARTHEST)
        beyond = (1 - (self._weights * np.sin(np.outer(size, _POINTS))).sum(axis=1)) / 2
        beyond = np.maximum(beyond, np.maximum(ndtr(-size), 1e-12))  # less is lost in rounding
        return self._one_term(stdtr(self.df.max(axis=0), -x), np.where(x > 0, beyond, 1 - beyond))

    def critical(self, tail: float) -> Vector:
        """The value that is exceeded with this chance."""
        from scipy.special import ndtri, stdtrit

        if tail > 0.5:
            return -self.critical(1 - tail)
        beyond = (1 - self._weights @ np.sin(np.outer(_POINTS, _GRID))) / 2
        after = np.maximum((beyond <= tail).argmax(axis=1), 1)
        around = np.take_along_axis(beyond, np.stack([after - 1, after], axis=1), axis=1)
        low, high = -ndtri(np.maximum(around, 1e-300)).T  # on this scale the law is nearly a line
        with np.errstate(divide="ignore", invalid="ignore"):
            share = (-ndtri(tail) - low) / (high - low)
        value = _GRID[after - 1] + share * (_GRID[after] - _GRID[after - 1])
        single = np.where(self.terms == 1, self.df.max(axis=0), np.nan)
        return self._one_term(-stdtrit(single, tail), np.where(around[:, 1] <= tail, value, np.inf))
