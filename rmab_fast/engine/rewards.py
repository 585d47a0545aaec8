"""Read the reward table: entry (r, k, i) is a function of the seed and those three alone."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import types

from rmab_fast.model.arms import Law, Sampler
from rmab_fast.model.policies.base import policy_view
from rmab_fast.native.intrinsics import caller
from rmab_fast.native.routine import Routine, inline, routine
from rmab_fast.native.state import LANES, Block, Trait, arms_of, over_lanes, signature, stage, view
from rmab_fast.random.streams import REWARD, SECOND_REWARD, label, padded, page_words, pull_words

_table, _edits = view("table"), view("edits")
_PAGE = signature(types.int64, types.int64, types.int64)
run_read_page = caller(_PAGE)


@inline
def _law(trait: Trait) -> Law:
    return Law(trait.level, trait.scale, trait.start, trait.size)


class Readers(NamedTuple):
    pull: Routine
    """Give each lane the next reward of its `pick`, and count it."""
    read_page: Routine
    """Fill an arm's `ahead` with `LANES` successive rewards of one replication."""


@cache
def readers(sampler: Sampler) -> Readers:
    variate, place, two_words = sampler

    @routine(over_lanes(), interleave=4)
    def transform(block: Block, lo: int, hi: int) -> None:
        shape = block.shape
        for i in range(lo, padded(lo, hi)):
            block.variate[i] = variate(block.word[i], block.second_word[i], shape)

    @stage
    def pull(block: Block, lo: int, hi: int, t: int) -> None:
        arms, table, edits = arms_of(block), _table(block), _edits(block)
        sign, edited = block.sign, len(edits) > 0
        for lane in range(lo, hi):
            block.index[lane] = np.int64(arms[np.uint64(block.pick[lane])].pulls[lane])
        if two_words:
            pull_words(block, lo, hi, SECOND_REWARD)
            for lane in range(lo, hi):
                block.second_word[lane] = block.word[lane]
        pull_words(block, lo, hi, REWARD)
        transform(block, lo, hi)
        for lane in range(lo, hi):
            k, index = block.pick[lane], block.index[lane]
            arm = arms[np.uint64(k)]
            reward = place(_law(arm.trait), table, block.word[lane], block.variate[lane], index)
            if edited:
                edit = edits[block.replication[lane] - block.start]
                if edit.arm == k and edit.index == index:
                    reward = edit.reward - arm.trait.origin
            pulls, total = arm.pulls[lane] + 1, arm.total[lane] + reward
            arm.pulls[lane], arm.total[lane] = pulls, total
            arm.squares[lane] += reward * reward
            block.reward[lane], block.sd[lane] = reward, arm.trait.sd
            block.n[lane], block.total[lane] = policy_view(sign, arm.trait, pulls, total)

    @routine(_PAGE)
    def read_page(block: Block, replication: int, k: int, page: int) -> None:
        arm, table = arms_of(block)[k], _table(block)
        if two_words:
            page_words(block, replication, label(SECOND_REWARD, k), page, 0)
            for i in range(LANES):
                block.second_word[i] = block.word[i]
        page_words(block, replication, label(REWARD, k), page, 0)
        transform(block, 0, LANES)
        law = _law(arm.trait)
        for i in range(LANES):
            arm.ahead[i] = place(law, table, block.word[i], block.variate[i], page * LANES + i)
        arm.page = page

    return Readers(pull, read_page)
