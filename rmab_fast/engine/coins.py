"""The coin that takes a round from the policy.

Each lane has one uniform draw a round. The randomizer takes the round if it falls under the
randomizer's chance, and the policy explores if it falls in the stretch just above that.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import types

from rmab_fast.engine.group import INTEGER, REAL, Group, nothing, rows_of, signature, stage, view
from rmab_fast.native.compiler import lanes
from rmab_fast.native.intrinsics import where
from rmab_fast.native.routine import Routine, inline, routine
from rmab_fast.random.streams import COIN, lane_words, padded
from rmab_fast.random.variates import uniform

_explored = view("explored")


@routine(REAL(REAL, REAL))
def _power(base: float, exponent: float) -> float:
    """A routine, or LLVM would call `pow` in every round, needed or not."""
    return base**exponent


@inline
def chance_at(rate: Any, t: float) -> float:
    """The chance in round t, from the numbers of a `Rate`."""
    scale, decay, age = rate[0], rate[1], t - rate[2]
    divisor = 1.0 if decay == 0 else age if decay == 1 else _power(age, decay)
    return 0.0 if scale == 0 else 1.0 if scale >= divisor else scale / divisor


@routine(signature(INTEGER, INTEGER, returns=types.UniTuple(REAL, 2)))
def mean_chances(group: Group, first: int, last: int) -> tuple[float, float]:
    """The chances of randomizing and of exploring, averaged over rounds `first` to `last`.

    The rounds are summed a panel at a time, by the three-point Gauss rule for sums. That is exact
    for degree five, and a panel is so short beside its age that only rounding error is left.
    """
    randomizing, exploring = group.randomize_rate, group.explore_rate
    fineness, lag = 64 * (1 + randomizing[1] + exploring[1]), max(randomizing[2], exploring[2])
    randomize, explore, t = 0.0, 0.0, first
    while t <= last:
        size = max(min(int((t - lag) / fineness), last - t + 1), 1)
        for rate in randomizing, exploring:  # no panel spans the corner where a chance leaves 1
            while size > 1 and chance_at(rate, t) == 1 > chance_at(rate, t + size - 1):
                size //= 2
        reach = math.sqrt(max(3.0 * size * size - 7, 0.0) / 20)
        outer = size * (size * size - 1.0) / (24 * reach * reach) if size > 1 else 0.0
        for node in range(-1, 2) if size > 1 else range(1):
            at, weight = t + (size - 1) / 2 + node * reach, outer if node else size - 2 * outer
            chance = chance_at(randomizing, at)
            randomize += weight * chance
            explore += weight * (1 - chance) * chance_at(exploring, at)
        t += size
    return randomize / (last - first + 1), explore / (last - first + 1)


@stage
def toss(group: Group, t: int) -> None:
    words = lane_words(group.streams, group.racing, COIN, t)
    for lane in lanes(padded(group.racing)):
        group.coin[lane] = uniform(words[lane])


@inline
def any_arm(coin: float, start: float, chance: float, arms: int, otherwise: int) -> int:
    """If the coin fell within `chance` above `start`, its place there picks the arm."""
    place = (coin - start) * (arms / chance)
    return where((place >= 0) & (place < arms), np.int64(np.int32(place)), otherwise)


@cache
def coin_stages(find_chances: Any, redirects: bool, latent: bool) -> tuple[Routine, Routine]:
    """What comes before and after the scores. `redirects` says that the randomizer has scores of
    its own, and `find_chances` gives each lane its own chance, if the randomizer has that hook."""
    by_lane, find_chances = find_chances is not None, find_chances or nothing

    @routine(signature(INTEGER, returns=INTEGER))
    def toss_coins(group: Group, t: int) -> bool:
        """Return whether any lane needs the scores."""
        rate, exploring = chance_at(group.randomize_rate, t), chance_at(group.explore_rate, t)
        group.rate, group.exploring = rate, exploring
        if by_lane or rate + exploring > 0:
            toss(group, t)
        find_chances(group, t)
        scored = latent or (exploring < 1 and rate < 1)
        if redirects and not scored:
            for lane in lanes(group.racing):
                scored |= group.coin[lane] < (group.sum[lane] if by_lane else rate)
        return scored

    @stage
    def follow_coins(group: Group, t: int) -> None:
        """Give any arm to the lanes whose coins say so."""
        picks, arms, rate, exploring = (
            group.streams.arm,
            rows_of(group).shape[1],
            group.rate,
            group.exploring,
        )
        if exploring > 0 or (not redirects and (by_lane or rate > 0)):
            for lane in lanes(group.racing):
                chance, coin = group.sum[lane] if by_lane else rate, group.coin[lane]
                explore = (1 - chance) * exploring
                arm = any_arm(coin, chance, explore, arms, picks[lane])
                picks[lane] = arm if redirects else any_arm(coin, 0.0, chance, arms, arm)
                if latent:
                    row = group.streams.replication[lane] - group.start
                    _explored(group)[row, t - 1] = 0 <= coin - chance < explore

    return toss_coins, follow_coins
