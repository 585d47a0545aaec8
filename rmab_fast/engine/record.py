"""Write statistics and traces into the caller's arrays. Nothing here draws noise."""

import numpy as np

from rmab_fast.native.state import Block, arms_of, stage, view

checkpoints_of, arm_trace_of, reward_trace_of = map(
    view, ("checkpoints", "arm_trace", "reward_trace")
)
_pulls, _means, _variances, _regret = map(view, ("pulls", "means", "variances", "regret"))
_propensities, _explored = view("propensities"), view("explored")


@stage
def record_checkpoint(block: Block, lo: int, hi: int, checkpoint: int) -> None:
    arms, regret = arms_of(block), _regret(block)
    pulls, means, variances = _pulls(block), _means(block), _variances(block)
    for lane in range(lo, hi):
        row = block.replication[lane] - block.start
        for k in range(len(arms)):
            arm, place = arms[k], (np.uint64(checkpoint), np.uint64(row), k)
            n, offset = arm.pulls[lane], arm.total[lane] / arm.pulls[lane]
            scatter = max(arm.squares[lane] - arm.total[lane] * offset, 0.0)
            pulls[place], means[place] = n, arm.trait.origin + offset
            variances[place] = scatter / (n - 1) if n > 1 else np.nan
        if len(regret):
            regret[checkpoint, row] = block.cost[lane]


@stage
def record_round(block: Block, lo: int, hi: int, t: int) -> None:
    arms, arm_trace, reward_trace = arms_of(block), arm_trace_of(block), reward_trace_of(block)
    propensities, explored = _propensities(block), _explored(block)
    for lane in range(lo, hi):
        row, k = np.uint64(block.replication[lane] - block.start), np.uint64(block.pick[lane])
        arm_trace[row, t - 1] = k
        reward_trace[row, t - 1] = arms[k].trait.origin + block.reward[lane]
        if len(propensities):
            for j in range(len(arms)):
                chance = arms[j].probability[lane] if t > block.turns else j == (t - 1) % len(arms)
                propensities[row, t - 1, j] = chance
        if len(explored):
            place = block.coin[lane] - block.randomize
            explored[row, t - 1] = t > block.warmup and 0 <= place < block.explore


@stage
def record_stop(block: Block, lo: int, hi: int, t: int) -> None:
    """After a stop, checkpoints repeat the final statistics and traces hold -1 and NaN."""
    for checkpoint in range(block.cursor, len(checkpoints_of(block))):
        record_checkpoint(block, lo, hi, checkpoint)
    arm_trace, reward_trace = arm_trace_of(block), reward_trace_of(block)
    for lane in range(lo, hi):
        row = block.replication[lane] - block.start
        for later in range(t, arm_trace.shape[1]):
            arm_trace[row, later], reward_trace[row, later] = -1, np.nan
