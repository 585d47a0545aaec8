"""Tests and intervals calibrated by running the design again under the null."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from rmab_fast.inference.comparison import Comparison, arm_means, compare, matched_means
from rmab_fast.inference.concurrent import NO_OVERLAP
from rmab_fast.inference.fitted import Fit
from rmab_fast.inference.inversion import edge
from rmab_fast.inference.method import Answer, Evidence, Flags, Question, Target, Vector
from rmab_fast.inference.models import Sample
from rmab_fast.inference.needs import ends_of, is_fixed
from rmab_fast.inference.periods import Periods
from rmab_fast.inference.ratios import ratio_interval
from rmab_fast.inference.rerunning import TIE, Rerunning, rerun
from rmab_fast.inference.usual import usual_answers
from rmab_fast.model.spec import Index

_LEAST_SHARE = 0.1
_BISECTIONS = 24
_NO_SD = (
    "an arm with identical outcomes, or with only one while the other arm ran, has no sd of its "
    "own: give the rewards' sd, or state that the arms' sds are equal with sd='equal' (--sd equal)"
)


class Replay(Rerunning):
    """Fit the means under the null, replay the design on them, and rank the observed statistic.

    Arms are compared within periods, unless `concurrent` is False. An interval takes several
    tests, so in a simulation only replications under index `intervals` get one, and only contrasts
    are tested unless `each_arm` is set.
    """

    intervals: Index = 100
    each_arm: bool = False
    concurrent: bool = True

    def _is_usual(self, data: Evidence) -> bool:
        return self.concurrent and data.design is not None and is_fixed(data.design)

    def answer(self, data: Evidence, question: Question) -> Mapping[Target, Answer]:
        each_arm = self.each_arm or question.each_arm
        if self._is_usual(data):
            return usual_answers(data, question, self.sd, each_arm)
        self.check_replays(question.alpha)
        targets, ends = question.targets(len(data.arms) if each_arm else 0), ends_of(data)
        rows = [_Tests(self, fit, question, targets, ends) for fit in self.fits(data)]
        return {target: _Replayed(rows, target, question) for target in targets}

    def tests(self, data: Evidence, question: Question) -> int:
        return 0 if self._is_usual(data) else 3 * len(question.targets(len(data.arms)))

    def assumptions(self, data: Evidence) -> str:
        if self._is_usual(data):
            return f"independent subjects, and {self.collected(data)}; that needs no replays"
        if not self.concurrent:
            return f"independent subjects, means that never change, and {self.collected(data)}"
        return (
            "independent subjects, differences that stay the same while the baseline may drift, "
            f"and {self.collected(data)}"
        )


def _bias(errors: Vector) -> float:
    """Their mean, or 0 where that is within the replays' own noise."""
    clear = len(errors) > 1 and abs(errors.mean()) > 2 * errors.std() / math.sqrt(len(errors))
    return float(errors.mean()) if clear else 0.0


