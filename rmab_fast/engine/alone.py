"""What the skip hooks share: one lane's view of its arms, and a clock for its coin.

A skip hook takes (block, lane, t, end) and plays rounds t + 1 to `end` of that lane alone, with
the law unchanged. Its scans run across arms, so it keeps their terms in rows of its own, padded
to whole vectors with arms that never win.
"""

from typing import Any

import numpy as np
from numba import types

from rmab_fast.model.coin import set_chances
from rmab_fast.model.policies.base import policy_view
from rmab_fast.native.intrinsics import reinterpret
from rmab_fast.native.routine import inline, routine
from rmab_fast.native.state import Arm, Block, arms_of, parameters, signature, view
from rmab_fast.random.draws import NEVER, begin_draws, draw_uniform, draw_wait, mean_wait

terms_of, keys_of = view("alone_terms"), view("alone_keys")
LOWEST = -(2**63)
_INTEGER = types.int64


@inline
def _flip(bits: int) -> int:
    return bits ^ ((bits >> 63) & ~LOWEST)


@inline
def to_key(value: float) -> int:
    """An integer that sorts as the float does, since LLVM vectorises only an integer maximum."""
    return _flip(reinterpret(value + 0.0, np.int64))  # -0.0 + 0.0 is 0.0


@inline
def from_key(key: int) -> float:
    return reinterpret(_flip(key), np.float64)


@routine(signature(types.uint64, _INTEGER))
def begin_alone(block: Block, lane: int, t: int) -> None:
    arms, terms = arms_of(block), terms_of(block)
    begin_draws(block, lane, t)
    block.last_loss = 0.0
    for k in range(len(arms)):
        arm = arms[k]
        terms[0, k], terms[1, k], terms[2, k], arm.page = (
            arm.a[lane],
            arm.b[lane],
            arm.pulls[lane],
            -1,
        )
    for k in range(len(arms), terms.shape[1]):
        terms[0, k], terms[1, k], terms[2, k] = -np.inf, 0.0, np.inf


def renewer(policy_terms: Any) -> Any:
    @inline
    def renew(block: Block, lane: int, k: int) -> float:
        """Bring arm k's terms up to date after a streak, and return the mean that they rest on."""
        place, terms = np.uint64(k), terms_of(block)
        arm: Arm = arms_of(block)[place]
        n, total = policy_view(block.sign, arm.trait, arm.pulls[lane], arm.total[lane])
        a, b = policy_terms(arm.trait.sd, total / n, n, parameters(block))
        arm.a[lane], arm.b[lane] = terms[0, place], terms[1, place] = a, b
        terms[2, place] = arm.pulls[lane]
        return total / n

    return renew


@routine(signature(_INTEGER, returns=_INTEGER))
def break_tie(block: Block, best: int) -> int:
    """One of the arms whose key is `best`."""
    keys, ties = keys_of(block), 0
    for k in range(len(keys)):
        ties += keys[k] == best
    passed = 0 if block.first_ties or ties == 1 else int(draw_uniform(block) * ties)
    for first in range(0, len(keys), 8):  # by whole vectors, then within one
        found = 0
        for i in range(8):
            found += keys[np.uint64(first + i)] == best
        if found > passed:
            break
        passed -= found
    place = first
    for i in range(8):
        passed -= keys[np.uint64(first + i)] == best
        place += passed >= 0
    return place


@routine(signature(_INTEGER, _INTEGER, returns=_INTEGER))
def next_coin(block: Block, t: int, end: int) -> int:
    """The next round after t in which the coin lands; past `end` if it does not land by then.

    The clock runs at the present chance, which never rises, and is thinned to that round's.
    """
    set_chances(block, t + 1)
    while t <= end:
        chance = min(block.randomize + block.explore, 1.0)
        t += draw_wait(block, mean_wait(chance)) if chance > 0 else NEVER
        set_chances(block, t)
        coin = chance * draw_uniform(block)
        if coin < block.randomize + block.explore:
            block.coin_fills = block.fills and coin < block.randomize
            break
    return t


@routine(signature(returns=_INTEGER))
def coin_arm(block: Block) -> int:
    """The arm for the round that `next_coin` gave."""
    if not block.coin_fills:
        return int(draw_uniform(block) * len(arms_of(block)))
    pulls, keys, best = terms_of(block)[2], keys_of(block), LOWEST
    for k in range(len(keys)):
        keys[k] = key = to_key(-pulls[k])
        best = max(best, key)
    return break_tie(block, best)
