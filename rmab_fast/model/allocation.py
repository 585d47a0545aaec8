"""When allocation may change, and how its probabilities are shaped."""

import math
from dataclasses import KW_ONLY
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from rmab_fast.errors import InputError
from rmab_fast.model.part import Context, Part
from rmab_fast.model.spec import Many, NonNegative, OpenProbability, Probability, Round, Spec
from rmab_fast.model.thresholds import ByLook, in_force, timetable

_SLACK = 1e-3  # shares are typed to a few digits, and are scaled to sum to 1


class Batches(Spec):
    """Allocation changes only at looks: every `size` rounds, or after the rounds in `looks`.

    The opening lasts until the first look, which is after round `burn_in` if that is given.
    """

    size: Round | None = None
    looks: Annotated[Many[Round], Field(min_length=1)] | None = None
    burn_in: Round | None = None

    def _check(self) -> None:
        if (self.size is None) == (self.looks is None):
            raise InputError("Batches needs either a size or a list of looks")
        if self.looks and any(earlier >= later for earlier, later in pairwise(self.looks)):
            raise InputError(f"Batches.looks = {self.looks}: should be increasing")
        if self.looks and self.burn_in and self.burn_in > self.looks[0]:
            raise InputError(
                f"Batches.burn_in = {self.burn_in}: should not pass the first look, {self.looks[0]}"
            )

    def rounds(self, earliest: int, horizon: int) -> range | tuple[int, ...]:
        """The looks from round `earliest` until before the horizon."""
        if self.size:
            looks = range(self.burn_in or self.size, horizon, self.size)
            return looks[max(-((looks.start - earliest) // self.size), 0) :]
        named = sorted({*(self.looks or ()), self.burn_in or 0})
        return tuple(look for look in named if earliest <= look < horizon)


class Allocation(Part):
    """Draw each arm from explicit probabilities, which are recorded with the traces.

    The policy's probabilities are raised to the power `temper`: a number, a list with one for each
    look, or "t/2T". The control gets exactly `control_share` and the others compete for the rest.
    That may be "sqrt", for √k/(√k + k) with k other arms still in, or "match", for as much as the
    most likely other arm. Last, each arm is held between its `minimum` and `maximum`, and gets no
    less than `floor` / t^`floor_decay`. With `rescale`, those two tighten as arms are dropped.
    `start` holds the probabilities of a random opening.
    """

    floor: Probability = 0.0
    floor_decay: NonNegative = 0.0
    temper: ByLook[NonNegative] | Literal["t/2T"] = 1.0
    control_share: OpenProbability | Literal["sqrt", "match"] | None = None
    _: KW_ONLY
    start: Many[OpenProbability] | None = None
    minimum: Many[Probability] | None = None
    maximum: Many[Probability] | None = None
    rescale: bool = False

    hooks = ("reserve", "power", "limit")

    def _check(self) -> None:
        super()._check()
        if self.start and abs(sum(self.start) - 1) > _SLACK:
            raise InputError(f"Allocation.start = {self.start}: should sum to 1")
        if self.rescale and not (self.minimum or self.maximum):
            raise InputError("Allocation.rescale needs a minimum or a maximum")

    def resolve(self, known: Any) -> Any:
        arms = known.arms
        share = 1 / (1 + math.sqrt(arms - 1)) if self.control_share == "sqrt" else self.share
        if self.control_share and known.control:
            raise InputError(
                f"Allocation.control_share goes to the first arm, but by its name arm "
                f"{known.control} is the control: list it first"
            )
        limit = min(share, (1 - share) / max(arms - 1, 1)) if share else 1 / arms
        floor = self.floor * (arms + 1) ** -self.floor_decay
        if floor > limit * (1 + 1e-12):
            raise InputError(
                f"Allocation.floor = {self.floor}: should be at most {limit:.4g} with {arms} arms"
                + (f" and a control share of {share:.4g}" if share else "")
            )
        for name in "start", "minimum", "maximum":
            if (given := getattr(self, name)) and len(given) != arms:
                raise InputError(
                    f"Allocation.{name} = {given}: should have {arms} values, one an arm"
                )
        least = np.maximum(self.minimum or np.zeros(arms), floor)
        most = np.array(self.maximum or np.ones(arms))
        if share and least[0] - _SLACK <= share <= most[0] + _SLACK:
            least[0] = most[0] = share
        elif share:
            raise InputError(
                f"the control's share, {share:.4g}, is outside its minimum and maximum"
            )
        if (least > most).any() or least.sum() > 1 + _SLACK or most.sum() < 1 - _SLACK:
            raise InputError(
                f"Allocation.minimum = {self.minimum} and maximum = {self.maximum}: no "
                "probabilities that sum to 1 fit these, the floor and any control share"
            )
        return self

    def check_design(self, design: Any) -> None:
        if self.start and design.opening != "random":
            raise InputError("Allocation.start needs a design with opening = 'random'")

    def in_words(self) -> list[str]:
        shares = {
            "sqrt": "√k/(√k + k) of the subjects, with k other arms still in",
            "match": "as much as the most likely other arm",
        }
        share = shares.get(str(self.control_share), f"a share of {self.control_share}")
        decay = f" / t^{self.floor_decay:g}" * bool(self.floor_decay)
        sentences = {
            f"The opening's probabilities are {self.start}.": self.start,
            f"The policy's probabilities are raised to the power {self.temper}.": self.temper != 1,
            f"The control gets {share}.": self.control_share,
            f"No arm's probability falls below {self.floor:g}{decay}.": self.floor,
            f"The arms' probabilities are at least {self.minimum}.": self.minimum,
            f"The arms' probabilities are at most {self.maximum}.": self.maximum,
            "These limits tighten in proportion as arms are dropped.": self.rescale,
        }
        return [sentence for sentence, applies in sentences.items() if applies]

    @property
    def share(self) -> float:
        return self.control_share if isinstance(self.control_share, float) else 0.0

    @property
    def tempers(self) -> bool:
        return self.temper != 1 or self.hook("power") is not Allocation.power

    def constants(self, context: Context) -> dict[str, Any]:
        grows = self.temper == "t/2T"
        return {
            "powers": timetable(0.0 if grows else self.temper, context),
            "growth": grows / (2 * context.horizon),
            "by_root": self.control_share == "sqrt",
            "matches": self.control_share == "match",
        }

    def arm_constants(self, context: Context) -> dict[str, Any]:
        return {"least": self.minimum or 0.0, "most": self.maximum or 1.0}

    def reserve(self: Any, arms: Any, t: int, out: Any) -> None:
        """Set aside fixed shares. An arm that has one does not compete for the rest."""
        others = -1.0
        for k in range(len(out)):
            others += arms.dropped[k] == 0
        share = 1 / (1 + np.sqrt(others)) if self.by_root else self.share
        for k in range(len(out)):
            out[k] = share * arms.control[k]

    def power(self: Any, arms: Any, t: int) -> float:
        """What the policy's probabilities are raised to, in a batch whose first round is t."""
        return in_force(self.powers, t - 1) + self.growth * (t - 1)

    @property
    def limit(self) -> Any:
        """The hook that has the last word. A floor alone takes one that runs as SIMD code."""
        limited = self.minimum or self.maximum or self.control_share == "match"
        return _hold_within_limits if limited else _lift_to_floor


def _lift_to_floor(self: Any, arms: Any, t: int, reserved: Any, p: Any) -> None:
    """Lift arms to the floor, at the cost of the others in proportion to their excess."""
    floor, excess, spare = self.floor * float(t) ** -self.floor_decay, 0.0, 1.0
    for k in range(len(p)):
        competes = (arms.dropped[k] == 0) & (reserved[k] == 0)
        excess += max(p[k] - floor, 0.0) if competes else 0.0
        spare -= floor if competes else reserved[k]
    keep = max(spare, 0.0) / excess if excess > 0 else 0.0
    for k in range(len(p)):
        competes = (arms.dropped[k] == 0) & (reserved[k] == 0) & (floor > 0)
        p[k] = floor + keep * max(p[k] - floor, 0.0) if competes else p[k]


def _bounds(arms: Any, k: int, reserved: Any, floor: float, factor: float) -> tuple[float, float]:
    if arms.dropped[k] or reserved[k]:
        return reserved[k], reserved[k]
    if arms.least[k] == arms.most[k]:  # a fixed share
        return arms.least[k], arms.most[k]
    least = max(arms.least[k] * factor, floor)
    return least, max(1 - (1 - arms.most[k]) * factor, least)


def _hold_within_limits(self: Any, arms: Any, t: int, reserved: Any, p: Any) -> None:
    """Multiply the probabilities by the one number that makes them sum to 1 once each is clipped.

    That sum is piecewise linear in the number, so walk from corner to corner. If dropping arms has
    left limits that no probabilities fit, all give way in proportion.
    """
    floor, left, highest = self.floor * float(t) ** -self.floor_decay, 0.0, 0.0
    for k in range(len(p)):
        left += arms.dropped[k] == 0
        highest = max(highest, 0.0 if arms.control[k] else p[k])
    for k in range(len(p)):
        # Arms with no chance share equally whatever the others may not take.
        p[k] = max(highest if self.matches and arms.control[k] else p[k], 1e-30)
    factor, scale = len(p) / left if self.rescale else 1.0, 0.0
    while True:
        total, slope, corner = 0.0, 0.0, np.inf
        for k in range(len(p)):
            least, most = _bounds(arms, k, reserved, floor, factor)
            total += min(max(scale * p[k], least), most)
            if scale < least / p[k]:
                corner = min(corner, least / p[k])
            elif scale < most / p[k]:
                slope, corner = slope + p[k], min(corner, most / p[k])
        if total >= 1 or corner == np.inf:
            break
        if total + slope * (corner - scale) >= 1:
            scale, total = scale + (1 - total) / slope, 1.0
            break
        scale = corner
    for k in range(len(p)):
        least, most = _bounds(arms, k, reserved, floor, factor)
        share = min(max(scale * p[k], least), most)
        p[k] = share / total if total > 0 else (arms.dropped[k] == 0) / left
