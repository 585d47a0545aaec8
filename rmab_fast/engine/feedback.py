"""Outcomes that arrive late, never, or changed; and parts that keep a state from them."""

from functools import cache
from typing import Any

import numpy as np

from rmab_fast.engine.binding import Binding
from rmab_fast.engine.group import (
    ARRIVED,
    ORIGIN,
    PULLS,
    SEEN,
    Group,
    nothing,
    pulled_traits_of,
    rows_of,
    run_stage,
    stage,
    view,
)
from rmab_fast.engine.probabilities import unrolled_stage
from rmab_fast.engine.pulling import add_outcome, gather, scatter
from rmab_fast.native.compiler import lanes
from rmab_fast.native.intrinsics import where
from rmab_fast.native.routine import Routine, inline
from rmab_fast.random.streams import NOISES, OUTCOME, pull_words

_pending = view("pending")


@inline
def add_arrived(group: Group) -> None:
    """A reward of NaN is an outcome that has not arrived."""
    for lane in lanes(group.racing):
        arrived = not np.isnan(group.reward[lane])
        add_outcome(group, lane, arrived, where(arrived, group.reward[lane], 0.0))


@inline
def _hold_back(group: Group, t: int) -> None:
    """Trade this round's outcome for the one from `delay` rounds ago."""
    held, picks = _pending(group)[t % group.delay], group.streams.arm
    for lane in range(np.uint64(group.racing)):
        slot = np.uint64(group.slot[lane])
        arm, reward, probability = held[slot, 0], held[slot, 1], held[slot, 2]
        held[slot, 0], held[slot, 1] = picks[lane], group.reward[lane]
        held[slot, 2], group.probability[lane] = group.probability[lane], probability
        picks[lane], group.reward[lane] = (
            (np.int64(arm), reward) if t > group.delay else (0, np.nan)
        )


@stage
def observe(group: Group, t: int) -> None:
    """Count the outcome for the analysis. Then turn to the one that the design sees now."""
    rows = rows_of(group)
    if group.measured:  # the analysis is of a second outcome, from the same row of the data
        run_stage(group.draw, group, group.measured)
    add_arrived(group)
    for lane in range(np.uint64(group.racing)):
        k = np.uint64(group.streams.arm[lane])
        scatter(group, rows, ARRIVED, k, lane)
        rows[PULLS, k, lane] += 1
    if group.measured:
        run_stage(group.draw, group, 0)
    if group.delay:
        _hold_back(group, t)
    gather(group, SEEN)
    if group.perturb_outcome:
        run_stage(group.perturb_outcome, group, t)
    add_arrived(group)


@cache
def outcome_perturber(randomizer: Binding) -> Routine:
    """Its noise belongs to an arm's n-th outcome, whichever round that arrives in."""
    open_frame, present, arms_at = randomizer.open, randomizer.present, randomizer.arms_at
    hook, noise = randomizer.hooks["perturb_outcome"], NOISES[randomizer.shape.noise]

    @stage
    def perturb_outcome(group: Group, t: int) -> None:
        frame, streams, count = open_frame(group), group.streams, group.racing
        present(frame, count)
        for lane in lanes(count):
            streams.pull[lane] = group.n[lane]
        pull_words(streams, count, OUTCOME)
        for lane in lanes(count):
            streams.variate[lane] = noise(streams.word[lane])
        for lane in range(np.uint64(count)):
            if not np.isnan(group.reward[lane]):
                origin, z = pulled_traits_of(group)[ORIGIN, lane], np.float64(streams.variate[lane])
                reward, arms = (
                    frame.sign * (origin + group.reward[lane]),
                    arms_at(group, frame, lane),
                )
                seen = hook(frame.settings, arms, streams.arm[lane], reward, z)
                group.reward[lane] = frame.sign * seen - origin

    return perturb_outcome


@cache
def updater(part: Binding, may_wait: bool) -> Any:
    """The stage that shows each outcome to a part's `update`, after it has been counted.

    Unless outcomes `may_wait`, every lane has one, and the loop has no branch to stop it from
    vectorising.
    """
    if "update" not in part.hooks:
        return nothing
    open_frame, present, arms_at, hook = part.open, part.present, part.arms_at, part.hooks["update"]
    taken = hook.__code__.co_argcount

    @unrolled_stage
    def update(group: Group, t: int) -> None:
        frame, origins = open_frame(group), pulled_traits_of(group)[ORIGIN]
        present(frame, group.racing)
        for lane in lanes(group.racing):
            reward = frame.sign * (origins[lane] + group.reward[lane])
            arms = arms_at(group, frame, lane)
            # The arm is already within these limits. Saying so removes the checks on indexing.
            arm = min(max(group.streams.arm[lane], 0), len(arms.pulls) - 1)
            if not (may_wait and np.isnan(reward)):
                hook(*(frame.settings, arms, arm, reward, group.probability[lane])[:taken])

    return update
