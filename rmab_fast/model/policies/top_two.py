"""Policies that use the posterior to find the best arm, and so keep pulling its rivals."""

from dataclasses import field
from typing import Any

import numpy as np

from rmab_fast.model.part import Context
from rmab_fast.model.policies.conjugate import TINY, divergence
from rmab_fast.model.policies.thompson import Bayesian
from rmab_fast.model.spec import PerArm, Probability

_RESOLVED = 1e-4  # under this, the rivals' chances are too small for the integration to compare


class _Challenging(Bayesian, abstract=True):
    sd: PerArm | None = field(default=None, kw_only=True)

    def arm_constants(self, context: Context) -> dict[str, Any]:
        return super().arm_constants(context) | {"precision": np.power(self.sd or 1.0, -2.0)}

    def log_upset(self: Any, arms: Any, k: int, leader: int) -> float:
        """ln of the small chance that arm k beats the leader, up to a constant.

        It is the normal tail beyond the root of the two arms' likelihood ratio.
        """
        own, other = arms.n[k] * arms.precision[k], arms.n[leader] * arms.precision[leader]
        mean, lead = self.sign * arms.mean[k], self.sign * arms.mean[leader]
        common = (own * mean + other * lead) / (own + other)
        evidence = own * divergence(self.family, mean, common)
        evidence = max(evidence + other * divergence(self.family, lead, common), 0.0)
        z = np.sqrt(2 * evidence)
        return -evidence - np.log(3 * z + np.sqrt(z * z + 8))  # Sampford's bound on Mills' ratio

    def challengers(self, arms: Any, out: Any) -> int:
        """Return the leader, and write each other arm's chance of being best if it is not."""
        leader, rest, top = 0, 0.0, -np.inf
        for k in range(len(out)):
            leader = k if arms.best[k] > arms.best[leader] else leader
        for k in range(len(out)):
            out[k] = 0.0 if k == leader else arms.best[k]
            rest += out[k]
        if not arms.n[leader] > 0:  # untried arms with no prior go first
            out[leader] = TINY
            rest += TINY
        elif rest < _RESOLVED:
            for k in range(len(out)):
                competes = (k != leader) & (arms.dropped[k] == 0) & (arms.reserved[k] == 0)
                out[k] = self.log_upset(arms, k, leader) if competes else -1e300
                top = max(top, out[k])
            rest = 0.0
            for k in range(len(out)):
                out[k] = np.exp(max(out[k] - top, -100.0))
                rest += out[k]
        for k in range(len(out)):
            out[k] /= rest
        return leader


class TopTwoThompson(_Challenging):
    """With probability `beta` pulls the arm that Thompson sampling draws, and otherwise draws
    again until another arm comes first (Russo 2016).

    The best arm's share tends to `beta`, and the rest goes to its closest rivals. The priors are
    set as in `Thompson`.
    """

    beta: Probability = 0.5

    def probabilities(self, arms: Any, t: int, out: Any) -> None:
        leader, odds = self.challengers(arms, out), 0.0
        for k in range(len(out)):
            odds += 0.0 if k == leader else arms.best[k] / (1 - arms.best[k])
        for k in range(len(out)):
            p = arms.best[k]
            second = p * max(odds - (0.0 if k == leader else p / (1 - p)), 0.0)
            out[k] = self.beta * p + (1 - self.beta) * (second + arms.best[leader] * out[k])


class ExplorationSampling(_Challenging):
    """Pulls each arm in proportion to p(1 - p), where p is its probability of being the best
    (Kasy and Sautmann 2021).

    The best arm's share tends to a half. The priors are set as in `Thompson`.
    """

    def probabilities(self, arms: Any, t: int, out: Any) -> None:
        leader, whole = self.challengers(arms, out), 0.0
        for k in range(len(out)):  # each is divided by the leader's 1 - p, which may underflow
            out[k] = arms.best[k] if k == leader else out[k] * (1 - arms.best[k])
            whole += out[k]
        for k in range(len(out)):
            out[k] /= whole
