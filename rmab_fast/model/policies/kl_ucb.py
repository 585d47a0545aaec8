"""KL-UCB: upper confidence bounds from each family's own divergence."""

from typing import Any, Self

import numpy as np

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Family, Known
from rmab_fast.model.laws import Terms
from rmab_fast.model.part import Context, resolve_sd
from rmab_fast.model.policies.base import Policy, family_of, support_of
from rmab_fast.model.policies.conjugate import TINY
from rmab_fast.model.policies.ucb import UCB1
from rmab_fast.model.spec import PerArm
from rmab_fast.native.intrinsics import where
from rmab_fast.random.elementary import expm1, log64

# The roots are found by Halley's method from a bound that is close already. A fixed number of
# steps, with no branch, lets the replications share vector instructions.


def _if_tried(arm: Any, score: float) -> float:
    return where(arm.n > 0, score, np.inf)


def _halley(value: float, slope: float, curvature: float) -> float:
    return value * slope / (slope * slope - value * curvature / 2)


def _bernoulli_terms(self: Any, arm: Any) -> Terms:
    """The rate of the better outcome, and its entropy."""
    m = min(max(arm.mean + (self.sign < 0), 0.0), 1.0)
    return m, -m * log64(max(m, TINY)) - (1 - m) * log64(max(1 - m, TINY))


def _bernoulli_step(w: float, m: float, target: float) -> float:
    u = -expm1(-w)
    odds = (1 - u) / u
    return w - _halley((1 - m) * w - m * log64(u) - target, 1 - m - m * odds, m * odds / u)


def _bernoulli_score(self: Any, arm: Any, t: int) -> float:
    """It solves for w = -ln(1 - u), in which the divergence is convex and soon straight."""
    (m, entropy), level = arm.terms, log64(float(t)) / arm.n
    near = min(m + 2 * level / 3 + np.sqrt(level * (level / 2 + 2 * m * (1 - m))), 1.0)
    near = min(near, m + np.sqrt(2 * level * max(m, 0.5) * (1 - max(m, 0.5))))
    w = min(-log64(max(1 - near, 1e-16)), (level + entropy) / max(1 - m, TINY))
    w = min(_bernoulli_step(w, m, level + entropy), 40.0)
    w = min(_bernoulli_step(w, m, level + entropy), 40.0)
    return _if_tried(arm, where(m < 1, -expm1(-w), 1.0) - (self.sign < 0))


def _root_step(x: float, level: float) -> float:
    grown = expm1(max(x, -700.0))
    return x - _halley(grown - x - level, grown, grown + 1)


def _root(level: float, side: float) -> float:
    """The x with e^x - 1 - x = `level`, on one `side` of zero."""
    reach = np.sqrt(2 * level)
    below = -level - where(level < 3, reach / (1 + reach / 2 + level / 3), 1.0)
    x = where(side > 0, log64(1 + level + reach), below)
    return _root_step(_root_step(_root_step(x, level), level), level)


def _poisson_score(self: Any, arm: Any, t: int) -> float:
    m = max(self.sign * arm.mean, 1e-100)
    return _if_tried(arm, self.sign * m * np.exp(_root(log64(float(t)) / (arm.n * m), self.sign)))


def _exponential_score(self: Any, arm: Any, t: int) -> float:
    m = max(self.sign * arm.mean, TINY)
    return _if_tried(arm, self.sign * m * np.exp(-_root(log64(float(t)) / arm.n, -self.sign)))


_HOOKS: dict[Any, tuple[Any, Any]] = {
    "gaussian": (UCB1.terms, UCB1.score),
    "bernoulli": (_bernoulli_terms, _bernoulli_score),
    "poisson": (None, _poisson_score),
    "exponential": (None, _exponential_score),
}


class KLUCB(Policy):
    """Pulls the arm whose mean could plausibly be the highest: the largest u with
    n·KL(m, u) ≤ ln t (Garivier and Cappé 2011).

    The divergence is that of the `family`, by default the arms'. For Gaussian arms it is `UCB1`.
    """

    family: Family | None = None
    sd: PerArm | None = None

    untried = None

    def _check(self) -> None:
        super()._check()
        if self.sd and self.family not in ("gaussian", None):
            raise InputError(f"KLUCB.sd does not apply to the {self.family} family")

    def resolve(self, known: Known) -> Self:
        family = family_of(self, self.family, known)
        sd = resolve_sd(self, self.sd, known) if family == "gaussian" else self.sd
        return self.replace(family=family, sd=sd)

    @property
    def assumed_family(self) -> Family | None:
        return self.family or ("gaussian" if self.sd else None)

    @property
    def support(self) -> tuple[float, float]:
        return support_of(self.family)

    @property
    def bonus(self) -> bool:  # type: ignore[override]
        return self.family == "gaussian"

    @property
    def terms(self) -> Any:
        return _HOOKS[self.family or "gaussian"][0]

    @property
    def score(self) -> Any:
        return _HOOKS[self.family or "gaussian"][1]

    def arm_constants(self, context: Context) -> dict[str, Any]:
        return {"sd": self.sd} if self.sd else {}
