"""Skip hooks: play one lane through rounds without a coin, by streaks, with the law unchanged.

A hook takes (block, lane, t, end) and returns the last round that it played. It returns early
when it meets a tie, which the plain round then breaks.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from rmab_fast.engine.streak import streak
from rmab_fast.model.policies import Rule
from rmab_fast.model.policies.base import policy_view
from rmab_fast.native.routine import Routine, inline, routine
from rmab_fast.native.state import SKIP, Arm, Block, arms_of, parameters, signature
from rmab_fast.random.draws import NEVER, draw_exponential, draw_wait, mean_wait


@cache
def skipper(rule: Rule) -> Routine | None:
    """The rule's skip hook, if it can have one."""
    if rule.bonus:
        return _skip_by_bounds(rule)
    return _skip_by_clocks(rule) if rule.tails else None


def _renewer(terms: Any) -> Any:
    @inline
    def renew(block: Block, arm: Arm, lane: int) -> float:
        """Bring an arm's terms up to date, and return its mean as the policy sees it."""
        n, total = policy_view(block.sign, arm.trait, arm.pulls[lane], arm.total[lane])
        arm.a[lane], arm.b[lane] = terms(arm.trait.sd, total / n, n, parameters(block))
        return total / n

    return renew


def _skip_by_bounds(rule: Rule) -> Routine:
    """For mean + bonus. The leader stays ahead while its sum exceeds n × (rivals' best - bonus).

    Over a window that quantity is convex in the round, so its chord is a safe straight line.
    """
    terms, score, pace, renew = rule.terms, rule.score, rule.pace, _renewer(rule.terms)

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


def _skip_by_clocks(rule: Rule) -> Routine:
    """For random scores. The leader wins any round in which no score crosses a threshold.

    A rival crosses with a chance that is fixed until it is pulled, so a geometric clock gives its
    next crossing. The leader's clock rings at the chance for a floor under its mean, and is
    thinned. Other scores are drawn only in those rounds, given that they did not cross.
    """
    tails: Any = rule.tails
    moments, draw, bound, overshoot = tails
    terms, renew = rule.terms, _renewer(rule.terms)
    integer, real = types.int64, types.float64

    @routine(signature(types.uint64, integer, integer, integer, real))
    def wind(block: Block, lane: int, k: int, t: int, end: int, threshold: float) -> None:
        """Find a rival's next crossing after round t, and its score then."""
        arm = arms_of(block)[k]
        a, b = arm.a[lane], arm.b[lane]
        wait, value = mean_wait(bound(a, b, threshold)), np.nan
        while np.isnan(value):
            t += draw_wait(block, wait)
            value = overshoot(block, a, b, threshold) if t <= end else 0.0
        arm.ring, arm.ring_score = t, value

    @routine(signature(types.uint64, integer, real, real, returns=real))
    def draw_inside(block: Block, lane: int, k: int, threshold: float, side: float) -> float:
        arm = arms_of(block)[k]
        while True:
            value = draw(block, arm.a[lane], arm.b[lane])
            if side * (value - threshold) >= 0:
                return value

    @routine(SKIP)
    def skip_by_clocks(block: Block, lane: int, t: int, end: int) -> int:
        arms, p = arms_of(block), parameters(block)
        while t < end:
            leader, best, second = 0, -np.inf, -np.inf
            for k in range(len(arms)):
                arms[k].p, arms[k].spread = moments(arms[k].a[lane], arms[k].b[lane])
                leader = k if arms[k].p > best else leader
                best, second = max(best, arms[k].p), max(second, min(best, arms[k].p))
            lead = arms[leader]
            slack = min(lead.spread, (best - second) / 4)
            # The threshold is as many sds from the leader's floor as from the nearest rival.
            threshold = best - slack - 3.5 * lead.spread
            for k in range(len(arms)):
                part = lead.spread / (lead.spread + arms[k].spread)
                between = (best - slack) * (1 - part) + arms[k].p * part
                threshold = max(threshold, between if k != leader else -np.inf)
            if not second < threshold < best - slack:
                break
            floor = renew(block, lead, lane) - slack
            a, b = terms(lead.trait.sd, floor, lead.pulls[lane] + lead.trait.prior_n, p)
            chance = bound(a, b, threshold)
            wait, last = mean_wait(chance), min(end, t + 16 + int(lead.pulls[lane]))
            for k in range(len(arms)):
                if k != leader:
                    wind(block, lane, k, t, last, threshold)
            lead.ring, holds = t + draw_wait(block, wait), True
            while holds and t < last:
                ring, first, together = NEVER, 0, False
                for k in range(len(arms)):
                    together = arms[k].ring == ring or (together and arms[k].ring > ring)
                    first, ring = (k if arms[k].ring < ring else first), min(ring, arms[k].ring)
                if ring > t + 1:
                    t = streak(block, lane, leader, t, min(ring - 1, last), 0.0, floor)
                    holds = renew(block, lead, lane) > floor
                    if not holds or t + 1 < ring or t == last:
                        continue
                # Usually one rival has crossed, and only the leader's score is needed.
                winner, top, dipped = leader, np.nan, False
                if lead.ring == ring:
                    a, b = lead.a[lane], lead.b[lane]
                    if np.exp(-draw_exponential(block)) * chance < bound(a, b, threshold):
                        top = overshoot(block, a, b, threshold)
                    dipped, lead.ring = not np.isnan(top), ring + draw_wait(block, wait)
                if not dipped:
                    top = draw_inside(block, lane, leader, threshold, 1.0)
                lo, hi = (0, len(arms)) if dipped or together else (first, first + 1)
                for k in range(lo, hi):
                    if k != leader and (dipped or arms[k].ring == ring):
                        crossed = arms[k].ring == ring
                        value = (
                            arms[k].ring_score
                            if crossed
                            else draw_inside(block, lane, k, threshold, -1.0)
                        )
                        winner, top = (k, value) if value > top else (winner, top)
                t = streak(block, lane, winner, t, ring, 0.0, 0.0)
                mean = renew(block, arms[winner], lane)
                centre, _ = moments(arms[winner].a[lane], arms[winner].b[lane])
                holds = mean > floor if winner == leader else centre < threshold
                for k in range(lo, hi):
                    if holds and k != leader and (k == winner or arms[k].ring == ring):
                        wind(block, lane, k, t, last, threshold)
        return t

    return skip_by_clocks
