"""Precision targets: add replications until a metric's Monte Carlo error is small enough."""

from collections.abc import Sequence

import numpy as np

from rmab_fast.errors import unknown
from rmab_fast.inference.sums import Array
from rmab_fast.inference.tally import Key
from rmab_fast.model.spec import Positive, ReplicationCount, Spec, canonical

# The same for every target, so that tightening a target ends where a fresh run would.
_LOOKS = [step * 10**power for power in range(9) for step in (10, 15, 20, 30, 40, 50, 60, 80)]


class Precision(Spec):
    """Every row of `metric` (of one `method`, if named) should have at most this `mcse`.

    A cell stops at `max_replications` if it has not got there.
    """

    metric: str
    mcse: Positive
    max_replications: ReplicationCount = 1_000_000
    method: str | None = None

    def rows(self, keys: Sequence[Key]) -> list[int]:
        """Which rows of a cell's summary the target is about."""
        return [
            row
            for row, key in enumerate(keys)
            if canonical(key.metric) == canonical(self.metric)
            and (self.method is None or canonical(self.method) in _names(key.method))
        ]

    def check(self, keys: Sequence[Key]) -> None:
        """Raise unless the target is about at least one of a study's rows."""
        if not self.replace(method=None).rows(keys):
            raise unknown("precision metric", self.metric, {key.metric for key in keys})
        if not self.rows(keys):
            having = {str(keys[row].method) for row in self.replace(method=None).rows(keys)}
            raise unknown(f"precision method for {self.metric}", self.method, having)

    def shortfall(self, keys: Sequence[Key], estimate: Array, mcse: Array, n: Array) -> float:
        """The largest error over the target, which is met if this is at most 1.

        A rate of exactly 0 or 1 shows no spread, so its error is taken as 1/n.
        """
        rows = [row for row in self.rows(keys) if n[row] and not np.isinf(estimate[row])]
        unseen = (mcse[rows] == 0) & np.isin(estimate[rows], (0, 1))
        errors = np.where(unseen, 1 / n[rows], np.nan_to_num(mcse[rows], nan=np.inf))
        return float(errors.max(initial=0)) / self.mcse


def next_look(done: int, targets: Sequence[Precision]) -> int:
    """The first count, from `done` on, at which precision is checked; at most the last cap."""
    caps = [target.max_replications for target in targets]
    return min(max(caps), *(look for look in (*_LOOKS, *caps) if look >= done))


def _names(label: str | None) -> tuple[str, str]:
    return canonical(str(label)), canonical(str(label).partition("(")[0])
