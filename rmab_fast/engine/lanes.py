"""How lanes leave lock-step: to skip alone, or because their replication has ended."""

import numpy as np
from numba import types

from rmab_fast.engine.record import record_stop
from rmab_fast.engine.scoring import pick_highest
from rmab_fast.model.coin import set_chances
from rmab_fast.native.routine import inline, routine
from rmab_fast.native.state import Block, arms_of, run_stage, signature, stage, view
from rmab_fast.random.streams import forget_words

_stopping_time, _chosen, _decision = map(view, ("stopping_time", "chosen", "decision"))
_dropped, _peak = view("dropped"), view("peak")
FIRST_REVIEW, _LONGEST_STRETCH = 128, 1 << 16
_COIN_COST = 120  # of a coin for a lane alone, where a lock-step round costs 10 + K


@routine(signature())
def sort_out(block: Block) -> None:
    """Send off alone the lanes whose streaks were long enough, since the last review, to pay."""
    rounds, leaving = block.t - block.last_review, block.spare
    set_chances(block, 2 * block.t)
    coins = (block.randomize + block.explore) * _COIN_COST / (10 + len(arms_of(block)))
    for lane in range(block.live):
        leaving[lane] = 0.0
    for arm in arms_of(block):
        for lane in range(block.live):
            leaving[lane] = max(leaving[lane], arm.pulls[lane] - arm.reviewed[lane])
            arm.reviewed[lane] = arm.pulls[lane]
    for lane in range(block.live):
        leaving[lane] = (rounds - leaving[lane]) * block.skip_cost < rounds * (1 - coins)
    block.racing = block.alone = _move_to_end(block)
    block.last_review = block.t
    block.review = min(block.t + min(block.t, _LONGEST_STRETCH), block.last_round)


@stage
def consider_stopping(block: Block, lo: int, hi: int, t: int) -> None:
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
        finish(block, np.uint64(block.live), hi, t)


@inline
def _swap(history: np.ndarray, first: int, second: int) -> None:
    for row in range(len(history)):
        history[row, first], history[row, second] = history[row, second], history[row, first]


@routine(signature(returns=types.int64))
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
def finish(block: Block, lo: int, hi: int, t: int) -> None:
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
