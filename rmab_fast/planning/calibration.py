"""`calibrate`: the critical value or stopping threshold that holds type I error at alpha."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, Field

from rmab_fast.errors import InputError
from rmab_fast.inference.metrics import pseudo_regrets
from rmab_fast.inference.summary import Analysis
from rmab_fast.logs.evidence import evidence
from rmab_fast.logs.reading import as_log
from rmab_fast.logs.setting import Setting
from rmab_fast.model.arms import Arms, RewardTable
from rmab_fast.model.design import Design
from rmab_fast.model.spec import Count, Seed, validated
from rmab_fast.planning.characteristics import Figure, characteristics
from rmab_fast.planning.criterion import Claim, Criterion, Threshold, planned_means
from rmab_fast.planning.design_file import design_file
from rmab_fast.planning.early_stop import EarlyStop
from rmab_fast.planning.final_test import FinalTest
from rmab_fast.planning.nulls import drifting
from rmab_fast.planning.trials import Trials
from rmab_fast.tabular import Estimate, Table, Tabular

_REPLICATIONS, _MOST_REPLICATIONS = 10_000, 10**8
_FALSE_POSITIVES, _FEWEST_FALSE_POSITIVES = 100, 10  # expected among a null's replications
Scenarios = Annotated[
    tuple[Arms, ...],
    Field(min_length=1),
    BeforeValidator(lambda value: (value,) if isinstance(value, Arms | dict) else value),
]


class Rates(NamedTuple):
    """How a trial fares on some arms. A rate is None where the arms give it no meaning.

    `figures` holds the rest of its operating characteristics.
    """

    arms: Arms
    type1_error: Estimate | None
    power: Estimate | None
    pseudo_regret: Estimate
    stopping_time: Estimate
    figures: tuple[Figure, ...]

    def rows(self) -> list[dict[str, Any]]:
        """One for each figure, the rates above included."""
        main = [Figure(n, v) for n, v in self._asdict().items() if isinstance(v, Estimate)]
        return [
            {"scenario": repr(self.arms.replace(names=None)), "metric": metric}
            | {"arm": None if arm is None else self.arms.labels[arm], "round": t}
            | value._asdict()
            for metric, value, arm, t in (*main, *self.figures)
        ]

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in self._asdict().items() if name != "figures")
        return f"Rates({', '.join(shown)})"


@dataclass(frozen=True, repr=False)
class Calibration(Tabular):
    """A decision rule, and its error rates on replications that played no part in finding it.

    `threshold` is the value of `setting`, or None if the rule was left as given. A stopping
    rule's threshold is already in `design`. `nulls` holds each null scenario's `Rates`.
    """

    design: Design
    setting: str
    threshold: float | None
    rule: str
    alpha: float
    replications: int
    seed: int
    _criterion: Criterion
    _scenarios: tuple[Arms, ...]
    _arms: Arms
    nulls: tuple[Rates, ...] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "nulls", tuple(map(self.check, self._scenarios)))

    @property
    def claim(self) -> Claim:
        return self._criterion.claim

    @property
    def decider(self) -> str:
        """Which rule decides the trial, in words."""
        what = "stopping rule" if self._criterion.changes_trial else "test of the final data"
        return f"The {what} decides this trial"

    @property
    def critical_value(self) -> float | None:
        """What a t or z statistic must exceed; None for any other kind of rule."""
        return self.threshold if self.setting == "critical_value" else None

    @property
    def type1_error(self) -> Estimate:
        """The largest among the null scenarios."""
        return max(rates.type1_error for rates in self.nulls if rates.type1_error)

    @property
    def mcse(self) -> float:
        """How far the search's own Monte Carlo error moves the true type I error from alpha."""
        return math.sqrt(self.alpha * (1 - self.alpha) / self.replications)

    @cached_property
    def drift(self) -> Rates | None:
        """The first null's rates with a drifting baseline; None if it is then no longer a null."""
        arms = drifting(self._scenarios[0], self.design)
        null = self._criterion.is_null(planned_means(arms, self.design.horizon))
        return self.check(arms) if null else None

    @property
    def confirmed(self) -> bool:
        """Whether that is at most three standard errors, the search's included, above alpha."""
        return self.type1_error.estimate <= self.alpha + 3 * math.sqrt(2) * self.mcse

    def check(self, arms: Arms) -> Rates:
        """The same design and rule on any arms, such as ones that drift."""
        arms, criterion = validated("arms", arms, Arms), self._criterion
        check_scenario(arms, self.design, len(self._arms))
        fresh = Trials(self.replications, self.seed, self.replications)
        data = criterion.play(fresh, arms, self.design)
        wrong, right = criterion.positives(data, self.threshold)
        means = planned_means(arms, self.design.horizon)
        return Rates(
            arms,
            Estimate.of(wrong) if criterion.is_null(means) else None,
            Estimate.of(right) if criterion.effects(means) else None,
            Estimate.of(pseudo_regrets(data)),
            Estimate.of(data.stopping_time),
            tuple(characteristics(data)),
        )

    def decide(self, log: Any, *, arms: Any = None, **reading: Any) -> pa.Table:
        """The planned test of a finished trial's log: a row for each contrast, `rejected` or not.

        `arms` are the log's names in the planned order, by default the planned names. They and
        any other arguments are as in `read_log`.
        """
        if not isinstance(self._criterion, FinalTest):
            raise InputError(
                f"{self.rule}, and that decides the trial: allocate(log, rule.design) tells when"
            )
        given = self._arms if arms is None else arms
        setting = Setting.of(self.design, arms=given, family=self._arms.family, seed=self.seed)
        whole = as_log(log, setting.arms, reading, self.decide)
        if whole.arms != len(self._arms):
            raise InputError(f"arms = {arms}: should be the {len(self._arms)} that were planned")
        data, _ = evidence(whole, setting)
        if data.end < self.design.horizon or np.isnan(whole.reward).any():
            raise InputError(
                f"the rule holds for a finished trial with horizon {self.design.horizon:,} and no "
                f"missing outcome, and this log has {data.pulls.sum():,} outcomes. To look "
                "sooner, use analyze(log)"
            )
        return self._criterion.decide(data, self.threshold)

    def save_design(self, path: str | PathLike[str], analysis: Analysis | None = None) -> None:
        """Write the design, with its threshold and no seed, for `rmab next` and `rmab analyze`."""
        claim = self.claim
        analysis = analysis or Analysis(
            alpha=claim.alpha, alternative=claim.alternative, contrasts=claim.contrasts
        )
        notes = [
            "A planned design, for rmab next and rmab analyze.",
            f"{self.decider}: {self.rule}.",
        ]
        first = self._criterion.sought[0]
        null = 0.0 if first.versus is None else first.direction * first.margin
        text = design_file(self.design, self._arms, analysis, null, notes)
        Path(path).write_text(text, encoding="utf-8")

    def to_arrow(self) -> pa.Table:
        """Every figure of each null scenario."""
        return pa.Table.from_pylist([row for rates in self.nulls for row in rates.rows()])

    def tables(self) -> list[Table]:
        from rmab_fast.report.planning import scenario_table

        return [scenario_table("Null scenarios", self.nulls)]

    def __repr__(self) -> str:
        return f"<Calibration: {self.rule}>"

    def __str__(self) -> str:
        from rmab_fast.report.planning import describe_calibration

        return describe_calibration(self)


