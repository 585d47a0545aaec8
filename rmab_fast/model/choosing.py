"""Choosing rules: which arm an experiment names when it ends. Each scores the arms once more."""

from typing import ClassVar

from rmab_fast.model.arms import Known
from rmab_fast.model.spec import Index, Spec
from rmab_fast.model.stopping import check_arm
from rmab_fast.native.routine import Routine
from rmab_fast.native.state import Block, arms_of, stage


class Choose(Spec, abstract=True):
    """Which arm is reported as the best."""

    rank: ClassVar[Routine]

    def parameters(self) -> tuple[float, ...]:
        return ()

    def check(self, known: Known) -> None:
        """Raise `InputError` if the rule does not fit the arms."""


@stage
def _rank_by_mean(block: Block, lo: int, hi: int, t: int) -> None:
    for arm in arms_of(block):
        sign, origin = block.sign, arm.trait.origin
        for lane in range(lo, hi):
            arm.score[lane] = sign * (origin + arm.total[lane] / arm.pulls[lane])


class LargestMean(Choose):
    """The largest sample mean, or the smallest if lower is better."""

    rank = _rank_by_mean


@stage
def _rank_by_pulls(block: Block, lo: int, hi: int, t: int) -> None:
    for arm in arms_of(block):
        for lane in range(lo, hi):
            arm.score[lane] = arm.pulls[lane]


class MostPulled(Choose):
    """The arm with the most pulls."""

    rank = _rank_by_pulls


@stage
def _name_one_arm(block: Block, lo: int, hi: int, t: int) -> None:
    for lane in range(lo, hi):
        block.winner[lane] = block.choose[0]


class FixedArm(Choose):
    """One arm, whatever the data say."""

    arm: Index = 0

    rank = _name_one_arm

    def parameters(self) -> tuple[float, ...]:
        return (self.arm,)

    def check(self, known: Known) -> None:
        check_arm("FixedArm.arm", self.arm, known)
