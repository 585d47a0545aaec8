"""Walk a design along a log, by the same loop that simulates it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rmab_fast.engine.job import plan
from rmab_fast.engine.run import allocate, outputs, run
from rmab_fast.model.arms import Arms, RewardTable, lay_out
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.model.stopping import Decision


class _Logged(Arms, abstract=True):
    """A log's rewards as a table. Pulls past its end give NaN, which stays pending."""

    columns: Any

    sampler = RewardTable.sampler

    @property
    def means(self) -> tuple[float, ...]:
        return (0.0,) * len(self.columns)

    def layout(self) -> tuple[NDArray[Any], NDArray[np.float64]]:
        return lay_out(self.columns)


class Path(NamedTuple):
    """What a design does along a log, for each round until it stops."""

    arm: NDArray[np.int16]
    propensities: NDArray[np.float64] | None  # None if the design has none
    decision: Decision
    chosen: int


def follow(design: Design, log: Log, arms: int, *, extra: int = 0, seed: int = 0) -> Path:
    """Give a resolved design the log's arms and outcomes, then let it pick `extra` more itself.

    The rounds in all must number from 1 to the horizon.
    """
    table = _Logged([log.reward[log.arm == k] for k in range(arms)])
    job = plan(table, design, on_log=True)
    job.settings["last_round"] = len(log) + extra
    arrays = allocate(outputs(job, 1, 1, traces=True), "use a shorter log")
    inputs = {"checkpoints": np.array([len(log) + extra]), "script": np.ascontiguousarray(log.arm)}
    run(job, arrays | inputs, seed=seed, start=0)
    played = slice(arrays["stopping_time"][0])
    propensities = arrays["propensities"][0, played] if "propensities" in arrays else None
    decision, chosen = Decision(arrays["decision"][0]), int(arrays["chosen"][0])
    return Path(arrays["arm_trace"][0, played], propensities, decision, chosen)
