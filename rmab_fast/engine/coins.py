"""The coin that takes a round from the policy.

Each lane has one uniform draw a round. The randomizer takes the round if it falls under the
randomizer's chance, and the policy explores if it falls in the stretch just above that.
"""

from typing import Any

import numpy as np

from rmab_fast.engine.group import REAL, Group, stage
from rmab_fast.native.compiler import lanes
from rmab_fast.native.intrinsics import where
from rmab_fast.native.routine import inline, routine
from rmab_fast.random.streams import COIN, lane_words, padded
from rmab_fast.random.variates import uniform


@routine(REAL(REAL, REAL))
def _power(base: float, exponent: float) -> float:
    """A routine, or LLVM would call `pow` in every round, needed or not."""
    return base**exponent


@inline
def chance_at(rate: Any, t: int) -> float:
    """The chance in round t, from the numbers of a `Rate`."""
    scale, decay, age = rate[0], rate[1], t - rate[2]
    divisor = 1.0 if decay == 0 else age if decay == 1 else _power(age, decay)
    return 0.0 if scale == 0 else 1.0 if scale >= divisor else scale / divisor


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
