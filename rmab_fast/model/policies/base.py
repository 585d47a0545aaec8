"""What a policy gives the engine."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Known
from rmab_fast.model.coin import NO_COIN, Rate
from rmab_fast.model.posterior import Density
from rmab_fast.model.spec import PerArm, Spec, per_arm
from rmab_fast.native.routine import Routine, inline
from rmab_fast.native.state import Block, Parameters, Trait

Terms = tuple[float, float]


class Offsets(NamedTuple):
    """The traits that `policy_view` reads. A loop over lanes vectorises only on such a copy."""

    origin: float
    prior_n: float
    prior_total: float


@inline
def policy_view(sign: float, trait: Trait | Offsets, pulls: float, total: float) -> Terms:
    """An arm's count and sum as a policy sees them: larger is better, and the prior is added."""
    return pulls + trait.prior_n, sign * (trait.origin * pulls + total) + trait.prior_total


@inline
def first_term(a: float, b: float, pace: float, noise: float) -> float:
    return a


@inline
def steady(t: float, sd: float, p: Parameters) -> float:
    return 0.0


class Tails(NamedTuple):
    """What skipping needs to know of a random score with terms (a, b).

    `moments(a, b)` are its mean and sd, and `draw(block, a, b)` is one score. `bound(a, b, c)`
    is at least the chance of a score beyond c, on the side away from the mean; it must not grow
    as the mean moves away from c, or as n grows. `overshoot(block, a, b, c)` returns such a
    score with that chance divided by the bound, and otherwise NaN.
    """

    moments: Callable[[float, float], Terms]
    draw: Callable[[Block, float, float], float]
    bound: Callable[[float, float, float], float]
    overshoot: Callable[[Block, float, float, float], float]


class Rule(NamedTuple):
    """A policy's compiled lines. The arm with the highest score is pulled.

    `terms(sd, mean, n, p)` gives two numbers (a, b), kept until the arm's next outcome; `p` holds
    the policy's `parameters`, and last the sign of the goal. `score(a, b, pace(t, sd, p), noise)`
    runs for every arm in every round.
    """

    terms: Callable[..., Terms]
    score: Callable[..., float] = first_term
    pace: Callable[..., Any] = steady
    noise: Routine | None = None
    """Fills `block.noise` for one arm. None for a deterministic score."""
    bonus: bool = False
    """The score is the mean plus a bonus, so streaks can be skipped: n × bonus is concave in n,
    and the bonus is linear and rising in a pace that is concave and rising in t and the same
    for all arms."""
    tails: Tails | None = None
    """Lets a random score skip."""
    density: Density | None = None
    """Lets a random score be integrated into allocation probabilities."""
    noisy_terms: Callable[..., Terms] | None = None
    """`terms` with a fifth argument, a shift in the mean, where adding it is not right."""
    blind: Routine | None = None
    """A stage that scores all arms without outcomes, in place of the functions above."""
    fingerprint: str = ""
    """Identifies a user's code."""


class Policy(Spec, abstract=True):
    """How the next arm is picked from the outcomes so far."""

    shares_laplace_noise: ClassVar[bool] = False
    skip_cost: ClassVar[float] = 6.0
    """Roughly how many lock-step rounds it costs to break a streak, with five arms."""

    @property
    def rule(self) -> Rule:
        raise NotImplementedError

    def parameters(self, arms: int, horizon: int) -> tuple[float, ...]:
        """Up to four numbers for the rule. Changing them compiles nothing."""
        return ()

    @property
    def explore_rate(self) -> Rate:
        """The chance that a round goes to any arm in place of the highest score."""
        return NO_COIN

    @property
    def support(self) -> tuple[float, float]:
        """The rewards that the policy's model allows."""
        return -math.inf, math.inf

    def beliefs(self) -> tuple[Any, Any, Any]:
        """The sd, and the prior as a count and a sum of pseudo-rewards; each one or per arm."""
        return 1.0, 0.0, 0.0

    def resolve(self, known: Known) -> Self:
        """This policy with what it leaves open filled in from the arms."""
        return self


def resolve_sd(owner: Spec, sd: PerArm | None, known: Known, bernoulli: float = 1.0) -> PerArm:
    """An `sd` setting if given, or else the arms' own."""
    name = f"{type(owner).__name__}.sd"
    if sd is not None:
        per_arm(name, sd, known.arms)
        return sd
    if known.family == "bernoulli":
        return bernoulli
    if known.sds is None or not all(0 < value < math.inf for value in known.sds):
        found = "is not known" if known.sds is None else f"is {known.sds}"
        raise InputError(f"{name} needs a positive value, since the rewards' sd {found}")
    return known.sds[0] if len(set(known.sds)) == 1 else known.sds


class Scaled(Policy, abstract=True):
    """A policy with an `sd` field: by default the arms' own, and 1 for Bernoulli arms."""

    def beliefs(self) -> tuple[Any, Any, Any]:
        return vars(self)["sd"], 0.0, 0.0

    def resolve(self, known: Known) -> Self:
        return self.replace(sd=resolve_sd(self, vars(self)["sd"], known))
