"""Walk a design along a log, by the same kernel that simulates it."""

from bisect import bisect_right
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rmab_fast.engine import group
from rmab_fast.engine.history import check_with_history, deliver
from rmab_fast.engine.job import Job, build_job
from rmab_fast.engine.rerun import Observed
from rmab_fast.engine.run import Arrays, empty_arrays, outputs, run
from rmab_fast.errors import InputError
from rmab_fast.model.arms import RewardTable
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.model.stopping import Decision

RuleState = Mapping[str, Any]
"""A stopping rule's numbers for each arm: its own state, `dropped` and any `control`."""


class _Logged(Observed, abstract=True):
    """A log's outcomes, read in order. A pull past their end is pending."""

    sampler = RewardTable.sampler
    may_be_missing = True


class History(NamedTuple):
    """What a log's rows do not tell.

    `arrival` is the round after which each row's outcome came in, if some were late. `rulings`
    holds the state that past looks left, by their rounds; the experiment went on after each.
    """

    arrival: NDArray[np.int64] | None = None
    rulings: Mapping[int, RuleState] = {}


class Path(NamedTuple):
    """What a design does along a log: an entry for each row, then one for each new round.

    `state` is the stopping rule's at the end. `overruled` is the first look at which the rule
    would have ended something that the log goes on with, and the number of such looks.
    """

    arm: NDArray[np.int16]
    propensities: NDArray[np.float64] | None  # None if the design has none
    decision: Decision
    chosen: int
    rounds: int
    state: RuleState
    overruled: tuple[int, int]


def last_look(design: Design, arms: int, t: int) -> int:
    """The latest look that is not after round t, or 0. The horizon is the final look."""
    looks = design.looks(arms)
    passed = bisect_right(looks, t)
    return t if t == design.horizon else looks[passed - 1] if passed else 0


def next_look(design: Design, arms: int, t: int) -> int:
    """The first look after round t."""
    looks = design.looks(arms)
    passed = bisect_right(looks, t)
    return looks[passed] if passed < len(looks) else design.horizon


def _rule_rows(job: Job) -> dict[str, int]:
    if not (stop := job.layout.design.stop):
        return {}
    first = job.fields["first_row"][group.ROLES.index("stop")]
    rows = {name: row for row, name in enumerate(stop.state, first)} | {"dropped": group.DROPPED}
    return rows | ({"control": group.CONTROL} if group.CONTROL in job.inputs["carried"] else {})


