"""Policies that pull the highest sample mean."""

import dataclasses
import math
from typing import Any

from rmab_fast.model.coin import Rate
from rmab_fast.model.laws import Terms
from rmab_fast.model.part import Context
from rmab_fast.model.policies.base import Policy
from rmab_fast.model.spec import NonNegative, Probability, Real


class MeanPolicy(Policy, abstract=True):
    """Scores an arm by its sample mean.

    With `opening="none"` an untried arm has the mean `initial`. Otherwise it is tried at once.
    """

    initial: Real = dataclasses.field(default=0.0, kw_only=True)

    bonus = shares_noise = True
    streak_cost = 1.2
    untried = None

    def constants(self, context: Context) -> dict[str, Any]:
        design = context.design
        return {"start": design.sign * self.initial if design.opening == "none" else math.inf}

    def terms(self: Any, arm: Any) -> Terms:
        return arm.mean if arm.n > 0 else self.start, 0.0


class Greedy(MeanPolicy):
    """Always pulls the arm with the highest sample mean."""


class EpsilonGreedy(MeanPolicy):
    """Pulls any of the K arms with probability `epsilon`, and otherwise the highest sample mean."""

    epsilon: Probability = 0.1

    @property
    def explore_rate(self) -> Rate:
        return Rate(self.epsilon)


class DecayingEpsilonGreedy(MeanPolicy):
    """Pulls any arm with a probability that falls as c/(t-1), and otherwise the highest mean."""

    c: NonNegative = 1.0

    @property
    def explore_rate(self) -> Rate:
        return Rate(self.c, decay=1.0, lag=1.0)
