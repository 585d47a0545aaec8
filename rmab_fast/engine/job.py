"""Turn arms and a resolved design into a kernel, and the settings and arrays that a group holds."""

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from rmab_fast.engine import group, opening
from rmab_fast.engine.binding import Binding, bind, settings_of
from rmab_fast.engine.ending import checker
from rmab_fast.engine.feedback import observe, outcome_perturber
from rmab_fast.engine.kernel import fused
from rmab_fast.engine.probabilities import allocation_stages
from rmab_fast.engine.pulling import draw_with_extras
from rmab_fast.engine.record import record_round
from rmab_fast.engine.rewards import move_means, readers
from rmab_fast.engine.schedule import FIRST_REVIEW
from rmab_fast.engine.scoring import top_arm
from rmab_fast.engine.skipping import clocks
from rmab_fast.engine.skipping.bounds import skipper_by_bounds
from rmab_fast.engine.skipping.review import review, streak_cost
from rmab_fast.engine.stepping import SHORTEST, stepper
from rmab_fast.engine.totals.choice import Segments, segments_of
from rmab_fast.model.arms import Arms, Traits
from rmab_fast.model.choosing import LargestMean
from rmab_fast.model.coin import Rate
from rmab_fast.model.design import Design
from rmab_fast.model.part import Context, Part
from rmab_fast.model.randomizers import Randomizer
from rmab_fast.model.spec import per_arm
from rmab_fast.native.records import pack
from rmab_fast.native.routine import Routine
from rmab_fast.random.draws import NEVER

_DEFAULTS: dict[str, Part] = {"randomizer": Randomizer(), "choose": LargestMean()}


class Layout:
    """Where the parts of a design keep their settings and state in a group, for this many arms."""

    def __init__(self, design: Design, arms: int) -> None:
        self.design, self.arms, context = design, arms, Context(arms, design)
        self.parts = _DEFAULTS | design.parts
        self.bindings: dict[str, Binding] = {}
        self.state: dict[int, Any] = {}  # the first values of the parts' rows
        self.reported: dict[str, int] = {}
        self.fields = {name: [0] * len(group.ROLES) for name in _PER_ROLE}
        self.memory = 0
        self._alive: list[Any] = []  # groups hold only the addresses of these
        traits: list[tuple[float, ...]] = []
        for place, role in enumerate(group.ROLES):
            if (part := self.parts.get(role)) is None:
                continue
            settings, memory = settings_of(part, context), part.memory(context)
            self.bindings[role] = bind(role, part, context, settings)
            self._alive += [settings, packed := pack(tuple(settings.values()))]
            first_row = group.FIRST_STATE + len(self.state)
            firsts = packed.ctypes.data, first_row, _TRAITS + len(traits), self.memory, memory
            for name, value in zip(_PER_ROLE, firsts, strict=True):
                self.fields[name][place] = value
            for row, (name, value) in enumerate(part.state.items(), first_row):
                self.state[row] = self._each(part, name, value)
                self.reported |= {name: row} if name in part.reports else {}
            count, total = part.prior()
            constants = {"prior count": count, "prior sum": design.sign * np.asarray(total)}
            constants |= part.arm_constants(context)
            traits += [self._each(part, name, value) for name, value in constants.items()]
            self.memory += memory
        self.traits = np.array(traits)
        if design.stop and design.stop.drops_arms:
            self.reported["dropped"] = group.DROPPED

    def _each(self, part: Part, name: str, value: Any) -> tuple[float, ...]:
        value = tuple(np.asarray(value, float).tolist()) if np.ndim(value) else float(value)
        return per_arm(f"{type(part).__name__}.{name}", value, self.arms)

    def has(self, hook: str) -> bool:
        return any(hook in binding.hooks for binding in self.bindings.values())

    @cached_property
    def keeps_terms(self) -> bool:
        """Whether an arm's terms change only with its own outcomes, so that they can be kept."""
        policy, shape = self.design.policy, self.bindings["policy"].shape
        # Noise on a sum can be added to a mean plus a bonus, which pays if scores are ever read.
        shifted = shape.shifted and not (policy.bonus and policy.explore_rate != Rate(1.0))
        moving = shape.state or shifted or "pulls" in policy.mentions("terms")
        return bool(policy.hook("terms")) and not moving


_PER_ROLE = ("settings", "first_row", "first_trait", "memory_start", "memory_size")
_TRAITS = len(Traits._fields)
layout_of = lru_cache(maxsize=64)(Layout)


