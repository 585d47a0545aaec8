"""The loop, written once: take replications into lanes, play their rounds, write their results.

Lanes play in lock-step. At fixed rounds each is reviewed, and one with a clear leader plays
alone, by streaks, until the next review. That depends on its own history only, so a
replication is the same whatever lanes it shares, and wherever the loop is paused.
"""

import numpy as np
from numba import types

from rmab_fast.engine.allot import next_look
from rmab_fast.engine.alone import begin_alone
from rmab_fast.engine.record import record_stop
from rmab_fast.engine.round import play
from rmab_fast.engine.scoring import pick_highest
from rmab_fast.model.coin import set_chances
from rmab_fast.native.intrinsics import fetch_and_add
from rmab_fast.native.routine import inline, routine
from rmab_fast.native.state import Block, arms_of, run_skip, run_stage, signature, stage, view
from rmab_fast.random.draws import NEVER
from rmab_fast.random.streams import COIN, forget_words, lane_words
from rmab_fast.random.variates import uniform

_queue, _stopping_time, _chosen = map(view, ("queue", "stopping_time", "chosen"))
_decision, _dropped, _peak = map(view, ("decision", "dropped", "peak"))
_FIRST = np.uint64(0)
FIRST_REVIEW, _LONGEST_STRETCH = 128, 1 << 16
_ROUND_COST = 20  # the fixed cost of a round, in lanes
_INTEGER = types.int64


@routine(signature(_INTEGER, _INTEGER))
def advance(block: Block, select: int, budget: int) -> None:
    """Work until the queue is empty, a pause is asked for, or `budget` lane-arm-rounds pass."""
    block.select, breadth = select, len(arms_of(block)) + 4
    while budget > 0 and not (block.fault or _queue(block)[1]):
        if block.live == 0:
            _take_replications(block)
            if block.finished:
                return
        if block.alone < block.live:
            _play_alone(block, block.alone)
            block.alone += 1
            budget -= (block.review - block.t) * breadth // 4
            continue
        if block.racing:
            _play_together(block, _FIRST, np.uint64(block.racing), block.t + 1)
            budget -= (block.racing + 16) * breadth
        else:
            block.t, block.cursor = block.review, block.alone_cursor
        if block.t == block.last_round:
            _finish(block, _FIRST, np.uint64(block.live), block.t)
            block.live = 0
        elif block.t == block.review:
            _review(block)
        elif block.check and block.live <= block.width // 8:
            _postpone_stragglers(block)


@routine(signature())
def _take_replications(block: Block) -> None:
    """From the queue; or those postponed, once they fill the lanes or the queue is empty."""
    first, count = 0, 0
    if block.postponed_count < block.width:
        first = fetch_and_add(_queue(block), block.width)
        count = max(min(block.width, block.replications - first), 0)
    for lane in range(count):
        block.replication[lane] = block.start + first + lane
    while count < block.width and block.postponed_count:
        block.postponed_count -= 1
        block.replication[count] = block.postponed[block.postponed_count]
        count += 1
    block.live = block.racing = block.alone = count
    block.finished = count == 0
    block.t = block.cursor = block.piece = block.last_review = block.last_look = block.idle = 0
    block.look, block.review = block.warmup, NEVER
    if block.skip:
        block.review = max(FIRST_REVIEW, 2 * block.warmup)
    for lane in range(count):
        block.slot[lane] = lane
        block.decision[lane], block.winner[lane] = 0, -1
        block.cost[lane] = block.peak[lane] = 0.0
    for arm in arms_of(block):
        for row in range(block.rows):
            for lane in range(count):
                arm.history[row, lane] = 0
    forget_words(block)


@inline
def _postpone_stragglers(block: Block) -> None:
    """A round costs nearly as much for one lane as for twenty. Once the last few have wasted what
    it would cost to start them again, leave them to be played among others."""
    block.idle += _ROUND_COST
    others = block.postponed_count > 0 or _queue(block)[0] < block.replications
    if others and block.idle > block.live * block.t:
        for lane in range(block.live):
            block.postponed[block.postponed_count + lane] = block.replication[lane]
        block.postponed_count, block.live = block.postponed_count + block.live, 0


