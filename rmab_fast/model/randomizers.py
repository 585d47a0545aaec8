"""Randomizers: ways to loosen the tie between past outcomes and the next arm."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Known
from rmab_fast.model.coin import NO_COIN, Rate, pick_any_arm, randomizes_any
from rmab_fast.model.policies.base import Offsets, Policy, Rule, Terms, policy_view
from rmab_fast.model.spec import NonNegative, Positive, Real, Spec
from rmab_fast.native.intrinsics import count_bits
from rmab_fast.native.routine import Routine, inline, routine
from rmab_fast.native.state import (
    STAGE,
    Block,
    Parameters,
    arms_of,
    nothing,
    parameters,
    seen_by,
    stage,
    view,
)
from rmab_fast.random.streams import COUNTER, RANDOMIZER, lane_gumbels, lane_laplaces, pull_words
from rmab_fast.random.variates import laplace

_counter = view("counter")


class Hooks(NamedTuple):
    """Where a randomizer enters a round. Each is a stage."""

    blur: Routine = nothing  # changes the policy's terms
    perturb: Routine = nothing  # changes the scores
    redirect: Routine = nothing  # changes the arm picked
    conceal: Routine = nothing  # changes an outcome before the policy sees it


class Randomizer(Spec, abstract=True):
    """The base class, which changes nothing."""

    adds_noise: ClassVar[bool] = False
    """Whether it acts on every round's scores, which rules out skipping."""

    def hooks(self, rule: Rule) -> Hooks:
        return Hooks()

    def parameters(self, policy: Policy, arms: int, horizon: int) -> tuple[float, ...]:
        """Up to four numbers for the hooks."""
        return ()

    @property
    def rate(self) -> Rate:
        """The chance that it takes a round from the policy."""
        return NO_COIN

    def resolve(self, known: Known) -> Self:
        return self


class _Coin(Randomizer, abstract=True):
    scale: NonNegative | None = None
    decay: NonNegative = 1.0

    @property
    def rate(self) -> Rate:
        return Rate(self.scale or 0.0, self.decay)

    def resolve(self, known: Known) -> Self:
        return self.replace(scale=known.arms) if self.scale is None else self


@stage
def _sample_uniformly(block: Block, lo: int, hi: int, t: int) -> None:
    pick_any_arm(block, lo, hi, 0.0, block.randomize)


class UniformSampling(_Coin):
    """With probability min(1, `scale` / t^`decay`), any of the K arms. `scale` defaults to K."""

    def hooks(self, rule: Rule) -> Hooks:
        return Hooks(redirect=_sample_uniformly)


@stage
def _fill_water(block: Block, lo: int, hi: int, t: int) -> None:
    chance = block.randomize
    if randomizes_any(block, lo, hi):
        for arm in arms_of(block):
            for lane in range(lo, hi):
                fewest, score = -arm.pulls[lane], arm.score[lane]
                arm.score[lane] = fewest if block.coin[lane] < chance else score


class WaterFilling(_Coin):
    """With probability min(1, `scale` / t^`decay`), the least pulled arm. `scale` defaults to K."""

    def hooks(self, rule: Rule) -> Hooks:
        return Hooks(perturb=_fill_water)


@stage
def _add_gumbel(block: Block, lo: int, hi: int, t: int) -> None:
    arms, scale = arms_of(block), block.randomizer[0]
    for k in range(len(arms)):
        lane_gumbels(block, lo, hi, RANDOMIZER, t * len(arms) + k)
        arm = arms[k]
        for lane in range(lo, hi):
            arm.score[lane] += scale * block.variate[lane]


class GumbelNoise(Randomizer):
    """Independent Gumbel noise on every score: a softmax of score/`scale` (Nie et al. 2018)."""

    scale: Positive = 1.0

    adds_noise = True

    def hooks(self, rule: Rule) -> Hooks:
        return Hooks(perturb=_add_gumbel)

    def parameters(self, policy: Policy, arms: int, horizon: int) -> tuple[float, ...]:
        return (self.scale,)


def _shifted(terms: Callable[..., Terms]) -> Callable[..., Terms]:
    @inline
    def shifted(sd: float, mean: float, n: float, p: Parameters, shift: float) -> Terms:
        return terms(sd, mean + p[-1] * shift, n, p)

    return shifted


