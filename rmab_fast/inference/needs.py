"""Needs that several methods share, and why a log fails to meet them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rmab_fast.engine.follow import follow
from rmab_fast.engine.replications import Replications
from rmab_fast.errors import InputError
from rmab_fast.inference.comparison import Spread
from rmab_fast.inference.logged import Logged
from rmab_fast.inference.method import Evidence, Vector
from rmab_fast.inference.periods import Periods, design_ends, simulated_periods
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.model.policies import PermutedBlocks, RandomAllocation, RoundRobin
from rmab_fast.model.spec import per_arm


def traces(data: Evidence) -> Iterable[Evidence]:
    """The rows with their traces, simulated again only if they were not kept."""
    return [data] if "arm_trace" in data.arrays else data.traced()


def ends_of(data: Evidence) -> tuple[int, ...]:
    """The last round of each period, up to where the experiment ends unless it stops sooner."""
    end, past = int(data.checkpoints[-1]), []
    if isinstance(data, Logged):
        sizes = np.bincount(data.period, data.whole.count)
        past = sizes[sizes > 0].cumsum().astype(int).tolist()
        if past[-1] == end:
            return tuple(past)
    assert data.design
    planned = design_ends(data.design, len(data.arms), end)
    return (*past[:-1], *(last for last in planned if not past or last >= past[-1]))


def periods_of(data: Evidence) -> Iterable[Periods]:
    """The rows' statistics in each period, some rows at a time."""
    if isinstance(data, Logged):
        return [data.periods]
    assert isinstance(data, Replications)
    return simulated_periods(data, ends_of(data))


def support_of(data: Evidence) -> tuple[float, float]:
    """The range of the rewards' family."""
    family = data.arms.family
    return -np.inf if family == "gaussian" else 0.0, 1.0 if family == "bernoulli" else np.inf


def bounds_of(data: Evidence) -> tuple[float, float]:
    """Their family's range, or from 0 up if no reward is negative."""
    if data.arms.family != "gaussian":
        return support_of(data)
    lowest = data.lowest if isinstance(data, Logged) else data.arms.support[0]
    return 0.0 if lowest >= 0 else -np.inf, np.inf


def spread_of(data: Evidence, sd: Any) -> Spread:
    """What is known of the rewards, given a method's `sd` setting."""
    if sd is None or sd == "equal":
        return Spread(bounds_of(data), equal=sd == "equal")
    return Spread(bounds_of(data), np.square(per_arm("sd", sd, len(data.arms))))


def is_fixed(design: Design) -> bool:
    """Whether it gives the arms the same shares throughout, and never stops early."""
    ignores_outcomes = isinstance(design.policy, RoundRobin | RandomAllocation | PermutedBlocks)
    opens = design.opening in ("turns", "random")
    disturbed = getattr(design.policy, "ratio", None) and (design.randomizer or opens)
    ours = all(part.built_in for part in design.parts.values())
    return ignores_outcomes and ours and not (design.stop or design.allocation or disturbed)


def in_any_order(design: Design) -> Design:
    """The design with equal chances in its opening, whose turns a log may hold in any order."""
    return design.replace(opening="random") if design.opening == "shuffled" else design


def hides_noise(design: Design) -> bool:
    """Whether its allocation probabilities depend on noise that a log does not hold."""
    randomizer = design.randomizer
    return bool(randomizer and randomizer.adds_noise and not randomizer.softmax)


def propensities_of(data: Evidence, r: int, method: str) -> Vector:
    """Rows × K, or only the pulled arm's if a log tells no more."""
    if "propensities" in data.arrays:
        return np.ascontiguousarray(data.arrays["propensities"][r])
    if data.design is None:
        if (pulled := data.log(r).propensities) is None:
            raise InputError(f"{method} needs propensities: give a column of them, or the design")
        return pulled
    reason = data.design.why_no_probabilities()
    if reason or hides_noise(data.design):
        reason = reason or "they depend on noise that was not recorded"
        raise InputError(f"{method} needs the allocation probabilities, but {reason}")
    played = data.arrays["arm_trace"][r] >= 0
    log = Log(data.arrays["arm_trace"][r, played], data.arrays["reward_trace"][r, played])
    log = data.whole if isinstance(data, Logged) else log
    chances = follow(data.design, log, len(data.arms)).propensities
    assert chances is not None
    if log.count is not None or not chances[np.arange(len(log)), log.arm].all():
        chances = follow(in_any_order(data.design), log, len(data.arms)).propensities
        assert chances is not None
    return chances


def why_not_fixed(data: Evidence) -> str | None:
    """The objection to a log whose length its outcomes decided."""
    if data.design and data.design.stop:
        return "it needs a length fixed in advance, and the design has a stopping rule"
    return None
