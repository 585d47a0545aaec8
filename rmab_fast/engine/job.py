"""Turn arms and a resolved design into the settings and arrays that a block holds."""

from typing import Any, NamedTuple

import numpy as np

from rmab_fast.engine.allot import allot
from rmab_fast.engine.loop import FIRST_REVIEW
from rmab_fast.engine.rewards import readers
from rmab_fast.engine.scoring import learner, scorer, selector
from rmab_fast.engine.skip_by_bounds import bounds_hook
from rmab_fast.engine.skip_by_clocks import LEADER_SDS, clocks_hook
from rmab_fast.model.allocation import Allocation
from rmab_fast.model.arms import Arms, RewardTable
from rmab_fast.model.choosing import LargestMean
from rmab_fast.model.design import Design
from rmab_fast.model.posterior import chance_of_best
from rmab_fast.model.randomizers import GumbelNoise, PrivateCounter, Randomizer, WaterFilling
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


def plan(arms: Arms, design: Design, skip: bool = True, on_log: bool = False) -> Job:
    """`skip` allows streaks. `on_log` allows pending outcomes, and asks for probabilities."""
    count, horizon, sign = len(arms), design.horizon, design.sign
    policy, stop, rule = design.policy, design.stop, design.policy.rule
    randomizer, choose = design.randomizer or Randomizer(), design.choose or LargestMean()
    allocation = design.allocation or Allocation()
    allots = design.allots or (on_log and design.why_no_probabilities() is None)
    hooks, looks, reader = randomizer.hooks(rule), design.looks(count), readers(arms.sampler)

    traits, table = arms.layout()
    traits["sd"], traits["prior_n"], total = policy.beliefs()
    traits["prior_total"] = sign * total
    if stop:
        traits["stop_sd"], traits["stop_prior_n"], total = stop.beliefs()
        traits["stop_prior_total"] = sign * total
    inputs = {"table": table}
    if arms.drift:
        inputs["drift"] = arms.drift.pieces(arms.means, horizon)
    if isinstance(looks, tuple):
        inputs["looks"] = np.array([*looks, horizon])

    routines = {
        "pull": reader.pull,
        "learn": learner(rule.terms, rule.fingerprint),
        "rank": choose.rank,
    }
    if rule.blind or hooks.blur is not nothing:  # no term is used, or all are redone each round
        routines["learn"] = nothing
    private = isinstance(randomizer, PrivateCounter)
    observes = bool(design.delay or private or on_log)
    routines["conceal"] = hooks.conceal
    if stop:
        routines["check"] = stop.check
    if allots:
        routines["blur"] = hooks.blur
        if rule.density:
            routines["posterior"] = chance_of_best(rule.density)
        else:
            routines["score_arms"] = scorer(rule)
    # A RewardTable that runs out gives NaN, which the skip hooks cannot rank.
    varied = observes or allots or stop or randomizer.adds_noise or arms.drift
    steady = not (varied or isinstance(arms, RewardTable))
    skips = skip and steady and (rule.bonus or rule.tails)
    if skips and horizon > FIRST_REVIEW:
        routines["skip"] = bounds_hook(rule) if rule.bonus else clocks_hook(rule)
        routines["read_page"] = reader.read_page

    drops = bool(stop and stop.drops_arms)
    integrates = allots or isinstance(stop, PosteriorStop)
    last_row = "dropped" if integrates else "seen_total" if observes else "reviewed"
    warmup = looks[0] if looks else horizon
    share = allocation.control_share or 0.0
    settings = {
        "horizon": horizon,
        "last_round": horizon,
        "warmup": warmup,
        # The arms take turns up to this round.
        "turns": horizon
        if rule.blind and not (design.randomizer or design.allocation or drops)
        else warmup,
        "batch_size": looks.step if isinstance(looks, range) else 0,
        "delay": min(design.delay, horizon),
        "rows": rows_until(last_row),
        "first_ties": design.ties == "first",
        "observes": observes,
        "allots": allots,
        "blind": rule.blind is not None,
        "fills": isinstance(randomizer, WaterFilling),
        "protects_control": bool(share or (isinstance(stop, PosteriorStop) and stop.futility)),
        "chooses_winner": design.choose is None,
        "checks_scores": bool(rule.fingerprint) and not on_log,
        "sign": sign,
        # With more arms, lock-step slows down more than streaks do.
        "skip_cost": policy.skip_cost * (15 + count / 8) / (10 + count),
        "leader_sds": LEADER_SDS,
        "softmax": randomizer.scale if isinstance(randomizer, GumbelNoise) else 0.0,
        "shape": arms.shape,
        "policy": _four(policy.parameters(count, horizon)),
        "randomizer": _four(randomizer.parameters(policy, count, horizon)),
        "stop": _four(stop.parameters(horizon) if stop else ()),
        "choose": _four(choose.parameters()),
        "allocation": (allocation.floor, allocation.floor_decay, allocation.temper, share),
        "coin_rate": randomizer.rate,
        "explore_rate": policy.explore_rate,
        "support": policy.support,
    }
    select = allot if allots else selector(rule, hooks)
    cheap = not (integrates or rule.fingerprint)
    return Job(select, routines, settings, traits, inputs, private, drops, cheap)
