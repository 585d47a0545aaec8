"""Arms from named families, each beside the compiled lines that draw from it."""

import dataclasses
import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rmab_fast.errors import InputError
from rmab_fast.model.arms.base import (
    ARM_COUNT,
    TRAITS,
    Arms,
    Family,
    Sampler,
    Totals,
    Traits,
    no_variate,
    tabled,
    tallied,
)
from rmab_fast.model.arms.means import BetaMeans, Means, or_random
from rmab_fast.model.drift import Drift
from rmab_fast.model.spec import Many, PerArm, Positive, Probability, Real, per_arm, validated
from rmab_fast.native.routine import inline
from rmab_fast.random.totals import NORMAL, SUCCESSES
from rmab_fast.random.variates import exponential, normal_pair, student_t, uniform

_Reals: Any = or_random(Real, Means)
_Rates: Any = or_random(Probability, BetaMeans)


@inline
def _shift_and_scale(arm: Traits, table: Any, word: Any, variate: Any, index: int) -> float:
    return arm.level + arm.scale * variate


class _Drifting(Arms, abstract=True):
    """Arms whose means may drift."""

    drift: Drift | None = dataclasses.field(default=None, kw_only=True)

    def _check(self) -> None:
        super()._check()
        if self.drift and self.random_means:
            raise InputError("a drift starts from fixed means, so it cannot go with random ones")
        for means in self.drift.later_means() if self.drift else ():
            validated("drift means", means, self.settings()["means"][1])
            per_arm("drift means", means, len(self))


def _centred(means: tuple[float, ...], scales: tuple[float, ...]) -> tuple[NDArray[Any], NDArray]:
    traits = np.zeros(len(means), TRAITS)
    traits["origin"], traits["scale"] = means, scales
    return traits, np.empty(0)


@inline
def _normal(word: Any, second_word: Any, shape: float) -> Any:
    return normal_pair(word, second_word)


class Gaussian(_Drifting):
    """Normal rewards, with one `sd` or one for each arm."""

    means: _Reals
    sd: PerArm = 1.0

    sampler = Sampler(_normal, _shift_and_scale, in_pairs=True)

    def _check(self) -> None:
        super()._check()
        per_arm("Gaussian.sd", self.sd, len(self))

    @property
    def sds(self) -> tuple[float, ...]:
        return per_arm("Gaussian.sd", self.sd, len(self))

    @property
    def kurtoses(self) -> tuple[float, ...]:
        return (3.0,) * len(self)

    @property
    def sub_gaussian(self) -> tuple[float, ...]:
        return self.sds

    def layout(self) -> tuple[NDArray[Any], NDArray[np.float64]]:
        return _centred(self.centres, self.sds)

    def totals(self, most: int) -> Totals | None:
        columns = np.repeat(self.sds, 4).reshape(-1, 2, 2).astype(float)
        return Totals(NORMAL, columns) if most >= 3 else None  # the count, a normal and a gamma


class StudentT(_Drifting):
    """Heavy-tailed rewards: mean + `scale` × Student's t on `df` degrees of freedom."""

    means: _Reals
    df: Annotated[Real, Field(gt=1)]
    scale: PerArm = 1.0

    sampler = Sampler(student_t, _shift_and_scale, two_words=True)

    def _check(self) -> None:
        super()._check()
        per_arm("StudentT.scale", self.scale, len(self))

    @property
    def shape(self) -> float:
        return self.df

    @property
    def sds(self) -> tuple[float, ...]:
        factor = math.sqrt(self.df / (self.df - 2)) if self.df > 2 else math.inf
        return tuple(factor * scale for scale in per_arm("StudentT.scale", self.scale, len(self)))

    @property
    def kurtoses(self) -> tuple[float, ...]:
        return (3 + 6 / (self.df - 4) if self.df > 4 else math.inf,) * len(self)

    def layout(self) -> tuple[NDArray[Any], NDArray[np.float64]]:
        return _centred(self.centres, per_arm("StudentT.scale", self.scale, len(self)))


