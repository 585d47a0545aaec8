"""`check_monotonicity`: probe the conditions that fix the sign of a sample mean's bias.

By the theorem of Shin, Ramdas and Rinaldo (2019), if raising any one of arm k's rewards never
lowers 1{chosen = k}/N_k, its bias given that it is chosen is at least 0; if that never raises the
ratio, the bias is at most 0. With 1/N_k as the ratio, the same holds of the arm's plain bias.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rmab_fast.chunks import chunks
from rmab_fast.engine.group import EDIT
from rmab_fast.engine.replications import Replications
from rmab_fast.errors import InputError
from rmab_fast.model.arms import Arms, Resample, RewardTable
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.model.policies import RoundRobin
from rmab_fast.model.spec import Count, Seed, validated
from rmab_fast.model.stopping import Decision
from rmab_fast.planning.coupling import coupled
from rmab_fast.simulation import default_checkpoints

Sign = Literal["negative", "positive", "zero"] | None
"""Of a bias: at most 0, at least 0, exactly 0, or not predicted."""

_FORBIDS = {
    "optimistic_sampling": "lowers N_k(t)",
    "pessimistic_sampling": "raises N_k(t)",
    "optimistic_stopping": "delays the stop",
    "optimistic_choosing": "unchooses k",
    "increasing": "lowers 1{chosen = k}/N_k",
    "decreasing": "raises 1{chosen = k}/N_k",
    "increasing_if_fixed": "lowers 1/N_k",
    "decreasing_if_fixed": "raises 1/N_k",
}
_DRAWS = 8  # of an arm's rewards, among which two that differ are sought
_MOST_PROBES = 10**8


class Outcome(NamedTuple):
    """How a replication ended, with the `pulls` of the arm whose reward was changed."""

    pulls: int
    chosen: int
    stopping_time: int


@dataclass(frozen=True)
class Counterexample:
    """In this replication, `arm`'s reward number `index` (from 0) goes from `low` to `high`."""

    replication: int
    arm: int
    index: int
    low: float
    high: float
    before: Outcome
    after: Outcome
    _world: tuple[Arms, Design, int] = field(repr=False)

    def replay(self) -> tuple[Log, Log]:
        """The two experiments, round by round. All their other rewards and noise are the same."""
        (arms, design, seed), logs = self._world, []
        for reward, outcome in (self.low, self.before), (self.high, self.after):
            given = {"edits": np.array([(self.arm, self.index, reward)], EDIT)}
            played = Replications.play(
                arms, coupled(design), 1, seed, self.replication, traces=True, given=given
            ).arrays
            arm, rewards = (
                played[name][0, : outcome.stopping_time] for name in ("arm_trace", "reward_trace")
            )
            logs.append(Log(arm, rewards, names=arms.labels))
        return logs[0], logs[1]

    def __str__(self) -> str:
        arms, before, after = self._world[0], self.before, self.after
        text = (
            f"in replication {self.replication}, raising reward {self.index} of arm "
            f"{arms.labels[self.arm]} from {self.low:.4g} to {self.high:.4g} takes its pulls from "
            f"{before.pulls} to {after.pulls}"
        )
        if before.chosen != after.chosen:
            text += f", the choice from {arms.labels[before.chosen]} to {arms.labels[after.chosen]}"
        if before.stopping_time != after.stopping_time:
            text += f", the end from round {before.stopping_time} to {after.stopping_time}"
        return text


class Property(NamedTuple):
    """The probes that did what a property `forbids`; in `at_cap` of them a run never stopped."""

    forbids: str
    violations: int
    rate: float
    at_cap: int
    counterexample: Counterexample | None


@dataclass(frozen=True, repr=False)
class Monotonicity:
    """The outcome of `check_monotonicity`.

    `bias` and `bias_given_chosen` hold the sign that is predicted for each arm, and `chosen_bias`
    that for whichever arm is chosen. A sign is None if probes moved the ratio both ways.
    """

    arms: Arms
    design: Design
    probes: int
    seed: int
    properties: dict[str, Property]
    bias: tuple[Sign, ...]
    bias_given_chosen: tuple[Sign, ...]
    chosen_bias: Sign

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}={found.violations}" for name, found in self.properties.items())
        return f"<Monotonicity: violations in {self.probes:,} probes: {counts}>"

    def __str__(self) -> str:
        from rmab_fast.report.planning import describe_monotonicity

        return describe_monotonicity(self)


def _reward_pairs(arms: Arms, arm: NDArray[np.int64], seed: int, start: int) -> NDArray[np.float64]:
    """A lower and a higher value for each probe, drawn from its arm's own distribution."""
    source = Resample(arms.rewards) if isinstance(arms, RewardTable) else arms
    turns, rows = (
        Design(RoundRobin(), horizon=_DRAWS * len(arms), opening="turns"),
        np.arange(len(arm)),
    )
    trace = Replications.play(source, turns, len(arm), seed, start, traces=True).arrays
    draws = trace["reward_trace"].reshape(len(arm), _DRAWS, len(arms))[rows, :, arm]
    first = draws[:, 0]
    other = draws[rows, (draws != first[:, None]).argmax(axis=1)]
    # If all were equal, as rare events make them, go to an end of the range or else one higher.
    low, high = arms.support
    end = np.where(first < high, np.minimum(first + 1, high), low)
    return np.sort([first, np.where(other == first, end, other)], axis=0)


