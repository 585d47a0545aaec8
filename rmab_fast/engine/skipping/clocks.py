"""Skipping for a random score: the leader wins a round unless a score crosses a threshold.

A rival crosses with a chance that is fixed until it is pulled, so a geometric clock gives its
next crossing. The leader's clock rings at the chance that holds while its mean stays above a
floor, and is thinned. Other scores are drawn only in those rounds, given that they did not cross.
Clocks have no memory, so dropping them and winding new ones leaves the law unchanged.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rmab_fast.engine.binding import Binding
from rmab_fast.engine.group import INTEGER, PULLS, REAL, SKIP, Group, signature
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
from rmab_fast.native.compiler import lanes
from rmab_fast.native.routine import Routine, inline, routine
from rmab_fast.random.draws import NEVER, draw_uniform, draw_wait, mean_wait

_A, _B, _MEAN, _SPREAD, _WAIT, _RING_SCORE = range(6)  # rows of `by_arm`
_ARM_BITS = 14  # enough for 10,000 arms
_ARM_MASK = (1 << _ARM_BITS) - 1
# Any values of these, and of the ratios in `survey`, leave the law exact. They were the quickest
# in timings of the headline cases.
_MOST_CHANCE = 0.3  # of a crossing in a round, above which drawing every score is cheaper
LEADER_SDS = 3.4  # how far the threshold lies under the floor
_DRAWN_ROUNDS = 8


class Window(NamedTuple):
    """Holds until round `last`, while the leader's mean is above `floor`."""

    leader: int
    threshold: float
    floor: float
    chance: float  # of the leader's clock ringing in a round
    last: int


@inline
def _rings(group: Group) -> Any:
    """The round in which each arm's clock next rings."""
    return keys_of(group)[1]


@inline
def _earliest_ring(group: Group) -> tuple[int, int, int]:
    """The next round with a ring, and a range of arms that holds all that ring in it."""
    rings, first, last = _rings(group), NEVER << _ARM_BITS, NEVER << _ARM_BITS
    for k in lanes(len(rings)):
        first = min(first, rings[k] << _ARM_BITS | np.int64(k))
        last = min(last, rings[k] << _ARM_BITS | (_ARM_MASK - np.int64(k)))
    return first >> _ARM_BITS, first & _ARM_MASK, _ARM_MASK - (last & _ARM_MASK) + 1


