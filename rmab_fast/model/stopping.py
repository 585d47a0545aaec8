"""Stopping rules. Each decides, from the outcomes that have arrived, whether to go on."""

import math
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Known
from rmab_fast.model.boundary import mixture_precision, normal_mixture
from rmab_fast.model.part import Context, Part, check_arm, resolve_sd
from rmab_fast.model.spec import Index, NonNegative, OpenProbability, PerArm, Positive, Real


class Decision(IntEnum):
    """Why a replication ended, or what became of one arm. Until then it is `CONTINUE`."""

    CAP = 0  # it reached the horizon and the rule never fired
    CONTINUE = 0
    SUCCESS = 1  # the rule fired, and declared an arm superior
    SUPERIORITY = 1
    FUTILITY = 2
    EQUIVALENCE = 3
    INFERIORITY = 4

    @property
    def word(self) -> str:
        """Its name in tables, thresholds and messages."""
        return ("continue", "superiority", "futility", "equivalence", "inferiority")[self]


Outcome = tuple[Decision, int]


class Dial(NamedTuple):
    """The `setting` that calibration tunes, from `lenient` to `strict`.

    The values that it tries are evenly spaced in the logarithm of their distance from `origin`.
    Two hints save simulations: where to `start`, and the `slope` at which the probit of the type I
    error falls along that logarithm.
    """

    setting: str
    lenient: float
    strict: float
    origin: float = 0.0
    start: float | None = None
    slope: float = 1.0


class Comparison(NamedTuple):
    """One thing that declaring `arm` asserts: direction·(its mean - that of `versus`) > `margin`.

    With no `versus`, the other mean is zero.
    """

    arm: int
    versus: int | None
    direction: int = 1
    margin: float = 0.0

    def excess(self, means: Any) -> Any:
        """By how much it is true of means whose last axis is the arms; 0 on its boundary."""
        own, other = means[..., self.arm], 0.0 if self.versus is None else means[..., self.versus]
        excess = self.direction * (own - other) - self.margin
        rounding = 1e-14 * (abs(own) + abs(other)) * bool(self.margin)  # 0.6 - 0.7 is not -0.1
        return excess * (abs(excess) > rounding)

    def in_words(self, names: Sequence[str]) -> str:
        other = "" if self.versus is None else f" - {names[self.versus]}"
        side = ">" if self.direction > 0 else "<"
        return f"{names[self.arm]}{other} {side} {self.direction * self.margin:zg}"


class ArmAtLook(NamedTuple):
    """An arm's probabilities by name, NaN where not found, and its decision with the round of it.

    An arm that is out keeps the probabilities of the look that decided it.
    """

    probabilities: dict[str, float]
    decision: Decision = Decision.CONTINUE
    round: int = 0
    reason: str = ""


class Look(NamedTuple):
    """What a stopping rule saw and decided after a round. `reason` is a full sentence."""

    round: int
    decision: Decision
    reason: str
    thresholds: dict[str, float]
    arms: tuple[ArmAtLook, ...]