class Job(NamedTuple):
    """What all the groups of a run share."""

    layout: Layout
    play: Routine
    stages: dict[str, Routine]
    fields: dict[str, Any]
    traits: np.ndarray
    inputs: dict[str, np.ndarray]
    by_probability: bool
    cheap_rounds: bool  # no round integrates, or runs a user's code
    segments: Segments | None  # if it is played by totals


def _lane_by_lane(arms: Arms, layout: Layout, few: bool) -> dict[str, Routine]:
    """The routines that skip ahead, and that step a lone replication, if the job can use them."""
    design, policy, randomizer = layout.design, *map(layout.bindings.__getitem__, group.ROLES[:2])
    varied = design.stop or arms.drift or set(randomizer.hooks) - {"score"} or layout.state
    if (
        varied
        or layout.has("update")
        or not layout.keeps_terms
        or policy.shape.mentions & {"var", "z"}
    ):
        return {}
    stages, law = {}, policy.law
    if design.horizon > FIRST_REVIEW and law and law.tails and design.policy.steadies:
        stages = {"skip": clocks.skipper_by_clocks(policy, clocks.LEADER_SDS), "review": review}
    elif design.horizon > FIRST_REVIEW and design.policy.bonus and not law:
        stages = {"skip": skipper_by_bounds(policy), "review": review}
    if few and design.horizon >= SHORTEST and (law is None or law.paged_rank):
        stages["step"] = stepper(policy)
    if stages:
        stages["read_page"] = readers(arms.sampler).read_page
        stages |= {"randomizer_arm": top_arm(randomizer)} if randomizer.hooks else {}
    return stages


