"""Policies that pull the highest upper confidence bound."""

import math

import numpy as np

from rmab_fast.errors import InputError
from rmab_fast.model.policies.base import Rule, Scaled, Terms
from rmab_fast.model.spec import NonNegative, OpenProbability, PerArm
from rmab_fast.native.routine import inline
from rmab_fast.native.state import Parameters
from rmab_fast.random.elementary import log64


@inline
def _ucb1_terms(sd: float, mean: float, n: float, p: Parameters) -> Terms:
    return mean, sd / np.sqrt(n)


@inline
def _ucb1_score(mean: float, error: float, pace: float, noise: float) -> float:
    return mean + error * pace


@inline
def _ucb1_pace(t: float, sd: float, p: Parameters) -> float:
    return np.sqrt(2 * log64(t))


class UCB1(Scaled):
    """m + σ·√(2 ln t / n) (Auer, Cesa-Bianchi and Fischer 2002)."""

    sd: PerArm | None = None

    rule = Rule(_ucb1_terms, _ucb1_score, _ucb1_pace, bonus=True)


@inline
def _ucb_terms(sd: float, mean: float, n: float, p: Parameters) -> Terms:
    return mean + sd * p[0] / np.sqrt(n), 0.0


class UCB(Scaled):
    """m + σ·√(2 ln(1/δ) / n)."""

    delta: OpenProbability = 0.1
    sd: PerArm | None = None

    rule = Rule(_ucb_terms, bonus=True)

    def parameters(self, arms: int, horizon: int) -> tuple[float, ...]:
        return (math.sqrt(-2 * math.log(self.delta)),)


@inline
def _lil_terms(sd: float, mean: float, n: float, p: Parameters) -> Terms:
    factor, growth, offset, delta = p[:4]
    return mean + sd * factor * np.sqrt(log64(log64(growth * n + offset) / delta) / n), 0.0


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

    rule = Rule(_lil_terms, bonus=True)

    def _check(self) -> None:
        limit = math.log(1 + self.epsilon + self.offset)
        if self.delta >= limit:
            raise InputError(
                f"LilUCB.delta = {self.delta}: should be under ln(1 + epsilon + offset) = "
                f"{limit:.4g}, or the bonus is undefined for an arm with one pull"
            )

    def parameters(self, arms: int, horizon: int) -> tuple[float, ...]:
        growth = 1 + self.epsilon
        factor = (1 + self.beta) * (1 + math.sqrt(self.epsilon)) * math.sqrt(2 * growth)
        return factor, growth, self.offset, self.delta
