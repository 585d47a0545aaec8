"""What happens between rounds: taking replications, checkpoints, looks, reviews and pauses.

Each of these depends on a lane's own history only. So a replication is the same whichever lanes it
shares, and wherever the kernel is paused.
"""

import numpy as np

from rmab_fast.engine.ending import finish
from rmab_fast.engine.group import (
    INTEGER,
    SKIP,
    Group,
    checkpoints_of,
    rows_of,
    run_stage,
    signature,
    view,
)
from rmab_fast.engine.record import record_checkpoint
from rmab_fast.native.compiler import lanes
from rmab_fast.native.intrinsics import fetch_and_add
from rmab_fast.native.routine import caller, inline, routine
from rmab_fast.random.draws import NEVER
from rmab_fast.random.streams import forget_words

queue_of = view("queue")
_looks, _carried, _initial, _memory = map(view, ("looks", "carried", "initial", "memory"))
_run_skip = caller(SKIP)
FIRST_REVIEW = 128  # shorter runs are over before streaks are long enough to repay a page
_LONGEST_STEP = 1 << 20  # arm-rounds, some milliseconds, between chances to pause
_ROUND_COST = 20  # measured: a round's calls and loop set-up take as long as this many lanes


@inline
def next_look(group: Group, t: int) -> int:
    """The first look after the look at round `t`, or else the horizon."""
    if group.batch_size:
        return min(t + group.batch_size, group.horizon)
    looks = _looks(group)  # they end with the horizon
    low, high = 0, len(looks) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if looks[middle] > t else (middle + 1, high)
    return looks[low]


@routine(signature())
def _take_replications(group: Group) -> None:
    """From the queue; or those postponed, once they fill the lanes or the queue is empty."""
    first, count, streams = 0, 0, group.streams
    if group.postponed_count < group.width:
        first = fetch_and_add(queue_of(group), group.width)
        count = max(min(group.width, group.replications - first), 0)
    for lane in range(count):
        streams.replication[lane] = group.start + first + lane
    while count < group.width and group.postponed_count:
        group.postponed_count -= 1
        streams.replication[count] = group.postponed[group.postponed_count]
        count += 1
    group.live = group.racing = group.skipping = count
    group.finished = count == 0
    group.t = group.last_look = group.first_round - 1
    group.checkpoint = group.piece = group.last_review = group.idle = 0
    group.look = group.first_look
    group.review_at = max(FIRST_REVIEW, 2 * group.opening_end) if group.skip else NEVER
    rows, initial, memory = rows_of(group), _initial(group), _memory(group)
    for lane in range(np.uint64(count)):
        group.slot[lane], group.decision[lane], group.winner[lane] = lane, 0, -1
        group.cost[lane] = 0.0
        for i in range(memory.shape[1]):
            memory[lane, i] = 0.0
    for i in range(len(initial)):
        for k in range(rows.shape[1]):
            row, value = rows[_carried(group)[i], k], initial[i, k]
            for lane in lanes(count):
                row[lane] = value
    forget_words(streams)


@inline
def _postpone_stragglers(group: Group) -> None:
    """Once the last few lanes have wasted what it would cost to start them again, leave them to
    be played among others."""
    group.idle += _ROUND_COST * (group.t - group.last_review)
    group.last_review = group.t
    others = group.postponed_count > 0 or queue_of(group)[0] < group.replications
    if others and group.live <= group.width // 8 and group.idle > group.live * group.t:
        for lane in range(group.live):
            group.postponed[group.postponed_count + lane] = group.streams.replication[lane]
        group.postponed_count, group.live = group.postponed_count + group.live, 0
    group.idle *= group.live <= group.width // 8


@inline
def _end_round(group: Group, t: int) -> None:
    checkpoints = checkpoints_of(group)
    if group.checkpoint < len(checkpoints) and t == checkpoints[group.checkpoint]:
        record_checkpoint(group, np.uint64(0), np.uint64(group.racing), group.checkpoint)
        group.checkpoint += 1
    if t == group.look:
        group.last_look, group.look = t, next_look(group, t)
        if group.check:
            run_stage(group.check, group, t)
    if t == group.last_round:
        finish(group, np.uint64(0), np.uint64(group.live))
        group.live = 0
    elif t == group.review_at:
        run_stage(group.review, group, t)
    elif group.check:
        _postpone_stragglers(group)


@routine(signature(returns=INTEGER))
def next_stretch(group: Group) -> int:
    """Do what is due, and return the last round that the kernel may now play in lock-step.

    Return 0 when the queue is empty, a pause is asked for, or the `budget` is spent. That counts
    lane-arm-rounds, with a round's fixed costs as four arms.
    """
    breadth = rows_of(group).shape[1] + 4
    while True:
        if group.skipping == group.live > 0:
            _end_round(group, group.t)
        if group.budget <= 0 or queue_of(group)[1] or group.finished:
            return 0
        if group.live == 0:
            _take_replications(group)
        elif group.skipping < group.live:
            # The lanes in lock-step will pass the same checkpoints afterwards.
            checkpoint = group.checkpoint
            _run_skip(group.skip, group, np.uint64(group.skipping), group.t, group.review_at)
            group.checkpoint, group.skipped_checkpoint = checkpoint, group.checkpoint
            group.skipping += 1
            group.budget -= (group.review_at - group.t) * breadth // 4
        elif group.racing == 0:
            group.t, group.checkpoint = group.review_at, group.skipped_checkpoint
        else:
            cost = (group.racing + _ROUND_COST) * breadth
            last = min(checkpoints_of(group)[group.checkpoint], group.look, group.review_at)
            last = min(last, group.t + 1 + group.budget // cost)
            if group.step:  # the kernel still plays the opening, and sets the terms
                begun = max(group.opening_end, 1)
                last = min(
                    last, begun if group.t < begun else group.t + _LONGEST_STEP // breadth + 1
                )
            group.budget -= (last - group.t) * cost
            if not (group.step and group.t >= max(group.opening_end, 1)):
                return last
            _run_skip(group.step, group, np.uint64(0), group.t, last)
            group.t = last
