"""`sample_size`: the smallest horizon at which a design reaches a power."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from rmab_fast.errors import InputError
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.model.spec import MAX_HORIZON, OpenProbability, Round, Seed, validated
from rmab_fast.planning.calibration import Calibration, Rates, Scenarios, confirm
from rmab_fast.planning.criterion import Claim
from rmab_fast.planning.power import PowerCurve, find_horizon, spaced
from rmab_fast.planning.request import Request
from rmab_fast.planning.search import probit
from rmab_fast.planning.trials import at_horizon
from rmab_fast.tabular import Estimate, Table, Tabular

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CURVE_POINTS = 10


@dataclass(frozen=True, eq=False, repr=False)
class SampleSize(Tabular):
    """The outcome of `sample_size`. `needed` is the horizon with its Monte Carlo error, or None
    if the `target` power was not reached.

    `calibration` and `rates` are measured on fresh replications, at that horizon or else at the
    longest one searched. `equal` is the same answer for equal allocation, which is searched for
    when first used, and `question` is what was asked.
    """

    needed: Estimate | None
    target: float
    calibration: Calibration
    rates: Rates
    question: PowerCurve
    _equal: "_Search | None" = None

    @property
    def horizon(self) -> int | None:
        return self.design.horizon if self.needed else None

    @property
    def mcse(self) -> float:
        return self.needed.mcse if self.needed else math.nan

    @property
    def equal(self) -> "SampleSize":
        return self._equal.answer if self._equal else self

    @property
    def design(self) -> Design:
        """The design at that horizon, with any calibrated stopping threshold."""
        return self.calibration.design

    @property
    def interval(self) -> tuple[int, int] | None:
        """A 95% Monte Carlo interval for the horizon."""
        if self.horizon is None:
            return None
        factor = math.exp(min(probit(0.975) * self.mcse / self.horizon, math.log(MAX_HORIZON)))
        return math.floor(self.horizon / factor), min(math.ceil(self.horizon * factor), MAX_HORIZON)

    @property
    def power(self) -> Estimate:
        return self.rates.power or Estimate(0.0, 0.0)  # drift may leave no effect at this horizon

    @property
    def type1_error(self) -> Estimate:
        return self.calibration.type1_error

    @property
    def pseudo_regret(self) -> Estimate:
        return self.rates.pseudo_regret

    def check(self, arms: Arms) -> Rates:
        """The planned trial on other arms, such as ones that drift."""
        return self.calibration.check(arms)

    def curve(self, horizons: Sequence[int] | None = None) -> pa.Table:
        """Simulate `power`, its `mcse` and the `threshold` at each `horizon`.

        By default there are ten, from a sixth of the answer to one and a half times it, or
        else across the horizons that were searched.
        """
        arms, end, runs = len(self.rates.arms), self.design.horizon, self.calibration.replications
        if horizons is None:
            last = min(round(end * 1.5), MAX_HORIZON) if self.horizon else end
            horizons = spaced(
                min(max(end // (6 if self.horizon else 300), 2 * arms), last), last, _CURVE_POINTS
            )
        if self.question.criterion.changes_trial:  # each point then costs several simulations
            runs = max(runs // 4, min(runs, 2500))
        rounds = sorted(set(validated("horizons", horizons, tuple[Round, ...])))
        if min(rounds, default=0) < arms:
            raise InputError(f"horizons = {horizons}: should each be at least {arms}")
        trials, rows = self.question.trials(runs, self.calibration.seed, rounds, end), []
        for horizon in rounds:
            _, power, threshold = self.question.at(horizon, trials)
            density = math.exp(-(probit(power, runs) ** 2) / 2) / math.sqrt(2 * math.pi)
            usable = threshold is None or threshold.holds
            rows.append(
                {
                    "horizon": horizon,
                    "power": power if usable else math.nan,
                    "mcse": density * self.question.error(power, runs),
                    "threshold": threshold.value if threshold and usable else math.nan,
                }
            )
        return pa.Table.from_pylist(rows)

    def plot(self, ax: Any = None) -> "Figure":
        """Power against horizon, beside equal allocation's."""
        from rmab_fast.report.planning import plot_power

        return plot_power([self], ax=ax)

    def to_arrow(self) -> pa.Table:
        """Every figure of the planned arms, and of each null scenario."""
        scenarios = dict.fromkeys([self.rates, *self.calibration.nulls])
        return pa.Table.from_pylist([row for rates in scenarios for row in rates.rows()])

    def tables(self) -> list[Table]:
        from rmab_fast.report.planning import size_table
        from rmab_fast.report.protocol import scenario_tables

        planned = scenario_tables(self.rates, self.rates.arms.labels)
        return [size_table(self), *self.calibration.tables(), *planned]

    def __repr__(self) -> str:
        return f"<SampleSize: horizon {self.horizon} for power {self.target}>"

    def __str__(self) -> str:
        from rmab_fast.report.planning import describe_size

        return describe_size(self)


@dataclass
class _Search:
    request: Request

    @cached_property
    def answer(self) -> SampleSize:
        return _answer(self.request)


def _answer(request: Request, equal: _Search | None = None) -> SampleSize:
    criterion = request.curve.criterion
    point, reached, spread, trials, curve = find_horizon(
        request.curve,
        request.power,
        request.guess,
        request.longest,
        request.replications,
        request.seed,
    )
    design = at_horizon(curve.design, point.horizon)
    rule = confirm(criterion, design, curve.nulls, curve.arms, trials, point.threshold)
    needed = Estimate(point.horizon, point.horizon * spread) if reached else None
    return SampleSize(needed, request.power, rule, rule.check(curve.arms), curve, equal)


def answer_all(requests: Sequence[Request]) -> Iterator[SampleSize]:
    """Each answer, with equal allocation's beside it; designs that share that one search once."""
    known: dict[tuple[Any, ...], _Search] = {}
    for request in requests:
        even = request.evenly()
        key = (
            even.curve.design,
            even.curve.criterion.claim,
            even.curve.arms,
            tuple(even.curve.criterion.sought),
            even.seed,
            even.replications,
        )
        equal = known.setdefault(key, _Search(even))
        same = (request.curve.design, request.curve.criterion.claim) == key[:2]
        yield equal.answer if same else _answer(request, equal)


def sample_size(
    arms: Arms,
    design: Design,
    *,
    power: float = 0.8,
    alpha: float = 0.05,
    seed: int,
    replications: int | None = None,
    calibrate: bool = True,
    nulls: Arms | Sequence[Arms] | None = None,
    max_horizon: int | None = None,
    **claim: Any,
) -> SampleSize:
    """Find the smallest horizon at which `design` has this `power` on `arms`.

    At each horizon the rule is first calibrated on `nulls` (see `default_nulls`), unless
    `calibrate` is False. The design's own horizon is replaced. `claim` holds the other settings of
    `Claim`: `method`, `alternative`, `contrasts`, `correction`, `require`, `null` and `dropout`.
    """
    request = Request.of(
        validated("arms", arms, Arms),
        validated("design", design, Design),
        Claim.from_dict({"alpha": alpha, **claim}),
        power=validated("power", power, OpenProbability),
        nulls=None if nulls is None else validated("nulls", nulls, Scenarios),
        calibrate=validated("calibrate", calibrate, bool),
        max_horizon=validated("max_horizon", max_horizon, Round | None),
        replications=replications,
        seed=validated("seed", seed, Seed),
    )
    return next(answer_all([request]))
