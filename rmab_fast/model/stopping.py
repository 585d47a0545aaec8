"""Stopping rules. Each sets a lane's `decision`, from the outcomes that have arrived."""

from enum import IntEnum
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Known
from rmab_fast.model.boundary import mixture_precision, normal_mixture
from rmab_fast.model.policies import Policy, Rule, Thompson
from rmab_fast.model.policies.base import Offsets, policy_view, resolve_sd
from rmab_fast.model.posterior import chance_of_best
from rmab_fast.model.spec import Index, NonNegative, OpenProbability, PerArm, Positive, Real, Spec
from rmab_fast.native.routine import Routine
from rmab_fast.native.state import Block, arms_of, seen_by, stage
from rmab_fast.random.elementary import log64


class Decision(IntEnum):
    """Why a replication ended."""

    CAP = 0  # it reached the horizon and the rule never fired
    SUCCESS = 1  # the rule fired; for `PosteriorStop`, superiority
    FUTILITY = 2


_SUCCESS, _FUTILITY = int(Decision.SUCCESS), int(Decision.FUTILITY)


class Stop(Spec, abstract=True):
    """When an experiment ends before its horizon."""

    reads_outcomes: ClassVar[bool] = True
    least_arms: ClassVar[int] = 2

    @property
    def check(self) -> Routine:
        raise NotImplementedError

    def parameters(self, horizon: int) -> tuple[float, ...]:
        """Up to four numbers for `check`."""
        raise NotImplementedError

    def beliefs(self) -> tuple[Any, Any, Any]:
        """As `Policy.beliefs`."""
        return 1.0, 0.0, 0.0

    @property
    def drops_arms(self) -> bool:
        return False

    def resolve(self, known: Known, policy: Policy) -> Self:
        return self


def check_arm(name: str, arm: int, known: Known) -> None:
    if arm >= known.arms:
        raise InputError(f"{name} = {arm}: should be an arm from 0 to {known.arms - 1}")


@stage
def _check_gap(block: Block, lo: int, hi: int, t: int) -> None:
    arms, gap, sign = arms_of(block), block.stop[0], block.sign
    if block.batch_size == 1 and t % len(arms):
        return
    first, second = block.best, block.spare
    for lane in range(lo, hi):
        first[lane] = second[lane] = -np.inf
    for arm in arms:
        origin, (n, total) = arm.trait.origin, seen_by(block, arm)
        for lane in range(lo, hi):
            mean = sign * (origin + total[lane] / n[lane])
            first[lane], second[lane] = (
                max(first[lane], mean),
                max(second[lane], min(first[lane], mean)),
            )
    for lane in range(lo, hi):
        block.decision[lane] = first[lane] > second[lane] + gap


class GapStop(Stop):
    """Stop when the best sample mean leads the next by more than `gap`.

    It is checked every K rounds, or at the looks (Shin, Ramdas and Rinaldo 2019, equation 25).
    """

    gap: NonNegative

    check = _check_gap

    def parameters(self, horizon: int) -> tuple[float, ...]:
        return (self.gap,)


@stage
def _check_pulls(block: Block, lo: int, hi: int, t: int) -> None:
    arms, ratio = arms_of(block), block.stop[0]
    for k in range(len(arms)):
        arm = arms[k]
        for lane in range(lo, hi):
            crossed = arm.pulls[lane] >= 1 + ratio * (t - arm.pulls[lane])
            block.decision[lane] |= crossed
            block.winner[lane] = k if crossed else block.winner[lane]


class LilStop(Stop):
    """Stop, and choose the arm, when it has 1 + `ratio` times the pulls of all the others."""

    ratio: Annotated[Real, Field(ge=1)] = 9.0

    check = _check_pulls
    reads_outcomes = False

    def parameters(self, horizon: int) -> tuple[float, ...]:
        return (self.ratio,)


@stage
def _check_mean(block: Block, lo: int, hi: int, t: int) -> None:
    arm, boundary, width = arms_of(block)[np.int64(block.stop[0])], block.stop[1], block.stop[2]
    side, origin, (n, total) = block.stop[3], arm.trait.origin, seen_by(block, arm)
    for lane in range(lo, hi):
        beyond = side * (origin + total[lane] / n[lane] - boundary)
        block.decision[lane] = beyond >= width / np.sqrt(n[lane])


class MeanStop(Stop):
    """Stop when one arm's sample mean is at least `width`/√n beyond `boundary`, on one `side`.

    This rule allows an experiment with one arm.
    """

    boundary: Real
    width: NonNegative = 0.0
    arm: Index = 0
    side: Literal["above", "below"] = "above"

    check = _check_mean
    least_arms = 1

    def parameters(self, horizon: int) -> tuple[float, ...]:
        return self.arm, self.boundary, self.width, 1 if self.side == "above" else -1

    def resolve(self, known: Known, policy: Policy) -> Self:
        check_arm("MeanStop.arm", self.arm, known)
        return self


