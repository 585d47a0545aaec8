"""The probability that each arm's random score is the highest: ∫ f_k · Π_{j≠k} F_j.

Up to `WIDTH` lanes are integrated at once, each over panels of its own. Where a lane has finished,
or has not reached an arm, it adds exact zeros, so its answer does not depend on the other lanes.
Positions are in double precision. Densities are in single, which fits twice as many in a vector.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import from_dtype, types
from numpy.polynomial import legendre

from rmab_fast.model.laws.base import Density
from rmab_fast.native.compiler import interleaved_lanes, lanes
from rmab_fast.native.intrinsics import multiply_add, where
from rmab_fast.native.records import entries, fields
from rmab_fast.native.routine import Routine, inline, routine
from rmab_fast.random.elementary import exp, exp2_32, f32, log, log64

WIDTH = 64
_INTERLEAVED = 32  # four vectors in single precision
# These give the probabilities to about 1e-6, which the tests check against SciPy.
ORDER = 8
_NEGLIGIBLE = 15.0  # a log density this far under its peak leaves out about 1e-7 of the mass
_REACH = 5.5  # where a normal one is that low, in spreads
_LEFT_OVER = 3e-7  # the chance that the highest score is below the last panel
_PANEL = 3.0  # in spreads of the narrowest arm
_ABOVE, _BELOW = 0.55, 0.8  # or, in an arm's tails, this share of the way to its mode
_SMALL = 1e-6
_LEAST_LOG = -400.0
_LARGEST = np.finfo(float).max

CONTENDER = np.dtype(
    [
        *fields("f8", "a b competes chance", WIDTH),  # an arm's terms, and the answer
        *fields("f8", "mode spread high", WIDTH),
        ("shape", "f4", (4, WIDTH)),
        *fields("f4", "peak start step above share", WIDTH),
        ("hazard", "f4", (ORDER, WIDTH)),  # f, and then f / F, at the nodes of one panel
        ("nodes", "f4", (ORDER,)),
        ("reached", "i8"),  # by that panel, in any lane
        ("padding", "i8", (3,)),
        # The first arm also holds what belongs to the lane.
        *fields("f8", "top bottom low panel contenders total", WIDTH),
        ("rivals", "f8", (2, 3, WIDTH)),
        ("left", "f4", (WIDTH,)),
        ("product", "f4", (ORDER, WIDTH)),
    ]
)
_SIGNATURE = types.void(from_dtype(CONTENDER)[::1], types.int64)
_OF_ONE_ARM = types.void(from_dtype(CONTENDER), types.int64)


def _panel_rule() -> list[np.ndarray]:
    """Gauss-Legendre nodes and weights on [0, 1], and the matrix that integrates to each node."""
    nodes, weights = legendre.leggauss(ORDER)
    basis = np.linalg.inv(legendre.legvander(nodes, ORDER - 1))
    partial = legendre.legval(nodes, legendre.legint(basis, lbnd=-1)).T
    return [np.ascontiguousarray(twice / 2) for twice in (nodes + 1, weights, partial)]


NODES, WEIGHTS, PARTIAL = _panel_rule()
_NODES, _WEIGHTS, _PARTIAL = (table.astype(f32) for table in (NODES, WEIGHTS, PARTIAL))


@inline
def _larger(x: Any, y: Any) -> Any:
    return where(x > y, x, y)


@inline
def _smaller(x: Any, y: Any) -> Any:
    return where(x < y, x, y)


@inline
def _shape(arm: Any, lane: int) -> Any:
    return entries(4, arm.shape, (0, lane))


@inline
def _begin(arms: Any, count: int) -> None:
    """Count each lane's contenders, and start at the top of the highest."""
    first = arms[0]
    for lane in lanes(count):
        first.contenders[lane], first.top[lane], first.left[lane] = 0.0, -np.inf, 1.0
    for arm in arms:
        for lane in lanes(count):
            first.contenders[lane] += arm.high[lane] > first.low[lane]
            first.top[lane] = _larger(arm.high[lane], first.top[lane])
            arm.above[lane] = arm.share[lane] = 0.0
    for lane in lanes(count):
        contenders, top = first.contenders[lane], first.top[lane]
        first.top[lane] = where((contenders > 1) & (top < np.inf), top, first.low[lane])
        # The highest of many scores is narrower than any one of them.
        first.panel[lane] = 1 / (1 + 0.15 * log64(_larger(contenders / 4, 1.0)))


