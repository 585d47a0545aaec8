"""Confidence sequences: intervals that hold at every round at once, under any policy."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from rmab_fast.inference.method import Answer, Evidence, Flags, Method, Question, Target, Vector
from rmab_fast.inference.t_tests import scatter
from rmab_fast.model.boundary import mixture_precision, normal_mixture
from rmab_fast.model.spec import PerArm, Positive, per_arm

_TIGHTEST = 100.0
_BISECTIONS = 50


def _bisect(inside: Callable[[Vector], Flags], inner: Vector, outer: Any) -> Vector:
    """Where `inside` turns false between `inner` and `outer`, rounded outward."""
    for _ in range(_BISECTIONS):
        middle = (inner + outer) / 2
        within = inside(middle)
        inner, outer = np.where(within, middle, inner), np.where(within, outer, middle)
    return outer


class _Mixture:
    """One arm's mixture martingale. Its sequence holds the means at which that is under 1/α."""

    support = (-np.inf, np.inf)

    def __init__(self, n: Vector, mean: Vector, spread: Any, rho: float, alpha: float) -> None:
        self.n, self.mean = n, np.where(n > 0, mean, 0.0)
        self.spread, self.rho, self.alpha = spread, rho, alpha

    def log_value(self, mean: Vector) -> Vector:
        raise NotImplementedError

    def radius(self) -> Vector:
        raise NotImplementedError

    @cached_property
    def bounds(self) -> Vector:
        with np.errstate(divide="ignore", invalid="ignore"):
            radius = self.radius()
        return np.array([self.mean - radius, self.mean + radius])


class _KnownScale(_Mixture):
    """The normal mixture, for rewards that are sub-Gaussian with scale `spread`."""

    def log_value(self, mean: Vector) -> Vector:
        total = self.n * (self.mean - mean) / self.spread
        return (total**2 / (self.n + self.rho) - np.log1p(self.n / self.rho)) / 2

    def radius(self) -> Vector:
        return self.spread * normal_mixture(self.n, self.rho, self.alpha) / self.n


class _UnknownScale(_Mixture):
    """The scale-invariant mixture. `spread` is the mean squared deviation.

    Identical rewards are not Gaussian and tell nothing of the scale, so they exclude no mean.
    """

    def log_value(self, mean: Vector) -> Vector:
        n, square = self.n, (self.mean - mean) ** 2
        with np.errstate(divide="ignore", invalid="ignore"):
            gain = n * square / ((n + self.rho) * self.spread + self.rho * square)
        return np.where(self.spread > 0, (n * np.log1p(gain) - np.log1p(n / self.rho)) / 2, 0.0)

    def radius(self) -> Vector:
        n = self.n
        gain = np.expm1((np.log1p(n / self.rho) - 2 * np.log(self.alpha)) / n)
        square = self.spread * (n + self.rho) * gain / (n - self.rho * gain)
        return np.where(square > 0, np.sqrt(square), np.inf)


class _BetaBinomial(_Mixture):
    """Against a mean p, the mixture over Beta(ρp, ρ(1-p)). Its log is convex in p."""

    support = (0.0, 1.0)

    def _log_value(self, n: Vector, successes: Vector, mean: Vector) -> Vector:
        from scipy.special import betaln

        p, failures = np.clip(mean, 1e-300, 1 - 1e-16), n - successes
        a, b = self.rho * p, self.rho * (1 - p)
        mixed = betaln(a + successes, b + failures) - betaln(a, b)
        return mixed - successes * np.log(p) - failures * np.log1p(-p)

    def log_value(self, mean: Vector) -> Vector:
        value = self._log_value(self.n, np.rint(self.n * self.mean), mean)
        return np.where((mean < 0) | (mean > 1), np.inf, value)

    @cached_property
    def bounds(self) -> Vector:
        # Replications repeat the same few counts, and each costs a hundred beta functions.
        counts, place = np.unique(self.n + 1j * np.rint(self.n * self.mean), return_inverse=True)
        n, successes, level = counts.real, counts.imag, -np.log(self.alpha)
        ends = np.array(self.support)[:, None]
        mean = successes / np.maximum(n, 1)
        return _bisect(lambda p: self._log_value(n, successes, p) < level, mean, ends)[:, place]


