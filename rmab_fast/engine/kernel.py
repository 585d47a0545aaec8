"""The kernel of each policy × randomizer, and the threads that run it."""

import ctypes
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np

from rmab_fast.engine.loop import advance
from rmab_fast.native.intrinsics import address_of
from rmab_fast.native.routine import Routine, jit
from rmab_fast.native.state import BLOCK_TYPE

_SLICE_SECONDS = 0.1  # Ctrl-C waits for compiled code to return
_SMALL_JOB = 1 << 22  # lane-arm-rounds, a few milliseconds: not worth starting a timer for
_NO_LIMIT = 1 << 62


@cache
def kernel(select: Routine) -> Any:
    """The parallel kernel that runs the loop with one policy × randomizer's `select`."""

    def run_blocks(blocks: np.ndarray, budget: int) -> None:
        for i in numba.prange(len(blocks)):
            advance(blocks[i], address_of(select), budget)

    return jit(run_blocks, numba.void(BLOCK_TYPE[::1], numba.int64), parallel=True)


@cache
def _serial_kernel(select: Routine) -> Callable[[np.ndarray, int], None]:
    """The same loop for one block, without Numba's thread pool. ctypes releases the GIL."""
    call = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)(advance.address)
    address = select.address
    return lambda blocks, budget: call(blocks.ctypes.data, address, budget)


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


_confined = ContextVar("confined", default=False)


@contextmanager
def on_one_thread() -> Iterator[None]:
    """For a worker whose caller already has a thread a core."""
    token = _confined.set(True)
    try:
        yield
    finally:
        _confined.reset(token)


def available_threads() -> int:
    return 1 if _confined.get() else _cores()


@cache
def _cores() -> int:
    """Numba's thread count, held to the container's CPU quota, which Numba ignores."""
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(numba.config.NUMBA_NUM_THREADS, -(-int(quota) // int(period)))
    return numba.config.NUMBA_NUM_THREADS


def _run_timed(run: Callable[[int], None], pause: np.ndarray) -> None:
    timer = threading.Timer(_SLICE_SECONDS, pause.fill, (1,))
    timer.start()
    try:
        run(_NO_LIMIT)
    finally:
        timer.cancel()
        timer.join()
        pause.fill(0)


def run_to_end(
    select: Routine,
    make_blocks: Callable[[int], np.ndarray],
    threads: int,
    pause: np.ndarray,
    cheap_rounds: bool,
    after_slice: Callable[[np.ndarray], None],
) -> None:
    """Run a block on each thread until no work is left, in slices that end when `pause` is set."""
    parallel = threads > 1 and _pool.acquire(blocking=False)
    try:
        blocks = make_blocks(threads if parallel else 1)
        run = partial(kernel(select) if parallel else _serial_kernel(select), blocks)
        if cheap_rounds:
            run(_SMALL_JOB)
            after_slice(blocks)
        while not blocks["finished"].all():
            _run_timed(run, pause)
            after_slice(blocks)
    finally:
        if parallel:
            _pool.release()
