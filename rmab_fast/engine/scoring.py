"""Pick each lane's arm by the highest score, in one pass over the arms.

A factory here builds `inline` functions for one policy × randomizer. Its flags are constants to
the compiler, so a kernel holds no code for what its parts lack.
"""

from functools import cache
from typing import Any

import numpy as np

from rmab_fast.engine.binding import Binding
from rmab_fast.engine.coins import coin_stages
from rmab_fast.engine.group import (
    DROPPED,
    INTEGER,
    LANE,
    REAL,
    SCORE,
    SHIFT,
    TERMS,
    Group,
    nothing,
    signature,
    stage,
    view,
)
from rmab_fast.engine.ties import LOWEST, begin_race, enter, pick_winners, to_key, winner
from rmab_fast.native.compiler import lanes
from rmab_fast.native.intrinsics import where
from rmab_fast.native.routine import Routine, caller, inline, routine
from rmab_fast.random.streams import LANE_NOISES, POLICY, RANDOMIZER

_scores, _keys = view("scores"), view("keys")
_lane_normals = LANE_NOISES["normal"]
_ONE_LANE = signature(LANE, INTEGER, REAL, returns=INTEGER)
run_top_arm = caller(_ONE_LANE)


@inline
def refuse_nan(found: int) -> None:
    if found:
        raise ValueError("a score is NaN")


@cache
def renewer(policy: Binding) -> Any:
    """The stage that computes every arm's terms."""
    if "terms" not in policy.hooks:
        return nothing
    open_frame, arm_at, terms = policy.open, policy.arm_at, policy.terms

    @stage
    def renew(group: Group, t: int) -> None:
        frame = open_frame(group)
        rows = frame.rows
        for k in range(rows.shape[1]):
            for lane in lanes(group.racing):
                a, b = terms(frame.settings, arm_at(frame, k, lane, 0.0))
                rows[TERMS, k, lane], rows[TERMS + 1, k, lane] = a, b

    return renew


@cache
def _shift_drawer(randomizer: Binding, shared: bool) -> Any:
    """Puts the noise on arm k's sum in `group.a`. If it is `shared`, arm 0's stays for all."""
    open_frame, hook = randomizer.open, randomizer.hooks["perturb_total"]
    fill = LANE_NOISES[randomizer.shape.noise]

    @inline
    def draw_shift(group: Group, frame: Any, k: int, t: int) -> None:
        if k == 0 or not shared:
            settings, streams = open_frame(group).settings, group.streams
            fill(streams, group.racing, RANDOMIZER, t if shared else t * frame.rows.shape[1] + k)
            for lane in lanes(group.racing):
                group.a[lane] = frame.sign * hook(settings, np.float64(streams.variate[lane]), t)

    return draw_shift


@cache
def shifter(randomizer: Binding, shared: bool) -> Any:
    """The stage that puts the noise on each arm's sum in the row `SHIFT`."""
    if "perturb_total" not in randomizer.hooks:
        return nothing
    open_frame, draw_shift = randomizer.open, _shift_drawer(randomizer, shared)

    @stage
    def shift(group: Group, t: int) -> None:
        frame = open_frame(group)
        rows = frame.rows
        for k in range(rows.shape[1]):
            draw_shift(group, frame, k, t)
            for lane in lanes(group.racing):
                rows[SHIFT, k, lane] = group.a[lane]

    return shift


@cache
def scorer(part: Binding, exact: bool) -> tuple[Any, Any]:
    """`draw(group, frame, k, t)`, and then `score(group, frame, k, lane, t)` for each lane.

    Unless it is to be `exact`, a random score may be replaced by anything that ranks as it does.
    """
    arm_at, hook, takes_z = part.arm_at, part.score, "z" in part.shape.mentions
    if part.law is None:

        @inline
        def draw_z(group: Group, frame: Any, k: int, t: int) -> None:
            if takes_z:
                _lane_normals(group.streams, group.racing, POLICY, t * frame.rows.shape[1] + k)

        @inline
        def computed(group: Group, frame: Any, k: int, lane: int, t: int) -> float:
            z = np.float64(group.streams.variate[lane])
            return hook(frame.settings, arm_at(frame, k, lane, z), t)

        return draw_z, computed
    fill, rank, prepare, score = part.law[:4]

    @inline
    def draw(group: Group, frame: Any, k: int, t: int) -> None:
        rows = frame.rows
        for lane in lanes(group.racing):
            prepare(group.streams, lane, rows[TERMS, k, lane], rows[TERMS + 1, k, lane])
        fill(group.streams, group.racing, t * rows.shape[1] + k)

    @inline
    def drawn(group: Group, frame: Any, k: int, lane: int, t: int) -> float:
        rows = frame.rows
        value = rank(group.streams, lane, rows[TERMS, k, lane], rows[TERMS + 1, k, lane])
        return score(value) if exact else value

    return draw, drawn


@cache
def _shifted_scorer(policy: Binding, randomizer: Binding, shared: bool) -> tuple[Any, Any]:
    """A `scorer` for a mean plus a bonus. Noise on the sum moves the mean alone."""
    arm_at, score = policy.arm_at, policy.score

    @inline
    def shifted(group: Group, frame: Any, k: int, lane: int, t: int) -> float:
        arm = arm_at(frame, k, lane, 0.0)
        return score(frame.settings, arm, t) + where(arm.n > 0, group.a[lane] / arm.n, 0.0)

    return _shift_drawer(randomizer, shared), shifted


