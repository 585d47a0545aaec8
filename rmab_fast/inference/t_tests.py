"""Two-sample t-tests, which are valid only when sampling does not adapt."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev

from rmab_fast.inference.comparison import Comparison
from rmab_fast.inference.method import (
    Alternative,
    Answer,
    Answers,
    Evidence,
    Flags,
    Method,
    Question,
    Vector,
)
from rmab_fast.inference.periods import Periods
from rmab_fast.inference.ratios import ratio_interval


@cache
def _log_quantile(tail: float) -> tuple[Vector, Vector]:
    """ln of the t quantile on a fine grid of 1/df, in which it is smooth."""
    from scipy.special import stdtrit

    curve = Chebyshev.interpolate(lambda x: np.log(-stdtrit(1 / x, tail)), 40, domain=(0, 1))
    values = curve(np.linspace(0, 1, _GRID + 1))
    return values, np.diff(values, append=values[-1])


_GRID = 1 << 14


def critical_t(df: Vector, tail: float) -> Vector:
    """The t quantile with `tail` above it, to 8 digits, for df ≥ 1.

    SciPy's own costs more than simulating the replication that needs it.
    """
    if tail >= 0.5:
        return -critical_t(df, 1 - tail) if tail > 0.5 else np.zeros_like(df)
    values, steps = _log_quantile(tail)
    place = _GRID / df
    cell = place.astype(np.intp)
    return np.exp(values[cell] + (place - cell) * steps[cell])


class Studentised(Answer):
    """An estimate whose error, over its standard `error`, is taken to follow Student's t."""

    why_undefined = "its arms have too few outcomes, or too little spread, for a standard error"
    ends = (-np.inf, np.inf)
    """The values that the target can take."""

    def __init__(
        self, difference: Vector, error: Vector, df: Vector, defined: Flags, question: Question
    ) -> None:
        self.difference, self.defined, self.question = difference, defined, question
        self.error, self.df = np.where(defined, error, np.nan), np.where(defined, df, 1.0)

    def critical(self, tail: float) -> Vector:
        """The value that the statistic exceeds with this chance under the null."""
        return critical_t(self.df, tail)

    def tail(self, statistic: Vector) -> Vector:
        from scipy.special import stdtr

        return stdtr(self.df, -statistic)

    @cached_property
    def _half_width(self) -> Vector:
        return self.critical(self.question.alpha / 2) * self.error

    def _excess(self, null: Vector | float) -> Vector:
        return self.question.directed(self.difference - null)

    def statistic(self, null: Vector | float) -> Vector:
        """Large values speak against the null."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._excess(null) / self.error

    def interval(self) -> tuple[Vector, Vector]:
        centre, half = self.difference, self._half_width
        return np.clip(centre - half, *self.ends), np.clip(centre + half, *self.ends)

    def covers(self, value: Vector | float) -> Flags:
        return np.abs(self.difference - value) < self._half_width

    def rejects(self, null: Vector | float) -> Flags:
        if self.question.alternative == "two-sided":
            return self._excess(null) > self._half_width
        return self._excess(null) > self.critical(self.question.alpha) * self.error

    def p_value(self, null: Vector | float) -> Vector:
        sides = 2 if self.question.alternative == "two-sided" else 1
        return sides * self.tail(self.statistic(null))


class Normal(Studentised):
    """A method's own estimate, with a normal error. It is undefined unless `error` is positive.

    The estimate and its interval are kept within `ends`.
    """

    def __init__(
        self,
        estimate: Vector,
        error: Vector,
        question: Question,
        why: str,
        ends: tuple[float, float] = (-np.inf, np.inf),
    ) -> None:
        defined = np.isfinite(estimate) & (error > 0) & np.isfinite(error)
        super().__init__(estimate, error, np.full_like(error, np.inf), defined, question)
        self.estimate, self.why_undefined, self.ends = np.clip(estimate, *ends), why, ends


class TwoSample(Studentised):
    """From two arms' statistics, as rows, and the `spread` that a `TTest` makes of them."""

    def __init__(
        self, n: Vector, mean: Vector, variance: Vector, spread: Any, question: Question
    ) -> None:
        self.n, self.mean, self.variance = n, mean, variance
        squared, df, defined = spread
        super().__init__(mean[0] - mean[1], np.sqrt(squared), df, defined, question)

    def ratio(self, odds: bool = False) -> tuple[Vector, Vector, Vector]:
        with np.errstate(divide="ignore", invalid="ignore"):
            parts = self.variance / self.n
            own, other = parts * self.error**2 / parts.sum(axis=0)
            found = Comparison(self.difference, 1 / (1 / self.n).sum(axis=0), own, other, self.df)
        whole = Periods(*(np.moveaxis(a, 0, -1)[None] for a in (self.n, self.mean, self.variance)))
        return ratio_interval(whole, 0, 1, found, [self._half_width / self.error] * 2, odds)


