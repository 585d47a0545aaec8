"""Stopping rules. Each decides, from the outcomes that have arrived, whether to go on."""

from enum import IntEnum
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Known
from rmab_fast.model.boundary import mixture_precision, normal_mixture
from rmab_fast.model.laws import ScoreLaw
from rmab_fast.model.part import Context, Part, State, check_arm, resolve_sd
from rmab_fast.model.policies import Thompson
from rmab_fast.model.spec import Index, NonNegative, OpenProbability, PerArm, Positive, Real


class Decision(IntEnum):
    """Why a replication ended. A rule that does not fire returns `CONTINUE`."""

    CAP = 0  # it reached the horizon and the rule never fired
    CONTINUE = 0
    SUCCESS = 1  # the rule fired; for `PosteriorStop`, superiority
    FUTILITY = 2


Outcome = tuple[Decision, int]


class Stop(Part, abstract=True):
    """When an experiment ends before its horizon. Subclass it.

    At each look `check(self, arms, t)` returns a `Decision`, and the arm that it names or -1. It
    drops arm k by setting `arms.dropped[k] = t`. With `terms` and a `law`, `arms.best` holds the
    probability that each arm still in is the best.
    """

    hooks = ("terms", "check")
    promises: ClassVar[dict[str, Any]] = {"reads_outcomes": True}
    reads_outcomes: ClassVar[bool] = True
    least_arms: ClassVar[int] = 2

    @property
    def drops_arms(self) -> bool:
        return "dropped" in self.mentions()

    def check_design(self, design: Any) -> None:
        if not self.hook("check"):
            raise InputError(f"{type(self).__name__} needs a method check(self, arms, t)")


class GapStop(Stop):
    """Stop when the best sample mean leads the next by more than `gap`.

    It is checked every K rounds, or at the looks (Shin, Ramdas and Rinaldo 2019, equation 25).
    """

    gap: NonNegative

    def constants(self, context: Context) -> dict[str, Any]:
        batches = context.design.batches
        return {"every": 1 if batches and batches.size != 1 else context.arms}

    def check(self: Any, arms: Any, t: int) -> Outcome:
        first = second = -np.inf
        for k in range(len(arms.mean)):
            mean = np.inf if np.isnan(arms.mean[k]) else arms.mean[k]  # an untried arm may lead
            first, second = max(first, mean), max(second, min(first, mean))
        leads = (t % self.every == 0) & (second + self.gap < first) & (first < np.inf)
        return Decision.SUCCESS if leads else Decision.CONTINUE, -1


class LilStop(Stop):
    """Stop, and choose the arm, when it has 1 + `ratio` times the pulls of all the others."""

    ratio: Annotated[Real, Field(ge=1)] = 9.0

    reads_outcomes = False

    def check(self, arms: Any, t: int) -> Outcome:
        winner = -1
        for k in range(len(arms.pulls)):
            winner = k if arms.pulls[k] >= 1 + self.ratio * (t - arms.pulls[k]) else winner
        return Decision.SUCCESS if (winner >= 0) & (
            t >= len(arms.pulls)
        ) else Decision.CONTINUE, winner


class MeanStop(Stop):
    """Stop when one arm's sample mean is at least `width`/√n beyond `boundary`, on one `side`.

    This rule allows an experiment with one arm.
    """

    boundary: Real
    width: NonNegative = 0.0
    arm: Index = 0
    side: Literal["above", "below"] = "above"

    least_arms = 1

    @property
    def direction(self) -> float:
        return 1.0 if self.side == "above" else -1.0

    def resolve(self, known: Known) -> Self:
        check_arm("MeanStop.arm", self.arm, known)
        return self

    def check(self: Any, arms: Any, t: int) -> Outcome:
        beyond = self.direction * (self.sign * arms.mean[self.arm] - self.boundary)
        crossed = beyond >= self.width / np.sqrt(arms.n[self.arm])
        return Decision.SUCCESS if crossed else Decision.CONTINUE, -1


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

    def _check(self) -> None:
        super()._check()
        if self.arm == self.versus:
            raise InputError(f"SequentialTest.versus = {self.versus}: should differ from arm")

    def resolve(self, known: Known) -> Self:
        check_arm("SequentialTest.arm", self.arm, known)
        check_arm("SequentialTest.versus", self.versus, known)
        if self.sd is None and known.sub_gaussian is None:
            raise InputError(
                "SequentialTest.sd is needed: these rewards have no known sub-Gaussian scale"
            )
        scales = known._replace(family=None, sds=known.sub_gaussian)
        return self.replace(sd=resolve_sd(self, self.sd, scales))

    def constants(self, context: Context) -> dict[str, Any]:
        return {"rho": mixture_precision(self.tightest or context.horizon / 10, self.alpha / 2)}

    def arm_constants(self, context: Context) -> dict[str, Any]:
        return {"scale": self.sd}

    def radius(self: Any, arms: Any, k: int) -> float:
        return arms.scale[k] * normal_mixture(arms.n[k], self.rho, self.alpha / 2) / arms.n[k]

    def check(self, arms: Any, t: int) -> Outcome:
        lead = arms.mean[self.arm] - arms.mean[self.versus]
        apart = abs(lead) > self.radius(arms, self.arm) + self.radius(arms, self.versus)
        return (
            Decision.SUCCESS if apart else Decision.CONTINUE,
            self.arm if lead > 0 else self.versus,
        )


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

    # The highest probability that could have stopped the trial, which calibration reads.
    state = State(peak=0)
    reports = ("peak",)

    @property
    def _model(self) -> Thompson:
        return self.posterior or Thompson()

    @property
    def terms(self) -> Any:
        return self._model.terms

    @property
    def law(self) -> ScoreLaw:
        return self._model.law

    @property
    def drops_arms(self) -> bool:
        return self.drop > 0

    def prior(self) -> tuple[Any, Any]:
        return self._model.prior()

    def arm_constants(self, context: Context) -> dict[str, Any]:
        return self._model.arm_constants(context)

    def constants(self, context: Context) -> dict[str, Any]:
        allocation = context.design.allocation
        return {"keeps_control": bool(self.futility or (allocation and allocation.control_share))}

    def resolve(self, known: Known) -> Self:
        own = known.policy if type(known.policy) is Thompson else Thompson()
        return self.replace(posterior=(self.posterior or own).resolve(known))

    def check(self: Any, arms: Any, t: int) -> Outcome:
        leader, treatment, left = 0, 0.0, 0
        for k in range(len(arms.best)):
            if arms.n[k] == 0:
                return Decision.CONTINUE, -1
            leader = k if arms.best[k] > arms.best[leader] else leader
            treatment = max(treatment, arms.best[k] if k else 0.0)
        for k in range(len(arms.best)):
            kept = k == leader or (k == 0 and self.keeps_control)
            if arms.dropped[k] == 0 and not kept and arms.best[k] < self.drop:
                arms.dropped[k] = t
            left += arms.dropped[k] == 0
        if treatment < self.futility or (left == 1 and leader == 0 and self.keeps_control):
            return Decision.FUTILITY, 0
        arms.peak[0] = max(arms.peak[0], arms.best[leader] if left > 1 else np.inf)
        return Decision.SUCCESS if arms.peak[0] > self.superiority else Decision.CONTINUE, leader
