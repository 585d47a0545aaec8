"""True means that are drawn afresh for each replication."""

from collections.abc import Mapping
from typing import Annotated, Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainValidator

from rmab_fast.errors import InputError
from rmab_fast.model.spec import MAX_ARMS, Count, NonNegative, Real, Spec, _adapter

_BLOCK = 1024  # about this many means come from one generator


class Means(Spec, abstract=True):
    """A law for the true means of so many `arms`, which are independent."""

    arms: Annotated[Count, Field(le=MAX_ARMS)] = 10

    @property
    def average(self) -> float:
        raise NotImplementedError

    def _sample(self, random: np.random.RandomState, shape: tuple[int, int]) -> NDArray[np.float64]:
        raise NotImplementedError

    def draw(self, seed: int, rows: range) -> NDArray[np.float64]:
        """Replications × K. A row depends on nothing but this law, the seed and its own index."""
        size, blocks = max(_BLOCK // self.arms, 1), []
        # NumPy promises that `RandomState`, unlike `Generator`, never changes its draws.
        random = np.random.RandomState(bits := np.random.Philox(key=seed))
        for block in range(rows.start // size, (rows.stop - 1) // size + 1):
            state = bits.state | {"buffer_pos": 4}
            state["state"]["counter"][:] = 0, block, 0, 0
            random.set_state(state | {"has_gauss": 0, "gauss": 0.0})
            blocks.append(self._sample(random, (size, self.arms)))
        return np.concatenate(blocks)[rows.start % size :][: len(rows)]

    def __len__(self) -> int:
        return self.arms

    def __getitem__(self, arm: Any) -> NoReturn:
        """Whatever takes these for a list of numbers is refused here."""
        raise InputError(f"this needs fixed true means, and {self!r} draws them at random")


class NormalMeans(Means):
    """Each replication draws its true means from a normal law."""

    mean: Real = 0.0
    sd: NonNegative = 1.0

    @property
    def average(self) -> float:
        return self.mean

    def _sample(self, random: np.random.RandomState, shape: tuple[int, int]) -> NDArray[np.float64]:
        return random.normal(self.mean, self.sd, shape)


class BetaMeans(Means):
    """Each replication draws its true means from a Beta law, by default the uniform one."""

    alpha: Annotated[Real, Field(ge=0.01)] = 1.0
    beta: Annotated[Real, Field(ge=0.01)] = 1.0

    @property
    def average(self) -> float:
        return self.alpha / (self.alpha + self.beta)

    def _sample(self, random: np.random.RandomState, shape: tuple[int, int]) -> NDArray[np.float64]:
        return random.beta(self.alpha, self.beta, shape)


def or_random(number: Any, law: type[Means]) -> Any:
    """The annotation of means that are each such a `number`, or else come from this `law`."""
    fixed = Annotated[tuple[number, ...], Field(min_length=1, max_length=MAX_ARMS)]

    def either(value: Any) -> Any:
        if isinstance(value, Mapping) or (isinstance(value, str) and value[:1].isalpha()):
            value = Means._coerce(value)
        if isinstance(value, Means) and not isinstance(value, law):
            raise ValueError(f"should be numbers, or {law.__name__}(...)")
        return value if isinstance(value, law) else _adapter(fixed).validate_python(value)

    return Annotated[fixed | Means, PlainValidator(either)]
