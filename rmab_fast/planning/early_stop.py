"""Trials that are decided by their stopping rule."""

import math
from collections.abc import Sequence
from functools import cache, partial
from itertools import permutations
from typing import Any

import numpy as np

from rmab_fast.engine.replications import Replications
from rmab_fast.errors import InputError
from rmab_fast.inference.method import Flags, Vector
from rmab_fast.inference.summary import Analysis
from rmab_fast.model.arms import Arms
from rmab_fast.model.control import control_among
from rmab_fast.model.design import Design
from rmab_fast.model.part import Context
from rmab_fast.model.spec import validated
from rmab_fast.model.stopping import Comparison, Dial, Stop
from rmab_fast.planning.criterion import Claim, Criterion, Threshold
from rmab_fast.planning.search import first_reaching, probit, probit_error
from rmab_fast.planning.trials import Trials

_NOTCH = 0.002  # between the thresholds that are tried, on a log scale


def _notch_of(dial: Dial, value: float) -> int:
    """Notch 0 is the lenient end."""
    return round(abs(math.log((value - dial.origin) / (dial.lenient - dial.origin))) / _NOTCH)


def _value_at(dial: Dial, notch: int) -> float:
    """Its distance from the origin has four digits."""
    near, far = dial.lenient - dial.origin, dial.strict - dial.origin
    distance = near * math.exp(math.copysign(notch * _NOTCH, abs(far) - abs(near)))
    return float(f"{dial.origin + float(f'{distance:.4g}'):.14g}")


def _checked(dial: Dial | None, stop: Stop) -> Dial | None:
    if dial is None:
        return None
    name = f"{type(stop).__name__}.dial"
    dial = validated(name, dial, Dial)
    near, far = dial.lenient - dial.origin, dial.strict - dial.origin
    if near * far <= 0 or near == far:
        raise InputError(
            f"{name} = {dial}: its ends should differ, and be on one side of its origin"
        )
    for end in dial.lenient, dial.strict:
        stop.tuned(dial.setting, end)
    middle = dial.origin + math.copysign(math.sqrt(near * far), near)
    inside = (
        dial.start is not None and (dial.start - dial.lenient) * (dial.start - dial.strict) <= 0
    )
    return dial if inside else dial._replace(start=middle)


def _asserted(
    claim: Claim, arms: Arms, design: Design, stop: Stop, control: int | None
) -> list[Comparison]:
    """The rule's own comparisons, or else each arm against every other, as far as the plan asks."""
    own, sign = stop.comparisons(Context(len(arms), design)), design.sign
    if claim.contrasts is None and claim.alternative == "two-sided" and own is not None:
        return own
    pairs = Analysis(contrasts=claim.contrasts).question(arms).contrasts
    if claim.contrasts is None and own is not None:
        pairs = tuple(pair for pair in pairs if any(set(pair) == set(each[:2]) for each in own))
    elif claim.contrasts is None and claim.alternative == "two-sided" and control is None:
        return [Comparison(*pair, sign) for pair in permutations(range(len(arms)), 2)]
    sides = {"two-sided": (1, -1), "greater": (sign,), "less": (-sign,)}[claim.alternative]
    wanted: Any = [
        [tuple(pair)[::side] for side in sides] for pair in pairs
    ]  # the better arm first
    if own is None:
        return [Comparison(arm, versus, sign) for ways in wanted for arm, versus in ways]
    found = [[each for each in own if each[:2] in ways] for ways in wanted]
    if not (found and all(found)):
        raise InputError(
            f"{type(stop).__name__} decides this trial, and can only declare that "
            f"{', '.join(each.in_words(arms.labels) for each in own[:8])}. Make contrasts and "
            f"alternative = {claim.alternative!r} agree with that, or leave them out"
        )
    return [each for matches in found for each in matches]


