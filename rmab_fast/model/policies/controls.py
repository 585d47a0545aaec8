"""Policies that ignore outcomes, as controls."""

from typing import Any

from rmab_fast.model.coin import Rate
from rmab_fast.model.policies.base import Policy
from rmab_fast.model.policies.greedy import MeanPolicy


class RoundRobin(Policy):
    """The arms in turn: the one with the fewest pulls, and the first of those."""

    rotates = True
    reads_outcomes = False
    untried = None

    def score(self: Any, arm: Any, t: int) -> float:
        return -(arm.pulls + arm.index / self.arms)


class RandomAllocation(MeanPolicy):
    """Any of the K arms with equal probability."""

    explore_rate = Rate(1.0)
