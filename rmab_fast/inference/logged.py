"""One log, as the evidence that a method reads."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numba
import numpy as np
from numpy.typing import NDArray

from rmab_fast.engine.run import Arrays
from rmab_fast.inference.method import Vector
from rmab_fast.model.arms import Arms, Family, Known
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.native.routine import jit


def _add_up(arm: np.ndarray, reward: np.ndarray, sums: np.ndarray) -> bool:
    """Sums are taken round each arm's first reward, so that a large mean costs no digits."""
    binary = True
    for t in range(len(arm)):
        k, x = np.uint64(arm[t]), reward[t]
        if not np.isnan(x):
            if sums[k, 0] == 0:
                sums[k, 1] = x
            offset = x - sums[k, 1]
            sums[k, 0] += 1
            sums[k, 2] += offset
            sums[k, 3] += offset * offset
            binary &= (x == 0) | (x == 1)
    return binary


@cache
def _kernel() -> Any:
    columns = (
        numba.types.Array(kind, 1, "A", readonly=True) for kind in (numba.int64, numba.double)
    )
    return jit(_add_up, numba.boolean(*columns, numba.double[:, ::1]))


class Outcomes(NamedTuple):
    """Each arm's statistics over the outcomes that have arrived, and whether all are 0 or 1."""

    n: NDArray[np.int64]
    mean: Vector
    variance: Vector
    binary: bool

    @classmethod
    def of(cls, log: Log) -> "Outcomes":
        sums = np.zeros((log.arms, 4))
        binary = _kernel()(log.arm, log.reward, sums)
        n, origin, total, squares = sums.T
        with np.errstate(divide="ignore", invalid="ignore"):
            variance = np.where(n > 1, np.maximum(squares - total**2 / n, 0.0) / (n - 1), np.nan)
            return cls(n.astype(np.int64), (origin * n + total) / n, variance, binary)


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
        return Known(len(self), self.assumed, self.given_sds, self.support, scales)


@dataclass(frozen=True, eq=False)
class Logged:
    """`Evidence` with one row. `end` is the round at which it would have ended without a stop."""

    whole: Log
    outcomes: Outcomes
    arms: Arms
    design: Design | None
    end: int
    seed: int
    start: int = 0

    @property
    def pulls(self) -> NDArray[np.int64]:
        return self.outcomes.n[None]

    @property
    def means(self) -> Vector:
        return self.outcomes.mean[None]

    @property
    def variances(self) -> Vector:
        return self.outcomes.variance[None]

    @property
    def checkpoints(self) -> NDArray[np.int64]:
        return np.array([self.end])

    @cached_property
    def arrays(self) -> Arrays:
        log, reward = self.whole, np.ascontiguousarray(self.whole.reward)
        arrays: Arrays = {"arm_trace": log.arm.astype(np.int16)[None], "reward_trace": reward[None]}
        if log.propensities is not None and log.propensities.ndim == 2:
            arrays["propensities"] = log.propensities[None]
        if log.batch is not None:
            arrays["batch"] = np.unique(log.batch, return_inverse=True)[1]
        return arrays

    def traced(self) -> Iterator[Self]:
        yield self

    def log(self, r: int) -> Log:
        return self.whole

    def __len__(self) -> int:
        return 1
