"""Pull each lane's arm, and count the outcome.

The pulled arms' numbers are gathered into rows, updated there as SIMD code, and scattered back.
"""

from functools import cache
from typing import Any

import numpy as np

from rmab_fast.engine.binding import Binding, as_seen, variance
from rmab_fast.engine.group import (
    LEVEL,
    ORIGIN,
    PROBABILITY,
    PULLS,
    TERMS,
    Group,
    pulled_traits_of,
    rows_of,
    run_stage,
    stage,
    traits_of,
    view,
)
from rmab_fast.native.compiler import lanes
from rmab_fast.native.records import entries
from rmab_fast.native.routine import inline

_varying, _levels, _script, _edits = map(view, ("varying", "levels", "script", "edits"))


@stage
def gather(group: Group, row: int) -> None:
    """Fetch the traits of each lane's arm, and its count, sum and sum of squares from `row` on."""
    rows, streams, count = rows_of(group), group.streams, np.uint64(group.racing)
    n, total, squares, pulls = rows[row], rows[row + 1], rows[row + 2], rows[PULLS]
    for lane in range(count):
        k = np.uint64(streams.arm[lane])
        group.n[lane], group.total[lane] = n[k, lane], total[k, lane]
        group.squares[lane] = squares[k, lane]
    if row == PULLS:
        for lane in lanes(count):
            streams.pull[lane] = np.int32(group.n[lane])
    else:
        for lane in range(count):
            streams.pull[lane] = pulls[np.uint64(streams.arm[lane]), lane]
    for i in range(len(_varying(group))):
        trait = _varying(group)[i]
        source, target = traits_of(group)[trait], pulled_traits_of(group)[trait]
        for lane in range(count):
            target[lane] = source[np.uint64(streams.arm[lane])]


@inline
def add_outcome(group: Group, lane: int, count: int, reward: float) -> None:
    group.n[lane] += count
    group.total[lane] += reward
    group.squares[lane] += reward * reward


@inline
def scatter(group: Group, rows: Any, row: int, k: Any, lane: int) -> None:
    first = np.uint64(row)
    rows[first, k, lane], rows[first + np.uint64(1), k, lane] = group.n[lane], group.total[lane]
    rows[first + np.uint64(2), k, lane] = group.squares[lane]


@stage
def pull(group: Group, t: int) -> None:
    """Draw round t's rewards. The rows then describe the arm whose outcome the design now sees."""
    streams, count, script = group.streams, group.racing, _script(group)
    if t <= group.turns or (t > group.opening_end and group.rotates):
        turn = (t - 1) % rows_of(group).shape[1]
        for lane in lanes(count):
            streams.arm[lane] = turn
    elif t <= group.opening_end:
        run_stage(group.opening, group, t)
    if t - group.first_round < len(script):
        streams.arm[0] = script[t - group.first_round]
    if group.move_means:
        run_stage(group.move_means, group, t)
    gather(group, group.arrived)
    if group.extras:
        run_stage(group.extras, group, t)
    else:
        run_stage(group.draw, group, 0)
    if group.record:
        run_stage(group.record, group, t)
    if group.observe:
        run_stage(group.observe, group, t)
    else:
        for lane in lanes(count):
            add_outcome(group, lane, 1, group.reward[lane])


@stage
def draw_with_extras(group: Group, t: int) -> None:
    """Draw for a job whose lanes have their own means or edited rewards, or keep probabilities."""
    streams, traits, levels, edits = (
        group.streams,
        pulled_traits_of(group),
        _levels(group),
        _edits(group),
    )
    for lane in range(group.racing):
        k = streams.arm[lane]
        if len(levels):
            traits[LEVEL, lane] = levels[streams.replication[lane] - group.start, k]
        group.probability[lane] = rows_of(group)[PROBABILITY, k, lane]
    run_stage(group.draw, group, 0)
    for lane in range(group.racing if len(edits) else 0):
        edit = edits[streams.replication[lane] - group.start]
        if edit.arm == streams.arm[lane] and edit.index == streams.pull[lane]:
            group.reward[lane] = edit.reward - traits[ORIGIN, lane]


@inline
def count_outcomes(group: Group, t: int) -> None:
    rows, seen = rows_of(group), group.seen
    for lane in range(np.uint64(group.racing)):
        scatter(group, rows, seen, np.uint64(group.streams.arm[lane]), lane)


@cache
def counter_with_terms(policy: Binding) -> Any:
    """`count_outcomes`, and renew the terms of the arms that got them."""
    open_frame, terms, make_arm = policy.open, policy.terms, policy.make_arm
    constants = len(policy.shape.constants)

    @inline
    def count_and_renew(group: Group, t: int) -> None:
        frame, traits, picks = open_frame(group), pulled_traits_of(group), group.streams.arm
        rows, first = frame.rows, frame.first_trait
        for lane in lanes(group.racing):
            prior, count, raw = entries(2, traits, (first, lane)), group.n[lane], group.total[lane]
            n, total = as_seen(frame.sign, traits[ORIGIN, lane], prior, count, raw)
            var = variance(count, raw, group.squares[lane])
            own = entries(constants, traits, (first + 2, lane))
            arm = make_arm(picks[lane], n, total, var, (0.0, 0.0), own)
            group.a[lane], group.b[lane] = terms(frame.settings, arm)
        for lane in range(np.uint64(group.racing)):
            k = np.uint64(picks[lane])
            scatter(group, rows, frame.seen, k, lane)
            rows[TERMS, k, lane], rows[TERMS + 1, k, lane] = group.a[lane], group.b[lane]

    return count_and_renew
