"""Tests and intervals calibrated by running the design again under the null."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from rmab_fast.errors import InputError
from rmab_fast.inference.fitted import Model, Rerunning, Sample, rerun
from rmab_fast.inference.inversion import invert
from rmab_fast.inference.method import Answer, Evidence, Flags, Question, Target, Vector
from rmab_fast.model.spec import Index

_TIE = 1e-7  # discrete statistics that differ by rounding alone are ties
_LEAST_SHARE = 0.1


class Replay(Rerunning):
    """Fit the means under the null, replay the design on them, and rank the observed statistic.

    That is Welch's z for Gaussian rewards, and otherwise the signed root of the likelihood ratio.
    An interval takes up to 28 tests, so in a simulation only replications under index `intervals`
    get one, and only contrasts are tested unless `each_arm` is set.
    """

    intervals: Index = 100
    each_arm: bool = False

    def answer(self, data: Evidence, question: Question) -> dict[Target, Answer]:
        if question.alpha * (self.replays + 1) < 1:
            raise InputError(
                f"Replay.replays = {self.replays}: should be at least "
                f"{np.ceil(1 / question.alpha) - 1:.0f}, or no test at alpha = {question.alpha} "
                "can reject"
            )
        model, each_arm = self.model(data), self.each_arm or question.each_arm
        targets = question.targets(len(data.arms) if each_arm else 0)
        return {target: _Replayed(self, model, data, target, question) for target in targets}


class _Replayed(Answer):
    why_undefined = (
        "an arm with one outcome, or with identical outcomes, has no sd of its own: give the "
        "rewards' sd, or state that the arms' sds are equal with sd='equal' (--sd equal)"
    )

    def __init__(
        self, method: Replay, model: Model, data: Evidence, target: Target, question: Question
    ) -> None:
        self.method, self.model, self.data, self.target = method, model, data, target
        self.question, self.two_sided = question, question._replace(alternative="two-sided")
        self.sample = Sample.of(data)
        self.error = model.error(self.sample, target)
        self.defined = self.error > 0
        self._decided: dict[tuple[bytes, str], Flags] = {}

    def _rising_p(self, r: int, null: float, question: Question, first: int) -> Iterator[float]:
        """Lower bounds on the p-value, one after the `first` replays, and last the p-value."""
        model, target, replays = self.model, self.target, self.method.replays
        sample, (low, high) = self.sample.row(r), model.limits(target)
        observed = model.statistic(sample, target, null)[0] if low <= null <= high else np.nan
        if not np.isfinite(observed):  # the null makes the data impossible
            yield float(question.directed(target.of(sample.mean)[0] - null) < 0)
            return
        arms = model.arms(sample, model.null_means(sample, target, null))
        bar, extreme, undefined = question.directed(observed) - _TIE, 0, 0
        for stage in range(replays)[:first], range(replays)[first:]:
            for replayed in rerun(self.data, r, arms, stage) if stage else ():
                statistic = model.statistic(replayed, target, null)
                extreme += int(np.count_nonzero(question.directed(statistic) >= bar))
                undefined += int(np.count_nonzero(np.isnan(statistic)))
                # The observed statistic exists, so it is ranked among the replays in which one
                # does. A null under which hardly any does must still be open to rejection.
                yield (1 + extreme) / max(1 + replays - undefined, _LEAST_SHARE * (1 + replays))

    def _accepts(self, r: int, question: Question, null: float) -> bool:
        """The p-value's decision, which for most true nulls a third of the replays settles."""
        first = 16 * int(np.ceil(0.4 * question.alpha * (self.method.replays + 1)))
        return any(p > question.alpha for p in self._rising_p(r, null, question, first))

    def _accepted(self, null: Vector | float, question: Question) -> Flags:
        nulls = np.broadcast_to(null, len(self.data)).astype(float)
        key = nulls.tobytes(), question.alternative
        if key not in self._decided:
            accepted = np.zeros(len(nulls), bool)
            for r in np.flatnonzero(self.defined).tolist():
                accepted[r] = self._accepts(r, question, nulls[r])
            self._decided[key] = accepted
        return self._decided[key]

    def covers(self, value: Vector | float) -> Flags:
        return self._accepted(value, self.two_sided)

    def rejects(self, null: Vector | float) -> Flags:
        return self.defined & ~self._accepted(null, self.question)

    def p_value(self, null: Vector | float) -> Vector:
        nulls, values = np.broadcast_to(null, len(self.data)), np.full(len(self.data), np.nan)
        for r in np.flatnonzero(self.defined).tolist():
            values[r] = max(self._rising_p(r, float(nulls[r]), self.question, self.method.replays))
        return values

    @property
    def has_interval(self) -> Flags:
        return self.defined & (self.data.start + np.arange(len(self.data)) < self.method.intervals)

    @cached_property
    def _bounds(self) -> Vector:
        bounds, centres = np.full((2, len(self.data)), np.nan), self.target.of(self.sample.mean)
        for r in np.flatnonzero(self.has_interval).tolist():
            accepts = partial(self._accepts, r, self.two_sided)
            bounds[:, r] = invert(
                accepts, centres[r], self.error[r], self.model.limits(self.target)
            )
        return bounds

    def interval(self) -> tuple[Vector, Vector]:
        return self._bounds[0], self._bounds[1]