@stage
def _play_together(block: Block, lo: int, hi: int, t: int) -> None:
    if t > block.warmup:
        set_chances(block, t)
        if block.allots or block.randomize + block.explore > 0:
            words = lane_words(block, lo, hi, COIN, t)
            for lane in range(lo, hi):
                block.coin[lane] = uniform(words[lane])
    play(block, lo, hi, t)
    block.t = t
    if t == block.look:
        block.last_look, block.look = t, next_look(block, t)
        if block.check:
            _consider_stopping(block, lo, hi, t)


@inline
def _play_alone(block: Block, lane: int) -> None:
    """To the next review. The lanes in lock-step then pass the same checkpoints."""
    cursor = block.cursor
    begin_alone(block, lane, block.t)
    run_skip(block.skip, block, lane, block.t, block.review)
    block.cursor, block.alone_cursor = cursor, block.cursor


@routine(signature())
def _review(block: Block) -> None:
    """Send off alone the lanes whose streaks were long enough, since the last review, to pay."""
    rounds, leaving = block.t - block.last_review, block.spare
    for lane in range(block.live):
        leaving[lane] = 0.0
    for arm in arms_of(block):
        for lane in range(block.live):
            leaving[lane] = max(leaving[lane], arm.pulls[lane] - arm.reviewed[lane])
            arm.reviewed[lane] = arm.pulls[lane]
    for lane in range(block.live):
        leaving[lane] = (rounds - leaving[lane]) * block.skip_cost < rounds
    block.racing = block.alone = _move_to_end(block)
    block.last_review = block.t
    block.review = min(block.t + min(block.t, _LONGEST_STRETCH), block.last_round)


@stage
def _consider_stopping(block: Block, lo: int, hi: int, t: int) -> None:
    if t == block.horizon:  # the final analysis waits for every outcome
        for arm in arms_of(block):
            for lane in range(lo, hi):
                arm.seen[lane], arm.seen_total[lane] = arm.pulls[lane], arm.total[lane]
    run_stage(block.check, block, lo, hi, t)
    stopped = 0
    for lane in range(lo, hi):
        block.spare[lane] = block.decision[lane]
        stopped |= block.decision[lane]
    if stopped:
        block.live = block.racing = block.alone = _move_to_end(block)
        _finish(block, np.uint64(block.live), hi, t)


@inline
def _swap(history: np.ndarray, first: int, second: int) -> None:
    for row in range(len(history)):
        history[row, first], history[row, second] = history[row, second], history[row, first]


@routine(signature(returns=_INTEGER))
def _move_to_end(block: Block) -> int:
    """Move the live lanes flagged in `spare` behind the others, and return the first of them."""
    lane, end = 0, block.live
    while lane < end:
        if block.spare[end - 1]:
            end -= 1
        elif block.spare[lane]:
            end -= 1
            _swap(block.history, lane, end)
            for arm in arms_of(block):
                _swap(arm.history[: block.rows], lane, end)
            lane += 1
        else:
            lane += 1
    forget_words(block)
    return end


@stage
def _finish(block: Block, lo: int, hi: int, t: int) -> None:
    """Choose an arm in lanes that have ended, and write what is left to write."""
    arms, dropped = arms_of(block), _dropped(block)
    record_stop(block, lo, hi, t)
    if not block.chooses_winner:
        for lane in range(lo, hi):
            block.winner[lane] = -1
    run_stage(block.rank, block, lo, hi, t)
    if len(dropped):
        for lane in range(lo, hi):
            for k in range(len(arms)):
                dropped[block.replication[lane] - block.start, k] = arms[k].dropped[lane]
                arms[k].score[lane] = -np.inf if arms[k].dropped[lane] else arms[k].score[lane]
    forget_words(block)
    pick_highest(block, lo, hi, 0)
    forget_words(block)
    for lane in range(lo, hi):
        row, winner = block.replication[lane] - block.start, block.winner[lane]
        _chosen(block)[row] = winner if winner >= 0 else block.pick[lane]
        _stopping_time(block)[row], _decision(block)[row] = t, block.decision[lane]
        if len(_peak(block)):
            _peak(block)[row] = block.peak[lane]
