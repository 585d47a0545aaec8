"""Arms made from numbers that the user gives."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from rmab_fast.model.arms.base import (
    ARM_COUNT,
    Arms,
    Family,
    Sampler,
    Totals,
    Traits,
    no_variate,
    tabled,
    tallied,
)
from rmab_fast.model.spec import Many, Real
from rmab_fast.native.routine import inline
from rmab_fast.random.variates import uniform

_Values = Annotated[tuple[Real, ...], Field(min_length=1)]


def _by_arm(value: Any) -> Any:
    """A data frame or a mapping has a column for each arm; a blank pads a shorter one."""
    if isinstance(value, Mapping) or hasattr(value, "columns"):
        names = value if isinstance(value, Mapping) else value.columns
        columns = [np.asarray(value[name], float) for name in names]
        return [column[~np.isnan(column)] for column in columns]
    return value


class _Data(Arms, abstract=True):
    """Each arm's true mean is that of its numbers."""

    rewards: Annotated[Many[_Values], ARM_COUNT, BeforeValidator(_by_arm)]

    @cached_property
    def _columns(self) -> list[NDArray[np.float64]]:
        return [np.array(values) for values in self.rewards]

    @cached_property
    def means(self) -> tuple[float, ...]:
        return tuple(float(column.mean()) for column in self._columns)

    @cached_property
    def sds(self) -> tuple[float, ...]:
        return tuple(float(column.std()) for column in self._columns)

    @cached_property
    def kurtoses(self) -> tuple[float, ...]:
        arms = zip(self._columns, self.means, self.sds, strict=True)
        return tuple(float(np.mean(((x - mean) / sd) ** 4)) if sd else 1.0 for x, mean, sd in arms)

    @cached_property
    def support(self) -> tuple[float, float]:
        return min(map(min, self.rewards)), max(map(max, self.rewards))

    @property
    def family(self) -> Family:
        binary = all(np.isin(column, (0, 1)).all() for column in self._columns)
        return "bernoulli" if binary else "gaussian"

    def layout(self) -> tuple[NDArray[Any], NDArray[np.float64]]:
        return lay_out(self._columns)


def _origin(column: NDArray[np.float64]) -> float:
    """0, so that equal sums stay exact ties, unless squares round it would lose six digits."""
    known = column[~np.isnan(column)]
    far_from_zero = known.size and np.ptp(known) < 1e-3 * np.abs(known).min()
    return float(known.min()) if far_from_zero else 0.0


def lay_out(columns: list[NDArray[np.float64]]) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """The traits and the table for given rewards."""
    return tabled(columns, list(map(_origin, columns)))


@inline
def _any_entry(arm: Traits, table: Any, word: Any, variate: Any, index: int) -> float:
    return table[np.uint64(int(arm.start) + int(uniform(word) * arm.size))]


class Resample(_Data):
    """Rewards drawn with replacement from pilot data: `rewards[k]` holds arm k's values."""

    sampler = Sampler(no_variate, _any_entry)

    @cached_property
    def _tallies(self) -> list[tuple[NDArray[np.float64], NDArray[np.int64]]]:
        return [np.unique(c - _origin(c), return_counts=True) for c in self._columns]

    def totals(self, most: int) -> Totals | None:
        values, counts = map(list, zip(*self._tallies, strict=True))
        return tallied(values, counts) if max(map(len, values)) <= most else None


@inline
def _next_entry(arm: Traits, table: Any, word: Any, variate: Any, index: int) -> float:
    return table[np.uint64(int(arm.start) + index)] if index < arm.size else np.nan


class RewardTable(_Data):
    """Fixed rewards: in every replication the i-th pull of arm k gives `rewards[k][i]`."""

    sampler = Sampler(no_variate, _next_entry)
    may_run_out = True
