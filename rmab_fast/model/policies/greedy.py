"""Policies that pull the highest sample mean."""

from rmab_fast.model.coin import Rate
from rmab_fast.model.policies.base import Policy, Rule, Terms
from rmab_fast.model.spec import NonNegative, Probability
from rmab_fast.native.routine import inline
from rmab_fast.native.state import Parameters


@inline
def _mean(sd: float, mean: float, n: float, p: Parameters) -> Terms:
    return mean, 0.0


class MeanPolicy(Policy, abstract=True):
    """Scores an arm by its sample mean."""

    rule = Rule(_mean, bonus=True)
    shares_laplace_noise = True
    skip_cost = 1.2


class Greedy(MeanPolicy):
    """Always the highest sample mean."""


class EpsilonGreedy(MeanPolicy):
    """With probability `epsilon` any of the K arms, and otherwise the highest sample mean."""

    epsilon: Probability = 0.1

    @property
    def explore_rate(self) -> Rate:
        return Rate(self.epsilon)


class DecayingEpsilonGreedy(MeanPolicy):
    """ε-greedy with ε = min(1, c/(t-1))."""

    c: NonNegative = 1.0

    @property
    def explore_rate(self) -> Rate:
        return Rate(self.c, decay=1.0, lag=1.0)
