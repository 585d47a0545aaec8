"""Simulated replications, as the arrays that the kernel filled."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rmab_fast.chunks import chunks
from rmab_fast.engine.job import Job, build_job
from rmab_fast.engine.run import Arrays, Progress, blank_group, empty_arrays, outputs, run
from rmab_fast.engine.stepping import FEW_REPLICATIONS
from rmab_fast.errors import InputError
from rmab_fast.model.arms import Arms, RewardTable
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log

_AT_CHECKPOINTS = ("pulls", "means", "variances", "regret")  # which are their first axis
_STATE = "state."
_ADVICE = "ask for fewer replications, checkpoints or traces, or stream them with a sweep"


def _job(
    arms: Arms,
    design: Design,
    rounds: tuple[int, ...],
    traces: bool,
    latent: bool,
    skip: bool,
    few: bool,
    inputs: Arrays | None = None,
) -> tuple[Job, np.ndarray]:
    options = {"traces": traces, "latent": latent, "skip": skip, "few": few}
    job = build_job(arms, design, np.array(rounds), inputs=inputs, **options)
    return job, blank_group(job)


# Searches and chunks play one job many times, and setting it up takes as long as 10,000 pulls. Only
# those with small arms are kept, as others are slow to compare and hold large tables.
_kept_job: Any = lru_cache(maxsize=16)(_job)
_FEW_ARMS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Replications:
    """Row r of each array is replication `start` + r. The last checkpoint is the horizon."""

    arms: Arms
    design: Design
    seed: int
    start: int
    arrays: Arrays = field(repr=False)

    @classmethod
    def play(
        cls,
        arms: Arms,
        design: Design,
        replications: int,
        seed: int,
        start: int = 0,
        *,
        checkpoints: tuple[int, ...] = (),
        traces: bool = False,
        latent: bool = False,
        skip: bool = True,
        given: Arrays | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Simulate a resolved design, with arguments that are already valid.

        `given` holds arrays to use in place of new ones, and inputs such as `edits`, which
        replace one entry of each replication's reward table. `edits` and `latent` see every
        round's draws, so they never skip.
        """
        given, rounds = dict(given or {}), tuple(sorted({*checkpoints, design.horizon}))
        inputs = {name: given.pop(name) for name in given.keys() & {"edits"}}
        if law := arms.random_means:
            inputs |= empty_arrays({"levels": (replications, len(arms))}, _ADVICE)
        asked = arms, design, rounds, traces, latent, skip, replications <= FEW_REPLICATIONS
        unique = inputs or len(arms) > _FEW_ARMS or hasattr(arms, "rewards")
        job, blank = _job(*asked, inputs) if unique else _kept_job(*asked)
        shapes = outputs(job, replications, latent)
        shapes |= {"outcomes": shapes["pulls"]} if arms.may_be_missing else {}
        wanted = {name: shape for name, shape in shapes.items() if name not in given}
        arrays = empty_arrays(wanted, _ADVICE) | given | {"checkpoints": np.array(rounds)}
        if law:
            truth = law.draw(seed, range(start, start + replications))
            inputs["levels"][:] = truth - arms.layout()[0]["origin"]
        run(job, arrays, seed=seed, start=start, threads=threads, progress=progress, blank=blank)
        for name, final in zip(job.layout.reported, arrays.pop("final", ()), strict=True):
            arrays |= (
                {name: final.astype(np.int64)} if name == "dropped" else {_STATE + name: final}
            )
        if law:
            arrays["true_means"] = truth
        if isinstance(arms, RewardTable):
            _check_table(arms, arrays["pulls"][-1].max(axis=0))
        return cls(arms, design, seed, start, arrays)

    def __len__(self) -> int:
        return len(self.chosen)

    @property
    def checkpoints(self) -> NDArray[np.int64]:
        return self.arrays["checkpoints"]

    @property
    def pulls(self) -> NDArray[np.int64]:
        """Replications × K, like `means` and `variances`."""
        return self.arrays["pulls"][-1]

    @property
    def means(self) -> NDArray[np.float64]:
        return self.arrays["means"][-1]

    @property
    def variances(self) -> NDArray[np.float64]:
        """With n - 1 in the divisor; NaN for an arm with one pull."""
        return self.arrays["variances"][-1]

    @property
    def stopping_time(self) -> NDArray[np.int64]:
        """The rounds played."""
        return self.arrays["stopping_time"]

    @property
    def chosen(self) -> NDArray[np.int64]:
        """The arm that each replication named."""
        return self.arrays["chosen"]

    @property
    def decision(self) -> NDArray[np.int8]:
        """Why each replication ended, as `Decision` values."""
        return self.arrays["decision"]

    @property
    def dropped(self) -> NDArray[np.int64] | None:
        """The round after which each arm was dropped, or 0; None if the design drops none."""
        return self.arrays.get("dropped")

    @property
    def state(self) -> dict[str, NDArray[np.float64]]:
        """The last values, replications × K, of the states that the design's parts report."""
        return {n.removeprefix(_STATE): a for n, a in self.arrays.items() if n.startswith(_STATE)}

    @property
    def arm_trace(self) -> NDArray[np.int16] | None:
        """Replications × horizon, with -1 after a stop; None without `traces`."""
        return self.arrays.get("arm_trace")

    @property
    def reward_trace(self) -> NDArray[np.float64] | None:
        """Replications × horizon, with NaN after a stop; None without `traces`."""
        return self.arrays.get("reward_trace")

    @property
    def propensities(self) -> NDArray[np.float64] | None:
        """Replications × horizon × K, in the traces of a design with batches or an allocation."""
        return self.arrays.get("propensities")

    def truth(self, checkpoint: Any = -1) -> NDArray[np.float64]:
        """The target of inference, replications × K: each arm's mean over the rounds played."""
        arms, pulls = self.arms, self.arrays["pulls"][checkpoint]
        if arms.drift:
            return arms.drift.average(arms.means, self.design.horizon, pulls.sum(axis=-1))
        return np.broadcast_to(self.arrays.get("true_means", arms.centres), pulls.shape)

    @property
    def true_means(self) -> NDArray[np.float64]:
        """Replications × K. Under drift, each arm's mean over the rounds played."""
        return self.truth()

    def gaps(self) -> NDArray[np.float64]:
        """What each arm's true mean lacks of the best, with one row if all replications agree."""
        varies = self.arms.drift or self.arms.random_means
        merit = self.design.sign * (self.truth() if varies else np.array([self.arms.means]))
        return merit.max(axis=1, keepdims=True) - merit

    def regret_at(self, checkpoint: Any) -> NDArray[np.float64]:
        """Each replication's pseudo-regret at one checkpoint, or at a slice of them."""
        if self.arms.drift:
            return self.arrays["regret"][checkpoint]
        return np.einsum("...k,...k", self.arrays["pulls"][checkpoint], self.gaps())

    @property
    def regret(self) -> NDArray[np.float64]:
        """Each replication's pseudo-regret: the sum of the gaps of the arms that it pulled."""
        return self.regret_at(-1)

    @property
    def simple_regret(self) -> NDArray[np.float64]:
        """What the true mean of each replication's chosen arm lacks of the best."""
        return np.broadcast_to(self.gaps(), self.pulls.shape)[np.arange(len(self)), self.chosen]

    def again(self, rows: range, **options: Any) -> Self:
        """Some of the same replications, simulated again with other options of `play`."""
        return self.play(
            self.arms, self.design, len(rows), self.seed, self.start + rows[0], **options
        )

    @property
    def _latent(self) -> bool:
        """Whether traces carry the coins and scores behind each pick, which cMLE needs."""
        return bool(self.design.randomizer and self.design.randomizer.hook("perturb_score"))

    def part(self, rows: range) -> Self:
        """Some of these replications, with no copying."""
        kept = slice(rows.start, rows.stop)
        arrays = {
            name: array[:, kept] if name in _AT_CHECKPOINTS else array[kept]
            for name, array in self.arrays.items()
        }
        return replace(
            self, start=self.start + rows.start, arrays=arrays | {"checkpoints": self.checkpoints}
        )

    def chunks(self, numbers_each: int) -> Iterator[Self]:
        """These replications, as many at a time as fit if each needs this many numbers."""
        return map(self.part, chunks(range(len(self)), numbers_each))

    @property
    def trace_numbers(self) -> int:
        """How many numbers one replication's traces may take."""
        return self.design.horizon * len(self.arms)

    def traced(self) -> Iterator[Self]:
        """The same replications with traces, a bounded number at a time."""
        for rows in chunks(range(len(self)), self.trace_numbers):
            yield self.again(rows, traces=True, latent=self._latent)

    def log(self, r: int) -> Log:
        """Row `r`, round by round. It is simulated again, so no traces need have been kept."""
        if not -len(self) <= r < len(self):
            raise InputError(f"r = {r}: should be a replication from 0 to {len(self) - 1}")
        r %= len(self)
        arrays = self.again(range(r, r + 1), traces=True, latent=self._latent).arrays
        rounds = int(self.stopping_time[r])
        names = {"arm_trace", "reward_trace", "propensities", "explored", "scores"} & set(arrays)
        columns: dict[str, Any] = {n.removesuffix("_trace"): arrays[n][0, :rounds] for n in names}
        batch = self.design.batch_of(len(self.arms), rounds) if self.design.batches else None
        return Log(**columns, names=self.arms.labels, batch=batch)


def _check_table(arms: RewardTable, most_pulls: NDArray[np.int64]) -> None:
    for label, rewards, pulls in zip(arms.labels, arms.rewards, most_pulls, strict=True):
        if pulls > len(rewards):
            raise InputError(
                f"the design pulled arm {label} more than the {len(rewards)} times that its column "
                "of the RewardTable allows: give more rewards, or a shorter horizon"
            )
