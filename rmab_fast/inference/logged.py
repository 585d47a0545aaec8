"""One log, as the evidence that a method reads."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numba
import numpy as np
from numpy.typing import NDArray

from rmab_fast.engine.run import Arrays
from rmab_fast.inference.method import Vector
from rmab_fast.inference.periods import Periods
from rmab_fast.model.arms import Arms, Family, Known
from rmab_fast.model.control import control_among
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.native.routine import jit


def _add_up(cell: np.ndarray, reward: np.ndarray, sums: np.ndarray) -> None:
    """Sums are taken round each cell's first reward, so that a large mean costs no digits."""
    for t in range(len(cell)):
        k, x = np.uint64(cell[t]), reward[t]
        if not np.isnan(x):
            if sums[k, 0] == 0:
                sums[k, 1] = x
            offset = x - sums[k, 1]
            sums[k, 0] += 1
            sums[k, 2] += offset
            sums[k, 3] += offset * offset


@cache
def _kernel() -> Any:
    columns = (
        numba.types.Array(kind, 1, "A", readonly=True) for kind in (numba.int64, numba.double)
    )
    return jit(_add_up, numba.void(*columns, numba.double[:, ::1]))


def row_scatter(log: Log) -> Vector:
    """In a log of counts, the sum of squared deviations among each row's subjects."""
    assert log.count is not None
    if log.sd is None:
        return log.count * log.reward * (1 - log.reward)
    return np.where(log.count > 1, (log.count - 1) * log.sd**2, 0.0)


def tabulated(log: Log, period: NDArray[np.int64]) -> Periods:
    """The outcomes that have arrived, given each row's period."""
    shape = int(period.max()) + 1, 1, log.arms
    cell, sums = period * log.arms + log.arm, np.zeros((math.prod(shape), 4))
    _kernel()(cell, log.reward, sums)
    columns: Any = sums.T
    n, origin, total, squares = columns
    if log.count is not None:
        offset, arrived = log.reward - origin[cell], ~np.isnan(log.reward)
        terms = log.count, log.count * offset, log.count * offset**2 + row_scatter(log)
        n, total, squares = (np.bincount(cell[arrived], t[arrived], len(sums)) for t in terms)
    shift = total / np.maximum(n, 1)
    scatter = np.maximum(squares - total * shift, 0.0)
    return Periods(*(column.reshape(shape) for column in (n, origin + shift, scatter)))


class LoggedArms(Arms, abstract=True):
    """The arms behind a log: their names, and what is taken as given about their rewards."""

    assumed: Family | None = None
    given_sds: tuple[float, ...] | None = None

    @property
    def means(self) -> tuple[float, ...]:
        return (math.nan,) * len(self.names or ())

    @property
    def family(self) -> Family:
        return self.assumed or "gaussian"

    @property
    def support(self) -> tuple[float, float]:
        low = -math.inf if self.family == "gaussian" else 0.0
        return low, 1.0 if self.family == "bernoulli" else math.inf

    @property
    def known(self) -> Known:
        scales = self.sub_gaussian or self.given_sds
        control = control_among(self.labels)
        return Known(len(self), self.assumed, self.given_sds, self.support, scales, control=control)


@dataclass(frozen=True, eq=False)
class Logged:
    """`Evidence` with one row. `end` is the round at which it would have ended without a stop.

    `period` is each row's period, from 0, and `batch` its batch if there are batches.
    """

    whole: Log
    arms: Arms
    design: Design | None
    end: int
    seed: int
    period: NDArray[np.int64]
    batch: NDArray[np.int64] | None
    start: int = 0

    @cached_property
    def periods(self) -> Periods:
        return tabulated(self.whole, self.period)

    @cached_property
    def _pooled(self) -> Periods:
        return Periods(*(column[0] for column in self.periods.pooled()))

    @cached_property
    def pulls(self) -> NDArray[np.int64]:
        return self._pooled.n.astype(np.int64)

    @cached_property
    def means(self) -> Vector:
        return np.where(self.pulls > 0, self._pooled.mean, np.nan)

    @cached_property
    def variances(self) -> Vector:
        return self._pooled.scatter / np.where(self.pulls > 1, self.pulls - 1, np.nan)

    @cached_property
    def lowest(self) -> float:
        """The smallest reward, or of a log of counts the smallest mean."""
        return float(np.nanmin(self.whole.reward))

    @property
    def checkpoints(self) -> NDArray[np.int64]:
        return np.array([self.end])

    @cached_property
    def arrays(self) -> Arrays:
        log, reward = self.whole, np.ascontiguousarray(self.whole.reward)
        arrays: Arrays = {"arm_trace": log.arm.astype(np.int16)[None], "reward_trace": reward[None]}
        if log.propensities is not None and log.propensities.ndim == 2:
            arrays["propensities"] = log.propensities[None]
        elif log.propensities is not None and log.arms == 2:
            first = np.where(log.arm == 0, log.propensities, 1 - log.propensities)
            arrays["propensities"] = np.stack([first, 1 - first], axis=1).clip(0, 1)[None]
        return arrays

    def traced(self) -> Iterator[Self]:
        yield self

    def log(self, r: int) -> Log:
        return self.whole

    def __len__(self) -> int:
        return 1
