"""From a policy's rule to the arm that each lane picks."""

from functools import cache
from typing import Any

import numpy as np

from rmab_fast.model.coin import pick_any_arm, randomizes_any
from rmab_fast.model.policies import Rule
from rmab_fast.model.randomizers import Hooks
from rmab_fast.native.routine import Routine, inline, routine
from rmab_fast.native.state import STAGE, Block, arms_of, parameters, run_stage, stage, view
from rmab_fast.random.streams import TIE, lane_words
from rmab_fast.random.variates import uniform

_scores = view("scores")


@inline
def _no_noise(block: Block, lo: int, hi: int, k: int, position: int) -> None:
    """For a deterministic score."""


@cache
def learner(terms: Any, fingerprint: str) -> Routine:
    """The stage that renews the terms of each lane's `pick`, from its `n`, `total` and `sd`."""

    @routine(STAGE, fingerprint)
    def learn(block: Block, lo: int, hi: int, t: int) -> None:
        arms, p = arms_of(block), parameters(block)
        for lane in range(lo, hi):
            n = block.n[lane]
            block.a[lane], block.b[lane] = terms(block.sd[lane], block.total[lane] / n, n, p)
        for lane in range(lo, hi):
            arm = arms[np.uint64(block.pick[lane])]
            arm.a[lane], arm.b[lane] = block.a[lane], block.b[lane]

    return learn


@cache
def scorer(rule: Rule) -> Routine:
    """The stage that fills every arm's `score`."""
    score, pace, noise = rule.score, rule.pace, rule.noise or _no_noise

    @routine(STAGE, rule.fingerprint)
    def score_arms(block: Block, lo: int, hi: int, t: int) -> None:
        arms, p = arms_of(block), parameters(block)
        for k in range(len(arms)):
            noise(block, lo, hi, k, t * len(arms) + k)
            arm = arms[k]
            now = pace(np.float64(t), arm.trait.sd, p)
            for lane in range(lo, hi):
                arm.score[lane] = score(arm.a[lane], arm.b[lane], now, block.noise[lane])

    return rule.blind or score_arms


@stage
def pick_highest(block: Block, lo: int, hi: int, t: int) -> None:
    arms = arms_of(block)
    for lane in range(lo, hi):
        block.best[lane], block.pick[lane], block.ties[lane] = -np.inf, 0, 0
    for k in range(len(arms)):
        arm = arms[k]
        for lane in range(lo, hi):
            score, best = arm.score[lane], block.best[lane]
            block.ties[lane] = 1 if score > best else block.ties[lane] + (score == best)
            block.pick[lane] = k if score > best else block.pick[lane]
            block.best[lane] = score if score > best else best
    tied = 0
    for lane in range(lo, hi):
        tied |= block.ties[lane] >> 1
    if block.first_ties or not tied:
        return
    words = lane_words(block, lo, hi, TIE, t)
    for lane in range(lo, hi):
        block.ties[lane] = np.int64(uniform(words[lane]) * block.ties[lane])  # how many to pass
    for k in range(len(arms)):
        arm = arms[k]
        for lane in range(lo, hi):
            level = arm.score[lane] == block.best[lane]
            block.pick[lane] = k if level & (block.ties[lane] == 0) else block.pick[lane]
            block.ties[lane] -= level


@stage
def inspect_scores(block: Block, lo: int, hi: int, t: int) -> None:
    """Record the policy's scores if they are wanted, and catch a NaN from a user's function."""
    arms, scores = arms_of(block), _scores(block)
    if len(scores):
        for lane in range(lo, hi):
            for k in range(len(arms)):
                scores[block.replication[lane] - block.start, t - 1, k] = arms[k].score[lane]
    undefined = 0
    for arm in arms:
        for lane in range(lo, hi):
            undefined += np.isnan(arm.score[lane])
    if undefined and not block.fault:
        block.fault = t


@cache
def selector(rule: Rule, hooks: Hooks) -> Routine:
    """One policy × randomizer's way from the state to each lane's `pick`."""
    score_arms, blur, perturb, redirect = scorer(rule), hooks.blur, hooks.perturb, hooks.redirect

    @stage
    def select(block: Block, lo: int, hi: int, t: int) -> None:
        # The coins may leave no lane to the policy; a coin is never within 1e-12 of 1.
        scored = block.randomize + block.explore < 1 - 1e-12
        if scored or len(_scores(block)):
            blur(block, lo, hi, t)
            score_arms(block, lo, hi, t)
            run_stage(block.inspect, block, lo, hi, t)
        if scored or (block.fills and randomizes_any(block, lo, hi)):
            perturb(block, lo, hi, t)
            pick_highest(block, lo, hi, t)
        pick_any_arm(block, lo, hi, block.randomize, block.explore)
        redirect(block, lo, hi, t)

    return select
