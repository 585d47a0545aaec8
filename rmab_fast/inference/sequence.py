"""Confidence sequences: intervals that hold at every round at once, under any policy."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from rmab_fast.inference.method import (
    Answer,
    Answers,
    Evidence,
    Flags,
    Method,
    Question,
    Vector,
    limits,
)
from rmab_fast.inference.t_tests import scatter
from rmab_fast.model.boundary import mixture_precision, normal_mixture
from rmab_fast.model.spec import PerArm, Positive, per_arm

_TIGHTEST = 100.0
_BISECTIONS = 50
_GRID, _SECTIONS, _SECANTS = 6, 16, 40
_GOLDEN = (5**0.5 - 1) / 2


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
    slack: Any = 0.0
    """How far from the sample mean it can be least."""

    def __init__(self, n: Vector, mean: Vector, spread: Any, rho: float, alpha: float) -> None:
        self.n, self.mean = n, np.where(n > 0, mean, 0.0)
        self.spread, self.rho, self.alpha = spread, rho, alpha

    def log_value(self, mean: Vector) -> Vector:
        raise NotImplementedError

    @property
    def least(self) -> Vector:
        """The least that its log can be."""
        return _least(
            self.log_value,
            *np.clip([self.mean - self.slack, self.mean + self.slack], *self.support),
        )

    def reach(self, level: Any) -> Vector:
        """How far from the sample mean its log can stay under `level`."""
        raise NotImplementedError

    @cached_property
    def bounds(self) -> Vector:
        with np.errstate(divide="ignore", invalid="ignore"):
            radius = self.reach(-np.log(self.alpha))
        return np.array([self.mean - radius, self.mean + radius])


class _KnownScale(_Mixture):
    """The normal mixture, for rewards that are sub-Gaussian with scale `spread`."""

    def log_value(self, mean: Vector) -> Vector:
        total = self.n * (self.mean - mean) / self.spread
        return (total**2 / (self.n + self.rho) - np.log1p(self.n / self.rho)) / 2

    def reach(self, level: Any) -> Vector:
        return self.spread * normal_mixture(self.n, self.rho, np.exp(-level)) / self.n


class _UnknownScale(_Mixture):
    """The scale-invariant mixture. `spread` is the mean squared deviation.

    Identical rewards are not Gaussian and tell nothing of the scale, so they exclude no mean.
    """

    def log_value(self, mean: Vector) -> Vector:
        n, square = self.n, (self.mean - mean) ** 2
        with np.errstate(divide="ignore", invalid="ignore"):
            gain = n * square / ((n + self.rho) * self.spread + self.rho * square)
        return np.where(self.spread > 0, (n * np.log1p(gain) - np.log1p(n / self.rho)) / 2, 0.0)

    def reach(self, level: Any) -> Vector:
        n = self.n
        gain = np.expm1((np.log1p(n / self.rho) + 2 * level) / n)
        square = self.spread * (n + self.rho) * gain / (n - self.rho * gain)
        return np.where(square > 0, np.sqrt(square), np.inf)


class _BetaBinomial(_Mixture):
    """Against a mean p, the mixture over Beta(ρp, ρ(1-p)). Its log is convex in p."""

    support = (0.0, 1.0)

    @property
    def slack(self) -> Vector:
        return (self.n + self.rho) / np.maximum(self.n, 1) ** 2

    def reach(self, level: Any) -> Vector:
        return np.abs(self._edges(np.max(level)) - self.mean).max(axis=0)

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
        return self._edges(-np.log(self.alpha))

    def _edges(self, level: float) -> Vector:
        # Replications repeat the same few counts, and each costs a hundred beta functions.
        counts, place = np.unique(self.n + 1j * np.rint(self.n * self.mean), return_inverse=True)
        n, successes = counts.real, counts.imag
        ends = np.array(self.support)[:, None]
        mean = successes / np.maximum(n, 1)
        return _bisect(lambda p: self._log_value(n, successes, p) < level, mean, ends)[
            :, place.reshape(self.n.shape)
        ]


def _least(function: Callable[[Vector], Vector], low: Vector, high: Vector) -> Vector:
    """The minimum in a range: by a coarse grid, since it may dip twice, then golden section."""
    step = (high - low) / _GRID
    values = np.array([function(low + i * step) for i in range(_GRID + 1)])
    best = values.argmin(axis=0)
    outer, width = low + np.maximum(best - 1, 0) * step, np.where(best % _GRID, 2, 1) * step
    least = function(outer + _GOLDEN * width)
    for _ in range(_SECTIONS):
        # The best point so far is at the golden section, measured from `outer`.
        value = function(outer + (1 - _GOLDEN) * width)
        better = value < least
        # Keep the part that holds the better point, measured from the end farther from it.
        outer = np.where(better, outer, outer + width)
        width = np.where(better, width, -width) * _GOLDEN
        least = np.minimum(least, value)
    return np.minimum(least, values.min(axis=0))


class _Product:
    """Two arms' mixtures multiplied, which is a martingale at their true means."""

    def __init__(self, arm: _Mixture, versus: _Mixture) -> None:
        self.arm, self.versus, self.n = arm, versus, np.minimum(arm.n, versus.n)
        self.mean, self.alpha = arm.mean - versus.mean, arm.alpha

    def log_value(self, difference: Vector) -> Vector:
        """The least among the means that have this difference."""
        arm, versus, (low, high) = self.arm, self.versus, self.arm.support
        least, most = np.maximum(low, low - difference), np.minimum(high, high - difference)
        ends = np.sort([versus.mean + 0 * difference, arm.mean - difference], axis=0)
        ends += np.multiply.outer([-1, 1], arm.slack + versus.slack + 0 * difference)
        value = _least(
            lambda mean: (
                arm.log_value(np.clip(mean + difference, low, high)) + versus.log_value(mean)
            ),
            *np.clip(ends, least, most),
        )
        return np.where(least > most, np.inf, value)

    @cached_property
    def bounds(self) -> Vector:
        """Counts of successes repeat among replications and arms, so each pair is done once."""
        both = self.arm, self.versus
        columns = np.array([(each.n, each.mean, each.spread) for each in both]).reshape(6, -1)
        distinct, place = np.unique(columns, axis=1, return_inverse=True)
        kind, rho = type(self.arm), self.arm.rho
        once = _Product(*(kind(n, m, s, rho, self.alpha) for n, m, s in distinct.reshape(2, 3, -1)))
        return once._edges()[:, place.reshape(self.n.shape)]

    def _edges(self) -> Vector:
        """By false position on the root of the log value, which is nearly straight."""
        arm, versus, level = self.arm, self.versus, -np.log(self.alpha)
        sides = np.multiply.outer([-1.0, 1.0], np.ones_like(self.mean))
        floor = self.log_value(self.mean)
        with np.errstate(divide="ignore", invalid="ignore"):
            # Neither arm can stray further than it does with the other at its best.
            reach = arm.reach(level - versus.least) + versus.reach(level - arm.least)
        low, high = limits(arm.support, contrast=True)
        far = np.clip(self.mean + sides * reach, low, high)

        def excess(difference: Vector) -> Vector:
            return np.sqrt(np.maximum(self.log_value(difference) - floor, 0)) - np.sqrt(
                level - floor
            )

        inner, outer = self.mean + 0 * sides, np.where(np.isinf(far), self.mean, far)
        below, above, moved = excess(inner), excess(outer), np.zeros(sides.shape)
        crosses = above > 0
        for _ in range(_SECANTS):
            middle = (
                inner + (outer - inner) * below / np.where(crosses, below - above, 1.0) * crosses
            )
            value = excess(middle)
            out = value >= 0
            # The Illinois rule halves an end that stays twice, so that both ends close in.
            below = np.where(out, below / np.where(moved > 0, 2, 1), value)
            above = np.where(out, value, above / np.where(moved < 0, 2, 1))
            inner, outer = np.where(out, inner, middle), np.where(out, middle, outer)
            moved = np.where(out, 1, -1)
            done = ~crosses | (out & (value < 1e-6))
            far, crosses = np.where(done & crosses, outer, far), ~done
            if done.all():
                break
        return np.where(crosses, outer, far)


