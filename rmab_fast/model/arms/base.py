"""What all arms share."""

import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rmab_fast.errors import InputError, unknown
from rmab_fast.model.arms.means import Means
from rmab_fast.model.control import control_among
from rmab_fast.model.drift import Drift
from rmab_fast.model.spec import MAX_ARMS, Many, Spec
from rmab_fast.native.routine import inline
from rmab_fast.random.totals import CHANCE, TALLY, VALUE, TotalsLaw

Family = Literal["gaussian", "bernoulli", "poisson", "exponential"]
ARM_COUNT = Field(min_length=1, max_length=MAX_ARMS)


class Known(NamedTuple):
    """What a design may learn of the arms. A log tells less than true arms do.

    The other parts of a design are also told its `policy`.
    """

    arms: int
    family: Family | None = None
    sds: tuple[float, ...] | None = None
    support: tuple[float, float] = (-math.inf, math.inf)
    sub_gaussian: tuple[float, ...] | None = None
    policy: Any = None
    control: int = 0  # the arm whose name marks it as the control


class Traits(NamedTuple):
    """What places one arm's rewards.

    Rewards are summed as offsets from `origin`, which keeps variances right for huge means.
    `level` is the mean as such an offset. `start` and `size` locate the arm's data in a table.
    """

    origin: float
    level: float
    scale: float
    start: float
    size: float


TRAITS = np.dtype([(name, "f8") for name in Traits._fields])


class Sampler(NamedTuple):
    """A reward is `place(traits, table, word, variate(word, second_word, shape), index)`.

    `variate` is the costly part and the same for every arm, so it runs as SIMD code. `place`
    gives the reward as an offset from the arm's origin. If they come `in_pairs`, `variate` gives
    those of pulls 2i and 2i + 1 from the words of both.
    """

    variate: Callable[..., Any]
    place: Callable[..., float]
    two_words: bool = False
    in_pairs: bool = False


class Totals(NamedTuple):
    """How the totals of many rewards are drawn at once: a law, and each arm's column for it."""

    law: TotalsLaw
    columns: NDArray[np.float64]


def tallied(values: list[NDArray], weights: list[NDArray]) -> Totals:
    """The totals of arms whose rewards are a few values, as offsets from their origins."""
    columns = np.zeros((len(values), 2, max(map(len, values))))
    for column, own, weight in zip(columns, values, weights, strict=True):
        rest = np.cumsum(weight[::-1])[::-1]
        column[VALUE, : len(own)] = own
        np.divide(weight, rest, out=column[CHANCE, : len(own)], where=rest > 0)
    return Totals(TALLY, columns)


@inline
def no_variate(word: Any, second_word: Any, shape: float) -> float:
    return 0.0


class Arms(Spec, abstract=True):
    """The world: K reward distributions, optionally with `names`."""

    names: Many[str] | None = dataclasses.field(default=None, kw_only=True)

    sampler: ClassVar[Sampler]
    may_be_missing: ClassVar[bool] = False
    """Whether a reward may be NaN, which is an outcome that does not arrive."""
    may_run_out: ClassVar[bool] = False
    """Whether a pull may find no reward left, which is an error."""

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
    def random_means(self) -> Means | None:
        """The law of the true means, if each replication draws its own."""
        means: Any = self.means
        return means if isinstance(means, Means) else None

    @property
    def centres(self) -> tuple[float, ...]:
        """The true means, or their expected values if they are random."""
        return (law.average,) * len(law) if (law := self.random_means) else self.means

    @property
    def labels(self) -> tuple[str, ...]:
        """The names, or else the indices as text."""
        return self.names or tuple(map(str, range(len(self))))

    def index(self, arm: int | str) -> int:
        """The index of an arm given by index or name. Arms are often named 1, 2, 3."""
        text, indices = str(arm), tuple(map(str, range(len(self))))
        if isinstance(arm, str) and any(map(str.isdigit, self.labels)):
            indices = ()  # among numbered names, text is always a name
        found = [names.index(text) for names in (self.labels, indices) if text in names]
        if not found:
            raise unknown("arm", arm, self.labels)
        if isinstance(arm, int) and len(set(found)) > 1:
            raise InputError(
                f"{arm} may be the arm named '{arm}', or the one at index {arm}, which is "
                f"{self.labels[arm]!r}: give the names as text"
            )
        return found[0]

    @property
    def family(self) -> Family:
        """The likelihood that a policy assumes unless told otherwise."""
        return "gaussian"

    @property
    def sds(self) -> tuple[float, ...]:
        """Each arm's true standard deviation."""
        raise NotImplementedError

    @property
    def kurtoses(self) -> tuple[float, ...]:
        """Each arm's fourth central moment over its sd to the fourth power."""
        return (math.inf,) * len(self)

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
        known = Known(len(self), self.family, self.sds, self.support, self.sub_gaussian)
        return known._replace(control=control_among(self.labels))

    @property
    def shape(self) -> float:
        """The sampler's one setting that all arms share."""
        return 0.0

    def layout(self) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """The traits and the table that the sampler reads."""
        traits = np.zeros(len(self), TRAITS)
        traits["level"] = self.centres
        return traits, np.empty(0)

    def totals(self, most: int) -> Totals | None:
        """The exact law of a batch's count, sum and sum of squares, if one needs no more than
        `most` random numbers an arm."""
        return None


def tabled(columns: list[NDArray], origin: Any = 0.0) -> tuple[NDArray[Any], NDArray]:
    """The traits and the table for arms that each have a column of data."""
    traits = np.zeros(len(columns), TRAITS)
    traits["origin"], traits["size"] = origin, [len(column) for column in columns]
    traits["start"] = np.cumsum(traits["size"]) - traits["size"]
    return traits, np.concatenate(columns) - traits["origin"].repeat(traits["size"].astype(int))