class _Tests:
    """The tests of one experiment."""

    def __init__(
        self, method: Replay, fit: Fit, question: Question, targets: list[Target], ends: Any
    ) -> None:
        self.method, self.fit, self.question = method, fit, question
        self.targets, self.ends = targets, ends
        self._found: dict[Target, Comparison | None] = {}
        self._observed: dict[Target, tuple[Callable[[float], Vector], float]] = {}
        self._fitted: dict[Target, tuple[float, float]] = {}
        self._replayed: dict[tuple[Target, float], Vector] = {}

    def _within(self, target: Target) -> bool:
        """Whether the target is compared within periods."""
        return self.method.concurrent and target.versus is not None

    def _studentised(self, target: Target) -> bool:
        """Whether the statistic is an estimate over its standard error, or the model's own.

        A rate's variance moves with the null, which only a likelihood ratio allows for.
        """
        if self._within(target):
            return self.fit.data.arms.family != "bernoulli"
        return self.method.concurrent and self.fit.scaled

    def _comparison(self, periods: Periods, target: Target) -> Comparison:
        fit = self.fit
        if target.versus is None:
            return arm_means(periods, fit.spread).at(target.arm)
        found = compare(periods, ([target.arm], [target.versus]), fit.spread).at(0)
        if fit.model.needs_own_sds and not fit.scaled:
            return found._replace(own=np.where(found.df > 0, found.own, np.nan))
        return found

    def _statistic(self, periods: Periods, target: Target) -> Callable[[float], Vector]:
        """As a function of the null. It is NaN where it is undefined."""
        if self._studentised(target):
            found = self._comparison(periods, target)
            error = np.where(found.error > 0, found.error, np.nan)
            return lambda null: (found.estimate - null) / error
        if self._within(target):
            n, means = matched_means(periods, target.arms)
            return partial(self.fit.model.statistic, Sample(n, means.clip(0, 1), n), Target(0, 1))
        return partial(self.fit.model.statistic, Sample.of(periods), target)

    def found(self, target: Target) -> Comparison | None:
        """The log's own comparison, unless the target is judged by the model's pooled statistic."""
        if target not in self._found:
            compared = self._within(target) or self._studentised(target)
            self._found[target] = self._comparison(self.fit.periods, target) if compared else None
        return self._found[target]

    def estimate(self, target: Target) -> tuple[float, float]:
        """With its standard error, which is NaN if the target cannot be tested."""
        found, sample = self.found(target), self.fit.sample
        if found is None:
            return target.of(sample.mean)[0], self.fit.model.error(sample, target)[0]
        return found.estimate[0], found.error[0] if self.fit.can_run else np.nan

    def observed(self, target: Target, null: float) -> float:
        if target not in self._observed:
            statistic, error = self._statistic(self.fit.periods, target), self.estimate(target)[1]
            hidden = self.fit.hidden_drift(target) if self._within(target) else 0.0
            self._observed[target] = statistic, math.sqrt(1 + hidden / error**2)
        statistic, widening = self._observed[target]
        return statistic(null)[0] / widening

    def _rerun(self, means: Vector, target: Target, replays: range) -> Iterator[Periods]:
        fit, within = self.fit, self._within(target)
        world = fit.world(means, target, drifts=within)
        return rerun(fit.data, fit.r, world, replays, self.ends if within else self.ends[-1:])

    def _replay(self, target: Target, null: float, replays: range) -> Vector:
        means = self.fit.means(target, null, drifts=self._within(target))
        chunks = self._rerun(means, target, replays)
        return np.concatenate([self._statistic(chunk, target)(null) for chunk in chunks])

    def _all_replays(self, target: Target, null: float) -> Vector:
        if (target, null) not in self._replayed:
            self._replayed[target, null] = self._replay(target, null, range(self.method.replays))
        return self._replayed[target, null]

    def _ranks(self, replayed: Vector) -> float:
        """The observed statistic exists, so it is ranked among the replays in which one does.

        A null under which hardly any does must still be open to rejection.
        """
        most = 1 + self.method.replays
        return max(most - int(np.isnan(replayed).sum()), _LEAST_SHARE * most)

    def p_value(self, target: Target, null: float, question: Question, decide: bool) -> float:
        """If it is only to `decide`, a lower bound that is already above alpha will do."""
        (low, high), replays = self.fit.limits(target), range(self.method.replays)
        observed = self.observed(target, null) if low <= null <= high else np.nan
        if not np.isfinite(observed):  # the null makes the data impossible
            return float(question.directed(self.estimate(target)[0] - null) < 0)

        def share(replayed: Vector) -> float:
            extreme = question.directed(replayed) >= question.directed(observed) - TIE
            return (1 + np.count_nonzero(extreme)) / self._ranks(replayed)

        first = 16 * math.ceil(0.4 * question.alpha * (len(replays) + 1))
        if not decide or first >= len(replays):
            return share(self._all_replays(target, null))
        early = self._replay(target, null, replays[:first])  # they settle most true nulls
        if share(early) > question.alpha:
            return share(early)
        return share(np.concatenate([early, self._replay(target, null, replays[first:])]))

    def _critical(self, replayed: Vector) -> float:
        """The largest size of the observed statistic that a two-sided test would accept."""
        sizes = np.sort(np.abs(replayed[~np.isnan(replayed)]))
        place = int(self.question.alpha * self._ranks(replayed) + 1e-9)
        return math.inf if not place else sizes[-place] + TIE if place <= len(sizes) else 0.0

    def _at_the_fit(self, target: Target) -> tuple[float, float]:
        """Its critical value and its estimate's bias at the fitted means.

        One set of replays serves all the targets that have the same periods.
        """
        if target not in self._fitted:
            within = self._within(target)
            targets = [other for other in self.targets if self._within(other) == within]
            means = self.fit.means(drifts=within)

            def measured(chunk: Periods, target: Target) -> tuple[Vector, Vector]:
                truth = float(target.of(means))
                statistic = self._statistic(chunk, target)(truth)
                if not within:
                    return statistic, np.zeros_like(statistic)
                return statistic, matched_means(chunk, target.arms)[1] @ (1, -1) - truth

            chunks = self._rerun(means, targets[0], range(self.method.replays))
            found = np.concatenate([[measured(c, t) for t in targets] for c in chunks], axis=-1)
            for each, (statistic, errors) in zip(targets, found, strict=True):
                self._fitted[each] = self._critical(statistic), _bias(errors[~np.isnan(errors)])
        return self._fitted[target]

    def corrected(self, target: Target) -> float:
        """The estimate, less the bias that a concurrent one shows in replays."""
        estimate = self.estimate(target)[0]
        if not self._within(target):
            return estimate
        return float(np.clip(estimate - self._at_the_fit(target)[1], *self.fit.limits(target)))

    def _null_at(self, target: Target, side: int, size: float) -> float:
        """The null, on one side of the estimate, under which the statistic has this size."""
        (centre, error), limit = self.estimate(target), self.fit.limits(target)[side > 0]
        if self._studentised(target) or not self.fit.model.is_family:
            slope = abs(self.observed(target, centre + error))  # the statistic is a straight line
            return float(np.clip(centre + side * size * error / slope, *self.fit.limits(target)))
        inner, outer = centre, limit if math.isfinite(limit) else centre + side * error
        while outer != limit and abs(self.observed(target, outer)) < size:
            outer += outer - centre
        for _ in range(_BISECTIONS):
            middle = (inner + outer) / 2
            within = abs(self.observed(target, middle)) < size
            inner, outer = (middle, outer) if within else (inner, middle)
        return outer

    def bound(self, target: Target, side: int) -> float:
        """One end of the interval. It agrees with the test of the question's own null."""
        (low, high), centre = self.fit.limits(target), self.estimate(target)[0]
        limit, null = (low, high)[side > 0], self.question.null
        reach = abs(self.observed(target, limit)) if math.isfinite(limit) else math.inf
        known = {0.0: max(self._at_the_fit(target)[0], 1.0)}
        if target.versus is not None and side * (null - centre) > 0 and low < null < high:
            known[abs(self.observed(target, null))] = self._critical(
                self._all_replays(target, null)
            )

        def critical(size: float) -> float:
            value = self._null_at(target, side, size)
            possible = math.isfinite(self.observed(target, value))
            return self._critical(self._all_replays(target, value)) if possible else 0.0

        size = edge(critical, known, reach if reach >= 0 else math.inf)
        return limit if size >= reach or math.isinf(size) else self._null_at(target, side, size)