@cache
def skipper_by_clocks(policy: Binding, leader_sds: float) -> Routine:
    law: Any = policy.law
    moments, draw, bound, overshoot = law.tails
    open_frame, (terms_if, renew) = policy.open, term_keepers(policy)

    @inline
    def survey(group: Group, frame: Any, lane: int, t: int, end: int) -> Window:
        """Put the threshold a few of the leader's sds under it, and clear of every rival."""
        own, leader, best, second = by_arm_of(group), 0, -np.inf, -np.inf
        means, spreads = own[_MEAN], own[_SPREAD]
        for k in range(len(means)):
            means[k], spreads[k] = moments(own[_A, k], own[_B, k])
            leader = k if means[k] > best else leader
            best, second = max(best, means[k]), max(second, min(best, means[k]))
        spread = spreads[leader]
        slack = min(0.6 * spread, (best - second) / 8)
        threshold = best - slack - leader_sds * spread
        for k in range(len(means)):
            part = 1.5 * spread / (1.5 * spread + spreads[k])
            between = (best - slack) * (1 - part) + means[k] * part
            threshold = max(threshold, between if k != leader else -np.inf)
        n, total = seen_in(frame, leader, lane)
        floor = total / n - slack
        a, b = terms_if(frame, leader, lane, n, floor * n)
        chance = bound(a, b, threshold) if second < threshold < best - slack else 1.0
        last = min(end, t + 16 + int(frame.rows[PULLS, leader, lane]))
        return Window(leader, threshold, floor, chance, last)

    @routine(signature(INTEGER, INTEGER, INTEGER, REAL, INTEGER, returns=INTEGER))
    def wind(group: Group, k: int, t: int, end: int, threshold: float, changed: bool) -> bool:
        """Find a rival's next crossing after round t, and its score then, if crossings are rare."""
        place, own = np.uint64(k), by_arm_of(group)
        a, b = own[_A, place], own[_B, place]
        if changed:
            chance = bound(a, b, threshold)
            if not (chance < _MOST_CHANCE and moments(a, b)[0] < threshold):
                return False
            own[_WAIT, place] = mean_wait(chance)
        value = np.nan
        while np.isnan(value):
            t += draw_wait(group.streams, own[_WAIT, place])
            value = overshoot(group.streams, a, b, threshold) if t <= end else 0.0
        _rings(group)[place], own[_RING_SCORE, place] = t, value
        return True

    @routine(signature(INTEGER, REAL, REAL, returns=REAL))
    def draw_on_side(group: Group, k: int, threshold: float, side: float) -> float:
        """An arm's score, given that it is above the threshold (side 1) or below it (-1)."""
        a, b = by_arm_of(group)[_A, np.uint64(k)], by_arm_of(group)[_B, np.uint64(k)]
        while True:
            value = draw(group.streams, a, b)
            if not side * (value - threshold) < 0:
                return value

    @inline
    def draw_every_score(group: Group) -> int:
        winner, top = 0, -np.inf
        for k in range(len(_rings(group))):
            value = draw_on_side(group, k, -np.inf, 1.0)
            winner, top = (k, value) if value > top else (winner, top)
        return winner

    @inline
    def contest(group: Group, window: Window, ring: int, lo: int, hi: int) -> int:
        """The winner of a round in which clocks ring, all of them among arms `lo` to `hi`."""
        own, rings, leader, threshold = by_arm_of(group), _rings(group), window[0], window[1]
        top = np.nan
        if rings[leader] == ring:
            a, b = own[_A, leader], own[_B, leader]
            if draw_uniform(group.streams) * window.chance < bound(a, b, threshold):
                top = overshoot(group.streams, a, b, threshold)
            if np.isnan(top) and hi - lo == 1:
                return leader
        dipped, winner = not np.isnan(top), leader
        if dipped:
            lo, hi = 0, len(rings)
        else:
            top = draw_on_side(group, leader, threshold, 1.0)
        for k in range(lo, hi):
            crossed = rings[k] == ring
            if k != leader and (crossed or dipped):
                value = own[_RING_SCORE, k] if crossed else draw_on_side(group, k, threshold, -1.0)
                winner, top = (k, value) if value > top else (winner, top)
        return winner

    @routine(SKIP)
    def skip_by_clocks(group: Group, lane: int, t: int, end: int) -> None:
        begin_skipping(group, lane, t)
        frame, rings, coin = open_frame(group), _rings(group), next_coin(group, t, end)
        while t < end:
            window = survey(group, frame, lane, t, end)
            leader, threshold, floor, chance, last = window
            holds = chance < _MOST_CHANCE
            for k in range(len(rings)):
                rings[k] = NEVER
                if holds and k != leader:
                    holds = wind(group, k, t, last, threshold, True) != 0
            if not holds:  # too close a race for clocks
                for _ in range(min(_DRAWN_ROUNDS, end - t)):
                    winner = (
                        coin_arm(group, lane, coin) if t + 1 == coin else draw_every_score(group)
                    )
                    t = pull_once(group, lane, winner, t)
                    renew(group, frame, lane, winner)
                    coin = next_coin(group, t, end) if t == coin else coin
                continue
            wait = mean_wait(chance)
            rings[leader] = t + draw_wait(group.streams, wait)
            while holds and t < last:
                ring, lo, hi = _earliest_ring(group)
                event = min(ring, coin)
                if event > t + 1:
                    t = streak(group, lane, leader, t, min(event - 1, last), 0.0, floor)
                    holds = renew(group, frame, lane, leader) > floor
                if not (holds and t + 1 == event <= last):
                    continue
                winner = (
                    coin_arm(group, lane, coin)
                    if event == coin
                    else contest(group, window, ring, lo, hi)
                )
                t = pull_once(group, lane, winner, t)
                holds = renew(group, frame, lane, winner) > floor or winner != leader
                coin = next_coin(group, t, end) if t == coin else coin
                if rings[leader] == t:
                    rings[leader] += draw_wait(group.streams, wait)
                if holds and winner != leader:
                    holds = wind(group, winner, t, last, threshold, True) != 0
                for k in range(lo, hi):
                    if holds and rings[k] == t:
                        wind(group, k, t, last, threshold, False)

    return skip_by_clocks
