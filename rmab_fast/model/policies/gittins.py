"""The Gittins index of a Beta posterior, from a table that is built once for each prior."""

import math
from functools import cache, lru_cache
from typing import Annotated, Any

import numba
import numpy as np
from pydantic import Field

from rmab_fast.model.laws import Terms
from rmab_fast.model.part import Context
from rmab_fast.model.policies.base import Binary
from rmab_fast.model.policies.thompson import Shape
from rmab_fast.model.spec import Index, Real, validated
from rmab_fast.native.routine import inline, jit

_ROWS = 1024  # outcomes of one arm that the table covers
_RATES = 4096  # retirement rates that are tried
_LOOK_AHEAD = 6.0  # in units of 1/(1 - discount) outcomes, past the table's last row


def _fill(table: Any, rates: Any, discount: float, alpha: float, beta: float) -> None:
    """The index is the largest ratio of discounted reward to discounted time that any stopping
    rule earns. The best rule is to retire once the index is under a rate equal to its first value,
    so backward induction finds the rule for each rate, and each state keeps its highest ratio."""
    depth, forever = len(table) + int(_LOOK_AHEAD / (1 - discount)), 1 / (1 - discount)
    rewards, times = np.zeros((2, depth + 3)), np.zeros((2, depth + 3))
    unkept = np.zeros(depth + 3)
    for rate in rates:
        for n in range(depth, -1, -1):
            size, reward, time = n + alpha + beta, rewards[n % 2], times[n % 2]
            # A few sds of the outcomes that still count away from the rate, the decision is plain.
            centre, reach = rate * size - alpha, math.sqrt(min(size, 2 * forever)) + 3
            low, high = min(max(int(centre - reach), 0), n + 1), max(int(centre + 2 * reach), 0)
            high = low if n == depth else min(high, n + 1)
            later_reward, later_time = rewards[1 - n % 2][low:], times[1 - n % 2][low:]
            own_reward, own_time = reward[low:], time[low:]
            best, step = table[n, low:] if n < len(table) else unkept, 1 / size
            for i in range(high - low):
                p = (np.int32(low + i) + alpha) * step
                r = p + discount * (p * later_reward[i + 1] + (1 - p) * later_reward[i])
                d = 1 + discount * (p * later_time[i + 1] + (1 - p) * later_time[i])
                best[i], plays = max(best[i], r / d), 1.0 * (r > rate * d)
                own_reward[i], own_time[i] = plays * r, plays * d
            # Beside the band and in the last row, an arm retires now or never.
            for first, last in (low - 3, low), (high, n + 1 if n == depth else high + 3):
                for s in range(max(first, 0), min(last, n + 1)):
                    time[s] = forever * ((s + alpha) * step > rate)
                    reward[s] = time[s] * (s + alpha) * step


@cache
def _filler() -> Any:
    real = numba.float64
    return jit(_fill, numba.void(real[:, ::1], real[::1], real, real, real))


@lru_cache(maxsize=16)
def _table(discount: float, alpha: float, beta: float) -> tuple[np.ndarray, float]:
    """Indices by outcomes and successes, and the c for which the index less the mean falls as
    1/(n + c) between the middle row and the last."""
    counts = np.arange(_ROWS + 1)
    means = np.minimum((counts + alpha) / (counts[:, None] + alpha + beta), 1)
    table, rates = means.copy(), np.sin((np.arange(_RATES) + 0.5) * (np.pi / 2 / _RATES)) ** 2
    _filler()(table, rates, discount, alpha, beta)
    middle, last = ((table[n] - means[n])[: n + 1].mean() for n in (_ROWS // 2, _ROWS))
    offset = _ROWS * (last - middle / 2) / (middle - last) if middle > last else 0.0
    return table, max(float(offset), 0.0)


@inline
def _index(table: Any, offset: float, alpha: float, beta: float, n: float, wins: float) -> float:
    row = min(n, _ROWS)
    column = np.floor(wins * (row / max(n, 1.0)) + 0.5)
    index = table[np.uint64(np.int32(row)), np.uint64(np.int32(column))]
    bonus = (index - (column + alpha) / (row + alpha + beta)) * (row + offset) / (n + offset)
    return index if n <= _ROWS else (wins + alpha) / (n + alpha + beta) + bonus


class Gittins(Binary):
    """Pulls the arm with the highest Gittins index, which gives the most successes when each round
    counts `discount` times as much as the one before (Gittins 1979).

    Each arm has the prior Beta(`prior_alpha`, `prior_beta`).
    """

    discount: Annotated[Real, Field(gt=0, le=0.999)] = 0.99
    prior_alpha: Shape = 1.0
    prior_beta: Shape = 1.0

    untried = None

    def index_after(self, successes: int = 0, failures: int = 0) -> float:
        """An arm's index after these outcomes."""
        wins = validated("successes", successes, Index)
        n, prior = (
            wins + validated("failures", failures, Index),
            (self.prior_alpha, self.prior_beta),
        )
        with np.errstate(invalid="ignore"):
            return float(_index(*_table(self.discount, *prior), *prior, np.float64(n), wins))

    def constants(self, context: Context) -> dict[str, Any]:
        alpha, beta = (self.prior_alpha, self.prior_beta)[:: context.design.sign]
        table, offset = _table(self.discount, alpha, beta)
        return {"table": table, "offset": offset, "alpha": alpha, "beta": beta}

    def terms(self: Any, arm: Any) -> Terms:
        wins = min(max(arm.total + (self.sign < 0) * arm.n, 0.0), arm.n)
        return _index(self.table, self.offset, self.alpha, self.beta, arm.n, wins), 0.0
