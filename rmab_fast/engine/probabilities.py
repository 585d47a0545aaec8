"""Pick arms from explicit probabilities, which change only at looks.

The policy and the randomizer each write weights to the row `WEIGHT`, and these are blended into
the row `PROBABILITY` in proportion to the coin's chances.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from rmab_fast.engine.binding import Binding
from rmab_fast.engine.coins import chance_at, mean_chances, toss
from rmab_fast.engine.group import (
    DROPPED,
    PRESENTED,
    PROBABILITY,
    RESERVED,
    SCORE,
    STAGE,
    WEIGHT,
    Group,
    nothing,
    rows_of,
    run_stage,
    stage,
    view,
)
from rmab_fast.engine.scoring import chancer, refuse_nan, renewer, scorer
from rmab_fast.engine.ties import begin_race, enter, share_of_win
from rmab_fast.model.laws.best import WIDTH, chance_of_best, small_chances
from rmab_fast.native.compiler import lanes
from rmab_fast.native.routine import Routine, inline, routine
from rmab_fast.random.elementary import exp

_contenders, _queue = view("contenders"), view("queue")
_BEST = PRESENTED + 4
_SLACK = 1e-6  # how far a user's probabilities may be from summing to 1
unrolled_stage = routine(STAGE, "unrolled")


@inline
def _competes(rows: Any, k: int, lane: int) -> bool:
    return (rows[DROPPED, k, lane] == 0) & (rows[RESERVED, k, lane] == 0)


@inline
def _fill(group: Group, row: int, value: float) -> None:
    rows = rows_of(group)
    for k in range(rows.shape[1]):
        for lane in lanes(group.racing):
            rows[row, k, lane] = value


@cache
def best_finder(part: Binding, row: int = _BEST) -> Any:
    """The stage that fills a row with each arm's chance of having the highest random score."""
    law = part.shape.law
    if law is None or law.density is None or (row == _BEST and "best" not in part.shape.mentions):
        return nothing
    open_frame, arm_at, terms = part.open, part.arm_at, part.terms
    integrate, refine = chance_of_best(law.density), small_chances(law.density)
    allocates = part.shape.role != "stop"

    @stage
    def find_best(group: Group, t: int) -> None:
        frame, arms = open_frame(group), _contenders(group)
        rows, undefined = frame.rows, 0
        for first in range(0, group.racing, WIDTH):
            count, start = min(group.racing - first, WIDTH), np.uint64(first)
            for k, arm in enumerate(arms):
                for i in lanes(count):
                    lane: Any = start + i
                    arm.a[i], arm.b[i] = a, b = terms(frame.settings, arm_at(frame, k, lane, 0.0))
                    still_in = rows[DROPPED, k, lane] == 0
                    arm.competes[i] = _competes(rows, k, lane) if allocates else still_in
                    undefined |= np.isnan(a + b)
            refuse_nan(undefined)
            integrate(arms, count)
            # A hook may divide tiny chances by each other, and tempering magnifies them.
            if allocates and (row == _BEST or group.temper):
                refine(arms, count)
            for k, arm in enumerate(arms):
                for i in lanes(count):
                    rows[row, k, start + i] = arm.chance[i]

    return find_best


def _weigher_by_hook(part: Binding) -> Routine:
    open_frame, present, arms_at, line = part.open, part.present, part.arms_at, part.line
    hook, find_best, checked = part.hooks["probabilities"], best_finder(part), part.checked

    @unrolled_stage
    def weigh(group: Group, t: int) -> None:
        frame, wrong = open_frame(group), 0
        present(frame, group.racing)
        find_best(group, t)
        for lane in lanes(group.racing):
            out, total, least = line(frame, WEIGHT, lane), 0.0, 0.0
            for k in range(len(out)):
                out[k] = 0.0
            hook(frame.settings, arms_at(group, frame, lane), t, out)
            for k in range(len(out) if checked else 0):
                total, least = total + out[k], min(least, out[k])
            wrong |= checked & (not ((abs(total - 1) < _SLACK) & (least >= 0)))
        if wrong:
            raise ValueError("probabilities are negative, or do not sum to 1")

    return weigh


