"""The skip hook for a random score: the leader wins a round unless a score crosses a threshold.

A rival crosses with a chance that is fixed until it is pulled, so a geometric clock gives its
next crossing. The leader's clock rings at the chance that holds while its mean stays above a
floor, and is thinned. Other scores are drawn only in those rounds, given that they did not cross.
Clocks have no memory, so dropping them and winding new ones leaves the law unchanged.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from rmab_fast.engine.alone import begin_alone, coin_arm, next_coin, renewer, terms_of
from rmab_fast.engine.streak import pull_once, streak
from rmab_fast.model.policies import Rule
from rmab_fast.native.routine import Routine, inline, routine
from rmab_fast.native.state import SKIP, Block, arms_of, parameters, signature, view
from rmab_fast.random.draws import NEVER, draw_uniform, draw_wait, mean_wait

_rings = view("alone_rings")
_INTEGER, _REAL = types.int64, types.float64
_ARM_BITS = 14
_ARM_MASK = (1 << _ARM_BITS) - 1
# Any values are exact; these are the quickest found.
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
def _earliest_ring(block: Block) -> tuple[int, int, int]:
    """The next round with a ring, and a range of arms that holds all that ring in it."""
    rings, first, last = _rings(block), NEVER << _ARM_BITS, NEVER << _ARM_BITS
    for k in range(len(rings)):
        first = min(first, rings[k] << _ARM_BITS | k)
        last = min(last, rings[k] << _ARM_BITS | (_ARM_MASK - k))
    return first >> _ARM_BITS, first & _ARM_MASK, _ARM_MASK - (last & _ARM_MASK) + 1


@cache
def clocks_hook(rule: Rule) -> Routine:
    tails: Any = rule.tails
    moments, draw, bound, overshoot = tails
    terms, renew = rule.terms, renewer(rule.terms)

    @inline
    def survey(block: Block, lane: int, t: int, end: int) -> Window:
        """Put the threshold a few of the leader's sds under it, and clear of every rival."""
        arms, leader, best, second = arms_of(block), 0, -np.inf, -np.inf
        for k in range(len(arms)):
            arms[k].p, arms[k].spread = moments(arms[k].a[lane], arms[k].b[lane])
            leader = k if arms[k].p > best else leader
            best, second = max(best, arms[k].p), max(second, min(best, arms[k].p))
        lead = arms[leader]
        slack = min(0.6 * lead.spread, (best - second) / 8)
        threshold = best - slack - block.leader_sds * lead.spread
        for k in range(len(arms)):
            part = 1.5 * lead.spread / (1.5 * lead.spread + arms[k].spread)
            between = (best - slack) * (1 - part) + arms[k].p * part
            threshold = max(threshold, between if k != leader else -np.inf)
        floor, n = renew(block, lane, leader) - slack, lead.pulls[lane] + lead.trait.prior_n
        a, b = terms(lead.trait.sd, floor, n, parameters(block))
        chance = bound(a, b, threshold) if second < threshold < best - slack else 1.0
        return Window(leader, threshold, floor, chance, min(end, t + 16 + int(lead.pulls[lane])))

    @routine(signature(_INTEGER, _INTEGER, _INTEGER, _REAL, types.int8, returns=types.int8))
    def wind(block: Block, k: int, t: int, end: int, threshold: float, changed: bool) -> bool:
        """Find a rival's next crossing after round t, and its score then, if crossings are rare."""
        place = np.uint64(k)
        arm, a, b = arms_of(block)[place], terms_of(block)[0, place], terms_of(block)[1, place]
        if changed:
            chance = bound(a, b, threshold)
            if not (chance < _MOST_CHANCE and moments(a, b)[0] < threshold):
                return False
            arm.wait = mean_wait(chance)
        value = np.nan
        while np.isnan(value):
            t += draw_wait(block, arm.wait)
            value = overshoot(block, a, b, threshold) if t <= end else 0.0
        _rings(block)[place], arm.ring_score = t, value
        return True

    @routine(signature(_INTEGER, _REAL, _REAL, returns=_REAL))
    def draw_on_side(block: Block, k: int, threshold: float, side: float) -> float:
        """An arm's score, given that it is above the threshold (side 1) or below it (-1)."""
        a, b = terms_of(block)[0, np.uint64(k)], terms_of(block)[1, np.uint64(k)]
        while True:
            value = draw(block, a, b)
            if not side * (value - threshold) < 0:
                return value

    @inline
    def draw_every_score(block: Block) -> int:
        winner, top = 0, -np.inf
        for k in range(len(arms_of(block))):
            value = draw_on_side(block, k, -np.inf, 1.0)
            winner, top = (k, value) if value > top else (winner, top)
        return winner

    @inline
    def contest(block: Block, window: Window, ring: int, lo: int, hi: int) -> int:
        """The winner of a round in which clocks ring, all of them among arms `lo` to `hi`."""
        arms, rings, leader, threshold = (
            arms_of(block),
            _rings(block),
            window.leader,
            window.threshold,
        )
        top = np.nan
        if rings[leader] == ring:
            a, b = terms_of(block)[0, leader], terms_of(block)[1, leader]
            if draw_uniform(block) * window.chance < bound(a, b, threshold):
                top = overshoot(block, a, b, threshold)
            if np.isnan(top) and hi - lo == 1:
                return leader
        dipped, winner = not np.isnan(top), leader
        if dipped:
            lo, hi = 0, len(arms)
        else:
            top = draw_on_side(block, leader, threshold, 1.0)
        for k in range(lo, hi):
            crossed = rings[k] == ring
            if k != leader and (crossed or dipped):
                value = arms[k].ring_score if crossed else draw_on_side(block, k, threshold, -1.0)
                winner, top = (k, value) if value > top else (winner, top)
        return winner

    @routine(SKIP)
    def skip_by_clocks(block: Block, lane: int, t: int, end: int) -> None:
        begin_alone(block, lane, t)
        count, rings, coin = len(arms_of(block)), _rings(block), next_coin(block, t, end)
        while t < end:
            window = survey(block, lane, t, end)
            leader, threshold, floor, chance, last = window
            holds = chance < _MOST_CHANCE
            for k in range(len(rings)):
                rings[k] = NEVER
                if holds and k != leader and k < count:
                    holds = wind(block, k, t, last, threshold, True) != 0
            if not holds:  # too close a race for clocks
                for _ in range(min(_DRAWN_ROUNDS, end - t)):
                    winner = coin_arm(block) if t + 1 == coin else draw_every_score(block)
                    t = pull_once(block, lane, winner, t)
                    renew(block, lane, winner)
                    coin = next_coin(block, t, end) if t == coin else coin
                continue
            wait = mean_wait(chance)
            rings[leader] = t + draw_wait(block, wait)
            while holds and t < last:
                ring, lo, hi = _earliest_ring(block)
                event = min(ring, coin)
                if event > t + 1:
                    t = streak(block, lane, leader, t, min(event - 1, last), 0.0, floor)
                    holds = renew(block, lane, leader) > floor
                if not (holds and t + 1 == event <= last):
                    continue
                winner = coin_arm(block) if event == coin else contest(block, window, ring, lo, hi)
                t = pull_once(block, lane, winner, t)
                holds = renew(block, lane, winner) > floor or winner != leader
                coin = next_coin(block, t, end) if t == coin else coin
                if rings[leader] == t:
                    rings[leader] += draw_wait(block, wait)
                if holds and winner != leader:
                    holds = wind(block, winner, t, last, threshold, True) != 0
                for k in range(lo, hi):
                    if holds and rings[k] == t:
                        wind(block, k, t, last, threshold, False)

    return skip_by_clocks
