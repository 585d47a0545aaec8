"""The design: everything that the experimenter decides."""

from dataclasses import KW_ONLY
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from rmab_fast.errors import InputError
from rmab_fast.model import posterior_stops  # noqa: F401  # so that files can name their kinds
from rmab_fast.model.allocation import Allocation, Batches
from rmab_fast.model.arms import Known
from rmab_fast.model.choosing import Choose
from rmab_fast.model.part import Part
from rmab_fast.model.policies import Policy
from rmab_fast.model.randomizers import Randomizer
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
    rule declared, or else the best sample mean. An outcome arrives `delay` rounds late. The
    `opening` gives the arms before the policy starts: equal turns, "shuffled" or in order
    ("turns"); independent "random" draws; or "none".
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
    opening: Literal["shuffled", "turns", "random", "none"] = "shuffled"

    def _check(self) -> None:
        if self.batches and self.batches.looks and self.batches.looks[-1] > self.horizon:
            raise InputError(
                f"Batches.looks = {self.batches.looks}: should not pass the horizon, {self.horizon}"
            )
        burn_in = self.batches and self.batches.burn_in
        if self.opening == "none" and burn_in and self.policy.needs_opening:
            raise InputError("Batches.burn_in is an opening, so it cannot go with opening = 'none'")
        hides = self.randomizer and self.randomizer.hook("perturb_outcome")
        if hides and self.stop and self.stop.reads_outcomes:
            raise InputError(
                f"{type(self.stop).__name__} reads the true outcomes, which would undo "
                f"{type(self.randomizer).__name__}'s guarantee: use LilStop, or no stopping rule"
            )

    @property
    def sign(self) -> int:
        """What a reward is multiplied by to make larger better."""
        return -1 if self.lower_is_better else 1

    @property
    def parts(self) -> dict[str, Part]:
        """Those that it has, by the name of their setting."""
        return {name: part for name, part in vars(self).items() if isinstance(part, Part)}

    @property
    def uses_probabilities(self) -> bool:
        """Whether arms are drawn from explicit probabilities, which traces then record."""
        shaped = self.batches or self.allocation or (self.stop and self.stop.drops_arms)
        return bool(shaped) or any(part.needs_probabilities for part in self.parts.values())

    def why_no_probabilities(self) -> str | None:
        """Why this design's allocation probabilities cannot be computed, or None if they can."""
        policy, randomizer = self.policy, self.randomizer
        for part in policy, randomizer:
            if part and part.scores_at_random and not (part.draws and part.draws.density):
                return f"the law of {part!r}'s random score is not known"
        if randomizer and randomizer.hook("perturb_score"):
            name = type(randomizer).__name__
            if policy.scores_at_random:
                return f"they have no closed form for a random score plus {name}"
            if not randomizer.softmax:
                return f"{name} gives no closed form for them (see Randomizer.softmax)"
        return None

    def looks(self, arms: int) -> range | tuple[int, ...]:
        """The rounds after which allocation may change. An opening gives each arm time for an
        outcome first."""
        earliest = 1 if self.opening == "none" else arms + self.delay
        return (self.batches or _EVERY_ROUND).rounds(earliest, self.horizon)

    def opening_rounds(self, arms: int) -> int:
        """How many rounds are played before the policy starts."""
        return 0 if self.opening == "none" else next(iter(self.looks(arms)), self.horizon)

    def batch_of(self, arms: int, rounds: int, after: int = 0) -> NDArray[np.int64]:
        """The batch, from 0, of each round up to `rounds` that comes `after` a round."""
        return np.searchsorted(np.array(self.looks(arms)[:rounds]), np.arange(after, rounds) + 1)

    def frozen(self) -> Self:
        """This design, with users' code and the values that it reads as they are now."""
        own = {name: part.frozen() for name, part in self.parts.items() if not part.built_in}
        return self.replace(**own) if own else self

    def resolve(self, known: Known) -> Self:
        """This design, checked against the arms, with what it leaves open filled in."""
        # Built-in parts never change, so a design of them need be resolved only once.
        ours = known.arms <= _FEW_ARMS and all(part.built_in for part in self.parts.values())
        return _resolved(self, known) if ours else self._resolve(known)

    def _resolve(self, known: Known) -> Self:
        if known.arms < (self.stop.least_arms if self.stop else 2):
            raise InputError("one arm is too few: give two or more, or stop=MeanStop(...)")
        if self.horizon < known.arms and self.opening != "none":
            raise InputError(
                f"horizon = {self.horizon}: should be at least the number of arms, {known.arms}"
            )
        policy = self.policy.resolve(known)
        known = known._replace(policy=policy)
        others = {n: part.resolve(known) for n, part in self.parts.items() if n != "policy"}
        left_out = self.opening == "shuffled" and not policy.needs_opening
        opening = "none" if left_out else self.opening
        resolved = self.replace(policy=policy, opening=opening, **others).frozen()
        for part in resolved.parts.values():
            part.check_design(resolved)
            if part.law and not part.law.density and "best" in part.mentions():
                raise InputError(
                    f"{part!r} needs each arm's probability of being best, which its posterior "
                    "does not give: use one with a known sd"
                )
        if resolved.uses_probabilities and (reason := resolved.why_no_probabilities()):
            raise InputError(
                "batches, allocation, dropping arms and parts that give or take probabilities "
                f"need allocation probabilities, but {reason}"
            )
        return resolved


_EVERY_ROUND = Batches(size=1)
_FEW_ARMS = 100
_resolved: Any = lru_cache(maxsize=64)(Design._resolve)