def _weigher_by_score(part: Binding, softmax: bool) -> Routine:
    open_frame, renew, score = part.open, renewer(part), scorer(part, True)[1]

    @stage
    def weigh(group: Group, t: int) -> None:
        frame, count, undefined = open_frame(group), group.racing, 0
        rows, temperature = frame.rows, group.softmax
        renew(group, t)
        begin_race(group)
        for k in range(rows.shape[1]):
            for lane in lanes(count):
                value = score(group, frame, k, lane, t)
                undefined |= np.isnan(value)
                rows[SCORE, k, lane] = value = value if _competes(rows, k, lane) else -np.inf
                enter(group, lane, k, value, group.first_ties)
        refuse_nan(undefined & group.checked)
        for k in range(rows.shape[1]):
            for lane in lanes(count):
                value, best = rows[SCORE, k, lane], group.best[lane]
                if softmax:
                    rows[WEIGHT, k, lane] = exp((value - best) / temperature) if value < best else 1
                else:
                    rows[WEIGHT, k, lane] = share_of_win(group, lane, k, value)

    return weigh


@stage
def _weigh_equally(group: Group, t: int) -> None:
    _fill(group, WEIGHT, 1.0)


@cache
def _weigher(part: Binding, softmax: bool = False) -> Any:
    """The stage that fills `WEIGHT` in proportion to the chance that a part picks each arm."""
    if "probabilities" in part.hooks:
        return _weigher_by_hook(part)
    if part.law:
        return best_finder(part, WEIGHT)
    return (
        _weigher_by_score(part, softmax) if {"score", "terms"} & set(part.hooks) else _weigh_equally
    )


@stage
def _blend(group: Group, first: int) -> None:
    """Share each lane's `group.coin` among the arms that compete, by their weights.

    The `first` share replaces the row `PROBABILITY`, and later ones add to it. If no arm that
    competes has any weight, they share equally.
    """
    rows, count = rows_of(group), group.racing
    for lane in lanes(count):
        group.sum[lane] = group.best[lane] = 0.0
    for k in range(rows.shape[1]):
        for lane in lanes(count):
            competes = _competes(rows, k, lane)
            group.sum[lane] += rows[WEIGHT, k, lane] if competes else 0.0
            group.best[lane] += competes
    for lane in lanes(count):
        total, share = group.sum[lane], group.coin[lane]
        scale = share / (total if total > 0 else group.best[lane])
        group.sum[lane], group.best[lane] = (scale, 0.0) if total > 0 else (0.0, scale)
    for k in range(rows.shape[1]):
        for lane in lanes(count):
            part = rows[WEIGHT, k, lane] * group.sum[lane] + group.best[lane]
            before = 0.0 if first else rows[PROBABILITY, k, lane]
            rows[PROBABILITY, k, lane] = before + (part if _competes(rows, k, lane) else 0.0)


@cache
def allocation_stages(part: Binding) -> dict[str, Routine]:
    """The stages by which an allocation shapes the probabilities."""
    open_frame, present, arms_at, line = part.open, part.present, part.arms_at, part.line
    reserve_hook, power, limit_hook = (part.hooks[name] for name in ("reserve", "power", "limit"))

    @unrolled_stage
    def reserve(group: Group, t: int) -> None:
        frame = open_frame(group)
        present(frame, group.racing)
        for lane in lanes(group.racing):
            arms = arms_at(group, frame, lane)
            reserve_hook(frame.settings, arms, t, line(frame, RESERVED, lane))

    @stage
    def temper(group: Group, t: int) -> None:
        frame = open_frame(group)
        present(frame, group.racing)
        for lane in range(np.uint64(group.racing)):
            exponent = power(frame.settings, arms_at(group, frame, lane), t)
            if exponent != 1:
                weights, top = line(frame, WEIGHT, lane), 0.0
                for k in range(len(weights)):
                    top = max(top, weights[k] if _competes(frame.rows, k, lane) else 0.0)
                for k in range(len(weights)):  # relative to the top, so that they cannot all vanish
                    weights[k] = math.pow(min(weights[k] / top, 1.0), exponent) if top else 1.0

    @unrolled_stage
    def limit(group: Group, t: int) -> None:
        frame = open_frame(group)
        present(frame, group.racing)
        for lane in lanes(group.racing):
            reserved, p, left = line(frame, RESERVED, lane), line(frame, PROBABILITY, lane), 1.0
            for k in range(len(p)):
                left -= reserved[k]
            for k in range(len(p)):
                p[k] = p[k] * left + reserved[k]
            limit_hook(frame.settings, arms_at(group, frame, lane), t, reserved, p)

    return {"reserve": reserve, "temper": temper, "limit": limit}


