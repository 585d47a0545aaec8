"""Allocate a run's arrays, hand them to blocks, and run the kernel."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from rmab_fast.engine.job import Job
from rmab_fast.engine.kernel import available_threads, run_to_end
from rmab_fast.engine.record import record_round
from rmab_fast.engine.scoring import inspect_scores
from rmab_fast.errors import InputError
from rmab_fast.native.state import ARM, ARRAYS, BLOCK, LANES, header

Arrays = dict[str, np.ndarray]
Shapes = dict[str, tuple[int, ...]]
Progress = Callable[[float], None]
"""Called now and then with the share of the work that is done."""

_TINY_JOB = 50_000  # arm-rounds, which take less time than waking a thread may


@cache
def memory_limit() -> float:
    """The bytes that the machine and the container allow."""
    import psutil

    with suppress(OSError, ValueError):
        return min(
            psutil.virtual_memory().total, int(Path("/sys/fs/cgroup/memory.max").read_text())
        )
    return psutil.virtual_memory().total


def allocate(shapes: Shapes, advice: str) -> Arrays:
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


def outputs(
    job: Job, replications: int, checkpoints: int, traces: bool, latent: bool = False
) -> Shapes:
    """The shapes of what a job writes. `latent` adds the coins and scores behind each pick."""
    count, rounds = len(job.traits), job.settings["last_round"]
    shapes: Shapes = {
        **dict.fromkeys(("pulls", "means", "variances"), (checkpoints, replications, count)),
        **dict.fromkeys(("stopping_time", "chosen", "decision"), (replications,)),
    }
    if "drift" in job.inputs:
        shapes["regret"] = (checkpoints, replications)
    if job.drops_arms:
        shapes["dropped"] = (replications, count)
    if traces:
        shapes |= dict.fromkeys(("arm_trace", "reward_trace"), (replications, rounds))
        if job.settings["allots"]:
            shapes["propensities"] = (replications, rounds, count)
        elif latent:
            shapes |= {"explored": (replications, rounds), "scores": (replications, rounds, count)}
    return shapes


def _aligned(count: int, kind: np.dtype) -> np.ndarray:
    """Records that start on a cache line, so that no vector load straddles two."""
    raw = np.empty(count * kind.itemsize + 64, np.uint8)
    return np.ndarray(count, kind, raw, -raw.ctypes.data % 64)


def run(
    job: Job,
    arrays: Arrays,
    *,
    seed: int,
    start: int,
    threads: int | None = None,
    progress: Progress | None = None,
) -> None:
    """Play a replication for each row of the outputs in `arrays`, which may hold inputs too."""
    replications, count = len(arrays["chosen"]), len(job.traits)
    for name in {"propensities", "explored", "scores"} & set(arrays):
        arrays[name].fill(0 if name == "explored" else np.nan)  # for rounds with nothing to write
    routines = dict(job.routines)
    if "arm_trace" in arrays:
        routines["record"] = record_round
    if "scores" in arrays:
        routines["inspect"] = inspect_scores
    queue = np.zeros(2, np.int64)
    scratch = []  # blocks hold only addresses

    def make_blocks(workers: int) -> np.ndarray:
        # Equal shares for the threads, in whole vectors.
        groups = workers * -(-replications // (workers * LANES))
        width = -(-replications // groups)
        width += -width % 16 if width > 16 else 0
        blocks = _aligned(workers, BLOCK)
        blocks.view(np.uint8)[:] = 0
        own = {"seed": seed, "start": start, "replications": replications, "width": width}
        for name, value in (job.settings | own).items():
            blocks[name] = value
        for name, routine in routines.items():
            blocks[name] = routine.address
        for name, array in (job.inputs | arrays | {"queue": queue}).items():
            blocks[f"{name}_array"] = header(array)
        for worker in range(workers):
            private = {"arms": _aligned(count, ARM)}
            private["arms"]["trait"] = job.traits
            if delay := job.settings["delay"]:
                shapes: Shapes = dict.fromkeys(("pending_arm", "pending_reward"), (delay, width))
                private |= allocate(shapes, "use a shorter delay")
            if "skip" in job.routines:
                padded = count + -count % 8
                shapes = dict.fromkeys(("alone_keys", "alone_rings"), (padded,))
                private |= allocate(shapes | {"alone_terms": (3, padded)}, "use fewer arms")
            if job.counts_privately:
                private["counter"] = np.zeros((count, width, 32))
            for name, array in private.items():
                blocks[f"{name}_array"][worker] = header(array)
            scratch.append(private)
        return blocks

    def after_slice(blocks: np.ndarray) -> None:
        if t := blocks["fault"].max():
            raise InputError(f"the policy's score function returned NaN in round {t}")
        if progress:
            unplayed = (
                blocks["live"] * (1 - blocks["t"] / blocks["horizon"]) + blocks["postponed_count"]
            ).sum()
            progress((min(queue[0], replications) - unplayed) / replications)

    workers = min(threads or math.inf, available_threads(), replications)
    if job.cheap_rounds and replications * job.settings["last_round"] * count < _TINY_JOB:
        workers = 1
    run_to_end(job.select, make_blocks, int(workers), queue[1:], job.cheap_rounds, after_slice)
