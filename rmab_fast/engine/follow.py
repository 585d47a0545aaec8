"""Walk a design along a log, by the same kernel that simulates it."""

from bisect import bisect_right
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rmab_fast.engine import group
from rmab_fast.engine.job import Job, build_job
from rmab_fast.engine.rerun import Observed
from rmab_fast.engine.run import Arrays, empty_arrays, outputs, run
from rmab_fast.errors import InputError
from rmab_fast.model.arms import RewardTable
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.model.stopping import Decision


class _Logged(Observed, abstract=True):
    """A log's outcomes, read in order. A pull past their end is pending."""

    sampler = RewardTable.sampler
    may_be_missing = True


class Path(NamedTuple):
    """What a design does along a log: an entry for each row until it stops, then each new round."""

    arm: NDArray[np.int16]
    propensities: NDArray[np.float64] | None  # None if the design has none
    decision: Decision
    chosen: int
    rounds: int


def _run(job: Job, seed: int) -> Arrays:
    arrays = empty_arrays(outputs(job, 1), "use a shorter log, or assign fewer rounds")
    run(job, arrays, seed=seed, start=0)
    return arrays


def _ending(arrays: Arrays) -> tuple[Decision, int, int]:
    return (
        Decision(arrays["decision"][0]),
        int(arrays["chosen"][0]),
        int(arrays["stopping_time"][0]),
    )


def follow(design: Design, log: Log, arms: int, *, extra: int = 0, seed: int = 0) -> Path:
    """Give a resolved design the log's arms and outcomes, then let it pick `extra` more itself.

    The rounds in all must number from 1 to the horizon.
    """
    outcome = log.reward if log.feedback is None else log.feedback
    if log.count is not None:
        return _follow_counts(design, log, outcome, arms, extra, seed)
    table = _Logged([outcome[log.arm == k] for k in range(arms)])
    inputs, last = {"script": np.ascontiguousarray(log.arm)}, np.array([len(log) + extra])
    arrays = _run(build_job(table, design, last, traces=True, on_log=True, inputs=inputs), seed)
    played = slice(arrays["stopping_time"][0])
    propensities = arrays["propensities"][0, played] if "propensities" in arrays else None
    return Path(arrays["arm_trace"][0, played], propensities, *_ending(arrays))


class _Totals:
    """Starts the kernel at any round of a log of counts, from the totals of the rows before it.

    A row that spans that round counts in proportion.
    """

    def __init__(self, design: Design, log: Log, outcome: Any, arms: int, seed: int) -> None:
        assert log.count is not None
        self.design, self.log, self.count, self.seed = design, log, log.count, seed
        self.table = _Logged([outcome[log.arm == k] for k in range(arms)])
        offset = np.nan_to_num(outcome - self.table.layout()[0]["origin"][log.arm])
        sd = log.sd if log.feedback is None else None  # a second outcome's counts are of 0s and 1s
        scatter = outcome * (1 - outcome) * log.count if sd is None else sd**2 * (log.count - 1)
        n = np.where(np.isnan(outcome), 0, log.count)
        self.sums = [log.count, n, n * offset, np.nan_to_num(scatter) + n * offset**2]
        self.first = np.cumsum(log.count) - log.count
        self.kept: dict[int, Any] = {}  # the rows that a stopping rule has written

    def _until(self, t: int) -> list[NDArray[Any]]:
        share = np.clip((t - self.first) / self.count, 0, 1)
        return [np.bincount(self.log.arm, share * s, len(self.table)) for s in self.sums]

    def play(self, t: int, rounds: int, look: bool) -> Arrays:
        """Play `rounds` rounds after round t, whose outcomes stay pending."""
        design, looks = self.design, self.design.looks(len(self.table))
        job = build_job(self.table, design, np.array([t + rounds]), traces=True, on_log=True)
        job.traits[group.SIZE] = 0
        later = bisect_right(looks, t - look)
        job.fields["first_round"], job.fields["delay"] = t + 1, 0
        job.fields["first_look"] = looks[later] if later < len(looks) else design.horizon
        if not look:  # inside a batch, the probabilities are those of the look before it
            t = looks[later - 1] if later else t
        known = [*self._until(job.fields["first_round"] - 1), *self._until(t - design.delay)[1:]]
        carried = job.inputs["reported"] = job.inputs["carried"]
        for row, first in zip(carried, job.inputs["initial"], strict=True):
            first[:] = known[row] if row < len(known) else self.kept.get(row, first)
        arrays = _run(job, self.seed)
        self.kept = dict(zip(carried, arrays["final"][:, 0], strict=True))
        return arrays


def _follow_counts(
    design: Design, log: Log, outcome: Any, arms: int, extra: int, seed: int
) -> Path:
    """The cost is that of the looks, however many subjects the rows stand for."""
    if any(part.hook("update") or part.hook("perturb_outcome") for part in design.parts.values()):
        raise InputError("this design learns from each outcome in turn, so it needs a row for each")
    totals, looks = _Totals(design, log, outcome, arms, seed), design.looks(arms)
    # Without batches there is a look after every round, and the rows show only those between them.
    visited = np.unique(totals.first) if design.batches is None else np.array([0, *looks])
    chances = np.full((len(log), arms), np.nan)
    for t in visited[visited < log.rounds].tolist():
        arrays = totals.play(t, 1, look=t in looks)
        if arrays["stopping_time"][0] == t:
            before = totals.first < t
            return Path(log.arm[before].astype(np.int16), chances[before], *_ending(arrays))
        if "propensities" in arrays:
            chances[totals.first >= t] = arrays["propensities"][0, 0]
    at_look = log.rounds in looks or log.rounds == design.horizon
    arrays = totals.play(log.rounds, extra, look=at_look)
    new = slice(arrays["stopping_time"][0] - log.rounds)
    arm = np.concatenate([log.arm.astype(np.int16), arrays["arm_trace"][0, new]])
    if "propensities" not in arrays:
        return Path(arm, None, *_ending(arrays))
    return Path(arm, np.concatenate([chances, arrays["propensities"][0, new]]), *_ending(arrays))
