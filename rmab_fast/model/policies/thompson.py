"""Thompson sampling: pull the highest draw from the arms' conjugate posteriors."""

import math
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Family, Known
from rmab_fast.model.laws import NORMAL, ScoreLaw, Terms
from rmab_fast.model.part import Context, resolve_sd
from rmab_fast.model.policies.base import Policy, Scaled
from rmab_fast.model.policies.conjugate import CONJUGATES
from rmab_fast.model.spec import PerArm, Positive, Real

_Shape = Annotated[Real, Field(ge=0.01, le=1e9)]


class Thompson(Policy):
    """The `family` is the arms' unless given.

    gaussian: known `sd`; a flat prior, or N(`prior_mean`, `prior_sd`²).
    bernoulli: a Beta(`prior_alpha`, `prior_beta`) prior.
    poisson, exponential: a gamma prior on the rate, with shape `prior_alpha` and rate `prior_beta`.
    """

    prior_mean: Real | None = None
    prior_sd: Positive | None = None
    prior_alpha: _Shape = 1.0
    prior_beta: _Shape = 1.0
    sd: PerArm | None = None
    family: Family | None = None

    steadies = True
    streak_cost = 8.0

    def _check(self) -> None:
        super()._check()
        if self.prior_mean is not None and self.prior_sd is None:
            raise InputError("Thompson.prior_mean needs a prior_sd, or the prior is flat")
        if self.family == "gaussian" and (self.prior_alpha, self.prior_beta) != (1, 1):
            raise InputError(
                "Thompson.prior_alpha and prior_beta do not apply to the gaussian family: "
                "use prior_mean and prior_sd"
            )
        if self.prior_sd and self.sd and np.max(self.sd) > 1e12 * self.prior_sd:
            raise InputError(f"Thompson.prior_sd = {self.prior_sd}: should be at least sd / 1e12")
        if self.family not in ("gaussian", None) and (self.prior_sd or self.sd):
            raise InputError(
                f"Thompson.prior_mean, prior_sd and sd do not apply to the {self.family} family: "
                "use prior_alpha and prior_beta, or family='gaussian'"
            )

    def resolve(self, known: Known) -> Self:
        family = self.family or known.family
        if family is None:
            raise InputError(
                f"Thompson.family is needed here. Valid choices: {', '.join(CONJUGATES)}"
            )
        sd = resolve_sd(self, self.sd, known) if family == "gaussian" else self.sd
        resolved = self.replace(family=family, sd=sd)
        low, high = resolved.support
        if known.support[0] < low or known.support[1] > high:
            raise InputError(
                f"Thompson.family = {family!r}: needs rewards from {low:g} to {high:g}, and these "
                f"run from {known.support[0]:g} to {known.support[1]:g}"
            )
        return resolved

    @property
    def terms(self) -> Any:
        return CONJUGATES[self.family or "gaussian"].terms

    @property
    def law(self) -> ScoreLaw:
        law = CONJUGATES[self.family or "gaussian"].law
        # Skipping compares Beta draws themselves, and under a smaller shape many round to 1.
        return law if min(self.prior_alpha, self.prior_beta) >= 0.5 else law._replace(tails=None)

    def arm_constants(self, context: Context) -> dict[str, Any]:
        if self.family == "gaussian":
            return {"sd": self.sd}
        return {"prior_alpha": self.prior_alpha, "prior_beta": self.prior_beta}

    @property
    def support(self) -> tuple[float, float]:
        low = -math.inf if self.family == "gaussian" else 0.0
        return low, 1.0 if self.family == "bernoulli" else math.inf

    def prior(self) -> tuple[Any, Any]:
        alpha, beta = self.prior_alpha, self.prior_beta
        if self.family == "bernoulli":
            return alpha + beta, alpha
        if self.family == "poisson":
            return beta, alpha
        if self.family == "exponential":
            return alpha, beta
        count = (np.asarray(self.sd) / (self.prior_sd or math.inf)) ** 2
        return count, count * (self.prior_mean or 0.0)


class NarrowThompson(Scaled):
    """m + Z·σ/(n+1), the rMAB paper's Gaussian "TS". It is narrower than the posterior."""

    sd: PerArm | None = None

    law = NORMAL
    steadies = True
    streak_cost = Thompson.streak_cost

    def terms(self, arm: Any) -> Terms:
        return arm.mean, arm.sd / (arm.n + 1)
