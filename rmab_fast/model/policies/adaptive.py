"""The response-adaptive randomisation of clinical trials: an urn, and a biased coin."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from rmab_fast.model.arms import Family, Known
from rmab_fast.model.policies.base import Binary, Policy, check_support, support_of
from rmab_fast.model.spec import NonNegative, Positive, Real
from rmab_fast.native.intrinsics import where
from rmab_fast.random.elementary import log64


def _successes(sign: float, n: float, total: float) -> float:
    """The count of the better outcome, held to what is possible if the total has noise."""
    return min(max(total + (sign < 0) * n, 0.0), n)


class PlayTheWinner(Binary):
    """Draws each arm from an urn, which successes fill with their own arm's balls, and failures
    with the other arms' (Wei and Durham 1978).

    The urn starts with `initial` balls for each arm, and each outcome adds `added`.
    """

    initial: Positive = 1.0
    added: NonNegative = 1.0

    def probabilities(self: Any, arms: Any, t: int, out: Any) -> None:
        share, outcomes, failures = 1 / max(len(out) - 1, 1), 0.0, 0.0
        for k in range(len(out)):
            wins = _successes(self.sign, arms.n[k], arms.total[k])
            out[k] = wins - (arms.n[k] - wins) * share
            outcomes, failures = outcomes + arms.n[k], failures + arms.n[k] - wins
        scale = 1 / (len(out) * self.initial + self.added * outcomes)
        for k in range(len(out)):
            out[k] = (self.initial + self.added * max(out[k] + failures * share, 0.0)) * scale


class DoublyAdaptiveCoin(Policy):
    """Steers the arms' shares towards a target that it estimates as it goes (Hu and Zhang 2004).

    An arm's probability is in proportion to ρ·(ρ / its share so far)^`gamma`. The `target` ρ is in
    proportion to the sd ("neyman", for the most power), or to the root of the success rate
    ("rsihr", for the fewest failures at a given power).
    """

    target: Literal["neyman", "rsihr"] = "neyman"
    gamma: Annotated[Real, Field(ge=0, le=100)] = 2.0

    @property
    def assumed_family(self) -> Family | None:
        return "bernoulli" if self.target == "rsihr" else None

    @property
    def support(self) -> tuple[float, float]:
        return support_of(self.assumed_family or "gaussian")

    def resolve(self, known: Known) -> Self:
        check_support(f"DoublyAdaptiveCoin.target = {self.target!r}", self.support, known)
        return self

    @property
    def power(self) -> str:
        """As text it is settled when compiling, so the usual `gamma` takes no logarithms."""
        return "square" if self.gamma == 2 else "any"

    @property
    def probabilities(self) -> Any:
        return _towards_neyman if self.target == "neyman" else _towards_rsihr


def _towards_neyman(self: Any, arms: Any, t: int, out: Any) -> None:
    for k in range(len(out)):
        out[k] = where(arms.n[k] > 1, arms.var[k] * (arms.n[k] - 1), 0.0)
    _steer(self, arms, 1.0, out)


def _towards_rsihr(self: Any, arms: Any, t: int, out: Any) -> None:
    for k in range(len(out)):
        out[k] = _successes(self.sign, arms.n[k], arms.total[k])
    _steer(self, arms, 0.0, out)


def _steer(self: Any, arms: Any, lost: float, out: Any) -> None:
    """`out` comes with each arm's sum, over n - `lost` terms, whose average is ρ².

    Each average takes in one more term, the pooled average, so that no arm starves after a few
    equal outcomes.
    """
    sums = counts = top = whole = 0.0
    for k in range(len(out)):
        sums, counts = sums + out[k], counts + max(arms.n[k] - lost, 0.0)
    pooled = sums / counts if sums > 0 else 1.0
    for k in range(len(out)):
        divisor = (max(arms.n[k] - lost, 0.0) + 1) * max(arms.pulls[k], 1e-9) ** 2
        out[k] = where(arms.dropped[k] == 0, np.sqrt((out[k] + pooled) / divisor), 0.0)
        top = max(top, out[k])
    top = 1 / top
    if self.power == "square":
        for k in range(len(out)):
            out[k] = (out[k] * top) ** 3
    else:
        for k in range(len(out)):
            out[k] = np.exp((1 + self.gamma) * log64(max(out[k] * top, 1e-300)))
    for k in range(len(out)):
        out[k] *= max(arms.pulls[k], 1e-9)
        whole += out[k]
    whole = 1 / whole
    for k in range(len(out)):
        out[k] *= whole
