"""The skip hook for a score that is the mean plus a bonus.

The leader stays ahead while its sum exceeds n × (its rivals' best score - its bonus). Over a
window of rounds that quantity is convex, so its chord is a safe straight line for a streak.
"""

from functools import cache

import numpy as np

from rmab_fast.engine.alone import (
    LOWEST,
    begin_alone,
    break_tie,
    coin_arm,
    from_key,
    keys_of,
    next_coin,
    renewer,
    terms_of,
    to_key,
)
from rmab_fast.engine.streak import pull_once, streak
from rmab_fast.model.policies import Rule
from rmab_fast.model.policies.base import policy_view
from rmab_fast.native.routine import Routine, routine
from rmab_fast.native.state import SKIP, Block, arms_of, parameters


@cache
def bounds_hook(rule: Rule) -> Routine:
    terms, score, pace, renew = rule.terms, rule.score, rule.pace, renewer(rule.terms)

    @routine(SKIP)
    def skip_by_bounds(block: Block, lane: int, t: int, end: int) -> None:
        begin_alone(block, lane, t)
        arms, keys, p = arms_of(block), keys_of(block), parameters(block)
        a, b, coin = terms_of(block)[0], terms_of(block)[1], next_coin(block, t, end)
        while t < end:
            if t + 1 == coin:
                k = coin_arm(block)
                t = pull_once(block, lane, k, t)
                renew(block, lane, k)
                coin = next_coin(block, t, end)
                continue
            window = min(min(end, coin - 1) - t, 32 + t // 8)
            now = pace(t + 1.0, 0.0, p)
            later = now + (now - pace(np.float64(t), 0.0, p)) * window  # the pace is concave
            best = rival = later_rival = LOWEST
            for k in range(len(keys)):
                keys[k] = key = to_key(score(a[k], b[k], now, 0.0))
                best = max(best, key)
            leader = ties = 0
            for k in range(len(keys)):
                leads, later_key = keys[k] == best, to_key(score(a[k], b[k], later, 0.0))
                leader, ties = max(leader, k if leads else 0), ties + leads
                rival = max(rival, LOWEST if leads else keys[k])
                later_rival = max(later_rival, LOWEST if leads else later_key)
            if ties > 1:
                leader = break_tie(block, best)
                t = pull_once(block, lane, leader, t)
            else:
                arm = arms[np.uint64(leader)]
                n, total = policy_view(block.sign, arm.trait, arm.pulls[lane], arm.total[lane])
                last_a, last_b = terms(arm.trait.sd, 0.0, n + window, p)
                first = total - n * (from_key(best) - from_key(rival))
                last = (n + window) * (from_key(later_rival) - score(last_a, last_b, now, 0.0))
                slope = (last - first) / window
                t = streak(block, lane, leader, t, t + window, first - slope * n, slope)
            renew(block, lane, leader)

    return skip_by_bounds
