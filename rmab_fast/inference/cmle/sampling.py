"""Importance samples of the rewards given the arms pulled, in mirrored pairs about the mode.

A sample starts from the final sums and walks back through the rounds. Samples lie along the
innermost axis in single precision, so every loop over them runs as SIMD code.
"""

import math
from functools import cache
from typing import Any

import numba
import numpy as np

from rmab_fast.inference.cmle.history import HISTORY, MATRIX, History
from rmab_fast.inference.cmle.mode import MODE, Mode
from rmab_fast.native.intrinsics import multiply_add
from rmab_fast.native.routine import inline, jit
from rmab_fast.random.elementary import exp2_32, f32, log32
from rmab_fast.random.philox import philox
from rmab_fast.random.streams import IMPORTANCE, label
from rmab_fast.random.variates import exponential, normal

PAIRS = 128
"""Samples are drawn this many pairs at a time."""

_LANES = 2 * PAIRS
_NORMALS, _RADII = label(IMPORTANCE, 0), label(IMPORTANCE, 1)
_STRETCH = 0.03  # more costs efficiency, and less leaves rare huge weights at small scales
_DF = 8  # twice the four exponentials of one counter
_LOG2_E, _LN_2 = 1 / math.log(2), f32(math.log(2))

# Rows of the scratch array. The first two hold normals, and the changes in the K sums come last.
_CHANGE, _TOP, _TOTAL, _GAINED, _SUMS = range(2, 7)


@inline
def _normals(work: Any, words: Any, key: Any, position: int) -> int:
    """Where in `work` the pairs' normals at this position start. They are made four at a time."""
    seed, replication, first = key
    if position & 3 == 0:
        for i in range(PAIRS):
            w0, w1, w2, w3 = philox(seed, position >> 2, _NORMALS, replication, first + i)
            words[i], words[PAIRS + i], words[2 * PAIRS + i], words[3 * PAIRS + i] = w0, w1, w2, w3
        for i in range(4 * PAIRS):
            work[i] = normal(words[i])
    return (position & 3) * PAIRS


@inline
def _row(work: Any, row: int) -> Any:
    return work[row * _LANES :]


@inline
def _draw_totals(work: Any, words: Any, key: Any, root: Any, points: Any, weight: Any) -> None:
    """Student's t, since an arm that lost has a tail far longer than the Gaussian's."""
    (seed, replication, first), (count, free) = key, root.shape
    stretch, radius = _row(work, _CHANGE), _row(work, _TOP)
    for i in range(PAIRS):
        w0, w1, w2, w3 = philox(seed, 0, _RADII, replication, first + i)
        half = exponential(w0) + exponential(w1) + exponential(w2) + exponential(w3)
        stretch[i], radius[i] = np.sqrt(f32(_DF / 2) / half), 0
    work[_SUMS * _LANES :] = 0
    for j in range(free):
        noise, point = work[_normals(work, words, key, j) :], points[j, first:]
        for i in range(PAIRS):
            point[i] = stretch[i] * noise[i]
            radius[i] += point[i] * point[i]
        for k in range(count):
            sums, share = _row(work, _SUMS + k), f32(root[k, j])
            for i in range(PAIRS):
                sums[i] += share * point[i]
                sums[PAIRS + i] -= share * point[i]
    for i in range(PAIRS):
        weight[i] = weight[PAIRS + i] = (_DF + free) / 2 * log32(f32(1) + radius[i] / f32(_DF))