def _opening(design: Design, arms: int, ordered: bool, asked: bool) -> tuple[dict[str, Any], Any]:
    """The opening's fields and its stage, if it needs one.

    Unless the job depends on the order of the opening, its whole turns are played in rotation,
    which gives the same results. If their probabilities are `asked` for, none are.
    """
    end = design.opening_rounds(arms)
    fields = {"opening_end": end, "first_shuffle": max(end - design.delay, 0) // arms, "turns": 0}
    if design.opening == "turns" and not asked:
        fields["turns"] = end
    elif design.opening == "shuffled" and not ordered:
        fields["turns"] = end - end % arms
    stages = {"turns": opening.take_turns, "shuffled": opening.shuffle_turns}
    return fields, stages.get(design.opening, opening.draw_at_random) if fields[
        "turns"
    ] < end else None


def _carried(layout: Layout, stages: dict[str, Routine], keeps_terms: bool) -> dict[int, Any]:
    """The rows that belong to a replication, with their first values."""
    design, rows = layout.design, list(range(group.TERMS if "observe" in stages else 3))
    rows += [group.TERMS, group.TERMS + 1] * keeps_terms + [group.REVIEWED] * ("skip" in stages)
    rows += [group.PROBABILITY, group.DROPPED] * bool(design.stop)
    carried: dict[int, Any] = dict.fromkeys(rows, 0.0) | layout.state
    if any("control" in binding.shape.mentions for binding in layout.bindings.values()):
        carried[group.CONTROL] = np.arange(layout.arms) == 0
    return carried


def build_job(
    arms: Arms,
    design: Design,
    checkpoints: np.ndarray,
    *,
    traces: bool = False,
    latent: bool = False,
    skip: bool = True,
    few: bool = False,
    on_log: bool = False,
    cut_at_checkpoints: bool = False,
    inputs: dict[str, np.ndarray] | None = None,
) -> Job:
    """The job that plays until the last checkpoint.

    `latent` records the coins and scores behind each pick, and `skip` allows skipping ahead and
    drawing totals. `on_log` asks for probabilities wherever the design has them, and `few` says
    that there are too few replications for lock-step. With
    `cut_at_checkpoints`, the replications may depend on the checkpoints, if that is quicker.
    """
    count, inputs = len(arms), dict(inputs or {})
    layout, policy = layout_of(design, count), design.policy
    bindings, randomizer = layout.bindings, design.randomizer or Randomizer()
    by_probability = design.uses_probabilities or (on_log and not design.why_no_probabilities())
    keeps_terms = layout.keeps_terms and not by_probability
    updates = layout.has("update")
    asked = by_probability and (traces or updates)

    stages = {"draw": readers(arms.sampler).draw, "choose": top_arm(bindings["choose"])}
    if policy.hook("final_score") and not design.choose:
        stages["choose"] = top_arm(bindings["policy"], final=True)
    if design.delay or arms.may_be_missing or layout.has("perturb_outcome"):
        stages["observe"] = observe
    elif skip and not (by_probability or latent or "edits" in inputs or arms.may_run_out):
        stages |= _lane_by_lane(arms, layout, few)
    if layout.has("perturb_outcome"):
        stages["perturb_outcome"] = outcome_perturber(bindings["randomizer"])
    if design.stop:
        stages["check"] = checker(bindings["stop"])
    if design.allocation:
        stages |= allocation_stages(bindings["allocation"])
        if not design.allocation.tempers:
            del stages["temper"]
    if (by_probability and updates) or inputs.keys() & {"levels", "edits"}:
        stages["extras"] = draw_with_extras
    if traces:
        stages["record"] = record_round
    if arms.drift:
        stages["move_means"], inputs["drift"] = (
            move_means,
            arms.drift.pieces(arms.means, design.horizon),
        )

    looks, end = design.looks(count), design.opening_rounds(count)
    inside = checkpoints[0] < end - end % count
    ordered = traces or updates or inside or "observe" in stages or bool(arms.drift)
    fields, first_stage = _opening(design, count, ordered, asked)
    if first_stage:
        stages["opening"] = first_stage
    start = np.array((design.allocation and design.allocation.start) or np.ones(count))
    inputs["opening_chances"] = start / start.sum()
    if not isinstance(looks, range):
        inputs["looks"] = np.array([*looks, design.horizon])
    undisturbed = not (design.randomizer or design.allocation or "dropped" in layout.reported)
    in_step = design.opening in ("turns", "none") or (
        design.opening == "shuffled" and not end % count
    )
    fields |= layout.fields | {
        "horizon": design.horizon,
        "first_round": 1,
        "last_round": int(checkpoints[-1]),
        "first_look": next(iter(looks), design.horizon) if by_probability or design.stop else NEVER,
        "batch_size": looks.step if isinstance(looks, range) else 0,
        "delay": min(design.delay, design.horizon),
        "arrived": group.ARRIVED * ("observe" in stages),
        "seen": group.SEEN * ("observe" in stages),
        "first_ties": design.ties == "first",
        "rotates": policy.rotates and undisturbed and in_step and not (asked or on_log),
        "chooses_winner": design.choose is None,
        "checked": any(binding.checked for binding in bindings.values()),
        "sign": design.sign,
        "shape": arms.shape,
        "softmax": randomizer.softmax,
        "streak_cost": streak_cost(policy.streak_cost, count),
        "randomize_rate": randomizer.rate,
        "explore_rate": policy.explore_rate,
    }

    own, inputs["table"] = arms.layout()
    traits = np.vstack([own.view(float).reshape(count, -1).T, layout.traits])
    pulled = _TRAITS + keeps_terms * (2 + len(bindings["policy"].shape.constants))
    varies = (traits[:pulled] != traits[:pulled, :1]).any(axis=1)
    varies[group.LEVEL] |= bool(arms.drift)
    carried = _carried(layout, stages, keeps_terms)
    inputs["initial"] = np.empty((len(carried), count))
    for row, first in zip(inputs["initial"], carried.values(), strict=True):
        row[:] = first
    inputs |= {"varying": np.flatnonzero(varies), "carried": np.array(list(carried))}
    inputs |= {
        "checkpoints": checkpoints,
        "reported": np.array(list(layout.reported.values()), int),
    }
    shares_noise = policy.shares_noise and layout.has("perturb_total")
    play = fused(
        bindings["policy"],
        bindings["randomizer"],
        by_probability=by_probability,
        keeps_terms=keeps_terms,
        shares_noise=shares_noise,
        each_round=by_probability and not policy.reads_outcomes,
        latent=latent and not by_probability,
        may_wait=updates and ("observe" in stages or arms.may_run_out),
    )
    segments = None
    if skip and not (on_log or "edits" in inputs or (latent and not by_probability)):
        segments = segments_of(arms, design, checkpoints.tolist() if cut_at_checkpoints else ())
    if segments:
        play = segments.kernel(bindings["policy"], bindings["randomizer"], shares_noise)
        stages, fields = segments.stages(stages, checkpoints), fields | segments.fields()
    integrates = by_probability or bool(design.stop and design.stop.law)
    cheap = not (integrates or fields["checked"])
    return Job(layout, play, stages, fields, traits, inputs, by_probability, cheap, segments)
