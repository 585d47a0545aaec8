"""Pick arms from explicit probabilities, which change only at looks."""

import math

import numpy as np

from rmab_fast.model.coin import set_chances
from rmab_fast.native.routine import inline
from rmab_fast.native.state import Block, arms_of, run_on_block, run_stage, seen_by, stage, view

_looks = view("looks")


@inline
def next_look(block: Block, t: int) -> int:
    """The first look after the look at round `t`, or else the horizon."""
    if block.batch_size:
        return min(t + block.batch_size, block.horizon)
    looks = _looks(block)  # they end with the horizon
    low, high = 0, len(looks) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if looks[middle] > t else (middle + 1, high)
    return looks[low]


@inline
def _normalise(block: Block) -> None:
    total = 0.0
    for arm in arms_of(block):
        total += arm.weight
    for arm in arms_of(block):
        arm.weight /= total


@inline
def _weigh_highest(block: Block, softmax: float) -> None:
    """Share `weight` among the eligible arms with the highest `p`, or by a softmax of it."""
    best, taken = -np.inf, False
    for arm in arms_of(block):
        best = max(best, arm.p) if arm.eligible else best
    for arm in arms_of(block):
        arm.weight = 0.0
        if arm.eligible and softmax:
            arm.weight = math.exp((arm.p - best) / softmax) if arm.p < best else 1.0
        elif arm.eligible and not (arm.p < best or taken):
            arm.weight, taken = 1.0, block.first_ties
    _normalise(block)


@inline
def _weigh_policy(block: Block, lane: int) -> None:
    waiting = False
    for arm in arms_of(block):
        arm.p, arm.q = (arm.a[lane] if block.posterior else arm.score[lane]), arm.b[lane]
        waiting |= seen_by(block, arm)[0][lane] == 0 and not block.blind
    temper = (
        0.0 if waiting else block.allocation[2]
    )  # only a log's pending outcomes leave it waiting
    if block.posterior and not waiting:
        run_on_block(block.posterior, block)
    else:
        _weigh_highest(block, block.softmax)
    if temper != 1:
        top = 0.0
        for arm in arms_of(block):
            top = max(top, arm.weight)
        for arm in arms_of(block):
            arm.weight = (arm.weight / top) ** temper if arm.eligible else 0.0
        _normalise(block)


@inline
def _raise_to_floor(block: Block, lane: int, floor: float, total: float) -> None:
    """Lift arms to the floor, at the cost of the others in proportion to their excess over it."""
    excess = 0.0
    for arm in arms_of(block):
        excess += max(arm.probability[lane] - floor, 0.0) * arm.eligible
        total -= floor * arm.eligible
    keep = max(total, 0.0) / excess if excess > 0 else 0.0
    for arm in arms_of(block):
        if arm.eligible:
            arm.probability[lane] = floor + keep * max(arm.probability[lane] - floor, 0.0)


@stage
def _set_probabilities(block: Block, lo: int, hi: int, t: int) -> None:
    """Fix the probabilities for rounds `t` to the next look. Coins act at their mean chance."""
    arms, share = arms_of(block), block.allocation[3]
    rounds = 1 if block.blind else block.look - t + 1
    randomize = explore = 0.0
    for later in range(t, t + rounds):
        set_chances(block, later)
        randomize, explore = randomize + block.randomize / rounds, explore + block.explore / rounds
    evenly, filling = (explore, randomize) if block.fills else (explore + randomize, 0.0)
    floor = block.allocation[0] / np.float64(t) ** block.allocation[1]
    run_stage(block.blur, block, lo, hi, t)
    if not block.posterior:
        run_stage(block.score_arms, block, lo, hi, t)
        run_stage(block.inspect, block, lo, hi, t)
    for lane in range(lo, hi):
        count = 0
        for k in range(len(arms)):
            arms[k].eligible = arms[k].dropped[lane] == 0 and not (k == 0 and share > 0)
            count += arms[k].eligible
        _weigh_policy(block, lane)
        for arm in arms:
            mixed = max(1 - evenly - filling, 0.0) * arm.weight + evenly * arm.eligible / count
            arm.probability[lane], arm.p = (1 - share) * mixed, -arm.pulls[lane]
        if filling:
            _weigh_highest(block, 0.0)
            for arm in arms:
                arm.probability[lane] += (1 - share) * filling * arm.weight
        if floor:
            _raise_to_floor(block, lane, floor, 1 - share)
        arms[0].probability[lane] += share


@stage
def allot(block: Block, lo: int, hi: int, t: int) -> None:
    """Stands in for a policy × randomizer's `select`."""
    if t == block.last_look + 1 or block.blind:
        _set_probabilities(block, lo, hi, t)
    arms, left = arms_of(block), block.spare
    for lane in range(lo, hi):
        block.pick[lane], left[lane] = 0, block.coin[lane]
    for k in range(len(arms) - 1):
        arm = arms[k]
        for lane in range(lo, hi):
            left[lane] -= arm.probability[lane]
            block.pick[lane] += left[lane] > 0