@cache
def _perturber(randomizer: Binding) -> Any:
    """Adds the randomizer's noise to one arm's scores, which are in the row `SCORE`."""
    hook, fill = randomizer.hooks["perturb_score"], LANE_NOISES[randomizer.shape.noise]

    @inline
    def perturb(group: Group, frame: Any, k: int, t: int) -> None:
        rows, streams = frame.rows, group.streams
        fill(streams, group.racing, RANDOMIZER, t * rows.shape[1] + k)
        for lane in lanes(group.racing):
            z = np.float64(streams.variate[lane])
            rows[SCORE, k, lane] = hook(frame.settings, rows[SCORE, k, lane], z, t)

    return perturb


@cache
def chancer(randomizer: Binding) -> Any:
    """The stage that puts each lane's chance of being randomized in `group.sum`."""
    if "chance" not in randomizer.hooks:
        return nothing
    open_frame, present, arms_at = randomizer.open, randomizer.present, randomizer.arms_at
    hook = randomizer.hooks["chance"]

    @routine(signature(INTEGER), "unrolled")
    def find_chances(group: Group, t: int) -> None:
        frame, wrong = open_frame(group), 0
        present(frame, group.racing)
        for lane in lanes(group.racing):
            chance = np.float64(hook(frame.settings, arms_at(group, frame, lane), t))
            group.sum[lane] = chance
            wrong |= not ((chance >= 0) & (chance <= 1))
        if wrong:
            raise ValueError("a chance is not between 0 and 1")

    return find_chances


@inline
def _unperturbed(group: Group, frame: Any, k: int, t: int) -> None:
    pass


@inline
def _record_scores(group: Group, frame: Any, k: int, t: int) -> None:
    for lane in range(group.racing):
        row = group.streams.replication[lane] - group.start
        _scores(group)[row, t - 1, k] = frame.rows[SCORE, k, lane]


@cache
def picker_by_score(
    policy: Binding, randomizer: Binding, refresh: Any, latent: bool, shares_noise: bool
) -> Any:
    """`refresh` brings the terms up to date. `latent` records the coins and scores of each pick."""
    open_policy, open_randomizer = policy.open, randomizer.open
    perturbs, redirects = "perturb_score" in randomizer.hooks, "score" in randomizer.hooks
    draw, score = scorer(policy, perturbs or latent)
    if refresh is nothing and "perturb_total" in randomizer.hooks:
        draw, score = _shifted_scorer(policy, randomizer, shares_noise)
    perturb = _perturber(randomizer) if perturbs else _unperturbed
    record = _record_scores if latent else _unperturbed
    rival_arm, rival_score = randomizer.arm_at, randomizer.score
    find_chances, by_lane = chancer(randomizer), "chance" in randomizer.hooks
    toss_coins, follow_coins = coin_stages(find_chances if by_lane else None, redirects, latent)
    checked, staged = policy.checked or randomizer.checked, perturbs or latent

    @inline
    def race(group: Group, t: int, rate: float) -> None:
        frame, other = open_policy(group), open_randomizer(group)
        rows, count, first_ties, undefined = frame.rows, group.racing, group.first_ties, 0
        begin_race(group)
        for k in range(rows.shape[1]):
            draw(group, frame, k, t)
            if staged:
                for lane in lanes(count):
                    rows[SCORE, k, lane] = score(group, frame, k, lane, t)
                record(group, frame, k, t)
                perturb(group, other, k, t)
            for lane in lanes(count):
                value = rows[SCORE, k, lane] if staged else score(group, frame, k, lane, t)
                if redirects:
                    rival = rival_score(other.settings, rival_arm(other, k, lane, 0.0), t)
                    landed = group.coin[lane] < (group.sum[lane] if by_lane else rate)
                    value = where(landed, rival, value)
                rows[SCORE, k, lane] = value
                enter(group, lane, k, value, first_ties)
                undefined |= checked & np.isnan(value)
        refuse_nan(undefined)
        pick_winners(group, t)

    @inline
    def pick(group: Group, t: int) -> None:
        if toss_coins(group, t):
            refresh(group, t)
            race(group, t, group.rate)
        follow_coins(group, t)

    return pick


@cache
def top_arm(part: Binding, final: bool = False) -> Routine:
    """The routine that gives one lane's arm with a part's highest score. `draw` breaks a tie."""
    open_frame, arm_at, checked = part.open, part.arm_at, part.checked
    score = part.hooks["final_score"] if final else part.score

    @routine(_ONE_LANE)
    def find_top_arm(group: Group, lane: int, t: int, draw: float) -> int:
        frame, keys, best = open_frame(group), _keys(group)[0], LOWEST
        for k in range(np.uint64(len(keys))):
            value = score(frame.settings, arm_at(frame, k, lane, 0.0), t)
            refuse_nan(checked & np.isnan(value))
            passed_over = (frame.rows[DROPPED, k, lane] > 0) & (value < np.inf)
            keys[k] = key = LOWEST if passed_over else to_key(value)
            best = max(best, key)
        return winner(keys, best, draw, group.first_ties)

    return find_top_arm
