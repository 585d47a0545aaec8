"""Trials that are decided by their stopping rule."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from rmab_fast.engine.replications import Replications
from rmab_fast.inference.method import Flags, Target, Vector
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.model.posterior_stops import PosteriorStop
from rmab_fast.model.stopping import (
    Decision,
    GapStop,
    LilStop,
    MeanStop,
    SequentialTest,
    Stop,
)
from rmab_fast.planning.criterion import Claim, Criterion, Threshold
from rmab_fast.planning.search import first_reaching, probit, probit_error
from rmab_fast.planning.trials import Trials

_NOTCH = 0.002  # between the thresholds that are tried, on a log scale


class _Dial(NamedTuple):
    """A stopping rule's threshold as `value(x)`, from lenient at x = 0 to strict at `end`.

    `slope` is roughly how fast the probit of the type I error falls with x.
    """

    setting: str
    value: Callable[[float], float]
    end: float
    start: float
    slope: float


def _short(value: float) -> float:
    return float(f"{value:.4g}")


def _dial(stop: Stop, arms: Arms) -> _Dial:
    if isinstance(stop, PosteriorStop):
        # Posterior probabilities are integrated to about six digits.
        return _Dial("superiority", lambda x: round(1 - _short(math.exp(-x) / 2), 10), 12, 4, 0.45)
    if isinstance(stop, SequentialTest):
        return _Dial("alpha", lambda x: _short(0.999 * math.exp(-x)), 20, 1, 0.45)
    if isinstance(stop, LilStop):
        return _Dial("ratio", lambda x: _short(math.exp(x)), 21, 2, 1.0)
    unit = max((sd for sd in arms.sds if 0 < sd < math.inf), default=1.0)
    setting = {GapStop: "gap", MeanStop: "width"}[type(stop)]
    return _Dial(setting, lambda x: _short(unit * math.exp(x - 7)), 21, 8, 2.0)


class EarlyStop(Criterion):
    """A trial is positive if its rule fires, and rightly so if it then names a best arm."""

    changes_trial = True

    def __init__(self, claim: Claim, arms: Arms, design: Design, stop: Stop) -> None:
        self.claim, self.alpha = claim, claim.alpha
        self.stop, self.sign, self.dial = stop, design.sign, _dial(stop, arms)
        self.setting, self.compared = self.dial.setting, tuple(range(len(arms)))
        if isinstance(stop, SequentialTest):
            self.compared = stop.arm, stop.versus
        # Each search starts where the last one ended, with the null that was then the worst.
        self._notch, self._worst = round(self.dial.start / _NOTCH), 0
        self._settled: Trials | None = None

    def _merits(self, means: Vector) -> Vector:
        """The compared arms' means, larger being better; MeanStop compares one with a boundary."""
        if isinstance(stop := self.stop, MeanStop):
            own = means[..., stop.arm]
            side = 1 if stop.side == "above" else -1
            return side * np.stack([np.full_like(own, stop.boundary), own], axis=-1)
        return self.sign * means[..., self.compared]

    def is_null(self, means: Vector) -> bool:
        merits = self._merits(means)
        if isinstance(self.stop, MeanStop):
            return bool(merits[1] <= merits[0])
        return bool((merits == merits.max()).sum() > 1)

    def effects(self, means: Vector) -> list[Target]:
        merits = self._merits(means)
        if isinstance(self.stop, MeanStop):
            return [] if self.is_null(means) else [Target(self.stop.arm)]
        if not np.ptp(merits):
            return []
        next_best = np.where(merits < merits.max(), merits, -np.inf).argmax()
        return [Target(self.compared[merits.argmax()], self.compared[next_best])]

    def applied(self, design: Design, threshold: float | None) -> Design:
        if threshold is None:
            return design
        return design.replace(stop=self.stop.replace(**{self.setting: threshold}))

    def positives(self, data: Replications, threshold: float | None) -> tuple[Flags, Flags]:
        fired, truth = data.decision == Decision.SUCCESS, data.truth()
        if isinstance(self.stop, MeanStop):
            return fired, fired
        named = self.sign * truth[np.arange(len(data)), data.chosen]
        return fired, fired & (named >= self._merits(truth).max(axis=1))

    def threshold(self, trials: Trials, nulls: Sequence[Arms], design: Design) -> Threshold:
        """A value tried may cost a simulation, so one within Monte Carlo error of alpha will do."""
        count, last = trials.replications, round(self.dial.end / _NOTCH)
        noise = probit_error(self.alpha, count)

        @cache
        def error(null: int, value: float) -> float:
            data = trials.play(nulls[null], self.applied(design, value))
            return float(self.positives(data, value)[0].mean())

        def margin(null: int, notch: int) -> float:
            """In standard errors; it is 0 at half of one above alpha."""
            share = error(null, self.dial.value(notch * _NOTCH))
            return (probit(self.alpha) - probit(share, count)) / noise + 0.5

        first, warm, self._settled = self._worst, trials is self._settled, trials
        for null in sorted(range(len(nulls)), key=lambda null: null != first):
            # A value that was settled at a nearby horizon stays, unless it is clearly too strict.
            now = margin(null, self._notch)
            if now < 0 or (null == first and not (warm and now < 2)):
                found = first_reaching(
                    partial(margin, null),
                    self._notch,
                    last,
                    slope=self.dial.slope * _NOTCH / noise,
                    stride=round(2 / _NOTCH),
                    tolerance=1.0,
                )
                self._notch, self._worst = last if found is None else found, null
        holds = margin(self._worst, self._notch) >= 0
        return Threshold(self.dial.value(self._notch * _NOTCH), holds)

    def describe(self, labels: Sequence[str], threshold: float | None) -> str:
        value = getattr(self.stop, self.setting) if threshold is None else threshold
        return f"{type(self.stop).__name__} fires, with {self.setting} = {value}"
