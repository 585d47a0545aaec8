"""What both ways of skipping share: one lane's view of its arms, and a clock for its coin.

A skipping routine takes (group, lane, t, end) and plays rounds t + 1 to `end` of that lane, with
the law unchanged. Its scans run across arms, so it keeps a copy of their terms in `by_arm`.
"""

from functools import cache
from typing import Any

import numpy as np

from rmab_fast.engine.binding import Binding, as_seen
from rmab_fast.engine.coins import chance_at
from rmab_fast.engine.group import (
    INTEGER,
    LANE,
    ORIGIN,
    PULLS,
    TERMS,
    Group,
    rows_of,
    signature,
    view,
)
from rmab_fast.engine.scoring import run_top_arm
from rmab_fast.native.records import entries
from rmab_fast.native.routine import inline, routine
from rmab_fast.random.draws import NEVER, begin_draws, draw_uniform, draw_wait, mean_wait

by_arm_of, keys_of, pages_of = map(view, ("by_arm", "keys", "pages"))


@routine(signature(LANE, INTEGER))
def begin_skipping(group: Group, lane: int, t: int) -> None:
    rows, terms = rows_of(group), by_arm_of(group)
    begin_draws(group.streams, lane, t)
    group.last_loss = 0.0
    for k in range(np.uint64(rows.shape[1])):
        terms[0, k], terms[1, k] = entries(2, rows, (TERMS, k, lane))
        pages_of(group)[k].number = -1


@inline
def seen_in(frame: Any, k: int, lane: int) -> tuple[float, float]:
    """Arm k's count and sum as the policy sees them."""
    n, total = entries(2, frame.rows, (PULLS, k, lane))
    prior = entries(2, frame.traits, (frame.first_trait, k))
    return as_seen(frame.sign, frame.traits[ORIGIN, np.uint64(k)], prior, n, total)


@cache
def term_keepers(policy: Binding) -> tuple[Any, Any]:
    describe, terms = policy.describe, policy.terms

    @inline
    def terms_if(frame: Any, k: int, lane: int, n: float, total: float) -> tuple[float, float]:
        """The terms that arm k would have with this count and sum."""
        return terms(frame.settings, describe(frame, np.uint64(k), lane, (n, total), np.nan, 0.0))

    @inline
    def renew(group: Group, frame: Any, lane: int, k: int) -> float:
        """Bring arm k's terms up to date after a streak, and return the mean that they rest on."""
        (n, total), place, own = seen_in(frame, k, lane), np.uint64(k), by_arm_of(group)
        own[0, place], own[1, place] = a, b = terms_if(frame, k, lane, n, total)
        frame.rows[TERMS, place, lane], frame.rows[TERMS + 1, place, lane] = a, b
        return total / n

    return terms_if, renew


@routine(signature(INTEGER, INTEGER, returns=INTEGER))
def next_coin(group: Group, t: int, end: int) -> int:
    """The next round after t in which the coin lands; past `end` if it does not land by then.

    The clock runs at the present chance, which never rises, and is thinned to that round's.
    """
    rate, exploring = chance_at(group.randomize_rate, t + 1), chance_at(group.explore_rate, t + 1)
    while t <= end:
        chance = rate + (1 - rate) * exploring
        t += draw_wait(group.streams, mean_wait(chance)) if chance > 0 else NEVER
        rate, exploring = chance_at(group.randomize_rate, t), chance_at(group.explore_rate, t)
        coin = chance * draw_uniform(group.streams)
        if coin < rate + (1 - rate) * exploring:
            group.randomized = coin < rate
            break
    return t


@routine(signature(LANE, INTEGER, returns=INTEGER))
def coin_arm(group: Group, lane: int, t: int) -> int:
    """The arm for round t, which `next_coin` gave."""
    draw = draw_uniform(group.streams)
    if group.randomized and group.randomizer_arm:
        return run_top_arm(group.randomizer_arm, group, lane, t, draw)
    return int(draw * rows_of(group).shape[1])
