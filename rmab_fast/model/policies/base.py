"""The protocol that built-in and users' policies share."""

import math
from dataclasses import field
from typing import Any, ClassVar, Self, get_args

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Family, Known
from rmab_fast.model.coin import NO_COIN, Rate
from rmab_fast.model.part import Context, Part, resolve_sd
from rmab_fast.model.spec import Real


class Policy(Part, abstract=True):
    """How the next arm is picked. Subclass it, and give it settings and one of these hooks:

    - `score(self, arm, t)`: the arm with the highest score is pulled.
    - `probabilities(self, arms, t, out)`: the arm is drawn from those written to `out`.
    - `terms(self, arm)`: two numbers that are kept until the arm's next outcome, as `arm.terms`.
      With no other hook, the score is drawn from the policy's `law`, or else is the first term.

    With a `state`, `update(self, arms, arm, reward)` runs on each outcome. It may also take the
    `probability` that the arm had. `final_score(self, arm, t)` ranks the arms for the final choice,
    if the design has no rule for that.
    """

    hooks = ("terms", "score", "probabilities", "update", "final_score")
    promises: ClassVar[dict[str, Any]] = {
        "bonus": False,
        "steadies": False,
        "rotates": False,
        "reads_outcomes": True,
        "fixed_ratio": None,
    }

    bonus: ClassVar[bool] = False
    """Lets a leader's streaks be skipped. It promises that the score reads only `arm.terms` and
    t, and is the mean plus a bonus; that n × bonus is concave in n; and that the bonus is concave
    and never falls in t."""
    steadies: ClassVar[bool] = False
    """Lets streaks be skipped for a score that is drawn from a `law`. It promises that the score's
    mean is the arm's, and that its spread depends on nothing else but n, and falls with it."""
    rotates: ClassVar[bool] = False
    """Promises that, while pulls differ by at most one, it takes the first arm with the fewest. No
    score need then be computed."""
    reads_outcomes: ClassVar[bool] = True
    """If not, it goes on choosing round by round inside a batch."""
    shares_noise: ClassVar[bool] = False
    """Whether noise on the arms' sums is one draw for all of them, as in the rMAB paper."""
    streak_cost: ClassVar[float] = 6.0
    """How many lock-step rounds it costs to break a streak; see engine/skipping/review.py."""

    @property
    def explore_rate(self) -> Rate:
        """The chance that a round goes to any arm, in place of the policy's own pick."""
        return NO_COIN

    @property
    def fixed_ratio(self) -> tuple[float, ...] | None:
        """Promises that its probabilities are in this ratio in every round, so that many rounds
        can be drawn at once."""
        return None

    @property
    def needs_opening(self) -> bool:
        """If not, the default opening is left out, since it would upset the policy's own shares."""
        return True

    @property
    def assumed_family(self) -> Family | None:
        """The family that its settings take the rewards to have, which a log does not say."""
        return None

    @property
    def support(self) -> tuple[float, float]:
        """The rewards that the policy's model allows."""
        return -math.inf, math.inf

    def check_design(self, design: Any) -> None:
        if not any(map(self.hook, ("score", "probabilities", "terms"))):
            raise InputError(f"{type(self).__name__} needs a method score, probabilities or terms")


class Scaled(Policy, abstract=True):
    """A policy with an `sd` setting: by default the arms' own, and 1 for Bernoulli arms."""

    def arm_constants(self, context: Context) -> dict[str, Any]:
        return {"sd": vars(self)["sd"]}

    def resolve(self, known: Known) -> Self:
        return self.replace(sd=resolve_sd(self, vars(self)["sd"], known))


class Bounded(Policy, abstract=True):
    """A policy for rewards within `bounds`, which by default are the arms' own."""

    bounds: tuple[Real, Real] | None = field(default=None, kw_only=True)

    def _check(self) -> None:
        super()._check()
        if self.bounds and self.bounds[0] >= self.bounds[1]:
            raise InputError(f"{type(self).__name__}.bounds = {self.bounds}: should be (low, high)")

    def resolve(self, known: Known) -> Self:
        if self.bounds is None and not 0 < known.support[1] - known.support[0] < math.inf:
            raise InputError(
                f"{type(self).__name__} needs bounds=(low, high), since the rewards have none"
            )
        return self.replace(bounds=self.bounds or known.support)

    def constants(self, context: Context) -> dict[str, Any]:
        low, high = sorted(context.design.sign * bound for bound in self.bounds or ())
        return {"low": low, "span": high - low}


class Binary(Policy, abstract=True):
    """A policy for successes and failures."""

    assumed_family = "bernoulli"
    support = 0.0, 1.0

    def resolve(self, known: Known) -> Self:
        check_support(type(self).__name__, self.support, known)
        return self


def support_of(family: Family | None) -> tuple[float, float]:
    return -math.inf if family == "gaussian" else 0.0, 1.0 if family == "bernoulli" else math.inf


def check_support(name: str, support: tuple[float, float], known: Known) -> None:
    if known.support[0] < support[0] or known.support[1] > support[1]:
        raise InputError(
            f"{name}: needs rewards from {support[0]:g} to {support[1]:g}, and these "
            f"run from {known.support[0]:g} to {known.support[1]:g}"
        )


def family_of(policy: Policy, given: Family | None, known: Known) -> Family:
    """A `family` setting if given, or else the arms' own."""
    name, family = f"{type(policy).__name__}.family", given or known.family
    if family is None:
        raise InputError(f"{name} is needed here. Valid choices: {', '.join(get_args(Family))}")
    check_support(f"{name} = {family!r}", support_of(family), known)
    return family
