"""The likeliest rewards given the arms pulled and each arm's total, and the Gaussian around them.

The cost (minus the log density) is convex, and a round touches only the K running sums. So one
Newton step is a filter forward through the rounds and a substitution back, in O(T·K²).
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np

from rmab_fast.inference.cmle.history import HISTORY, MATRIX, VECTOR, History
from rmab_fast.inference.method import Vector
from rmab_fast.native.routine import inline, jit

_MOST_STEPS = 500
_CLOSE = 1e-3  # in squared sds of the Gaussian; importance weights correct what is left


class Mode(NamedTuple):
    """Given the change d in the sums after round t, that round's `residual` changes by a normal
    with mean `gain[t]`·d and sd `spread[t]`.

    `tilt` and `precision` are the cost's gradient and Hessian in the final sums.
    """

    residual: Vector
    gain: Vector
    spread: Vector
    tilt: Vector
    precision: Vector


MODE = numba.types.NamedTuple([VECTOR, MATRIX, VECTOR, VECTOR, MATRIX], Mode)


@inline
def _add_choice(history: History, t: int, sums: Any, mode: Mode, chance: Any, soft: float) -> float:
    """Add the derivatives of -ln softmax at the arm pulled, and return it.

    The second derivatives are multiplied by `soft`.
    """
    slope, pulled, top, total = history.slope, history.arm[t], -np.inf, 0.0
    for k in range(len(sums)):
        chance[k] = history.level[t, k] + slope[t, k] * sums[k]
        top = max(top, chance[k])
    cost = top - chance[pulled]
    for k in range(len(sums)):
        chance[k] = math.exp(max(chance[k] - top, -200.0))  # subnormal products are slow
        total += chance[k]
    for k in range(len(sums)):
        chance[k] *= slope[t, k] / total
        mode.tilt[k] += chance[k]
        mode.precision[k, k] += soft * chance[k] * slope[t, k]
    mode.tilt[pulled] -= slope[t, pulled]
    for k in range(len(sums)):
        for j in range(len(sums)):
            mode.precision[k, j] -= soft * chance[k] * chance[j]
    return cost + math.log(total)


@inline
def _add_draws(history: History, t: int, sums: Any, mode: Mode) -> None:
    for k in range(len(sums)):
        slope = history.slope[t, k]
        mode.tilt[k] += slope * (history.level[t, k] + slope * sums[k])
        mode.precision[k, k] += slope * slope


@inline
def _add_reward(t: int, pulled: int, mode: Mode) -> float:
    """Move on to the sums after round t. Return the Newton step of its residual if they stay."""
    residual, gain, spread, tilt, precision = mode
    pivot = precision[pulled, pulled] + 1
    step = (tilt[pulled] - residual[t]) / pivot
    spread[t] = 1 / math.sqrt(pivot)
    for k in range(len(tilt)):
        gain[t, k] = precision[pulled, k] / pivot
        tilt[k] -= precision[pulled, k] * step
    for k in range(len(tilt)):
        coupling = gain[t, k] * pivot
        for j in range(len(tilt)):
            precision[k, j] -= coupling * gain[t, j]
    return step


@inline
def _filter(history: History, mode: Mode, step: Any, sums: Any, chance: Any, soft: float) -> float:
    """Fill in `mode` around its residuals, and return their cost."""
    arm, residual, count, cost = history.arm, mode.residual, len(sums), 0.0
    mode.precision[:] = 0.0
    for t in range(len(arm)):
        if t < count:
            sums[arm[t]] = mode.tilt[arm[t]] = residual[t]
            mode.precision[arm[t], arm[t]] = 1.0
        else:
            if history.draws:
                _add_draws(history, t, sums, mode)
            elif history.informative[t]:
                cost += _add_choice(history, t, sums, mode, chance, soft)
            step[t] = _add_reward(t, arm[t], mode)
            sums[arm[t]] += residual[t]
        cost += residual[t] ** 2 / 2
    return cost


@inline
def _substitute(history: History, mode: Mode, step: Any, change: Any) -> float:
    """Complete the Newton step, from the last round back. Return its squared length."""
    arm, count, length = history.arm, len(change), 0.0
    change[:] = 0.0
    for t in range(len(arm) - 1, count - 1, -1):
        length += (step[t] / mode.spread[t]) ** 2
        for k in range(count):
            step[t] += mode.gain[t, k] * change[k]
        change[arm[t]] -= step[t]
    for t in range(count):
        step[t] = change[arm[t]]
    return length


def _descend(history: History, mode: Mode) -> None:
    residual, rounds, count = mode.residual, len(history.arm), len(mode.tilt)
    step, taken = np.empty(rounds), np.zeros(rounds)
    sums, chance = np.empty(count), np.empty(count)
    # A softmax is flatter away from the mode than at it, so the last pass counts only part of its
    # curvature. At small scales that gives more even weights, and so needs fewer samples.
    soft = 1 - min(0.4, 0.55 / math.sqrt(count))
    best, last = np.inf, False
    for attempt in range(_MOST_STEPS):
        cost = _filter(history, mode, step, sums, chance, soft if last else 1.0)
        if history.draws or last:  # draws make the cost quadratic
            return
        if cost <= best:
            best, last = cost, _substitute(history, mode, step, sums) < _CLOSE
            for t in range(rounds):
                taken[t] = step[t]
                residual[t] += step[t]
        else:
            for t in range(rounds):
                taken[t] /= 2
                residual[t] -= taken[t]
        last |= attempt == _MOST_STEPS - 2


@cache
def _compiled() -> Any:
    return jit(_descend, numba.void(HISTORY, MODE))


def find_mode(history: History) -> Mode:
    """By Newton's method from the observed rewards, halving any step that raises the cost."""
    rounds, count = history.level.shape
    shapes = (rounds, count), rounds, count, (count, count)
    mode = Mode(history.residual.copy(), *map(np.empty, shapes))
    _compiled()(history, mode)
    return mode
