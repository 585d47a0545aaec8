"""Decide which lanes skip ahead until the next review."""

import numpy as np

from rmab_fast.engine.coins import chance_at
from rmab_fast.engine.ending import move_to_end
from rmab_fast.engine.group import PULLS, REVIEWED, Group, rows_of, stage
from rmab_fast.native.compiler import lanes

# These set speed and which draws a seed gives, never the law. They were fitted to timings of the
# headline cases, in units where a round in lock-step costs 10 + K.
_COIN_COST = 120
_LONGEST_STRETCH = 1 << 16  # a lane cannot be paused while it skips, and this takes milliseconds


def streak_cost(with_five_arms: float, arms: int) -> float:
    """The cost of breaking a streak, in lock-step rounds. More arms slow those more than it."""
    return with_five_arms * (15 + arms / 8) / (10 + arms)


@stage
def review(group: Group, t: int) -> None:
    """A lane skips ahead if that would have been quicker since the last review, and it has tried
    every arm. Reviews come at rounds that double."""
    rows, rounds, most, fewest = rows_of(group), t - group.last_review, group.best, group.sum
    coins = chance_at(group.randomize_rate, 2 * t) + chance_at(group.explore_rate, 2 * t)
    spare = rounds * (1 - coins * _COIN_COST / (10 + rows.shape[1]))
    for lane in lanes(group.live):
        most[lane], fewest[lane] = 0.0, np.inf
    for k in range(rows.shape[1]):
        for lane in lanes(group.live):
            pulls = rows[PULLS, k, lane]
            most[lane] = max(most[lane], pulls - rows[REVIEWED, k, lane])
            rows[REVIEWED, k, lane], fewest[lane] = pulls, min(fewest[lane], pulls)
    for lane in lanes(group.live):
        group.leaving[lane] = ((rounds - most[lane]) * group.streak_cost < spare) & (
            fewest[lane] > 0
        )
    group.racing = group.skipping = move_to_end(group)
    group.last_review, group.review_at = t, min(t + min(t, _LONGEST_STRETCH), group.last_round)
