"""The kernel that plays segments. Between them it keeps the same schedule as the plain one."""

from functools import cache
from typing import Any

import numpy as np

from rmab_fast.engine.group import Group, run_stage, signature, stage
from rmab_fast.engine.schedule import next_stretch
from rmab_fast.engine.totals.counts import begin_segment, delay_totals
from rmab_fast.engine.totals.segment import add_totals, columns_of, level_of, segment_of, totals_of
from rmab_fast.native.exceptions import attempt
from rmab_fast.native.routine import Routine, inline, routine
from rmab_fast.random.totals import TotalsLaw

TOTAL_COST = 60  # measured: of drawing one total, in the lane-arm-rounds that a budget counts


@cache
def segment_player(law: TotalsLaw) -> Routine:
    """The stage that plays the segment from round t on. If it is paused, it can be called again."""
    draw, sums = law.draw, law.sums

    @stage
    def play_segment(group: Group, t: int) -> None:
        segment, streams, count = segment_of(group), group.streams, group.racing
        totals, columns = totals_of(segment), columns_of(segment)
        if not segment.last:
            begin_segment(group, t)
            for k in range(len(totals)):
                for lane in range(np.uint64(count)):
                    streams.trials[lane] = totals[k, 0, lane]
                    streams.chance[lane] = level_of(group, k, lane)
                draw(streams, count, t, k, columns[k], totals[k])
            group.budget -= count * len(totals) * columns.shape[2] * TOTAL_COST
        if group.inside and segment.marked < count:
            run_stage(group.inside, group, t)
            if segment.marked < count:
                return
        if group.record:
            run_stage(group.record, group, t)
            if segment.traced < count:
                return
        for k in range(len(totals)):
            for lane in range(np.uint64(count)):
                found = sums(totals[k, :, lane], columns[k], level_of(group, k, lane))
                add_totals(group, k, lane, totals[k, 0, lane], found)
        group.t, segment.last = segment.last, 0
        if segment.delay:
            delay_totals(group, group.t)

    return play_segment


@cache
def segment_kernel(pick: Any) -> Routine:
    """`pick` sets the probabilities in the round after a look."""

    @inline
    def play_segments(group: Group) -> None:
        segment = segment_of(group)
        while True:
            if not segment.last:
                budget = group.budget
                if not next_stretch(group):
                    return
                group.budget, t = budget, group.t + 1  # it was charged for rounds
                if t > group.opening_end and t == group.last_look + 1:
                    group.t = t  # for the message of a fault
                    pick(group, t)
                    group.t = t - 1
                    if group.averaged:
                        return
            run_stage(group.draw, group, group.t + 1)
            if segment.last:
                return

    @routine(signature())
    def play(group: Group) -> None:
        group.fault, group.exception = attempt(play_segments, group)

    return play
