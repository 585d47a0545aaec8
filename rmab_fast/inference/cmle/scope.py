"""The designs and logs that the conditional likelihood describes."""

import numpy as np

from rmab_fast.errors import InputError
from rmab_fast.inference.method import Vector
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.model.policies import UCB, UCB1, LilUCB, NarrowThompson, Thompson
from rmab_fast.model.policies.greedy import MeanPolicy
from rmab_fast.model.randomizers import GumbelNoise

_MOST_ARMS = 100
_MOST_ENTRIES = 2 * 10**7  # rounds × arms; a fit holds three tables of that size
_LEAST_SCALE = 1e-3  # in sds
_LINEAR = (MeanPolicy, UCB1, UCB, LilUCB, Thompson, NarrowThompson)


def check_design(design: Design, sd: Vector, rounds: int) -> None:
    """Raise `InputError` unless the method covers `rounds` rounds of this resolved design."""
    policy, randomizer = design.policy, design.randomizer
    if not isinstance(randomizer, GumbelNoise):
        has = repr(randomizer) if randomizer else "no randomizer"
        raise InputError(f"cmle needs a design with GumbelNoise, and this has {has}")
    unusual = isinstance(policy, Thompson) and not policy.is_standard
    if unusual or not (isinstance(policy, _LINEAR) and policy.built_in):
        raise InputError(
            f"cmle does not cover {policy!r}. Valid choices: Greedy, EpsilonGreedy, "
            "DecayingEpsilonGreedy, UCB1, UCB, LilUCB, Thompson, NarrowThompson"
        )
    for setting in ("batches", "allocation", "delay"):
        if value := getattr(design, setting):
            raise InputError(f"cmle does not cover a design with {setting} = {value!r}")
    if design.opening not in ("turns", "shuffled"):
        raise InputError(f"cmle does not cover opening = {design.opening!r}: use shuffled or turns")
    if design.stop and design.stop.reads_outcomes:
        raise InputError(
            f"cmle does not cover {design.stop!r}, which reads the outcomes: use LilStop, or no "
            "stopping rule"
        )
    if randomizer.scale < _LEAST_SCALE * sd.max():
        raise InputError(
            f"GumbelNoise.scale = {randomizer.scale}: cmle needs at least {_LEAST_SCALE} sds, "
            f"which is {_LEAST_SCALE * sd.max():.3g}"
        )
    if len(sd) > _MOST_ARMS or len(sd) * rounds > _MOST_ENTRIES:
        raise InputError(
            f"cmle takes up to {_MOST_ARMS} arms and {_MOST_ENTRIES:,} rounds × arms, and this "
            f"has {len(sd):,} arms and {rounds:,} rounds"
        )


def check_log(log: Log, design: Design) -> None:
    """Raise `InputError` unless the log holds all that a fit under this design needs."""
    count, policy = log.arms, design.policy
    if len(log) > design.horizon:
        raise InputError(f"the log has {len(log):,} rounds, past the horizon, {design.horizon:,}")
    if len(np.unique(log.arm[:count])) < count:
        raise InputError(f"cmle needs a log whose first {count} rounds pull each arm once")
    if (pending := np.isnan(log.reward)).any():
        raise InputError(f"cmle needs every outcome, and round {pending.argmax() + 1:,} has none")
    if policy.explore_rate.scale and log.explored is None:
        raise InputError(
            f"cmle under {policy!r} needs to know which rounds explored, and this log does not "
            "say: give Log(..., explored=...), as simulated logs do"
        )
    if not policy.explore_rate.scale and log.explored is not None and log.explored.any():
        raise InputError(f"the log has rounds that explored, but {policy!r} never explores")
    scores = np.empty(0) if log.scores is None else log.scores
    if policy.draws and not (scores.shape[1:] == (count,) and np.isfinite(scores[count:]).all()):
        raise InputError(
            f"cmle under {policy!r} needs every arm's posterior draw in each round after the first "
            f"{count}, and this log lacks them: give Log(..., scores=...), as simulated logs do"
        )
