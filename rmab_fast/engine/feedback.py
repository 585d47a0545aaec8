"""Stages for a policy that does not see each true outcome at once."""

import numpy as np

from rmab_fast.model.policies.base import policy_view
from rmab_fast.native.state import Block, arms_of, run_stage, stage, view

_pending_arm, _pending_reward = view("pending_arm"), view("pending_reward")


@stage
def hold_back(block: Block, lo: int, hi: int, t: int) -> None:
    """Trade this round's outcome for the one from `delay` rounds ago."""
    arm, reward = _pending_arm(block)[t % block.delay], _pending_reward(block)[t % block.delay]
    for lane in range(lo, hi):
        slot = np.uint64(block.slot[lane])
        arm[slot], block.pick[lane] = block.pick[lane], arm[slot]
        reward[slot], block.reward[lane] = block.reward[lane], reward[slot]


@stage
def observe(block: Block, lo: int, hi: int, t: int) -> None:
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