@inline
def _next_panel(arms: Any, count: int) -> bool:
    """Set each lane's `bottom`, which is its `top` if it has finished. Say whether any has not."""
    first, going = arms[0], 0
    for lane in lanes(count):
        first.bottom[lane] = first.low[lane]
    for arm in arms:
        for lane in lanes(count):
            top = first.top[lane]
            away = top - arm.mode[lane]
            width = _larger(_larger(_ABOVE * away, -_BELOW * away), _PANEL * arm.spread[lane])
            bottom = _smaller(top - first.panel[lane] * width, arm.high[lane])
            first.bottom[lane] = _larger(bottom, first.bottom[lane])
    for lane in lanes(count):
        top, bottom = first.top[lane], first.bottom[lane]
        goes = (bottom < top) & (first.left[lane] > _LEFT_OVER)
        first.bottom[lane] = where(goes, bottom, top)
        going += goes
    return going > 0


@inline
def _place(first: Any, arm: Any, count: int) -> bool:
    """Put the panel on an arm's own scale. Say whether it reaches the arm in any lane."""
    reached = 0
    for lane in lanes(count):
        top, bottom, scale = first.top[lane], first.bottom[lane], 1 / arm.spread[lane]
        inside = (arm.high[lane] > bottom) & (bottom < top)
        arm.start[lane] = where(inside, (top - arm.mode[lane]) * scale, 0.0)
        arm.step[lane] = where(inside, (top - bottom) * scale, 0.0)
        reached += inside
    return reached > 0


@routine(types.void(from_dtype(CONTENDER), from_dtype(CONTENDER), types.int64), "unrolled")
def _pass_over(first: Any, arm: Any, count: int) -> None:
    """Turn an arm's densities into hazards, and multiply the lanes' products by its F."""
    for lane in lanes(count):
        row, below, mass = entries(8, arm.hazard, (0, lane)), f32(1) - arm.above[lane], f32(0)
        for i in range(ORDER):
            value = below
            for j in range(ORDER):
                value = multiply_add(-_PARTIAL[i, j], row[j], value)
            value = _larger(value, f32(1e-9))
            first.product[i, lane] *= value
            arm.hazard[i, lane] = row[i] / value
            mass = multiply_add(_WEIGHTS[i], row[i], mass)
        arm.above[lane] += mass
        first.left[lane] *= _larger(below - mass, f32(0))


@inline
def _normalise(arms: Any, count: int) -> None:
    """A lane that had nothing to integrate shares equally among its contenders."""
    first = arms[0]
    for lane in lanes(count):
        first.total[lane] = 0.0
    for arm in arms:
        for lane in lanes(count):
            first.total[lane] += arm.share[lane]
    for arm in arms:
        for lane in lanes(count):
            total, contends = first.total[lane], np.float64(arm.high[lane] > first.low[lane])
            share = where(total > 0, np.float64(arm.share[lane]), contends)
            arm.chance[lane] = share / where(total > 0, total, _larger(first.contenders[lane], 1.0))


@cache
def chance_of_best(density: Density) -> Routine:
    """The routine that sets each `CONTENDER`'s chance, from the terms of those that compete."""
    frame, log_density = density.frame, density.log_density

    @inline
    def find_edge(arm: Any, count: int, side: float) -> None:
        """Move `start` out, on one side of the mode, to where the density is negligible."""
        for lane in lanes(count):
            arm.start[lane] = side * _REACH
        moved = np.int32(1)
        while moved:
            moved = np.int32(0)
            for lane in lanes(count):
                x = arm.start[lane]
                inside = log_density(x, _shape(arm, lane)) > f32(-_NEGLIGIBLE)
                inside &= abs(x) < f32(1e30)
                arm.start[lane] = where(inside, x * f32(1.2), x)
                moved = np.int32(moved | np.int32(inside))

    @routine(_OF_ONE_ARM, "interleaved")
    def set_frame(arm: Any, count: int) -> None:
        for lane in interleaved_lanes(count):
            mode, spread, arm.peak[lane], shape = frame(arm.a[lane], arm.b[lane])
            arm.shape[0, lane], arm.shape[1, lane], arm.shape[2, lane], arm.shape[3, lane] = shape
            least = 1e-14 * abs(mode) + 1e-300  # so that every panel advances
            arm.mode[lane], arm.spread[lane] = mode, _larger(spread, least)

    @inline
    def locate(first: Any, arm: Any, count: int) -> None:
        """Find where an arm's mass lies. No highest score is below `low`."""
        set_frame(arm, count)
        for side in (1.0, -1.0):
            find_edge(arm, count, side)
            for lane in lanes(count):
                edge = arm.mode[lane] + arm.spread[lane] * arm.start[lane]
                untried = _LARGEST if side < 0 else np.inf  # which beats any other arm
                edge = where(arm.a[lane] == np.inf, untried, edge)
                edge = where((arm.competes[lane] > 0) & (edge > -np.inf), edge, -np.inf)
                if side > 0:
                    arm.high[lane] = edge
                else:
                    first.low[lane] = _larger(edge, first.low[lane])

    @inline
    def at_node(arm: Any, i: int, lane: int) -> Any:
        step = arm.step[lane]
        x = multiply_add(step, -_NODES[i], arm.start[lane])
        power = log_density(x, _shape(arm, lane)) * f32(1 / math.log(2))
        return where(step > 0, step * arm.peak[lane] * exp2_32(_larger(power, f32(-50))), f32(0))

    @routine(_OF_ONE_ARM, "interleaved")
    def evaluate(arm: Any, count: int) -> None:
        whole, nodes = count - count % _INTERLEAVED, arm.nodes
        for i in range(ORDER):
            for lane in interleaved_lanes(whole):
                arm.hazard[i, lane] = at_node(arm, i, lane)
        for lane in range(np.uint64(whole), np.uint64(count)):  # a vector of nodes for each
            for i in lanes(min(ORDER * count, ORDER)):  # LLVM would unroll a constant
                nodes[i] = at_node(arm, i, lane)
            for i in range(ORDER):
                arm.hazard[i, lane] = nodes[i]

    @routine(_SIGNATURE)
    def integrate(arms: Any, count: int) -> None:
        first = arms[0]
        for lane in lanes(count):
            first.low[lane] = -np.inf
        for arm in arms:
            locate(first, arm, count)
        _begin(arms, count)
        # Work down from the top, so that an arm's F is one minus the mass passed so far.
        while _next_panel(arms, count):
            for lane in lanes(count):
                first.left[lane] = first.bottom[lane] < first.top[lane]
            for i in range(ORDER):
                for lane in lanes(count):
                    first.product[i, lane] = _WEIGHTS[i]
            for arm in arms:
                arm.reached = _place(first, arm, count)
                if arm.reached:
                    evaluate(arm, count)
                    _pass_over(first, arm, count)
            for arm in arms:
                for lane in lanes(count if arm.reached else 0):
                    share = arm.share[lane]
                    for i in range(ORDER):
                        share = multiply_add(first.product[i, lane], arm.hazard[i, lane], share)
                    arm.share[lane] = share
            for lane in lanes(count):
                first.top[lane] = first.bottom[lane]
        _normalise(arms, count)

    return integrate


