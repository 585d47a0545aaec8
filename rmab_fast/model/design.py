"""The design: everything that the experimenter decides."""

from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from rmab_fast.errors import InputError
from rmab_fast.model.allocation import Allocation, Batches
from rmab_fast.model.arms import Known
from rmab_fast.model.choosing import Choose
from rmab_fast.model.policies import Policy
from rmab_fast.model.randomizers import GumbelNoise, PrivateCounter, Randomizer
from rmab_fast.model.spec import MAX_HORIZON, Index, Round, Spec, canonical
from rmab_fast.model.stopping import Stop


def _absent(value: Any) -> Any:
    """The kind `none` spells a part that is left out."""
    kind = value.get("kind") if isinstance(value, dict) and len(value) == 1 else value
    return None if isinstance(kind, str) and canonical(kind) == "none" else value


_Optional = BeforeValidator(_absent)


class Design(Spec):
    """A policy, an optional randomizer, and the rules around them.

    `horizon` is the number of rounds, or their cap if there is a `stop` rule. `ties` go to a
    random arm or the first. `choose` names the final arm: by default the one that the stopping
    rule declared, or else the best sample mean. An outcome arrives `delay` rounds late.
    """

    policy: Policy
    randomizer: Annotated[Randomizer | None, _Optional] = None
    _: KW_ONLY
    horizon: Round
    ties: Literal["random", "first"] = "random"
    stop: Annotated[Stop | None, _Optional] = None
    choose: Annotated[Choose | None, _Optional] = None
    batches: Annotated[Batches | None, _Optional] = None
    delay: Annotated[Index, Field(le=MAX_HORIZON)] = 0
    allocation: Annotated[Allocation | None, _Optional] = None
    lower_is_better: bool = False

    def _check(self) -> None:
        if self.batches and self.batches.looks and self.batches.looks[-1] > self.horizon:
            raise InputError(
                f"Batches.looks = {self.batches.looks}: should not pass the horizon, {self.horizon}"
            )
        private = isinstance(self.randomizer, PrivateCounter)
        if private and self.stop and self.stop.reads_outcomes:
            raise InputError(
                f"{type(self.stop).__name__} reads the true outcomes, which would undo "
                "PrivateCounter's guarantee: use LilStop, or no stopping rule"
            )

    @property
    def sign(self) -> int:
        """What a reward is multiplied by to make larger better."""
        return -1 if self.lower_is_better else 1

    @property
    def allots(self) -> bool:
        """Whether arms are drawn from explicit probabilities."""
        return bool(self.batches or self.allocation or (self.stop and self.stop.drops_arms))

    def why_no_probabilities(self) -> str | None:
        """Why this design's allocation probabilities cannot be computed, or None if they can."""
        rule = self.policy.rule
        if rule.noise and not rule.density:
            return f"the law of {self.policy!r}'s random score is not known"
        if rule.noise and isinstance(self.randomizer, GumbelNoise):
            return "they have no closed form for a random score plus GumbelNoise"
        return None

    def looks(self, arms: int) -> range | tuple[int, ...]:
        """The rounds after which allocation may change: none before every arm has an outcome."""
        return (self.batches or _EVERY_ROUND).rounds(arms + self.delay, self.horizon)

    def batch_of(self, arms: int, rounds: int) -> NDArray[np.int64]:
        """The batch, from 0, of each of the first `rounds` rounds."""
        return np.searchsorted(np.array(self.looks(arms)[:rounds]), np.arange(1, rounds + 1))

    def resolve(self, known: Known) -> Self:
        """This design, checked against the arms, with what it leaves open filled in."""
        if known.arms < (self.stop.least_arms if self.stop else 2):
            raise InputError("one arm is too few: give two or more, or stop=MeanStop(...)")
        if self.horizon < known.arms:
            raise InputError(
                f"horizon = {self.horizon}: should be at least the number of arms, {known.arms}"
            )
        if self.choose:
            self.choose.check(known)
        if self.allocation:
            self.allocation.check(known.arms)
        policy = self.policy.resolve(known)
        resolved = self.replace(
            policy=policy,
            randomizer=self.randomizer and self.randomizer.resolve(known),
            stop=self.stop and self.stop.resolve(known, policy),
        )
        if policy.rule.blind and self.randomizer and self.randomizer.adds_noise:
            raise InputError(
                f"{policy!r} ignores outcomes, so {type(self.randomizer).__name__} has nothing to "
                "act on: use no randomizer, UniformSampling or WaterFilling"
            )
        if resolved.allots and (reason := resolved.why_no_probabilities()):
            raise InputError(
                f"batches, allocation and dropping arms need allocation probabilities, but {reason}"
            )
        return resolved


_EVERY_ROUND = Batches(size=1)
