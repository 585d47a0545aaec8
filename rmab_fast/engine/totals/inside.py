"""Checkpoints and traces inside a segment. They are drawn given its totals, and change nothing.

The order of the arms is one sequence, and each arm's rewards are another.
"""

from functools import cache
from typing import Any

import numpy as np

from rmab_fast.engine.group import (
    ORIGIN,
    PROBABILITY,
    PULLS,
    Group,
    checkpoints_of,
    rows_of,
    stage,
    traits_of,
    view,
)
from rmab_fast.engine.record import arm_trace_of, record_checkpoint, reward_trace_of
from rmab_fast.engine.schedule import queue_of
from rmab_fast.engine.totals.counts import count_turns
from rmab_fast.engine.totals.segment import (
    SHUFFLED,
    TURNS,
    Segment,
    add_totals,
    array_of,
    columns_of,
    level_of,
    segment_of,
    totals_of,
)
from rmab_fast.native.routine import Routine, inline
from rmab_fast.random.sequences import begin, reading
from rmab_fast.random.totals import TALLY, TotalsLaw

_reward_readers, _arm_readers = array_of("reward_readers"), array_of("arm_readers")
_counts, _saved, _propensities = array_of("counts"), array_of("saved"), view("propensities")
_arm_at, _pulls_at = reading(TALLY)
_STRIDE = 1 << 12  # rounds of a trace between the chances to pause
_CHECKPOINT_COST = 200  # for each number in the columns, in the units of the budget


@inline
def _paused(group: Group) -> bool:
    return group.budget <= 0 or queue_of(group)[1] != 0


@stage
def _begin_reading(group: Group, lane: int) -> None:
    """Afterwards `counts` is all zeros."""
    segment, streams = segment_of(group), group.streams
    totals, counts, readers = totals_of(segment), _counts(segment), _reward_readers(segment)
    counts[0] = segment.last - segment.first + 1
    for k in range(len(readers)):
        begin(readers[k], streams, lane, segment.first, k, totals[k, :, lane])
        counts[1 + k] = totals[k, 0, lane]
    begin(_arm_readers(segment)[0], streams, lane, segment.first, len(readers), counts)
    for j in range(len(counts)):
        counts[j] = 0.0


@inline
def _pulls_in(group: Group, segment: Segment, lane: int, rounds: int) -> Any:
    """Each arm's pulls in the first `rounds` of the segment."""
    if segment.order != TURNS:
        return _pulls_at(_arm_readers(segment)[0], rounds)[1:]
    count_turns(group, lane, segment.first - 1, rounds, _counts(segment)[1:])
    return _counts(segment)[1:]


@cache
def checkpoint_writer(law: TotalsLaw) -> Routine:
    """The stage that writes the checkpoints before a segment's last round, lane by lane."""
    totals_at, sums = reading(law).totals_at, law.sums

    @inline
    def write(group: Group, segment: Segment, lane: int, checkpoint: int) -> None:
        """The lane's rows hold the checkpoint's statistics just while they are recorded."""
        rows, saved, cost = rows_of(group), _saved(segment), group.cost[lane]
        rounds = checkpoints_of(group)[checkpoint] - segment.first + 1
        pulls = _pulls_in(group, segment, lane, rounds)
        for k in range(len(pulls)):
            for row in range(group.arrived + 3):
                saved[k, row] = rows[row, k, lane]
            totals = totals_at(_reward_readers(segment)[k], np.int64(pulls[k]))
            found = sums(totals, columns_of(segment)[k], level_of(group, k, lane))
            add_totals(group, k, lane, pulls[k], found)
        record_checkpoint(group, np.uint64(lane), np.uint64(lane + 1), checkpoint)
        for k in range(len(pulls)):
            for row in range(group.arrived + 3):
                rows[row, k, lane] = saved[k, row]
        group.cost[lane] = cost

    @stage
    def write_checkpoints(group: Group, t: int) -> None:
        segment, checkpoints = segment_of(group), checkpoints_of(group)
        while segment.marked < group.racing and checkpoints[group.checkpoint] < segment.last:
            if segment.step == 0:
                _begin_reading(group, segment.marked)
            write(group, segment, segment.marked, group.checkpoint + segment.step)
            group.budget -= columns_of(segment).size * _CHECKPOINT_COST
            segment.step += 1
            if checkpoints[group.checkpoint + segment.step] >= segment.last:
                segment.marked += 1
                group.checkpoint += segment.step * (segment.marked == group.racing)
                segment.step = 0
            if _paused(group):
                return
        segment.marked = group.racing

    return write_checkpoints


@cache
def trace_writer(law: TotalsLaw) -> Routine:
    """The stage that writes a segment's rounds, lane by lane."""
    item_at, reward = reading(law).item_at, law.reward

    @inline
    def write(group: Group, segment: Segment, lane: int, first: int, end: int) -> None:
        """Rounds of the segment count from 0 here. `taken` holds each arm's pulls so far in it."""
        rows, taken, origins = rows_of(group), _counts(segment)[1:], traits_of(group)[ORIGIN]
        row, arms = group.streams.replication[lane] - group.start, len(taken)
        arm_trace, reward_trace = arm_trace_of(group)[row], reward_trace_of(group)[row]
        readers, columns, chances = (
            _reward_readers(segment),
            columns_of(segment),
            _propensities(group),
        )
        order, before, k = segment.order, segment.first - 1, 0
        turn, place = divmod(before + first, arms)
        for i in range(first, end):
            if order == TURNS:
                while rows[PULLS, k, lane] + taken[k] > turn:
                    k += 1
            else:
                k = int(_arm_at(_arm_readers(segment)[0], i + 1))
            t, arm = np.uint64(before + i), np.uint64(k)
            for j in range(chances.shape[2]):
                chance = rows[PROBABILITY, j, lane]
                if order == TURNS:
                    chance = j == k
                elif order == SHUFFLED:
                    left = segment.quota - rows[PULLS, j, lane] - taken[j]
                    chance = left / (arms * segment.quota - before - i)
                chances[row, t, j] = chance
            taken[arm] += 1
            item = item_at(readers[arm], np.int64(taken[arm]))
            arm_trace[t] = k
            reward_trace[t] = origins[arm] + reward(item, columns[arm], level_of(group, k, lane))
            place += 1
            if place == arms:
                turn, place, k = turn + 1, 0, 0

    @stage
    def write_traces(group: Group, t: int) -> None:
        segment = segment_of(group)
        rounds = segment.last - segment.first + 1
        while segment.traced < group.racing:
            if segment.step == 0:
                _begin_reading(group, segment.traced)
            end = min(segment.step + _STRIDE, rounds)
            write(group, segment, segment.traced, segment.step, end)
            group.budget -= (end - segment.step) * (rows_of(group).shape[1] + 16)
            segment.traced, segment.step = segment.traced + end // rounds, end % rounds
            if _paused(group):
                return

    return write_traces
