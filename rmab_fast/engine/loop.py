"""The loop, written once: take replications into lanes, play their rounds, write their results.

Lanes play in lock-step. At fixed rounds each is reviewed, and one with a clear leader plays
alone, by streaks, until the next review. That depends on its own history only, so a
replication is the same whatever lanes it shares, and wherever the loop is paused.
"""

import numpy as np
from numba import types

from rmab_fast.engine.allot import next_look
from rmab_fast.engine.lanes import FIRST_REVIEW, finish
from rmab_fast.engine.round import play
from rmab_fast.model.coin import set_chances
from rmab_fast.native.intrinsics import fetch_and_add
from rmab_fast.native.routine import inline, routine
from rmab_fast.native.state import (
    Block,
    arms_of,
    run_on_block,
    run_skip,
    run_stage,
    signature,
    stage,
    view,
)
from rmab_fast.random.draws import NEVER
from rmab_fast.random.streams import COIN, forget_words, lane_words
from rmab_fast.random.variates import uniform

_queue = view("queue")
_FIRST = np.uint64(0)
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
            finish(block, _FIRST, np.uint64(block.live), block.t)
            block.live = 0
        elif block.t == block.review:
            run_on_block(block.sort_out, block)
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
            run_stage(block.consider, block, lo, hi, t)


@inline
def _play_alone(block: Block, lane: int) -> None:
    """To the next review. The lanes in lock-step then pass the same checkpoints."""
    cursor = block.cursor
    run_skip(block.skip, block, lane, block.t, block.review)
    block.cursor, block.alone_cursor = cursor, block.cursor
