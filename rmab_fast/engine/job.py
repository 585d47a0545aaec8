"""Turn arms and a resolved design into the settings and arrays that a block holds."""

from typing import Any, NamedTuple

import numpy as np

from rmab_fast.engine.allot import allot
from rmab_fast.engine.feedback import hold_back, observe
from rmab_fast.engine.lanes import FIRST_REVIEW, consider_stopping, sort_out
from rmab_fast.engine.rewards import readers
from rmab_fast.engine.scoring import inspect_scores, learner, scorer, selector
from rmab_fast.engine.skip_by_bounds import bounds_hook
from rmab_fast.engine.skip_by_clocks import LEADER_SDS, clocks_hook
from rmab_fast.model.allocation import Allocation
from rmab_fast.model.arms import Arms, RewardTable
from rmab_fast.model.choosing import LargestMean
from rmab_fast.model.design import Design
from rmab_fast.model.drift import move_means
from rmab_fast.model.posterior import chance_of_best
from rmab_fast.model.randomizers import GumbelNoise, Hooks, PrivateCounter, Randomizer, WaterFilling
from rmab_fast.model.stopping import PosteriorStop
from rmab_fast.native.routine import Routine
from rmab_fast.native.state import nothing, rows_until


class Job(NamedTuple):
    """What all the blocks of a run share."""

    select: Routine
    routines: dict[str, Routine]
    settings: dict[str, Any]
    traits: np.ndarray
    inputs: dict[str, np.ndarray]
    counts_privately: bool
    drops_arms: bool
    cheap_rounds: bool  # none integrates, or runs a user's code


def _four(values: tuple[float, ...]) -> tuple[float, ...]:
    return (*values, 0, 0, 0, 0)[:4]


def _traits(arms: Arms, design: Design) -> tuple[np.ndarray, np.ndarray]:
    traits, table = arms.layout()
    for prefix, owner in (("", design.policy), ("stop_", design.stop)):
        if owner:
            traits[f"{prefix}sd"], traits[f"{prefix}prior_n"], total = owner.beliefs()
            traits[f"{prefix}prior_total"] = design.sign * total
    return traits, table


def _routines(arms: Arms, design: Design, hooks: Hooks, on_log: bool) -> dict[str, Routine]:
    """The stages of a round, by their fields in the block."""
    rule = design.policy.rule
    keeps_terms = not rule.blind and hooks.blur is nothing  # a blur redoes them all each round
    routines = {
        "pull": readers(arms.sampler).pull,
        "learn": learner(rule.terms, rule.fingerprint) if keeps_terms else nothing,
        "inspect": inspect_scores if rule.fingerprint and not on_log else nothing,
        "rank": (design.choose or LargestMean).rank,
    }
    if arms.drift:
        routines["move_means"] = move_means
    if design.delay:
        routines["hold_back"] = hold_back
    if design.delay or hooks.conceal is not nothing or on_log:
        routines |= {"observe": observe, "conceal": hooks.conceal}
    if design.stop:
        routines |= {"consider": consider_stopping, "check": design.stop.check}
    return routines


def _skipping(arms: Arms, design: Design) -> dict[str, Routine]:
    """The routines for streaks, or none if the job cannot have them."""
    rule, noisy = design.policy.rule, design.randomizer and design.randomizer.adds_noise
    varied = design.delay or design.allots or design.stop or noisy or arms.drift
    # A RewardTable that runs out gives NaN, which the skip hooks cannot rank.
    if varied or isinstance(arms, RewardTable) or design.horizon <= FIRST_REVIEW:
        return {}
    if not (rule.bonus or rule.tails):
        return {}
    hook = bounds_hook(rule) if rule.bonus else clocks_hook(rule)
    return {"skip": hook, "sort_out": sort_out, "read_page": readers(arms.sampler).read_page}


def _settings(arms: Arms, design: Design, randomizer: Randomizer) -> dict[str, Any]:
    count, horizon, policy, stop = len(arms), design.horizon, design.policy, design.stop
    allocation, looks = design.allocation or Allocation(), design.looks(count)
    warmup, share = looks[0] if looks else horizon, allocation.control_share or 0.0
    disturbed = design.randomizer or design.allocation or (stop and stop.drops_arms)
    return {
        "horizon": horizon,
        "last_round": horizon,
        "warmup": warmup,
        "turns": horizon if policy.rule.blind and not disturbed else warmup,  # arms take turns
        "batch_size": looks.step if isinstance(looks, range) else 0,
        "delay": min(design.delay, horizon),
        "first_ties": design.ties == "first",
        "blind": policy.rule.blind is not None,
        "fills": isinstance(randomizer, WaterFilling),
        "protects_control": bool(share or (isinstance(stop, PosteriorStop) and stop.futility)),
        "chooses_winner": design.choose is None,
        "sign": design.sign,
        # With more arms, lock-step slows down more than streaks do.
        "skip_cost": policy.skip_cost * (15 + count / 8) / (10 + count),
        "leader_sds": LEADER_SDS,
        "softmax": randomizer.scale if isinstance(randomizer, GumbelNoise) else 0.0,
        "shape": arms.shape,
        "policy": _four(policy.parameters(count, horizon)),
        "randomizer": _four(randomizer.parameters(policy, count, horizon)),
        "stop": _four(stop.parameters(horizon) if stop else ()),
        "choose": _four(design.choose.parameters() if design.choose else ()),
        "allocation": (allocation.floor, allocation.floor_decay, allocation.temper, share),
        "coin_rate": randomizer.rate,
        "explore_rate": policy.explore_rate,
        "support": policy.support,
    }


def plan(arms: Arms, design: Design, skip: bool = True, on_log: bool = False) -> Job:
    """`skip` allows streaks. `on_log` allows pending outcomes, and asks for probabilities."""
    rule, randomizer = design.policy.rule, design.randomizer or Randomizer()
    hooks, (traits, table) = randomizer.hooks(rule), _traits(arms, design)
    routines = _routines(arms, design, hooks, on_log)
    allots = design.allots or (on_log and design.why_no_probabilities() is None)
    if allots and rule.density:
        routines |= {"blur": hooks.blur, "posterior": chance_of_best(rule.density)}
    elif allots:
        routines |= {"blur": hooks.blur, "score_arms": scorer(rule)}
    elif skip and not on_log:
        routines |= _skipping(arms, design)

    inputs = {"table": table}
    if arms.drift:
        inputs["drift"] = arms.drift.pieces(arms.means, design.horizon)
    if design.batches and design.batches.looks:
        inputs["looks"] = np.array([*design.looks(len(arms)), design.horizon])

    integrates = allots or isinstance(design.stop, PosteriorStop)
    last_row = "dropped" if integrates else "seen_total" if "observe" in routines else "reviewed"
    return Job(
        select=allot if allots else selector(rule, hooks),
        routines=routines,
        settings=_settings(arms, design, randomizer)
        | {"allots": allots, "rows": rows_until(last_row)},
        traits=traits,
        inputs=inputs,
        counts_privately=isinstance(randomizer, PrivateCounter),
        drops_arms=bool(design.stop and design.stop.drops_arms),
        cheap_rounds=not (integrates or rule.fingerprint),
    )
