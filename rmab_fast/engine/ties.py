"""The highest score. Of several arms that have it, a uniform draw picks one, or the first wins."""

from typing import Any

import numpy as np

from rmab_fast.engine.group import SCORE, Group, rows_of, stage
from rmab_fast.native.compiler import lanes
from rmab_fast.native.intrinsics import reinterpret, where
from rmab_fast.native.routine import inline
from rmab_fast.random.streams import TIE, lane_words
from rmab_fast.random.variates import uniform

# One integer holds a count of tied arms in its upper half, and an arm in its lower half.
_ONE, _ARM = 1 << 32, (1 << 32) - 1
LOWEST = -(2**63)


@inline
def begin_race(group: Group) -> None:
    for lane in lanes(group.racing):
        group.best[lane], group.tied[lane] = -np.inf, 0


@inline
def enter(group: Group, lane: int, k: int, score: float, first_ties: int) -> None:
    """Count arm k in, after all the arms before it."""
    best, tied = group.best[lane], group.tied[lane]
    shares = (score == best) & (first_ties == 0)
    group.tied[lane] = where(score > best, _ONE + k, tied + where(shares, _ONE + k, 0))
    group.best[lane] = where(score > best, score, best)


@inline
def _start_count(ties: int, draw: float) -> Any:
    """A countdown that passes a random number of the tied arms."""
    return np.int64(np.int32(draw * np.int32(ties))) << 32


@inline
def _count_down(count: int, is_tied: bool) -> int:
    """After every arm has been counted in order, the lower half is the arm that was picked."""
    count -= where(is_tied, _ONE, 0)
    return count + (count >= 0)


@stage
def _break_ties(group: Group, t: int) -> None:
    rows, count, picks = rows_of(group), group.racing, group.streams.arm
    words = lane_words(group.streams, count, TIE, t)
    for lane in lanes(count):
        picks[lane] = _start_count(group.tied[lane] >> 32, uniform(words[lane]))
    for k in range(rows.shape[1] - 1):
        for lane in lanes(count):
            picks[lane] = _count_down(picks[lane], rows[SCORE, k, lane] == group.best[lane])
    for lane in lanes(count):
        picks[lane] &= _ARM


@inline
def pick_winners(group: Group, t: int) -> None:
    """Give each lane the winner of its race. Every arm's score must be in the row `SCORE`."""
    several = 0
    for lane in lanes(group.racing):
        group.streams.arm[lane] = group.tied[lane] & _ARM
        several |= group.tied[lane] >> 33
    if several:
        _break_ties(group, t)


@inline
def share_of_win(group: Group, lane: int, k: int, score: float) -> float:
    """In proportion to arm k's chance of being the one that `pick_winners` picks."""
    first = (group.tied[lane] & _ARM) == k
    return np.float64((score == group.best[lane]) & (first | (group.first_ties == 0)))


@inline
def _flip(bits: int) -> int:
    return bits ^ ((bits >> 63) & ~LOWEST)


@inline
def to_key(value: float) -> int:
    """An integer that sorts as the float does, since LLVM vectorises only an integer maximum."""
    return _flip(reinterpret(value + 0.0, np.int64))  # -0.0 + 0.0 is 0.0


@inline
def from_key(key: int) -> float:
    return reinterpret(_flip(key), np.float64)


@inline
def winner(keys: Any, best: int, draw: float, first_ties: int) -> int:
    """The same rule for one lane, whose scores are `keys`."""
    ties = 0
    for k in lanes(len(keys)):
        ties += keys[k] == best
    count = _start_count(0 if first_ties else ties, draw)
    for k in range(np.uint64(len(keys) - 1)):
        count = _count_down(count, keys[k] == best)
    return count & _ARM
