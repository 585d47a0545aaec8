"""Probabilities about differences between random scores: P(X - Y > m), and P(max - min < m).

Both integrate over pairs of scores (x, x + m). The pairs are indexed by a real u, chosen so that
the ends of the scores' range lie at u = ±∞, where they put no kink in the integrand. A *track* is
one score's density along u, as the lower or the upper member of the pair.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, types

from rmab_fast.model.laws.base import Density
from rmab_fast.model.laws.best import NODES, ORDER, PARTIAL, WEIGHTS
from rmab_fast.native.compiler import lanes
from rmab_fast.native.records import entries, fields, on_stack
from rmab_fast.native.routine import Routine, caller, inline, routine
from rmab_fast.random.elementary import exp, f32, log64

_REAL = types.float64
_AHEAD = _REAL(_REAL, _REAL, _REAL, _REAL, _REAL)
_WITHIN = _REAL(_REAL[:], types.int64, _REAL)
run_ahead, run_within = caller(_AHEAD), caller(_WITHIN)

_TO_NODE = np.ascontiguousarray(PARTIAL.T)
_NEGLIGIBLE = 17.0  # a log density this far under its peak leaves out about 1e-8 of the mass
_PANEL = 3.0  # in spreads
MOST_WITHIN = 200  # scores, so that their tracks fit on the stack of any thread
_FLAT = -25.0  # where a bend is below this, a track has e^-25 of its density, which is left out
_WIDEST = 2.5  # the widest panel across which a bend is smooth enough

# On the density's own scale a track is at y = offset + side·log(m + e^(side·u)), or, if `side` is
# 0, at offset + u. The *bend* is side·u - log m.
_TRACK = np.dtype(
    [
        *fields("f8", "mode spread peak offset side log_margin low high mass"),
        ("shape", "f4", (4,)),
        *fields("f8", "density below", ORDER),  # at the nodes of one panel
    ]
)
_TRACKS = from_dtype(_TRACK)[::1]


class Differences(NamedTuple):
    ahead: Routine
    """`(a, b, other_a, other_b, m)`: the chance that a score is more than m above another."""
    within: Routine
    """`(terms, count, m)`: the chance that `count` scores span less than m. Their terms are in
    pairs."""


@inline
def _place(track: Any, y: float) -> float:
    """The u at which a track reaches y."""
    if track.side == 0:
        return y - track.offset
    beyond = track.side * (y - track.offset) - track.log_margin
    bend = max(beyond + math.log(-math.expm1(-beyond)), _FLAT) if beyond > 0 else _FLAT
    return track.side * (bend + track.log_margin)


@inline
def _width(tracks: Any, u: float, end: float) -> float:
    """The widest panel from u that resolves every track."""
    width = end - u
    for track in tracks:
        if track.high > u and track.high > track.low:
            own = _PANEL * track.spread
            if track.side != 0:  # dy/du is below e^bend
                bend = track.side * u - track.log_margin + _WIDEST * (track.side > 0)
                own = min(own * math.exp(-bend) if bend < 0 else own, _WIDEST)
            width = min(width, max(own, track.low - u))
    return max(width, 1e-15 * abs(u))


@cache
def differences(density: Density, support: str) -> Differences:
    """`support` is "line", "unit" for a density of the logit, or "half" for one of the logarithm
    of a score whose sign is that of its second term."""
    frame, log_density = density.frame, density.log_density
    unit, half = support == "unit", support == "half"

    @inline
    def edge(track: Any, x: float) -> float:
        """Where the mass becomes negligible, at least x spreads from the mode."""
        while log_density(f32(x), entries(4, track.shape, (0,))) > -_NEGLIGIBLE:
            x *= 1.15
        return track.mode + track.spread * x

    @routine(types.void(_TRACKS, types.int64, _REAL, _REAL, _REAL, _REAL))
    def lay(tracks: Any, i: int, a: float, b: float, margin: float, side: float) -> None:
        """Make track i the upper member of the pair if `side` is 1, and the lower if it is -1."""
        track = tracks[i]
        track.mode, spread, peak, shape = frame(a, b)
        track.shape[0], track.shape[1], track.shape[2], track.shape[3] = shape
        track.mass, track.spread = 0.0, max(spread, 1e-14 * abs(track.mode))
        track.peak = peak / track.spread
        bends = margin > 0 and (unit or (half and side * b > 0))
        track.side, track.log_margin = (side, math.log(margin)) if bends else (0.0, 0.0)
        track.offset = -side * math.log1p(-margin) if unit else 0.0 if half else side * margin / 2
        track.low = _place(track, edge(track, -6.0))
        track.high = _place(track, edge(track, 6.0))

    @routine(types.void(_TRACKS, _REAL, _REAL, types.int64))
    def advance(tracks: Any, u: float, width: float, nodes: int) -> None:
        """Find each track's density at a panel's nodes, and its mass below them.

        If the number of `nodes` were a constant, LLVM would unroll their loops and not vectorise.
        """
        for track in tracks:
            side, offset, log_margin = track.side, track.offset - track.mode, track.log_margin
            row, peak, scale = track.density, track.peak, 1 / track.spread
            shape = entries(4, track.shape, (0,))
            if track.high <= u or track.low >= u + width or track.high <= track.low:
                for i in range(ORDER):
                    row[i], track.below[i] = 0.0, track.mass
                continue
            # Each step has a loop of its own, so that the processor overlaps their long waits.
            log_slope = track.below
            for i in lanes(nodes):
                row[i], log_slope[i] = u + width * NODES[i], 0.0
            if side != 0:
                for i in lanes(nodes):
                    log_slope[i] = exp(-abs(side * row[i] - log_margin))
                for i in lanes(nodes):
                    bend = side * row[i] - log_margin
                    rise = max(bend, 0.0) + log64(1 + log_slope[i])
                    row[i], log_slope[i] = side * (log_margin + rise), bend - rise
            for i in lanes(nodes):
                row[i] = log_density(f32((offset + row[i]) * scale), shape) + log_slope[i]
            for i in lanes(nodes):
                row[i] = peak * exp(row[i])
            mass, before, below = 0.0, track.mass, track.below
            for i in lanes(nodes):
                passed = 0.0
                for j in range(ORDER):
                    passed += _TO_NODE[j, i] * row[j]
                below[i] = before + width * passed
            for i in range(ORDER):
                mass += WEIGHTS[i] * row[i]
            track.mass += width * mass

    @routine(_AHEAD)
    def ahead(a: float, b: float, other_a: float, other_b: float, margin: float) -> float:
        # With no margin, the smaller of the two chances is found, as its error is the smaller.
        turned = margin < 0 or (margin == 0 and frame(a, b)[0] > frame(other_a, other_b)[0])
        if turned:
            a, b, other_a, other_b, margin = other_a, other_b, a, b, -margin
        if unit and margin >= 1:
            return 1.0 * turned
        tracks = on_stack(2, _TRACK)
        lay(tracks, 0, a, b, margin, 1.0)
        lay(tracks, 1, other_a, other_b, margin, -1.0)
        upper, lower, chance = tracks[0], tracks[1], 0.0
        u, end = lower.low, upper.high
        while u < end:
            width = _width(tracks, u, end)
            advance(tracks, u, width, ORDER)
            for i in range(ORDER):
                chance += width * WEIGHTS[i] * upper.density[i] * lower.below[i]
            u += width
        chance = min(max(chance, 0.0), 1.0)
        return 1 - chance if turned else chance

    @routine(_WITHIN)
    def within(terms: Any, count: int, margin: float) -> float:
        """Σ_k ∫ f_k(x) Π_{j≠k} [F_j(x + m) - F_j(x)] dx, as arm k has the lowest score."""
        if unit and margin >= 1:
            return 1.0
        tracks, start, end = on_stack(2 * count, _TRACK), np.inf, np.inf
        for k in range(count):
            lay(tracks, k, terms[2 * k], terms[2 * k + 1], margin, -1.0)
            lay(tracks, count + k, terms[2 * k], terms[2 * k + 1], margin, 1.0)
            start, end = min(start, tracks[k].low), min(end, tracks[k].high)
        for k in range(count, 2 * count):  # F(x + m) starts as all that is not further on
            u, last = start, tracks[k].high
            while u < last:
                width = _width(tracks[k : k + 1], u, last)
                advance(tracks[k : k + 1], u, width, ORDER)
                u += width
            tracks[k].mass = 1 - tracks[k].mass
        u, chance = start, 0.0
        while u < end:
            width = _width(tracks, u, end)
            advance(tracks, u, width, ORDER)
            for i in range(ORDER):
                product, total = 1.0, 0.0
                for k in range(count):
                    between = tracks[count + k].below[i] - tracks[k].below[i]
                    product, total = (
                        product * between,
                        total * between + product * tracks[k].density[i],
                    )
                chance += width * WEIGHTS[i] * total
            u += width
        at_top = 1.0  # the chance that all are within m of a bound on the scores
        for k in range(count):
            at_top *= 1 - tracks[k].mass
        return min(max(chance + at_top, 0.0), 1.0)

    return Differences(ahead, within)
