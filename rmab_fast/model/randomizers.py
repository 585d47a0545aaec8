"""Randomizers: ways to loosen the tie between past outcomes and the next arm."""

import math
from typing import Any, ClassVar, Literal, Self

from rmab_fast.errors import InputError, unknown
from rmab_fast.model.arms import Known
from rmab_fast.model.coin import NO_COIN, Rate
from rmab_fast.model.part import Context, Part, State
from rmab_fast.model.spec import NonNegative, Positive, Real
from rmab_fast.native.intrinsics import count_bits
from rmab_fast.random.streams import NOISES

_PERTURBING = ("perturb_score", "perturb_total", "perturb_outcome")


class Randomizer(Part, abstract=True):
    """Takes some rounds from the policy, or adds noise to what the policy sees. Subclass it.

    It takes round t with the probability `chance(self, arms, t)`, or at its `rate`. The arm is
    then the highest `score(self, arm, t)`, is drawn from `probabilities(self, arms, t, out)`, or
    with neither hook is any arm. Each of these hooks gets a fresh draw z of its `noise`:

    - `perturb_score(self, score, z, t)` gives the score that is used.
    - `perturb_total(self, z, t)` gives what is added to an arm's sum for one decision.
    - `perturb_outcome(self, arms, arm, reward, z)` gives the outcome that the policy sees.

    Like a policy, it may have a `state` and an `update`.
    """

    hooks = ("chance", "score", "probabilities", "update", *_PERTURBING)
    promises: ClassVar[dict[str, Any]] = {"softmax": 0.0}
    noise: ClassVar[Literal["normal", "gumbel", "laplace", "uniform"]] = "normal"

    @property
    def rate(self) -> Rate:
        """A chance that depends on the round alone. Unlike the hook, it lets streaks be skipped."""
        return NO_COIN

    @property
    def softmax(self) -> float:
        """If `perturb_score` makes the pick a softmax of the scores, its temperature."""
        return 0.0

    @property
    def adds_noise(self) -> bool:
        return any(map(self.hook, _PERTURBING))

    def check_design(self, design: Any) -> None:
        name, policy = type(self).__name__, design.policy
        if self.noise not in NOISES:
            raise unknown(f"{name}.noise", self.noise, NOISES)
        if not (self.built_in or self.adds_noise or self.hook("chance") or self.rate.scale):
            raise InputError(f"{name} needs a method chance, a rate, or a method that adds noise")
        if self.adds_noise and not policy.reads_outcomes:
            raise InputError(
                f"{policy!r} ignores outcomes, so {name} has nothing to act on: use no "
                "randomizer, UniformSampling or WaterFilling"
            )
        if self.hook("perturb_score") and policy.hook("probabilities"):
            raise InputError(f"{policy!r} gives probabilities, so it has no scores for {name}")
        deciding = policy.mentions("terms", "score", "probabilities")
        if self.hook("perturb_total") and not deciding & {"mean", "total"}:
            raise InputError(f"{policy!r} does not read the arms' sums, which {name} acts on")


class _Coin(Randomizer, abstract=True):
    scale: NonNegative | None = None
    decay: NonNegative = 1.0

    @property
    def rate(self) -> Rate:
        return Rate(self.scale or 0.0, self.decay)

    def resolve(self, known: Known) -> Self:
        return self.replace(scale=known.arms) if self.scale is None else self


class UniformSampling(_Coin):
    """With probability min(1, `scale` / t^`decay`), any of the K arms. `scale` defaults to K."""


class WaterFilling(_Coin):
    """With probability min(1, `scale` / t^`decay`), the least pulled arm. `scale` defaults to K."""

    untried = None

    def score(self, arm: Any, t: int) -> float:
        return -arm.pulls


class GumbelNoise(Randomizer):
    """Independent Gumbel noise on every score: a softmax of score/`scale` (Nie et al. 2018)."""

    scale: Positive = 1.0

    noise = "gumbel"

    @property
    def softmax(self) -> float:
        return self.scale

    def perturb_score(self, score: float, z: float, t: int) -> float:
        return score + self.scale * z


class LaplaceNoise(Randomizer):
    """The rMAB paper's "DP": fresh Laplace noise of scale popcount(t-1)·K/ε on each sum.

    The greedy policies share one draw among the arms. It gives no privacy guarantee;
    `PrivateCounter` does.
    """

    epsilon: Positive

    noise = "laplace"

    def constants(self, context: Context) -> dict[str, Any]:
        return {"scale": context.arms / self.epsilon}

    def perturb_total(self: Any, z: float, t: int) -> float:
        return count_bits(t - 1) * self.scale * z


class PrivateCounter(Randomizer):
    """ε-differentially private arm choices, after Neel and Roth (2018).

    The policy sees each arm's sum through a binary-tree counter with budget ε/K. Rewards are
    clipped to `bounds` for the counter; unbounded arms need them given.
    """

    epsilon: Positive
    bounds: tuple[Real, Real] | None = None

    noise = "laplace"
    state = State(counted=0)

    def _check(self) -> None:
        super()._check()
        if self.bounds and self.bounds[0] >= self.bounds[1]:
            raise InputError(f"PrivateCounter.bounds = {self.bounds}: should be (low, high)")

    def resolve(self, known: Known) -> Self:
        if self.bounds is None and not all(map(math.isfinite, known.support)):
            raise InputError("PrivateCounter needs bounds=(low, high), since rewards are unbounded")
        return self.replace(bounds=self.bounds or known.support)

    def constants(self, context: Context) -> dict[str, Any]:
        low, high = sorted(context.design.sign * bound for bound in self.bounds or ())
        levels = context.horizon.bit_length()
        scale = (high - low) * levels * context.arms / self.epsilon
        return {"low": low, "high": high, "scale": scale, "depth": levels + 1}

    def memory(self, context: Context) -> int:
        return context.arms * self.constants(context)["depth"]

    def perturb_outcome(self: Any, arms: Any, arm: int, reward: float, z: float) -> float:
        """Node n of an arm's tree ends at its n-th outcome. A sum uses a node for each bit of n.

        Place i of the arm's memory holds the noise of the first i nodes in use, so each node's
        noise is drawn once.
        """
        path, before, first = arms.memory, int(arms.counted[arm]), arm * self.depth
        old, place = path[first + count_bits(before)], first + count_bits(before + 1)
        path[place], arms.counted[arm] = path[place - 1] + self.scale * z, before + 1
        return min(max(reward, self.low), self.high) + path[place] - old