class _Replayed(Answer):
    def __init__(self, rows: list[_Tests], target: Target, question: Question) -> None:
        self.rows, self.target, self.question = rows, target, question
        estimate, self.error = np.array([row.estimate(target) for row in rows]).T
        self.defined = (self.error > 0) & ~np.isnan(estimate)
        self.why_undefined = NO_OVERLAP if np.isnan(estimate).any() else _NO_SD
        self._decided: dict[tuple[bytes, str], Flags] = {}

    @cached_property
    def estimate(self) -> Vector | None:  # type: ignore[override]
        if not self.rows[0].method.concurrent:
            return None
        rows = zip(self.rows, self.defined, strict=True)
        return np.array([row.corrected(self.target) if ok else np.nan for row, ok in rows])

    def _p_values(self, null: Vector | float, question: Question, decide: bool) -> Vector:
        nulls, values = np.broadcast_to(null, len(self.rows)), np.full(len(self.rows), np.nan)
        for r in np.flatnonzero(self.defined).tolist():
            values[r] = self.rows[r].p_value(self.target, float(nulls[r]), question, decide)
        return values

    def _accepted(self, null: Vector | float, question: Question) -> Flags:
        key = np.broadcast_to(null, len(self.rows)).astype(float).tobytes(), question.alternative
        if key not in self._decided:
            self._decided[key] = self._p_values(null, question, decide=True) > question.alpha
        return self._decided[key]

    def covers(self, value: Vector | float) -> Flags:
        return self._accepted(value, self.question._replace(alternative="two-sided"))

    def rejects(self, null: Vector | float) -> Flags:
        return self.defined & ~self._accepted(null, self.question)

    def p_value(self, null: Vector | float) -> Vector:
        return self._p_values(null, self.question, decide=False)

    @property
    def has_interval(self) -> Flags:
        index = self.rows[0].fit.data.start + np.arange(len(self.rows))
        return self.defined & (index < self.rows[0].method.intervals)

    @cached_property
    def _bounds(self) -> Vector:
        bounds = np.full((2, len(self.rows)), np.nan)
        for r in np.flatnonzero(self.has_interval).tolist():
            bounds[:, r] = list(map(partial(self.rows[r].bound, self.target), (-1, 1)))
        return bounds

    def interval(self) -> tuple[Vector, Vector]:
        return self._bounds[0], self._bounds[1]

    def ratio(self, odds: bool = False) -> tuple[Vector, Vector, Vector] | None:
        """Of one log. Each bound takes the critical value of the difference's on that side."""
        (row,) = self.rows
        if (found := row.found(self.target)) is None:
            return None
        critical = np.abs([row.observed(self.target, bound) for bound in self._bounds[:, 0]])
        # A bound at the end of the range tells only that its critical value is larger.
        stopped = np.equal(self._bounds[:, 0], row.fit.limits(self.target))
        critical = np.where(stopped, np.fmax(critical, critical[::-1]), critical)
        return ratio_interval(row.fit.periods, *self.target, found, critical, odds)
