"""Skipping for a score that is the mean plus a bonus.

The leader stays ahead while its sum exceeds n × (its rivals' best score - its bonus). Over a
window of rounds that quantity is convex, so its chord is a safe straight line for a streak.
"""

from functools import cache
from typing import Any

import numpy as np

from rmab_fast.engine.binding import Binding
from rmab_fast.engine.group import SKIP, Group
from rmab_fast.engine.skipping.lane import (
    begin_skipping,
    by_arm_of,
    coin_arm,
    keys_of,
    next_coin,
    seen_in,
    term_keepers,
)
from rmab_fast.engine.skipping.streak import pull_once, streak
from rmab_fast.engine.ties import LOWEST, from_key, to_key, winner
from rmab_fast.native.compiler import lanes
from rmab_fast.native.routine import Routine, inline, routine
from rmab_fast.random.draws import draw_uniform


@cache
def skipper_by_bounds(policy: Binding) -> Routine:
    open_frame, score, make_arm = policy.open, policy.score, policy.make_arm
    (terms_if, renew), unread = term_keepers(policy), (0.0,) * len(policy.shape.constants)

    @inline
    def score_of(frame: Any, terms: tuple[float, float], t: int) -> float:
        """Such a score reads only the terms and the round."""
        return score(frame.settings, make_arm(0, 1.0, 0.0, 0.0, terms, unread), t)

    @routine(SKIP)
    def skip_by_bounds(group: Group, lane: int, t: int, end: int) -> None:
        begin_skipping(group, lane, t)
        frame, keys, later_keys = open_frame(group), keys_of(group)[0], keys_of(group)[1]
        a, b, coin = by_arm_of(group)[0], by_arm_of(group)[1], next_coin(group, t, end)
        while t < end:
            if t + 1 == coin:
                leader = coin_arm(group, lane, coin)
                t = pull_once(group, lane, leader, t)
                renew(group, frame, lane, leader)
                coin = next_coin(group, t, end)
                continue
            # A longer window has fewer scans but a looser line; an eighth of t balances them.
            window = min(min(end, coin - 1) - t, 32 + t // 8)
            best = rival = later_rival = LOWEST
            for k in lanes(len(keys)):
                now = score_of(frame, (a[k], b[k]), t + 1)
                rise = now - score_of(frame, (a[k], b[k]), t)  # which only slows afterwards
                keys[k], later_keys[k] = to_key(now), to_key(now + rise * window)
                best = max(best, keys[k])
            leader = ties = 0
            for k in lanes(len(keys)):
                leads = keys[k] == best
                leader, ties = max(leader, np.int64(k) if leads else 0), ties + leads
                rival = max(rival, LOWEST if leads else keys[k])
                later_rival = max(later_rival, LOWEST if leads else later_keys[k])
            if ties > 1:
                leader = winner(keys, best, draw_uniform(group.streams), group.first_ties)
                t = pull_once(group, lane, leader, t)
            else:
                n, total = seen_in(frame, leader, lane)
                last_bonus = score_of(frame, terms_if(frame, leader, lane, n + window, 0.0), t + 1)
                first = total - n * (from_key(best) - from_key(rival))
                slope = ((n + window) * (from_key(later_rival) - last_bonus) - first) / window
                t = streak(group, lane, leader, t, t + window, first - slope * n, slope)
            renew(group, frame, lane, leader)

    return skip_by_bounds