@inline
def _success(arm: Traits, table: Any, word: Any, variate: Any, index: int) -> float:
    return np.float64(uniform(word) < arm.level)


class Bernoulli(_Drifting):
    """Rewards of 1 with the probabilities in `means`, and otherwise 0."""

    means: _Rates

    sampler = Sampler(no_variate, _success)

    @property
    def family(self) -> Family:
        return "bernoulli"

    @property
    def sds(self) -> tuple[float, ...]:
        return tuple(math.sqrt(p * (1 - p)) for p in self.centres)

    @property
    def kurtoses(self) -> tuple[float, ...]:
        return tuple(1 / (p * (1 - p)) - 3 if 0 < p < 1 else 1.0 for p in self.centres)

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    def totals(self, most: int) -> Totals | None:
        return Totals(SUCCESSES, np.tile([1.0, 0.0], (len(self), 2, 1))) if most >= 2 else None


@inline
def _exponential(word: Any, second_word: Any, shape: float) -> Any:
    return exponential(word)


@inline
def _stretch(arm: Traits, table: Any, word: Any, variate: Any, index: int) -> float:
    return arm.level * variate


class Exponential(_Drifting):
    """Exponential rewards with these means."""

    means: Annotated[Many[Positive], ARM_COUNT]

    sampler = Sampler(_exponential, _stretch)

    @property
    def family(self) -> Family:
        return "exponential"

    @property
    def sds(self) -> tuple[float, ...]:
        return self.means

    @property
    def kurtoses(self) -> tuple[float, ...]:
        return (9.0,) * len(self)

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf


_GUIDE = 128


@inline
def _invert_cdf(arm: Traits, table: Any, word: Any, variate: Any, index: int) -> float:
    """An arm's column is a guide, which says where to start for each slice of the uniform, then
    its distribution function from the count `scale` on."""
    u = uniform(word)
    place = int(table[np.uint64(int(arm.start) + int(u * _GUIDE))])
    while table[np.uint64(int(arm.start) + _GUIDE + place)] < u:
        place += 1
    return arm.scale + place


def _likely_counts(mean: float) -> range:
    """Beyond these lies less probability than one 32-bit word holds."""
    far = 7 * math.sqrt(mean) + 10
    return range(max(int(mean - far), 0), int(mean + far))


def _poisson_weights(mean: float) -> NDArray[np.float64]:
    """In proportion to the probabilities of the likely counts."""
    counts = _likely_counts(mean)
    return np.cumprod(np.append(1.0, mean / np.arange(counts.start + 1, counts.stop)))


def _guided(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    cdf = np.cumsum(weights)
    cdf /= cdf[-1]
    return np.concatenate([np.searchsorted(cdf, np.arange(_GUIDE) / _GUIDE), cdf])


class Poisson(Arms):
    """Poisson counts with these means."""

    means: Annotated[Many[Annotated[Positive, Field(le=1e6)]], ARM_COUNT]

    sampler = Sampler(no_variate, _invert_cdf)

    @property
    def family(self) -> Family:
        return "poisson"

    @property
    def sds(self) -> tuple[float, ...]:
        return tuple(map(math.sqrt, self.means))

    @property
    def kurtoses(self) -> tuple[float, ...]:
        return tuple(3 + 1 / mean for mean in self.means)

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def layout(self) -> tuple[NDArray[Any], NDArray[np.float64]]:
        traits, table = tabled([_guided(_poisson_weights(mean)) for mean in self.means])
        traits["scale"] = [_likely_counts(mean).start for mean in self.means]
        return traits, table

    def totals(self, most: int) -> Totals | None:
        """A Poisson total alone would leave out the sum of squares, so each count is tallied."""
        counts = list(map(_likely_counts, self.means))
        if max(map(len, counts)) > most:
            return None
        return tallied(list(map(np.array, counts)), list(map(_poisson_weights, self.means)))
