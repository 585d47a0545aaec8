"""A streak: successive pulls of one arm in one lane, at an add and a compare each, or less."""

import numpy as np
from numba import types

from rmab_fast.engine.record import arm_trace_of, checkpoints_of, record_checkpoint, reward_trace_of
from rmab_fast.engine.rewards import run_read_page
from rmab_fast.native.routine import inline, routine
from rmab_fast.native.state import LANES, Arm, Block, arms_of, signature

_INTEGER, _REAL = types.int64, types.float64
_WIDTH = 16
_FEW = 32  # pulls, which are quicker one by one


@inline
def _sums(
    block: Block, arm: Arm, first: int, count: int, sign: float, slope: float
) -> tuple[float, float, float]:
    """The sum and sum of squares of part of a page, and the most it can lose against a slope.

    Partial sums in a fixed order vectorise, and still round the same way on every machine.
    """
    for i in range(_WIDTH):
        total = squares = loss = 0.0
        for row in range(LANES // _WIDTH):
            place = row * _WIDTH + i
            x, inside = arm.ahead[place], np.uint64(place - first) < np.uint64(count)
            x, lost = (x if inside else 0.0), (abs(sign * x - slope) if inside else 0.0)
            total, squares, loss = total + x, squares + x * x, loss + lost
        block.a[i], block.b[i], block.noise[i] = total, squares, loss
    total = squares = loss = 0.0
    for i in range(_WIDTH):
        total, squares, loss = total + block.a[i], squares + block.b[i], loss + block.noise[i]
    return total, squares, (loss - (sign * total - count * slope)) / 2


@routine(signature(types.uint64, _INTEGER, _INTEGER, _INTEGER, _INTEGER))
def _record(block: Block, lane: int, k: int, t: int, first: int, count: int) -> None:
    """Write the traces and checkpoints of `count` pulls after round t, from place `first` on."""
    arm, checkpoints = arms_of(block)[k], checkpoints_of(block)
    arm_trace, reward_trace = arm_trace_of(block), reward_trace_of(block)
    if len(arm_trace):
        row, origin = np.uint64(block.replication[lane] - block.start), arm.trait.origin
        for i in range(count):
            arm_trace[row, np.uint64(t + i)] = k
            reward_trace[row, np.uint64(t + i)] = origin + arm.ahead[np.uint64(first + i)]
    i = 0
    while block.cursor < len(checkpoints) and checkpoints[block.cursor] <= t + count:
        while t + i < checkpoints[block.cursor]:
            x = arm.ahead[first + i]
            arm.pulls[lane], arm.total[lane] = arm.pulls[lane] + 1, arm.total[lane] + x
            arm.squares[lane], i = arm.squares[lane] + x * x, i + 1
        record_checkpoint(block, lane, lane + np.uint64(1), block.cursor)
        block.cursor += 1


@inline
def _open_page(block: Block, lane: int, arm: Arm, k: int, n: int) -> int:
    """Have arm k's reward n in `ahead`, and return its place there."""
    page, place = divmod(n, LANES)
    if arm.page != page:
        run_read_page(block.read_page, block, block.replication[lane], k, page)
    return place


@inline
def _wanted(block: Block, t: int) -> bool:
    """Whether anything is to be recorded up to round t."""
    return len(arm_trace_of(block)) > 0 or checkpoints_of(block)[np.uint64(block.cursor)] <= t


@routine(signature(types.uint64, _INTEGER, _INTEGER, returns=_INTEGER))
def pull_once(block: Block, lane: int, k: int, t: int) -> int:
    """Pull arm k in round t + 1, and return that round."""
    arm = arms_of(block)[np.uint64(k)]
    n, total, squares = int(arm.pulls[lane]), arm.total[lane], arm.squares[lane]
    place = _open_page(block, lane, arm, k, n)
    if _wanted(block, t + 1):
        _record(block, lane, k, t, place, 1)
    x = arm.ahead[np.uint64(place)]
    arm.pulls[lane], arm.total[lane], arm.squares[lane] = n + 1, total + x, squares + x * x
    return t + 1


@routine(signature(types.uint64, _INTEGER, _INTEGER, _INTEGER, _REAL, _REAL, returns=_INTEGER))
def streak(block: Block, lane: int, k: int, t: int, end: int, base: float, slope: float) -> int:
    """Pull arm k in round t + 1, and go on while its sum is above `base` + `slope`·n.

    The sum and n are as the policy sees them. Returns the last round played, at most `end`.
    """
    arm, sign = arms_of(block)[np.uint64(k)], block.sign
    n, total, squares = int(arm.pulls[lane]), arm.total[lane], arm.squares[lane]
    # The same line for the raw sum and count, raised by more than any rounding error.
    margin = 1e-13 * (abs(slope) + abs(arm.trait.origin) + abs(base) / arm.pulls[lane])
    base += slope * arm.trait.prior_n - arm.trait.prior_total
    slope += margin - sign * arm.trait.origin
    above = True
    while above and t < end:
        first = _open_page(block, lane, arm, k, n)
        count, most, line = 0, min(LANES - first, end - t), base + slope * n
        if most >= _FEW and sign * total - line > most * block.last_loss:
            more_total, more_squares, loss = _sums(block, arm, first, most, sign, slope)
            block.last_loss = 0.8 * loss / most  # the next try is skipped if it has little hope
            if sign * total - loss > line:
                total, squares, count = total + more_total, squares + more_squares, most
        while above and count < most:
            x = arm.ahead[np.uint64(first + count)]
            total, squares, line, count = total + x, squares + x * x, line + slope, count + 1
            above = sign * total > line
        if _wanted(block, t + count):
            _record(block, lane, k, t, first, count)
        t, n = t + count, n + count
        arm.pulls[lane], arm.total[lane], arm.squares[lane] = n, total, squares
    return t