class Stop(Part, abstract=True):
    """When an experiment ends before its horizon. Subclass it.

    At each look `check(self, arms, t)` returns a `Decision`, and the arm that it names or -1. It
    drops arm k by setting `arms.dropped[k] = t`. With `terms` and a `law`, `arms.best` holds the
    probability that each arm still in is the best.

    Planning tunes the rule's `dial`. It counts an error when an arm is `declared` and one of that
    arm's `comparisons` is false.
    """

    hooks = ("terms", "check")
    promises: ClassVar[dict[str, Any]] = {"reads_outcomes": True}
    reads_outcomes: ClassVar[bool] = True
    least_arms: ClassVar[int] = 2

    @property
    def drops_arms(self) -> bool:
        return "dropped" in self.mentions()

    @property
    def decisions(self) -> tuple[Decision, ...]:
        """Those that can end a trial."""
        named = self.mentions("check")
        others = (each for each in Decision if each > Decision.SUCCESS and each.name in named)
        return Decision.SUCCESS, *others

    @property
    def decisions_for_arms(self) -> tuple[Decision, ...]:
        """Those that an arm can get."""
        return Decision.SUCCESS, *[Decision.INFERIORITY] * self.drops_arms

    def arm_decisions(self, data: Any) -> tuple[Any, Any]:
        """Replications × K: each arm's last decision, and the round of it."""
        declared, dropped = self.declared(data), 0 if data.dropped is None else data.dropped
        decisions = np.where(declared, Decision.SUCCESS, Decision.INFERIORITY * (dropped > 0))
        return decisions, np.where(declared, data.stopping_time[:, None], dropped)

    def check_design(self, design: Any) -> None:
        if not self.hook("check"):
            raise InputError(f"{type(self).__name__} needs a method check(self, arms, t)")

    def dial(self, known: Known) -> Dial | None:
        """The threshold that calibration may tune, if there is one."""
        return None

    def tuned(self, setting: str, value: float) -> Self:
        """This rule with its dial at a value."""
        return self.replace(**{setting: value})

    def control_arm(self, design: Any) -> int | None:
        """The arm that the rule treats as a control, if any."""
        return None

    def declared(self, data: Any) -> Any:
        """Replications × K: whether the rule declared each arm better. By default it declares the
        chosen arm when it fires."""
        chosen = data.chosen[:, None] == np.arange(len(data.arms))
        return chosen & (data.decision == Decision.SUCCESS)[:, None]

    def comparisons(self, context: Context) -> list[Comparison] | None:
        """What the declarations assert. None leaves that to the plan's contrasts."""
        return None

    def thresholds(self, context: Context, t: int) -> dict[str, float]:
        """Those in force at the look after round t. By default, the settings that are floats."""
        return {name: value for name, value in vars(self).items() if isinstance(value, float)}

    def in_words(self) -> list[str]:
        """What happens at a look, as sentences."""
        return [f"The trial stops when {self!r} fires."]

    def describe_look(
        self,
        context: Context,
        t: int,
        ending: Outcome,
        state: Mapping[str, Any],
        names: Sequence[str],
    ) -> Look:
        """The look after round t, from its decision and the arm chosen then.

        `state` holds what the rule reports for each arm, and `dropped` if it drops arms.
        """
        decision, chosen = Decision(ending[0]), ending[1]
        arms = []
        for k, dropped in enumerate(state.get("dropped", [0] * len(names))):
            own = ArmAtLook({name: float(state[name][k]) for name in self.reports})
            if decision == Decision.SUCCESS and k == chosen:
                own = ArmAtLook(own.probabilities, decision, t, f"{type(self).__name__} fired")
            elif dropped:
                why = f"{type(self).__name__} dropped it"
                own = ArmAtLook(own.probabilities, Decision.INFERIORITY, int(dropped), why)
            arms.append(own)
        if decision:
            reason = f"The trial stops for {decision.word}, and chooses {names[chosen]}."
        elif t == context.horizon:
            reason = "The trial ends at its horizon."
        else:
            reason = "The trial continues."
        return Look(t, decision, reason, self.thresholds(context, t), tuple(arms))


def _in_sds(setting: str, known: Known) -> Dial:
    unit = max((sd for sd in known.sds or () if 0 < sd < math.inf), default=1.0)
    return Dial(setting, unit / 1e3, unit * 1e6, start=2.7 * unit, slope=2.0)


class GapStop(Stop):
    """Stop when the best sample mean leads the next by more than `gap`.

    It is checked every K rounds, or at the looks (Shin, Ramdas and Rinaldo 2019, equation 25).
    """

    gap: NonNegative

    def dial(self, known: Known) -> Dial:
        return _in_sds("gap", known)

    def constants(self, context: Context) -> dict[str, Any]:
        batches = context.design.batches
        return {"every": 1 if batches and batches.size != 1 else context.arms}

    def check(self: Any, arms: Any, t: int) -> Outcome:
        first = second = -np.inf
        for k in range(len(arms.mean)):
            mean = np.inf if np.isnan(arms.mean[k]) else arms.mean[k]  # an untried arm may lead
            first, second = max(first, mean), max(second, min(first, mean))
        leads = (t % self.every == 0) & (second + self.gap < first) & (first < np.inf)
        return Decision.SUCCESS if leads else Decision.CONTINUE, -1


