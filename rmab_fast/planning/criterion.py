"""What makes a trial positive: a test of its final data, or its stopping rule's decision."""

from collections.abc import Sequence
from copy import copy
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from rmab_fast.engine.replications import Replications
from rmab_fast.inference.method import Alternative, Flags, Method, Vector
from rmab_fast.inference.multiplicity import Contrasts, Correction
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.model.spec import OpenProbability, Real, Spec
from rmab_fast.model.stopping import Comparison
from rmab_fast.planning.dropout import with_dropout
from rmab_fast.planning.trials import Trials

Dropout = Annotated[Real, Field(ge=0, le=0.95)]


class Claim(Spec):
    """What a trial sets out to show, and the type I error `alpha` that it may have.

    With no `method`, a design's stopping rule decides if it has one, and otherwise `default_test`.
    A trial has power if it finds `any` or `all`, as `require` says, of the true effects. A test
    compares each contrast with `null`, such as a non-inferiority margin. Each outcome is lost with
    probability `dropout`.
    """

    alpha: Annotated[OpenProbability, Field(le=0.5)] = 0.05
    method: Method | None = None
    alternative: Alternative = "two-sided"
    contrasts: Contrasts | None = None
    correction: Correction = "none"
    require: Literal["any", "all"] = "any"
    null: Real = 0.0
    dropout: Dropout = 0.0


def planned_means(arms: Arms, horizon: int) -> Vector:
    """The target of inference in a trial that runs to its horizon."""
    if arms.drift:
        return arms.drift.average(arms.means, horizon, np.array(horizon))
    return np.array(arms.means)


class Threshold(NamedTuple):
    """A calibrated value. If even the strictest does not hold alpha, it is that one."""

    value: float
    holds: bool = True


class Criterion:
    """A rule for declaring a result. A `threshold` of None leaves it as the user gave it."""

    claim: Claim
    alpha: float
    setting: str
    """The name of its threshold."""
    sought: list[Comparison]
    """What the trial sets out to show."""
    reads_statistics = False
    """Whether it needs only each arm's pulls, mean and variance, at `rounds_read`."""
    changes_trial = False
    """Whether each threshold needs a simulation of its own."""

    def at_level(self, alpha: float) -> Self:
        """The same rule, to be calibrated to another alpha."""
        other = copy(self)
        other.alpha = alpha
        return other

    def rounds_read(self, design: Design, arms: int) -> tuple[int, ...]:
        """The rounds at which it needs each arm's statistics."""
        return (design.horizon,)

    def play(self, trials: Trials, arms: Arms, design: Design) -> Replications:
        rounds = self.rounds_read(design, len(arms))
        return trials.play(with_dropout(arms, self.claim.dropout), design, rounds)

    def check_tunable(self) -> object:
        """Raise `InputError` if it has no threshold to calibrate."""
        return None

    def is_null(self, means: Vector) -> bool:
        """Whether these means allow a false positive."""
        raise NotImplementedError

    def effects(self, means: Vector) -> list[Comparison]:
        """The differences that there are to find."""
        raise NotImplementedError

    def applied(self, design: Design, threshold: float | None) -> Design:
        return design

    def positives(self, data: Replications, threshold: float | None) -> tuple[Flags, Flags]:
        """Which replications make a false claim, and which make the true one that is sought."""
        raise NotImplementedError

    def threshold(self, trials: Trials, nulls: Sequence[Arms], design: Design) -> Threshold:
        """The most lenient one that holds alpha under every null in these trials."""
        raise NotImplementedError

    def describe(self, labels: Sequence[str], threshold: float | None) -> str:
        raise NotImplementedError
