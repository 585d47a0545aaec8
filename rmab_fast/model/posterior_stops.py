"""Stopping rules that decide on posterior probabilities, and keep a decision for each arm."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from types import MethodType
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Known
from rmab_fast.model.laws import ScoreLaw, Terms
from rmab_fast.model.laws.difference import (
    MOST_WITHIN,
    Differences,
    differences,
    run_ahead,
    run_within,
)
from rmab_fast.model.part import Context, State
from rmab_fast.model.policies import Thompson
from rmab_fast.model.policies.conjugate import CONJUGATES
from rmab_fast.model.policies.thompson import Bayesian
from rmab_fast.model.spec import NonNegative, Real
from rmab_fast.model.stopping import (
    ArmAtLook,
    Comparison,
    Decision,
    Dial,
    Look,
    Outcome,
    Stop,
)
from rmab_fast.model.thresholds import ByLook, Spending, in_force, timetable

_High = Annotated[Real, Field(ge=0.5, le=1)]
_Low = Annotated[Real, Field(ge=0, le=0.5)]
_SURE = 1e-6  # probabilities are integrated to about six digits


class _Seen(NamedTuple):
    """What a posterior's terms are found from."""

    n: float
    total: float
    mean: float
    shift: float
    sd: float
    prior_alpha: float
    prior_beta: float


def _decide(arms: Any, k: int, decision: Decision, t: int) -> None:
    arms.decision[k], arms.decided_at[k] = decision.value, t


def _drop(arms: Any, k: int, decision: Decision, t: int) -> None:
    _decide(arms, k, decision, t)
    arms.dropped[k] = t


def _still_in(arms: Any) -> int:
    left = 0
    for k in range(len(arms.dropped)):
        left += arms.dropped[k] == 0
    return left


def _compared(name: str, chance: float, relation: str, threshold: float) -> str:
    """With as many digits as it takes to tell the two apart."""
    digits = next((d for d in range(4, 17) if f"{chance:.{d}g}" != f"{threshold:.{d}g}"), 4)
    return f"{name} = {chance:.{digits}g} is {relation} {threshold:.{max(digits, 6)}g}"


class _Bayesian(Stop, abstract=True):
    """A subclass has the settings `posterior`, `equivalence`, `equivalence_margin`, and those
    that it names in `by_look`."""

    by_look: ClassVar[dict[str, float]]
    """The thresholds, each with the value that turns it off."""

    def _check(self: Any) -> None:
        super()._check()
        if (self.equivalence is None) != (self.equivalence_margin == 0):
            raise InputError(
                f"{type(self).__name__}.equivalence = {self.equivalence} and equivalence_margin = "
                f"{self.equivalence_margin}: give both, or neither"
            )

    @property
    def reports(self) -> tuple[str, ...]:
        return tuple(self.state)

    @property
    def decisions_for_arms(self) -> tuple[Decision, ...]:
        return tuple(dict.fromkeys(super().decisions_for_arms + self.decisions))

    def arm_decisions(self, data: Any) -> tuple[Any, Any]:
        return data.state["decision"], data.state["decided_at"]

    @property
    def _model(self: Any) -> Thompson:
        return self.posterior or Thompson()

    @property
    def terms(self) -> Any:
        return self._model.terms

    @property
    def terms_from(self) -> Any:
        return MethodType(self._model.terms, self)

    @property
    def law(self) -> ScoreLaw:
        return self._model.law

    @property
    def _differences(self) -> Differences:
        conjugate = CONJUGATES[self._model.family or "gaussian"]
        return differences(conjugate.law.density, conjugate.support)

    def prior(self) -> tuple[Any, Any]:
        return self._model.prior()

    def arm_constants(self, context: Context) -> dict[str, Any]:
        unused = {"sd": 0.0, "prior_alpha": 0.0, "prior_beta": 0.0}
        return unused | self._model.arm_constants(context)

    def constants(self, context: Context) -> dict[str, Any]:
        return {
            f"{name}_by_look": timetable(getattr(self, name) or off, context)
            for name, off in self.by_look.items()
        }

    def resolve(self, known: Known) -> Self:
        own = known.policy.posterior if isinstance(known.policy, Bayesian) else Thompson()
        posterior = (vars(self)["posterior"] or own).resolve(known)
        if not posterior.is_standard:
            raise InputError(
                f"{type(self).__name__} needs a posterior with a known sd and no discount, not "
                f"{posterior!r}: give one as its `posterior`"
            )
        for name in self.settings():
            margin = getattr(self, name)
            if name.endswith("margin") and posterior.family == "bernoulli" and abs(margin) >= 1:
                raise InputError(
                    f"{type(self).__name__}.{name} = {margin}: should be a difference of rates, "
                    "such as 0.05 for five percentage points"
                )
        return self.replace(posterior=posterior)

    def terms_of(self: Any, arms: Any, k: int) -> Terms:
        own = arms.sd[k], arms.prior_alpha[k], arms.prior_beta[k]
        return self.terms_from(_Seen(arms.n[k], arms.total[k], arms.mean[k], 0.0, *own))

    def dial(self: Any, known: Known) -> Dial:
        if isinstance(self.superiority, Spending):
            return Dial("alpha", 0.5, 1e-8, start=self.superiority.alpha, slope=0.45)
        return Dial("superiority", 0.5, 1 - _SURE, origin=1.0, start=0.99, slope=0.45)

    def tuned(self: Any, setting: str, value: float) -> Any:
        """Thresholds by look keep the ratios of their distances from 1. The lowest is `value`."""
        given = self.superiority
        if isinstance(given, Spending):
            return self.replace(superiority=given.replace(alpha=value))
        if isinstance(given, tuple) and min(given) < 1:
            scale = (1 - value) / (1 - min(given))
            scaled = (1 - float(f"{scale * (1 - each):.4g}") for each in given)
            return self.replace(superiority=tuple(round(each, 14) for each in scaled))
        return self.replace(superiority=value)

    def thresholds(self, context: Context, t: int) -> dict[str, float]:
        tables = {name: getattr(self, name) for name in self.by_look}
        return {
            name: float(in_force(timetable(setting, context), t))
            for name, setting in tables.items()
            if setting
        }

    def _columns(self, names: Sequence[str]) -> dict[str, str]:
        """The states that hold the probabilities in use, with their names in words."""
        raise NotImplementedError

    def _reason(
        self,
        k: int,
        state: Mapping[str, Any],
        limits: Mapping[str, float],
        names: Sequence[str],
    ) -> str:
        """Why arm k got its decision, under the thresholds of the look that gave it."""
        raise NotImplementedError

    def describe_look(
        self,
        context: Context,
        t: int,
        ending: Outcome,
        state: Mapping[str, Any],
        names: Sequence[str],
    ) -> Look:
        arms = []
        for k in range(len(names)):
            chances = {word: float(state[name][k]) for name, word in self._columns(names).items()}
            decision, when = Decision(int(state["decision"][k])), int(state["decided_at"][k])
            limits = self.thresholds(context, when)
            reason = self._reason(k, state, limits, names) if decision else ""
            arms.append(ArmAtLook(chances, decision, when, reason))
        return super().describe_look(context, t, ending, state, names)._replace(arms=tuple(arms))


