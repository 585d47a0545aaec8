"""Calibrate and size every design of a study file, as its `[plan]` table asks."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import pyarrow as pa

from rmab_fast.engine.run import Progress
from rmab_fast.errors import InputError, at
from rmab_fast.inference.summary import Analysis
from rmab_fast.model.arms import Arms
from rmab_fast.model.spec import MAX_HORIZON, OpenProbability, Real, Round, Spec, validated
from rmab_fast.planning.calibration import Calibration, Rates, Scenarios, check_scenario, settle
from rmab_fast.planning.criterion import Claim, Dropout
from rmab_fast.planning.final_test import default_test
from rmab_fast.planning.request import Request
from rmab_fast.planning.sample_size import SampleSize, answer_all
from rmab_fast.planning.trials import Trials, at_horizon
from rmab_fast.study import Cell, Study
from rmab_fast.study.axes import expand, listed, respelled
from rmab_fast.tabular import Table, Tabular

_MOST_DESIGNS = 200
_ANY_HORIZON = 10_000  # stands in for one that the study leaves to the search


class Plan(Spec):
    """A study's `[plan]` table. Alpha, the test and the seed are the study's own.

    A design with a stopping rule is decided by that rule, unless `decide` is "test". Each planned
    trial is also run on the arms in `sensitivity`. `sample_size` describes the other settings.
    """

    power: OpenProbability = 0.8
    require: Literal["any", "all"] = "any"
    calibrate: bool = True
    decide: Literal["stop", "test"] = "stop"
    nulls: Scenarios | None = None
    sensitivity: Scenarios | None = None
    max_horizon: Round | None = None
    null: Real = 0.0
    dropout: Dropout = 0.0

    @classmethod
    def of(cls, table: Any) -> Self:
        """From a table that is spelled as the rest of a study may be."""
        if isinstance(table, cls):
            return table
        settings = respelled(validated("plan", table or {}, dict), cls.settings(), "plan setting")
        with at("plan"):
            for name, value in settings.items():
                if name in ("nulls", "sensitivity"):
                    settings[name] = expand(name, value, Arms)
                elif len(values := expand(name, value, cls.settings()[name][1])) == 1:
                    settings[name] = values[0]
                else:
                    raise InputError(f"{name} = {value}: should be one value")
            return cls(**settings)

    def claims(self, cell: Cell, named: bool) -> list[Claim]:
        """One for each of the study's methods if it `named` any, or else for the default test."""
        test = cell.analysis
        claim = Claim(test.alpha, None, test.alternative, test.contrasts, "none", self.require)
        claim = claim.replace(null=self.null, dropout=self.dropout)
        if cell.design.stop and self.decide == "stop":
            return [claim]
        if not test.methods:
            raise InputError("methods = []: a plan needs a test, or a stopping rule")
        correction = "none" if self.calibrate else test.correction
        return [
            claim.replace(method=method, correction=correction)
            for method in (test.methods if named else [default_test(cell.design)])
        ]


class Planned(NamedTuple):
    """One design's sample size, and its rule and power at each horizon that the study names."""

    size: SampleSize
    named: list[tuple[Calibration, Rates]]
    sensitivity: list[Rates]
    analysis: Analysis
    """The study's settings for the final analysis, which go into the design file."""


