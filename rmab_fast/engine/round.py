"""One round, for any range of lanes: pick an arm, pull it, learn from what has arrived."""

from rmab_fast.engine.record import checkpoints_of, record_checkpoint
from rmab_fast.native.state import Block, arms_of, run_stage, stage, view

_script = view("script")


@stage
def play(block: Block, lo: int, hi: int, t: int) -> None:
    """Round `t`. The coins have been tossed. A stage that the design lacks is never compiled."""
    script = _script(block)
    if t > block.turns:
        run_stage(block.select, block, lo, hi, t)
    if t <= max(block.turns, len(script)):
        forced = script[t - 1] if t <= len(script) else (t - 1) % len(arms_of(block))
        for lane in range(lo, hi):
            block.pick[lane] = forced
    if block.move_means:
        run_stage(block.move_means, block, lo, hi, t)
    run_stage(block.pull, block, lo, hi, t)
    if block.record:
        run_stage(block.record, block, lo, hi, t)
    if block.hold_back:
        run_stage(block.hold_back, block, lo, hi, t)
    if t > block.delay:
        if block.observe:
            run_stage(block.observe, block, lo, hi, t)
        run_stage(block.learn, block, lo, hi, t)
    if t == checkpoints_of(block)[block.cursor]:
        record_checkpoint(block, lo, hi, block.cursor)
        block.cursor += 1
