"""Settings that vary by look, and group-sequential boundaries by alpha spending."""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rmab_fast.errors import InputError
from rmab_fast.model.part import Context
from rmab_fast.model.spec import Many, OpenProbability, Spec

_NORMAL = NormalDist()
_MOST_SPENDING_LOOKS = 200
_EDGE = 8.0  # a z beyond this has a chance under 1e-15
_NODES_PER_SD = 6  # of one look's step; boundaries are then right to about 1e-5

_Value = TypeVar("_Value")
ByLook: TypeAlias = _Value | Annotated[Many[_Value], Field(min_length=1)]
"""One value, or one for each look."""


class Spending(Spec):
    """A superiority threshold for each look, such that a z-test spends a one-sided `alpha` in all.

    `shape` is one of Lan and DeMets's (1983) functions. A look's information is the share of the
    horizon whose outcomes it sees, and its threshold is Φ(z) for its boundary z.
    """

    shape: Literal["obrien_fleming", "pocock"] = "obrien_fleming"
    alpha: Annotated[OpenProbability, Field(ge=1e-8, le=0.5)] = 0.025

    def spent(self, information: float) -> float:
        if self.shape == "pocock":
            return self.alpha * math.log1p((math.e - 1) * information)
        return math.erfc(-_NORMAL.inv_cdf(self.alpha / 2) / math.sqrt(2 * information))

    def boundaries(self, information: Sequence[float]) -> tuple[float, ...]:
        """The z to exceed at each of these rising shares of the information."""
        return _boundaries(self, tuple(information))


@lru_cache(maxsize=256)
def _boundaries(spending: Spending, information: tuple[float, ...]) -> tuple[float, ...]:
    """Carry the density of the sum, among trials that go on, from look to look (Armitage,
    McPherson and Rowe 1969), by Simpson's rule."""
    from scipy.optimize import brentq
    from scipy.special import ndtr

    def excess(z: float, scale: float, step: float, allowed: float) -> float:
        return mass @ ndtr((sums - z * scale) / step) - allowed

    steps = np.sqrt(np.diff([0.0, *information]))
    if not (len(steps) and (steps > 0).all() and information[-1] <= 1):
        raise InputError(f"information = {information}: should rise from above 0 to at most 1")
    sums, mass, spent, found = np.zeros(1), np.ones(1), 0.0, []
    for i, (share, step) in enumerate(zip(information, steps, strict=True)):
        scale, allowed = math.sqrt(share), spending.spent(share) - spent
        look = scale, step, allowed
        z = math.inf if excess(_EDGE, *look) >= 0 else brentq(excess, -_EDGE, _EDGE, look)
        found.append(float(z))
        spent += allowed * math.isfinite(z)
        if i + 1 < len(steps):
            low, high = -_EDGE * scale, min(z, _EDGE) * scale
            pairs = min(math.ceil((high - low) * _NODES_PER_SD / (2 * min(steps[i : i + 2]))), 1500)
            nodes, weights = np.linspace(low, high, 2 * pairs + 1), np.r_[1.0, [4, 2] * pairs]
            weights[-1] = 1
            kernel = np.exp(-0.5 * ((nodes[:, None] - sums) / step) ** 2)
            scaling = (nodes[1] - nodes[0]) / (3 * step * math.sqrt(2 * math.pi))
            sums, mass = nodes, scaling * weights * (kernel @ mass)
    return tuple(found)


def timetable(setting: Any, context: Context) -> NDArray[np.float64]:
    """Two rows: the rounds of the first looks, and the value at each. The last value stays.

    The final analysis, at the horizon, counts as a look.
    """
    design, looks = context.design, context.design.looks(context.arms)
    if isinstance(setting, Spending):
        if len(looks) > _MOST_SPENDING_LOOKS:
            raise InputError(
                f"Spending takes at most {_MOST_SPENDING_LOOKS} looks, and this design has "
                f"{len(looks):,}: give it batches, or larger ones"
            )
        seeing = [(t - design.delay) / design.horizon for t in looks if t > design.delay]
        values = [1.0] * (len(looks) - len(seeing))
        values += map(_NORMAL.cdf, setting.boundaries([*seeing, 1.0]))
    else:
        values = list(setting) if isinstance(setting, tuple) else [setting]
    rounds = [*looks[: len(values)], design.horizon][: len(values)]
    return np.array([rounds, values[: len(rounds)]], float)


def in_force(table: Any, t: int) -> float:
    """A `timetable`'s value at the last look up to round t. Hooks can call it."""
    low, high = 0, table.shape[1] - 1
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if table[0, middle] <= t else (low, middle - 1)
    return table[1, low]