class EarlyStop(Criterion):
    """A false positive is declaring an arm better when it is not; power is declaring one that is.

    A control that is declared better may be a false positive, but is never what the trial seeks.
    """

    changes_trial = True

    def __init__(self, claim: Claim, arms: Arms, design: Design, stop: Stop) -> None:
        self.claim, self.alpha, self.stop = claim, claim.alpha, stop
        named = control_among(["", *arms.labels]) - 1
        control = named if named >= 0 else stop.control_arm(design)
        self.asserted = _asserted(claim, arms, design, stop, control)
        self.sought = [each for each in self.asserted if each.arm != control or each.versus is None]
        if not self.sought:
            raise InputError(
                f"alternative = {claim.alternative!r} with lower_is_better = "
                f"{design.lower_is_better} only asks whether the control is the better arm: "
                "reverse the alternative or the contrasts"
            )
        self.dial = _checked(stop.dial(arms.known), stop)
        self.setting = self.dial.setting if self.dial else ""
        # Each search starts where the last one ended, with the null that was then the worst.
        self._notch = _notch_of(self.dial, self.dial.start or 0.0) if self.dial else 0
        self._worst = 0
        self._settled: Trials | None = None

    def check_tunable(self) -> Dial:
        if self.dial is None:
            raise InputError(
                f"{type(self.stop).__name__} has no threshold to calibrate: give it a method "
                "dial(self, known) that returns a Dial, or plan it with calibrate=False"
            )
        return self.dial

    def is_null(self, means: Vector) -> bool:
        """As for a two-sided test, arms that are compared both ways have to tie."""
        pairs = {each[:2] for each in self.sought}
        excesses = ((each.excess(means), (each.versus, each.arm) in pairs) for each in self.sought)
        return any(excess == 0 or (excess < 0 and not both) for excess, both in excesses)

    def effects(self, means: Vector) -> list[Comparison]:
        """For each arm that can rightly be declared, its closest comparison."""
        descending = sorted(self.sought, key=lambda each: -each.excess(means))
        closest = {each.arm: each for each in descending}
        return [each for each in closest.values() if each.excess(means) > 0]

    def applied(self, design: Design, threshold: float | None) -> Design:
        if threshold is None:
            return design
        return design.replace(stop=self.stop.tuned(self.setting, threshold))

    def positives(self, data: Replications, threshold: float | None) -> tuple[Flags, Flags]:
        declared, truth = np.asarray(self.stop.declared(data), bool), data.truth()
        false, due = np.zeros((2, *truth.shape), bool)
        for each in self.asserted:
            false[:, each.arm] |= each.excess(truth) <= 0
        due[:, [each.arm for each in self.sought]] = True
        due &= ~false
        found = (declared & due).any(axis=1)
        if self.claim.require == "all":
            found &= (declared | ~due).all(axis=1)
        return (declared & false).any(axis=1), found

    def threshold(self, trials: Trials, nulls: Sequence[Arms], design: Design) -> Threshold:
        """A value tried costs a simulation, so one within Monte Carlo error of alpha will do."""
        dial, count = self.check_tunable(), trials.replications
        last, noise = _notch_of(dial, dial.strict), probit_error(self.alpha, count)
        low, high = sorted((dial.lenient, dial.strict))

        def value_at(notch: int) -> float:
            return min(max(_value_at(dial, notch), low), high)

        @cache
        def error(null: int, value: float) -> float:
            data = self.play(trials, nulls[null], self.applied(design, value))
            return float(self.positives(data, value)[0].mean())

        def margin(null: int, notch: int) -> float:
            """In standard errors; it is 0 at half of one above alpha."""
            share = error(null, value_at(notch))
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
                    slope=dial.slope * _NOTCH / noise,
                    stride=round(2 / _NOTCH),
                    tolerance=1.0,
                )
                self._notch, self._worst = last if found is None else found, null
        return Threshold(value_at(self._notch), margin(self._worst, self._notch) >= 0)

    def describe(self, labels: Sequence[str], threshold: float | None) -> str:
        claims = [each.in_words(labels) for each in self.asserted]
        best = len(claims) > 2 and len(claims) == len(labels) * (len(labels) - 1)
        what = "an arm is the best" if best else " or ".join(claims)
        value = "" if threshold is None else f", with {self.setting} = {threshold}"
        return f"{type(self.stop).__name__} declares that {what}{value}"