class _Probes:
    """Each of a range of replications, played with a low and a high value of one reward."""

    def __init__(self, arms: Arms, design: Design, seed: int, probes: range, total: int) -> None:
        self.world, self.start, rows = (arms, design, seed), probes.start, np.arange(len(probes))
        rounds = default_checkpoints(len(arms), design.horizon) if design.stop else ()

        def play(**options: Any) -> Replications:
            return Replications.play(arms, coupled(design), len(rows), seed, self.start, **options)

        # Only a reward that is read can matter, and whether it is read does not depend on it.
        self.arm = (self.start + rows) % len(arms)
        pulls = play(skip=False).pulls[rows, self.arm]
        self.index = np.random.default_rng([seed, self.start]).integers(pulls)
        self.rewards, self.runs = _reward_pairs(arms, self.arm, seed, total + self.start), []
        for reward in self.rewards:
            edits = np.empty(len(rows), EDIT)
            edits["arm"], edits["index"], edits["reward"] = self.arm, self.index, reward
            self.runs.append(play(checkpoints=rounds, given={"edits": edits}))

    def violations(self) -> dict[str, NDArray[np.bool_]]:
        rows, runs = np.arange(len(self.arm)), self.runs
        ends = np.array([run.stopping_time for run in runs])
        chosen = np.array([run.chosen == self.arm for run in runs])
        pulls = np.array([run.pulls[rows, self.arm] for run in runs])
        # Sampling is judged at one round: the last checkpoint that both runs played.
        last = np.searchsorted(runs[0].checkpoints, ends.min(axis=0), side="right") - 1
        sampled = np.array([run.arrays["pulls"][last, rows, self.arm] for run in runs])
        ratio = chosen / pulls
        return {
            "optimistic_sampling": sampled[1] < sampled[0],
            "pessimistic_sampling": sampled[1] > sampled[0],
            "optimistic_stopping": ends[1] > ends[0],
            "optimistic_choosing": chosen[1] < chosen[0],
            "increasing": ratio[1] < ratio[0],
            "decreasing": ratio[1] > ratio[0],
            "increasing_if_fixed": pulls[1] > pulls[0],
            "decreasing_if_fixed": pulls[1] < pulls[0],
            # Not properties, but counted with them.
            "probed": np.ones(len(rows), bool),
            "chosen": chosen.any(axis=0),
        }

    def case(self, row: int) -> Counterexample:
        arm, (low, high) = int(self.arm[row]), self.rewards[:, row].tolist()
        before, after = (
            Outcome(int(run.pulls[row, arm]), int(run.chosen[row]), int(run.stopping_time[row]))
            for run in self.runs
        )
        index = int(self.index[row])
        return Counterexample(self.start + row, arm, index, low, high, before, after, self.world)


def _sign(lowered: int, raised: int, seen: int) -> Sign:
    if not seen or (lowered and raised):
        return None
    return "negative" if lowered else "positive" if raised else "zero"


def check_monotonicity(
    arms: Arms, design: Design, *, probes: int = 10_000, seed: int
) -> Monotonicity:
    """Raise one reward in each of `probes` replications, and see how the experiment changes.

    The arms take turns to be probed. The reward is any of those that the arm gave, and its two
    values are drawn from the arm's distribution. All other rewards and all noise stay fixed.
    """
    arms = validated("arms", arms, Arms)
    design = validated("design", design, Design).resolve(arms.known)
    probes = validated("probes", probes, Annotated[Count, Field(le=_MOST_PROBES)])
    seed = validated("seed", seed, Seed)
    if arms.drift:
        raise InputError("the theorem is about arms whose means stay fixed: leave out the drift")
    count = len(arms)
    by_arm: dict[str, Any] = {}
    at_cap, cases = dict.fromkeys(_FORBIDS, 0), dict[str, Counterexample]()
    for some in chunks(range(probes), 32 * count):
        chunk = _Probes(arms, design, seed, some, probes)
        capped = np.any([run.decision == Decision.CAP for run in chunk.runs], axis=0)
        for name, flags in chunk.violations().items():
            by_arm[name] = by_arm.get(name, 0) + np.bincount(chunk.arm[flags], minlength=count)
            if name in _FORBIDS and flags.any():
                at_cap[name] += int((flags & capped).sum()) if design.stop else 0
                cases.setdefault(name, chunk.case(int(flags.argmax())))
    totals = {name: int(counts.sum()) for name, counts in by_arm.items()}
    fixed = "increasing_if_fixed", "decreasing_if_fixed", "probed"
    chosen = "increasing", "decreasing", "chosen"
    return Monotonicity(
        arms,
        design,
        probes,
        seed,
        {
            name: Property(text, totals[name], totals[name] / probes, at_cap[name], cases.get(name))
            for name, text in _FORBIDS.items()
        },
        tuple(map(_sign, *(by_arm[name] for name in fixed))),
        tuple(map(_sign, *(by_arm[name] for name in chosen))),
        _sign(*(totals[name] for name in chosen)),
    )
