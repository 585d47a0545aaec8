"""Draws one at a time, for a lane that plays alone. Pages of them are made in bulk."""

import math

import numpy as np
from numba import types

from rmab_fast.native.routine import inline, routine
from rmab_fast.native.state import LANES, Block, signature
from rmab_fast.random.elementary import log64
from rmab_fast.random.streams import ALONE, label, page_words
from rmab_fast.random.variates import normal, uniform

NEVER = 2**46  # a wait that outlasts any horizon, and still leaves room in a word


@inline
def begin_draws(block: Block, lane: int, t: int) -> None:
    """Open the stream that belongs to this lane's replication and round `t`."""
    block.alone_replication, block.alone_start, block.draw_page = block.replication[lane], t, 0
    block.normals_used = block.exponentials_used = block.uniforms_used = LANES


@inline
def _turn_page(block: Block) -> None:
    page_words(block, block.alone_replication, label(ALONE, 0), block.draw_page, block.alone_start)
    block.draw_page += 1


@routine(signature(), interleave=4)
def _refill_normals(block: Block) -> None:
    _turn_page(block)
    for i in range(LANES):
        block.variate[i] = normal(block.word[i])
    for i in range(LANES):  # apart, so that the loop above has twice as many lanes to a vector
        block.normals[i] = block.variate[i]
    block.normals_used = 0


@routine(signature(), interleave=4)
def _refill_exponentials(block: Block) -> None:
    _turn_page(block)
    for i in range(LANES):
        block.exponentials[i] = -log64(uniform(block.word[i]))
    block.exponentials_used = 0


@inline
def draw_normal(block: Block) -> float:
    if block.normals_used == LANES:
        _refill_normals(block)
    block.normals_used += 1
    return block.normals[np.uint64(block.normals_used - 1)]


@inline
def draw_exponential(block: Block) -> float:
    if block.exponentials_used == LANES:
        _refill_exponentials(block)
    block.exponentials_used += 1
    return block.exponentials[np.uint64(block.exponentials_used - 1)]


@routine(signature(returns=types.float64))
def draw_uniform(block: Block) -> float:
    if block.uniforms_used == LANES:
        _turn_page(block)
        for i in range(LANES):
            block.uniforms[i] = uniform(block.word[i])
        block.uniforms_used = 0
    block.uniforms_used += 1
    return block.uniforms[np.uint64(block.uniforms_used - 1)]


@inline
def mean_wait(chance: float) -> float:
    """The scale that `draw_wait` needs for an event with this chance a round."""
    return -1 / math.log1p(-chance) if chance > 0 else np.inf


@routine(signature(types.float64, returns=types.int64))
def draw_wait(block: Block, scale: float) -> int:
    """A geometric number of rounds, from 1, until the event next happens."""
    return 1 + int(min(draw_exponential(block) * scale, NEVER))