class Plans(list[Planned], Tabular):
    """The planned trials of a study, one for each design."""

    def to_arrow(self) -> pa.Table:
        """Every figure of each design, at each of its horizons and in each scenario."""
        rows = []
        for number, (size, named, sensitivity, _) in enumerate(self, 1):
            sized: Any = [(size.calibration, size.rates, *sensitivity)] * bool(size.horizon)
            for rule, *scenarios in (*sized, *named):
                key = {"design": number, "horizon": rule.design.horizon}
                every = dict.fromkeys([*scenarios, *rule.nulls])
                rows += [key | row for rates in every for row in rates.rows()]
        return pa.Table.from_pylist(rows)

    def tables(self) -> list[Table]:
        from rmab_fast.report.planning import plan_tables

        return plan_tables(self)

    def plot(self, ax: Any = None, progress: Progress = lambda share: None) -> Any:
        """Power against horizon."""
        from rmab_fast.report.planning import plot_power

        return plot_power([each.size for each in self], progress, ax)

    def save(
        self, folder: str | PathLike[str], progress: Progress = lambda share: None
    ) -> list[Path]:
        """Write each trial's design file, the simulation report and its plot. Returns the paths."""
        from rmab_fast.report.protocol import simulation_report

        Path(folder).mkdir(parents=True, exist_ok=True)
        paths = []
        for number, (size, named, _, analysis) in enumerate(self, 1):
            rules = {"": size.calibration} if size.horizon else {}
            rules |= {f"-at-{rule.design.horizon}": rule for rule, _ in named}
            for suffix, rule in rules.items():
                paths.append(Path(folder, f"design{f'-{number}' * (len(self) > 1)}{suffix}.toml"))
                rule.save_design(paths[-1], analysis)
        report, plot = Path(folder, "report.md"), Path(folder, "power.png")
        report.write_text(simulation_report(self), encoding="utf-8")
        self.plot(progress=progress).savefig(plot)
        return [*paths, report, plot]

    def __repr__(self) -> str:
        return f"<Plans: horizons {[each.size.horizon for each in self]}>"

    def __str__(self) -> str:
        from rmab_fast.report.planning import describe_plan

        return describe_plan(self)


@dataclass(frozen=True)
class Planner:
    """A study's questions, all checked before any is simulated, with the horizons it names."""

    plan: Plan
    requests: list[tuple[Request, list[int], Analysis]]

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        study = Study.from_file(path)
        with at(path):
            return cls.of(study)

    @classmethod
    def of(cls, study: Study) -> Self:
        grids = listed(study.settings.get("grid") or {})
        given = {name.lower() for table in (study.settings, *grids) for name in table}
        plan, named = Plan.of(study.plan), bool({"horizon", "design"} & given)
        cells = (study if named else study.replace(horizon=_ANY_HORIZON)).cells()
        found: dict[tuple[Any, ...], tuple[Request, list[int], Analysis]] = {}
        for cell in cells:
            for arms in plan.sensitivity or ():
                check_scenario(arms, cell.design, len(cell.arms))
            for claim in plan.claims(cell, "methods" in given):
                key = cell.arms, at_horizon(cell.design, MAX_HORIZON), claim, cell.seed
                if key not in found:
                    request = Request.of(
                        cell.arms,
                        cell.design,
                        claim,
                        power=plan.power,
                        nulls=plan.nulls,
                        calibrate=plan.calibrate,
                        max_horizon=plan.max_horizon,
                        replications=cell.replications if "replications" in given else None,
                        seed=cell.seed,
                    )
                    found[key] = request, [], cell.analysis
                found[key][1].extend([cell.design.horizon] * named)
            if len(found) > _MOST_DESIGNS:
                raise InputError(f"a plan can have {_MOST_DESIGNS} designs: shorten the lists")
        return cls(plan, list(found.values()))

    def run(self, progress: Progress = lambda share: None) -> Plans:
        planned = Plans()
        sizes = answer_all([request for request, *_ in self.requests])
        for (request, horizons, analysis), size in zip(self.requests, sizes, strict=True):
            curve, trials = request.curve, Trials(request.replications, request.seed)
            rules = [
                settle(
                    curve.criterion,
                    at_horizon(curve.design, horizon),
                    curve.nulls,
                    curve.arms,
                    trials,
                    curve.calibrated,
                )
                for horizon in horizons
            ]
            scenarios = self.plan.sensitivity if size.horizon else None
            named = [(rule, rule.check(curve.arms)) for rule in rules]
            checks = [size.check(arms) for arms in scenarios or ()]
            planned.append(Planned(size, named, checks, analysis))
            _ = size.equal, size.calibration.drift  # simulated now, so that progress counts them
            progress(len(planned) / len(self.requests))
        return planned


def plan(study: Study | str | PathLike[str]) -> Plans:
    """Calibrate and size every design of a study or its file, as `rmab plan` does."""
    return (Planner.of(study) if isinstance(study, Study) else Planner.from_file(study)).run()