class PosteriorStop(_Bayesian):
    """Interim decisions on each arm's posterior probability of being the best.

    Stop for futility when no arm but arm 0, the control, is above `futility`. Otherwise stop for
    superiority when one is above `superiority`, or is the last one left. Otherwise stop for
    equivalence when the chance that the arms still in lie within `equivalence_margin` of each other
    is above `equivalence`. Drop an arm that falls under `drop`; the control stays if there is a
    futility rule or a control share. A threshold may be a list, with a value for each look. The
    `posterior` is that of the design's own `Thompson`, or else of `Thompson()`.
    """

    superiority: ByLook[_High] | Spending = 0.99
    futility: ByLook[_Low] = 0.0
    drop: ByLook[Annotated[Real, Field(ge=0, lt=0.5)]] = 0.0
    posterior: Thompson | None = None
    equivalence: ByLook[_High] | None = None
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
                    _drop(arms, k, Decision.INFERIORITY, t)
        if untried:
            return Decision.CONTINUE, -1
        alone = _still_in(arms) == 1
        futile = treatment < in_force(self.futility_by_look, t)
        if futile or (alone and leader == 0 and self.keeps_control):
            for k in range(1, len(arms.best)):
                if arms.dropped[k] == 0:
                    _decide(arms, k, Decision.FUTILITY, t)
            return Decision.FUTILITY, 0
        if alone or arms.best[leader] > in_force(self.superiority_by_look, t):
            _decide(arms, leader, Decision.SUCCESS, t)
            return Decision.SUCCESS, leader
        chance = self.equivalent(arms) if self.within else np.nan
        alike = chance > in_force(self.equivalence_by_look, t)
        for k in range(len(arms.best)):
            if arms.dropped[k] == 0:
                arms.p_equivalent[k] = chance
                if alike:
                    _decide(arms, k, Decision.EQUIVALENCE, t)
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
            return _compared(name, state["p_equivalent"][k], "above", limits["equivalence"])
        if decision != Decision.SUCCESS:
            limit = limits["futility" if decision == Decision.FUTILITY else "drop"]
            return _compared("P(best)", chance, "below", limit)
        if chance > limits["superiority"]:
            return _compared("P(best)", chance, "above", limits["superiority"])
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


class ControlStop(_Bayesian):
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

    superiority: ByLook[_High] | Spending = 0.99
    inferiority: ByLook[_Low] = 0.01
    futility: ByLook[_High] | None = None
    futility_margin: Real = 0.0
    equivalence: ByLook[_High] | None = None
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
                    _drop(arms, k, Decision.INFERIORITY, t)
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
            _drop(arms, k, Decision.EQUIVALENCE, t)
        elif arms.p_futile[k] > in_force(self.futility_by_look, t):
            _drop(arms, k, Decision.FUTILITY, t)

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
            _decide(arms, leader, Decision.SUCCESS, t)
            _drop(arms, control, Decision.INFERIORITY, t)
            arms.p_better[control], arms.versus[control] = 1 - arms.p_better[leader], leader
            arms.control[control], arms.control[leader], arms.superior_at[leader] = 0.0, 1.0, t
            control = leader
        stops = leader >= 0 and self.stops
        for k in range(len(arms.n)):
            if arms.dropped[k] == 0 and k != control:
                if arms.p_better[k] > in_force(self.superiority_by_look, t):
                    _decide(arms, k, Decision.SUCCESS, t)
                    arms.superior_at[k], arms.dropped[k] = t, 0 if stops else t
                elif not (stops or (self.first_control_only and control > 0)):
                    self.prune(arms, k, control, t)
        if stops:
            return Decision.SUCCESS, leader
        return _ending(arms, t) if _still_in(arms) == 1 else (Decision.CONTINUE, -1)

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
        found = _compared(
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
