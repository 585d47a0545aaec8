"""What is known of the experiment behind a log: its design, its arms and their rewards."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from rmab_fast.errors import InputError, at
from rmab_fast.inference.logged import LoggedArms
from rmab_fast.inference.summary import Analysis
from rmab_fast.logs.record import Record
from rmab_fast.model.arms import Arms, Family
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.model.spec import PerArm, Real, Seed, per_arm, validated
from rmab_fast.study.axes import crossed, expand, listed, respelled
from rmab_fast.study.grid import Study
from rmab_fast.study.reading import read_table

_OWN = ("arms", "family", "sd", "seed")
_OF_ANALYSIS = (*Analysis.settings(), "null")


def _names(arms: Any) -> Any:
    return (arms.names or len(arms)) if isinstance(arms, Arms) else arms


def _one(designs: list[Any]) -> Any:
    if len(designs) != 1:
        raise InputError(f"it spells {len(designs)} cells: leave the one that the experiment runs")
    return designs[0]


def _from_study(study: Study) -> dict[str, Any]:
    cell, usual = _one(study.replace(baseline=None).cells()), vars(Analysis())
    if study.plan is not None and cell.design.stop:
        raise InputError(
            "this study has a [plan], so its stopping rule is not calibrated yet: use the design "
            "file that rmab plan writes, or remove the [plan] to run the rule as it stands"
        )
    analysis = {name: value for name, value in vars(cell.analysis).items() if value != usual[name]}
    seed = cell.seed or None  # every study that gives none has 0
    return {"design": cell.design, "arms": _names(cell.arms), "seed": seed, "analysis": analysis}


def _from_file(path: Path) -> dict[str, Any]:
    """A design with any of `_OWN` and `_OF_ANALYSIS` beside it, or a study of one cell."""
    table = read_table(path)
    arms = next((value for key, value in table.items() if key.lower() == "arms"), ())
    if "grid" in table or any(isinstance(entry, dict) for entry in listed(arms)):
        return _from_study(Study(**table))
    table = respelled(table, (*Design.settings(), *_OWN, *_OF_ANALYSIS), "design setting")
    own = {name: table.pop(name) for name in _OWN if name in table}
    own["analysis"] = {name: table.pop(name) for name in _OF_ANALYSIS if name in table}
    # A slip shows when the experiment starts, and not at its end.
    Analysis(**{name: value for name, value in own["analysis"].items() if name != "null"})
    validated("null", own["analysis"].get("null", 0), Real)
    axes = {name: expand(name, value, Design.settings()[name][1]) for name, value in table.items()}
    return own | {"design": Design.from_dict(_one(list(crossed(axes))))}


class Setting(NamedTuple):
    """A verb's arguments, with what they leave open taken from the design's file."""

    design: Design | None
    arms: Any
    family: Family | None
    sd: PerArm | Literal["equal"] | None
    seed: int | None
    analysis: Mapping[str, Any] = {}
    """The settings of an `Analysis`, and the `null`, that the file gives."""
    record: Record | None = None
    recalls: bool = True
    """Whether a record that this process keeps may stand in for one from a file."""

    @classmethod
    def of(cls, design: Any, **given: Any) -> "Setting":
        given["arms"], filed = _names(given["arms"]), {"design": design}
        if isinstance(design, str | PathLike):
            with at(design):
                filed = _from_file(Path(design))
        values = filed | {name: value for name, value in given.items() if value is not None}
        kinds: dict[str, Any] = {"design": Design, "arms": Any, "family": Family, "seed": Seed}
        kinds["sd"] = PerArm | Literal["equal"]
        checked = {n: validated(n, values.get(n), kind | None) for n, kind in kinds.items()}
        return cls(**checked, analysis=filed.get("analysis", {}))

    def with_record(self, record: Record | None) -> "Setting":
        """Arms that are not named take the record's order, as the rows give them at random."""
        unnamed = record and (self.arms is None or str(self.arms) == str(len(record.names)))
        return self._replace(record=record, arms=record.names if record and unnamed else self.arms)

    @property
    def policy_family(self) -> Family | None:
        return self.design.policy.assumed_family if self.design else None

    def logged_arms(self, log: Log, family: Family | None) -> LoggedArms:
        sds = None if self.sd is None or self.sd == "equal" else per_arm("sd", self.sd, log.arms)
        return LoggedArms(family, sds, names=log.names)


def check_rewards(log: Log, family: Family | None) -> None:
    """Raise an error that names the first reward that the family cannot give."""
    x = log.reward
    if log.count is not None:  # a row holds a mean
        if family == "bernoulli" and log.sd is not None:
            raise InputError("the rows have an sd, but Bernoulli outcomes are counted by successes")
        return
    if family == "bernoulli":
        fits, valid = (x == 0) | (x == 1), "0 or 1"
    elif family == "poisson":
        fits, valid = (x >= 0) & (x == np.floor(x)), "a count"
    elif family == "exponential":
        fits, valid = x > 0, "positive"
    else:
        return
    if (wrong := ~(fits | np.isnan(x))).any():
        t = int(wrong.argmax())
        raise InputError(
            f"round {t + 1}: reward = {x[t]:g}: should be {valid}, as its family is {family}"
        )
