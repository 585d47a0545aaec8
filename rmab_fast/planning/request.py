"""A sample-size question: its checks, its defaults, and its twin with equal allocation."""

import math
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from rmab_fast.errors import InputError
from rmab_fast.inference.needs import is_fixed
from rmab_fast.inference.t_tests import TTest, Welch
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.model.policies import RoundRobin
from rmab_fast.planning.calibration import (
    check_nulls,
    check_scenario,
    criterion_of,
    enough_replications,
)
from rmab_fast.planning.criterion import Claim, Criterion, planned_means
from rmab_fast.planning.nulls import default_nulls
from rmab_fast.planning.power import PowerCurve
from rmab_fast.planning.search import probit
from rmab_fast.planning.trials import Trials, at_horizon

_PATIENCE = 100  # the default search gives up at this multiple of the normal approximation
_LONGEST = 10**7  # by default


def equal_allocation(design: Design) -> Design:
    """The arms in turn, under the same rules for stopping."""
    timing = {} if design.stop else {"batches": None, "delay": 0}
    return design.replace(policy=RoundRobin(), randomizer=None, allocation=None, **timing)


def _normal_horizon(
    arms: Arms, design: Design, criterion: Criterion, claim: Claim, power: float
) -> float:
    """What a z-test with equal allocation needs, as a first guess."""
    means, variances = planned_means(arms, design.horizon), np.square(arms.sds)
    effects = criterion.effects(means)
    if not effects:
        raise InputError(
            f"no horizon gives power {power}: {arms!r} has no effect for this rule to find "
            f"({criterion.describe(arms.labels, None)}). Check the means, the contrasts and the "
            "alternative. To show non-inferiority, give the margin"
            + (" to ControlStop" if criterion.changes_trial else " as null, such as null = -0.1")
        )
    sides = 2 if claim.alternative == "two-sided" else 1
    needs = []
    for effect in effects:
        arm, versus = effect.arm, effect.versus
        if versus is None or not np.isfinite(variances).all():
            return design.horizon
        spread = math.sqrt(variances[arm] + variances[versus])
        z = (probit(power) - probit(claim.alpha / sides)) * spread / abs(effect.excess(means))
        needs.append(len(arms) * min(z, 1e50) ** 2 / (1 - claim.dropout))
    return max(needs) if claim.require == "all" else min(needs)


@dataclass(frozen=True)
class Request:
    """A sample-size question that has passed every check, so that only simulating is left."""

    curve: PowerCurve
    power: float
    guess: float
    longest: int
    replications: int
    seed: int

    @classmethod
    def of(
        cls,
        arms: Arms,
        design: Design,
        claim: Claim,
        *,
        power: float,
        nulls: tuple[Arms, ...] | None,
        calibrate: bool,
        max_horizon: int | None,
        replications: int | None,
        seed: int,
    ) -> "Request":
        if power <= claim.alpha:
            raise InputError(f"power = {power}: should be above alpha, {claim.alpha}")
        if calibrate and claim.correction != "none":
            raise InputError(
                f"correction = {claim.correction!r} needs calibrate=False: a calibrated critical "
                "value already holds the family-wise error"
            )
        check_scenario(arms, design, len(arms))
        design = design.resolve(arms.known)
        criterion = criterion_of(claim, arms, design)
        guess = _normal_horizon(arms, design, criterion, claim, power)
        if calibrate:
            criterion.check_tunable()
        if nulls is None:
            # With fixed shares, a test of some arms does not depend on the others.
            nulls = default_nulls(arms, criterion.sought, partial=not is_fixed(design))
            partly_null = criterion.is_null(planned_means(arms, design.horizon))
            nulls = tuple(dict.fromkeys(nulls + (arms,) * partly_null))
        check_nulls(nulls, design, criterion, len(arms))
        if max_horizon is None:
            max_horizon = int(float(f"{min(_PATIENCE * max(guess, len(arms)), _LONGEST):.1g}"))
            max_horizon = max(max_horizon, design.horizon)
            if guess > max_horizon:
                raise InputError(
                    f"power {power} needs about {guess:.2g} rounds even with equal allocation, and "
                    f"the search stops at {max_horizon:,}: give a larger max_horizon to go on"
                )
        if max_horizon < len(arms):
            raise InputError(f"max_horizon = {max_horizon}: should be at least {len(arms)}")
        count = enough_replications(replications, claim.alpha)
        if count * (1 - power) < 5:
            raise InputError(f"power = {power}: needs at least {5 / (1 - power):,.0f} replications")
        if claim.method and not criterion.reads_statistics:  # it objects only once it sees data
            brief = at_horizon(design, min(design.horizon, 10 * len(arms)))
            criterion.positives(Trials(1, seed).play(arms, brief), 0.5 if calibrate else None)
        curve = PowerCurve(arms, design, nulls, criterion, calibrate)
        return cls(curve, power, guess, max_horizon, count, seed)

    def evenly(self) -> "Request":
        """The same question for equal allocation, where a t-test is valid."""
        curve, claim = self.curve, self.curve.criterion.claim
        if claim.method and not isinstance(claim.method, TTest):
            claim = claim.replace(method=Welch())
        design = equal_allocation(curve.design)
        # A stopping rule keeps its control, even if only the allocation's share made it one.
        own = curve.criterion.changes_trial
        criterion = copy(curve.criterion) if own else criterion_of(claim, curve.arms, design)
        even = PowerCurve(curve.arms, design, curve.nulls, criterion, curve.calibrated)
        return replace(self, curve=even)