class _Covered(Answer):
    """One of `count` sequences that share the error."""

    why_undefined = "an arm has no outcome"

    def __init__(self, mixture: _Mixture | _Product, count: int, question: Question) -> None:
        self.mixture, self.count, self.question = mixture, count, question
        self.defined = mixture.n > 0

    def interval(self) -> tuple[Vector, Vector]:
        return self.mixture.bounds[0], self.mixture.bounds[1]

    def rejects(self, null: Vector | float) -> Flags:
        low, high = self.interval()
        side = self.question.alternative
        return ((null < low) & (side != "less")) | ((null > high) & (side != "greater"))

    def p_value(self, null: Vector | float) -> Vector:
        """The least α at which the interval, with the same mixture, would exclude the null."""
        excess = self.mixture.mean - null
        value = self.mixture.log_value(null + np.zeros_like(excess))
        p = np.minimum(self.count * np.exp(-np.maximum(value, 0.0)), 1.0)
        return np.where(self.defined, np.where(self.question.directed(excess) > 0, p, 1.0), np.nan)


class Sequence(Method):
    """With probability 1 - α, all the contrasts' intervals hold at every round. So do the arms'.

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

    def answer(self, data: Evidence, question: Question) -> Answers:
        count, n, form = len(data.arms), data.pulls.astype(float), self._form(data)
        tightest = self.tightest or (data.design.horizon / 10 if data.design else _TIGHTEST)
        spreads = scatter(n, data.variances) / np.maximum(n, 1)
        if self.sd is not None:
            spreads = np.broadcast_to(per_arm("Sequence.sd", self.sd, count), n.shape)
        pairs, means = question.pairs, data.means

        def mixture(k: Any, alpha: float) -> _Mixture:
            rho = mixture_precision(tightest, alpha)
            return form(n[:, k], means[:, k], spreads[:, k], rho, alpha)

        def arm(k: Any) -> Answer:
            return _Covered(mixture(k, question.alpha / count), count, question)

        def contrast(place: Any) -> Answer:
            both = (mixture(k, question.alpha / pairs.shape[1]) for k in pairs[:, place])
            return _Covered(_Product(*both), pairs.shape[1], question)

        return Answers(question, count, contrast, arm)

    def assumptions(self, data: Evidence) -> str:
        rewards = {
            _KnownScale: f"rewards that are sub-Gaussian with scale {self.sd}",
            _BetaBinomial: "Bernoulli rewards",
            _UnknownScale: "Gaussian rewards of unknown sd",
        }[self._form(data)]
        return (
            f"independent {rewards} whose means never change; then it is exact for all the "
            "contrasts at once, however the arms were allocated and whenever you look"
        )