@inline
def _undo_reward(work: Any, noise: Any, mode: Mode, t: int, pulled: int, pulls: int) -> None:
    """Draw round t's reward, take it off its arm's sum, and start the round's log weight."""
    change, gained = _row(work, _CHANGE), _row(work, _GAINED)
    spread, centre = f32(mode.spread[t]), f32(mode.residual[t])
    for i in range(PAIRS):
        change[i], change[PAIRS + i] = spread * noise[i], -spread * noise[i]
        gained[i] = gained[PAIRS + i] = f32(0.5) * noise[i] * noise[i]
    # Where the choices narrow a reward, its real tail is longer than the Gaussian's: stretch it.
    narrowing = 1 - mode.spread[t] ** 2 * pulls / (pulls - 1)
    if narrowing > 0.05:
        stretch = f32(_STRETCH * narrowing)
        for i in range(PAIRS):
            extra = stretch * noise[i] * noise[i]
            change[i] *= f32(1) + extra
            change[PAIRS + i] = -change[i]
            gained[i] = gained[PAIRS + i] = gained[i] + log32(f32(1) + f32(3) * extra)
    for k in range(len(mode.tilt)):
        sums, gain = _row(work, _SUMS + k), f32(mode.gain[t, k])
        if abs(gain) > 1e-20:  # subnormal products are slow
            for i in range(_LANES):
                change[i] = multiply_add(gain, sums[i], change[i])
    sums = _row(work, _SUMS + pulled)
    for i in range(_LANES):
        sums[i] -= change[i]
        gained[i] -= change[i] * (centre + f32(0.5) * change[i])


@inline
def _weigh_choice(work: Any, history: History, t: int, centre: Any) -> None:
    """Add the log chance of round t's arm, where the mode's sums are `centre`."""
    top, total, gained = _row(work, _TOP), _row(work, _TOTAL), _row(work, _GAINED)
    pulled, own = history.arm[t], _row(work, _SUMS + history.arm[t])
    base = history.level[t, pulled] + history.slope[t, pulled] * centre[pulled]
    own_slope = f32(history.slope[t, pulled] * _LOG2_E)
    for i in range(_LANES):
        top[i], total[i] = own_slope * own[i], 1
    for k in range(len(centre)):
        if k != pulled:
            level = f32((history.level[t, k] + history.slope[t, k] * centre[k] - base) * _LOG2_E)
            sums, slope = _row(work, _SUMS + k), f32(history.slope[t, k] * _LOG2_E)
            for i in range(_LANES):  # a running log-sum-exp, about the highest logit so far
                logit, old, summed = multiply_add(slope, sums[i], level), top[i], total[i]
                ratio = exp2_32(-abs(logit - old))
                total[i] = multiply_add(summed, ratio, f32(1)) if logit > old else summed + ratio
                top[i] = logit if logit > old else old
    for i in range(_LANES):
        gained[i] += (own_slope * own[i] - top[i]) * _LN_2 - log32(total[i])


def _sample(
    history: History, mode: Mode, root: Any, stream: Any, span: Any, points: Any, weights: Any
) -> None:
    arm, (count, free) = history.arm, root.shape
    work, words = np.empty((_SUMS + count) * _LANES, f32), np.empty(4 * PAIRS, np.uint32)
    weight, centre, gained = np.empty(_LANES), np.empty(count), _row(work, _GAINED)
    pulls = np.empty(count, np.int64)
    for first in range(span[0], span[1], PAIRS):
        key = np.uint64(stream[0]), stream[1], first
        _draw_totals(work, words, key, root, points, weight)
        centre[:], pulls[:] = 0.0, 0
        for t in range(len(arm)):
            pulls[arm[t]] += 1
        for t in range(len(arm) - 1, count - 1, -1):
            noise = work[_normals(work, words, key, free + len(arm) - 1 - t) :]
            _undo_reward(work, noise, mode, t, arm[t], pulls[arm[t]])
            pulls[arm[t]] -= 1
            centre[arm[t]] -= mode.residual[t]
            if history.informative[t]:
                _weigh_choice(work, history, t, centre)
            for i in range(_LANES):
                weight[i] += gained[i]
        for t in range(count):
            sums = _row(work, _SUMS + arm[t])
            for i in range(_LANES):
                weight[i] -= sums[i] * (mode.residual[t] + 0.5 * sums[i])
        for i in range(PAIRS):
            weights[0, first + i], weights[1, first + i] = weight[i], weight[PAIRS + i]


@cache
def sampler() -> Any:
    """`sample(history, mode, root, (seed, replication), (first, end), points, weights)`.

    For each pair in that span, the final sums are ±`root` @ `points[:, pair]`, and `weights[:,
    pair]` are the two log weights, for true means equal to the sample means.
    """
    pair = numba.types.UniTuple(numba.int64, 2)
    points = numba.float32[:, ::1]
    return jit(_sample, numba.void(HISTORY, MODE, MATRIX, pair, pair, points, MATRIX))
