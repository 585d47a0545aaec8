"""A streak: successive pulls of one arm in one lane, at an add and a compare each, or less."""

from typing import Any

import numpy as np

from rmab_fast.engine.group import (
    INTEGER,
    LANE,
    ORIGIN,
    PULLS,
    REAL,
    Group,
    checkpoints_of,
    rows_of,
    signature,
    traits_of,
)
from rmab_fast.engine.record import arm_trace_of, record_checkpoint, reward_trace_of
from rmab_fast.engine.rewards import run_read_page
from rmab_fast.engine.skipping.lane import pages_of
from rmab_fast.native.compiler import lanes
from rmab_fast.native.records import entries
from rmab_fast.native.routine import inline, routine
from rmab_fast.random.streams import LANES

_WIDTH = 8  # partial sums; fixed, so that they round the same way on every machine
_FEW = 32  # pulls, which are quicker one by one than as a masked page


@inline
def _sums(group: Group, page: Any, first: int, count: int, slope: float) -> tuple[float, ...]:
    """The sum and sum of squares of part of a page, and the most it can lose against a slope."""
    sign, whole = group.sign, count == LANES
    for i in lanes(_WIDTH):
        total = squares = loss = 0.0
        for row in range(LANES // _WIDTH):
            place = np.uint64(row * _WIDTH) + i
            x, inside = page.rewards[place], whole | (np.uint64(place - first) < np.uint64(count))
            x, lost = (x if inside else 0.0), (abs(sign * x - slope) if inside else 0.0)
            total, squares, loss = total + x, squares + x * x, loss + lost
        group.a[i], group.b[i], group.n[i] = total, squares, loss
    total = squares = loss = 0.0
    for i in range(_WIDTH):
        total, squares, loss = total + group.a[i], squares + group.b[i], loss + group.n[i]
    return total, squares, (loss - (sign * total - count * slope)) / 2


@inline
def _store(group: Group, k: int, lane: int, n: float, total: float, squares: float) -> None:
    rows, place = rows_of(group), np.uint64(k)
    rows[PULLS, place, lane], rows[PULLS + 1, place, lane] = n, total
    rows[PULLS + 2, place, lane] = squares


@routine(signature(LANE, INTEGER, INTEGER, INTEGER, INTEGER))
def _record(group: Group, lane: int, k: int, t: int, first: int, count: int) -> None:
    """Write the traces and checkpoints of `count` pulls after round t, from place `first` on."""
    rewards, checkpoints = pages_of(group)[k].rewards, checkpoints_of(group)
    arm_trace, reward_trace = arm_trace_of(group), reward_trace_of(group)
    if len(arm_trace):
        row = np.uint64(group.streams.replication[lane] - group.start)
        origin = traits_of(group)[ORIGIN, k]
        for i in lanes(count):
            arm_trace[row, np.uint64(t) + i] = k
            reward_trace[row, np.uint64(t) + i] = origin + rewards[np.uint64(first) + i]
    done, (n, total, squares) = 0, entries(3, rows_of(group), (PULLS, k, lane))
    while group.checkpoint < len(checkpoints) and checkpoints[group.checkpoint] <= t + count:
        while t + done < checkpoints[group.checkpoint]:
            x = rewards[first + done]
            total, squares, done = total + x, squares + x * x, done + 1
        _store(group, k, lane, n + done, total, squares)
        record_checkpoint(group, lane, lane + np.uint64(1), group.checkpoint)
        group.checkpoint += 1


@inline
def _open_page(group: Group, lane: int, page: Any, k: int, n: int) -> Any:
    """Have arm k's reward n in its page, and return its place there."""
    number, place = divmod(np.uint64(n), np.uint64(LANES))
    if page.number != np.int64(number):
        run_read_page(group.read_page, group, lane, k, np.int64(number))
    return np.int64(place)


@inline
def _wanted(group: Group, t: int) -> bool:
    """Whether anything is to be recorded up to round t."""
    return len(arm_trace_of(group)) > 0 or checkpoints_of(group)[np.uint64(group.checkpoint)] <= t


@routine(signature(LANE, INTEGER, INTEGER, returns=INTEGER))
def pull_once(group: Group, lane: int, k: int, t: int) -> int:
    """Pull arm k in round t + 1, and return that round."""
    page = pages_of(group)[np.uint64(k)]
    n, total, squares = entries(3, rows_of(group), (PULLS, k, lane))
    place = _open_page(group, lane, page, k, int(n))
    if _wanted(group, t + 1):
        _record(group, lane, k, t, place, 1)
    x = page.rewards[np.uint64(place)]
    _store(group, k, lane, n + 1, total + x, squares + x * x)
    return t + 1


@routine(signature(LANE, INTEGER, INTEGER, INTEGER, REAL, REAL, returns=INTEGER))
def streak(group: Group, lane: int, k: int, t: int, end: int, base: float, slope: float) -> int:
    """Pull arm k in round t + 1, and go on while its sum is above `base` + `slope`·n.

    The sum and n are as the policy sees them. Returns the last round played, at most `end`.
    """
    page, sign, traits = pages_of(group)[np.uint64(k)], group.sign, traits_of(group)
    pulls, total, squares = entries(3, rows_of(group), (PULLS, k, lane))
    prior_n, prior_total = entries(2, traits, (group.first_trait[0], k))
    n, origin, above = int(pulls), traits[ORIGIN, np.uint64(k)], True
    # The same line for the raw sum and count, raised by more than any rounding error.
    margin = 1e-13 * (abs(slope) + abs(origin) + abs(base) / pulls)
    base += slope * prior_n - prior_total
    slope += margin - sign * origin
    while above and t < end:
        first = _open_page(group, lane, page, k, n)
        count, most, line = 0, min(LANES - first, end - t), base + slope * n
        if most >= _FEW and sign * total - line > most * group.last_loss:
            more_total, more_squares, loss = _sums(group, page, first, most, slope)
            group.last_loss = 0.8 * loss / most  # the next try is left out if it has little hope
            if sign * total - loss > line:
                total, squares, count = total + more_total, squares + more_squares, most
        while above and count < most:
            x = page.rewards[np.uint64(first + count)]
            total, squares, line, count = total + x, squares + x * x, line + slope, count + 1
            above = sign * total > line
        if _wanted(group, t + count):
            _record(group, lane, k, t, first, count)
        t, n = t + count, n + count
        _store(group, k, lane, float(n), total, squares)
    return t
