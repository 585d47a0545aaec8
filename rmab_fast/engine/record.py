"""Write statistics and traces into the caller's arrays. Nothing here draws noise."""

import numpy as np

from rmab_fast.engine.binding import variance
from rmab_fast.engine.group import (
    INTEGER,
    LANE,
    ORIGIN,
    PROBABILITY,
    PULLS,
    Group,
    rows_of,
    signature,
    stage,
    traits_of,
    view,
)
from rmab_fast.native.records import entries
from rmab_fast.native.routine import routine

arm_trace_of, reward_trace_of = view("arm_trace"), view("reward_trace")
_pulls, _outcomes, _means, _variances = map(view, ("pulls", "outcomes", "means", "variances"))
_regret, _propensities = view("regret"), view("propensities")


@routine(signature(LANE, LANE, INTEGER))
def record_checkpoint(group: Group, first: int, end: int, checkpoint: int) -> None:
    rows, origins, regret = rows_of(group), traits_of(group)[ORIGIN], _regret(group)
    pulls, outcomes, means, variances = (
        _pulls(group),
        _outcomes(group),
        _means(group),
        _variances(group),
    )
    for lane in range(first, end):
        row = np.uint64(group.streams.replication[lane] - group.start)
        for k in range(np.uint64(len(origins))):
            place = np.uint64(checkpoint), row, k
            n, total, squares = entries(3, rows, (group.arrived, k, lane))
            pulls[place], means[place] = rows[PULLS, k, lane], origins[k] + total / n
            variances[place] = variance(n, total, squares)
            if len(outcomes):
                outcomes[place] = n
        if len(regret):
            regret[checkpoint, row] = group.cost[lane]


@stage
def record_round(group: Group, t: int) -> None:
    rows, origins, streams = rows_of(group), traits_of(group)[ORIGIN], group.streams
    arm_trace, reward_trace, propensities = (
        arm_trace_of(group),
        reward_trace_of(group),
        _propensities(group),
    )
    for lane in range(np.uint64(group.racing)):
        row, k = np.uint64(streams.replication[lane] - group.start), np.uint64(streams.arm[lane])
        place = np.uint64(t - group.first_round)
        arm_trace[row, place], reward_trace[row, place] = k, origins[k] + group.reward[lane]
        for j in range(propensities.shape[2]):
            propensities[row, place, j] = rows[PROBABILITY, j, lane]