@inline
def _find_rivals(arms: Any, count: int) -> None:
    """The terms of the arm with the highest mode, and of the one whose lower tail is highest."""
    rivals = arms[0].rivals
    for side in range(2):
        for lane in lanes(count):
            rivals[side, 0, lane] = rivals[side, 1, lane] = rivals[side, 2, lane] = -np.inf
        for arm in arms:
            for lane in lanes(count):
                height = arm.mode[lane] - side * _REACH * arm.spread[lane]
                higher = (arm.competes[lane] > 0) & (height > rivals[side, 2, lane])
                rivals[side, 0, lane] = where(higher, arm.a[lane], rivals[side, 0, lane])
                rivals[side, 1, lane] = where(higher, arm.b[lane], rivals[side, 1, lane])
                rivals[side, 2, lane] = where(higher, height, rivals[side, 2, lane])


@cache
def small_chances(density: Density) -> Routine:
    """The routine that follows `chance_of_best` where the ratios of tiny chances matter.

    Integration cannot tell those below `_SMALL` from 0. Each is replaced by the chance of beating
    the arm's hardest rival, from the saddlepoint approximation. If all of them would underflow,
    they are raised by a common factor.
    """
    lead = density.lead

    @inline
    def is_small(first: Any, arm: Any, lane: int) -> bool:
        tried = first.low[lane] < _LARGEST
        return (arm.chance[lane] < _SMALL) & (arm.competes[lane] > 0) & tried

    @routine(_SIGNATURE)
    def refine(arms: Any, count: int) -> None:
        first = arms[0]
        rivals, largest = first.rivals, first.top
        _find_rivals(arms, count)
        for lane in lanes(count):
            largest[lane], first.total[lane] = -_LARGEST, 0.0
        for arm in arms:
            logs, wanted = arm.high, 0
            for lane in lanes(count):
                logs[lane] = math.log(_SMALL)
                wanted += is_small(first, arm, lane)
            for side in range(2 if wanted else 0):
                for lane in lanes(count):
                    a, b = entries(2, rivals[side], (0, lane))
                    drop, score = lead(a, b, arm.a[lane], arm.b[lane])
                    value = -drop - log(math.sqrt(2 * math.pi) * score * (1 + 0.45 / drop))
                    logs[lane] = where((score > 0) & (value < logs[lane]), value, logs[lane])
            for lane in lanes(count):
                value = where(is_small(first, arm, lane), logs[lane], -np.inf)
                largest[lane] = _larger(value, largest[lane])
        for arm in arms:
            for lane in lanes(count):
                value = exp(arm.high[lane] - largest[lane] + _larger(largest[lane], _LEAST_LOG))
                arm.chance[lane] = where(is_small(first, arm, lane), value, arm.chance[lane])
                first.total[lane] += arm.chance[lane]
        for arm in arms:
            for lane in lanes(count):
                arm.chance[lane] /= _larger(first.total[lane], _SMALL)

    return refine
