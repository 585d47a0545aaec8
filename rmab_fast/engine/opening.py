"""The rounds before the policy starts."""

from rmab_fast.engine.group import PROBABILITY, PULLS, Group, rows_of, stage, view
from rmab_fast.engine.probabilities import draw_arms
from rmab_fast.native.compiler import lanes

_opening_chances = view("opening_chances")


@stage
def take_turns(group: Group, t: int) -> None:
    """Round t of the arms in order, for traces and parts that ask what its probabilities were."""
    rows = rows_of(group)
    for k in range(rows.shape[1]):
        for lane in lanes(group.racing):
            rows[PROBABILITY, k, lane] = k == (t - 1) % rows.shape[1]
    draw_arms(group, t)


@stage
def draw_at_random(group: Group, t: int) -> None:
    rows = rows_of(group)
    for k in range(rows.shape[1]):
        for lane in lanes(group.racing):
            rows[PROBABILITY, k, lane] = _opening_chances(group)[k]
    draw_arms(group, t)


@stage
def shuffle_turns(group: Group, t: int) -> None:
    """Equal turns in random order: draw from what is left of each arm's quota.

    The turns whose outcomes reach the first look are shuffled apart from the later ones, so that
    the look sees the arms equally. Rounds that are left over go to different arms.
    """
    rows, count = rows_of(group), group.racing
    arms = rows.shape[1]
    whole = group.opening_end // arms
    quota = group.first_shuffle if t <= arms * group.first_shuffle else whole + (t > arms * whole)
    for lane in lanes(count):
        group.sum[lane] = 0.0
    for k in range(arms):
        for lane in lanes(count):
            rows[PROBABILITY, k, lane] = left = max(quota - rows[PULLS, k, lane], 0.0)
            group.sum[lane] += left
    for k in range(arms):
        for lane in lanes(count):
            rows[PROBABILITY, k, lane] /= group.sum[lane]
    draw_arms(group, t)
