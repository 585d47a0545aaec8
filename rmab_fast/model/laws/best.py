"""The probability that each arm's random score is the highest: ∫ f_k · Π_{j≠k} F_j."""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import from_dtype, types
from numpy.polynomial import legendre

from rmab_fast.model.laws.base import Density
from rmab_fast.native.records import fields
from rmab_fast.native.routine import Routine, inline, routine

# These three give the probabilities to about 1e-5, which the tests check against SciPy.
ORDER = 8
_NEGLIGIBLE = 17.0  # a log density this far under its peak leaves out about 1e-8 of the mass
PANEL = 2.5  # in spreads of the narrowest arm
_LARGEST = np.finfo(float).max

CONTENDER = np.dtype(
    [
        *fields("f8", "a b chance"),  # an arm's terms, and the answer
        ("competes", "i8"),
        *fields("f8", "high spread log_scale above"),
        *fields("f8", "density below product", ORDER),  # at the nodes of one panel
    ]
)


def _panel_rule() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and weights on [0, 1], and the matrix that integrates to each node."""
    nodes, weights = legendre.leggauss(ORDER)
    basis = np.linalg.inv(legendre.legvander(nodes, ORDER - 1))
    partial = legendre.legval(nodes, legendre.legint(basis, lbnd=-1)).T
    return (nodes + 1) / 2, weights / 2, np.ascontiguousarray(partial / 2)


NODES, WEIGHTS, PARTIAL = _panel_rule()


@inline
def _share_panel(arms: Any, bottom: float, width: float) -> None:
    """Add one panel to each arm's chance, from the densities at its nodes."""
    product = arms[0].product
    for i in range(ORDER):
        product[i] = width * WEIGHTS[i]
    for arm in arms:
        if arm.high > bottom:
            row, mass = arm.density, 0.0
            for i in range(ORDER):
                passed = 0.0
                for j in range(ORDER):
                    passed += PARTIAL[i, j] * row[j]
                arm.below[i] = max(1 - arm.above - width * passed, 1e-12)  # F at node i
                product[i] *= arm.below[i]
                mass += WEIGHTS[i] * row[i]
            arm.above += width * mass
    for arm in arms:
        if arm.high > bottom:
            for i in range(ORDER):
                arm.chance += product[i] * arm.density[i] / arm.below[i]


@cache
def edge_finder(density: Density) -> Any:
    """`edge(mode, step, a, b)`: where the mass becomes negligible, on the side of `step`."""
    log_density = density.log_density

    @inline
    def edge(mode: float, step: float, a: float, b: float) -> float:
        least = log_density(mode, a, b) - _NEGLIGIBLE
        while log_density(mode + step, a, b) > least:
            step *= 1.25
        return mode + step

    return edge


@cache
def chance_of_best(density: Density) -> Routine:
    """The routine that sets each `CONTENDER`'s chance, from the terms of those that compete."""
    (frame, log_density), edge = density, edge_finder(density)

    @routine(types.void(from_dtype(CONTENDER)[::1]))
    def integrate(arms: Any) -> None:
        low = top = -np.inf
        for arm in arms:
            arm.chance, arm.above, arm.high = 0.0, 0.0, -np.inf
            if arm.competes and arm.a == np.inf:  # an untried arm, which beats any other
                arm.high, low = np.inf, _LARGEST
            elif arm.competes:
                mode, spread, arm.log_scale = frame(arm.a, arm.b)
                arm.spread = max(spread, 1e-14 * abs(mode))  # so that every panel advances
                arm.high = edge(mode, 6 * arm.spread, arm.a, arm.b)
                low, top = max(low, edge(mode, -6 * arm.spread, arm.a, arm.b)), max(top, arm.high)
        contenders = 0
        for arm in arms:
            contenders += arm.high > low
        # The highest of many scores is narrower than any one of them.
        panel = PANEL / (1 + 0.15 * math.log(max(contenders / 4, 1.0)))
        # Work down from the top, so that an arm's F is one minus the mass passed so far.
        while top > low and contenders > 1:
            width = top - low
            for arm in arms:
                if arm.high > low:
                    width = min(width, max(panel * arm.spread, top - arm.high))
            bottom = top - width
            for arm in arms:
                if arm.high > bottom:
                    for i in range(ORDER):
                        y = top - width * NODES[i]
                        arm.density[i] = math.exp(arm.log_scale + log_density(y, arm.a, arm.b))
            _share_panel(arms, bottom, width)
            top = min(bottom, np.nextafter(top, -np.inf))
        total = 0.0
        for arm in arms:
            total += arm.chance
        for arm in arms:
            arm.chance = arm.chance / total if total > 0 else (arm.high > low) / contenders

    return integrate
