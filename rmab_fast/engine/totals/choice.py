"""Which jobs are played by totals, and what they then need in place of the plain step.

The choice depends on the arms and the design alone, and never on the traces or checkpoints that
a user asks for.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rmab_fast.engine.binding import Binding
from rmab_fast.engine.group import SEEN, nothing
from rmab_fast.engine.probabilities import picker_by_probability
from rmab_fast.engine.scoring import shifter
from rmab_fast.engine.totals.inside import checkpoint_writer, trace_writer
from rmab_fast.engine.totals.kernel import TOTAL_COST, segment_kernel, segment_player
from rmab_fast.engine.totals.segment import AT_RANDOM, FIXED, SEGMENT, SHUFFLED, TURNS, WEIGHTED
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.model.policies import Policy
from rmab_fast.native.records import header
from rmab_fast.native.routine import Routine
from rmab_fast.random.sequences import new_readers
from rmab_fast.random.streams import LANES
from rmab_fast.random.totals import TotalsLaw

_SHORTEST = 1000  # a shorter run takes microseconds, so it may as well share the reward table
_MOST_TOTALS = 1 << 15  # of all the arms, which bounds memory and the time between pauses
_FEW_LOOKS = 64
_ROUND_COST = 8  # measured: of a plain round, in the units of `TOTAL_COST`, without its arms
_OPENINGS = {"turns": TURNS, "shuffled": SHUFFLED, "random": AT_RANDOM, "none": FIXED}
_PLAIN_STAGES = ("opening", "move_means", "extras", "observe", "skip", "review", "read_page")


class Segments(NamedTuple):
    """How a job is cut into segments."""

    law: TotalsLaw
    columns: np.ndarray
    design: Design
    order: int  # how arms are given after the opening
    looks: Sequence[int]  # those that end a segment
    delay: int  # 0 if nothing reads the delayed outcomes
    ends_at_checkpoints: bool

    def kernel(self, policy: Binding, randomizer: Binding, shares_noise: bool) -> Routine:
        if self.order != WEIGHTED:
            return segment_kernel(nothing)
        shift = shifter(randomizer, shares_noise)
        return segment_kernel(picker_by_probability(policy, randomizer, shift, False))

    def fields(self) -> dict[str, int]:
        """The group's fields that differ from the plain step's."""
        return {"delay": 0, "first_look": self.looks[0] if self.looks else self.design.horizon}

    def stages(self, plain: dict[str, Routine], checkpoints: np.ndarray) -> dict[str, Routine]:
        stages = {name: stage for name, stage in plain.items() if name not in _PLAIN_STAGES}
        stages["draw"] = segment_player(self.law)
        if "record" in stages:
            stages["record"] = trace_writer(self.law)
        if len(checkpoints) > 1 and not self.ends_at_checkpoints:
            stages["inside"] = checkpoint_writer(self.law)
        return stages

    def memory(self, width: int, held: list[Any]) -> np.ndarray:
        """A `SEGMENT` for a group of `width` lanes. What it points to is added to `held`."""
        arms, _, totals = self.columns.shape
        horizon, looks = self.design.horizon, self.looks
        gap = looks.step if isinstance(looks, range) else int(np.diff(looks).min(initial=horizon))
        in_transit = min(self.delay // gap + 2, len(looks)) if self.delay else 0
        ratio = np.array(_fixed_ratio(self.design.policy, arms) or [1.0] * arms)
        arrays = {
            "totals": np.empty((arms, 1 + totals, LANES + 8)),
            "columns": self.columns,
            "chances": ratio / ratio.sum(),
            "gaps": np.zeros(arms),
            "in_transit": np.empty((3 * in_transit, arms, width)),
            "reward_readers": new_readers(arms, totals, horizon, held),
            "arm_readers": new_readers(1, arms, horizon, held),
            "counts": np.empty(1 + arms),
            "saved": np.empty((arms, SEEN)),
        }
        segment = np.zeros(1, SEGMENT)
        for name, array in arrays.items():
            segment[name] = header(array)
        segment["opening_order"] = _OPENINGS[self.design.opening]
        segment["later_order"], segment["delay"] = self.order, self.delay
        segment["ends_at_checkpoints"] = self.ends_at_checkpoints
        held.append(arrays)
        return segment


def _fixed_ratio(policy: Policy, arms: int) -> tuple[float, ...] | None:
    exploring = policy.explore_rate
    if exploring.scale >= 1 and not exploring.decay:
        return (1.0,) * arms
    return None if exploring.scale else policy.fixed_ratio


def _order(design: Design, arms: int) -> int | None:
    """How arms are given between looks, or None if that may change from round to round."""
    policy, parts = design.policy, design.parts.values()
    if any(part.hook("update") or part.hook("perturb_outcome") for part in parts):
        return None
    if not (design.randomizer or design.allocation or (design.stop and design.stop.drops_arms)):
        if _fixed_ratio(policy, arms):
            return FIXED
        if policy.rotates and design.opening != "random":
            return TURNS
    return WEIGHTED if design.batches and policy.reads_outcomes else None


def segments_of(arms: Arms, design: Design, ends: Sequence[int] = ()) -> Segments | None:
    """None if the plain step is needed, or is quicker.

    With `ends`, the job stops at the last of them, and each ends a segment. That is quicker than
    drawing checkpoints given the totals, but the replications then depend on them.
    """
    count, rounds = len(arms), int(ends[-1]) if len(ends) else design.horizon
    if rounds < _SHORTEST or arms.may_be_missing or (order := _order(design, count)) is None:
        return None
    pieces = arms.drift.pieces(arms.means, design.horizon) if arms.drift else np.zeros((1, 0))
    if pieces[:, 1 + count :].any():  # a mean moves from round to round
        return None
    looks, watched = design.looks(count), order == WEIGHTED or bool(design.stop)
    # A few looks that change nothing are kept, so that designs with the same looks stay paired.
    if not watched and (not design.batches or len(looks) > _FEW_LOOKS):
        looks = ()
    delay = min(design.delay, design.horizon) * watched
    cuts = len(looks) * (2 if delay else 1) * rounds / design.horizon + len(pieces) + len(ends) + 1
    plain = rounds * (_ROUND_COST + count * (order == WEIGHTED))
    totals = arms.totals(int(min(plain / (cuts * TOTAL_COST), _MOST_TOTALS) / count))
    return Segments(*totals, design, order, looks, delay, len(ends) > 0) if totals else None
