"""Policies that ignore outcomes, as controls."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Known
from rmab_fast.model.coin import NO_COIN, Rate
from rmab_fast.model.part import Context
from rmab_fast.model.policies.base import Policy
from rmab_fast.model.policies.greedy import MeanPolicy
from rmab_fast.model.spec import Many, Positive, Round
from rmab_fast.native.intrinsics import where

_Ratio = Annotated[Many[Positive], Field(min_length=1)]


class RoundRobin(Policy):
    """Takes the arms in turn: the one with the fewest pulls, and the first of those."""

    rotates = True
    reads_outcomes = False
    untried = None

    def score(self: Any, arm: Any, t: int) -> float:
        return -(arm.pulls + arm.index / self.arms)


def fixed_shares(policy: Policy, arms: int) -> np.ndarray:
    """The share of the rounds that one of these controls gives each arm."""
    ratio = getattr(policy, "ratio", None)
    if ratio and len(ratio) != arms:
        raise InputError(
            f"{type(policy).__name__}.ratio = {ratio}: should have a number for each of {arms} arms"
        )
    return np.divide(ratio, sum(ratio)) if ratio else np.full(arms, 1 / arms)


def _by_share(self: Any, arms: Any, t: int, out: Any) -> None:
    for k in range(len(out)):
        out[k] = arms.share[k]


class RandomAllocation(MeanPolicy):
    """Draws each round's arm independently, with equal chances or in a fixed `ratio`."""

    ratio: _Ratio | None = None

    def resolve(self, known: Known) -> Self:
        fixed_shares(self, known.arms)
        return self

    @property
    def explore_rate(self) -> Rate:
        return NO_COIN if self.ratio else Rate(1.0)

    @property
    def fixed_ratio(self) -> tuple[float, ...] | None:
        return self.ratio

    @property
    def probabilities(self) -> Any:
        return _by_share if self.ratio else None

    @property
    def needs_opening(self) -> bool:
        return not self.ratio

    def arm_constants(self, context: Context) -> dict[str, Any]:
        shares = fixed_shares(self, context.arms)
        return {"share": shares} if self.ratio else {}


class PermutedBlocks(Policy):
    """Gives the arms in blocks of `size` rounds. Each block holds them in the same `ratio`, by
    default equally, in a new random order."""

    size: Round
    ratio: _Ratio | None = None

    reads_outcomes = False
    needs_opening = False

    def _quotas(self, arms: int) -> np.ndarray:
        quotas = self.size * fixed_shares(self, arms)
        if not np.allclose(quotas, np.maximum(np.rint(quotas), 1), rtol=1e-12, atol=0):
            split = f"the ratio {self.ratio}" if self.ratio else f"{arms} equal parts"
            raise InputError(f"PermutedBlocks.size = {self.size}: should divide into {split}")
        return np.rint(quotas)

    def resolve(self, known: Known) -> Self:
        self._quotas(known.arms)
        return self

    def arm_constants(self, context: Context) -> dict[str, Any]:
        return {"quota": self._quotas(context.arms), "inverse": 1 / self._quotas(context.arms)}

    def probabilities(self, arms: Any, t: int, out: Any) -> None:
        """What is left of the first block that is not full. So an arm that a randomizer has put
        ahead waits for the others."""
        blocks, left = float(t), 0.0
        for k in range(len(out)):
            own = (arms.pulls[k] + 0.5) * arms.inverse[k]
            blocks = where((arms.dropped[k] + arms.reserved[k] == 0) & (own < blocks), own, blocks)
        blocks = np.floor(blocks) + 1
        for k in range(len(out)):
            out[k] = max(blocks * arms.quota[k] - arms.pulls[k], 0.0)
            left += out[k]
        left = 1 / left
        for k in range(len(out)):
            out[k] *= left
