"""Tune one setting of a design until its regret equals that of a reference design."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rmab_fast.errors import InputError, unknown
from rmab_fast.inference.metrics import pseudo_regrets
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.model.part import Context
from rmab_fast.model.policies import DecayingEpsilonGreedy, EpsilonGreedy
from rmab_fast.model.randomizers import GumbelNoise
from rmab_fast.model.spec import MAX_SIZE, Count, canonical, validated
from rmab_fast.simulation import simulate
from rmab_fast.tabular import Estimate

_POINTS_PER_DECADE = 4
_MOST_POINTS = 60
_PRECISION = 1e-3  # of the setting, relative
_STANDARD_ERRORS = 2.0  # regrets this close count as equal


class _Dial(NamedTuple):
    """A setting, and its values from the most randomisation to the least."""

    owner: str
    setting: str
    most: float
    least: float

    @property
    def name(self) -> str:
        return f"{self.owner}_{self.setting}"

    def turned(self, design: Design, value: float) -> Design:
        part = getattr(design, self.owner).replace(**{self.setting: value})
        return design.replace(**{self.owner: part})

    def grid(self) -> list[float]:
        ends = np.clip([self.most, self.least], 1 / MAX_SIZE, MAX_SIZE)
        points = 2 + int(_POINTS_PER_DECADE * np.ptp(np.log10(ends)))
        return np.geomspace(ends[0], ends[1], min(points, _MOST_POINTS)).tolist()


def _dials(arms: Arms, design: Design) -> list[_Dial]:
    """What can be tuned. Each range runs from nearly uniform picks to nearly no effect."""
    unit = max(float(np.ptp(arms.centres)), *(sd for sd in arms.sds if sd < math.inf), 0.0) or 1.0
    randomizer, rounds, dials = design.randomizer, design.horizon, []
    if randomizer and not randomizer.built_in:
        pass  # nothing tells which of a user's settings adds randomness
    elif isinstance(randomizer, GumbelNoise):
        dials.append(_Dial("randomizer", "scale", 100 * unit, unit / 1000))
    elif randomizer and randomizer.adds_noise:
        # Noise on a sum is inversely proportional to ε.
        noise = randomizer.replace(epsilon=1).constants(Context(len(arms), design))["scale"] / unit
        dials.append(_Dial("randomizer", "epsilon", noise / (10 * rounds), 1000 * noise))
    elif randomizer:
        always = 10 ** min(randomizer.rate.decay * math.log10(rounds), 100)
        dials.append(_Dial("randomizer", "scale", always, min(always / rounds, 1) / 100))
    if isinstance(design.policy, EpsilonGreedy):
        dials.append(_Dial("policy", "epsilon", 1.0, 0.01 / rounds))
    elif isinstance(design.policy, DecayingEpsilonGreedy):
        dials.append(_Dial("policy", "c", rounds, 0.01))
    return dials


def _dial(arms: Arms, design: Design, parameter: str | None) -> _Dial:
    dials = _dials(arms, design)
    if not dials:
        raise InputError(
            f"{design!r} has nothing to tune: give it a randomizer or an ε-greedy policy"
        )
    if parameter is None:
        return dials[0]
    wanted = canonical(parameter).replace(".", "")
    named = [dial for dial in dials if wanted in (canonical(dial.name), dial.setting)]
    if len(named) != 1:
        raise unknown("parameter", parameter, (dial.name for dial in dials))
    return named[0]


@dataclass(frozen=True)
class RegretMatch:
    """The outcome of `match_regret`. Regrets are mean pseudo-regrets.

    `closest` is the design with `parameter` at `value`, and `regret` is its regret. `difference`
    is that minus `reference_regret`. `scanned` holds each (value, regret) tried.
    """

    matched: bool
    closest: Design
    parameter: str
    value: float
    regret: float
    reference_regret: float
    difference: Estimate
    scanned: tuple[tuple[float, float], ...]

    @property
    def design(self) -> Design | None:
        """The matched design, or None if there is no match."""
        return self.closest if self.matched else None

    @property
    def mcse(self) -> float:
        return self.difference.mcse

    def __str__(self) -> str:
        found = (
            f"{self.parameter} = {self.value:.4g} gives pseudo-regret {self.regret:.4g}, against "
            f"the reference's {self.reference_regret:.4g} (difference ± {self.mcse:.2g})"
        )
        if self.matched:
            return found
        searched = f"{self.scanned[0][0]:.3g} to {self.scanned[-1][0]:.3g}"
        return f"no match for {self.parameter} from {searched}. At the closest, {found}"


def _search(excess: Callable[[float], float], grid: list[float]) -> float:
    """The first zero of `excess` along the grid, or else where it comes nearest to zero."""
    from scipy.optimize import brentq, minimize_scalar

    def zero(one: float, other: float) -> float:
        return brentq(excess, one, other, xtol=_PRECISION * min(one, other))

    for one, other in pairwise(grid):
        if excess(one) * excess(other) <= 0:
            return zero(one, other)
    # A dip between two grid points may still reach zero.
    side = math.copysign(1, excess(grid[0]))
    nearest = min(range(len(grid)), key=lambda i: side * excess(grid[i]))
    before, after = grid[max(nearest - 1, 0)], grid[min(nearest + 1, len(grid) - 1)]
    options = {"xatol": 0.02 * grid[nearest]}
    dip = minimize_scalar(
        lambda value: side * excess(float(value)), bounds=sorted((before, after)), options=options
    )
    best = min(grid[nearest], float(dip.x), key=lambda value: side * excess(value))
    return zero(before, best) if side * excess(best) <= 0 else best


def match_regret(
    arms: Arms,
    design: Design,
    reference: Design,
    *,
    parameter: str | None = None,
    replications: int,
    seed: int,
) -> RegretMatch:
    """Find the value of one setting at which `design` has the pseudo-regret of `reference`.

    `parameter` is `randomizer_scale`, `randomizer_epsilon`, `policy_epsilon` or `policy_c`; by
    default the randomizer's. Regret need not be monotone in it: of several matches, the answer
    is the one with the most randomisation. All runs share their rewards.
    """
    arms, design = validated("arms", arms, Arms), validated("design", design, Design)
    reference = validated("reference", reference, Design)
    replications = validated("replications", replications, Annotated[Count, Field(ge=2)])
    for shared in ("horizon", "lower_is_better"):
        if (own := getattr(design, shared)) != (other := getattr(reference, shared)):
            raise InputError(f"reference.{shared} = {other}: should be the design's, {own}")
    dial = _dial(arms, design.resolve(arms.known), validated("parameter", parameter, str | None))

    def regrets(candidate: Design) -> NDArray[Any]:
        return pseudo_regrets(simulate(arms, candidate, replications=replications, seed=seed))

    target, tried = regrets(reference), {}

    @cache
    def excess(value: float) -> float:
        regret = regrets(dial.turned(design, value))
        tried[value] = float(regret.mean()), np.std(regret - target, ddof=1) / replications**0.5
        return float(np.mean(regret - target))

    value = _search(excess, dial.grid())
    difference, (regret, mcse) = excess(value), tried[value]
    return RegretMatch(
        matched=bool(abs(difference) <= _STANDARD_ERRORS * mcse + _PRECISION * regret),
        closest=dial.turned(design, value),
        parameter=dial.name,
        value=value,
        regret=regret,
        reference_regret=float(target.mean()),
        difference=Estimate(float(difference), float(mcse)),
        scanned=tuple((point, tried[point][0]) for point in sorted(tried)),
    )
