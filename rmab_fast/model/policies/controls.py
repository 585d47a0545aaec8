"""Policies that ignore outcomes, as controls."""

from rmab_fast.model.coin import Rate
from rmab_fast.model.policies.base import Policy
from rmab_fast.model.policies.greedy import MeanPolicy
from rmab_fast.native.state import Block, arms_of, stage


@stage
def _next_in_turn(block: Block, lo: int, hi: int, t: int) -> None:
    arms = arms_of(block)
    for k in range(len(arms)):
        arm, place = arms[k], k / len(arms)
        for lane in range(lo, hi):
            arm.score[lane] = -(arm.pulls[lane] + place)


class RoundRobin(Policy):
    """The arms in turn: the one with the fewest pulls, and the first of those."""

    rule = MeanPolicy.rule._replace(bonus=False, blind=_next_in_turn)


class RandomAllocation(MeanPolicy):
    """Any of the K arms with equal probability."""

    explore_rate = Rate(1.0)
