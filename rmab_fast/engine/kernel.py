"""The kernel of each policy × randomizer, and the threads that run it."""

import ctypes
import multiprocessing
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np

from rmab_fast.engine.loop import advance
from rmab_fast.native.intrinsics import address_of
from rmab_fast.native.routine import Routine, jit
from rmab_fast.native.state import BLOCK_TYPE

_SLICE_SECONDS = 0.1  # Ctrl-C waits for compiled code to return
_FIRST_BUDGET = 1 << 21


@cache
def kernel(select: Routine) -> Any:
    """The parallel kernel that runs the loop with one policy × randomizer's `select`."""

    def run_blocks(blocks: np.ndarray, budget: int) -> None:
        for i in numba.prange(len(blocks)):
            advance(blocks[i], address_of(select), budget)

    return jit(run_blocks, numba.void(BLOCK_TYPE[::1], numba.int64), parallel=True)


def _run_serially(select: Routine, blocks: np.ndarray, budget: int) -> None:
    """The same loop without Numba's thread pool. ctypes releases the GIL."""
    call = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)(advance.address)
    call(blocks.ctypes.data, select.address, budget)


# One caller at a time has Numba's pool: a second would abort the process under the workqueue
# layer. A forked child never has it, since GNU OpenMP kills one that tries.
_pool = threading.Lock()


def _give_up_pool() -> None:
    with suppress(ValueError):
        numba.threading_layer()  # raises if the pool was never started
        _pool.acquire(blocking=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_give_up_pool)
if multiprocessing.parent_process():
    _give_up_pool()


@cache
def available_threads() -> int:
    """Numba's thread count, held to the container's CPU quota, which Numba ignores."""
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(numba.config.NUMBA_NUM_THREADS, -(-int(quota) // int(period)))
    return numba.config.NUMBA_NUM_THREADS


def run_to_end(
    select: Routine,
    make_blocks: Callable[[int], np.ndarray],
    threads: int,
    after_slice: Callable[[np.ndarray], None],
) -> None:
    """Run a block on each thread, in slices, until no work is left."""
    parallel = threads > 1 and _pool.acquire(blocking=False)
    try:
        blocks = make_blocks(threads if parallel else 1)
        budget = _FIRST_BUDGET
        while not blocks["finished"].all():
            run = kernel(select) if parallel else None
            began = time.perf_counter()
            if run:
                run(blocks, budget)
            else:
                _run_serially(select, blocks, budget)
            growth = _SLICE_SECONDS / (time.perf_counter() - began + 1e-9)
            budget = max(int(budget * min(growth, 16)), 1)
            after_slice(blocks)
    finally:
        if parallel:
            _pool.release()
