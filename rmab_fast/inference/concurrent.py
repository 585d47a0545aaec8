"""Intervals that hold under any allocation, a drifting baseline and repeated looks."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, Literal

import numpy as np

from rmab_fast.inference.comparison import Comparison, arm_means, compare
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
from rmab_fast.inference.needs import periods_of, spread_of, support_of
from rmab_fast.inference.ratios import ratio_interval
from rmab_fast.model.boundary import mixture_precision, normal_mixture
from rmab_fast.model.spec import PerArm, Positive

NO_OVERLAP = (
    "an arm has no outcome, or no period holds both arms, so that a difference between them "
    "cannot be told from a change over time"
)
NO_SPREAD = "the outcomes do not vary within any period, so the rewards' sd has to be given"


class _Bounded(Answer):
    """An estimate whose error times its information is taken as a martingale."""

    def __init__(
        self,
        found: Comparison,
        rho: float,
        question: Question,
        ends: tuple[float, float],
        ratio: Callable[..., Any] | None = None,
    ) -> None:
        self.found, self.rho, self.question, self.ends = found, rho, question, ends
        self.estimate, self.defined, self._ratio = found.estimate, found.error > 0, ratio
        self.why_undefined = NO_SPREAD if found.information.all() else NO_OVERLAP
        self.error = np.where(self.defined, found.error, np.nan)
        self.information = np.where(self.defined, found.information, np.nan)
        boundary = normal_mixture(self.information, rho, question.alpha)
        self.critical = boundary / np.sqrt(self.information)

    def statistic(self, null: Vector | float) -> Vector:
        """Large values speak against the null."""
        return self.question.directed(self.found.estimate - null) / self.error

    def interval(self) -> tuple[Vector, Vector]:
        centre, half = self.found.estimate, self.critical * self.error
        return np.clip(centre - half, *self.ends), np.clip(centre + half, *self.ends)

    def rejects(self, null: Vector | float) -> Flags:
        return self.statistic(null) > self.critical

    def p_value(self, null: Vector | float) -> Vector:
        """The least α at which the interval, with the same mixture, would exclude the null."""
        z, gain = np.maximum(self.statistic(null), 0.0), self.information / self.rho
        return np.minimum(np.exp((np.log1p(gain) - z**2 * gain / (1 + gain)) / 2), 1.0)

    def ratio(self, odds: bool = False) -> tuple[Vector, Vector, Vector] | None:
        return self._ratio and self._ratio(self.found, [self.critical] * 2, odds)


class Concurrent(Method):
    """Compare arms within periods, against a boundary that holds at every round.

    An arm's own row is about its mean over the rounds in which it was pulled. `sd` is the rewards'
    known sd, one for each arm, or "equal". The intervals are tightest at `tightest` outcomes an
    arm, which must not be chosen from the data.
    """

    sd: PerArm | Literal["equal"] | None = None
    tightest: Positive = 300.0

    def answer(self, data: Evidence, question: Question) -> Answers:
        spread, pairs = spread_of(data, self.sd), question.pairs
        rho, support = mixture_precision(self.tightest, question.alpha), support_of(data)
        found = Comparison.joined(compare(part, pairs, spread) for part in periods_of(data))

        @cache
        def means() -> Comparison:
            return Comparison.joined(arm_means(part, spread) for part in periods_of(data))

        def ratio(place: Any, *rest: Any) -> Any:
            (periods,) = periods_of(data)
            return ratio_interval(periods, pairs[0, place], pairs[1, place], *rest)

        def contrast(place: Any) -> Answer:
            # Two arms of n outcomes each give their difference an information of n/2.
            ends = limits(support, contrast=True)
            return _Bounded(found.at(place), rho / 2, question, ends, partial(ratio, place))

        def arm(place: Any) -> Answer:
            return _Bounded(means().at(place), rho, question, support)

        return Answers(question, len(data.arms), contrast, arm)

    def assumptions(self, data: Evidence) -> str:
        return (
            "only that subjects are independent and that the arms' differences stay the same over "
            "time: allocation may adapt, the baseline may drift, and you may look at any time"
        )
