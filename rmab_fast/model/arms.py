"""Arms: the reward families, each beside the compiled lines that draw from it."""

import dataclasses
import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rmab_fast.errors import InputError, unknown
from rmab_fast.model.drift import Drift
from rmab_fast.model.spec import (
    MAX_ARMS,
    PerArm,
    Positive,
    Probability,
    Real,
    Spec,
    per_arm,
    validated,
)
from rmab_fast.native.routine import inline
from rmab_fast.native.state import TRAIT
from rmab_fast.random.variates import exponential, normal, student_t, uniform

Family = Literal["gaussian", "bernoulli", "poisson", "exponential"]
_Arms = Field(min_length=1, max_length=MAX_ARMS)
_Values = Annotated[tuple[Real, ...], Field(min_length=1)]


class Known(NamedTuple):
    """What a design may learn of the arms. A log tells less than true arms do."""

    arms: int
    family: Family | None = None
    sds: tuple[float, ...] | None = None
    support: tuple[float, float] = (-math.inf, math.inf)
    sub_gaussian: tuple[float, ...] | None = None


class Law(NamedTuple):
    """The traits of one arm that place its rewards, as values that stay in registers."""

    level: float
    scale: float
    start: int
    size: int


class Sampler(NamedTuple):
    """A reward is `place(law, table, word, variate(word, second_word, shape), index)`.

    `variate` is the costly part and the same for every arm, so it runs as SIMD code. `place`
    gives the reward as an offset from the arm's origin.
    """

    variate: Callable[..., Any]
    place: Callable[..., float]
    two_words: bool = False


@inline
def _no_variate(word: Any, second_word: Any, shape: float) -> float:
    return 0.0


@inline
def _shift_and_scale(law: Law, table: Any, word: Any, variate: Any, index: int) -> float:
    return law.level + law.scale * variate


class Arms(Spec, abstract=True):
    """The world: K reward distributions, optionally with `names`."""

    names: tuple[str, ...] | None = dataclasses.field(default=None, kw_only=True)

    sampler: ClassVar[Sampler]

    if TYPE_CHECKING:

        @property
        def means(self) -> tuple[float, ...]: ...

        @property
        def drift(self) -> Drift | None: ...

    else:
        drift = None

    def __len__(self) -> int:
        return len(self.means)

    def _check(self) -> None:
        names = self.names
        if names is not None and not len(names) == len(set(names)) == len(self):
            raise InputError(f"names = {names}: should be {len(self)} different names, one an arm")

    @property
    def labels(self) -> tuple[str, ...]:
        """The names, or else the indices as text."""
        return self.names or tuple(map(str, range(len(self))))

    def index(self, arm: int | str) -> int:
        """The index of an arm given by index or name."""
        if str(arm) not in self.labels and not (isinstance(arm, int) and 0 <= arm < len(self)):
            raise unknown("arm", arm, self.labels)
        return arm if isinstance(arm, int) and arm < len(self) else self.labels.index(str(arm))

    @property
    def family(self) -> Family:
        """The likelihood that a policy assumes unless told otherwise."""
        return "gaussian"

    @property
    def sds(self) -> tuple[float, ...]:
        """Each arm's true standard deviation."""
        raise NotImplementedError

    @property
    def support(self) -> tuple[float, float]:
        """Bounds on every reward."""
        return -math.inf, math.inf

    @property
    def sub_gaussian(self) -> tuple[float, ...] | None:
        """Each arm's sub-Gaussian scale, if it has one: by Hoeffding's lemma, half its range."""
        low, high = self.support
        return ((high - low) / 2,) * len(self) if math.isfinite(high - low) else None

    @property
    def known(self) -> Known:
        return Known(len(self), self.family, self.sds, self.support, self.sub_gaussian)

    @property
    def shape(self) -> float:
        """The sampler's one setting that all arms share."""
        return 0.0

    def layout(self) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """The traits and the table that the sampler reads."""
        traits = np.zeros(len(self), TRAIT)
        traits["level"] = self.means
        return traits, np.empty(0)


class _Drifting(Arms, abstract=True):
    """Arms whose means may drift."""

    drift: Drift | None = dataclasses.field(default=None, kw_only=True)

    def _check(self) -> None:
        super()._check()
        for means in self.drift.later_means() if self.drift else ():
            validated("drift means", means, self.settings()["means"][1])
            per_arm("drift means", means, len(self))


def _centred(means: tuple[float, ...], scales: tuple[float, ...]) -> tuple[NDArray[Any], NDArray]:
    traits = np.zeros(len(means), TRAIT)
    traits["origin"], traits["scale"] = means, scales
    return traits, np.empty(0)


@inline
def _normal(word: Any, second_word: Any, shape: float) -> Any:
    return normal(word)


class Gaussian(_Drifting):
    """Normal rewards, with one `sd` or one for each arm."""

    means: Annotated[tuple[Real, ...], _Arms]
    sd: PerArm = 1.0

    sampler = Sampler(_normal, _shift_and_scale)

    def _check(self) -> None:
        super()._check()
        per_arm("Gaussian.sd", self.sd, len(self))

    @property
    def sds(self) -> tuple[float, ...]:
        return per_arm("Gaussian.sd", self.sd, len(self))

    @property
    def sub_gaussian(self) -> tuple[float, ...]:
        return self.sds

    def layout(self) -> tuple[NDArray[Any], NDArray[np.float64]]:
        return _centred(self.means, self.sds)