@stage
def _check_sequences(block: Block, lo: int, hi: int, t: int) -> None:
    j, k, rho, alpha = int(block.stop[0]), int(block.stop[1]), block.stop[2], block.stop[3]
    lead, reach = block.best, block.spare
    for lane in range(lo, hi):
        lead[lane] = reach[lane] = 0.0
    for index, side in ((j, block.sign), (k, -block.sign)):
        arm = arms_of(block)[index]
        origin, sd, (n, total) = arm.trait.origin, arm.trait.stop_sd, seen_by(block, arm)
        for lane in range(lo, hi):
            lead[lane] += side * (origin + total[lane] / n[lane])
            reach[lane] += sd * normal_mixture(n[lane], rho, alpha, log64) / n[lane]
    for lane in range(lo, hi):
        apart = abs(lead[lane]) > reach[lane]
        block.decision[lane] = apart
        block.winner[lane] = (j if lead[lane] > 0 else k) if apart else -1


class SequentialTest(Stop):
    """Stop, and choose the better, when the confidence sequences of two arms no longer overlap.

    With equal means that happens with probability at most `alpha`, under any policy. `sd` is a
    sub-Gaussian scale: by default a Gaussian arm's own, or half the range of bounded rewards.
    The test is tightest at `tightest` pulls an arm, by default a tenth of the horizon.
    """

    alpha: OpenProbability = 0.05
    arm: Index = 0
    versus: Index = 1
    sd: PerArm | None = None
    tightest: Positive | None = None

    check = _check_sequences

    def _check(self) -> None:
        if self.arm == self.versus:
            raise InputError(f"SequentialTest.versus = {self.versus}: should differ from arm")

    def parameters(self, horizon: int) -> tuple[float, ...]:
        each = self.alpha / 2
        return self.arm, self.versus, mixture_precision(self.tightest or horizon / 10, each), each

    def beliefs(self) -> tuple[Any, Any, Any]:
        return self.sd, 0.0, 0.0

    def resolve(self, known: Known, policy: Policy) -> Self:
        check_arm("SequentialTest.arm", self.arm, known)
        check_arm("SequentialTest.versus", self.versus, known)
        if self.sd is None and known.sub_gaussian is None:
            raise InputError(
                "SequentialTest.sd is needed: these rewards have no known sub-Gaussian scale"
            )
        scales = known._replace(family=None, sds=known.sub_gaussian)
        return self.replace(sd=resolve_sd(self, self.sd, scales))


@cache
def _check_posterior(rule: Rule) -> Routine:
    density: Any = rule.density
    terms, integrate = rule.terms, chance_of_best(density)

    @stage
    def check_posterior(block: Block, lo: int, hi: int, t: int) -> None:
        arms, sign = arms_of(block), block.sign
        superiority, futility, drop = block.stop[0], block.stop[1], block.stop[2]
        for lane in range(lo, hi):
            waiting = False
            for arm in arms:
                trait, (seen, seen_total) = arm.trait, seen_by(block, arm)
                offsets = Offsets(trait.origin, trait.stop_prior_n, trait.stop_prior_total)
                n, total = policy_view(sign, offsets, seen[lane], seen_total[lane])
                arm.p, arm.q = terms(trait.stop_sd, total / n, n, (0.0, 0.0, 0.0, 0.0, sign))
                arm.eligible, waiting = arm.dropped[lane] == 0, waiting or seen[lane] == 0
            if waiting:
                continue
            integrate(block)
            leader, treatment = 0, 0.0
            for k in range(1, len(arms)):
                leader = k if arms[k].weight > arms[leader].weight else leader
                treatment = max(treatment, arms[k].weight)
            left = 0
            for k in range(len(arms)):
                kept = k == leader or (k == 0 and block.protects_control)
                if arms[k].eligible and not kept and arms[k].weight < drop:
                    arms[k].dropped[lane] = t
                left += arms[k].dropped[lane] == 0
            if treatment < futility or (left == 1 and leader == 0 and block.protects_control):
                block.decision[lane], block.winner[lane] = _FUTILITY, 0
                continue
            block.peak[lane] = max(block.peak[lane], arms[leader].weight if left > 1 else np.inf)
            if block.peak[lane] > superiority:
                block.decision[lane], block.winner[lane] = _SUCCESS, leader

    return check_posterior


class PosteriorStop(Stop):
    """Interim decisions on each arm's posterior probability of being the best.

    Stop for futility when no arm but arm 0, the control, is above `futility`. Otherwise stop for
    superiority when one is above `superiority`, or is the last one left. Drop an arm that falls
    under `drop`; the control stays if there is a futility rule or a control share. The
    `posterior` is that of the design's own `Thompson`, or else of `Thompson()`.
    """

    superiority: Annotated[Real, Field(ge=0.5, le=1)] = 0.99
    futility: Annotated[Real, Field(ge=0, le=0.5)] = 0.0
    drop: Annotated[Real, Field(ge=0, lt=0.5)] = 0.0
    posterior: Thompson | None = None

    @property
    def _model(self) -> Thompson:
        return self.posterior or Thompson()

    @property
    def check(self) -> Routine:
        return _check_posterior(self._model.rule)

    @property
    def drops_arms(self) -> bool:
        return self.drop > 0

    def parameters(self, horizon: int) -> tuple[float, ...]:
        return self.superiority, self.futility, self.drop

    def beliefs(self) -> tuple[Any, Any, Any]:
        return self._model.beliefs()

    def resolve(self, known: Known, policy: Policy) -> Self:
        own = policy if isinstance(policy, Thompson) else Thompson()
        return self.replace(posterior=(self.posterior or own).resolve(known))