class TTest(Method, abstract=True):
    """A test of two arms from their counts, means and variances."""

    def spread(self, n: Vector, variance: Vector) -> tuple[Vector, Vector, Flags]:
        """The squared standard error, its df, and where they are defined. Arms are rows."""
        raise NotImplementedError

    def contrast(self, data: Evidence, question: Question) -> Callable[[Any], Answer]:
        """The answer about the question's contrasts at a place, as `Answers` asks for it."""
        pairs = question.pairs

        def answer(place: Any) -> Answer:
            n, mean, variance = (
                np.array([a[:, k] for k in pairs[:, place]], float)
                for a in (data.pulls, data.means, data.variances)
            )
            with np.errstate(divide="ignore", invalid="ignore"):
                return TwoSample(n, mean, variance, self.spread(n, variance), question)

        return answer

    def answer(self, data: Evidence, question: Question) -> Answers:
        return Answers(question, len(data.arms), self.contrast(data, question))

    def assumptions(self, data: Evidence) -> str:
        return (
            "a plain A/B test: the split between the arms never changed, and the outcomes did not "
            "decide when to stop or look"
        )


class Welch(TTest):
    """Welch's test. It is undefined if an arm has one pull, or neither arm's rewards vary."""

    def spread(self, n: Vector, variance: Vector) -> tuple[Vector, Vector, Flags]:
        parts = variance / n
        squared = parts.sum(axis=0)
        df = 1 / ((parts / squared) ** 2 / (n - 1)).sum(axis=0)
        return squared, np.maximum(df, 1), squared > 0


class Naive(Welch):
    """What ignoring the design gives: Welch's test, and a one-sample t-test for each arm."""

    def answer(self, data: Evidence, question: Question) -> Answers:
        arm = partial(one_sample, data, question)
        return Answers(question, len(data.arms), self.contrast(data, question), arm)


def one_sample(data: Evidence, question: Question, arm: Any) -> Studentised:
    n = data.pulls[:, arm]
    error = np.sqrt(data.variances[:, arm] / np.maximum(n, 1))
    return Studentised(data.means[:, arm], error, n.astype(float) - 1, error > 0, question)


def scatter(n: Vector, variance: Vector) -> Vector:
    """The sum of squared deviations from the mean."""
    return np.where(n > 1, variance * (n - 1), 0.0)


class PooledT(TTest):
    """Student's test, with one variance for both arms."""

    def spread(self, n: Vector, variance: Vector) -> tuple[Vector, Vector, Flags]:
        df = n.sum(axis=0) - 2
        squared = scatter(n, variance).sum(axis=0) / df * (1 / n).sum(axis=0)
        return squared, df, squared > 0


class PublishedT(TTest):
    """The rMAB paper's test: variances over n, unpooled, on min(n) degrees of freedom.

    It keeps every run, with a variance of 0 for one pull. It is one-sided: "greater" unless the
    alternative is "less".
    """

    def spread(self, n: Vector, variance: Vector) -> tuple[Vector, Vector, Flags]:
        return (scatter(n, variance) / n**2).sum(axis=0), n.min(axis=0), n.min(axis=0) > 0

    def answer(self, data: Evidence, question: Question) -> Answers:
        side: Alternative = "less" if question.alternative == "less" else "greater"
        return super().answer(data, question._replace(alternative=side))