@cache
def _add_laplace(rule: Rule) -> Routine:
    noisy_terms = rule.noisy_terms or _shifted(rule.terms)

    @routine(STAGE, rule.fingerprint)
    def add_laplace(block: Block, lo: int, hi: int, t: int) -> None:
        arms, p = arms_of(block), parameters(block)
        scale, shared = count_bits(t - 1) * block.randomizer[0], block.randomizer[1]
        for k in range(len(arms)):
            if k == 0 or not shared:
                lane_laplaces(block, lo, hi, RANDOMIZER, t if shared else t * len(arms) + k)
            arm = arms[k]
            sd, trait, (seen, seen_total) = arm.trait.sd, arm.trait, seen_by(block, arm)
            offsets = Offsets(trait.origin, trait.prior_n, trait.prior_total)
            for lane in range(lo, hi):
                block.n[lane], block.total[lane] = policy_view(
                    p[-1], offsets, seen[lane], seen_total[lane]
                )
            for lane in range(lo, hi):
                n, total = block.n[lane], block.total[lane]
                shift = scale * block.variate[lane] / n
                arm.a[lane], arm.b[lane] = noisy_terms(sd, total / n, n, p, shift)

    return add_laplace


class LaplaceNoise(Randomizer):
    """The rMAB paper's "DP": fresh Laplace noise of scale popcount(t-1)·K/ε on each sum.

    The greedy policies share one draw among the arms. It gives no privacy guarantee;
    `PrivateCounter` does.
    """

    epsilon: Positive

    adds_noise = True

    def hooks(self, rule: Rule) -> Hooks:
        return Hooks(blur=_add_laplace(rule))

    def parameters(self, policy: Policy, arms: int, horizon: int) -> tuple[float, ...]:
        return arms / self.epsilon, policy.shares_laplace_noise


@stage
def _count_privately(block: Block, lo: int, hi: int, t: int) -> None:
    """Node n of an arm's tree ends at its n-th pull, and a sum uses one node for each bit of n.

    `path[i]` holds the noise of the first i nodes in use, so each node's noise is drawn once.
    """
    arms, paths = arms_of(block), _counter(block)
    scale, low, high = block.randomizer[0], block.randomizer[1], block.randomizer[2]
    for lane in range(lo, hi):
        block.index[lane] = np.int64(arms[np.uint64(block.pick[lane])].seen[lane])
    pull_words(block, lo, hi, COUNTER)
    for lane in range(lo, hi):
        block.variate[lane] = laplace(block.word[lane])
    for lane in range(lo, hi):
        k, before, reward = np.uint64(block.pick[lane]), block.index[lane], block.reward[lane]
        if not np.isnan(reward):
            path, origin = paths[k, np.uint64(block.slot[lane])], arms[k].trait.origin
            old, depth = path[count_bits(before)], count_bits(before + 1)
            path[depth] = path[depth - 1] + scale * block.variate[lane]
            block.reward[lane] = min(max(reward, low - origin), high - origin) + path[depth] - old


class PrivateCounter(Randomizer):
    """ε-differentially private arm choices, after Neel and Roth (2018).

    The policy sees each arm's sum through a binary-tree counter with budget ε/K. Rewards are
    clipped to `bounds` for the counter; unbounded arms need them given.
    """

    epsilon: Positive
    bounds: tuple[Real, Real] | None = None

    adds_noise = True

    def _check(self) -> None:
        if self.bounds and self.bounds[0] >= self.bounds[1]:
            raise InputError(f"PrivateCounter.bounds = {self.bounds}: should be (low, high)")

    def resolve(self, known: Known) -> Self:
        if self.bounds is None and not all(map(math.isfinite, known.support)):
            raise InputError("PrivateCounter needs bounds=(low, high), since rewards are unbounded")
        return self.replace(bounds=self.bounds or known.support)

    def hooks(self, rule: Rule) -> Hooks:
        return Hooks(conceal=_count_privately)

    def parameters(self, policy: Policy, arms: int, horizon: int) -> tuple[float, ...]:
        bounds: Any = self.bounds
        return (bounds[1] - bounds[0]) * horizon.bit_length() * arms / self.epsilon, *bounds
