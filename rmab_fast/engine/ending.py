"""How a replication ends: its stopping rule, the arm that it names, and what is left to write."""

from functools import cache
from typing import Any

import numpy as np

from rmab_fast.engine.binding import Binding
from rmab_fast.engine.group import (
    INTEGER,
    LANE,
    Group,
    checkpoints_of,
    rows_of,
    signature,
    stage,
    view,
)
from rmab_fast.engine.probabilities import best_finder, unrolled_stage
from rmab_fast.engine.record import arm_trace_of, record_checkpoint, reward_trace_of
from rmab_fast.engine.scoring import run_top_arm
from rmab_fast.native.compiler import lanes
from rmab_fast.native.routine import Routine, inline, routine
from rmab_fast.random.streams import TIE, forget_words, lane_words
from rmab_fast.random.variates import uniform

_stopping_time, _chosen, _decision = map(view, ("stopping_time", "chosen", "decision"))
_carried, _reported, _final = map(view, ("carried", "reported", "final"))


@inline
def _swap(row: np.ndarray, first: Any, second: Any) -> None:
    row[first], row[second] = row[second], row[first]


@routine(signature(returns=INTEGER))
def move_to_end(group: Group) -> Any:
    """Move the live lanes that are `leaving` behind the others, and return the first of them."""
    rows, lane, end = rows_of(group), np.uint64(0), np.uint64(group.live)
    while lane < end:
        last = end - np.uint64(1)
        if group.leaving[last]:
            end = last
            continue
        if group.leaving[lane]:
            end = last
            for own in group.streams.replication, group.slot, group.decision, group.winner:
                _swap(own, lane, last)
            _swap(group.cost, lane, last)
            for i in range(len(_carried(group))):
                for k in range(rows.shape[1]):
                    _swap(rows[_carried(group)[i], k], lane, last)
        lane += np.uint64(1)
    forget_words(group.streams)
    return np.int64(end)


@routine(signature(LANE, LANE))
def finish(group: Group, first: int, end: int) -> None:
    """After a stop, checkpoints repeat the final statistics and traces hold -1 and NaN."""
    for checkpoint in range(group.checkpoint, len(checkpoints_of(group))):
        record_checkpoint(group, first, end, checkpoint)
    arm_trace, reward_trace, final = arm_trace_of(group), reward_trace_of(group), _final(group)
    seen, group.seen = group.seen, group.arrived  # the choice waits for every outcome
    forget_words(group.streams)
    words = lane_words(group.streams, end, TIE, 0)
    for lane in range(first, end):
        row, chosen = group.streams.replication[lane] - group.start, group.winner[lane]
        if chosen < 0 or not (group.chooses_winner and group.decision[lane]):
            chosen = run_top_arm(group.choose, group, lane, group.t, uniform(words[lane]))
        _chosen(group)[row], _decision(group)[row] = chosen, group.decision[lane]
        _stopping_time(group)[row] = group.t
        for later in range(group.t + 1 - group.first_round, arm_trace.shape[1]):
            arm_trace[row, later], reward_trace[row, later] = -1, np.nan
        for i in range(len(final)):
            for k in range(final.shape[2]):
                final[i, row, k] = rows_of(group)[_reported(group)[i], k, lane]
    group.seen = seen
    forget_words(group.streams)


@stage
def retire(group: Group, t: int) -> None:
    live = group.live
    group.live = group.racing = group.skipping = move_to_end(group)
    finish(group, np.uint64(group.live), np.uint64(live))


@cache
def checker(stop: Binding) -> Routine:
    """The stage that asks a stopping rule about each lane, and ends those that it stops."""
    open_frame, present, arms_at = stop.open, stop.present, stop.arms_at
    hook, find_best, checked = stop.hooks["check"], best_finder(stop), stop.checked

    @unrolled_stage
    def check(group: Group, t: int) -> None:
        seen, stopped, wrong = group.seen, 0, 0
        if t == group.horizon:  # the final analysis waits for every outcome
            group.seen = group.arrived
        frame = open_frame(group)
        present(frame, group.racing)
        find_best(group, t)
        for lane in lanes(group.racing):
            answer, arm = hook(frame.settings, arms_at(group, frame, lane), t)
            decision = answer.value
            group.decision[lane] = group.leaving[lane] = decision
            group.winner[lane] = arm
            stopped |= decision
            wrong |= checked & ((arm < -1) | (arm >= frame.rows.shape[1]))
        group.seen = seen
        if wrong:
            raise ValueError("a stopping rule named an arm that does not exist")
        if stopped and not group.rule:  # along a log, its history has the last word
            retire(group, t)

    return check
