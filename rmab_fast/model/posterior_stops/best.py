"""Decisions on which arm is the best."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from rmab_fast.errors import InputError
from rmab_fast.model.laws.difference import MOST_WITHIN, run_within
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
from rmab_fast.model.stopping import Decision, Outcome
from rmab_fast.model.thresholds import ByLook, Spending, in_force


class PosteriorStop(BayesianStop):
    """Interim decisions on each arm's posterior probability of being the best.

    Stop for futility when no arm but arm 0, the control, is above `futility`. Otherwise stop for
    superiority when one is above `superiority`, or is the last one left. Otherwise stop for
    equivalence when the chance that the arms still in lie within `equivalence_margin` of each other
    is above `equivalence`. Drop an arm that falls under `drop`; the control stays if there is a
    futility rule or a control share. A threshold may be a list, with a value for each look. The
    `posterior` is that of the design's own `Thompson`, or else of `Thompson()`.
    """

    superiority: ByLook[High] | Spending = 0.99
    futility: ByLook[Low] = 0.0
    drop: ByLook[Annotated[Real, Field(ge=0, lt=0.5)]] = 0.0
    posterior: Thompson | None = None
    equivalence: ByLook[High] | None = None
    equivalence_margin: NonNegative = 0.0

    state = State(decision=0, decided_at=0, p_best=0, p_equivalent=0)
    by_look: ClassVar[dict[str, float]] = {
        "superiority": 1.0,
        "futility": 0.0,
        "drop": 0.0,
        "equivalence": 1.0,
    }

    @property
    def drops_arms(self) -> bool:
        return bool(np.any(self.drop))

    @property
    def decisions(self) -> tuple[Decision, ...]:
        equivalence = (Decision.EQUIVALENCE,) * bool(self.equivalence)
        return Decision.SUCCESS, Decision.FUTILITY, *equivalence

    def control_arm(self, design: Any) -> int | None:
        shared = design.allocation and design.allocation.control_share
        return 0 if np.any(self.futility) or shared else None

    def memory(self, context: Context) -> int:
        if self.equivalence and context.arms > MOST_WITHIN:
            raise InputError(f"PosteriorStop.equivalence takes at most {MOST_WITHIN} arms")
        return 2 * context.arms * bool(self.equivalence)

    def constants(self, context: Context) -> dict[str, Any]:
        return super().constants(context) | {
            "keeps_control": self.control_arm(context.design) == 0,
            "within": self._differences.within.address if self.equivalence else 0,
        }

    def equivalent(self: Any, arms: Any) -> float:
        count = 0
        for k in range(len(arms.n)):
            if arms.dropped[k] == 0:
                arms.memory[2 * count], arms.memory[2 * count + 1] = self.terms_of(arms, k)
                count += 1
        return run_within(self.within, arms.memory, count, self.equivalence_margin)

    def check(self: Any, arms: Any, t: int) -> Outcome:
        leader, treatment, untried = 0, 0.0, False
        for k in range(len(arms.best)):
            untried |= arms.n[k] == 0
            leader = k if arms.best[k] > arms.best[leader] else leader
            treatment = max(treatment, arms.best[k] if k else 0.0)
        for k in range(len(arms.best)):
            if arms.dropped[k] == 0:
                arms.p_best[k], arms.p_equivalent[k] = np.nan if untried else arms.best[k], np.nan
                kept = k == leader or (k == 0 and self.keeps_control)
                if not kept and arms.p_best[k] < in_force(self.drop_by_look, t):
                    drop_arm(arms, k, Decision.INFERIORITY, t)
        if untried:
            return Decision.CONTINUE, -1
        alone = still_in(arms) == 1
        futile = treatment < in_force(self.futility_by_look, t)
        if futile or (alone and leader == 0 and self.keeps_control):
            for k in range(1, len(arms.best)):
                if arms.dropped[k] == 0:
                    decide(arms, k, Decision.FUTILITY, t)
            return Decision.FUTILITY, 0
        if alone or arms.best[leader] > in_force(self.superiority_by_look, t):
            decide(arms, leader, Decision.SUCCESS, t)
            return Decision.SUCCESS, leader
        chance = self.equivalent(arms) if self.within else np.nan
        alike = chance > in_force(self.equivalence_by_look, t)
        for k in range(len(arms.best)):
            if arms.dropped[k] == 0:
                arms.p_equivalent[k] = chance
                if alike:
                    decide(arms, k, Decision.EQUIVALENCE, t)
        return Decision.EQUIVALENCE if alike else Decision.CONTINUE, -1

    def _columns(self, names: Sequence[str]) -> dict[str, str]:
        alike = {"p_equivalent": f"P(all within {self.equivalence_margin:g})"}
        return {"p_best": "P(best)"} | (alike if self.equivalence else {})

    def _reason(
        self, k: int, state: Mapping[str, Any], limits: Mapping[str, float], names: Sequence[str]
    ) -> str:
        decision, chance = state["decision"][k], state["p_best"][k]
        if decision == Decision.EQUIVALENCE:
            name = self._columns(names)["p_equivalent"]
            return compared(name, state["p_equivalent"][k], "above", limits["equivalence"])
        if decision != Decision.SUCCESS:
            limit = limits["futility" if decision == Decision.FUTILITY else "drop"]
            return compared("P(best)", chance, "below", limit)
        if chance > limits["superiority"]:
            return compared("P(best)", chance, "above", limits["superiority"])
        return "it is the last arm left"

    def in_words(self) -> list[str]:
        steps = [
            "An arm is dropped for inferiority if P(best) is below the drop threshold."
        ] * self.drops_arms
        if np.any(self.futility):
            steps += [
                "The trial stops for futility if each treatment's P(best) is below the "
                "futility threshold."
            ]
        steps += [
            "The trial stops for superiority if an arm's P(best) is above the superiority "
            "threshold, or it is the last arm left."
        ]
        if self.equivalence:
            alike = self._columns(())["p_equivalent"]
            steps += [
                f"The trial stops for equivalence if {alike} is above the equivalence threshold."
            ]
        return steps
