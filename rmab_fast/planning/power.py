"""Power as a function of the horizon, and the search for the horizon that reaches a target."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rmab_fast.engine.totals.choice import segments_of
from rmab_fast.model.arms import Arms
from rmab_fast.model.design import Design
from rmab_fast.planning.criterion import Criterion, Threshold
from rmab_fast.planning.search import first_reaching, probit, probit_error
from rmab_fast.planning.trials import KEPT_ENTRIES, Trials, at_horizon, reads_horizon

_BELOW, _ABOVE = 20, 12  # horizons kept beside one that is simulated; shorter ones cost no rounds
_STEP = 0.75  # between the horizons that are tried, in standard errors of the answer
_WIDEST_STEP = 0.05
_RECALIBRATIONS = 4


class Point(NamedTuple):
    """The power at one horizon, and the threshold that gave it."""

    horizon: int
    power: float
    threshold: Threshold | None


@dataclass(frozen=True)
class PowerCurve:
    """One resolved design's power on `arms`, `calibrated` on `nulls` at each horizon or not.

    `leverage` is how far a change of threshold moves the probit of power, for each unit that it
    moves the probit of type I error. It is 1 for a z-test, and more under adaptive sampling.
    """

    arms: Arms
    design: Design
    nulls: tuple[Arms, ...]
    criterion: Criterion
    calibrated: bool
    leverage: float = 1.0

    def threshold(self, horizon: int, trials: Trials) -> Threshold | None:
        design = at_horizon(self.design, horizon)
        return self.criterion.threshold(trials, self.nulls, design) if self.calibrated else None

    def under(self, threshold: Threshold | None, horizon: int, trials: Trials) -> Point:
        value, criterion = threshold.value if threshold else None, self.criterion
        design = criterion.applied(at_horizon(self.design, horizon), value)
        data = criterion.play(trials, self.arms, design)
        return Point(horizon, float(criterion.positives(data, value)[1].mean()), threshold)

    def at(self, horizon: int, trials: Trials) -> Point:
        return self.under(self.threshold(horizon, trials), horizon, trials)

    def error(self, power: float, replications: int) -> float:
        """The standard error of a power's probit, that of the threshold included."""
        alpha, share = self.criterion.alpha, min(max(power, 1 / replications), 1 - 1 / replications)
        own = probit_error(share, replications)
        threshold = self.leverage * probit_error(alpha, replications) * self.calibrated
        # The null shares its noise with the effect. Under a two-sided test, the noise that gives a
        # false positive on the far side also loses the effect, so the two errors go together.
        both = min(alpha / 2, 1 - share) * (self.criterion.claim.alternative == "two-sided")
        spread = math.sqrt(alpha * (1 - alpha) * share * (1 - share))
        correlation = max(both - alpha * (1 - share), 0.0) / spread
        return math.sqrt(own**2 + threshold**2 + 2 * correlation * own * threshold)

    def trials(self, replications: int, seed: int, horizons: Sequence[int], near: int) -> Trials:
        """Trials in which one simulation serves several of these horizons, if it can.

        If a horizon `near` those that matter is played by totals, a simulation of its own is
        cheaper than a checkpoint.
        """
        reading = any(reads_horizon(arms, self.design) for arms in (self.arms, *self.nulls))
        by_totals = segments_of(self.arms, at_horizon(self.design, near))
        if reading or by_totals or not self.criterion.reads_statistics:
            return Trials(replications, seed)

        def nearby(horizon: int) -> tuple[Design, tuple[int, ...], tuple[int, ...]]:
            """The nearest horizons whose rounds fit in memory."""
            place, count = horizons.index(horizon), len(self.arms)
            places = range(max(place - _BELOW, 0), min(place + _ABOVE + 1, len(horizons)))
            kept, rounds = [], {horizon}
            for i in sorted(places, key=lambda i: abs(i - place)):
                read = self.criterion.rounds_read(at_horizon(self.design, horizons[i]), count)
                if len(more := rounds.union(read)) * replications * count > KEPT_ENTRIES:
                    break
                kept.append(horizons[i])
                rounds = more
            served = tuple(sorted(kept or [horizon]))
            return at_horizon(self.design, served[-1]), served, tuple(rounds)

        return Trials(replications, seed, nearby=nearby)


class Found(NamedTuple):
    """Where a search ended. `spread` is the standard error of the horizon's logarithm."""

    point: Point
    reached: bool
    spread: float
    trials: Trials
    curve: PowerCurve


def spaced(first: int, last: int, count: int) -> list[int]:
    """Up to `count` horizons, evenly spaced on a log scale."""
    return np.unique(np.geomspace(first, last, count).round().astype(int)).tolist()


