"""What the rules share: their posterior, thresholds by look, and a record for each arm."""

from collections.abc import Mapping, Sequence
from types import MethodType
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import Field

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Known
from rmab_fast.model.laws import ScoreLaw, Terms
from rmab_fast.model.laws.difference import Differences, differences
from rmab_fast.model.part import Context
from rmab_fast.model.policies import Thompson
from rmab_fast.model.policies.conjugate import CONJUGATES
from rmab_fast.model.policies.thompson import Bayesian
from rmab_fast.model.spec import Real
from rmab_fast.model.stopping import ArmAtLook, Decision, Dial, Look, Outcome, Stop
from rmab_fast.model.thresholds import Spending, in_force, timetable

High = Annotated[Real, Field(ge=0.5, le=1)]
Low = Annotated[Real, Field(ge=0, le=0.5)]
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


def decide(arms: Any, k: int, decision: Decision, t: int) -> None:
    arms.decision[k], arms.decided_at[k] = decision.value, t


def drop_arm(arms: Any, k: int, decision: Decision, t: int) -> None:
    decide(arms, k, decision, t)
    arms.dropped[k] = t


def still_in(arms: Any) -> int:
    left = 0
    for k in range(len(arms.dropped)):
        left += arms.dropped[k] == 0
    return left


def compared(name: str, chance: float, relation: str, threshold: float) -> str:
    """With as many digits as it takes to tell the two apart."""
    digits = next((d for d in range(4, 17) if f"{chance:.{d}g}" != f"{threshold:.{d}g}"), 4)
    return f"{name} = {chance:.{digits}g} is {relation} {threshold:.{max(digits, 6)}g}"


class BayesianStop(Stop, abstract=True):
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
