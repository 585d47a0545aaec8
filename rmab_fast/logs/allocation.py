"""`allocate`: the next arms of a running experiment, from its log alone."""

from bisect import bisect_right
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rmab_fast.engine.follow import follow
from rmab_fast.errors import InputError
from rmab_fast.logs.reading import as_log, rounds_and_title
from rmab_fast.logs.setting import Setting, check_rewards
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.model.randomizers import PrivateCounter
from rmab_fast.model.stopping import Decision


@dataclass(frozen=True, eq=False)
class Assignment:
    """The `arm` (an index into `names`) for each of the next rounds, from round `first` on.

    `probabilities` is rounds × K, or None for a design that has none. Once the experiment is
    over there are no rounds, `decision` says why, and `chosen` is the arm that the design names.
    """

    arm: NDArray[np.int64]
    probabilities: NDArray[np.float64] | None
    names: tuple[str, ...]
    first: int
    batch: NDArray[np.int64] | None = None
    decision: Decision | None = None
    chosen: int | None = None

    @property
    def table(self) -> pa.Table:
        """Rows to add to the log, with their rewards blank."""
        count = len(self.arm)
        columns = {"round": self.first + np.arange(count)}
        columns |= {} if self.batch is None else {"batch": self.batch}
        columns["arm"] = pa.array(self.names).take(self.arm)
        columns["reward"] = pa.nulls(count, pa.float64())
        if self.probabilities is not None:
            for name, chances in zip(self.names, self.probabilities.T, strict=True):
                columns[f"propensity_{name}"] = chances
        return pa.table(columns)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the table as CSV or JSON, as the path's suffix says."""
        from rmab_fast.report.saving import save_assignment

        save_assignment(self, path)

    def __repr__(self) -> str:
        from rmab_fast.report.analysis import describe_assignment

        return describe_assignment(self)


def _shows_all_arms(log: Log, design: Design, named: bool) -> bool:
    """Turns pull each arm before any twice, and shuffled turns pull each by the end."""
    needed = {"turns": log.arms + 1, "shuffled": max(design.opening_rounds(log.arms), log.arms + 1)}
    return getattr(log, "declared", named) or log.rounds >= needed.get(design.opening, np.inf)


def _to_next_look(design: Design, arms: int, played: int) -> int:
    if design.batches is None:
        return 1
    looks = design.looks(arms)
    passed = bisect_right(looks, played)
    return (looks[passed] if passed < len(looks) else design.horizon) - played


def allocate(
    log: Any,
    design: Any,
    *,
    seed: int | None = None,
    arms: Any = None,
    count: Any = None,
    sd: Any = None,
    family: Any = None,
    **reading: Any,
) -> Assignment:
    """The next round's arm, or the rest of the batch, or the next `count` rounds'.

    `log` is a `Log`, whatever `read_log` reads, or None at the start; blank outcomes are pending.
    `design` is a `Design` or the path of its TOML file. Keep one `seed` for a whole experiment.
    `arms` gives their names or number, and `sd` and `family` what the policy leaves open; nothing
    is estimated from the log, since the design would then change as it ran. Other arguments are
    as in `read_log`, and so is a `count` that is a column's title; a list gives both kinds.
    """
    setting = Setting.of(design, arms=arms, family=family, sd=sd, seed=seed)
    count, reading["count"] = rounds_and_title(count)
    if setting.design is None:
        raise InputError("allocate needs a design")
    if setting.seed is None and isinstance(setting.design.randomizer, PrivateCounter):
        raise InputError("PrivateCounter needs a seed that is kept secret, as it decides the noise")
    named = isinstance(log, Log) and (bool(log.names) or getattr(log.propensities, "ndim", 0) == 2)
    log = as_log(log, setting.arms, reading, allocate)
    if setting.arms is None and not _shows_all_arms(log, setting.design, named):
        raise InputError("the log may not show every arm yet: name them with --arms, or arms=")
    family = setting.family or setting.policy_family or ("gaussian" if setting.sd else None)
    check_rewards(log, family)
    design = setting.design.resolve(setting.logged_arms(log, family).known)
    played = log.rounds
    if played > design.horizon:
        raise InputError(f"the log has {played:,} rounds, past the horizon, {design.horizon:,}")
    extra = min(count or _to_next_look(design, log.arms, played), design.horizon - played)
    path = follow(design, log, log.arms, extra=extra, seed=setting.seed or 0)
    new = slice(len(log), len(path.arm))
    return Assignment(
        path.arm[new].astype(np.int64),
        None if path.propensities is None else path.propensities[new],
        log.names,
        min(played, path.rounds) + 1,
        design.batch_of(log.arms, path.rounds, played) + 1 if design.batches else None,
        *((path.decision, path.chosen) if path.rounds <= played else ()),
    )