class _Walk:
    """Plays a design along a log, with an entry of `script` for each round."""

    def __init__(
        self, design: Design, log: Log, arms: int, history: History, seed: int, postponed: int
    ) -> None:
        self.design, self.log, self.arms, self.history = design, log, arms, history
        self.seed, self.postponed = seed, postponed
        self.outcome = log.seen
        self.ends = np.arange(1, len(log) + 1) if log.count is None else log.count.cumsum()
        self.last_pulls, self.overruled = np.zeros(arms, np.int64), np.zeros(2, np.int64)
        self.last_pulls[log.arm] = self.ends
        self.state: RuleState = {}

    def job(self, table: _Logged, script: Any, last: int) -> Job:
        inputs = {"script": np.ascontiguousarray(script, np.int64)}
        return build_job(
            table, self.design, np.array([last]), traces=True, on_log=True, inputs=inputs
        )

    def run(self, job: Job, ruled: list[int]) -> Arrays:
        """Play a job, with the rulings of these looks."""
        if rows := _rule_rows(job):
            rulings = [[self.history.rulings[t][name] for t in ruled] for name in rows]
            job.stages["rule"], job.stages["check"] = job.stages["check"], check_with_history
            job.inputs.update(
                reported=np.array(list(rows.values())),
                ruled=np.array(ruled, np.int64),
                rulings=np.array(rulings, float).reshape(len(rows), len(ruled), self.arms),
                last_pulls=self.last_pulls,
                overruled=self.overruled,
            )
        job.fields.setdefault("postponed_look", self.postponed)
        arrays = empty_arrays(outputs(job, 1), "use a shorter log, or assign fewer rounds")
        run(job, arrays, seed=self.seed, start=0)
        self.state = {name: arrays["final"][i, 0] for i, name in enumerate(rows)}
        return arrays

    def path(self, arm: Any, propensities: Any, arrays: Arrays) -> Path:
        chosen, rounds = (int(arrays[name][0]) for name in ("chosen", "stopping_time"))
        decision, (first, count) = Decision(arrays["decision"][0]), self.overruled.tolist()
        return Path(arm, propensities, decision, chosen, rounds, self.state, (first, count))

    def follow(self, extra: int) -> Path:
        arm, outcome, arrival = self.log.arm, self.outcome, self.history.arrival
        late = np.empty(0, group.LATE)
        if arrival is not None:
            overdue = (arrival > self.ends + self.design.delay) & ~np.isnan(outcome)
            rows = np.flatnonzero(overdue)
            rows = rows[np.argsort(arrival[rows], kind="stable")]
            late = np.rec.fromarrays([arrival[rows], rows, arm[rows], outcome[rows]], group.LATE)
            outcome = np.where(overdue, np.nan, outcome)
        table = _Logged([outcome[arm == k] for k in range(self.arms)])
        job = self.job(table, arm, len(arm) + extra)
        if len(late):
            job.stages["deliver"], job.inputs["late"] = deliver, late
        arrays = self.run(job, sorted(self.history.rulings))
        played = slice(arrays["stopping_time"][0])
        propensities = arrays["propensities"][0, played] if "propensities" in arrays else None
        return self.path(arrays["arm_trace"][0, played], propensities, arrays)

    def seen(self, look: int) -> NDArray[Any]:
        """The share of each row whose outcome a look sees."""
        due = self.ends <= look - self.design.delay * (look < self.design.horizon)
        return due if self.history.arrival is None else due & (self.history.arrival <= look)

    def by_arm(self, values: Any) -> NDArray[Any]:
        return np.bincount(self.log.arm, values, self.arms)

    def pulls(self, t: int) -> NDArray[np.int64]:
        return np.bincount(self.log.arm[:t], minlength=self.arms)


