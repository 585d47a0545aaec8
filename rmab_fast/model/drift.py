"""Means that change as the experiment runs."""

from itertools import pairwise
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rmab_fast.errors import InputError
from rmab_fast.model.spec import Many, Real, Round, Spec


class Drift(Spec, abstract=True):
    """How the means move from the arms' own `means`, which hold at round 1."""

    def later_means(self) -> tuple[tuple[float, ...], ...]:
        """Every other set of means that is named, so that the arms can check them."""
        raise NotImplementedError

    def pieces(self, means: tuple[float, ...], horizon: int) -> NDArray[np.float64]:
        """A row for each straight piece: its first round, its K means, then its K slopes."""
        raise NotImplementedError

    def average(self, means: tuple[float, ...], horizon: int, t: NDArray) -> NDArray[np.float64]:
        """Each arm's mean averaged over rounds 1 to `t`; arms are a new last axis."""
        pieces = self.pieces(means, horizon)
        total = np.zeros((*np.shape(t), len(means)))
        for piece, end in zip(pieces, [*pieces[1:, 0], np.inf], strict=True):
            rounds = np.clip(np.asarray(t)[..., None] + 1 - piece[0], 0, end - piece[0])
            level, slope = np.split(piece[1:], 2)
            total += rounds * (level + slope * (rounds - 1) / 2)
        return total / np.asarray(t)[..., None]

    def average_best(
        self, means: tuple[float, ...], horizon: int, t: NDArray, sign: int
    ) -> NDArray[np.float64]:
        """The largest of `sign` × mean in each round, averaged over rounds 1 to `t`."""
        pieces, total = self.pieces(means, horizon), np.zeros(np.shape(t))
        for piece, end in zip(pieces, [*pieces[1:, 0], horizon + 1], strict=True):
            level, slope = np.split(sign * piece[1:], 2)
            first = piece[0]
            while first < end:  # one arm leads until a steeper one overtakes it
                now = level + slope * (first - piece[0])
                best = np.lexsort((slope, now))[-1]
                steeper = slope > slope[best]
                meets = (now[best] - now[steeper]) / (slope[steeper] - slope[best])
                length = min(np.floor(meets.min(initial=np.inf)) + 1, end - first)
                rounds = np.clip(t + 1 - first, 0, length)
                total += rounds * (now[best] + slope[best] * (rounds - 1) / 2)
                first += length
        return total / t


class Trend(Drift):
    """Means that move in a straight line, to reach `end` at the horizon.

    With `steps` they move in that many equal jumps instead, so that batches can be drawn whole.
    """

    end: Many[Real]
    steps: Annotated[Round, Field(le=1000)] | None = None

    def later_means(self) -> tuple[tuple[float, ...], ...]:
        return (self.end,)

    def pieces(self, means: tuple[float, ...], horizon: int) -> NDArray[np.float64]:
        if self.steps:
            count = min(self.steps + 1, horizon)
            levels = np.linspace(means, self.end, count)
            return np.column_stack([1 + horizon * np.arange(count) // count, levels, 0 * levels])
        return np.array([[1, *means, *np.subtract(self.end, means) / max(horizon - 1, 1)]])


class Steps(Drift):
    """Means that jump: after round `after[i]` they are `means[i]`."""

    after: Annotated[Many[Round], Field(min_length=1)]
    means: Many[Many[Real]]

    def _check(self) -> None:
        if any(earlier >= later for earlier, later in pairwise(self.after)):
            raise InputError(f"Steps.after = {self.after}: should be increasing")
        if len(self.means) != len(self.after):
            raise InputError(
                f"Steps.means has {len(self.means)} sets of means: should have one for each of "
                f"the {len(self.after)} rounds in `after`"
            )

    def later_means(self) -> tuple[tuple[float, ...], ...]:
        return self.means

    def pieces(self, means: tuple[float, ...], horizon: int) -> NDArray[np.float64]:
        steps = zip((0, *self.after), (means, *self.means), strict=True)
        return np.array([[after + 1, *level, *np.zeros(len(means))] for after, level in steps])
