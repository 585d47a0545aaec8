"""Exponential weights, for rewards that follow no fixed law."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from rmab_fast.model.part import State
from rmab_fast.model.policies.base import Bounded
from rmab_fast.model.spec import Real
from rmab_fast.native.intrinsics import where
from rmab_fast.random.elementary import expm1


class Exp3(Bounded):
    """Draws arms by weights that grow with their rewards, mixed with a share `gamma` of equal
    chances (Auer, Cesa-Bianchi, Freund and Schapire 2002).

    An arm's probability is (1-γ)·w/Σw + γ/K. A reward x, scaled from `bounds` to [0, 1], multiplies
    its arm's w by exp(γx / (K × the probability that the arm had)).
    """

    gamma: Annotated[Real, Field(gt=0, le=1)] = 0.1

    state = State(log_weight=0)  # the weights themselves would overflow

    def probabilities(self, arms: Any, t: int, out: Any) -> None:
        top, whole = -np.inf, 0.0
        for k in range(len(out)):
            top = max(top, where(arms.dropped[k] == 0, arms.log_weight[k], top))
        for k in range(len(out)):
            out[k] = 1 + expm1(min(max(arms.log_weight[k] - top, -40.0), 0.0))
            whole += out[k]
        scale, least = (1 - self.gamma) / whole, self.gamma / len(out)
        for k in range(len(out)):
            out[k] = out[k] * scale + least

    def update(self: Any, arms: Any, arm: int, reward: float, probability: float) -> None:
        x = min(max((reward - self.low) / self.span, 0.0), 1.0)
        least = self.gamma / len(arms.log_weight)
        # A log may hold an arm that the design gave no chance.
        gain = x * least / (probability if probability > 0 else least)
        for k in range(len(arms.log_weight)):
            arms.log_weight[k] += where(k == arm, gain, 0.0)
