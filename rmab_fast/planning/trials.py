"""The simulations that a search asks for, shared between horizons where that is exact."""

from collections.abc import Callable

import numpy as np

from rmab_fast.engine.replications import Replications
from rmab_fast.model.arms import Arms
from rmab_fast.model.coin import NO_COIN
from rmab_fast.model.design import Design
from rmab_fast.model.drift import Trend
from rmab_fast.model.part import Context, Part
from rmab_fast.model.randomizers import PrivateCounter
from rmab_fast.model.spec import MAX_HORIZON

KEPT_ENTRIES = 1 << 24  # of a scenario's rounds × replications × arms
_STATISTICS = {"pulls", "outcomes", "means", "variances", "checkpoints"}
_PILOT_SHARE, _PILOT_FALSE_POSITIVES = 16, 15


def at_horizon(design: Design, horizon: int) -> Design:
    """The design with another horizon. Listed looks keep their rounds; those past it are cut."""
    batches = design.batches
    if batches and batches.looks:
        looks = tuple(look for look in batches.looks if look <= horizon) or (horizon,)
        batches = batches.replace(looks=looks, burn_in=min(batches.burn_in or 0, looks[0]) or None)
    return design.replace(horizon=horizon, batches=batches)


def _cuts_opening(arms: Arms, design: Design) -> bool:
    """A shuffled opening that the horizon cuts short is still balanced, unlike its first part."""
    return design.opening == "shuffled" and design.opening_rounds(len(arms)) == design.horizon


def _constants_move(part: Part, arms: int, design: Design) -> bool:
    """Whether a part derives any constant from the horizon."""
    other = at_horizon(design, design.horizon + (1 if design.horizon < MAX_HORIZON else -1))
    first, second = (part.constants(Context(arms, each)) for each in (design, other))
    return not all(np.array_equal(first[name], second[name]) for name in first)


def reads_horizon(arms: Arms, design: Design) -> bool:
    """Whether the data up to a round depend on how many rounds will follow."""
    policy, randomizer = design.policy, design.randomizer
    rates = policy.explore_rate, randomizer.rate if randomizer else NO_COIN
    return (
        isinstance(arms.drift, Trend)
        or _cuts_opening(arms, design)
        or isinstance(randomizer, PrivateCounter)
        or any(_constants_move(part, len(arms), design) for part in design.parts.values())
        or any(not part.built_in or "horizon" in part.mentions() for part in design.parts.values())
        # A coin acts at its mean chance over a batch, and the horizon cuts the last batch short.
        or (design.batches is not None and any(rate.scale and rate.decay for rate in rates))
    )


class Trials:
    """One range of replications, on which every scenario, horizon and threshold is tried.

    `nearby` gives, for a horizon that is asked for, a longer design, the horizons that it serves
    and the rounds to keep for them. Only pulls, means and variances are then right.
    """

    def __init__(
        self,
        replications: int,
        seed: int,
        start: int = 0,
        nearby: Callable[[int], tuple[Design, tuple[int, ...], tuple[int, ...]]] | None = None,
    ) -> None:
        self.replications, self.seed, self.start, self.nearby = replications, seed, start, nearby
        self._kept: dict[Arms, Replications] = {}
        self._horizons: dict[Arms, tuple[int, ...]] = {}
        self.kept: tuple[int, ...] = ()
        """The horizons that the latest simulation serves."""

    def pilot(self, alpha: float) -> "Trials":
        """Enough of the same replications to say roughly where an answer lies."""
        count = max(self.replications // _PILOT_SHARE, round(_PILOT_FALSE_POSITIVES / alpha))
        return Trials(min(count, self.replications), self.seed, self.start)

    def _play(self, arms: Arms, design: Design, checkpoints: tuple[int, ...] = ()) -> Replications:
        return Replications.play(
            arms, design, self.replications, self.seed, self.start, checkpoints=checkpoints
        )

    def play(self, arms: Arms, design: Design, rounds: tuple[int, ...] = ()) -> Replications:
        """With each arm's statistics at these `rounds`, unless they would fill too much memory."""
        if self.nearby is None or _cuts_opening(arms, design):
            fits = len(rounds) * self.replications * len(arms) <= KEPT_ENTRIES
            return self._play(arms, design, rounds if fits else ())
        if arms not in self._kept or design.horizon not in self._horizons[arms]:
            self._kept.pop(arms, None)  # frees its memory first
            longest, self.kept, rounds = self.nearby(design.horizon)
            self._kept[arms], self._horizons[arms] = self._play(arms, longest, rounds), self.kept
        longer = self._kept[arms]
        end = np.searchsorted(longer.checkpoints, design.horizon) + 1
        cut = {name: longer.arrays[name][:end] for name in _STATISTICS & set(longer.arrays)}
        return Replications(arms, design, self.seed, self.start, longer.arrays | cut)
