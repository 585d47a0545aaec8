"""The skip hook for a score that is the mean plus a bonus.

A skip hook plays one lane through rounds without a coin, with the law unchanged. It takes
(block, lane, t, end) and returns the last round that it played. This one returns early at a tie,
which the plain round then breaks.
"""

from functools import cache

import numpy as np

from rmab_fast.engine.streak import renewer, streak
from rmab_fast.model.policies import Rule
from rmab_fast.model.policies.base import policy_view
from rmab_fast.native.routine import Routine, routine
from rmab_fast.native.state import SKIP, Block, arms_of, parameters


@cache
def bounds_hook(rule: Rule) -> Routine:
    """The leader stays ahead while its sum exceeds n × (rivals' best - bonus).

    Over a window that quantity is convex in the round, so its chord is a safe straight line.
    """
    terms, score, pace, renew = rule.terms, rule.score, rule.pace, renewer(rule.terms)

    @routine(SKIP)
    def skip_by_bounds(block: Block, lane: int, t: int, end: int) -> int:
        arms, p = arms_of(block), parameters(block)
        while t < end:
            window = min(end - t, 32 + t // 8)
            now = pace(t + 1.0, 0.0, p)
            later = now + (now - pace(np.float64(t), 0.0, p)) * window  # the pace is concave
            leader, best, rival = 0, -np.inf, -np.inf
            for k in range(len(arms)):
                value = score(arms[k].a[lane], arms[k].b[lane], now, 0.0)
                leader = k if value > best else leader
                best, rival = max(best, value), max(rival, min(best, value))
            if not best > rival:
                break
            later_rival = -np.inf
            for k in range(len(arms)):
                value = score(arms[k].a[lane], arms[k].b[lane], later, 0.0)
                later_rival = max(later_rival, value if k != leader else -np.inf)
            arm = arms[leader]
            n, total = policy_view(block.sign, arm.trait, arm.pulls[lane], arm.total[lane])
            a, b = terms(arm.trait.sd, 0.0, n + window, p)
            need = total - n * (best - rival)
            slope = ((n + window) * (later_rival - score(a, b, now, 0.0)) - need) / window
            t = streak(block, lane, leader, t, t + window, need - slope * n, slope)
            renew(block, arm, lane)
        return t

    return skip_by_bounds
