"""Choosing rules: which arm an experiment names when it ends. Each scores the arms once more."""

import math
from typing import Any, ClassVar, Self

from rmab_fast.model.arms import Known
from rmab_fast.model.part import Part, check_arm
from rmab_fast.model.spec import Index


class Choose(Part, abstract=True):
    """Names the arm with the highest `score(self, arm, t)`, which sees every outcome.

    An arm that was dropped is passed over, unless its score is infinite.
    """

    hooks = ("score",)
    untried: ClassVar[float | None] = None


class LargestMean(Choose):
    """The largest sample mean, or the smallest if lower is better."""

    untried = -math.inf

    def score(self, arm: Any, t: int) -> float:
        return arm.mean


class MostPulled(Choose):
    """The arm with the most pulls."""

    def score(self, arm: Any, t: int) -> float:
        return arm.pulls


class FixedArm(Choose):
    """One arm, whatever the data say."""

    arm: Index = 0

    def resolve(self, known: Known) -> Self:
        check_arm("FixedArm.arm", self.arm, known)
        return self

    def score(self, arm: Any, t: int) -> float:
        return math.inf if arm.index == self.arm else 0.0