@inline
def _average_rates(group: Group, t: int, last: int) -> bool:
    steady = group.randomize_rate[1] == group.explore_rate[1] == 0
    randomize, explore = mean_chances(group, t, t if steady else last)
    for lane in lanes(group.racing):
        group.randomize[lane], group.explore[lane] = randomize, explore
    return True


@cache
def _averager(randomizer: Binding) -> Any:
    """Sets each lane's chances of randomizing and exploring, averaged over rounds t to `last`.

    A hook must be asked about every round. So this may be paused: it then returns False, and goes
    on when it is next called.
    """
    if "chance" not in randomizer.hooks:
        return _average_rates
    find_chances = chancer(randomizer)

    @inline
    def average(group: Group, t: int, last: int) -> bool:
        rounds = last - t + 1
        for lane in lanes(0 if group.averaged else group.racing):
            group.randomize[lane] = group.explore[lane] = 0.0
        for later in range(t + group.averaged, last + 1):
            exploring = chance_at(group.explore_rate, later)
            find_chances(group, later)
            for lane in lanes(group.racing):
                group.randomize[lane] += group.sum[lane] / rounds
                group.explore[lane] += (1 - group.sum[lane]) * exploring / rounds
            if later < last and _queue(group)[1]:
                group.averaged = later + 1 - t
                return False
        group.averaged = 0
        return True

    return average


@stage
def draw_arms(group: Group, t: int) -> None:
    """Give each lane an arm, drawn from its row `PROBABILITY`."""
    rows, picks, count = rows_of(group), group.streams.arm, group.racing
    toss(group, t)
    for lane in lanes(count):
        picks[lane] = 0
    for k in range(rows.shape[1] - 1):
        for lane in lanes(count):
            group.coin[lane] = left = group.coin[lane] - rows[PROBABILITY, k, lane]
            picks[lane] += left > 0


@cache
def picker_by_probability(
    policy: Binding, randomizer: Binding, shift: Any, each_round: bool
) -> Any:
    """With `each_round`, the probabilities do not wait for a look. If `group.averaged` is
    not 0 afterwards, it was paused and must be called again."""
    weigh_policy = _weigher(policy, "perturb_score" in randomizer.hooks)
    weigh_randomizer, average = _weigher(randomizer), _averager(randomizer)

    @inline
    def pick(group: Group, t: int) -> None:
        if each_round or t == group.last_look + 1:
            count, randomizes, explores = group.racing, False, False
            if not average(group, t, t if each_round else group.look):
                return
            for lane in lanes(count):
                group.coin[lane] = max(1 - group.randomize[lane] - group.explore[lane], 0.0)
                randomizes |= group.randomize[lane] > 0
                explores |= group.explore[lane] > 0
            if group.reserve:
                run_stage(group.reserve, group, t)
            shift(group, t)
            weigh_policy(group, t)
            if group.temper:
                run_stage(group.temper, group, t)
            _blend(group, True)
            if explores:
                for lane in lanes(count):
                    group.coin[lane] = group.explore[lane]
                _weigh_equally(group, t)
                _blend(group, False)
            if randomizes:
                for lane in lanes(count):
                    group.coin[lane] = group.randomize[lane]
                weigh_randomizer(group, t)
                _blend(group, False)
            if group.limit:
                run_stage(group.limit, group, t)
        draw_arms(group, t)

    return pick
