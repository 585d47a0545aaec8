"""The law of a sum of independent Student's t variables, over the root of their number."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from rmab_fast.inference.method import Vector

# The characteristic function is inverted by the midpoint rule (Gil-Pelaez), which is good to about
# four digits even with one degree of freedom, and to far more with several.
_STEP = 0.04
_POINTS = _STEP * (np.arange(300) + 0.5)
_FARTHEST = 60.0
_GRID = np.concatenate([[0.0], np.geomspace(0.25, _FARTHEST, 160)])
_FACTORS = 2 * _STEP / np.pi / _POINTS
_SINES = np.sin(np.outer(_POINTS, _GRID)) * _FACTORS[:, None]
_ROWS = 128  # at a time, so that their characteristic functions stay in the cache
_WINDOW = 16  # places of the grid at a time; most critical values are this near the normal one


@lru_cache(maxsize=4096)
def _log_characteristic(df: float, terms: int) -> Vector:
    """Of one term over √terms, from t = z/√w, with a trapezoid rule over ln w."""
    log_w = np.sqrt(2 / df) * np.linspace(-18, 7, 101)
    weight = np.exp(df / 2 * (log_w - np.expm1(log_w)))
    powers = np.outer(np.exp(-log_w), _POINTS**2 / (-2 * terms))
    # Exponentials that underflow are slow.
    return np.log(weight @ np.exp(np.maximum(powers, -300)) / weight.sum())


class TSum:
    """`df` has the terms as its first axis, with 0 for a term that is left out."""

    def __init__(self, df: Vector) -> None:
        # Beyond 100, two digits of df change nothing that is shown, and rows then repeat.
        unit = 10 ** np.maximum(np.floor(np.log10(np.maximum(df, 1))) - 1, 0)
        self.shape, self.df = df.shape[1:], (np.round(df / unit) * unit).reshape(len(df), -1)
        self.terms = np.count_nonzero(self.df, axis=0)

    def _characteristics(self) -> Iterator[tuple[Any, Vector]]:
        """Some rows with several terms, and their characteristic functions at the points."""
        for terms in np.unique(self.terms[self.terms > 1]).tolist():
            rows = np.flatnonzero(self.terms == terms)
            own = self.df[:, rows]
            df = np.unique(own)
            places = np.searchsorted(df, own) + len(df) * np.arange(len(rows))
            counts = np.bincount(places.ravel(), minlength=len(rows) * len(df))
            counts = counts.reshape(len(rows), -1)[:, df > 0].astype(float)
            logs = np.array([_log_characteristic(each, terms) for each in df[df > 0].tolist()])
            for first in range(0, len(rows), _ROWS):
                part = slice(first, first + _ROWS)
                yield rows[part], np.exp(np.maximum(counts[part] @ logs, -300))

    def _one_term(self, exact: Any, others: Vector) -> Vector:
        return np.where(self.terms > 1, others, exact).reshape(self.shape)

    def tail(self, x: Vector) -> Vector:
        """The chance of more than `x`."""
        from scipy.special import ndtr, stdtr

        x = np.ravel(x)
        size = np.minimum(np.abs(x), _FARTHEST)
        beyond = np.zeros(len(x))
        for rows, values in self._characteristics():
            beyond[rows] = (1 - (values * np.sin(np.outer(size[rows], _POINTS))) @ _FACTORS) / 2
        beyond = np.maximum(beyond, np.maximum(ndtr(-size), 1e-12))  # less is lost in rounding
        return self._one_term(stdtr(self.df.max(axis=0), -x), np.where(x > 0, beyond, 1 - beyond))

    def critical(self, tail: float) -> Vector:
        """The value that is exceeded with this chance."""
        if tail > 0.5:
            return -self.critical(1 - tail)
        # With small batches, many rows have the same terms in some order.
        ordered = np.sort(np.ascontiguousarray(self.df.T), axis=1)
        whole = ordered.view(f"V{ordered.itemsize * len(self.df)}").ravel()
        _, first, place = np.unique(whole, return_index=True, return_inverse=True)
        return TSum(self.df[:, first])._critical(tail)[place].reshape(self.shape)

    def _critical(self, tail: float) -> Vector:
        from scipy.special import ndtri, stdtrit

        after, around = np.ones(len(self.terms), int), np.full((len(self.terms), 2), 0.5)
        # The law has heavier tails than the normal, so the search starts at the normal's value.
        start = max(int(np.searchsorted(_GRID, -ndtri(tail))) - 2, 0)
        for rows, values in self._characteristics():
            for first in range(start, len(_GRID) - 1, _WINDOW - 1):
                beyond = (1 - values @ _SINES[:, first : first + _WINDOW]) / 2
                place = (beyond[:, 1:] <= tail).argmax(axis=1)
                pairs = beyond[np.arange(len(rows))[:, None], place[:, None] + [0, 1]]
                after[rows], around[rows] = first + 1 + place, pairs
                if not (left := pairs[:, 1] > tail).any():
                    break
                rows, values = rows[left], values[left]
        low, high = -ndtri(np.maximum(around, 1e-300)).T  # on this scale the law is nearly a line
        with np.errstate(divide="ignore", invalid="ignore"):
            share = (-ndtri(tail) - low) / (high - low)
        value = _GRID[after - 1] + share * (_GRID[after] - _GRID[after - 1])
        single = np.where(self.terms == 1, self.df.max(axis=0), np.nan)
        return self._one_term(-stdtrit(single, tail), np.where(around[:, 1] <= tail, value, np.inf))