class StudentT(_Drifting):
    """Heavy-tailed rewards: mean + `scale` × Student's t on `df` degrees of freedom."""

    means: Annotated[tuple[Real, ...], _Arms]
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

    def layout(self) -> tuple[NDArray[Any], NDArray[np.float64]]:
        return _centred(self.means, per_arm("StudentT.scale", self.scale, len(self)))


@inline
def _success(law: Law, table: Any, word: Any, variate: Any, index: int) -> float:
    return np.float64(uniform(word) < law.level)


class Bernoulli(_Drifting):
    """Rewards of 1 with the probabilities in `means`, and otherwise 0."""

    means: Annotated[tuple[Probability, ...], _Arms]

    sampler = Sampler(_no_variate, _success)

    @property
    def family(self) -> Family:
        return "bernoulli"

    @property
    def sds(self) -> tuple[float, ...]:
        return tuple(math.sqrt(p * (1 - p)) for p in self.means)

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0


@inline
def _exponential(word: Any, second_word: Any, shape: float) -> Any:
    return exponential(word)


@inline
def _stretch(law: Law, table: Any, word: Any, variate: Any, index: int) -> float:
    return law.level * variate


class Exponential(_Drifting):
    """Exponential rewards with these means."""

    means: Annotated[tuple[Positive, ...], _Arms]

    sampler = Sampler(_exponential, _stretch)

    @property
    def family(self) -> Family:
        return "exponential"

    @property
    def sds(self) -> tuple[float, ...]:
        return self.means

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf


def _tabled(columns: list[NDArray], origin: float = 0.0) -> tuple[NDArray[Any], NDArray]:
    traits = np.zeros(len(columns), TRAIT)
    traits["origin"], traits["size"] = origin, [len(column) for column in columns]
    traits["start"] = np.cumsum(traits["size"]) - traits["size"]
    return traits, np.concatenate(columns) - origin


@inline
def _invert_cdf(law: Law, table: Any, word: Any, variate: Any, index: int) -> float:
    """Bisect the arm's distribution function, whose first entry is that of the count `scale`."""
    u, below, size = uniform(word), 0, law.size
    while size > 1:
        half = size >> 1
        below += half * (table[np.uint64(law.start + below + half - 1)] < u)
        size -= half
    return law.scale + below


class Poisson(Arms):
    """Poisson counts with these means."""

    means: Annotated[tuple[Annotated[Positive, Field(le=1e6)], ...], _Arms]

    sampler = Sampler(_no_variate, _invert_cdf)

    @property
    def family(self) -> Family:
        return "poisson"

    @property
    def sds(self) -> tuple[float, ...]:
        return tuple(map(math.sqrt, self.means))

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def layout(self) -> tuple[NDArray[Any], NDArray[np.float64]]:
        from scipy.special import pdtr

        # Beyond these counts lies less probability than one 32-bit word holds.
        reach = [(mean, 7 * math.sqrt(mean) + 10) for mean in self.means]
        counts = [np.arange(max(int(mean - far), 0), int(mean + far)) for mean, far in reach]
        traits, table = _tabled([pdtr(c, mean) for c, mean in zip(counts, self.means, strict=True)])
        traits["scale"] = [column[0] for column in counts]
        return traits, table


class _Data(Arms, abstract=True):
    """Arms made from numbers that the user gives. Each arm's true mean is that of its numbers."""

    rewards: Annotated[tuple[_Values, ...], _Arms]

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
    def support(self) -> tuple[float, float]:
        return min(map(min, self.rewards)), max(map(max, self.rewards))

    @property
    def family(self) -> Family:
        binary = all(np.isin(column, (0, 1)).all() for column in self._columns)
        return "bernoulli" if binary else "gaussian"

    def layout(self) -> tuple[NDArray[Any], NDArray[np.float64]]:
        return lay_out(self._columns)


def lay_out(columns: list[NDArray[np.float64]]) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Traits and table for given rewards. One origin serves all arms, so that ties stay ties."""
    values = np.concatenate(columns)
    known = values[~np.isnan(values)]
    far_from_zero = known.size and np.ptp(known) < 1e-3 * np.abs(known).min()
    return _tabled(columns, float(known[0]) if far_from_zero else 0.0)


@inline
def _any_entry(law: Law, table: Any, word: Any, variate: Any, index: int) -> float:
    return table[np.uint64(law.start + np.int64(uniform(word) * law.size))]


class Resample(_Data):
    """Rewards drawn with replacement from pilot data: `rewards[k]` holds arm k's values."""

    sampler = Sampler(_no_variate, _any_entry)


@inline
def _next_entry(law: Law, table: Any, word: Any, variate: Any, index: int) -> float:
    return table[np.uint64(law.start + index)] if index < law.size else np.nan


class RewardTable(_Data):
    """Fixed rewards: in every replication the i-th pull of arm k gives `rewards[k][i]`."""

    sampler = Sampler(_no_variate, _next_entry)
