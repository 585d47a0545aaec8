"""Allocate a run's arrays, hand them to groups, and run the kernel."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from rmab_fast.engine.faults import explain_compile_error, fault
from rmab_fast.engine.group import ARRAYS, DROPPED, FIRST_STATE, GROUP, RESERVED, ROW_LENGTH, SHIFT
from rmab_fast.engine.job import Job
from rmab_fast.engine.threads import available_threads, run_to_end
from rmab_fast.errors import InputError
from rmab_fast.machine import memory_limit
from rmab_fast.native.records import aligned, header
from rmab_fast.random.streams import LANES

Arrays = dict[str, np.ndarray]
Shapes = dict[str, tuple[int, ...]]
Progress = Callable[[float], None]
"""Called now and then with the share of the work that is done."""

_TINY_JOB = 50_000  # arm-rounds, which take less time than waking a thread may


def empty_arrays(shapes: Shapes, advice: str) -> Arrays:
    """Empty arrays for these names in `ARRAYS`, or an error if they cannot fit in memory."""
    size = sum(math.prod(s) * np.dtype(ARRAYS[name][0]).itemsize for name, s in shapes.items())
    try:
        # The system may promise more than it has, and kill the process on first use.
        if size > 1 << 28 and size > 0.8 * memory_limit():
            raise MemoryError
        return {name: np.empty(shape, ARRAYS[name][0]) for name, shape in shapes.items()}
    except MemoryError:
        raise InputError(
            f"this needs {size / 1e9:,.1f} GB, more than fits in memory: {advice}"
        ) from None


def outputs(job: Job, replications: int, latent: bool = False) -> Shapes:
    """The shapes of what a job writes. `latent` adds the coins and scores behind each pick."""
    count, checkpoints = job.layout.arms, len(job.inputs["checkpoints"])
    rounds = job.fields["last_round"] + 1 - job.fields["first_round"]
    shapes: Shapes = {
        **dict.fromkeys(("pulls", "means", "variances"), (checkpoints, replications, count)),
        **dict.fromkeys(("stopping_time", "chosen", "decision"), (replications,)),
    }
    if "drift" in job.inputs:
        shapes["regret"] = (checkpoints, replications)
    if len(job.inputs["reported"]):
        shapes["final"] = (len(job.inputs["reported"]), replications, count)
    if "record" in job.stages:
        shapes |= dict.fromkeys(("arm_trace", "reward_trace"), (replications, rounds))
        if job.by_probability:
            shapes["propensities"] = (replications, rounds, count)
        elif latent:
            shapes |= {"explored": (replications, rounds), "scores": (replications, rounds, count)}
    return shapes


def load(job: Job) -> dict[str, int]:
    """Compile or load the job's routines, and return the addresses of its stages."""
    try:
        job.play.load()
        return {name: routine.address for name, routine in job.stages.items()}
    except (numba.errors.NumbaError, numba.errors.UnsupportedBytecodeError):
        explain_compile_error(job.layout.parts, job.layout.bindings)
        raise


def blank_group(job: Job) -> np.ndarray:
    """The bytes of a group that holds the job, before it has outputs or memory of its own."""
    group = np.zeros(1, GROUP)
    for name, value in (job.fields | load(job)).items():
        group[name] = value
    for name, array in job.inputs.items():
        group[f"{name}_array"] = header(array)
    return group.view(np.uint8)


def _own_arrays(job: Job, width: int, held: list[Any]) -> Arrays:
    """What each group needs for itself. What those arrays point to is added to `held`."""
    layout, count = job.layout, job.layout.arms
    shapes: Shapes = {"keys": (2, count), "memory": (width, layout.memory)}
    shapes["pending"] = (job.fields["delay"], width, 3)
    own = empty_arrays(shapes, "use a shorter delay, or parts with less memory")
    own["contenders"] = aligned((count,), ARRAYS["contenders"][0])
    own["rows"] = aligned((FIRST_STATE + len(layout.state), count, ROW_LENGTH), float)
    own["rows"][[DROPPED, RESERVED, SHIFT], :, :width] = 0
    own["traits"], own["pulled_traits"] = (
        job.traits.copy(),
        aligned((len(job.traits), ROW_LENGTH), float),
    )
    own["pulled_traits"][:] = job.traits[:, :1]  # right for good, for those that do not vary
    if "read_page" in job.stages:
        own |= {"pages": aligned((count,), ARRAYS["pages"][0]), "by_arm": np.empty((6, count))}
    if job.segments:
        own["segment"] = job.segments.memory(width, held)
    return own


def run(
    job: Job,
    arrays: Arrays,
    *,
    seed: int,
    start: int,
    threads: int | None = None,
    progress: Progress | None = None,
    blank: np.ndarray | None = None,
) -> None:
    """Play a replication for each row of the outputs in `arrays`. `blank` is its `blank_group`."""
    replications = len(arrays["chosen"])
    first_group = blank_group(job) if blank is None else blank
    for name in {"propensities", "explored", "scores"} & set(arrays):
        arrays[name].fill(0 if name == "explored" else np.nan)  # for rounds with nothing to write
    queue = np.zeros(2, np.int64)
    scratch: list[Any] = []  # groups hold only addresses

    def make_groups(workers: int) -> np.ndarray:
        # Equal shares for the threads, in whole vectors.
        turns = workers * -(-replications // (workers * LANES))
        width = 1 if "step" in job.stages else -(-replications // turns)
        width += -width % 16 if width > 16 else 0
        groups = aligned((workers,), GROUP)
        groups.view(np.uint8).reshape(workers, -1)[:] = first_group
        groups["streams"]["seed"], groups["start"] = seed, start
        groups["replications"], groups["width"] = replications, width
        for name, array in (arrays | {"queue": queue}).items():
            groups[f"{name}_array"] = header(array)
        for worker in range(workers):
            scratch.append(_own_arrays(job, width, scratch))
            for name, array in scratch[-1].items():
                groups[f"{name}_array"][worker] = header(array)
        return groups

    def after_slice(groups: np.ndarray) -> None:
        if groups["fault"].any():
            failed = groups[groups["fault"].argmax()]
            raise fault(job.layout.parts, *map(int, failed[["fault", "exception", "t"]].item()))
        if progress:
            left = (
                groups["live"] * (1 - groups["t"] / groups["horizon"]) + groups["postponed_count"]
            )
            progress((min(queue[0], replications) - left.sum()) / replications)

    workers = min(threads or math.inf, available_threads(), replications)
    if job.cheap_rounds and replications * job.fields["last_round"] * job.layout.arms < _TINY_JOB:
        workers = 1
    run_to_end(job.play, make_groups, int(workers), queue[1:], job.cheap_rounds, after_slice)
