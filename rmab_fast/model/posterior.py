"""The probability that each arm's random score is the highest: ∫ f_k · Π_{j≠k} F_j."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from rmab_fast.native.routine import Routine, inline, routine
from rmab_fast.native.state import Block, arms_of, signature

_ORDER = 8
_NEGLIGIBLE = 17.0  # a log density this far under its peak counts as zero
_PANEL = 2.5  # in spreads of the narrowest arm


def _panel_rule() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and weights on [0, 1], and the matrix that integrates to each node."""
    nodes, weights = legendre.leggauss(_ORDER)
    basis = np.linalg.inv(legendre.legvander(nodes, _ORDER - 1))
    partial = legendre.legval(nodes, legendre.legint(basis, lbnd=-1)).T
    return (nodes + 1) / 2, weights / 2, np.ascontiguousarray(partial / 2)


_NODES, _WEIGHTS, _PARTIAL = _panel_rule()


class Density(NamedTuple):
    """A score's law, on a rising scale y where its log density is smooth and concave.

    `frame(a, b)` gives the mode, the width of the finest feature, and the log of the constant
    that normalises `log_density(y, a, b)`.
    """

    frame: Callable[[float, float], tuple[float, float, float]]
    log_density: Callable[[float, float, float], float]


@inline
def _share_panel(block: Block, bottom: float, width: float) -> None:
    """Add one panel to each weight, from the densities at its nodes, which lead each `ahead`."""
    arms, product = arms_of(block), block.spare
    for i in range(_ORDER):
        product[i] = width * _WEIGHTS[i]
    for arm in arms:
        if arm.high > bottom:
            row, mass = arm.ahead, 0.0
            for i in range(_ORDER):
                passed = 0.0
                for j in range(_ORDER):
                    passed += _PARTIAL[i, j] * row[j]
                row[_ORDER + i] = max(1 - arm.above - width * passed, 1e-12)  # F at node i
                product[i] *= row[_ORDER + i]
                mass += _WEIGHTS[i] * row[i]
            arm.above += width * mass
    for arm in arms:
        if arm.high > bottom:
            for i in range(_ORDER):
                arm.weight += product[i] * arm.ahead[i] / arm.ahead[_ORDER + i]


@cache
def chance_of_best(density: Density) -> Routine:
    """The routine that sets each arm's `weight`, from the terms `p` and `q` of those `eligible`."""
    frame, log_density = density

    @inline
    def edge(mode: float, step: float, a: float, b: float) -> float:
        least = log_density(mode, a, b) - _NEGLIGIBLE
        while log_density(mode + step, a, b) > least:
            step *= 1.25
        return mode + step

    @routine(signature())
    def integrate(block: Block) -> None:
        arms = arms_of(block)
        low = top = -np.inf
        for arm in arms:
            arm.weight, arm.above, arm.high = 0.0, 0.0, -np.inf
            if arm.eligible:
                mode, spread, arm.log_scale = frame(arm.p, arm.q)
                arm.spread = max(spread, 1e-14 * abs(mode))  # so that every panel advances
                arm.high = edge(mode, 6 * arm.spread, arm.p, arm.q)
                low, top = max(low, edge(mode, -6 * arm.spread, arm.p, arm.q)), max(top, arm.high)
        contenders = 0
        for arm in arms:
            contenders += arm.high > low
        # The highest of many scores is narrower than any one of them.
        panel = _PANEL / (1 + 0.15 * math.log(max(contenders / 4, 1.0)))
        # Work down from the top, so that an arm's F is one minus the mass passed so far.
        while top > low and contenders > 1:
            width = top - low
            for arm in arms:
                if arm.high > low:
                    width = min(width, max(panel * arm.spread, top - arm.high))
            bottom = top - width
            for arm in arms:
                if arm.high > bottom:
                    for i in range(_ORDER):
                        y = top - width * _NODES[i]
                        arm.ahead[i] = math.exp(arm.log_scale + log_density(y, arm.p, arm.q))
            _share_panel(block, bottom, width)
            top = min(bottom, np.nextafter(top, -np.inf))
        total = 0.0
        for arm in arms:
            total += arm.weight
        for arm in arms:
            arm.weight = arm.weight / total if total > 0 else (arm.high > low) / contenders

    return integrate
