"""Run batches on this machine's threads or on a Dask cluster, and give their parts in order."""

import itertools
import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any
from uuid import uuid4

import cloudpickle

from rmab_fast.engine.threads import available_threads
from rmab_fast.errors import InputError
from rmab_fast.study.work import Task, run_batch, version

_POLL_SECONDS = 0.1
_RECOUNT_SECONDS = 2.0


class Runner:
    """Somewhere that runs batches.

    `sharing` is how many run at once in this process, and `lead` how many for each worker may be
    ahead of the one that is collected next.
    """

    sharing, lead = 1, 2

    def workers(self) -> int:
        raise NotImplementedError

    def submit(self, batch: list[Task]) -> Any:
        """A future of the batch's parts."""
        raise NotImplementedError

    def waited(self, future: Any) -> bool:
        """Wait a moment for the future, and say whether it is done."""
        raise NotImplementedError

    def under_way(self) -> float:
        """The work that is done in batches not yet collected, where that is known."""
        return 0.0

    def results(self, batches: Iterator[list[Task]]) -> Generator[tuple[float, dict[str, bytes]]]:
        """The work done so far, with the next batch's parts or, while waiting, with none.

        Only a few batches are ever ahead of the caller, which keeps memory flat.
        """
        ahead: deque[tuple[float, Any]] = deque()
        done = 0.0
        try:
            while True:
                room = self.lead * self.workers() + 2
                while len(ahead) < room and (batch := next(batches, None)):
                    ahead.append((sum(task.work for task in batch), self.submit(batch)))
                if not ahead:
                    return
                parts = {}
                if self.waited(ahead[0][1]):
                    parts = self.collect(ahead[0][1])
                    done += ahead.popleft()[0]
                yield done + self.under_way(), parts
        finally:
            for _, future in ahead:
                future.cancel()

    def collect(self, future: Any) -> dict[str, bytes]:
        return future.result()


class Threads(Runner):
    """Each thread runs its own batch with the serial kernel, and encodes it too."""

    def __init__(self, pool: ThreadPoolExecutor, count: int) -> None:
        self._pool, self.sharing, self.abandoned = pool, count, threading.Event()
        self._done: dict[Any, list[float]] = {}

    def workers(self) -> int:
        return self.sharing

    def submit(self, batch: list[Task]) -> Any:
        done = [0.0]

        def tick(work: float) -> None:
            if self.abandoned.is_set():
                raise CancelledError
            done[0] = work

        future = self._pool.submit(run_batch, batch, tick)
        self._done[future] = done
        return future

    def waited(self, future: Any) -> bool:
        return bool(wait([future], _POLL_SECONDS).done)

    def collect(self, future: Any) -> dict[str, bytes]:
        del self._done[future]
        return future.result()

    def under_way(self) -> float:
        return sum(done for (done,) in self._done.values())


class Cluster(Runner):
    """Workers send their parts back, so they need no disk. Dask reruns what a lost one held."""

    # Dask deals out batches before it knows their lengths, so a short queue leaves a worker idle.
    lead = 6

    def __init__(self, client: Any) -> None:
        self._client, self._threads, self._counted = client, 0, 0.0
        self._priorities = itertools.count(0, -1)

    def workers(self) -> int:
        # Asking is a round trip to the scheduler, so it is not done for every batch.
        if not self._threads or monotonic() > self._counted + _RECOUNT_SECONDS:
            self._threads, self._counted = sum(self._client.nthreads().values()), monotonic()
        return max(self._threads, 2)  # workers may still be in a queue

    def submit(self, batch: list[Task]) -> Any:
        # Dask can wait for ever on a task that it cannot unpickle. A nested function travels by
        # value, and this one needs no module of ours until it is running and can report that.
        def unpack_and_run(pickled: bytes) -> Any:
            import pickle

            try:
                run, tasks = pickle.loads(pickled)
            except Exception as error:
                return f"{type(error).__name__}: {error}"
            return run(tasks)

        pickled = cloudpickle.dumps((run_batch, batch))
        # Batches are collected in order, so the earliest should run first.
        key, priority = f"rmab-{uuid4().hex}", next(self._priorities)
        return self._client.submit(unpack_and_run, pickled, key=key, priority=priority)

    def waited(self, future: Any) -> bool:
        with suppress(TimeoutError, CancelledError):
            future.exception(timeout=10 * _POLL_SECONDS)
        return future.done()

    def collect(self, future: Any) -> dict[str, bytes]:
        from distributed import KilledWorker

        try:
            parts = future.result()
        except (CancelledError, KilledWorker) as error:
            raise ConnectionError(
                f"the cluster lost a batch. Finished work is kept; run again to continue. {error}"
            ) from None
        if isinstance(parts, str):
            raise InputError(
                f"a worker cannot load its task ({parts}). Every worker needs rmab_fast "
                f"{version()}, and each module that the study's own code imports"
            )
        return parts


@contextmanager
def runner(client: Any, threads: int | None) -> Iterator[Runner]:
    """`client` is a `distributed.Client`, a scheduler's address, or None for this machine."""
    if client is None:
        count = min(threads or available_threads(), available_threads())
        with ThreadPoolExecutor(count, "rmab") as pool:
            local = Threads(pool, count)
            try:
                yield local
            finally:
                local.abandoned.set()
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'rmab-fast[dask]'") from None
    if isinstance(client, Client):
        yield Cluster(client)
        return
    if not isinstance(client, str):
        raise InputError(f"client = {client!r}: should be a Dask client or a scheduler's address")
    try:
        connected = Client(client, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the scheduler {client!r}: {error}") from None
    with connected:
        yield Cluster(connected)
