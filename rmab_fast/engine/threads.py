"""Run a kernel on the threads that are to be had, in slices that Ctrl-C can come between."""

import ctypes
import math
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache

import numba
import numpy as np

from rmab_fast.engine.kernel import parallel_kernel
from rmab_fast.machine import cpu_quota
from rmab_fast.native.routine import Routine

_SLICE_SECONDS = 0.1  # Ctrl-C waits for compiled code to return
_SMALL_JOB = 1 << 22  # lane-arm-rounds, a few milliseconds: not worth starting a timer for
_NO_LIMIT = 1 << 62


@cache
def _serial_kernel(play: Routine) -> Callable[[np.ndarray], None]:
    """The same code for one group, without Numba's thread pool. ctypes releases the GIL."""
    call = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3)(play.address)
    unused = ctypes.c_void_p * 1  # Numba's convention starts with places for a result and an error
    return lambda groups: call(unused(), unused(), groups.ctypes.data)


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
    return 1 if _confined.get() else math.ceil(min(numba.config.NUMBA_NUM_THREADS, cpu_quota()))


def _run_timed(run: Callable[[], None], pause: np.ndarray) -> None:
    timer = threading.Timer(_SLICE_SECONDS, pause.fill, (1,))
    timer.start()
    try:
        run()
    finally:
        timer.cancel()
        timer.join()
        pause.fill(0)


def run_to_end(
    play: Routine,
    make_groups: Callable[[int], np.ndarray],
    threads: int,
    pause: np.ndarray,
    cheap_rounds: bool,
    after_slice: Callable[[np.ndarray], None],
) -> None:
    """Run a group on each thread until no work is left, in slices that end when `pause` is set."""
    parallel = threads > 1 and _pool.acquire(blocking=False)
    try:
        groups = make_groups(threads if parallel else 1)
        kernel = parallel_kernel(play) if parallel else _serial_kernel(play)
        if cheap_rounds:
            groups["budget"] = _SMALL_JOB
            kernel(groups)
            after_slice(groups)
        while not groups["finished"].all():
            groups["budget"] = _NO_LIMIT
            _run_timed(lambda: kernel(groups), pause)
            after_slice(groups)
    finally:
        if parallel:
            _pool.release()
