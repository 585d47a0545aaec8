"""The protocol that built-in and users' policies share."""

import math
from typing import Any, ClassVar, Self

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Known
from rmab_fast.model.coin import NO_COIN, Rate
from rmab_fast.model.part import Context, Part, resolve_sd


class Policy(Part, abstract=True):
    """How the next arm is picked. Subclass it, and give it settings and one of these hooks:

    - `score(self, arm, t)`: the arm with the highest score is pulled.
    - `probabilities(self, arms, t, out)`: the arm is drawn from those written to `out`.
    - `terms(self, arm)`: two numbers that are kept until the arm's next outcome, as `arm.terms`.
      With no other hook, the score is drawn from the policy's `law`, or else is the first term.

    With a `state`, `update(self, arms, arm, reward)` runs on each outcome. It may also take the
    `probability` that the arm had.
    """

    hooks = ("terms", "score", "probabilities", "update")
    promises: ClassVar[dict[str, Any]] = {
        "bonus": False,
        "steadies": False,
        "rotates": False,
        "reads_outcomes": True,
    }

    bonus: ClassVar[bool] = False
    """Lets a leader's streaks be skipped. It promises that the score reads only `arm.terms` and
    t, and is the mean plus a bonus; that n × bonus is concave in n; and that the bonus is concave
    and never falls in t."""
    steadies: ClassVar[bool] = False
    """Lets streaks be skipped for a score that is drawn from a `law`. It promises that the score's
    mean is the arm's, and that its spread depends on nothing else but n, and falls with it."""
    rotates: ClassVar[bool] = False
    """Promises that from equal pulls it takes the arms in order, so no score need be computed."""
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
