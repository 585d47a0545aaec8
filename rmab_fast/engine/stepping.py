"""One replication on its own, round by round, for jobs with too few to fill a vector.

Lock-step draws a word for each of many lanes. This draws a page of one lane's words ahead of time.
They are the same words, used in the same way, so the replication is the same either way.
"""

from functools import cache
from typing import Any

import numpy as np

from rmab_fast.engine.binding import Binding
from rmab_fast.engine.coins import any_arm, chance_at
from rmab_fast.engine.group import SKIP, Group
from rmab_fast.engine.scoring import refuse_nan, run_top_arm
from rmab_fast.engine.skipping.lane import begin_skipping, by_arm_of, keys_of, term_keepers
from rmab_fast.engine.skipping.streak import pull_once
from rmab_fast.engine.ties import LOWEST, to_key, winner
from rmab_fast.native.routine import Routine, inline, routine
from rmab_fast.random.streams import COIN, TIE, forget_words, paged_word
from rmab_fast.random.variates import uniform

# Measured: with more than this many, lock-step is quicker than playing them one after another.
FEW_REPLICATIONS = 6
SHORTEST = 4096  # rounds; a shorter run is over before another routine could be loaded


@inline
def _no_draw(streams: Any, position: int, a: float, b: float) -> float:
    return 0.0


@cache
def stepper(policy: Binding) -> Routine:
    """For a policy whose terms are kept, and a randomizer with a rate and at most a score."""
    open_frame, arm_at, score, checked = policy.open, policy.arm_at, policy.score, policy.checked
    renew, drawn = term_keepers(policy)[1], policy.law is not None
    rank: Any = policy.law.paged_rank if policy.law else _no_draw

    @routine(SKIP)
    def step(group: Group, lane: int, t: int, end: int) -> None:
        begin_skipping(group, lane, t)
        frame, streams, keys = open_frame(group), group.streams, keys_of(group)[0]
        a, b, arms = by_arm_of(group)[0], by_arm_of(group)[1], len(keys)
        forget_words(streams)
        while t < end:
            now = t + 1
            pick: Any = -1
            rate, exploring = (
                chance_at(group.randomize_rate, now),
                chance_at(group.explore_rate, now),
            )
            if rate + exploring > 0:
                coin = uniform(paged_word(streams, COIN, now))
                if coin < rate and group.randomizer_arm:
                    draw = uniform(paged_word(streams, TIE, now))
                    pick = run_top_arm(group.randomizer_arm, group, lane, now, draw)
                elif coin < rate + exploring:
                    pick = any_arm(coin, rate, (1 - rate) * exploring, arms, pick)
                    pick = any_arm(coin, 0.0, rate, arms, pick)
            if pick < 0:
                best, ties = LOWEST, 0
                for k in range(np.uint64(arms)):
                    if drawn:
                        value = rank(streams, now * arms + np.int64(k), a[k], b[k])
                    else:
                        value = score(frame.settings, arm_at(frame, k, lane, 0.0), now)
                    refuse_nan(checked & np.isnan(value))
                    keys[k] = key = to_key(value)
                    ties = 1 if key > best else ties + (key == best)
                    pick, best = np.int64(k) if key > best else pick, max(best, key)
                if ties > 1:
                    pick = winner(
                        keys, best, uniform(paged_word(streams, TIE, now)), group.first_ties
                    )
            t = pull_once(group, lane, pick, t)
            renew(group, frame, lane, pick)
        forget_words(streams)

    return step
