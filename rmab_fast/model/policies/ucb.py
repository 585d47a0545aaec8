"""Policies that pull the highest upper confidence bound."""

import math
from typing import Any

import numpy as np

from rmab_fast.errors import InputError
from rmab_fast.model.laws import Terms
from rmab_fast.model.part import Context, State
from rmab_fast.model.policies.base import Bounded, Scaled
from rmab_fast.model.spec import NonNegative, OpenProbability, PerArm, Round
from rmab_fast.native.intrinsics import where
from rmab_fast.random.elementary import log64


class UCB1(Scaled):
    """Pulls the highest upper confidence bound, which widens as the rounds pass:
    m + σ·√(2 ln t / n) (Auer, Cesa-Bianchi and Fischer 2002)."""

    sd: PerArm | None = None

    bonus = True
    untried = None  # the terms see to it, which saves a test in every score

    def terms(self, arm: Any) -> Terms:
        return (arm.mean, arm.sd / np.sqrt(arm.n)) if arm.n > 0 else (np.inf, 0.0)

    def score(self, arm: Any, t: int) -> float:
        mean, error = arm.terms
        return mean + error * np.sqrt(2 * log64(float(t)))


class UCB(Scaled):
    """Pulls the highest upper confidence bound at a fixed level: m + σ·√(2 ln(1/δ) / n)."""

    delta: OpenProbability = 0.1
    sd: PerArm | None = None

    bonus = True

    @property
    def width(self) -> float:
        return math.sqrt(-2 * math.log(self.delta))

    def terms(self, arm: Any) -> Terms:
        return arm.mean + arm.sd * self.width / np.sqrt(arm.n), 0.0


class LilUCB(Scaled):
    """Pulls the highest of confidence bounds that hold at every count of pulls at once:
    m + (1+β)(1+√ε)·√(2σ²(1+ε)·ln(ln((1+ε)n + offset)/δ) / n) (Jamieson et al. 2014).

    With `offset=0`, as in the rMAB paper, the bonus rises from n = 1 to n = 2, which starves
    arms that were pulled once.
    """

    epsilon: NonNegative = 0.01
    beta: NonNegative = 1.0
    delta: OpenProbability = 0.005
    offset: NonNegative = 2.0
    sd: PerArm | None = None

    bonus = True

    def _check(self) -> None:
        super()._check()
        limit = math.log(1 + self.epsilon + self.offset)
        if self.delta >= limit:
            raise InputError(
                f"LilUCB.delta = {self.delta}: should be under ln(1 + epsilon + offset) = "
                f"{limit:.4g}, or the bonus is undefined for an arm with one pull"
            )

    @property
    def width(self) -> float:
        return (1 + self.beta) * (1 + math.sqrt(self.epsilon)) * math.sqrt(2 * (1 + self.epsilon))

    def terms(self, arm: Any) -> Terms:
        growth = log64(log64((1 + self.epsilon) * arm.n + self.offset) / self.delta)
        return arm.mean + arm.sd * self.width * np.sqrt(growth / arm.n), 0.0


class UCBV(Bounded):
    """Pulls the highest upper confidence bound, with each arm's own variance v in place of a known
    sd: m + √(2v ln t / n) + 3b ln t / n (Audibert, Munos and Szepesvári 2009).

    b is the width of the rewards' `bounds`.
    """

    untried = None

    def terms(self, arm: Any) -> Terms:
        error = where(arm.n > 1, np.sqrt(arm.var * (arm.n - 1)) / arm.n, 0.0)
        return where(arm.n > 0, arm.mean, np.inf), error

    def score(self: Any, arm: Any, t: int) -> float:
        (mean, error), level = arm.terms, log64(float(t))
        return mean + error * np.sqrt(2 * level) + 3 * self.span * level / max(arm.n, 1.0)


class SlidingWindowUCB(Scaled):
    """Pulls the highest upper confidence bound from the last `window` outcomes alone, so that it
    follows means that change (Garivier and Moulines 2011).

    The score is m + σ·√(2 ln min(t, window) / n), with m and n from the window.
    """

    window: Round
    sd: PerArm | None = None

    state = State(recent_count=0, recent_sum=0)
    untried = None

    def constants(self, context: Context) -> dict[str, Any]:
        return {"slots": self.window if self.window < context.horizon else 0}

    def memory(self, context: Context) -> int:
        """The next slot of a ring, then each slot's arm, counted from 1, and reward."""
        return 1 + 2 * self.constants(context)["slots"]

    def score(self, arm: Any, t: int) -> float:
        n, width = arm.recent_count, np.sqrt(2 * log64(float(min(t, self.window))))
        return where(n > 0, (arm.recent_sum + arm.sd * width * np.sqrt(n)) / n, np.inf)

    def update(self: Any, arms: Any, arm: int, reward: float) -> None:
        ring, new = arms.memory, np.uint64(arm)
        if self.slots:
            slot = np.uint64(ring[0])
            place = np.uint64(2) * slot + np.uint64(1)
            if ring[place]:
                old = np.uint64(ring[place] - 1)
                arms.recent_count[old] -= 1
                left = arms.recent_sum[old] - ring[place + np.uint64(1)]
                arms.recent_sum[old] = left * (arms.recent_count[old] > 0)  # leave no rounding
            ring[place], ring[place + np.uint64(1)] = arm + 1, reward
            ring[0] = ring[0] + 1 if ring[0] + 1 < self.slots else 0
        arms.recent_count[new] += 1
        arms.recent_sum[new] += reward
