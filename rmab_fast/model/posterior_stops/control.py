"""Decisions on each arm against a control."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal, Self

import numpy as np

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Known
from rmab_fast.model.laws.difference import run_ahead
from rmab_fast.model.part import Context, State
from rmab_fast.model.policies import Thompson
from rmab_fast.model.posterior_stops.base import (
    BayesianStop,
    High,
    Low,
    compared,
    decide,
    drop_arm,
    still_in,
)
from rmab_fast.model.spec import NonNegative, Real
from rmab_fast.model.stopping import Comparison, Decision, Outcome
from rmab_fast.model.thresholds import ByLook, Spending, in_force


class ControlStop(BayesianStop):
    """Interim decisions on each arm's *benefit*: how much better its mean is than the control's.

    The control is arm 0. With b = P(benefit > `margin`), each look does this in order:

    1. Drop each arm with b < `inferiority`.
    2. Declare superior each arm with b > `superiority`. Then `on_success` is to "stop" the trial,
       or to "continue" without those arms. Or it is to "promote" the arm with the largest b, and no
       other, to be the control, drop the old one, and start again.
    3. Drop each arm with P(|benefit| < `equivalence_margin`) > `equivalence`, and then each with
       P(benefit < `futility_margin`) > `futility`. With `first_control_only`, only against arm 0.

    The trial ends when only the control is left. A negative `margin` tests non-inferiority. A
    threshold may be a list, with a value for each look, and `superiority` may be a `Spending`. The
    `posterior` is that of the design's own `Thompson`, or else of `Thompson()`.
    """

    superiority: ByLook[High] | Spending = 0.99
    inferiority: ByLook[Low] = 0.01
    futility: ByLook[High] | None = None
    futility_margin: Real = 0.0
    equivalence: ByLook[High] | None = None
    equivalence_margin: NonNegative = 0.0
    on_success: Literal["stop", "continue", "promote"] = "stop"
    _: KW_ONLY
    margin: Real = 0.0
    first_control_only: bool = False
    posterior: Thompson | None = None

    # `versus` is the control that an arm was last compared with, and `superior_at` the round at
    # which it was declared superior, which outlasts a promoted arm's later defeat.
    state = State(
        decision=0, decided_at=0, superior_at=0, versus=0, p_better=0, p_futile=0, p_equivalent=0
    )
    by_look: ClassVar[dict[str, float]] = {
        "superiority": 1.0,
        "inferiority": 0.0,
        "futility": 1.0,
        "equivalence": 1.0,
    }

    def _check(self) -> None:
        super()._check()
        promotes = self.on_success == "promote"
        if self.futility_margin and self.futility is None:
            raise InputError("ControlStop.futility_margin needs a futility threshold, such as 0.9")
        if self.margin and promotes:
            raise InputError(
                f"ControlStop.margin = {self.margin}: should be 0 with on_success = 'promote'"
            )
        if self.first_control_only and not promotes:
            raise InputError("ControlStop.first_control_only needs on_success = 'promote'")

    def resolve(self, known: Known) -> Self:
        if known.control:
            raise InputError(
                f"ControlStop compares with the first arm, but by its name arm {known.control} is "
                "the control: list it first"
            )
        return super().resolve(known)

    @property
    def drops_arms(self) -> bool:
        return True

    @property
    def decisions(self) -> tuple[Decision, ...]:
        asked = {Decision.FUTILITY: self.futility, Decision.EQUIVALENCE: self.equivalence}
        return Decision.SUCCESS, Decision.INFERIORITY, *(each for each in asked if asked[each])

    def control_arm(self, design: Any) -> int:
        return 0

    def comparisons(self, context: Context) -> list[Comparison]:
        sign = context.design.sign
        return [Comparison(k, 0, sign, self.margin) for k in range(1, context.arms)]

    def declared(self, data: Any) -> Any:
        return data.state["superior_at"] > 0

    def constants(self, context: Context) -> dict[str, Any]:
        return super().constants(context) | {
            "integral": self._differences.ahead.address,
            "stops": self.on_success == "stop",
            "promotes": self.on_success == "promote",
            "tests_futility": self.futility is not None,
        }

    def ahead(self: Any, arms: Any, k: int, control: int, margin: float) -> float:
        """P(benefit > margin), or NaN while an arm has neither a prior nor an outcome."""
        if arms.n[k] == 0 or arms.n[control] == 0:
            return np.nan
        (a, b), (other_a, other_b) = self.terms_of(arms, k), self.terms_of(arms, control)
        return run_ahead(self.integral, a, b, other_a, other_b, margin)

    def compare(self: Any, arms: Any, control: int, t: int) -> int:
        """Step 1. Returns the arm with the largest b if that is superior, or else -1."""
        leader, most = -1, in_force(self.superiority_by_look, t)
        for k in range(len(arms.n)):
            if arms.dropped[k] == 0 and k != control:
                arms.p_better[k] = chance = self.ahead(arms, k, control, self.margin)
                arms.versus[k], arms.p_futile[k], arms.p_equivalent[k] = control, np.nan, np.nan
                if chance < in_force(self.inferiority_by_look, t):
                    drop_arm(arms, k, Decision.INFERIORITY, t)
                elif chance > most:
                    leader, most = k, chance
        return leader

    def prune(self: Any, arms: Any, k: int, control: int, t: int) -> None:
        """Step 3, for one arm."""
        margin = self.equivalence_margin
        if margin > 0:
            above = self.ahead(arms, k, control, margin)
            arms.p_equivalent[k] = abs(self.ahead(arms, k, control, -margin) - above)
        if self.tests_futility:
            arms.p_futile[k] = 1 - self.ahead(arms, k, control, self.futility_margin)
        if arms.p_equivalent[k] > in_force(self.equivalence_by_look, t):
            drop_arm(arms, k, Decision.EQUIVALENCE, t)
        elif arms.p_futile[k] > in_force(self.futility_by_look, t):
            drop_arm(arms, k, Decision.FUTILITY, t)

    def check(self: Any, arms: Any, t: int) -> Outcome:
        control = 0
        for k in range(len(arms.n)):
            control = k if arms.control[k] else control
        if control == 0:
            arms.p_better[0] = arms.p_futile[0] = arms.p_equivalent[0] = np.nan
        while True:
            leader = self.compare(arms, control, t)
            if leader < 0 or not self.promotes:
                break
            decide(arms, leader, Decision.SUCCESS, t)
            drop_arm(arms, control, Decision.INFERIORITY, t)
            arms.p_better[control], arms.versus[control] = 1 - arms.p_better[leader], leader
            arms.control[control], arms.control[leader], arms.superior_at[leader] = 0.0, 1.0, t
            control = leader
        stops = leader >= 0 and self.stops
        for k in range(len(arms.n)):
            if arms.dropped[k] == 0 and k != control:
                if arms.p_better[k] > in_force(self.superiority_by_look, t):
                    decide(arms, k, Decision.SUCCESS, t)
                    arms.superior_at[k], arms.dropped[k] = t, 0 if stops else t
                elif not (stops or (self.first_control_only and control > 0)):
                    self.prune(arms, k, control, t)
        if stops:
            return Decision.SUCCESS, leader
        return _ending(arms, t) if still_in(arms) == 1 else (Decision.CONTINUE, -1)

    def _columns(self, names: Sequence[str]) -> dict[str, str]:
        columns = {"p_better": f"P(benefit > {self.margin:g})"}
        if self.equivalence:
            columns["p_equivalent"] = f"P(|benefit| < {self.equivalence_margin:g})"
        if self.futility:
            columns["p_futile"] = f"P(benefit < {self.futility_margin:g})"
        return columns

    def _reason(
        self, k: int, state: Mapping[str, Any], limits: Mapping[str, float], names: Sequence[str]
    ) -> str:
        decision, versus = Decision(int(state["decision"][k])), names[int(state["versus"][k])]
        if decision == Decision.INFERIORITY and (k == 0 or state["superior_at"][k]):
            return f"{versus} was superior to it, and became the control"
        column = {Decision.FUTILITY: "p_futile", Decision.EQUIVALENCE: "p_equivalent"}
        name = column.get(decision, "p_better")
        relation = "below" if decision == Decision.INFERIORITY else "above"
        found = compared(
            self._columns(names)[name], state[name][k], relation, limits[decision.word]
        )
        return f"against {versus}, {found}"

    def in_words(self) -> list[str]:
        names = self._columns(())
        then = {
            "stop": "the trial stops",
            "continue": "the trial goes on without it",
            "promote": "the one with the highest probability becomes the control",
        }
        steps = [
            "An arm's benefit is how much better its mean is than the control's.",
            f"An arm is dropped for inferiority if {names['p_better']} is below the "
            "inferiority threshold.",
            f"It is declared superior if that is above the superiority threshold, and "
            f"{then[self.on_success]}.",
        ]
        first = ", until an arm is promoted" * self.first_control_only
        for word, name in ("equivalence", "p_equivalent"), ("futility", "p_futile"):
            if name in names:
                steps += [
                    f"An arm is dropped for {word} if {names[name]} is above the {word} "
                    f"threshold{first}."
                ]
        return [*steps, "The trial ends when only the control is left."]


def _ending(arms: Any, t: int) -> Outcome:
    """With only the control left: superiority if any arm has it, or else the last step's reason."""
    winner, most, futile, alike = -1, -math.inf, False, False
    for k in range(len(arms.n)):
        if arms.decision[k] == Decision.SUCCESS.value and arms.mean[k] > most:
            winner, most = k, arms.mean[k]
        futile |= arms.dropped[k] == t and arms.decision[k] == Decision.FUTILITY.value
        alike |= arms.dropped[k] == t and arms.decision[k] == Decision.EQUIVALENCE.value
    if winner >= 0:
        return Decision.SUCCESS, winner
    return (
        Decision.FUTILITY if futile else Decision.EQUIVALENCE if alike else Decision.INFERIORITY,
        0,
    )
