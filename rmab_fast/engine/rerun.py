"""Play a design again on a log's own outcomes, for the methods that replay it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rmab_fast.engine.job import build_job
from rmab_fast.engine.run import empty_arrays, outputs, run
from rmab_fast.model.arms import Arms, Resample, lay_out
from rmab_fast.model.design import Design

Statistics = tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]


class Observed(Arms, abstract=True):
    """Rewards drawn with replacement from a NumPy column for each arm. NaN never arrives."""

    columns: Any

    sampler = Resample.sampler

    @property
    def means(self) -> tuple[float, ...]:
        return (np.nan,) * len(self.columns)

    @property
    def may_be_missing(self) -> bool:  # type: ignore[override]
        return any(np.isnan(column).any() for column in self.columns)

    def layout(self) -> tuple[NDArray[Any], NDArray[np.float64]]:
        return lay_out(self.columns)


class _Paired(Observed, abstract=True):
    may_be_missing = True  # so that the design and the analysis keep their own sums


def rerun(
    arms: Arms,
    design: Design,
    replays: range,
    seed: int,
    checkpoints: Sequence[int] | NDArray[np.int64],
    measured: Observed | None = None,
) -> Statistics:
    """Each arm's count, mean and variance of arrived outcomes, as checkpoints × replays × K.

    The resolved design is played until the last checkpoint. With `measured`, it still allocates
    on `arms`, which are `Observed` too, but the statistics are of the same rows of `measured`.
    """
    if measured is not None:
        assert isinstance(arms, Observed)
        arms = _Paired(arms.columns)
    rounds = np.array(checkpoints, np.int64)
    job, shift = build_job(arms, design, rounds, cut_at_checkpoints=True), 0.0
    if measured is not None:
        traits, table = measured.layout()
        job.fields["measured"] = len(job.inputs["table"])
        job.inputs["table"] = np.concatenate([job.inputs["table"], table])
        shift = traits["origin"] - job.traits[0]
    shapes = outputs(job, len(replays))
    shapes |= {"outcomes": shapes["pulls"]} if arms.may_be_missing else {}
    arrays = empty_arrays(shapes, "use fewer replays")
    run(job, arrays, seed=seed, start=replays.start)
    means = arrays["means"] if measured is None else arrays["means"] + shift
    return arrays.get("outcomes", arrays["pulls"]), means, arrays["variances"]
