"""The skip hook for a random score: the leader wins a round unless a score crosses a threshold.

A rival crosses with a chance that is fixed until it is pulled, so a geometric clock gives its
next crossing. The leader's clock rings at the chance that holds while its mean stays above a
floor, and is thinned. Other scores are drawn only in those rounds, given that they did not cross.
Clocks have no memory, so dropping them and winding new ones leaves the law unchanged.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from rmab_fast.engine.streak import renewer, streak
from rmab_fast.model.policies import Rule
from rmab_fast.native.routine import Routine, inline, routine
from rmab_fast.native.state import SKIP, Block, arms_of, parameters, signature
from rmab_fast.random.draws import NEVER, draw_exponential, draw_wait, mean_wait

Rings = tuple[int, int, int]

_LANE, _INTEGER, _REAL = types.uint64, types.int64, types.float64
# Any values are exact; these are the quickest found.
_MOST_CHANCE = 0.3  # of a crossing in a round, above which drawing every score is cheaper
_LEADER_SDS = 3.2
_DRAWN_ROUNDS = 8


@inline
def _earliest_ring(block: Block) -> Rings:
    """The next round with a ring, and a range of arms that holds all that ring in it."""
    arms, ring, lo, hi = arms_of(block), NEVER, 0, 0
    for k in range(len(arms)):
        lo, hi = (k if arms[k].ring < ring else lo), (k + 1 if arms[k].ring <= ring else hi)
        ring = min(ring, arms[k].ring)
    return ring, lo, hi


@cache
def clocks_hook(rule: Rule) -> Routine:
    tails: Any = rule.tails
    moments, draw, bound, overshoot = tails
    terms, renew = rule.terms, renewer(rule.terms)

    @inline
    def survey(block: Block, lane: int) -> tuple[int, float, float]:
        """The leader, how far its mean may fall, and a threshold between that and its rivals."""
        arms, leader, best, second = arms_of(block), 0, -np.inf, -np.inf
        for k in range(len(arms)):
            arms[k].p, arms[k].spread = moments(arms[k].a[lane], arms[k].b[lane])
            leader = k if arms[k].p > best else leader
            best, second = max(best, arms[k].p), max(second, min(best, arms[k].p))
        spread = arms[leader].spread
        slack = min(0.7 * spread, (best - second) / 8)
        threshold = best - slack - _LEADER_SDS * spread
        for k in range(len(arms)):
            part = 1.5 * spread / (1.5 * spread + arms[k].spread)
            between = (best - slack) * (1 - part) + arms[k].p * part
            threshold = max(threshold, between if k != leader else -np.inf)
        return leader, slack, threshold if second < threshold < best - slack else np.nan

    @routine(signature(_LANE, _INTEGER, _INTEGER, _INTEGER, _REAL, returns=types.int8))
    def wind(block: Block, lane: int, k: int, t: int, end: int, threshold: float) -> bool:
        """Find a rival's next crossing after round t, and its score then, if crossings are rare."""
        arm = arms_of(block)[k]
        a, b = arm.a[lane], arm.b[lane]
        chance = bound(a, b, threshold)
        if not (chance < _MOST_CHANCE and moments(a, b)[0] < threshold):
            return False
        wait, value = mean_wait(chance), np.nan
        while np.isnan(value):
            t += draw_wait(block, wait)
            value = overshoot(block, a, b, threshold) if t <= end else 0.0
        arm.ring, arm.ring_score = t, value
        return True

    @routine(signature(_LANE, _INTEGER, _REAL, _REAL, returns=_REAL))
    def draw_on_side(block: Block, lane: int, k: int, threshold: float, side: float) -> float:
        """An arm's score, given that it is above the threshold (side 1) or below it (-1)."""
        arm = arms_of(block)[k]
        while True:
            value = draw(block, arm.a[lane], arm.b[lane])
            if not side * (value - threshold) < 0:
                return value

    @inline
    def contest(
        block: Block, lane: int, leader: int, threshold: float, chance: float, rings: Rings
    ) -> int:
        """The winner of the round in which the next clock rings."""
        arms, (ring, lo, hi) = arms_of(block), rings
        a, b, top = arms[leader].a[lane], arms[leader].b[lane], np.nan
        if arms[leader].ring == ring:
            if np.exp(-draw_exponential(block)) * chance < bound(a, b, threshold):
                top = overshoot(block, a, b, threshold)
            if np.isnan(top) and hi - lo == 1:
                return leader
        dipped, winner = not np.isnan(top), leader
        if dipped:
            lo, hi = 0, len(arms)
        else:
            top = draw_on_side(block, lane, leader, threshold, 1.0)
        for k in range(lo, hi):
            crossed = arms[k].ring == ring
            if k != leader and (crossed or dipped):
                value = arms[k].ring_score if crossed else draw_on_side(block, lane, k, threshold, -1.0)
                winner, top = (k, value) if value > top else (winner, top)
        return winner

    @routine(SKIP)
    def skip_by_clocks(block: Block, lane: int, t: int, end: int) -> int:
        arms = arms_of(block)
        while t < end:
            leader, slack, threshold = survey(block, lane)
            lead = arms[leader]
            floor, n = renew(block, lead, lane) - slack, lead.pulls[lane] + lead.trait.prior_n
            a, b = terms(lead.trait.sd, floor, n, parameters(block))
            chance, last = bound(a, b, threshold), min(end, t + 16 + int(lead.pulls[lane]))
            holds = chance < _MOST_CHANCE
            for k in range(len(arms)):
                holds = holds and (k == leader or wind(block, lane, k, t, last, threshold) != 0)
            if not holds:  # too close a race for clocks
                for _ in range(min(_DRAWN_ROUNDS, end - t)):
                    winner, top = 0, -np.inf
                    for k in range(len(arms)):
                        value = draw_on_side(block, lane, k, -np.inf, 1.0)
                        winner, top = (k, value) if value > top else (winner, top)
                    t = streak(block, lane, winner, t, t + 1, 0.0, 0.0)
                    renew(block, arms[winner], lane)
                continue
            wait = mean_wait(chance)
            lead.ring = t + draw_wait(block, wait)
            while holds and t < last:
                ring, lo, hi = _earliest_ring(block)
                if ring > t + 1:
                    t = streak(block, lane, leader, t, min(ring - 1, last), 0.0, floor)
                    holds = renew(block, lead, lane) > floor
                if holds and t + 1 == ring <= last:
                    winner = contest(block, lane, leader, threshold, chance, (ring, lo, hi))
                    t = streak(block, lane, winner, t, ring, 0.0, 0.0)
                    holds = renew(block, arms[winner], lane) > floor or winner != leader
                    for k in range(min(lo, winner), max(hi, winner + 1)):
                        if k == leader and lead.ring == ring:
                            lead.ring += draw_wait(block, wait)
                        elif k != leader and (k == winner or arms[k].ring == ring):
                            holds = holds and wind(block, lane, k, t, last, threshold) != 0
        return t

    return skip_by_clocks
