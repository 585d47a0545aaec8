"""When allocation may change, and how its probabilities are shaped."""

from itertools import pairwise
from typing import Annotated, Any

from pydantic import Field

from rmab_fast.errors import InputError
from rmab_fast.model.part import Part
from rmab_fast.model.spec import NonNegative, OpenProbability, Probability, Round, Spec


class Batches(Spec):
    """Allocation changes only at looks: every `size` rounds, or after the rounds in `looks`.

    The opening lasts until the first look, which is after round `burn_in` if that is given.
    """

    size: Round | None = None
    looks: Annotated[tuple[Round, ...], Field(min_length=1)] | None = None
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

    The policy's probabilities are raised to the power `temper`. Arm 0, the control, gets exactly
    `control_share`, and the others compete for the rest. Last, no arm gets less than
    `floor` / t^`floor_decay`.
    """

    floor: Probability = 0.0
    floor_decay: NonNegative = 0.0
    temper: NonNegative = 1.0
    control_share: OpenProbability | None = None

    hooks = ("reserve", "power", "limit")

    def resolve(self, known: Any) -> Any:
        share, arms = self.control_share, known.arms
        limit = 1 / arms if share is None else min(share, (1 - share) / max(arms - 1, 1))
        if self.floor * (arms + 1) ** -self.floor_decay > limit * (1 + 1e-12):
            raise InputError(
                f"Allocation.floor = {self.floor}: should be at most {limit:.4g} with {arms} arms"
                + (f" and a control share of {share}" if share else "")
            )
        return self

    @property
    def share(self) -> float:
        return self.control_share or 0.0

    @property
    def tempers(self) -> bool:
        return self.temper != 1 or self.hook("power") is not Allocation.power

    def reserve(self, arms: Any, t: int, out: Any) -> None:
        """Set aside fixed shares. An arm that has one does not compete for the rest."""
        for k in range(len(out)):
            out[k] = self.share * arms.control[k]

    def power(self, arms: Any, t: int) -> float:
        """What the policy's probabilities are raised to."""
        return self.temper

    def limit(self, arms: Any, t: int, reserved: Any, p: Any) -> None:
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
