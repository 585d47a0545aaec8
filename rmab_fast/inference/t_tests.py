"""Two-sample t-tests, which are valid only when sampling does not adapt."""

from functools import cache, cached_property

import numpy as np
from numpy.polynomial import Chebyshev

from rmab_fast.inference.method import (
    Alternative,
    Answer,
    Evidence,
    Flags,
    Method,
    Question,
    Target,
    Vector,
)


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

    def __init__(
        self, difference: Vector, error: Vector, df: Vector, defined: Flags, question: Question
    ) -> None:
        self.difference, self.defined, self.question = difference, defined, question
        self.error, self.df = np.where(defined, error, np.nan), np.where(defined, df, 1.0)

    @cached_property
    def _half_width(self) -> Vector:
        return critical_t(self.df, self.question.alpha / 2) * self.error

    def _excess(self, null: Vector | float) -> Vector:
        return self.question.directed(self.difference - null)

    def statistic(self, null: Vector | float) -> Vector:
        """Large values speak against the null."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._excess(null) / self.error

    def interval(self) -> tuple[Vector, Vector]:
        return self.difference - self._half_width, self.difference + self._half_width

    def covers(self, value: Vector | float) -> Flags:
        return np.abs(self.difference - value) < self._half_width

    def rejects(self, null: Vector | float) -> Flags:
        if self.question.alternative == "two-sided":
            return self._excess(null) > self._half_width
        return self._excess(null) > critical_t(self.df, self.question.alpha) * self.error

    def p_value(self, null: Vector | float) -> Vector:
        from scipy.special import stdtr

        sides = 2 if self.question.alternative == "two-sided" else 1
        return sides * stdtr(self.df, -self.statistic(null))


class Normal(Studentised):
    """A method's own estimate, with a normal error. It is undefined unless `error` is positive."""

    def __init__(self, estimate: Vector, error: Vector, question: Question, why: str) -> None:
        defined = np.isfinite(estimate) & (error > 0) & np.isfinite(error)
        super().__init__(estimate, error, np.full_like(error, np.inf), defined, question)
        self.estimate, self.why_undefined = estimate, why


class TTest(Method, abstract=True):
    """A test of two arms from their counts, means and variances."""

    def spread(self, n: Vector, variance: Vector) -> tuple[Vector, Vector, Flags]:
        """The squared standard error, its df, and where they are defined. Arms are rows."""
        raise NotImplementedError

    def answer(self, data: Evidence, question: Question) -> dict[Target, Studentised]:
        answers = {}
        for contrast in question.contrasts:
            n, variance = (
                np.array([a[:, k] for k in contrast], float) for a in (data.pulls, data.variances)
            )
            with np.errstate(divide="ignore", invalid="ignore"):
                squared, df, defined = self.spread(n, variance)
            difference = contrast.of(data.means)
            answers[contrast] = Studentised(difference, np.sqrt(squared), df, defined, question)
        return answers

    def assumptions(self, data: Evidence) -> str:
        return "that neither allocation nor stopping depended on the outcomes"


class Welch(TTest):
    """Welch's test. It is undefined if an arm has one pull, or neither arm's rewards vary."""

    def spread(self, n: Vector, variance: Vector) -> tuple[Vector, Vector, Flags]:
        parts = variance / n
        squared = parts.sum(axis=0)
        df = 1 / ((parts / squared) ** 2 / (n - 1)).sum(axis=0)
        return squared, np.maximum(df, 1), squared > 0


class Naive(Welch):
    """What ignoring the design gives: Welch's test, and a one-sample t-test for each arm."""

    def answer(self, data: Evidence, question: Question) -> dict[Target, Studentised]:
        errors = np.sqrt(data.variances / data.pulls)
        arms = {
            Target(k): Studentised(data.means[:, k], error, n - 1.0, error > 0, question)
            for k, (error, n) in enumerate(zip(errors.T, data.pulls.T, strict=True))
        }
        return arms | super().answer(data, question)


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

    def answer(self, data: Evidence, question: Question) -> dict[Target, Studentised]:
        side: Alternative = "less" if question.alternative == "less" else "greater"
        return super().answer(data, question._replace(alternative=side))
