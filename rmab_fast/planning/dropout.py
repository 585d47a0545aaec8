"""Arms whose outcomes are each lost with the same chance, whatever they would have been."""

from functools import cache
from typing import Any

import numpy as np

from rmab_fast.model.arms import Arms, Sampler
from rmab_fast.native.routine import inline
from rmab_fast.random.variates import uniform

# 2^32 over the golden ratio. A word and its product with this fill the unit square evenly, to
# about 1e-8, so the loss needs no random word of its own to be independent of the reward.
_SCATTER = np.uint32(2654435769)


@cache
def _lossy(sampler: Sampler) -> Sampler:
    place = sampler.place

    @inline
    def place_or_lose(arm: Any, table: Any, word: Any, variate: Any, index: int) -> float:
        lost = uniform(np.uint32(np.uint32(word) * _SCATTER)) < table[len(table) - 1]
        return np.nan if lost else place(arm, table, word, variate, index)

    return sampler._replace(place=place_or_lose)


def _of_whole(name: str) -> Any:
    return property(lambda self: getattr(self.whole, name))


class _Dropout(Arms, abstract=True):
    whole: Arms
    rate: float

    may_be_missing = True
    means, drift, sds, shape = map(_of_whole, ("means", "drift", "sds", "shape"))
    family, support, labels = map(_of_whole, ("family", "support", "labels"))

    @property
    def sampler(self) -> Sampler:  # type: ignore[override]
        return _lossy(self.whole.sampler)

    def layout(self) -> tuple[Any, Any]:
        traits, table = self.whole.layout()
        return traits, np.append(table, self.rate)


def with_dropout(arms: Arms, rate: float) -> Arms:
    return _Dropout(arms, rate) if rate else arms
