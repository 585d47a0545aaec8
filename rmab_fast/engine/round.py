"""One round, for any range of lanes: pick an arm, pull it, learn from what has arrived."""

import numpy as np

from rmab_fast.engine.record import arm_trace_of, checkpoints_of, record_checkpoint, record_round
from rmab_fast.model.policies.base import policy_view
from rmab_fast.native.state import Block, arms_of, run_stage, stage, view

_script, _drift = view("script"), view("drift")
_pending_arm, _pending_reward = view("pending_arm"), view("pending_reward")


@stage
def play(block: Block, lo: int, hi: int, t: int) -> None:
    """Round `t`. The lanes' coins have been tossed."""
    script = _script(block)
    if t > block.turns:
        run_stage(block.select, block, lo, hi, t)
    if t <= max(block.turns, len(script)):
        forced = script[t - 1] if t <= len(script) else (t - 1) % len(arms_of(block))
        for lane in range(lo, hi):
            block.pick[lane] = forced
    if len(_drift(block)):
        _move_means(block, lo, hi, t)
    run_stage(block.pull, block, lo, hi, t)
    if len(arm_trace_of(block)):
        record_round(block, lo, hi, t)
    if block.delay:
        _hold_back(block, lo, hi, t)
    if t > block.delay:
        if block.observes:
            _observe(block, lo, hi, t)
        run_stage(block.learn, block, lo, hi, t)
    if t == checkpoints_of(block)[block.cursor]:
        record_checkpoint(block, lo, hi, block.cursor)
        block.cursor += 1


@stage
def _move_means(block: Block, lo: int, hi: int, t: int) -> None:
    """Set this round's means, and charge each lane what its pick lacks of the best of them."""
    arms, pieces = arms_of(block), _drift(block)
    if block.piece + 1 < len(pieces) and t == pieces[block.piece + 1, 0]:
        block.piece += 1
    piece, best = pieces[block.piece], -np.inf
    for k in range(len(arms)):
        mean = piece[1 + k] + piece[1 + len(arms) + k] * (t - piece[0])
        arms[k].trait.level, arms[k].weight = mean - arms[k].trait.origin, block.sign * mean
        best = max(best, arms[k].weight)
    for lane in range(lo, hi):
        block.cost[lane] += best - arms[np.uint64(block.pick[lane])].weight


@stage
def _hold_back(block: Block, lo: int, hi: int, t: int) -> None:
    """Trade this round's outcome for the one from `delay` rounds ago."""
    arm, reward = _pending_arm(block)[t % block.delay], _pending_reward(block)[t % block.delay]
    for lane in range(lo, hi):
        slot = np.uint64(block.slot[lane])
        arm[slot], block.pick[lane] = block.pick[lane], arm[slot]
        reward[slot], block.reward[lane] = block.reward[lane], reward[slot]


@stage
def _observe(block: Block, lo: int, hi: int, t: int) -> None:
    """Count an outcome as seen, and show the policy the seen statistics, not the true ones."""
    run_stage(block.conceal, block, lo, hi, t)
    arms, sign, low, high = arms_of(block), block.sign, block.support[0], block.support[1]
    for lane in range(lo, hi):
        arm, reward = arms[np.uint64(block.pick[lane])], block.reward[lane]
        if not np.isnan(reward):  # a log's outcome that is still pending
            arm.seen[lane] += 1
            arm.seen_total[lane] += reward
        seen, origin = arm.seen[lane], arm.trait.origin
        total = min(max(arm.seen_total[lane], (low - origin) * seen), (high - origin) * seen)
        block.n[lane], block.total[lane] = policy_view(sign, arm.trait, seen, total)
        block.sd[lane] = arm.trait.sd