class _Grid:
    """The horizons that a search may try, `step` apart on a log scale."""

    def __init__(self, shortest: int, longest: int, step: float) -> None:
        self.horizons = spaced(shortest, longest, 2 + int(math.log(longest / shortest) / step))
        self.step, self.last = step, len(self.horizons) - 1

    def place(self, horizon: float) -> int:
        return min(int(np.searchsorted(self.horizons, horizon)), self.last)

    def search(
        self,
        measure: Callable[[int, Trials], Point],
        trials: Trials,
        target: float,
        start: float,
        slope: float,
        tolerance: float,
    ) -> Point:
        """The first point to reach the target, or else the last. `slope` is per log horizon."""
        points: dict[int, Point] = {}

        def excess(place: int) -> float:
            points[place] = measure(self.horizons[place], trials)
            return probit(points[place].power, trials.replications) - probit(target)

        place = first_reaching(
            excess,
            self.place(start),
            self.last,
            slope=slope * max(self.step, 1 / max(start, 1)),
            stride=_ABOVE if trials.nearby else math.ceil(1 / self.step),
            tolerance=0.0 if trials.nearby else tolerance,
        )
        return points[self.last if place is None else place]


def _slope(curve: PowerCurve, horizon: int, ends: Sequence[int], trials: Trials) -> float:
    """How fast the probit of power rises with the log horizon. It is nearly linear in √T."""
    low, high = (probit(curve.at(end, trials).power, trials.replications) for end in ends)
    run = math.sqrt(ends[1]) - math.sqrt(ends[0])
    return max(high - low, 0.0) / run * math.sqrt(horizon) / 2 if run else 0.0


def _with_leverage(curve: PowerCurve, horizon: int, trials: Trials) -> PowerCurve:
    if not curve.calibrated:
        return curve
    alpha = curve.criterion.alpha
    levels = alpha / 2, min(2 * alpha, 0.75)
    curves = (replace(curve, criterion=curve.criterion.at_level(level)) for level in levels)
    low, high = (probit(other.at(horizon, trials).power, trials.replications) for other in curves)
    return replace(curve, leverage=max(high - low, 0.0) / (probit(levels[1]) - probit(levels[0])))


def find_horizon(
    curve: PowerCurve, target: float, guess: float, longest: int, replications: int, seed: int
) -> Found:
    """A pilot finds the neighbourhood cheaply, and the full replications settle the answer."""
    shortest, alpha = min(2 * len(curve.arms), longest), curve.criterion.alpha
    pilot, grid = Trials(replications, seed).pilot(alpha), _Grid(shortest, longest, 0.02)
    normal_slope = max(probit(target) - probit(alpha), 0.5) / 2  # that of a z-test
    rough = curve.error(target, pilot.replications)
    point = grid.search(curve.at, pilot, target, guess, normal_slope, rough)
    if probit(point.power, pilot.replications) < probit(target) - 3 * rough:
        return Found(point, False, math.nan, pilot, curve)

    curve = _with_leverage(curve, point.horizon, pilot)
    ends = [grid.horizons[grid.place(point.horizon * ratio)] for ratio in (0.5, 1.3)]
    measured = _slope(curve, point.horizon, ends, pilot)
    slope, error = max(measured, normal_slope / 10), curve.error(target, replications)
    grid = _Grid(shortest, longest, min(_STEP * error / slope, _WIDEST_STEP))
    trials = curve.trials(replications, seed, grid.horizons, point.horizon)
    # The pilot stopped anywhere within its tolerance, so step back to where it met the target.
    overshoot = min(probit(point.power, pilot.replications) - probit(target), rough)
    horizon = grid.horizons[grid.place(point.horizon * math.exp(-overshoot / slope))]
    if curve.calibrated and curve.criterion.changes_trial:
        # Calibrating takes several simulations, and its answer moves little with the horizon.
        threshold = curve.threshold(horizon, trials)
        for _ in range(_RECALIBRATIONS):
            fixed = partial(curve.under, threshold)
            point = grid.search(fixed, trials, target, horizon, slope, error)
            if point.horizon != horizon:
                threshold = curve.threshold(horizon := point.horizon, trials)
            if threshold == point.threshold:
                break
        reached, point = point.power >= target, point._replace(threshold=threshold)
    else:
        point = grid.search(curve.at, trials, target, horizon, slope, error)
        reached = point.power >= target
    if len(trials.kept) > _ABOVE:  # what the pilot measured roughly is now free to measure well
        curve = _with_leverage(curve, point.horizon, trials)
        measured = _slope(curve, point.horizon, (trials.kept[0], trials.kept[-1]), trials)
    spread = curve.error(target, replications) / measured if measured else math.inf
    spread = math.nan if not reached else 0.0 if point.horizon == shortest else spread
    return Found(point, reached, spread, trials, curve)
