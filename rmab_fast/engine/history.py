"""The stages that keep one lane true to a real experiment's past.

A simulated outcome arrives on time, and a simulated decision is obeyed. In a log an outcome may
have come late, and a past look stands as it was decided, whatever today's data would say.
"""

import numpy as np

from rmab_fast.engine.ending import retire
from rmab_fast.engine.feedback import add_arrived
from rmab_fast.engine.group import (
    ARRIVED,
    DROPPED,
    INTEGER,
    ORIGIN,
    SEEN,
    Group,
    rows_of,
    run_stage,
    signature,
    stage,
    traits_of,
    view,
)
from rmab_fast.engine.pulling import gather, scatter
from rmab_fast.native.routine import caller, inline, routine

_late, _propensities, _final, _reported = map(view, ("late", "propensities", "final", "reported"))
_ruled, _rulings = view("ruled"), view("rulings")
_last_pulls, _overruled = view("last_pulls"), view("overruled")
_DELIVER = signature(INTEGER, returns=INTEGER)
run_deliver = caller(_DELIVER)


@routine(_DELIVER)
def deliver(group: Group, t: int) -> int:
    """Turn to the next late outcome that arrives after round t. Return 0 if there is none."""
    if group.delivered == len(_late(group)) or _late(group)[group.delivered].arrival > t:
        return 0
    late = _late(group)[group.delivered]
    group.delivered += 1
    group.streams.arm[0] = late.arm
    group.reward[0] = late.reward - traits_of(group)[ORIGIN, late.arm]
    if len(_propensities(group)):
        group.probability[0] = _propensities(group)[0, late.row, late.arm]
    gather(group, ARRIVED)
    add_arrived(group)
    scatter(group, rows_of(group), ARRIVED, group.streams.arm[0], 0)
    gather(group, SEEN)
    if group.perturb_outcome:
        run_stage(group.perturb_outcome, group, t)
    add_arrived(group)
    return 1


@inline
def _set_state(group: Group, state: np.ndarray, place: int) -> None:
    """Give the stopping rule's rows the values in `state[:, place]`, and go on."""
    rows = rows_of(group)
    for i in range(len(state)):
        for k in range(rows.shape[1]):
            rows[_reported(group)[i], k, 0] = state[i, place, k]
    group.decision[0], group.winner[0] = 0, -1


@stage
def check_with_history(group: Group, t: int) -> None:
    """Hold a look. A ruling for it takes the place of the rule's own decision. Without one, the
    look is passed over if the log goes on with an arm, or a trial, that it would have ended."""
    if t == group.postponed_look:
        return
    rows, before, ruled = rows_of(group), _final(group), _ruled(group)
    for i in range(len(before)):
        for k in range(rows.shape[1]):
            before[i, 0, k] = rows[_reported(group)[i], k, 0]
    run_stage(group.rule, group, t)
    while group.ruling < len(ruled) and ruled[group.ruling] < t:
        group.ruling += 1
    if group.ruling < len(ruled) and ruled[group.ruling] == t:
        _set_state(group, _rulings(group), group.ruling)
        return
    contradicted = False
    for k in range(rows.shape[1]):
        ends = group.decision[0] != 0 or rows[DROPPED, k, 0] == t
        contradicted |= ends and _last_pulls(group)[k] > t
    if contradicted:
        overruled = _overruled(group)  # the first such look, and their number
        overruled[0], overruled[1] = overruled[0] or t, overruled[1] + 1
        _set_state(group, before, 0)
    elif group.decision[0]:
        retire(group, t)
