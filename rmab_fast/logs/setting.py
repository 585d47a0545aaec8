"""What is known of the experiment behind a log: its design, its arms and their rewards."""

from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from rmab_fast.errors import InputError
from rmab_fast.inference.logged import LoggedArms
from rmab_fast.model.arms import Arms, Family
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.model.spec import PerArm, Seed, per_arm, validated
from rmab_fast.study.axes import at, crossed, expand, listed, respelled
from rmab_fast.study.grid import Study
from rmab_fast.study.reading import read_table

_OWN = ("arms", "family", "sd", "seed")


def _names(arms: Any) -> Any:
    return (arms.names or len(arms)) if isinstance(arms, Arms) else arms


def _one(designs: list[Any]) -> Any:
    if len(designs) != 1:
        raise InputError(f"it spells {len(designs)} cells: leave the one that the experiment runs")
    return designs[0]


def _from_file(path: Path) -> dict[str, Any]:
    """A design with any of `_OWN` beside it, or a study of one cell."""
    table = read_table(path)
    arms = next((value for key, value in table.items() if key.lower() == "arms"), ())
    if "grid" in table or any(isinstance(entry, dict) for entry in listed(arms)):
        cell = _one(Study(**table).replace(baseline=None).cells())
        return {"design": cell.design, "arms": _names(cell.arms), "seed": cell.seed}
    table = respelled(table, (*Design.settings(), *_OWN), "design setting")
    own = {name: table.pop(name) for name in _OWN if name in table}
    axes = {name: expand(name, value, Design.settings()[name][1]) for name, value in table.items()}
    return own | {"design": Design.from_dict(_one(list(crossed(axes))))}


class Setting(NamedTuple):
    """A verb's arguments, with what they leave open taken from the design's file."""

    design: Design | None
    arms: Any
    family: Family | None
    sd: PerArm | Literal["equal"] | None
    seed: int | None

    @classmethod
    def of(cls, design: Any, **given: Any) -> "Setting":
        given["arms"], filed = _names(given["arms"]), {"design": design}
        if isinstance(design, str | PathLike):
            with at(design):
                filed = _from_file(Path(design))
        values = filed | {name: value for name, value in given.items() if value is not None}
        kinds: dict[str, Any] = {"design": Design, "arms": Any, "family": Family, "seed": Seed}
        kinds["sd"] = PerArm | Literal["equal"]
        return cls(**{n: validated(n, values.get(n), kind | None) for n, kind in kinds.items()})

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
