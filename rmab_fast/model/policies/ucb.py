"""Policies that pull the highest upper confidence bound."""

import math
from typing import Any

import numpy as np

from rmab_fast.errors import InputError
from rmab_fast.model.laws import Terms
from rmab_fast.model.policies.base import Scaled
from rmab_fast.model.spec import NonNegative, OpenProbability, PerArm
from rmab_fast.random.elementary import log64


class UCB1(Scaled):
    """m + σ·√(2 ln t / n) (Auer, Cesa-Bianchi and Fischer 2002)."""

    sd: PerArm | None = None

    bonus = True
    untried = None  # the terms see to it, which saves a test in every score

    def terms(self, arm: Any) -> Terms:
        return (arm.mean, arm.sd / np.sqrt(arm.n)) if arm.n > 0 else (np.inf, 0.0)

    def score(self, arm: Any, t: int) -> float:
        mean, error = arm.terms
        return mean + error * np.sqrt(2 * log64(float(t)))


class UCB(Scaled):
    """m + σ·√(2 ln(1/δ) / n)."""

    delta: OpenProbability = 0.1
    sd: PerArm | None = None

    bonus = True

    @property
    def width(self) -> float:
        return math.sqrt(-2 * math.log(self.delta))

    def terms(self, arm: Any) -> Terms:
        return arm.mean + arm.sd * self.width / np.sqrt(arm.n), 0.0


class LilUCB(Scaled):
    """m + (1+β)(1+√ε)·√(2σ²(1+ε)·ln(ln((1+ε)n + offset)/δ) / n) (Jamieson et al. 2014).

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