def criterion_of(claim: Claim, arms: Arms, design: Design) -> Criterion:
    """What decides a trial of this resolved design."""
    if claim.method or not design.stop:
        return FinalTest(claim, arms, design)
    if claim.null or claim.correction != "none":
        raise InputError(
            f"null and correction describe a final test, but {type(design.stop).__name__} decides "
            "this trial: leave them out (ControlStop has its own margin), or let a test decide, "
            'by giving a method or, in a plan, decide = "test"'
        )
    return EarlyStop(claim, arms, design, design.stop)


def check_scenario(arms: Arms, design: Design, count: int) -> None:
    if isinstance(arms, RewardTable):
        raise InputError("a RewardTable has no sampling error to plan for: use Resample")
    if arms.random_means:
        raise InputError("a plan needs fixed true means, to tell its nulls from its effects")
    if len(arms) != count:
        raise InputError(f"{arms!r}: should have {count} arms, as the other scenarios do")
    design.resolve(arms.known)


def check_nulls(nulls: Sequence[Arms], design: Design, criterion: Criterion, count: int) -> None:
    for null in nulls:
        check_scenario(null, design, count)
        if not criterion.is_null(planned_means(null, design.horizon)):
            raise InputError(
                f"{null!r} is not a null scenario, since no claim about it would be false: make "
                f"the compared means equal, or as far apart as the margin "
                f"({criterion.describe(null.labels, None)})"
            )