class LilStop(Stop):
    """Stop, and choose the arm, when it has 1 + `ratio` times the pulls of all the others."""

    ratio: Annotated[Real, Field(ge=1)] = 9.0

    reads_outcomes = False

    def dial(self, known: Known) -> Dial:
        return Dial("ratio", 1.0, 1e9, start=7.4)

    def check(self, arms: Any, t: int) -> Outcome:
        winner = -1
        for k in range(len(arms.pulls)):
            winner = k if arms.pulls[k] >= 1 + self.ratio * (t - arms.pulls[k]) else winner
        return Decision.SUCCESS if (winner >= 0) & (
            t >= len(arms.pulls)
        ) else Decision.CONTINUE, winner


class MeanStop(Stop):
    """Stop when one arm's sample mean is at least `width`/√n beyond `boundary`, on one `side`.

    This rule allows an experiment with one arm.
    """

    boundary: Real
    width: NonNegative = 0.0
    arm: Index = 0
    side: Literal["above", "below"] = "above"

    least_arms = 1

    @property
    def direction(self) -> float:
        return 1.0 if self.side == "above" else -1.0

    def resolve(self, known: Known) -> Self:
        check_arm("MeanStop.arm", self.arm, known)
        return self

    def dial(self, known: Known) -> Dial:
        return _in_sds("width", known)

    def declared(self, data: Any) -> Any:
        fired = data.decision == Decision.SUCCESS
        return fired[:, None] & (np.arange(len(data.arms)) == self.arm)

    def comparisons(self, context: Context) -> list[Comparison]:
        return [Comparison(self.arm, None, int(self.direction), self.direction * self.boundary)]

    def check(self: Any, arms: Any, t: int) -> Outcome:
        beyond = self.direction * (self.sign * arms.mean[self.arm] - self.boundary)
        crossed = beyond >= self.width / np.sqrt(arms.n[self.arm])
        return Decision.SUCCESS if crossed else Decision.CONTINUE, -1


class SequentialTest(Stop):
    """Stop, and choose the better, when the confidence sequences of two arms no longer overlap.

    With equal means that happens with probability at most `alpha`, under any policy. `sd` is a
    sub-Gaussian scale: by default a Gaussian arm's own, or half the range of bounded rewards.
    The test is tightest at `tightest` pulls an arm, by default a tenth of the horizon.
    """

    alpha: OpenProbability = 0.05
    arm: Index = 0
    versus: Index = 1
    sd: PerArm | None = None
    tightest: Positive | None = None

    def _check(self) -> None:
        super()._check()
        if self.arm == self.versus:
            raise InputError(f"SequentialTest.versus = {self.versus}: should differ from arm")

    def resolve(self, known: Known) -> Self:
        check_arm("SequentialTest.arm", self.arm, known)
        check_arm("SequentialTest.versus", self.versus, known)
        if self.sd is None and known.sub_gaussian is None:
            raise InputError(
                "SequentialTest.sd is needed: these rewards have no known sub-Gaussian scale"
            )
        scales = known._replace(family=None, sds=known.sub_gaussian)
        return self.replace(sd=resolve_sd(self, self.sd, scales))

    def constants(self, context: Context) -> dict[str, Any]:
        return {"rho": mixture_precision(self.tightest or context.horizon / 10, self.alpha / 2)}

    def arm_constants(self, context: Context) -> dict[str, Any]:
        return {"scale": self.sd}

    def dial(self, known: Known) -> Dial:
        return Dial("alpha", 0.999, 1e-9, start=0.37, slope=0.45)

    def comparisons(self, context: Context) -> list[Comparison]:
        pair, sign = (self.arm, self.versus), context.design.sign
        return [Comparison(*pair, sign), Comparison(*pair[::-1], sign)]

    def radius(self: Any, arms: Any, k: int) -> float:
        return arms.scale[k] * normal_mixture(arms.n[k], self.rho, self.alpha / 2) / arms.n[k]

    def check(self, arms: Any, t: int) -> Outcome:
        lead = arms.mean[self.arm] - arms.mean[self.versus]
        apart = abs(lead) > self.radius(arms, self.arm) + self.radius(arms, self.versus)
        return (
            Decision.SUCCESS if apart else Decision.CONTINUE,
            self.arm if lead > 0 else self.versus,
        )
