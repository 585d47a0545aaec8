"""The coin that takes a round from the policy, for exploring and for randomizing.

Each lane has one uniform a round, `coin`. The randomizer takes the round if it falls under
`block.randomize`, and the policy explores if it falls in the `block.explore` just above that.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from rmab_fast.native.routine import inline, routine
from rmab_fast.native.state import Block, arms_of, over_lanes, signature


class Rate(NamedTuple):
    """The chance min(1, scale / (t - lag)^decay) in round t. It never rises."""

    scale: float
    decay: float = 0.0
    lag: float = 0.0


NO_COIN = Rate(0.0)


@routine(types.float64(types.float64, types.float64))
def _power(base: float, exponent: float) -> float:
    """A routine, or LLVM would call `pow` in every round, needed or not."""
    return base**exponent


@inline
def _chance(rate: Any, t: int) -> float:
    scale, decay, age = rate[0], rate[1], t - rate[2]
    return min(1.0, scale / (1.0 if decay == 0 else age if decay == 1 else _power(age, decay)))


@routine(signature(types.int64))
def set_chances(block: Block, t: int) -> None:
    block.randomize = _chance(block.coin_rate, t)
    block.explore = (1 - block.randomize) * _chance(block.explore_rate, t)


@inline
def randomizes_any(block: Block, lo: int, hi: int) -> bool:
    chance, landed = block.randomize, 0
    for lane in range(lo, hi):
        landed += block.coin[lane] < chance
    return landed > 0


@routine(over_lanes(types.float64, types.float64))
def pick_any_arm(block: Block, lo: int, hi: int, start: float, chance: float) -> None:
    """Where the coin fell within `chance` above `start`, its place there picks the arm."""
    if chance > 0:
        count = len(arms_of(block))
        stretch = count / chance
        for lane in range(lo, hi):
            place = (block.coin[lane] - start) * stretch
            block.pick[lane] = np.int64(place) if 0 <= place < count else block.pick[lane]