def enough_replications(replications: int | None, alpha: float) -> int:
    """The number asked for, or the default, if it shows enough false positives to count."""
    if replications is None:
        replications = max(_REPLICATIONS, math.ceil(min(_FALSE_POSITIVES / alpha, 1e18)))
        if replications > _MOST_REPLICATIONS:
            raise InputError(f"alpha = {alpha}: should be at least 1e-06, to be simulated")
    count = validated("replications", replications, Annotated[Count, Field(le=_MOST_REPLICATIONS)])
    if count * alpha < _FEWEST_FALSE_POSITIVES:
        raise InputError(
            f"replications = {count}: should be at least "
            f"{math.ceil(_FEWEST_FALSE_POSITIVES / alpha):,} to measure an error rate of {alpha}"
        )
    return count


def confirm(
    criterion: Criterion,
    design: Design,
    nulls: Sequence[Arms],
    arms: Arms,
    trials: Trials,
    threshold: Threshold | None,
) -> Calibration:
    """Measure a rule on the replications that follow those of the search's `trials`."""
    if threshold and not threshold.holds:
        drops = getattr(design.stop, "drop", None)
        raise InputError(
            f"even {criterion.setting} = {threshold.value} gives a type I error above "
            f"{criterion.alpha} at horizon {design.horizon:,}"
            + (": an arm may win when the others are dropped, so lower `drop`" if drops else "")
        )
    check_nulls(nulls, design, criterion, len(arms))  # under drift, that depends on the horizon
    value = threshold.value if threshold else None
    return Calibration(
        criterion.applied(design, value),
        criterion.setting,
        value,
        criterion.describe(arms.labels, value),
        criterion.alpha,
        trials.replications,
        trials.seed,
        criterion,
        tuple(nulls),
        arms,
    )


def settle(
    criterion: Criterion,
    design: Design,
    nulls: Sequence[Arms],
    arms: Arms,
    trials: Trials,
    calibrated: bool = True,
) -> Calibration:
    """Find the threshold at the design's own horizon, and confirm it."""
    if calibrated and criterion.changes_trial:
        criterion.threshold(trials.pilot(criterion.alpha), nulls, design)  # for a close start
    threshold = criterion.threshold(trials, nulls, design) if calibrated else None
    return confirm(criterion, design, nulls, arms, trials, threshold)


def calibrate(
    nulls: Arms | Sequence[Arms],
    design: Design,
    *,
    alpha: float = 0.05,
    seed: int,
    replications: int | None = None,
    method: Any = None,
    alternative: Any = "two-sided",
    contrasts: Any = None,
    null: float = 0.0,
    dropout: float = 0.0,
) -> Calibration:
    """Find the threshold that holds the chance of any false claim at `alpha` in every null.

    With a `method`, or with no stopping rule, that is a test's critical value; otherwise it is the
    stopping rule's own threshold. What `design` leaves open is filled in from the first null.
    `replications` is 10,000, or 100/`alpha` if that is more. `Claim` describes the other settings.
    """
    scenarios = validated("nulls", nulls, Scenarios)
    first = scenarios[0]
    claim = Claim(alpha, method, alternative, contrasts, null=null, dropout=dropout)
    design = validated("design", design, Design).resolve(first.known)
    criterion = criterion_of(claim, first, design)
    check_nulls(scenarios, design, criterion, len(first))
    trials = Trials(enough_replications(replications, claim.alpha), validated("seed", seed, Seed))
    return settle(criterion, design, scenarios, first, trials)