class _CountsWalk(_Walk):
    """Starts the kernel at a look, from the totals of the rows before it.

    The cost is that of the rows, however many subjects they stand for. The rows of one batch ran
    side by side, so a batch that spans a look counts in proportion.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        log, outcome = self.log, self.outcome
        assert log.count is not None
        self.count = log.count
        opens = np.ones(len(log), bool)
        if log.batch is not None:
            opens[1:] = log.batch[1:] != log.batch[:-1]
        self.batch, self.starts = opens.cumsum() - 1, (self.ends - self.count)[opens]
        self.sizes = np.diff(self.starts, append=log.rounds)
        n, mean = np.where(np.isnan(outcome), 0, self.count), np.nan_to_num(outcome)
        if log.sd is None or log.feedback is not None:  # whole successes keep ties exact
            self.table = _Logged([np.empty(0)] * self.arms)
            total = mean * n
            total = np.where(np.abs(total - total.round()) < 1e-9 * n, total.round(), total)
            self.sums = [n, total, total]
        else:
            self.table = _Logged([outcome[log.arm == k] for k in range(self.arms)])
            offset = mean - self.table.layout()[0]["origin"][log.arm]
            scatter = np.nan_to_num(log.sd) ** 2 * np.maximum(n - 1, 0)
            self.sums = [n, n * offset, scatter + n * offset**2]

    def _share(self, t: int) -> NDArray[np.float64]:
        return np.clip((t - self.starts) / self.sizes, 0, 1)[self.batch]

    def seen(self, look: int) -> NDArray[Any]:
        return self._share(look - self.design.delay * (look < self.design.horizon))

    def pulls(self, t: int) -> NDArray[np.int64]:
        """Whole numbers that add up to t."""
        exact = self.by_arm(self._share(t) * self.count)
        pulls = exact.astype(np.int64)
        pulls[np.argsort(pulls - exact, kind="stable")[: t - pulls.sum()]] += 1
        return pulls

    def _play(self, look: int, pulls: Any, script: Any, last: int, postponed: int) -> Arrays:
        """Hold a look, and play on to round `last` with no more outcomes."""
        job = self.job(self.table, script, last)
        job.traits[group.SIZE] = 0
        job.fields.update(first_round=look + 1, delay=0, postponed_look=postponed)
        job.fields["first_look"] = look or next_look(self.design, self.arms, 0)
        shares = self._share(self.log.rounds if last >= self.log.rounds else look), self.seen(look)
        sums = [self.by_arm(share * column) for share in shares for column in self.sums]
        known = dict(enumerate([pulls, *sums]))
        known |= {row: self.state[name] for name, row in _rule_rows(job).items() if self.state}
        for row, first in zip(job.inputs["carried"], job.inputs["initial"], strict=True):
            first[:] = known.get(row, first)
        return self.run(job, [look] * (look in self.history.rulings))

    def follow(self, extra: int) -> Path:
        design, arms, rounds = self.design, self.arms, self.log.rounds
        if learns_in_turn(design):
            raise InputError(
                "this design learns from each outcome in turn, so it needs a row for each subject"
            )
        looks = np.array([last_look(design, arms, t) for t in self.starts.tolist()], int)
        look, chances = last_look(design, arms, rounds), np.full((len(looks), arms), np.nan)
        for t in sorted(t for t in {*looks.tolist(), *self.history.rulings} if t < look):
            arrays = self._play(t, self.pulls(t), [], t + 1, t + 1)
            if "propensities" in arrays:
                chances[looks == t] = arrays["propensities"][0, 0]
        pulls = self.pulls(look)
        script = np.repeat(np.arange(arms), self.pulls(rounds) - pulls)
        # Each later look gets a run of its own, as outcomes that were not due may be by then.
        arm, rows, end = [self.log.arm.astype(np.int16)], [], rounds + extra
        while True:
            last = min(next_look(design, arms, look), end) if design.batches else end
            arrays = self._play(look, pulls, script, last, self.postponed if last == end else last)
            played = int(arrays["stopping_time"][0]) - look
            arm.append(arrays["arm_trace"][0, len(script) : played])
            if "propensities" in arrays:
                chances[looks == look] = arrays["propensities"][0, :1] if played else np.nan
                rows.append(arrays["propensities"][0, len(script) : played])
            if look + played < last or last == end:
                propensities = np.concatenate([chances[self.batch], *rows]) if rows else None
                return self.path(np.concatenate(arm), propensities, arrays)
            look, pulls, script = last, arrays["pulls"][0, 0], script[:0]


def learns_in_turn(design: Design) -> bool:
    """Whether a design needs each outcome on its own, so that rows of counts cannot serve it."""
    return any(p.hook("update") or p.hook("perturb_outcome") for p in design.parts.values())


def _walk(design: Design, log: Log, arms: int, history: History | None, *more: int) -> _Walk:
    kind = _Walk if log.count is None else _CountsWalk
    return kind(design, log, arms, history or History(), *more)


def follow(
    design: Design,
    log: Log,
    arms: int,
    *,
    extra: int = 0,
    seed: int = 0,
    history: History | None = None,
    last_look_held: bool = True,
) -> Path:
    """Give a resolved design the log's arms and outcomes, then let it pick `extra` more itself.

    The rounds in all must number from 1 to the horizon. The design never ends before the log does.
    A look after the very last round is held only if `last_look_held`.
    """
    postponed = 0 if last_look_held else log.rounds + extra
    return _walk(design, log, arms, history, seed, postponed).follow(extra)


def seen_at(
    design: Design, log: Log, look: int, history: History | None = None
) -> list[NDArray[Any]]:
    """Each arm's subjects at a look, and the number and the sum of the outcomes that it sees."""
    walk = _walk(design, log, log.arms, history, 0, 0)
    weight = walk.seen(look) * ~np.isnan(walk.outcome) * (1 if log.count is None else log.count)
    return [walk.pulls(look), walk.by_arm(weight), walk.by_arm(weight * np.nan_to_num(log.seen))]