class _Covered(Answer):
    why_undefined = "an arm has no outcome"

    def __init__(self, arms: list[_Mixture], target: Target, question: Question) -> None:
        self.arm, self.question, self.count = arms[target.arm], question, len(arms)
        self.versus = None if target.versus is None else arms[target.versus]
        self.defined = (self.arm.n > 0) & (self.versus is None or self.versus.n > 0)

    def interval(self) -> tuple[Vector, Vector]:
        low, high = self.arm.bounds - (self.versus.bounds[::-1] if self.versus else 0.0)
        return low, high

    def rejects(self, null: Vector | float) -> Flags:
        low, high = self.interval()
        side = self.question.alternative
        return ((null < low) & (side != "less")) | ((null > high) & (side != "greater"))

    def p_value(self, null: Vector | float) -> Vector:
        """The least α at which the interval, with the same mixture, would exclude the null."""
        arm, versus = self.arm, self.versus
        if versus is None:
            excess, value = arm.mean - null, arm.log_value(null + np.zeros_like(arm.mean))
        else:
            # The two sequences part where their martingales are equal.
            def nearer(mean: Vector) -> Flags:
                return versus.log_value(mean) < arm.log_value(mean + null)

            excess = arm.mean - versus.mean - null
            low, high = arm.support
            least, most = np.maximum(low, low - null), np.minimum(high, high - null)
            parting = _bisect(nearer, *np.clip([versus.mean, arm.mean - null], least, most))
            value = np.maximum(
                versus.log_value(parting), arm.log_value(np.clip(parting + null, low, high))
            )
            value = np.where(least > most, np.inf, value)
        p = np.minimum(self.count * np.exp(-np.maximum(value, 0.0)), 1.0)
        return np.where(self.defined, np.where(self.question.directed(excess) > 0, p, 1.0), np.nan)


class Sequence(Method):
    """With probability 1 - α, every arm's and contrast's interval holds at every round.

    `sd` is a sub-Gaussian scale, one or one an arm. Without it, rewards are Bernoulli if that is
    their family, and otherwise Gaussian with unknown sds. The intervals are tightest at `tightest`
    pulls an arm: by default a tenth of the design's horizon, or 100 without a design.
    """

    sd: PerArm | None = None
    tightest: Positive | None = None

    def _form(self, data: Evidence) -> type[_Mixture]:
        if self.sd is not None:
            return _KnownScale
        return _BetaBinomial if data.arms.family == "bernoulli" else _UnknownScale

    def answer(self, data: Evidence, question: Question) -> dict[Target, Answer]:
        count, n = len(data.arms), data.pulls.astype(float)
        alpha, form = question.alpha / count, self._form(data)
        tightest = self.tightest or (data.design.horizon / 10 if data.design else _TIGHTEST)
        rho = mixture_precision(tightest, alpha)
        spreads: Any = (
            (scatter(n, data.variances) / np.maximum(n, 1)).T
            if self.sd is None
            else per_arm("Sequence.sd", self.sd, count)
        )
        arms = [form(n[:, k], data.means[:, k], spreads[k], rho, alpha) for k in range(count)]
        return {target: _Covered(arms, target, question) for target in question.targets(count)}

    def assumptions(self, data: Evidence) -> str:
        rewards = {
            _KnownScale: f"rewards that are sub-Gaussian with scale {self.sd}",
            _BetaBinomial: "Bernoulli rewards",
            _UnknownScale: "Gaussian rewards of unknown sd",
        }[self._form(data)]
        return (
            f"independent {rewards} and constant means; it holds for all rows at once, under any "
            "allocation and stopping rule"
        )
