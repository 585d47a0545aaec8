"""Policies that take the arms in turn, and give up on those that fall behind."""

from typing import Any, Self

import numpy as np

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Known
from rmab_fast.model.part import Context, State, resolve_sd
from rmab_fast.model.policies.base import Policy
from rmab_fast.model.spec import OpenProbability, PerArm
from rmab_fast.native.intrinsics import where
from rmab_fast.random.elementary import log64


def _is_batched(design: Any) -> bool:
    return bool(design.batches and design.batches.size != 1)


class _Eliminating(Policy, abstract=True):
    """A randomizer may still pull an eliminated arm, but it is never the final choice."""

    reports = ("eliminated",)
    untried = None

    def check_design(self, design: Any) -> None:
        if _is_batched(design) and design.ties == "first":
            raise InputError(
                f"{type(self).__name__} shares a batch among the arms still in, as a tie: with "
                "ties = 'first' one arm would get it all"
            )

    def constants(self, context: Context) -> dict[str, Any]:
        return {"turn": 0.0 if _is_batched(context.design) else 1.0, "order": 1 / context.arms}

    def score(self: Any, arm: Any, t: int) -> float:
        return -self.turn * (arm.pulls + arm.index * self.order) - 1e30 * arm.eliminated

    def final_score(self, arm: Any, t: int) -> float:
        return arm.mean if (arm.eliminated == 0) & (arm.n > 0) else -np.inf


class SuccessiveElimination(_Eliminating):
    """Takes the arms in turn, and eliminates one as soon as its confidence interval lies below
    another's (Even-Dar, Mannor and Mansour 2006).

    The intervals are m ± σ·√(2 ln(4Kn²/δ) / n), so the best arm is lost with probability at most
    `delta`. `sd` is a sub-Gaussian scale: a Gaussian arm's own, or half the rewards' range.
    """

    delta: OpenProbability = 0.05
    sd: PerArm | None = None

    state = State(eliminated=0, lower=-1e100, upper=1e100)

    def resolve(self, known: Known) -> Self:
        if self.sd is None and known.sub_gaussian is None:
            raise InputError(
                "SuccessiveElimination.sd is needed: these rewards have no known sub-Gaussian scale"
            )
        scales = known._replace(family=None, sds=known.sub_gaussian)
        return self.replace(sd=resolve_sd(self, self.sd, scales))

    def arm_constants(self, context: Context) -> dict[str, Any]:
        return {"sd": self.sd}

    def update(self, arms: Any, arm: int, reward: float) -> None:
        n = total = sd = 0.0
        for k in range(len(arms.n)):  # a sum, unlike an index, is vectorised across replications
            pulled = where(k == arm, 1.0, 0.0)
            n, total = n + pulled * arms.n[k], total + pulled * arms.total[k]
            sd += pulled * arms.sd[k]
        radius = sd * np.sqrt(2 * log64(4 * len(arms.n) / self.delta * n * n) / n)
        centre, bar = total / n, -np.inf
        for k in range(len(arms.n)):
            arms.lower[k] = where(k == arm, centre - radius, arms.lower[k])
            arms.upper[k] = where(k == arm, centre + radius, arms.upper[k])
            bar = max(bar, where(arms.eliminated[k] == 0, arms.lower[k], bar))
        for k in range(len(arms.n)):
            arms.eliminated[k] = where(arms.upper[k] < bar, 1.0, arms.eliminated[k])


class SequentialHalving(_Eliminating):
    """Splits the horizon into ⌈log₂K⌉ stages, takes the arms in turn, and after each stage keeps
    the better half by their means in that stage (Karnin, Koren and Somekh 2013).

    Arms that tie at the cut all stay. The last arm left is the one chosen.
    """

    state = State(eliminated=0, stage_count=0, stage_sum=0)

    def constants(self, context: Context) -> dict[str, Any]:
        stages, horizon = max((context.arms - 1).bit_length(), 1), context.horizon
        if horizon < context.arms * stages:
            raise InputError(
                f"horizon = {horizon}: SequentialHalving needs at least {context.arms * stages} "
                f"rounds, to pull {context.arms} arms in the first of {stages} stages"
            )
        sizes = -(-context.arms // 2 ** np.arange(stages + 1))
        lengths = sizes[:-1] * (horizon // (sizes[:-1] * stages))
        own = {"ends": np.append(np.cumsum(lengths), np.inf), "kept": sizes[1:]}
        return super().constants(context) | own

    def memory(self, context: Context) -> int:
        return 2  # the outcomes seen, and the stage

    def update(self: Any, arms: Any, arm: int, reward: float) -> None:
        arms.stage_count[arm] += 1
        arms.stage_sum[arm] += reward
        arms.memory[0] += 1
        stage = np.uint64(arms.memory[1])
        if arms.memory[0] == self.ends[stage]:
            arms.memory[1] += 1
            self.halve(arms, self.kept[stage])

    def halve(self, arms: Any, kept: int) -> None:
        """An arm with no outcome in the stage has a mean of NaN, so it stays and beats nobody."""
        means = arms.stage_sum
        for k in range(len(means)):
            means[k] = means[k] / arms.stage_count[k] if arms.eliminated[k] == 0 else -np.inf
        for k in range(len(means)):
            better = 0
            for j in range(len(means)):
                better += means[j] > means[k]
            arms.eliminated[k] = max(arms.eliminated[k], 1.0 * (better >= kept))
        for k in range(len(means)):
            arms.stage_count[k] = arms.stage_sum[k] = 0.0
