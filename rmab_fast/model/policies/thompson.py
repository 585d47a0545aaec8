"""Thompson sampling: pull the highest draw from the arms' conjugate posteriors."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Family, Known
from rmab_fast.model.laws import NORMAL, ScoreLaw, Terms
from rmab_fast.model.part import Context, State, resolve_sd
from rmab_fast.model.policies.base import Policy, Scaled, family_of, support_of
from rmab_fast.model.policies.conjugate import CONJUGATES, UNKNOWN_SD, Conjugate
from rmab_fast.model.spec import Many, PerArm, Real, per_arm
from rmab_fast.native.intrinsics import where

Shape = Annotated[Real, Field(ge=0.01, le=1e9)]
_Shapes = Shape | Many[Shape]
_Means = Real | Many[Real]
_PRIOR = ("prior_mean", "prior_sd", "prior_alpha", "prior_beta")


class Bayesian(Policy, abstract=True):
    """A policy with a conjugate posterior for each arm. `Thompson` describes the settings."""

    _: KW_ONLY
    prior_mean: _Means | None = None
    prior_sd: PerArm | None = None
    prior_alpha: _Shapes = 1.0
    prior_beta: _Shapes = 1.0
    sd: Any = None
    family: Family | None = None

    def _check(self) -> None:
        super()._check()
        name = type(self).__name__
        if self.prior_mean is not None and self.prior_sd is None:
            raise InputError(f"{name}.prior_mean needs a prior_sd, or the prior is flat")
        if self.family == "gaussian" and (self.prior_alpha, self.prior_beta) != (1, 1):
            raise InputError(
                f"{name}.prior_alpha and prior_beta do not apply to the gaussian family: "
                "use prior_mean and prior_sd"
            )
        if self.prior_sd and self.sd and np.max(self.sd) > 1e12 * np.min(self.prior_sd):
            raise InputError(f"{name}.prior_sd = {self.prior_sd}: should be at least sd / 1e12")
        if self.family not in ("gaussian", None) and (self.prior_sd or self.sd):
            raise InputError(
                f"{name}.prior_mean, prior_sd and sd do not apply to the {self.family} family: "
                "use prior_alpha and prior_beta, or family='gaussian'"
            )

    def resolve(self, known: Known) -> Self:
        for name in _PRIOR:
            per_arm(f"{type(self).__name__}.{name}", getattr(self, name), known.arms)
        family, sd = family_of(self, self.family, known), self.sd
        if family == "gaussian" and sd != "unknown":
            sd = resolve_sd(self, sd, known)
        return self.replace(family=family, sd=sd)

    @property
    def assumed_family(self) -> Family | None:
        return self.family or ("gaussian" if self.sd or self.prior_sd else None)

    @property
    def posterior(self) -> "Thompson":
        """The same priors, updated by every outcome alike, as a stopping rule needs them."""
        return Thompson(**{name: getattr(self, name) for name in Bayesian.settings()})

    @property
    def _conjugate(self) -> Conjugate:
        return UNKNOWN_SD if self.sd == "unknown" else CONJUGATES[self.family or "gaussian"]

    @property
    def terms(self) -> Any:
        return self._conjugate.terms

    @property
    def law(self) -> ScoreLaw:
        # Skipping compares Beta draws themselves, and under a smaller shape many round to 1.
        law, least = self._conjugate.law, np.append(self.prior_alpha, self.prior_beta).min()
        return law if least >= 0.5 else law._replace(tails=None)

    def arm_constants(self, context: Context) -> dict[str, Any]:
        if self.family == "gaussian":
            return {} if self.sd == "unknown" else {"sd": self.sd}
        return {"prior_alpha": self.prior_alpha, "prior_beta": self.prior_beta}

    @property
    def support(self) -> tuple[float, float]:
        return support_of(self.family)

    def prior(self) -> tuple[Any, Any]:
        alpha, beta = np.asarray(self.prior_alpha), np.asarray(self.prior_beta)
        if self.family == "bernoulli":
            return alpha + beta, alpha
        if self.family == "poisson":
            return beta, alpha
        if self.family == "exponential":
            return alpha, beta
        count = np.divide(self.sd if self.prior_sd else 0.0, self.prior_sd or math.inf) ** 2
        return count, count * np.asarray(self.prior_mean or 0.0)


def _forget(self: Any, arms: Any, arm: int, reward: float) -> None:
    for k in range(len(arms.recent_count)):
        arms.recent_count[k] = self.discount * arms.recent_count[k] + where(k == arm, 1.0, 0.0)
        arms.recent_sum[k] = self.discount * arms.recent_sum[k] + where(k == arm, reward, 0.0)


class Thompson(Bayesian):
    """Pulls the arm with the highest draw from its posterior, so each arm is pulled with the
    probability that it is the best (Thompson 1933).

    The `family` is the arms' unless given. Each prior setting is one number, or one for each arm.

    gaussian: a flat prior, or N(`prior_mean`, `prior_sd`²). The `sd` is given, or "unknown".
    bernoulli: a Beta(`prior_alpha`, `prior_beta`) prior.
    poisson, exponential: a gamma prior on the rate, with shape `prior_alpha` and rate `prior_beta`.

    With a `discount` under 1, each new outcome multiplies the weight of all earlier ones by it.
    """

    prior_mean: _Means | None = None
    prior_sd: PerArm | None = None
    prior_alpha: _Shapes = 1.0
    prior_beta: _Shapes = 1.0
    sd: PerArm | Literal["unknown"] | None = None
    family: Family | None = None
    discount: Annotated[Real, Field(gt=0, le=1)] = 1.0

    steadies = True
    streak_cost = 8.0

    def _check(self) -> None:
        if self.sd == "unknown" and (self.prior_sd or self.discount < 1):
            raise InputError("Thompson.sd = 'unknown' takes a flat prior, and no discount")
        super()._check()

    def check_design(self, design: Any) -> None:
        if self.sd == "unknown" and design.uses_probabilities:
            raise InputError(
                "Thompson.sd = 'unknown' has no allocation probabilities, which batches, an "
                "allocation and dropping arms need: give an sd, such as a pilot's"
            )

    @property
    def is_standard(self) -> bool:
        """Whether the posterior depends on nothing but an arm's count and sum."""
        return self.sd != "unknown" and self.discount == 1

    @property
    def terms(self) -> Any:
        return self._conjugate.discounted if self.discount < 1 else self._conjugate.terms

    @property
    def state(self) -> State:
        return State(recent_count=0, recent_sum=0) if self.discount < 1 else State()

    @property
    def update(self) -> Any:
        return _forget if self.discount < 1 else None

    def arm_constants(self, context: Context) -> dict[str, Any]:
        count, total = self.prior()
        prior = {"prior_count": count, "prior_sum": context.design.sign * total}
        return super().arm_constants(context) | (prior if self.discount < 1 else {})


class NarrowThompson(Scaled):
    """Pulls the highest of noisy sample means, m + Z·σ/(n+1).

    It is the rMAB paper's Gaussian "TS". The noise is narrower than the posterior, so it explores
    less than Thompson sampling.
    """

    sd: PerArm | None = None

    law = NORMAL
    steadies = True
    streak_cost = Thompson.streak_cost

    def terms(self, arm: Any) -> Terms:
        return arm.mean, arm.sd / (arm.n + 1)
